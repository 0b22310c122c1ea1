"""Where the manual puts the elements of a matrix."""

import numpy as np


def in_boxes(matrix, width, swizzled):
    """The bytes of `matrix`, cut into boxes `width` bytes wide, as TMA lays each of them out."""
    boxes = np.ascontiguousarray(matrix).view(np.uint8).reshape(len(matrix), -1, width)
    units = boxes.swapaxes(0, 1).reshape(-1, 16)
    index = np.arange(len(units))
    return units[index ^ (index // 8 % (width // 16)) if swizzled else index].ravel()


def places(rows, columns):
    """The row and the column of each register of each thread, in the manual's fragment layout."""
    thread, register = np.indices((2 * rows, columns // 2))
    row = thread // 32 * 16 + thread % 32 // 4 + register // 2 % 2 * 8
    return row, register // 4 * 8 + thread % 4 * 2 + register % 2
