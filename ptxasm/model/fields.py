"""The fields of an op class.

Ops are frozen attrs classes to whoever asks: `attrs.fields`, `attrs.evolve` and the like work. But
attrs is imported only then, since that and its work on each class would double the first render.
"""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar, NoReturn, get_origin

#: Stands for the default of a field that has none.
REQUIRED: Any = object()

#: Each field's annotation and default.
Fields = dict[str, tuple[object, object]]


def take_fields(cls: type) -> None:
    """Note the fields of a new class. Defaults leave it, so a field that is not set is missing."""
    own: Fields = {}
    for name, annotation in cls.__annotations__.items():
        if get_origin(annotation) is not ClassVar:  # type: ignore[comparison-overlap]
            own[name] = annotation, vars(cls).get(name, REQUIRED)
            if name in vars(cls):
                delattr(cls, name)
    cls._own_fields = own  # type: ignore[attr-defined]


@cache
def fields_of(cls: type) -> Fields:
    """With those of the bases first. One that a class declares again moves to that class."""
    fields: Fields = {}
    for base in reversed(cls.__mro__):
        for name, field in vars(base).get("_own_fields", {}).items():
            fields.pop(name, None)
            fields[name] = field
    return fields


class AttrsView:
    """`__attrs_attrs__`, through which attrs reads a class."""

    def __get__(self, op: object, cls: type) -> object:
        return _attributes(cls)


@cache
def _attributes(cls: type) -> object:
    import attrs

    attributes = {
        name: attrs.field(type=type, default=attrs.NOTHING if default is REQUIRED else default)  # type: ignore[call-overload]
        for name, (type, default) in fields_of(cls).items()
    }
    return attrs.fields(attrs.make_class(cls.__name__, attributes, kw_only=True, frozen=True))


def signature_of(cls: type) -> object:
    """What `help` and `inspect.signature` show for a class."""
    from inspect import Parameter, Signature

    def parameter(name: str, annotation: object, default: object) -> Parameter:
        default = Parameter.empty if default is REQUIRED else default
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    return Signature([parameter(name, *field) for name, field in fields_of(cls).items()])


def refuse_change(*arguments: object) -> NoReturn:
    from attrs.exceptions import FrozenInstanceError

    raise FrozenInstanceError
