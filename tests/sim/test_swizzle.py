import numpy as np
import pytest

from ptxasm.sim.swizzle import swizzled

# The PTX manual's tables: which 16-byte piece lies at each place of successive 128-byte lines.
TABLES = {
    (0, 16): "01234567",
    (32, 16): "01234567 10325476",
    (64, 16): "01234567 10325476 23016745 32107654",
    (128, 16): "01234567 10325476 23016745 32107654 45670123 54761032 67452301 76543210",
    (128, 32): "01234567 23016745 45670123 67452301",
    (128, 64): "01234567 45670123",
}


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.uint32])
@pytest.mark.parametrize(("span", "atom"), TABLES)
def test_swizzles_agree_with_the_manual(span, atom, dtype):
    lines = TABLES[span, atom].split()
    places = [
        128 * line + 16 * lines[line % len(lines)].index(str(piece)) + byte
        for line in range(16)
        for piece in range(8)
        for byte in range(16)
    ]
    assert swizzled(np.arange(2048, dtype=dtype), span, atom).tolist() == places
