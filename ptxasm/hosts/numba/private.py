"""The private parts that numba-cuda and its fork within numba-cuda-mlir have in common."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from importlib import import_module
from typing import Any

from ptxasm.hosts._private import PrivateParts


class Package:
    """One of the two compilers. `parts` leads to its copy of Numba's front end.

    `cuda` is the module that its kernels use. `ir` has the classes of its IR, in tuples under names
    such as `assign_types`. Its arrays of a fixed size have `alignment` unless they ask for another.
    """

    def __init__(
        self, parts: PrivateParts, cuda: Any, ir: Mapping[str, Any], alignment: int = 1
    ) -> None:
        self.parts, self.cuda, self.ir, self.alignment = parts, cuda, ir, alignment
        self.types: Any = import_module(f"{parts.root}.types")
        self.signature = parts.private("typing", "signature")
        self.NumbaError = parts.private("core.errors", "NumbaError")
        self.TypingError = parts.private("core.errors", "TypingError")
        self.Conversion = parts.private("typeconv", "Conversion")
        self.AbstractTemplate = parts.private("typing.templates", "AbstractTemplate")
        self._warning = parts.private("core.errors", "NumbaWarning")

    def never_caching(self, is_cachable: Any, has_asm: Callable[[Any], bool]) -> Any:
        """Wrap `check_cachable` so that it refuses compiled code with asm.

        Numba's key covers a kernel's own file, and nothing short of compiling finds every snippet.
        """
        message = "a kernel that calls ptxasm is not cached, as its snippets could change unseen"

        @wraps(is_cachable)
        def is_cachable_without_asm(cache: Any, compiled: Any) -> bool:
            if not has_asm(compiled):
                return bool(is_cachable(cache, compiled))
            warnings.warn(self._warning(f"{message}; drop cache=True"), stacklevel=1)
            return False

        return is_cachable_without_asm


class Function:
    """A typed function, as Numba lowers it."""

    def __init__(self, lowering: Any, package: Package) -> None:
        self.package, part = package, package.parts.part
        blocks = part(lowering, "blocks").values()
        self.statements = [statement for block in blocks for statement in block.body]
        self.calls = [call for block in blocks for call in block.find_exprs("call")]
        self.parameters: tuple[str, ...] = part(lowering, "func_ir.arg_names")
        self.has_star = bool(part(lowering, "func_ir.func_id.code").co_flags & inspect.CO_VARARGS)
        self.argument_types = part(lowering, "fndesc.argtypes")
        self.result_type = part(lowering, "fndesc.restype")
        #: Each variable's type by its name, and each call's signature.
        self.types = part(lowering, "fndesc.typemap")
        self.signatures = part(lowering, "fndesc.calltypes")
        self.capability = getattr(part(lowering, "flags"), "compute_capability", None)
        #: Whether it calls one of ptxasm's functions, be that through others.
        self.has_asm = False
        #: Whether it has passed a kernel's checks, which include a device function's.
        self.is_sound_kernel = False
        #: The function that each call of a device function or an overload goes to.
        self.callees: dict[Any, Function] = {}

    @cached_property
    def readers(self) -> dict[str, list[Any]]:
        """The statements that read each variable."""
        readers: dict[str, list[Any]] = {}
        ir = self.package.ir
        for statement in self.statements:
            source = statement.value if isinstance(statement, ir["assign_types"]) else statement
            if isinstance(source, ir["var_types"]):
                readers.setdefault(source.name, []).append(statement)
            elif isinstance(source, ir["inst_types"]):
                for variable in source.list_vars():
                    readers.setdefault(variable.name, []).append(statement)
        return readers


def is_temporary(name: str) -> bool:
    """Whether Numba made a variable, and not the user. Inlining turns its `$` into `_v`."""
    return bool(re.search(r"^\$|__v\d+[a-z]", name))


def is_inlined(temporary: str) -> bool:
    return not temporary.startswith("$")
