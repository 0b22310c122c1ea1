"""`evaluate`: a snippet on NumPy arrays, with an element to a thread."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from ptxasm.boundary.arguments import Invocation
from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.common import Bindable, as_snippet, naming
from ptxasm.boundary.elements import Arguments, Element, Held, Host, Piece, lane_of, whole
from ptxasm.builder.snippet import Asm, Parameter
from ptxasm.errors import LimitError, OperandError, PtxError, listed, shown
from ptxasm.model.effects import Effect
from ptxasm.model.numbers import content
from ptxasm.model.operands import Constant, Symbol
from ptxasm.sim.formats import bits_of, split, unsigned
from ptxasm.sim.machine import STEPS, Grid, Machine
from ptxasm.sim.memory import Region
from ptxasm.sim.program import EXIT, Program
from ptxasm.sim.semantics import Array
from ptxasm.sim.shape import Shape
from ptxasm.types import Type, imm, pred, type_named

HOST = Host("np.float32", widens=True)
_LACKING = {
    "bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
}  # fmt: skip
#: By the name of an element.
DTYPES: dict[str, np.dtype[Any]] = {
    "pred": np.dtype(bool),
    **{f"{k}{8 * n}": np.dtype(f"{k.replace('s', 'i')}{n}") for k in "su" for n in (1, 2, 4, 8)},
    **{f"f{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)},
    **{name: np.dtype(own) for name, own in _LACKING.items()},
}
_ELEMENTS = {
    dtype: Element(name, 1 if name == "pred" else 8 * dtype.itemsize)
    for name, dtype in DTYPES.items()
}
#: Formats that ml_dtypes keeps in the low bits of a byte, and that other hosts hold in integers.
_IN_BYTES = {
    "float6_e2m3fn": "e2m3x", "float6_e3m2fn": "e3m2x", "float4_e2m1fn": "e2m1p4x",
    "float8_e8m0fnu": "ue8m0x",
}  # fmt: skip
_MOST_ELEMENTS = 1 << 24


def evaluate(what: Bindable, /, *args: Any, **named: Any) -> Any:
    """Run an `Asm`, an op or text on broadcast arrays, and return its results as arrays.

    Each element is a thread of one block, and 32 in a row are a warp. It takes `Asm.parameters`,
    in order or by name, and returns `Asm.results`: None, an array or a tuple. A vector is one
    tuple. `dtypes=` is as for `bind`, and `steps=` as for `launch`.
    """
    snippet = as_snippet(what)
    dtypes, steps = (
        None if option in snippet.parameters else named.pop(option, None)
        for option in ("dtypes", "steps")
    )
    if not (steps is None or (type(steps) is int and steps >= 0)):
        raise OperandError(f"steps is a whole number from 0, not {shown(steps)}")
    stated = stated_elements(snippet, HOST, dtypes, element_of)
    binding = _binding(snippet, tuple(stated.items()))
    given = binding.matched(args, named)
    given |= {p: tuple(given[p]) for p in snippet.parameters if p.count and type(given[p]) is list}
    arguments = binding.arguments(given, _pieces_of)
    shape, elements = _common_shape(arguments), binding.result_elements(arguments)
    pieces = Invocation(snippet, binding.provenance, HOST, arguments, 1).pieces
    constants: Any = {p.name: pieces[p][0] for p in snippet.parameters if p.type is imm}
    if constants:
        snippet = snippet.specialize(constants)
    registers = {}
    for p in snippet.parameters:
        with naming(p):
            registers[p.name] = _registers(p, pieces[p], arguments[p], shape)
    written = run_snippet(snippet, registers, prod(shape), steps=steps)
    used = {p.value.dtype for pieces in arguments.values() for p in pieces if isinstance(p, Held)}
    results = {}
    for result in snippet.results:
        name, bits = elements[result][:2]
        # A format that NumPy lacks comes back in its own dtype only for one who used that.
        is_bits = name in _LACKING and DTYPES[name] not in used and result not in stated
        lanes = (lane for own in written[result] for lane in _lanes(own, result.type, bits))
        dtype = unsigned(bits) if is_bits else DTYPES[name]
        results[result.name] = [np.array(lane).view(dtype).reshape(shape) for lane in lanes]
    return binding.returned(results, tuple)


def run_snippet(
    snippet: Asm,
    registers: Mapping[str, Sequence[Array]],
    count: int,
    regions: Sequence[Region] = (),
    specials: Mapping[str, int] | None = None,
    steps: int | None = None,
) -> dict[str, list[Array]]:
    """From the registers of each parameter to those of each result, in `count` threads."""
    # A step takes longer with many elements, and an endless loop should still end soon.
    steps = max(STEPS * 4096 // (count + 4096), STEPS // 100) if steps is None else steps
    launch = Grid(program_of(snippet), Shape((1, 1, 1), (count or 1, 1, 1)), regions, steps=steps)
    machine = Machine(launch, 0, 1)
    machine.keeps_registers = True
    machine.specials.update(specials or {})
    numbers = {operand.name: operand.ref.numbers for operand in snippet.operands}
    for name, values in registers.items():
        for number, value in zip(numbers[name], values, strict=True):
            if len(value) not in (1, machine.count):  # The last warp is filled up.
                value = np.resize(value, (machine.count, *value.shape[1:]))
            machine.registers[number] = value
    if count:
        launch.run(machine)
    return {
        result.name: [_cut(machine.registers[number], count) for number in result.ref.numbers]
        for result in snippet.results
    }


def element_of(dtype: Any) -> Element:
    try:
        return _ELEMENTS[np.dtype(dtype).newbyteorder("=")]
    except (KeyError, TypeError, ValueError):
        name = dtype if isinstance(dtype, np.dtype) else shown(dtype)
        raise OperandError(f"no register holds {name}; use a boolean, integer or float") from None


@lru_cache(maxsize=256)
def program_of(snippet: Asm) -> Program:
    """Its statements, on registers with the block's own numbers."""
    program = Program([ref.type for ref in snippet.block.declared for _ in ref.numbers])
    for statement, guard in (*snippet.block.steps, (EXIT, None)):
        program.add(statement, guard, lambda: "the snippet")
    return program


