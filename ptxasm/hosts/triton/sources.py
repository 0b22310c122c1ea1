"""Objects that survive where a kernel's source is copied, as `torch.compile` copies it.

Inductor takes along the source of each `constexpr_function` that a kernel names, and no other
object. So these pass for one, whose source makes them anew.
"""

from __future__ import annotations

import pickle
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import cache, update_wrapper
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import triton.language as tl

from ptxasm.errors import PtxError
from ptxasm.hosts.triton.hooks import ConstexprFunction

F = TypeVar("F", bound=Callable[..., Any])


@cache
def source_digest() -> str:
    """Any part of another ptxasm can make other code of the same snippet."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Copyable(ConstexprFunction):  # type: ignore[misc]
    """A subclass can be pickled, and has a `cache_key` that does for a name."""

    @property
    def fn(self) -> Callable[[], None]:
        """Inductor reads its name, and copies the globals that it uses."""

        def empty() -> None: ...

        empty.__name__ = self.cache_key
        return empty

    @property
    def src(self) -> str:
        """Inductor writes a decorator before it, and gives the user's name to `fn` after it."""
        try:
            data = b64encode(zlib.compress(pickle.dumps(self))).decode()
        except (pickle.PicklingError, AttributeError) as error:
            raise _not_importable(error) from None
        return (
            f"def {self.cache_key}():\n"
            f"    from {__name__} import restored\n"
            f'    return restored("{data}")\n'
            f"{self.cache_key} = {self.cache_key}()\n"
        )

    def __get__(self, instance: object, owner: object = None) -> Copyable:
        return self  # As an attribute of a class it is no method.


def restored(data: str) -> Any:
    try:
        return pickle.loads(zlib.decompress(b64decode(data)))
    except (ImportError, AttributeError) as error:
        raise _not_importable(error) from None


def _not_importable(error: Exception) -> PtxError:
    return PtxError(
        f"a bound snippet cannot be copied with its kernel ({error})",
        "declare your own op classes at the top level of a module that can be imported",
    )


class InKernels(Copyable):
    """A function of a module, which kernels can call too, with `constexpr` arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.used_global_vals: dict[Any, Any] = {}

    @property
    def cache_key(self) -> str:
        return f"ptxasm_{self.__name__}_{source_digest()[:32]}"

    def __call__(self, /, *positional: Any, _semantic: Any = None, **named: Any) -> Any:
        named = {name: _plain(value) for name, value in named.items()}
        result = self.__wrapped__(*map(_plain, positional), **named)
        return result if _semantic is None else tl.constexpr(result)

    def __reduce__(self) -> str:
        return str(self.__name__)

    def __repr__(self) -> str:
        return f"<{self.__module__}.{self.__name__}>"


def in_kernels(function: F) -> F:
    """`InKernels`, with the function's own signature for type checkers."""
    return cast(F, InKernels(function))


def _plain(value: Any) -> Any:
    if isinstance(value, tl.constexpr):
        return _plain(value.value)
    return tuple(map(_plain, value)) if isinstance(value, tl.tuple) else value
