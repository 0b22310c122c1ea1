"""Refusing an idiom's arguments."""

from ptxasm.errors import OperandError, listed, quoted, shown


def require_choice(name: str, value: object, choices: range | tuple[object, ...]) -> None:
    # 1 equals True and 1.0, so the types are compared too.
    if type(value) is not type(choices[0]) or value not in choices:
        raise OperandError(f"{name} is {quoted(choices)}, not {shown(value)}")


def require_instance(name: str, value: object, *classes: type) -> None:
    if not isinstance(value, classes):
        allowed = listed(kind.__name__ for kind in classes)
        raise OperandError(f"{name} is an instance of {allowed}, not {shown(value)}")
