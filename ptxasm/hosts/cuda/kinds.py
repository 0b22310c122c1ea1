"""The rules of the boundary as conditions on C++ types.

C++ would convert a float or a `__half` to an integer parameter by value, and say nothing. So an
operand has a deduced type, and `ptxasm::kind<T>::is` has one bit for each sort of type.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ptxasm.boundary.addresses import SPACES
from ptxasm.boundary.admission import admitted, check_pointee, described
from ptxasm.boundary.elements import F32, F64, PREDICATE, Element, Host, integer
from ptxasm.builder.snippet import Parameter
from ptxasm.errors import OperandError
from ptxasm.types import Type, cluster_ptr, const_ptr, local_ptr, shared_ptr, tmem_ptr

HOST = Host("float", widens=True, lacks_halves=True, predicates=False)

_WIDTHS = (8, 16, 32, 64, 128)
_POINTER = Element("generic_ptr", 64)
_NAMED = {
    "bool": PREDICATE, "float": F32, "double": F64,
    "__half": Element("f16", 16), "__nv_bfloat16": Element("bf16", 16),
    "__half2": Element("f16x2", 32), "__nv_bfloat162": Element("bf16x2", 32),
}  # fmt: skip
# The bit of an integer is its size, and that of a struct 32 times its size.
_KINDS = [
    *map(integer, _WIDTHS),
    *(Element("struct", bits) for bits in _WIDTHS),
    _POINTER,
    *_NAMED.values(),
]
_BIT = {element: 1 << index for index, element in enumerate(_KINDS)}
_CASTS = _BIT[_POINTER] | _BIT[PREDICATE] | sum(_BIT[integer(bits)] for bits in _WIDTHS[:-1])
_SPECIALIZED = "\n".join(
    f"template <> struct kind<{name}> {{ enum {{ is = {_BIT[element]:#x} }}; }};"
    for name, element in _NAMED.items()
)

# An empty class, such as std::integral_constant, stands for its integer.
PRELUDE = f"""\
#ifndef PTXASM_PRELUDE
#define PTXASM_PRELUDE
struct __half; struct __half2; struct __nv_bfloat16; struct __nv_bfloat162;
namespace ptxasm {{
struct b128 {{ unsigned long long lo, hi; }};
template <class T> struct kind {{
  enum {{ size = sizeof(T) > 16 || (sizeof(T) & (sizeof(T) - 1)) ? 0 : sizeof(T) }};
  enum {{ is = __is_empty(T) ? 4 : __is_class(T) || __is_union(T) ? 32 * size : +size }};
}};
{_SPECIALIZED}
template <> struct kind<void> {{ enum {{ is = 0 }}; }};
template <class T> struct kind<T*> {{ enum {{ is = {_BIT[_POINTER]:#x} }}; }};
template <class T> struct kind<const T> : kind<T> {{}};
template <class T> struct kind<volatile T> : kind<T> {{}};
template <class T> struct kind<const volatile T> : kind<T> {{}};
template <class T> struct pointee : kind<void> {{}};
template <class T> struct pointee<T*> : kind<T> {{}};
template <class T, unsigned long long N> struct pointee<T (*)[N]> : pointee<T*> {{}};
template <class T> struct literal {{ enum {{ is = __is_empty(T) }}; }};
template <> struct literal<int> {{ enum {{ is = 1 }}; }};
template <> struct literal<long> : literal<int> {{}};
template <> struct literal<long long> : literal<int> {{}};
template <class To, class From> struct copied {{
  To to;
  __device__ __forceinline__ explicit copied(From from) {{ memcpy(&to, &from, sizeof to); }}
  __device__ __forceinline__ operator To() const {{ return to; }}
}};
template <class To, class From, bool = !((+kind<To>::is | +kind<From>::is) & ~{_CASTS:#x})>
struct bridge {{ typedef copied<To, From> type; }};
template <class To, class From> struct bridge<To, From, true> {{ typedef From type; }};
template <class To, class From> struct bridge<volatile To, From, false> : bridge<To, From> {{}};
template <class To, class From> using bits = typename bridge<To, From>::type;
}}
#endif
"""

# Whether a pointer `{0}` can lead into a space. The compiler folds this where it knows the pointer.
_LEADS_INTO = {
    shared_ptr: "__isShared({0})",
    cluster_ptr: "!__isGlobal({0}) && !__isLocal({0})",
    local_ptr: "__isLocal({0})",
    const_ptr: "__isConstant({0})",
}
#: Past the end of all those spaces, so that an access there stops the kernel.
_NOWHERE = "0x7F000000ull"


def accepted(operand: Parameter, given: str) -> tuple[str, str]:
    """The condition on the type `given` of an operand, and what to say if that fails."""
    type, is_input = operand.type, operand.direction == "read"
    if type.bits == 128 or (type.kind in ("half", "packed") and type.name != "tf32"):
        words = f"an integer or struct of {type.bits} bits, and no float of another format"
    else:
        words = described(type, HOST) if is_input or not type.space else f"a u{type.bits}"
    message = f"{operand} is {type}, so it takes {words}"
    return f"ptxasm::kind<{given}>::is & {_kinds_for(type, is_input):#x}", message


def no_number(operand: Parameter, given: str, read_as: Type) -> tuple[str, str]:
    """As `accepted`, for bits that are read as a float: a `1` there would not be 1.0."""
    message = (
        f"the asm reads {operand} as {read_as}, and a signed integer may be a number or bits; "
        "give that float, or its bits as an unsigned integer"
    )
    return f"!ptxasm::literal<{given}>::is", message


def pointee_accepted(operand: Parameter, given: str, holds: Type, opcode: str) -> tuple[str, str]:
    """As `accepted`, for what a pointer to an element of type `holds` points to."""
    message = (
        f"{opcode} takes what {operand} points to for {holds}; cast the pointer, or move plain "
        f"bits with .b{holds.bits}"
    )
    return f"!(ptxasm::pointee<{given}>::is & ~{_pointees_for(holds):#x})", message


def address(value: str, given: str, type: Type) -> str:
    """A pointer converted to the space of `type`, or an integer as it is."""
    number = f"(unsigned long long){value}"
    # A global address is its own generic one, and NVVM crashes on that cast of a shared array.
    if not (function := SPACES[type].from_pointer):
        return number
    pointer = f"(const void*){number}"
    converted = f"{function}({pointer})"
    if test := _LEADS_INTO.get(type):
        converted = f"({test.format(pointer)} ? {converted} : {_NOWHERE})"
    return f"ptxasm::kind<{given}>::is == {_BIT[_POINTER]:#x} ? {converted} : {number}"


@cache
def _kinds_for(type: Type, is_input: bool) -> int:
    def check(element: Element) -> None:
        is_address = element == _POINTER and is_input and type.space and type is not tmem_ptr
        # Bits are copied back into a result, and 128 of them are copied in too.
        keeps_width = not is_input or type.bits == 128
        if not is_address:
            admitted(element, type, HOST)
            if keeps_width and element.bits != type.bits:
                raise OperandError("another width")

    return _passing(check)


@cache
def _pointees_for(holds: Type) -> int:
    unknown = sum(bit for kind, bit in _BIT.items() if kind.name == "struct" or kind.is_pointer)
    return unknown | _passing(lambda element: check_pointee(element, holds, ""))


def _passing(check: Callable[[Element], object]) -> int:
    """The bits of the kinds that `check` does not refuse."""
    bits = 0
    for element, bit in _BIT.items():
        try:
            check(element)
        except OperandError:
            continue
        bits |= bit
    return bits
