import ml_dtypes
import numpy as np
import pytest

from ptxasm import PtxError
from ptxasm.sim.tensor_maps import tensor_map

MATRIX, BYTES = np.zeros((16, 64), "f4"), np.zeros((8, 192), "u1")
IMAGES = np.zeros((2, 5, 5, 8), "f2")


@pytest.mark.parametrize(
    ("array", "box", "options", "message"),
    [
        ([1.0], (4,), {}, "needs a NumPy array, not list"),
        (MATRIX[:, 1:], (4, 4), {}, "starts at 0x4"),
        (MATRIX.T, (4, 4), {}, "map its transpose"),
        (MATRIX[:, :5], (4, 4), {}, "loads_only=True"),
        (MATRIX, (4, 64), {"swizzle": 128}, "at most 32 elements"),
        (MATRIX, (4, 4), {"swizzle": 64, "swizzle_atom": 32}, "swizzle_atom must be 16"),
        (MATRIX, (4, 4), {"element_strides": (9, 1)}, "2 integers from 1 to 8"),
        (MATRIX, (4, 4), {"element_strides": (1, 2)}, "last of element_strides must be 1"),
        (MATRIX, (4, 4), {"corners": ((), ())}, "3 axes or more"),
        (IMAGES, (16, 8), {"corners": ((0,), (0,))}, "2 integers from -128 to 127"),
        (IMAGES, (16, 8), {"corners": ((3, 0), (-2, 0))}, "leave nothing"),
        (IMAGES, (1, 4, 4, 8), {"corners": ((0, 0), (0, 0))}, "of pixels and channels"),
        (BYTES, (8, 32), {"dtype": "b4x16_p64"}, "64 bytes in a row"),
        (BYTES, (8, 192), {"dtype": "b4x16"}, "more than 256"),
    ],
)
def test_refusals(array, box, options, message):
    with pytest.raises(PtxError, match=message):
        tensor_map(array, box, **options)


@pytest.mark.parametrize(
    ("array", "box", "options", "count"),
    [
        (np.zeros((8, 64), ml_dtypes.bfloat16), (8, 64), {"fill": "nan"}, 1024),
        (MATRIX, (7, 8), {"element_strides": (2, 1)}, 4 * 32),
        (BYTES, (8, 96), {"dtype": "b6x16_p32"}, 8 * 96),
        (IMAGES, (20, 8), {"corners": ((0, 0), (0, 0)), "element_strides": (1, 2, 2, 1)}, 320),
    ],
)
def test_bytes_of_a_copy(array, box, options, count):
    assert tensor_map(array, box, **options).box_bytes == count
