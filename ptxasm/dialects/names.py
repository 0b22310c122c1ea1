"""Operand names as the identifiers of another language."""

from __future__ import annotations

from collections.abc import Collection, Sequence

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


def avoiding(reserved: Collection[str], names: Sequence[str]) -> list[str]:
    """`names`, with underscores after each that is reserved or has come before."""
    given, taken, result = set(names), set(), []
    for name in names:
        if name in reserved or name in taken:
            while name in given or name in taken or name in reserved:
                name += "_"
        taken.add(name)
        result.append(name)
    return result
