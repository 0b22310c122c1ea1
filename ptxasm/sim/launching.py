"""`launch`: a module's kernel on NumPy arrays."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from ptxasm.cache import Cache
from ptxasm.errors import LimitError, OperandError, PtxError, listed, shown
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant
from ptxasm.sim.hazards import IGNORABLE, together
from ptxasm.sim.layout import Variables
from ptxasm.sim.loading import load
from ptxasm.sim.machine import STEPS, Kernel
from ptxasm.sim.memory import UNWRITTEN, GlobalMemory
from ptxasm.sim.module import Module, Routine, Storage
from ptxasm.sim.program import Program
from ptxasm.sim.shape import Shape, Sizes
from ptxasm.sim.tensor_maps import SimulatedTensorMap

_LOADED: Cache[tuple[Module, Routine, Program]] = Cache()
_MAP_BYTES = 128
#: A kernel that reads unwritten shared memory runs again with these in it, to see if that matters.
_OTHER_GARBAGE = (0x00, 0x5B)
#: What no GPU exceeds, and the most threads that are worth waiting for on a CPU.
_BLOCK, _CLUSTER, _SHARED_BYTES, _THREADS = 1024, 16, 1 << 19, 1 << 28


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
) -> None:
    """Run a kernel of a PTX module, and raise a `Hazard` at its first fault.

    There is one argument for each `.param`. An array is a pointer to its data, and is changed in
    place. None is a null pointer, a number a scalar, and `bytes` a struct. A tensor map goes by
    value to a parameter of 128 bytes, and else by pointer. `seed` picks the schedule, `ignore`
    names kinds of hazard to pass over, and `steps` limits the instructions of an endless loop.
    """
    module, routine, program = _loaded(ptx, kernel)
    shape = _shape(routine, grid, block, cluster)
    for name, number in ("shared_bytes", shared_bytes), ("seed", seed), ("steps", steps):
        if not isinstance(number, Integral) or number < 0:
            raise OperandError(f"{name} is a whole number from 0, not {shown(number)}")
    if shared_bytes > _SHARED_BYTES:
        raise LimitError(f"a block has at most {_SHARED_BYTES} bytes of shared memory")
    if not isinstance(ignore, set | frozenset | list | tuple) or set(map(str, ignore)) - {
        *IGNORABLE
    }:
        raise OperandError(
            f"ignore is a set of {listed(map(repr, IGNORABLE))}, not {shown(ignore)}"
        )
    if len(args) != len(program.parameters):
        count = len(program.parameters)
        raise OperandError(f"{routine.name} has {count} parameters, but {len(args)} are given")

    def attempt(garbage: int) -> tuple[Kernel, PtxError | None]:
        memory, variables = _filled(module, program, args, int(shared_bytes))
        run = Kernel(
            program, shape, memory, variables, int(seed), ignore, int(steps), garbage=garbage
        )
        # The grid's barrier of cooperative groups lies where these two registers point.
        workspace = memory.allocate("the grid's barrier", 8)
        variables.fill(workspace, 0, bytes(8))
        run.specials["%envreg1"], run.specials["%envreg2"] = divmod(workspace.address, 1 << 32)
        try:
            run.run()
        except PtxError as error:
            return run, error
        return run, None

    run, error = attempt(UNWRITTEN)
    if run.unwritten_reads and "uninitialized" not in ignore:
        outcome = _outcome(run, error)
        if any(_outcome(*attempt(garbage)) != outcome for garbage in _OTHER_GARBAGE):
            error = together(list(run.unwritten_reads.values()))
    run.memory.copy_back()
    if error:
        raise error


def _outcome(run: Kernel, error: PtxError | None) -> object:
    return str(error) if error else [own.data.tobytes() for own in run.memory.allocations]


def _filled(
    module: Module, program: Program, args: Sequence[Any], shared_bytes: int
) -> tuple[GlobalMemory, Variables]:
    arrays = (
        argument.array if isinstance(argument, SimulatedTensorMap) else argument
        for argument in args
    )
    memory = GlobalMemory(
        [(f"argument {at}", a) for at, a in enumerate(arrays) if _is_array(at, a)]
    )
    variables = Variables(program, memory, shared_bytes, module.variables.get)
    for at, (parameter, argument) in enumerate(zip(program.parameters, args, strict=True)):
        try:
            data = _bytes_of(argument, parameter, memory)
        except OperandError as error:
            raise OperandError(
                f"argument {at} ({parameter.name}): {error.cause}", error.correction
            ) from None
        variables.fill(variables.regions["param"], variables.addresses[parameter.name], data)
    return memory, variables


def _loaded(ptx: str, kernel: str | None) -> tuple[Module, Routine, Program]:
    if not (kernel is None or isinstance(kernel, str)):
        raise OperandError(f"kernel is a name, not {shown(kernel)}")
    if isinstance(ptx, str) and (known := _LOADED.get((ptx, kernel))):
        return known
    module = Module(ptx)
    return _LOADED.remember((ptx, kernel), (module, *load(module, kernel)), 4 * len(ptx))


def _sizes(name: str, given: object) -> Sizes:
    sizes: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if not 1 <= len(sizes) <= 3 or not all(isinstance(s, Integral) and int(s) > 0 for s in sizes):
        raise OperandError(f"{name} is one to three whole numbers from 1, not {shown(given)}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def _shape(routine: Routine, grid: object, block: object, cluster: object) -> Shape:
    stated = routine.option("reqnctapercluster")
    shape = Shape(
        _sizes("grid", grid),
        _sizes("block", block),
        _sizes("cluster", stated or 1 if cluster is None else cluster),
    )
    for name, given, wanted in (
        ("block", shape.block, routine.option("reqntid")),
        ("cluster", shape.cluster, stated),
    ):
        if wanted and given != _sizes(name, wanted):
            raise OperandError(f"the kernel needs a {name} of {_sizes(name, wanted)}, not {given}")
    if prod(shape.block) > (most := min(prod(routine.option("maxntid") or [_BLOCK]), _BLOCK)):
        raise OperandError(f"a block of this kernel has at most {most} threads, not {shape.block}")
    if shape.cluster_size > _CLUSTER or any(map(int.__mod__, shape.grid, shape.cluster)):
        raise OperandError(
            f"a cluster of {shape.cluster} will not do for a grid of {shape.grid}",
            f"it divides the grid, and has at most {_CLUSTER} blocks",
        )
    if prod(shape.grid) * shape.width > _THREADS:
        raise LimitError(f"a simulated launch has at most {_THREADS} threads")
    return shape


def _is_array(at: int, argument: object) -> bool:
    if isinstance(argument, np.ndarray) and argument.dtype.hasobject:
        raise OperandError(f"argument {at} holds Python objects, which a kernel cannot touch")
    return isinstance(argument, np.ndarray)


def _bytes_of(argument: Any, parameter: Storage, memory: GlobalMemory) -> bytes:
    size, type = parameter.size, parameter.type
    data: bytes | None = None
    if isinstance(argument, SimulatedTensorMap):
        data = argument.encoded(memory.address_of(argument.array))
        if size != _MAP_BYTES:
            allocation = memory.allocate("a tensor map", len(data))
            Variables.fill(allocation, 0, data)
            data = allocation.address.to_bytes(8, "little")
    elif argument is None or isinstance(argument, np.ndarray):
        data = (0 if argument is None else memory.address_of(argument)).to_bytes(8, "little")
    elif isinstance(argument, bytes | bytearray):
        data = bytes(argument)
    elif (
        isinstance(argument, np.generic)
        and argument.itemsize == size
        and not isinstance(argument, Integral | float)
    ):
        data = argument.tobytes() if type.kind != "int" or size < 4 else None
    if (
        data is None
        and isinstance(argument, Real | np.bool_ | np.floating)
        and size * 8 == type.bits
    ):
        number = int(argument) if isinstance(argument, Integral | np.bool_) else float(argument)
        data = (content(Constant(number, shown(number)), type) % (1 << type.bits)).to_bytes(
            size, "little"
        )
    if data is None or len(data) != size:
        given = "an array" if isinstance(argument, np.ndarray) else shown(argument)
        raise OperandError(
            f"it has {size} bytes of {type}, and cannot take {given}",
            "give an array or None for a pointer, a number for a scalar, or bytes for a struct",
        )
    return data
