"""Where `store_accumulators` puts each element, by following its PTX for a whole warp."""

import re

import numpy as np
import pytest

from ptxasm import idioms
from tests.idioms.layouts import in_boxes, places

_ARITHMETIC = {
    "mov": lambda a: a,
    "bfe": lambda a, start, length: a >> start & (1 << length) - 1,
    "mad": lambda a, b, c: a * b + c,
    "shr": lambda a, b: a >> b,
    "and": lambda a, b: a & b,
    "xor": lambda a, b: a ^ b,
    "cvt": lambda hi, lo: hi << 16 | lo,  # The elements are tags, which need no rounding.
}


def shared_memory_after(snippet, tile, fragments):
    lanes, words = np.arange(32), np.zeros(4096, np.uint32)
    registers = {"tile": tile, "%laneid": lanes}
    registers |= {f"acc{index}": values for index, values in enumerate(fragments.T)}

    def value(text):
        return sum(registers[x] if x in registers else int(x, 0) for x in text.split("+"))

    for name, rest in re.findall(r"(?m)^([a-z]+)\S* (.*);", snippet.render("ptx").code):
        first, *others = re.findall(r"[%\w+]+", rest)
        if name == "st":
            for index, source in enumerate(others):
                words[value(first) // 4 + index] = value(source)
        elif name == "stmatrix":  # Lane 8i + r points at row r of matrix i, held from lane 4r.
            for index, source in enumerate(others):
                words[value(first)[8 * index + lanes // 4] // 4 + lanes % 4] = value(source)
        elif name != "bar":
            registers[first] = _ARITHMETIC[name](*map(value, others))
    return words.view(np.uint8)


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
@pytest.mark.parametrize(("dtype", "tag"), [("bf16", np.uint16), ("f32", np.uint32)])
def test_the_tile_has_the_layout_of_tma(dtype, tag, swizzle):
    columns, tile = 128, 24 * swizzle or 48
    matrix = np.arange(1, 16 * columns + 1).reshape(16, columns)
    snippet = idioms.store_accumulators(columns, dtype, swizzle=swizzle)
    memory = shared_memory_after(snippet, tile, matrix[places(16, columns)])
    expected = in_boxes(matrix.astype(tag), swizzle or columns * tag().itemsize, swizzle)
    np.testing.assert_array_equal(
        memory, np.pad(expected, (tile, len(memory) - tile - len(expected)))
    )
