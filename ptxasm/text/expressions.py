"""Literals and constant expressions, evaluated as ptxas does: in 64 bits, with C's precedence."""

from __future__ import annotations

import operator
import re
import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ptxasm import limits
from ptxasm.errors import LimitError, ParseError, PtxError
from ptxasm.model.operands import Constant
from ptxasm.text.tokens import Tokens

_WORD = 1 << 64
_LEVELS = "|| ; && ; | ; ^ ; & ; == != ; < > <= >= ; << >> ; + - ; * / %"
_PRECEDENCE = {op: n for n, ops in enumerate(_LEVELS.split(";"), 1) for op in ops.split()}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
    "<=": operator.le, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip

#: A number, and whether it is an unsigned integer.
_Number = tuple[int | float, bool]


def starts_constant(token: str) -> bool:
    return (
        token[0] in "0123456789-+~("
        or token == "WARP_SZ"
        or (token[1:2].isdigit() and token[0] == ".")
    )


def parse_constant(tokens: Tokens, names: Mapping[str, Constant], used: set[str]) -> Constant:
    """A constant expression. It may hold `names`, and those that it does are added to `used`."""
    start, token = tokens.at, tokens.peek()
    try:
        if token[0].isdigit() or token[0] == "." or token in names:
            following = tokens.items[start + 1]
            if following not in _PRECEDENCE and following != "?":
                tokens.take()
                used.add(token)
                return names[token] if token in names else _literal(token)
        number, _ = _Evaluator(tokens, names, used).conditional(0)
    except PtxError as error:
        raise tokens.locate(error, start) from None
    is_literal = names.keys().isdisjoint(tokens.items[start : tokens.at])
    if isinstance(number, int):
        # As signed, so that `~15` fits a slot of 32 bits as it does in ptxas.
        number, _ = _wrapped(number, unsigned=False)
    return Constant(number, repr(number), is_literal, computed=True)


def _literal(token: str) -> Constant:
    if match := re.fullmatch(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|(0[0-7]*)|[1-9]\d*)U?", token):
        number = int(match[1], 8 if match[2] else 0)
        if number >= _WORD:
            raise ParseError(f"{token} does not fit in 64 bits")
        return Constant(number, token, True)
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", token):
        kind, digits = token[1].lower(), token[2:].upper()
        return Constant(
            struct.unpack(">" + kind, bytes.fromhex(digits))[0], f"0{kind}{digits}", True
        )
    if re.fullmatch(r"(\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+[eE][+-]?\d+", token):
        if float(token) == float("inf"):
            raise ParseError(f"{token} is too large for a float")
        if float(token) < sys.float_info.min and re.match(r"[0.]*[1-9]", token):
            bits = struct.pack(">d", float(token)).hex().upper()
            raise ParseError(f"{token} is too small for a decimal float", f"write 0d{bits}")
        return Constant(float(token), token, True)
    raise ParseError(f"{token} is not a number", "PTX writes 10, 0x1F, 1.5 or 0f3FC00000")


def _wrapped(number: int, unsigned: bool) -> _Number:
    number %= _WORD
    return (number if unsigned or number < _WORD // 2 else number - _WORD), unsigned


class _Evaluator:
    def __init__(self, tokens: Tokens, names: Mapping[str, Constant], used: set[str]) -> None:
        self.tokens, self.names, self.used = tokens, names, used

    def conditional(self, depth: int) -> _Number:
        condition = self.binary(1, depth)
        if not self.tokens.accept("?"):
            return condition
        chosen = self.conditional(depth + 1)
        self.tokens.expect(":")
        other = self.conditional(depth + 1)
        _integer(condition, "?")
        _alike(chosen, other, "?")
        # The manual converts both to one type, but ptxas keeps that of the one that it picks.
        return chosen if condition[0] else other

    def binary(self, lowest: int, depth: int) -> _Number:
        left = self.unary(depth)
        while (precedence := _PRECEDENCE.get(self.tokens.peek(), 0)) >= lowest:
            left = _apply(self.tokens.take(), left, self.binary(precedence + 1, depth + 1))
        return left

    def unary(self, depth: int) -> _Number:
        tokens = self.tokens
        if depth > limits.NESTING:
            raise LimitError(f"an expression nests at most {limits.NESTING} deep")
        if tokens.accept("("):
            if tokens.peek() in (".s64", ".u64"):
                cast = tokens.take()
                tokens.expect(")")
                return _wrapped(_integer(self.unary(depth + 1), cast), cast == ".u64")
            inner = self.conditional(depth + 1)
            tokens.expect(")")
            return inner
        if tokens.peek() in ("+", "-", "!", "~"):
            sign, (number, unsigned) = tokens.take(), (value := self.unary(depth + 1))
            if sign in "+-":
                number = number if sign == "+" else -number
                return _wrapped(number, unsigned) if isinstance(number, int) else (number, False)
            bits = _integer(value, sign)
            return (int(not bits), False) if sign == "!" else _wrapped(~bits, True)
        return self.primary()

    def primary(self) -> _Number:
        token = self.tokens.peek()
        if token in self.names:
            self.used.add(token)
            number = self.names[token].number
            if isinstance(number, int) and not -_WORD // 2 <= number < _WORD:
                raise ParseError(
                    f"{token} does not fit in the 64 bits of an expression",
                    "compute the whole value in Python",
                )
        elif not starts_constant(token):
            raise self.tokens.unexpected("a constant")
        elif token[:2] in ("0f", "0F"):
            raise ParseError(
                f"{token} cannot be part of an expression", "spell the sign in its bits"
            )
        else:
            number = 32 if token == "WARP_SZ" else _literal(token).number
        self.tokens.take()
        is_unsigned = number >= _WORD // 2 or (token[0].isdigit() and token.endswith("U"))
        return number, isinstance(number, int) and is_unsigned


def _integer(value: _Number, sign: str) -> int:
    if not isinstance(value[0], int):
        raise ParseError(f"{sign} takes integers, not {value[0]}")
    return value[0]


def _alike(left: _Number, right: _Number, sign: str) -> tuple[_Number, _Number]:
    if isinstance(left[0], int) and isinstance(right[0], int):
        unsigned = left[1] or right[1]
        return _wrapped(left[0], unsigned), _wrapped(right[0], unsigned)
    if isinstance(left[0], int) or isinstance(right[0], int):
        raise ParseError(f"{sign} takes two integers or two floats, not one of each")
    return left, right


def _apply(sign: str, left: _Number, right: _Number) -> _Number:
    (a, unsigned), (b, _) = _alike(left, right, sign)
    if sign in _COMPARISONS:
        return int(_COMPARISONS[sign](a, b)), False
    if sign in "/%" and b == 0:
        raise ParseError("this expression divides by zero")
    if isinstance(a, float) and sign in "+-*/":
        return _ARITHMETIC[sign](a, b), False
    a, b = _integer((a, unsigned), sign), _integer((b, unsigned), sign)
    if sign in ("&&", "||"):
        return int(bool(a and b) if sign == "&&" else bool(a or b)), False
    if sign in ("<<", ">>"):
        if not 0 <= b < 64:
            raise ParseError(f"a shift is by 0 to 63 bits, not {b}")
        a = _integer(left, sign)
        return _wrapped(a << b if sign == "<<" else a >> b, left[1])
    if sign == "%":
        return a % _WORD % (b % _WORD), True  # The manual's table has it signed; ptxas does not.
    if sign == "/":
        return _wrapped(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), unsigned)
    return _wrapped(_ARITHMETIC[sign](a, b), unsigned)
