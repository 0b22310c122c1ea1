"""Operand names as the identifiers of another language."""

from __future__ import annotations

from collections.abc import Container, Sequence

_CPP = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
CPP_KEYWORDS = frozenset(_CPP.split())


def unused_name(name: str, *taken: Container[str]) -> str:
    """`name`, with as many underscores after it as keep it out of all that is `taken`."""
    while any(name in names for names in taken):
        name += "_"
    return name


def avoiding(reserved: Container[str], names: Sequence[str]) -> list[str]:
    """`names`, with underscores after each that is reserved or has come before."""
    given, result = set(names), dict[str, None]()
    for name in names:
        is_taken = name in reserved or name in result
        result[unused_name(name, reserved, given, result) if is_taken else name] = None
    return list(result)
