"""What is known of an integer or an array in a kernel, and what arithmetic makes of that."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from math import gcd
from typing import Any, NamedTuple

from ptxasm.boundary.elements import Element
from ptxasm.types import Type


class Root(NamedTuple):
    """Something from which a value may be counted. With no fields, it could be anything."""

    #: The space that an address counts in. A number has none.
    space: Type | None = None
    #: Where an address leads, or where an element was read.
    memory: Type | None = None
    alignment: int | None = None
    #: Tells one array's memory from another's.
    allocation: Hashable = None
    is_element: bool = False


class Known(NamedTuple):
    """A value that is one of `roots`, if it has any, plus `offset` and a multiple of `stride`."""

    roots: frozenset[Root] = frozenset()
    offset: int = 0
    stride: int = 1
    #: It is made of numbers of at most 32 bits, though Numba may have widened it.
    narrow: bool = False
    #: It may be worked out from an address, as the padding that aligns one is.
    may_pad: bool = False
    #: For an array, the bytes between neighbours along each axis, where they are known.
    #: A slice is its start, with its one step here.
    steps: tuple[int | None, ...] = ()
    #: It is made from unsigned data, which may fill this many bits.
    unsigned_bits: int = 0
    #: The element types of the arrays from whose integer addresses it is made.
    pointees: frozenset[Element] = frozenset()

    @property
    def addresses(self) -> frozenset[Root]:
        return frozenset(root for root in self.roots if root.space)

    @property
    def constant(self) -> int | None:
        return None if self.roots or self.stride else self.offset

    @property
    def factor(self) -> int:
        """A number of which it is a multiple."""
        return 1 if self.roots else gcd(self.offset, self.stride)


#: A tuple is a list. None is what nothing has been assigned to so far.
Value = Known | list[Any] | None

UNKNOWN = Known(frozenset({Root()}), may_pad=True)
# No instruction needs more alignment. The bound also ends the analysis of a loop.
_PERIOD = 1 << 12
# Scaling 32 bits by up to this much makes an offset, and not a 64-bit address.
_SMALL = 1 << 10


def constant(number: int) -> Known:
    return Known(offset=number, stride=0, narrow=abs(number) < 1 << 32)


def unknown(*sources: Value) -> Known:
    """What something that is not followed makes of `sources`."""
    return _made_from(UNKNOWN._replace(may_pad=_may_pad(*sources)), *sources)


def _made_from(value: Known, *sources: Value) -> Known:
    for source in sources:
        if isinstance(source, list):
            value = _made_from(value, *source)
        elif source and (source.unsigned_bits or source.pointees):
            bits = max(value.unsigned_bits, source.unsigned_bits)
            value = value._replace(unsigned_bits=bits, pointees=value.pointees | source.pointees)
    return value


def joined(one: Value, other: Value) -> Value:
    """What holds of a value that may be either."""
    if one is None or other is None or one == other:
        return other if one is None else one
    if isinstance(one, list) or isinstance(other, list):
        if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
            return list(map(joined, one, other))
        return UNKNOWN
    stride = gcd(one.stride, other.stride, one.offset - other.offset)
    stride = stride and gcd(stride, _PERIOD)
    return Known(
        one.roots | other.roots,
        one.offset % stride if stride else one.offset,
        stride,
        one.narrow and other.narrow,
        one.may_pad or other.may_pad,
        one.steps if one.steps == other.steps else (),
        max(one.unsigned_bits, other.unsigned_bits),
        one.pointees | other.pointees,
    )


def added(one: Known, other: Known) -> Known:
    if other.addresses and not one.addresses:
        one, other = other, one
    narrow, offset = one.narrow and other.narrow, one.offset + other.offset
    if not one.addresses:
        stride, may_pad = gcd(one.stride, other.stride), one.may_pad or other.may_pad
        return Known(one.roots | other.roots, offset, stride, narrow, may_pad)
    if other.addresses:
        return UNKNOWN
    stride = gcd(one.stride, 1 if other.roots else other.stride)
    roots = one.roots
    if other.may_pad:
        # Padding in units that are coarser than the alignment cannot make up for it.
        unit = gcd(other.stride, _PERIOD)
        roots = frozenset(_unaligned(o) if unit <= (o.alignment or 0) else o for o in roots)
    return Known(roots, offset, stride, narrow, one.may_pad)


def multiplied(one: Known, other: Known) -> Known:
    if one.constant is not None:
        one, other = other, one
    by = other.constant
    if by is None or one.roots:
        offset, stride = 0, gcd(one.factor * other.factor, _PERIOD)
    else:
        offset, stride = one.offset * by, abs(one.stride * by)
    narrow = one.narrow and by is not None and abs(by) <= _SMALL
    return Known(frozenset(), offset, stride, narrow, _may_pad(one, other))


def _subtracted(one: Known, other: Known) -> Known:
    if other.addresses:
        return _derived(one, other)
    return added(one, other._replace(offset=-other.offset))


def _shifted(one: Known, other: Known) -> Known:
    if other.constant not in range(64):
        return _derived(one, other)._replace(narrow=False)
    return multiplied(one, constant(1 << other.offset))


def _masked(one: Known, other: Known) -> Known:
    if other.addresses:
        one, other = other, one
    # A mask that keeps the high bits rounds an address. Any other takes a part of it.
    if one.addresses and other.constant is not None and not 0 <= other.offset < 1 << 31:
        return one._replace(roots=frozenset(map(_unaligned, one.roots)), offset=0, stride=1)
    return _derived(one, other)


def _flipped(one: Known, other: Known) -> Known:
    """`|` and `^` change an address as adding some multiple of the lowest set bit would."""
    if other.addresses:
        one, other = other, one
    if not one.addresses or other.addresses:
        return _derived(one, other)
    return added(one, other._replace(offset=0, stride=gcd(other.factor, _PERIOD)))


def _derived(one: Known, other: Known) -> Known:
    return Known(narrow=one.narrow and other.narrow, may_pad=_may_pad(one, other))


def _may_pad(*values: Value) -> bool:
    return any(
        _may_pad(*value) if isinstance(value, list) else value.may_pad or value.addresses
        for value in values
        if value
    )


def _unaligned(root: Root) -> Root:
    return root._replace(alignment=None)


_OPERATORS: dict[Any, Callable[[Known, Known], Known]] = {
    operator.add: added,
    operator.sub: _subtracted,
    operator.mul: multiplied,
    operator.lshift: _shifted,
    operator.and_: _masked,
    operator.or_: _flipped,
    operator.xor: _flipped,
    operator.floordiv: _derived,
    operator.mod: _derived,
    operator.rshift: _derived,
}


def computed(function: Any, one: Known, other: Known) -> Known:
    """The result of a binary operator on integers."""
    if function not in _OPERATORS:
        return unknown(one, other)
    left, right = one.constant, other.constant
    if left is not None and right is not None:
        is_shift = function in (operator.lshift, operator.rshift)
        if right in range(64) if is_shift else right != 0:
            return constant(function(left, right))
    result = _made_from(_OPERATORS[function](one, other), one, other)
    return result._replace(unsigned_bits=_unsigned_bits(function, one, other))


def _unsigned_bits(function: Any, one: Known, other: Known) -> int:
    if function in (operator.mod, operator.floordiv, operator.lshift, operator.rshift):
        bits, number = one.unsigned_bits, other.constant
    else:
        bits = max(one.unsigned_bits, other.unsigned_bits)
        number = one.constant if other.constant is None else other.constant
    if number is None or number < 0:
        return bits
    # No int32 holds such a constant.
    bits = max(bits, 32) if number.bit_length() == 32 else bits
    if function in (operator.and_, operator.mod):
        return min(bits, number.bit_length())
    if function is operator.floordiv:
        return max(bits - number.bit_length() + 1, 0)
    if function is operator.rshift:
        return max(bits - number, 0)
    return min(bits + number, 64) if function is operator.lshift and bits else bits
