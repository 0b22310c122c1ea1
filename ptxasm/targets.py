"""Targets, PTX versions, and what an instruction needs of them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import attrs

from ptxasm.errors import TargetError, did_you_mean, listed, shown

# Each target with the first PTX version that names it. A version is kept as 10 * major + minor.
_FIRST_VERSION = {
    "sm_70": 60, "sm_72": 61, "sm_75": 63,
    "sm_80": 70, "sm_86": 71, "sm_87": 74, "sm_88": 90, "sm_89": 78,
    "sm_90": 78, "sm_90a": 80,
    "sm_100": 86, "sm_100f": 88, "sm_100a": 86,
    "sm_103": 88, "sm_103f": 88, "sm_103a": 88,
    "sm_107": 94, "sm_107f": 94, "sm_107a": 94,
    "sm_110": 90, "sm_110f": 90, "sm_110a": 90,
    "sm_120": 87, "sm_120f": 88, "sm_120a": 87,
    "sm_121": 88, "sm_121f": 88, "sm_121a": 88,
}  # fmt: skip
_LAST_MINOR = {6: 5, 7: 8, 8: 8, 9: 5}
_NEVER = 10_000

TARGETS = tuple(_FIRST_VERSION)
VERSIONS = tuple(f"{a}.{b}" for a, last in _LAST_MINOR.items() for b in range(last + 1))

_NO_TARGET = (_NEVER,) * len(TARGETS)
_POSITION = {target: position for position, target in enumerate(TARGETS)}
_CAPABILITY = {target: int(target[3:].rstrip("af")) for target in TARGETS}


def target_position(target: str) -> int:
    if not isinstance(target, str):
        raise TargetError(f"a target is a string such as 'sm_90a', not {shown(target)}")
    if target in _POSITION:
        return _POSITION[target]
    if target in ("sm_101", "sm_101f", "sm_101a"):
        raise TargetError(f"{target} is called {target.replace('101', '110')} since PTX 9.0")
    raise TargetError(
        f"unknown target {shown(target)} (targets run from {TARGETS[0]} to {TARGETS[-1]})",
        did_you_mean(target, TARGETS),
    )


def version_number(version: str | None) -> int:
    """A version as a number. None stands for the newest, and future versions are taken too."""
    if version is None:
        return _NEVER - 1
    if isinstance(version, str) and version.isascii() and len(version) <= 4:
        major, _, minor = version.partition(".")
        if major.isdigit() and minor.isdigit() and len(minor) == 1:
            number = 10 * int(major) + int(minor)
            if version in VERSIONS or int(major) >= max(_LAST_MINOR):
                return number
    raise TargetError(
        f"unknown PTX version {shown(version)}; give a string such as '8.6', {VERSIONS[0]} or later"
    )


def _spelled(number: int) -> str:
    return f"{number // 10}.{number % 10}"


@attrs.frozen(repr=False)
class Needs:
    """A set of targets, each with the first PTX version that will do.

    `a & b` needs both, and `a | b` either.
    """

    #: For each of `TARGETS`, its first version as a number, or `_NEVER`.
    first: tuple[int, ...]

    def __and__(self, other: Needs) -> Needs:
        return other if self is ANY or self is other else _both(self.first, other.first)

    def __or__(self, other: Needs) -> Needs:
        return Needs(tuple(map(min, self.first, other.first)))

    def __repr__(self) -> str:
        return f"{self.describe_targets()}, PTX {self.ptx}" if self.possible else "no target"

    @property
    def possible(self) -> bool:
        """Whether any target is left."""
        return self.first != _NO_TARGET

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(t for t, first in zip(TARGETS, self.first, strict=True) if first < _NEVER)

    @property
    def ptx(self) -> str:
        """The oldest version that will do on any target."""
        return _spelled(min(self.first))

    def ptx_for(self, target: str) -> str | None:
        """The oldest version that will do on `target`, or None if none does."""
        first = self.first[target_position(target)]
        return _spelled(first) if first < _NEVER else None

    def met_by(self, target: str | None, ptx: str | None = None) -> bool:
        first = min(self.first) if target is None else self.first[target_position(target)]
        return first <= version_number(ptx)

    def describe_targets(self) -> str:
        targets = self.targets
        if targets == TARGETS[-len(targets) :] and len(targets) > 2:
            return f"{targets[0]} or later"
        return listed(targets)


@lru_cache(maxsize=1024)
def _both(one: tuple[int, ...], other: tuple[int, ...]) -> Needs:
    return Needs(tuple(map(max, one, other)))


@lru_cache(maxsize=1024)
def needs(targets: str = "sm_70+", ptx: str = "6.0") -> Needs:
    """Any of `targets`, from version `ptx` or from the target's own first version.

    `sm_80+` is that target and all later ones, `sm_100f` is the `f` and `a` targets of that family
    from there on, and any other name is that target alone.
    """
    chosen: set[str] = set()
    for word in targets.split():
        start = _CAPABILITY[word.rstrip("+")]
        later = [target for target in TARGETS if _CAPABILITY[target] >= start]
        if word.endswith("+"):
            chosen.update(later)
        elif word.endswith("f"):
            chosen.update(t for t in later if t[-1] in "af" and _CAPABILITY[t] // 10 == start // 10)
        else:
            chosen.add(word)
    floor = version_number(ptx)
    return Needs(tuple(max(floor, v) if t in chosen else _NEVER for t, v in _FIRST_VERSION.items()))


ANY = needs()

#: What has a need, in the user's terms, and the need.
Requirement = tuple[str, Needs]


def require(requirements: Iterable[Requirement], target: str | None, ptx: str | None) -> None:
    """Raise a `TargetError` that names the requirement which `target` and `ptx` miss."""
    if not ANY.met_by(target, ptx) and target:
        raise TargetError(f"{target} needs PTX {ANY.ptx_for(target)} or later, not {ptx}")
    requirements = list(requirements)
    total = combine(requirements)
    if total.met_by(target, ptx):
        return
    for what, own in requirements:
        if target and not own.met_by(target):
            siblings = [t for t in total.targets if _CAPABILITY[t] == _CAPABILITY[target]]
            raise TargetError(
                f"{what} is not available on {target}: it needs {own.describe_targets()}",
                f"use {listed(sorted(siblings))}" if siblings else "",
            )
    # The newest need is named, so that following the message is enough.
    position = target_position(target) if target else total.first.index(min(total.first))
    what, own = max(requirements, key=lambda requirement: requirement[1].first[position])
    raise TargetError(f"{what} needs PTX {_spelled(own.first[position])} or later, not {ptx}")


def combine(requirements: list[Requirement]) -> Needs:
    """What all of the requirements need together. No target left is an error."""
    total = ANY
    for what, own in requirements:
        if not (narrowed := total & own).possible:
            before = (f"{name} needs" for name, other in requirements if not (other & own).possible)
            raise TargetError(
                f"no target has both: {what} needs {own.describe_targets()}, but "
                f"{next(before, 'the rest needs')} {total.describe_targets()}"
            )
        total = narrowed
    return total
