"""`launch`: a module's kernel on NumPy arrays."""

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral
from operator import mul
from typing import Any

from attrs import evolve

from ptxasm.cache import Cache
from ptxasm.errors import LimitError, OperandError, PtxError, listed, shown
from ptxasm.sim.arguments import Memories
from ptxasm.sim.hazards import IGNORABLE, together
from ptxasm.sim.loading import load
from ptxasm.sim.machine import STEPS, Grid
from ptxasm.sim.module import Module, Routine
from ptxasm.sim.program import Program
from ptxasm.sim.shape import Shape, Sizes
from ptxasm.sim.spaces import UNWRITTEN

_LOADED: Cache[tuple[Routine, Program]] = Cache()
#: A kernel that reads undefined bytes runs again with these for them, to see if that matters.
_OTHER_GARBAGE = (0x00, 0x5B)
#: What no GPU exceeds.
_BLOCK, _CLUSTER, _SHARED_BYTES = 1024, 16, 1 << 19
#: More are not worth waiting for on a CPU.
_THREADS = 1 << 28


def launch(
    ptx: str,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    *args: Any,
    kernel: str | None = None,
    shared_bytes: int = 0,
    cluster: int | Sequence[int] | None = None,
    seed: int = 0,
    ignore: Collection[str] = (),
    steps: int = STEPS,
    strict: bool = False,
) -> None:
    """Run a kernel of a PTX module, and raise a `Hazard` at its first fault.

    There is one argument for each `.param`. An array is a pointer to its data, and is changed in
    place. None is a null pointer, a number a scalar, a tuple or `bytes` a struct, and a list a
    pointer to its items. A tensor map goes by value to a parameter of 128 bytes, and else by
    pointer. `seed` picks the schedule, `ignore` names kinds of hazard to pass over, and `steps`
    limits the instructions of an endless loop. `strict` also asks for some fences and waits that
    compilers leave out.
    """
    routine, program = _loaded(ptx, kernel)
    shape = _shape(routine, grid, block, cluster)
    numbers: dict[str, Any] = {"shared_bytes": shared_bytes, "seed": seed, "steps": steps}
    for name, number in numbers.items():
        if not isinstance(number, Integral) or int(number) < 0:
            raise OperandError(f"{name} is a whole number from 0, not {shown(number)}")
        numbers[name] = int(number)
    if program.layout.sizes["shared"] + numbers["shared_bytes"] > _SHARED_BYTES:
        raise LimitError(f"a block has at most {_SHARED_BYTES} bytes of shared memory")
    is_set = isinstance(ignore, set | frozenset | list | tuple)
    if not is_set or not set(map(str, ignore)) <= {*IGNORABLE}:
        kinds = listed(map(repr, IGNORABLE))
        raise OperandError(f"ignore is a set of {kinds}, not {shown(ignore)}")
    if not isinstance(strict, bool):
        raise OperandError(f"strict is True or False, not {shown(strict)}")
    if len(args) != (count := len(routine.parameters)):
        raise OperandError(f"{routine.name} has {count} parameters, but {len(args)} are given")

    def attempt(garbage: int) -> tuple[Memories, Grid, PtxError | None]:
        memories = Memories(program.layout, routine.parameters, args)
        own = Grid(program, shape, memories.regions, ignore, garbage, strict=strict, **numbers)
        try:
            own.run()
        except PtxError as error:
            return memories, own, error
        return memories, own, None

    memories, run, error = attempt(UNWRITTEN)
    if run.garbage_reads and "uninitialized" not in ignore:
        outcome = _outcome(run, error)
        if any(_outcome(*attempt(garbage)[1:]) != outcome for garbage in _OTHER_GARBAGE):
            error = together(list(run.garbage_reads.values()))
    memories.copy_back()
    if error:
        raise error


def _outcome(run: Grid, error: PtxError | None) -> object:
    return str(error) if error else [region.data.tobytes() for region in run.regions]


def _loaded(ptx: str, kernel: str | None) -> tuple[Routine, Program]:
    if not (kernel is None or isinstance(kernel, str)):
        raise OperandError(f"kernel is a name, not {shown(kernel)}")
    if isinstance(ptx, str) and (known := _LOADED.get((ptx, kernel))):
        return known
    return _LOADED.remember((ptx, kernel), load(Module(ptx), kernel), 4 * len(ptx))


def _sizes(name: str, given: object) -> Sizes:
    sizes: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(s, Integral) and int(s) > 0 for s in sizes):
        raise OperandError(f"{name} is one to three whole numbers from 1, not {shown(given)}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def _shape(routine: Routine, grid: object, block: object, cluster: object) -> Shape:
    stated = {"block": routine.option("reqntid"), "cluster": routine.option("reqnctapercluster")}
    if cluster is None:
        cluster = stated["cluster"] or 1
    shape = Shape(_sizes("grid", grid), _sizes("block", block), _sizes("cluster", cluster))
    if ".blocksareclusters" in routine.options:
        shape = evolve(shape, grid=_sizes("grid", [*map(mul, shape.grid, shape.cluster)]))
    for name, wanted in stated.items():
        if wanted and (given := getattr(shape, name)) != _sizes(name, wanted):
            raise OperandError(f"the kernel needs a {name} of {_sizes(name, wanted)}, not {given}")
    if prod(shape.block) > (most := min(prod(routine.option("maxntid") or [_BLOCK]), _BLOCK)):
        raise OperandError(f"a block of this kernel has at most {most} threads, not {shape.block}")
    if shape.block[2] > 64 or max(shape.grid[1:]) > 65535:
        raise OperandError("a block's z is at most 64, and a grid's y and z are at most 65535")
    divides = all(size % each == 0 for size, each in zip(shape.grid, shape.cluster, strict=True))
    if shape.cluster_size > _CLUSTER or not divides:
        cause = f"a cluster of {shape.cluster} will not do for a grid of {shape.grid}"
        raise OperandError(cause, f"it divides the grid, and has at most {_CLUSTER} blocks")
    if shape.threads > _THREADS:
        raise LimitError(f"a simulated launch has at most {_THREADS} threads")
    return shape
