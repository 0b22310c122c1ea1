"""A plan as `llvm.inline_asm`. Every host that is built on MLIR emits through this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptxasm.boundary.addresses import POINTER_IN, SPACES, Address, conversion
from ptxasm.boundary.elements import F32, F64, PREDICATE, Arguments, Element, integer, whole
from ptxasm.boundary.packing import Plan
from ptxasm.dialects.lowering import Lowering
from ptxasm.errors import OperandError, shown
from ptxasm.hosts.mlir.bindings import Bindings
from ptxasm.types import Type, const_ptr, generic_ptr, global_ptr, local_ptr

_FLOATS = {
    "f8E4M3FN": Element("e4m3", 8), "f8E5M2": Element("e5m2", 8), "f16": Element("f16", 16),
    "bf16": Element("bf16", 16), "f32": F32, "f64": F64,
}  # fmt: skip
_FLOAT_NAMES = {element: name for name, element in _FLOATS.items()}
#: By the text of MLIR's type, which is the same in all bindings. Its integers have no sign.
ELEMENTS = {**_FLOATS, "i1": PREDICATE, **{f"i{bits}": integer(bits) for bits in (8, 16, 32, 64)}}


def element_of(type: object) -> Element:
    """For a scalar type of MLIR, or its text."""
    if element := ELEMENTS.get(str(type)):
        return element
    remedy = "use i1, a signless integer of 8 to 64 bits, or a float of 8 to 64 bits"
    if str(type) == "index":
        remedy = "give it a width with arith.index_cast"
    raise OperandError(f"no PTX register holds {shown(str(type))}; {remedy}")


class MlirEmitter:
    """Makes ops of the arith and llvm dialects at the current insertion point."""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self.ir, self.arith, self.llvm = bindings.ir, bindings.arith, bindings.llvm

    def call_plan(self, plan: Plan, arguments: Arguments) -> dict[str, list[Any]]:
        """Emit a call that packs nothing, and return each result's values in their own types."""
        inputs = plan.carried(arguments, self.converted)
        return plan.results(self.call(plan.lowering, inputs), self.result)

    def call(self, lowering: Lowering, inputs: Sequence[Any]) -> list[Any]:
        """A value for each output port, from the bits for each input port."""
        llvm = self.llvm
        ports = zip(inputs, lowering.inputs, strict=True)
        inputs = [self.bitcast(value, self._port_type(port.type)) for value, port in ports]
        types = [self._port_type(port.type) for port in lowering.outputs]
        returned = llvm.StructType.get_literal(types) if types[1:] else next(iter(types), None)
        flags = {"has_side_effects": lowering.side_effects}
        if lowering.convergent and self.bindings.has_convergent:
            flags["convergent"] = True
        elif lowering.convergent and not self.bindings.for_libnvvm:
            # LLVM copies no block that holds a convergent call. ptxas drops this one.
            llvm.call_intrinsic(self.integer_type(32), "llvm.nvvm.activemask", [], [], [])
        results = llvm.inline_asm(
            returned, inputs, lowering.template, lowering.constraints, **flags
        )
        if len(types) < 2:
            return [results] * len(types)
        return [llvm.extractvalue(type, results, [index]) for index, type in enumerate(types)]

    def integer_type(self, bits: int) -> Any:
        return self.ir.IntegerType.get_signless(bits)

    def own_type(self, element: Element) -> Any:
        name = _FLOAT_NAMES.get(element)
        return self.ir.Type.parse(name) if name else self.integer_type(element.bits)

    def register_type(self, element: Element) -> Any:
        """NVVM takes no float of under 32 bits in a register, so those are passed as integers."""
        return self.own_type(element) if element in (F32, F64) else self.integer_type(element.bits)

    def _port_type(self, type: Type) -> Any:
        return self.own_type(whole(type)) if type.kind == "float" else self.integer_type(type.bits)

    def constant(self, number: int, bits: int) -> Any:
        return self.arith.constant(self.integer_type(bits), number)

    def maker_of(self, value: Any, *names: str) -> Any:
        """The op that made a value, if it has one of `names`."""
        operation = getattr(value.owner, "operation", None)
        return operation if operation is not None and operation.name in names else None

    def number_in(self, value: Any) -> object:
        """What a scalar is, if it is a constant."""
        maker = self.maker_of(value, "arith.constant", "llvm.mlir.constant")
        return None if maker is None else getattr(maker.attributes["value"], "value", None)

    def bitcast(self, value: Any, type: Any) -> Any:
        return value if value.type == type else self.arith.bitcast(type, value)

    def converted(self, value: Any, source: Element, target: Element) -> Any:
        """As `packing.Convert` says, into any type of MLIR that has the width of `target`."""
        if source.bits == target.bits:
            return value
        arith = self.arith
        if source.is_float and target.is_float:
            resize = arith.extf if target == F64 else arith.truncf
            return resize(self.own_type(target), self.bitcast(value, self.own_type(source)))
        value = self.bitcast(value, self.integer_type(source.bits))
        if target == PREDICATE:
            return arith.cmpi(arith.CmpIPredicate.ne, value, self.constant(0, source.bits))
        extend = arith.extsi if source.is_signed else arith.extui
        resize = extend if source.bits < target.bits else arith.trunci
        return resize(self.integer_type(target.bits), value)

    def result(self, value: Any, carrier: Element, element: Element) -> Any:
        """As `converted`, into the `own_type` of `element`."""
        return self.bitcast(self.converted(value, carrier, element), self.own_type(element))

    def items(self, vector: Any, element: Element) -> list[Any]:
        """The elements of a vector of one dimension, in their `register_type`."""
        shape = self.ir.VectorType(vector.type).shape
        type = self.ir.VectorType.get(shape, self.register_type(element))
        return self.taken_apart(self.bitcast(vector, type), *shape)

    def vector(self, values: Sequence[Any], element: Element) -> Any:
        """The reverse of `items`."""
        type, shape = self.register_type(element), [len(values)]
        values = [self.bitcast(value, type) for value in values]
        vector = self.put_together(values, self.ir.VectorType.get(shape, type))
        return self.bitcast(vector, self.ir.VectorType.get(shape, self.own_type(element)))

    def taken_apart(self, vector: Any, count: int) -> list[Any]:
        return [self.llvm.extractelement(vector, self.constant(at, 32)) for at in range(count)]

    def put_together(self, values: Sequence[Any], type: Any) -> Any:
        vector = self.llvm.mlir_undef(type)
        for at, value in enumerate(values):
            vector = self.llvm.insertelement(vector, value, self.constant(at, 32))
        return vector

    def joined(self, values: Sequence[Any], bits: int) -> Any:
        """Values of `bits` each as one integer, the first the lowest."""
        vector = self.vector(values, integer(bits))
        return self.llvm.bitcast(self.integer_type(bits * len(values)), vector)

    def split(self, value: Any, bits: int, count: int) -> list[Any]:
        """The reverse of `joined`."""
        type = self.ir.VectorType.get([count], self.integer_type(bits))
        return self.items(self.llvm.bitcast(type, value), integer(bits))

    def space_of(self, pointer: Any) -> Type:
        """The space in which an `!llvm.ptr` counts."""
        if space := POINTER_IN.get(self.llvm.PointerType(pointer.type).address_space):
            return space
        raise OperandError(f"PTX has no state space for {pointer.type}")

    def address(self, pointer: Any, wanted: Type, memory: Type | None = None) -> Any:
        """A pointer as an integer in `wanted`. `memory` is where a generic one leads, if known."""
        llvm, own = self.llvm, self.space_of(pointer)
        space = conversion(Address(own, memory), wanted)
        if memory is None and space in (local_ptr, const_ptr):
            # NVVM crashes on this cast of a pointer that it finds to lead elsewhere.
            wide, text = self.integer_type(64), f"cvta.to.{wanted.space}.u64 $0, $1;"
            number = llvm.inline_asm(wide, [llvm.ptrtoint(wide, pointer)], text, "=l,l")
            return self.converted(number, integer(64), integer(wanted.bits))
        # It does on a cast to global too, but a global address is its own generic one.
        if space and (own, space) != (generic_ptr, global_ptr):
            pointer = llvm.addrspacecast(llvm.PointerType.get(SPACES[space].number), pointer)
        return llvm.ptrtoint(self.integer_type(wanted.bits), pointer)
