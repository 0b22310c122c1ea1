"""Operations on the values of Python's constants, with limits on what they can build."""

from __future__ import annotations

import ast
import inspect
import operator
import re
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from ptxasm.lint.files.choices import Unknown
from ptxasm.lint.traced import HOLE, Traced

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitOr: operator.or_, ast.BitAnd: operator.and_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.Invert: operator.invert, ast.Eq: operator.eq,
    ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.Not: operator.not_, ast.In: lambda a, b: a in b, ast.NotIn: lambda a, b: a not in b,
}  # fmt: skip
PURE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len, "range": range, "hex": hex, "str": str, "int": int, "bool": bool, "min": min,
    "max": max, "dedent": textwrap.dedent, "cleandoc": inspect.cleandoc,
}  # fmt: skip
STRING_METHODS = ("strip", "lstrip", "rstrip", "replace", "format", "lower", "upper", "split")
#: Wider padding than this is no asm, and could fill the memory.
_WIDE_FIELD = re.compile(r"(%|\{\w*:)[^%{}\s]{0,4}(\d{4}|[*{])")
_LENGTH = 100_000


class Opaque(NamedTuple):
    """An element of a list whose value is not known. In a comprehension it has no one spelling."""

    node: ast.expr | None


def binary(how: ast.operator, left: Any, right: Any) -> Any:
    """A string that is added to an `Opaque` gets a hole."""
    if isinstance(how, ast.Add) and Traced in (type(left), type(right)):
        hole = Traced.computed(HOLE, (left if isinstance(left, Traced) else right).offset(0))
        return Traced.joined(hole if isinstance(part, Opaque) else part for part in (left, right))
    left, right = concrete(left), concrete(right)
    if isinstance(how, ast.Mult) and isinstance(left, int):
        left, right = right, left
    if isinstance(how, ast.Mult) and not isinstance(left, int):
        bounded(range(right * len(plain(left) if isinstance(left, Traced) else left)))
    if isinstance(how, ast.LShift) and right > 128:
        raise Unknown
    if not isinstance(left, Traced):
        return OPERATORS[type(how)](left, right)
    if isinstance(how, ast.Mult):
        return Traced.joined([left] * right) if right > 0 else left.changed_to("")
    return left.changed_to(OPERATORS[type(how)](_format_of(left), plain(right, HOLE)))


def string_method(owner: Traced, name: str, given: list[Any], named: dict[str, Any]) -> Any:
    if name == "replace":
        bounded(range(owner.text.count(given[0]) * len(given[1])))
    text = _format_of(owner) if name == "format" else owner.text
    result = getattr(text, name)(*given, **named)
    return [*map(owner.changed_to, result)] if name == "split" else owner.changed_to(result)


def unpacked(target: ast.expr, value: Any) -> dict[str, Any]:
    if isinstance(target, ast.Name):
        return {target.id: value}
    if not isinstance(target, ast.Tuple) or not isinstance(value, list):
        raise Unknown
    pairs = zip(target.elts, value, strict=True)
    return {name: item for pair in pairs for name, item in unpacked(*pair).items()}


def concrete(value: Any) -> Any:
    if isinstance(value, Opaque):
        raise Unknown
    return value


def plain(value: Any, hole: str | None = None) -> Any:
    """As Python has it. Where a part is not known, `hole` stands for it if there is one."""
    if isinstance(value, Opaque) or (isinstance(value, Traced) and HOLE in value.text):
        if hole is None:
            raise Unknown
        return value.text if isinstance(value, Traced) else hole
    if isinstance(value, list):
        return tuple(plain(item, hole) for item in value)
    if isinstance(value, dict):
        raise Unknown
    return value.text if isinstance(value, Traced) else value


def _format_of(text: Traced) -> str:
    if _WIDE_FIELD.search(text.text):
        raise Unknown
    return text.text


def bounded(value: Any) -> Any:
    if isinstance(value, Traced):
        size = max(len(value.text) // 20, len(value.stretches))
    elif isinstance(value, int):
        size = value.bit_length() * 100
    else:
        size = len(value) if isinstance(value, (list, range)) else 0
    if size > _LENGTH:
        raise Unknown
    return concrete(value)
