"""The value of a Python expression, as far as the file's own constants tell it."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ptxasm import limits
from ptxasm.lint.files.choices import Choices, Impossible, Unknown
from ptxasm.lint.files.python_file import FUNCTIONS, PythonFile
from ptxasm.lint.files.python_operations import (
    OPERATORS,
    PURE_FUNCTIONS,
    STRING_METHODS,
    Opaque,
    binary,
    bounded,
    concrete,
    plain,
    string_method,
    unpacked,
)
from ptxasm.lint.traced import HOLE, Traced

#: Calls that give their one argument back.
_WRAPPERS = ("constexpr", "const_expr", "list", "tuple")
_STEPS = 50_000
#: What Python raises for an operation on values that do not suit it.
_FAILURES = TypeError, ValueError, LookupError, ArithmeticError, AttributeError, RecursionError


class Evaluator:
    """Strings come out as `Traced`, and tuples as lists. Without `choices`, a branch is unknown."""

    def __init__(self, file: PythonFile, choices: Choices | None = None) -> None:
        self.file, self._choices = file, choices
        #: The variables of the comprehensions that are being run.
        self._locals: dict[str, Any] = {}
        self._keeps_nodes = False
        self._steps = self._depth = 0

    def value(self, node: ast.expr) -> Any:
        self._steps, self._depth = self._steps + 1, self._depth + 1
        try:
            if self._steps > _STEPS or self._depth > 2 * limits.NESTING:
                raise Unknown
            return bounded(self._value(node))
        except _FAILURES:
            raise Unknown from None
        finally:
            self._depth -= 1

    def known(self, node: ast.expr | None, default: Any = None) -> Any:
        try:
            return default if node is None else self.value(node)
        except Unknown:
            return default

    def elements(self, node: ast.expr | None) -> list[ast.expr | None] | None:
        """The expressions in a list or tuple, if it is known how many there are."""
        self._keeps_nodes = True
        found = self.known(node)
        self._keeps_nodes = False
        if not isinstance(found, list):
            return None
        return [item.node if isinstance(item, Opaque) else None for item in found]

    def reach(self, node: ast.AST) -> None:
        """Give up on choices with which the program cannot get to `node`."""
        for inner, outer in self.file.upwards(node):
            if isinstance(outer, ast.If) and inner is not outer.test:
                wanted = inner in outer.body
                if self._holds(outer.test, wanted) != wanted:
                    raise Impossible

    def _holds(self, test: ast.expr, presumed: bool | None = None) -> bool:
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return not self._holds(inner, None if presumed is None else not presumed)
            case ast.Call(function, [inner]) if called(function) in _WRAPPERS:
                return self._holds(inner, presumed)
            case ast.BoolOp(how, parts) if presumed in (None, isinstance(how, ast.And)):
                combine = all if isinstance(how, ast.And) else any
                return combine(self._holds(part, presumed) for part in parts)
        keeps_nodes, self._keeps_nodes = self._keeps_nodes, False
        try:
            return bool(plain(self.value(test)))
        except Unknown:
            if self._locals:  # It may go another way in each round.
                raise
            if presumed is None:
                return bool(self._choose(ast.dump(test), 2))
            return bool(self._choices and self._choices.presume(ast.dump(test), presumed))
        finally:
            self._keeps_nodes = keeps_nodes

    def _choose(self, question: Hashable, count: int) -> int:
        if self._choices is None or not count:
            raise Unknown
        return self._choices.choose(question, count)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return self.file.literal(node, text)
            case ast.Constant(constant):
                return constant
            case ast.JoinedStr(parts):
                return self._f_string(node, parts)
            case ast.Name(name):
                return self._locals[name] if name in self._locals else self._named(name, node)
            case ast.Attribute(ast.Name(owner), name):
                return self._class_constant(owner, name, node)
            case ast.List(items) | ast.Tuple(items):
                return [element for item in items for element in self._spread(item)]
            case ast.Dict(keys, values) if None not in keys:
                spelled = (plain(self.known(key, key)) for key in keys)
                return dict(zip(spelled, values, strict=True))
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                return list(self._comprehension(item, loop))
            case ast.IfExp(test, one, other):
                return self.value(one if self._holds(test) else other)
            case ast.BinOp(left, how, right):
                return binary(how, self._part(left), self._part(right))
            case ast.UnaryOp(how, operand):
                return OPERATORS[type(how)](plain(self.value(operand)))
            case ast.Compare(left, [how], [right]):
                return OPERATORS[type(how)](plain(self.value(left)), plain(self.value(right)))
            case ast.Subscript(container, key):
                return self._item(self.value(container), key)
            case ast.Call():
                return self._call(node)
        raise Unknown

    def _part(self, node: ast.expr) -> Any:
        return self.known(node, Opaque(node))

    def _f_string(self, node: ast.expr, parts: Sequence[ast.expr]) -> Traced:
        fixed = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
        literal = self.file.literal(node, "".join(fixed))
        found, done = [], 0
        for part in parts:
            if isinstance(part, ast.FormattedValue):
                found += self._field(part, literal.offset(done)).stretches
            else:
                found += literal.cut(done, done := done + len(fixed.pop(0)))
        return Traced(found) if found else literal

    def _field(self, field: ast.FormattedValue, at: int) -> Traced:
        try:
            value = self.value(field.value)
            spec = self.value(field.format_spec).text if field.format_spec else ""
            if field.conversion not in (-1, ord("s")) or re.search(r"\d{3}", spec):
                raise Unknown
            if isinstance(value, Traced) and not spec:
                return value
            return Traced.computed(format(plain(value), spec), at)
        except Unknown:
            return Traced.computed(HOLE, at)

    def _spread(self, node: ast.expr) -> list[Any]:
        if isinstance(node, ast.Starred):
            return list(self.value(node.value))
        opaque = Opaque(None if self._locals else node)
        return [opaque if self._keeps_nodes else self.known(node, opaque)]

    def _comprehension(self, item: ast.expr, loop: ast.comprehension) -> Iterator[Any]:
        outer = self._locals
        try:
            for value in self.value(loop.iter):
                self._locals = outer | unpacked(loop.target, value)
                if all(map(self._holds, loop.ifs)):
                    yield from self._spread(item)
        finally:
            self._locals = outer

    def _item(self, container: Any, key: ast.expr) -> Any:
        index = self._part(key)
        is_open = isinstance(index, Opaque) and not self._locals
        if not isinstance(container, dict):
            index = self._choose(("[]", ast.dump(key)), len(container)) if is_open else index
            return concrete(container[index])
        if is_open:
            # Tables with the same keys and the same index go together.
            keys = sorted(container, key=_spelled)
            question = "[]", ast.dump(key), *map(_spelled, keys)
            return self.value(container[keys[self._choose(question, len(keys))]])
        return self.value(container[plain(index)])

    def _call(self, node: ast.Call) -> Any:
        name = called(node.func)
        if name in _WRAPPERS:
            return self.value(node.args[0])
        if name == "len":
            found = self.value(node.args[0])
            return len(plain(found) if isinstance(found, Traced) else found)
        if name in PURE_FUNCTIONS and not node.keywords:
            given = [self.value(argument) for argument in node.args]
            result = PURE_FUNCTIONS[name](*map(plain, given))
            nothing = Traced.computed("", self.file.start(node))
            like = given[0] if isinstance(given[0], Traced) else nothing
            return like.changed_to(result) if isinstance(result, str) else result
        if name not in (*STRING_METHODS, "join") or not isinstance(node.func, ast.Attribute):
            raise Unknown
        owner = self.value(node.func.value)
        if name == "join":
            parts = [part for item in self.value(node.args[0]) for part in (owner, item)]
            return Traced.joined(parts[1:]) if parts else owner.changed_to("")
        hole = HOLE if name in ("format", "replace") else None
        given = [plain(item, hole) for argument in node.args for item in self._spread(argument)]
        named = {str(k.arg): plain(self._spread(k.value)[0], hole) for k in node.keywords}
        return string_method(owner, name, given, named)

    def _class_constant(self, owner: str, name: str, place: ast.expr) -> Any:
        if owner in ("self", "cls"):
            around = (node for _, node in self.file.upwards(place))
            cls: ast.AST = next((node for node in around if isinstance(node, ast.ClassDef)), place)
        else:
            cls = self.file.find(owner, place, self._holds)
        if not isinstance(cls, ast.ClassDef) or self.file.is_set_from_outside(name):
            raise Unknown
        if cls.decorator_list or cls.bases:  # A dataclass has only defaults, and an enum members.
            raise Unknown
        return self._bound(name, self.file.last_in(cls.body, name, self._holds))

    def _named(self, name: str, place: ast.AST) -> Any:
        outer, self._locals = self._locals, {}
        try:
            binding = self.file.find(name, place, self._holds)
            if isinstance(binding, FUNCTIONS) and binding.name != name:
                return self._argument(binding, name)
            if isinstance(binding, ast.For) and any(n is place for n in ast.walk(binding)):
                rounds = self.value(binding.iter)
                chosen = rounds[self._choose(binding, len(rounds))]
                return concrete(unpacked(binding.target, chosen)[name])
            return self._bound(name, binding)
        finally:
            self._locals = outer

    def _bound(self, name: str, statement: ast.AST | None) -> Any:
        match statement:
            case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, value) if value:
                return self.value(value)
            case ast.Assign([ast.Tuple() as target], value):
                return concrete(unpacked(target, self.value(value))[name])
            case ast.AugAssign(ast.Name(), how, value):
                return binary(how, self._named(name, statement), self._part(value))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "append"), [item])):
                return self._named(name, statement) + self._spread(item)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(), "extend"), [items])):
                return self._named(name, statement) + self.value(items)
        raise Unknown

    def _argument(self, function: ast.FunctionDef | ast.AsyncFunctionDef, name: str) -> Any:
        """What one of the file's own calls gives for a parameter."""
        calls, spec = self.file.calls_of(function), function.args
        call = calls[self._choose(function, len(calls))]
        positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
        given = dict(zip(positional[::-1], spec.defaults[::-1], strict=False))
        given |= {p.arg: d for p, d in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if d}
        return self.value((given | bind_arguments(call, positional))[name])


def called(function: ast.expr) -> str:
    """The last part of a callee's name."""
    return getattr(function, "attr", None) or getattr(function, "id", "")


def bind_arguments(call: ast.Call, positional: Sequence[str]) -> dict[str, ast.expr]:
    if any(isinstance(a, ast.Starred) for a in call.args) or not all(k.arg for k in call.keywords):
        raise Unknown
    named = {str(keyword.arg): keyword.value for keyword in call.keywords}
    return dict(zip(positional, call.args, strict=False)) | named


def _spelled(key: object) -> str:
    return ast.dump(key) if isinstance(key, ast.AST) else repr(key)
