"""All that ptxasm uses of Triton's private parts. One that has moved is an error, never ignored."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import wraps
from hashlib import sha256
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl

from ptxasm.builder.snippet import Asm
from ptxasm.errors import PtxError, TargetError
from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts._simulator import replaced
from ptxasm.hosts.triton.reads import outer_values
from ptxasm.model.op import Op
from ptxasm.targets import TARGETS

_PARTS = PrivateParts("triton", f"Triton {triton.__version__}", "triton")
_missing, _part, _private = _PARTS.missing, _PARTS.part, _PARTS.private

#: Gives a function `_semantic` and `_generator` when a kernel calls it.
builtin = _private("language.core", "builtin")
#: Triton leaves builtins out of a kernel's cache key. It does hash a bound method, and calls its
#: `__func__`, which can be a builtin.
HashedMethod = _private("runtime.jit", "BoundConstexprFunction")
ConstexprFunction = _private("runtime.jit", "ConstexprFunction")

_JITCallable = _private("runtime.jit", "JITCallable")
_Finder = _private("runtime.jit", "DependenciesFinder")
_arch_of = _private("backends.nvidia.compiler", "sm_arch_from_capability")
_ptx_version_of = _private("backends.nvidia.compiler", "get_ptx_version_from_options")

_COMPARABLE = (str, int, float, tuple, list, dict, tl.constexpr, tl.dtype, Asm, Op)
#: The mark on a call that is a whole statement.
_UNUSED = "_is_unused"
#: The mark on a gather or reshape through which no pass carries a layout.
_KEEPS_LAYOUT = "efficient_layout"
#: The methods of `Site.semantic` that the other modules call.
_SEMANTIC = (
    "and_ arange bitcast broadcast_impl_shape broadcast_impl_value cast debug_barrier equal "
    "expand_dims full gather less_than reshape scalar_constant splat to_tensor where"
)
_GLUON_SEMANTIC = "convert_layout num_warps to_linear_layout"


def _check_hooks() -> None:
    for name in _SEMANTIC.split():
        _private("language.semantic", f"TritonSemantic.{name}")
    for name in _GLUON_SEMANTIC.split():
        _private("experimental.gluon.language._semantic", f"GluonSemantic.{name}")
    statement = _private("compiler.code_generator", "CodeGenerator.visit_Expr.__code__")
    if _UNUSED not in statement.co_names:
        raise _missing(f"the mark {_UNUSED} of CodeGenerator.visit_Expr")
    if not issubclass(HashedMethod, _JITCallable):
        raise _missing("the hashing of BoundConstexprFunction")


_check_hooks()


class Site:
    """The place in a kernel where a snippet is called."""

    #: The kinds of op that are known to have the mark `_KEEPS_LAYOUT`.
    _markable: set[str] = set()  # noqa: RUF012

    def __init__(self, semantic: Any, generator: Any) -> None:
        if semantic is None or generator is None:
            raise _missing("the arguments _semantic and _generator of a builtin")
        self.semantic, self._generator = semantic, generator
        self._builder = _part(semantic, "builder")
        self._options = _part(self._builder, "options")
        self.is_gluon: bool = _part(generator, "is_gluon")
        self.blocks: int = _part(self._options, "num_ctas")

    @property
    def warps(self) -> int:
        """Those of a block, or of the Gluon partition."""
        if self.is_gluon:
            return int(self.semantic.num_warps(self._generator))
        return int(_part(self._options, "num_warps"))

    def target(self) -> tuple[str | None, str | None]:
        """The target, if ptxasm knows it, and the PTX version that Triton compiles for."""
        if (backend := _part(self._options, "backend_name")) != "cuda":
            raise TargetError(f"PTX is for NVIDIA's GPUs, not Triton's {backend} backend")
        capability = int(_part(self._options, "arch").removeprefix("sm"))
        target = _arch_of(capability)
        major, minor = divmod(_ptx_version_of(self._options, capability), 10)
        return target if target in TARGETS else None, f"{major}.{minor}"

    def drops_results(self) -> bool:
        """Whether the call is a statement of its own."""
        node = _part(self._generator, "cur_node")
        if not isinstance(node, ast.Call):
            raise _missing("the call in CodeGenerator.cur_node")
        return hasattr(node, _UNUSED)

    def has_read_special(self) -> bool:
        """Whether any asm so far, bound or by hand, names a register such as `%tid.x`."""
        return any("%" in (op.get_str_attr("asm_string") or "") for op in self._operations())

    def call(self, function: Any, *arguments: Any, **named: Any) -> Any:
        return _part(self._generator, "call_JitFunction")(function, list(arguments), named)

    def inline_asm(
        self,
        template: str,
        constraints: str,
        values: Sequence[Any],
        types: Sequence[Any],
        *,
        pure: bool,
        pack: int,
    ) -> list[Any]:
        handles = [value.handle for value in values]
        results = [type.to_ir(self._builder) for type in types]
        create = _part(self._builder, "create_inline_asm")
        call = create(template, constraints, handles, results, pure, pack)
        return [tl.tensor(call.get_result(index), type) for index, type in enumerate(types)]

    def mark_convergent(self) -> None:
        """Triton cannot mark asm as convergent, but LLVM copies no block with a convergent call.

        ptxas drops this one, as nothing reads its result.
        """
        create = _part(self._builder, "create_extern_elementwise")
        create("", "", "llvm.nvvm.activemask", [], tl.int32.to_ir(self._builder), False)

    @property
    def has_barrier(self) -> bool:
        """Only newer Gluon has a barrier for a program that is a cluster."""
        return self.blocks == 1 or hasattr(self._builder, "create_cluster_barrier")

    def barrier(self) -> None:
        """For all threads of the program, or of the Gluon partition."""
        if self.blocks == 1:
            self.semantic.debug_barrier()
        else:
            self._builder.create_cluster_barrier()

    def reordering_reshape(self, tensor: Any) -> Any:
        """To the same shape. It may reorder if its source has the layout of a load or a product."""
        shape = [int(size) for size in tensor.shape]
        handle = _part(self._builder, "create_reshape")(tensor.handle, shape, True)
        return tl.tensor(handle, tensor.type)

    def keep_layout(self, tensor: Any, kind: str) -> None:
        """Mark the op that made the tensor, which is of this kind, so that its layout stays."""
        handle = tensor.handle
        if kind not in self._markable:
            # An op keeps any attribute that it does not know, and drops its own if mistyped.
            handle.set_attr(_KEEPS_LAYOUT, self._builder.get_bool_attr(True))
            ops = [op for op in self._operations() if op.get_name() == kind]
            if not ops or any(op.get_bool_attr(_KEEPS_LAYOUT) for op in ops):
                raise _missing(f"the attribute {_KEEPS_LAYOUT} of {kind}")
            self._markable.add(kind)
        handle.set_attr(_KEEPS_LAYOUT, self._builder.get_unit_attr())

    def _operations(self) -> list[Any]:
        found: list[Any] = []
        _part(self._generator, "module").walk(found.append)
        return found


def compiled_without_driver(
    kernel: Any, capability: int, args: Sequence[Any], named: dict[str, Any]
) -> Any:
    """What a launch on such a GPU would run. Triton specialises and caches it as for any device."""
    target = _private("backends.compiler", "GPUTarget")("cuda", capability, 32)
    stand_in = SimpleNamespace(
        get_current_device=lambda: f"simulated sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: target,
    )
    drivers = _private("runtime.driver", "driver")
    _part(drivers, "_active")
    with replaced(drivers, "_active", stand_in):
        return kernel.run(*args, grid=None, warmup=True, **named)


class Interpretation:
    """The launch that Triton's interpreter is running, as its frames tell it."""

    def __init__(self, frame: FrameType) -> None:
        given = frame.f_locals
        if not {"args_hst", "kwargs_hst"} <= given.keys() or not frame.f_back:
            raise _missing("the arguments in GridExecutor.__call__")
        self.arguments = *given["args_hst"], *given["kwargs_hst"].values()
        self.warps: int = frame.f_back.f_locals.get("kwargs", {}).get("num_warps") or 4
        self.semantic = _private("runtime.interpreter", "interpreter_semantic")
        builder = _part(self.semantic, "builder")
        self.program, self.grid = _part(builder, "grid_idx"), _part(builder, "grid_dim")

    @staticmethod
    def around(frame: FrameType | None) -> Interpretation | None:
        code = _private("runtime.interpreter", "GridExecutor.__call__.__code__")
        while frame and frame.f_code is not code:
            frame = frame.f_back
        return frame and Interpretation(frame)

    @staticmethod
    def array_of(tensor: Any) -> Any:
        dtype = _private("runtime.interpreter", "_get_np_dtype")(tensor.dtype)
        return _part(tensor.handle, "data").astype(dtype, copy=False)

    @staticmethod
    def tensor_of(array: Any, type: Any) -> Any:
        data = array.view(_private("runtime.interpreter", "_get_np_dtype")(type.scalar))
        return tl.tensor(_private("runtime.interpreter", "TensorHandle")(data, type.scalar), type)


