"""Snippets in the kernels of CuTe DSL."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

from ptxasm.errors import OperandError, PtxError, shown
from ptxasm.hosts._boundary.binding import Binding, stated_elements
from ptxasm.hosts._boundary.common import Bindable, as_snippet, extra
from ptxasm.hosts._boundary.elements import Element, Held, Leaf, check_element
from ptxasm.hosts._boundary.packing import Plan
from ptxasm.targets import TARGETS
from ptxasm.types import Type, generic_ptr, global_ptr, imm, type_named

with extra("cute"):
    import cutlass
    from cutlass import cute
    from cutlass._mlir import ir
    from cutlass._mlir.dialects import arith, llvm
    from cutlass.cutlass_dsl import CuTeDSL

_NUMERICS = {
    "pred": cutlass.Boolean, "e4m3": cutlass.Float8E4M3FN, "e5m2": cutlass.Float8E5M2,
    "f16": cutlass.Float16, "bf16": cutlass.BFloat16, "f32": cutlass.Float32,
    "f64": cutlass.Float64,
    "s8": cutlass.Int8, "s16": cutlass.Int16, "s32": cutlass.Int32, "s64": cutlass.Int64,
    "u8": cutlass.Uint8, "u16": cutlass.Uint16, "u32": cutlass.Uint32, "u64": cutlass.Uint64,
}  # fmt: skip
_ELEMENTS = {numeric: Element(name, numeric.width) for name, numeric in _NUMERICS.items()}
# By LLVM's number for the address space. Pointers to registers are generic there.
_POINTERS = {0: "generic", 1: "global", 3: "shared", 4: "const", 6: "tmem", 7: "cluster"}


def bind(what: Bindable, *, dtypes: Any = None) -> Callable[..., Any]:
    """An `Asm`, an op or text as a function for `@cute.kernel`, and for `@cute.jit` within one.

    It takes `Asm.parameters`, in order or by name, and returns `Asm.results`: nothing, a value or
    a tuple. A vector is one tuple. `dtypes` gives the types of results that the PTX leaves open.
    """
    snippet = as_snippet(what)
    binding = Binding(snippet, stated_elements(snippet, dtypes, _element_of), 1)

    def bound(*positional: Any, **named: Any) -> Any:
        _require_kernel()
        arguments = binding.arguments(positional, named, _leaves_of)
        plan = binding.plan(arguments, needs_result=False)
        plan.snippet.require(*_target())
        values = []
        for passed in plan.inputs:
            held = arguments[passed.operand][passed.place]
            assert isinstance(held, Held)
            values.append(_converted(held.value, _register_type(passed.carrier)))
        results = []
        for passed, value in zip(plan.outputs, _emit(plan, values), strict=True):
            numeric = _NUMERICS[passed.element.name]
            results.append(numeric(_converted(value, numeric.mlir_type)))
        return binding.returned(plan, results, tuple)

    return bound


def _require_kernel() -> None:
    """In the host's code, PTX would make LLVM abort."""
    try:
        operation = ir.InsertionPoint.current.block.owner.operation
    except ValueError:  # Nothing is being compiled.
        operation = None
    while operation is not None and operation.name != "gpu.module":
        operation = operation.parent
    if operation is None:
        raise PtxError(
            "a bound snippet is called in a @cute.kernel, or in a @cute.jit function that a "
            "kernel calls, not in code for the host"
        )


def _target() -> tuple[str | None, str | None]:
    """The target, if ptxasm knows it, and the PTX version."""
    target = CuTeDSL._get_dsl().get_arch_enum().name
    # The build for CUDA 12.9 writes PTX 8.8. That for CUDA 13 does not tell its version.
    return target if target in TARGETS else None, "8.8" if cutlass.CUDA_VERSION.major < 13 else None


def _element_of(numeric: Any) -> Element:
    if isinstance(numeric, type) and numeric in _ELEMENTS:
        return _ELEMENTS[numeric]
    raise OperandError(
        f"no PTX register holds {shown(numeric)}; use a boolean, an integer of 8 to 64 bits, "
        "or a float of 8 to 64 bits such as cutlass.Float16"
    )


def _leaves_of(argument: Any, type: Type) -> list[Leaf]:
    if isinstance(argument, cute.Tensor) and type.space:
        argument = argument.iterator
    if isinstance(argument, (cute.Pointer, cutlass.Pointer)):
        return [_address(argument, type)]
    if isinstance(argument, (cute.Tensor, cute.TensorSSA)):
        if not cute.is_static(argument.shape):
            raise OperandError("a tensor that stands for a vector needs a static shape")
        argument = [argument[index] for index in range(cute.size(argument.shape))]
    if isinstance(argument, (tuple, list)):
        return [leaf for item in argument for leaf in _leaves_of(item, type)]
    if isinstance(argument, (Integral, float)):
        return [float(argument) if isinstance(argument, float) else int(argument)]
    if isinstance(argument, (cutlass.Int128, cutlass.Uint128)):
        return _leaves_of([half.to(cutlass.Uint64) for half in (argument, argument >> 64)], type)
    if isinstance(argument, cutlass.Numeric):
        element = _element_of(argument.dtype)
        if isinstance(argument.value, int) and (type is imm or element.bits == type.bits):
            if type is not imm:
                check_element(element, type, lanes=False)
            return [int(argument.value)]
        return [Held(argument.ir_value(), element)]
    if isinstance(argument, ir.Value) and isinstance(argument.type, (ir.IntegerType, ir.FloatType)):
        return [Held(argument, _element_of(cutlass.Numeric.from_mlir_type(argument.type)))]
    raise OperandError(f"it takes a number, a pointer or a tuple, not {shown(argument)}")


def _address(pointer: Any, wanted: Type) -> Held:
    """Any pointer can become generic. A generic one, as tensors have by default, can be global."""
    value = pointer.llvm_ptr
    own = type_named(_POINTERS[llvm.PointerType(value.type).address_space] + "_ptr")
    to_generic = wanted is generic_ptr and own.space not in ("generic", "tmem")
    if to_generic or (own, wanted) == (generic_ptr, global_ptr):
        own, value = wanted, llvm.addrspacecast(llvm.PointerType.get(int(not to_generic)), value)
    value = llvm.ptrtoint(ir.IntegerType.get_signless(own.bits), value)
    return Held(value, Element(own.name, own.bits, _ELEMENTS.get(pointer.dtype)))


def _register_type(element: Element) -> Any:
    """NVVM takes no float of under 32 bits in a register, so those are passed as integers."""
    if element.name in ("f32", "f64"):
        return _NUMERICS[element.name].mlir_type
    return ir.IntegerType.get_signless(element.bits)


def _converted(value: Any, target: Any) -> Any:
    """The same bits in another type, cut off or extended with zeros."""
    width = value.type.width
    if width != target.width:
        resize = arith.extui if width < target.width else arith.trunci
        bits = _converted(value, ir.IntegerType.get_signless(width))
        value = resize(ir.IntegerType.get_signless(target.width), bits)
    return value if value.type == target else arith.bitcast(target, value)


def _emit(plan: Plan, values: list[Any]) -> list[Any]:
    lowering = plan.lowering
    types = [_register_type(passed.carrier) for passed in plan.outputs]
    returned = llvm.StructType.get_literal(types) if len(types) > 1 else next(iter(types), None)
    whole = llvm.inline_asm(
        returned,
        values,
        lowering.template,
        lowering.constraints,
        has_side_effects=lowering.side_effects,
    )
    if len(types) < 2:
        return [whole] * len(types)
    return [llvm.extractvalue(type, whole, [index]) for index, type in enumerate(types)]