@lru_cache(maxsize=256)
def _binding(snippet: Asm, stated: tuple[tuple[str, Element], ...]) -> Binding:
    for operation in program_of(snippet).operations:
        form, atoms = operation.statement.form, operation.atoms.values()
        touches = any(slot.address for slot in form.slots) or Effect.LOADS in operation.effects
        if touches or any(isinstance(atom, Symbol) for own in atoms for atom in own):
            cure = "run a kernel that holds it, with ptxasm.sim.launch or your host's simulate"
            raise PtxError(f"{form.opcode} needs memory, and evaluate has only registers", cure)
    return Binding(snippet, HOST, dict(stated))


def _pieces_of(argument: Any, type: Type) -> list[Piece]:
    if isinstance(argument, tuple):
        return [piece for item in argument for piece in _pieces_of(item, type)]
    if isinstance(argument, int | float) and not isinstance(argument, np.generic):
        return [argument]
    try:
        array = np.asarray(argument)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind in "OSU" and not isinstance(argument, np.ndarray):
        raise OperandError(f"it takes an array, a number or a tuple of them, not {shown(argument)}")
    _check_size(array.shape)
    if type is imm and not array.ndim and array.dtype.kind in "iub":
        return [int(array)]
    if type.name.startswith(_IN_BYTES.get(array.dtype.name, "?")):
        array = bits_of(array)
    element, wanted = element_of(array.dtype), lane_of(type) or whole(type)
    array = array.astype(DTYPES[element.name], copy=False)
    if element.is_integer and wanted.name in _LACKING and wanted.bits == element.bits:
        element = wanted
    return [Held(array, element)]


def _common_shape(given: Arguments) -> tuple[int, ...]:
    shapes = [(n, p.value.shape) for n, own in given.items() for p in own if isinstance(p, Held)]
    try:
        shape = np.broadcast_shapes(*(shape for _, shape in shapes))
    except ValueError:
        found = listed([f"{name} {shape}" for name, shape in shapes], "and")
        raise OperandError(f"the shapes cannot be broadcast together: {found}") from None
    _check_size(shape)
    return shape


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(shape) > _MOST_ELEMENTS:
        raise LimitError(f"evaluate takes at most {_MOST_ELEMENTS} elements, not {shape}")


def _registers(
    parameter: Parameter, pieces: Sequence[Piece], given: Sequence[Piece], shape: tuple[int, ...]
) -> list[Array]:
    type, count = parameter.type, parameter.count or 1
    bits = type.bits * count // len(pieces)
    values = [_flat(*pair, type, bits, shape) for pair in zip(pieces, given, strict=True)]
    if len(values) == count:
        return values
    lanes = np.stack(np.broadcast_arrays(*values), 1).view(unsigned(min(type.bits, 64)))
    return np.split(lanes, count, 1) if type.bits == 128 else list(lanes.T)


def _flat(piece: Piece, given: Piece, type: Type, bits: int, shape: tuple[int, ...]) -> Array:
    """One register or lane, for each thread or for all."""
    if not (isinstance(piece, Held) and isinstance(given, Held)):
        assert not isinstance(piece, Held)
        number = content(Constant(piece, shown(piece)), type) if bits == type.bits else int(piece)
        number %= 1 << bits
        if bits == 128:
            return np.array([divmod(number, 1 << 64)[::-1]], np.uint64)
        return np.array([number], bool if type is pred else unsigned(bits))
    value = given.value
    if 1 < piece.element.bits < given.element.bits:
        _check_range(value, type_named(piece.element.name))
    if piece.element.bits != given.element.bits:
        with np.errstate(all="ignore"):
            value = value.astype(DTYPES[piece.element.name])
    value = (value if value.size == 1 else np.broadcast_to(value, shape)).ravel()
    if bits == 128:
        return np.stack([value, -(value < 0).astype(value.dtype)], 1).view(np.uint64)
    return value if type is pred else bits_of(value)


def _check_range(values: Array, type: Type) -> None:
    """As for a constant: a negative integer may stand for its bits, and a float is rounded."""
    for extreme in (np.min, np.max):
        number = extreme(values, initial=0, where=np.isfinite(values)).item()
        content(Constant(number, str(number)), type)


def _cut(register: Array, count: int) -> Array:
    return np.broadcast_to(register[:count], (count, *register.shape[1:]))


def _lanes(register: Array, type: Type, bits: int) -> list[Array]:
    if bits == type.bits:
        return [register]
    return list(split(register, bits).reshape(len(register), type.bits // bits).T)