def watch_names(bound: type, binder: type) -> None:
    """Make a kernel fail once a name by which it calls a `bound` is given another value.

    Triton hashes a callable global once and then forgets the name, so it would run, and cache, the
    wrong code. Other globals it checks at each launch; these join them, and nothing else changes.
    A kernel that calls a `binder` also gets all else that it reads into its key, and watched.
    """
    kind = bound, binder
    record = _private("runtime.jit", "DependenciesFinder.record_reference")
    visit_attribute = _private("runtime.jit", "DependenciesFinder.visit_Attribute")
    cache_key: Callable[[Any], str] = _private("runtime.jit", "JITCallable.cache_key.fget")

    @wraps(record)
    def recording(finder: Any, val: Any, var_dict: Any = None, name: Any = None) -> Any:
        if isinstance(val, kind) and var_dict is not None and not finder.visiting_arg_default_value:
            finder.used_global_vals[name, id(var_dict)] = val, var_dict
        return record(finder, val, var_dict, name)

    @wraps(visit_attribute)
    def visiting(finder: Any, node: ast.Attribute) -> Any:
        value = visit_attribute(finder, node)
        if isinstance(value, kind):
            owner = finder.visit(node.value)
            if isinstance(owner, ModuleType) and node.attr in vars(owner):
                recording(finder, value, vars(owner), node.attr)
        return value

    @wraps(cache_key)
    def checked_key(function: Any) -> str:
        with _part(function, "_hash_lock"):
            is_new, key = _part(function, "hash") is None, cache_key(function)
            binds = any(isinstance(v, binder) for v, _ in function.used_global_vals.values())
            if is_new and binds:
                function.hash = key = _with_outer_values(function, key)
        for (name, _), (value, scope) in function.used_global_vals.items():
            if (binds or isinstance(value, kind)) and value != scope.get(name):
                raise PtxError(
                    f"{name} was bound anew after Triton had read {function.__name__}; "
                    "define the kernel anew, or pass the snippet as a constexpr argument"
                )
        return key

    _Finder.record_reference, _Finder.visit_Attribute = recording, visiting
    _JITCallable.cache_key = property(checked_key)


def watch_copies(check: Callable[[Any], None]) -> None:
    """Show `check` each kernel whose source Inductor copies, with no import of torch."""
    source = _private("runtime.jit", "JITCallable.src")

    def checked_source(function: Any) -> Any:
        reader = sys._getframe(1)
        is_copier = reader.f_globals.get("__name__") == "torch._inductor.codegen.wrapper"
        if is_copier and reader.f_code.co_name != "traverse":  # That reads the kernel's functions.
            check(function)
        return source.fget(function)

    _JITCallable.src = source.getter(checked_source)


def _with_outer_values(function: Any, key: str) -> str:
    found = list(outer_values(function, set()))
    for name, value, scope in found:
        # Only what equals its copy can be compared at each launch.
        if name in scope and isinstance(value, _COMPARABLE) and (copy := deepcopy(value)) == value:
            function.used_global_vals[name, id(scope)] = copy, scope
    return sha256(repr((key, [(name, value) for name, value, _ in found])).encode()).hexdigest()
