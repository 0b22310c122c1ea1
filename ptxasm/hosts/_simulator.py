"""What the hosts' `simulate` and interpreters share. Importing this does not load the simulator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ptxasm.boundary.common import extra
from ptxasm.errors import PtxError, did_you_mean, listed
from ptxasm.targets import target_position


def simulator(module: str = "") -> Any:
    """`ptxasm.sim`, or a module in it."""
    with extra("sim"):
        return import_module(f"ptxasm.sim.{module}".rstrip("."))


def check_options(options: Iterable[str], *others: str) -> None:
    """Of those that `simulate` hands to `launch`."""
    known = (*others, "seed", "ignore", "steps", "strict")
    for name in options:
        if name not in known:
            raise PtxError(
                f"simulate takes {listed(known, 'and')}, not {name}", did_you_mean(name, known)
            )


def capability(target: str) -> tuple[int, int, str]:
    """(9, 0, "a") for sm_90a."""
    target_position(target)
    digits = target.removeprefix("sm_").rstrip("af")
    return int(digits[:-1]), int(digits[-1]), target.partition(digits)[2]


@contextmanager
def replaced(owner: Any, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
