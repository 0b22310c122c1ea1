"""All that ptxasm needs of numba-cuda's private parts. One that has moved is a `HookError`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numba_cuda
import numpy
from cuda.core import Linker
from numba.cuda import types

from ptxasm.errors import PtxError
from ptxasm.hosts._private import PrivateParts
from ptxasm.hosts._simulator import replaced
from ptxasm.hosts.numba.private import Function, Package
from ptxasm.targets import TARGETS

_PARTS = PrivateParts("numba.cuda", f"numba-cuda {numba_cuda.__version__}", "numba")
_part, _private, _hook = _PARTS.part, _PARTS.private, _PARTS.hook


def _restore_row_stack() -> None:
    """NumPy 2.5 dropped an alias, without which some versions of numba-cuda compile no kernel."""
    if not hasattr(numpy, "row_stack"):
        try:
            import_module("numba.cuda.np.arrayobj")
        except AttributeError:
            vars(numpy)["row_stack"] = numpy.vstack


_restore_row_stack()
PACKAGE = Package(_PARTS, import_module("numba.cuda"), vars(import_module("numba.cuda.core.ir")))
NumbaError = PACKAGE.NumbaError
lower_constant = _private("core.imputils", "lower_constant")
CUDADispatcher = _private("dispatcher", "CUDADispatcher")
ArgHint = _private("args", "ArgHint")


def _find_callees(function: Function, context: Any) -> None:
    for call in function.calls:
        callee, signature = function.types[call.func.name], function.signatures[call]
        if isinstance(callee, types.Dispatcher) or _is_overload(callee, signature):
            for library in _part(context.get_function(callee, signature), "libs"):
                # A library's first module is its own. One of external code has none.
                for module in list(_part(library, "modules"))[:1]:
                    if module in _functions:
                        function.callees[call] = _functions[module]


def _is_overload(callee: Any, signature: Any) -> bool:
    """Whether a call goes to compiled Python, whose key is its entry point and not a function."""
    return isinstance(callee, types.Function) and isinstance(callee.get_impl_key(signature), int)


# By LLVM module, of which each function has its own.
_functions: WeakKeyDictionary[Any, Function] = WeakKeyDictionary()
_being_lowered: list[Function] = []


def _has_asm(owner: Any) -> bool:
    """Whether the library of a lowering or of a compiled kernel has any."""
    modules = _part(_part(owner, "library"), "modules")
    return any(m in _functions and _functions[m].has_asm for m in modules)


def note_asm(builder: Any) -> None:
    """Record that the function being lowered has a call to check, and is not to be cached."""
    if builder.module not in _functions:
        raise _PARTS.missing("to see each function in CUDALower.lower")
    _functions[builder.module].has_asm = True


def target() -> str | None:
    """What Numba is compiling for, if ptxasm knows that target."""
    # A subroutine of Numba's own has no capability, and is lowered within its caller.
    capability = next((f.capability for f in reversed(_being_lowered) if f.capability), None)
    if not capability:
        raise _PARTS.missing("the compute capability among a function's flags")
    major, minor, *suffix = capability
    # From 9.0 on, `@cuda.jit` shows the device's bare capability here but builds its `a` target.
    name = f"sm_{major}{minor}{''.join(suffix or ['a'] * (major >= 9))}"
    return name if name in TARGETS else None


def install(check: Callable[[Function, bool], None]) -> None:
    """Show each function with asm to `check`, and keep its kernels out of the disk cache.

    Its second argument says whether the function is a kernel, which Numba tells only later. So a
    function with no result is tried as a kernel first. If it passes, it is not checked again.
    """
    lowering, nvvm = _private("lowering", "CUDALower"), import_module("numba.cuda.cudadrv.nvvm")
    cache = _private("dispatcher", "CUDACacheImpl")
    lower = _part(lowering, "lower")
    set_kernel = _hook(nvvm, "set_cuda_kernel", caller=_private("compiler", "kernel_fixup"))
    save = _private("dispatcher", "CUDACache._save_overload")
    is_cachable = _hook(cache, "check_cachable", caller=save)

    @wraps(lower)
    def lower_and_check(self: Any) -> None:
        function = _functions[_part(self, "module")] = Function(self, PACKAGE)
        _being_lowered.append(function)
        try:
            lower(self)
        finally:
            _being_lowered.pop()
        _find_callees(function, _part(self, "context"))
        function.has_asm = _has_asm(self)
        if function.has_asm and function.result_type == types.void:
            with suppress(PtxError):
                check(function, True)
                function.is_sound_kernel = True
        if function.has_asm and not function.is_sound_kernel:
            check(function, False)

    @wraps(set_kernel)
    def check_and_set_kernel(kernel: Any) -> None:
        function = _functions.get(kernel.module)
        if function and function.has_asm and not function.is_sound_kernel:
            check(function, True)
        set_kernel(kernel)

    lowering.lower = lower_and_check
    vars(nvvm)["set_cuda_kernel"] = check_and_set_kernel
    cache.check_cachable = PACKAGE.never_caching(is_cachable, _has_asm)


def register_global(function: Any, type: Any) -> None:
    _private("cudadecl", "registry.register_global")(function, type)


def dispatch(kernel: Any, args: Sequence[object]) -> Any:
    """The compiled kernel that Numba's own launch would choose for these arguments."""
    if kernel.specialized:
        return next(iter(kernel.overloads.values()))
    return _part(kernel, "_cuda_call")(*args)


def marshal(
    compiled: Any, args: Sequence[object], stream: Any
) -> tuple[list[object], list[Callable[[], object]]]:
    """A launch's values as the driver takes them, and what copies host arrays back afterwards."""
    values: list[object] = []
    copy_backs: list[Callable[[], object]] = []
    for type, arg in zip(compiled.argument_types, args, strict=True):
        _part(compiled, "_prepare_args")(type, arg, stream, copy_backs, values)
    return values, copy_backs


def verbose_linker(library: Any) -> Any:
    """Numba's own link is not verbose and may come from a cache. This linker repeats it."""
    cc = _part(library, "_ensure_cc")(None)
    inputs = _private("cudadrv.driver", "_Linker")(
        max_registers=_part(library, "_max_registers"), cc=cc, lto=_part(library, "_lto")
    )
    _part(library, "_link_all")(inputs, cc)
    options = _part(inputs, "_get_linker_options")(ptx=False)
    options = dataclasses.replace(options, ptxas_options=["-v"], no_cache=True)
    return Linker(*_part(inputs, "_object_codes"), options=options)


def argument_types(kernel: Any, args: Sequence[object]) -> tuple[Any, ...]:
    """Those of the values, unless the kernel has explicit signatures."""
    try:
        found = tuple(map(_part(kernel, "typeof_pyval"), args))
    except (ValueError, NumbaError) as error:
        raise PtxError(f"Numba has no type for an argument ({error})") from None
    if _part(kernel, "_can_compile"):
        return found
    chosen = kernel.typingctx.resolve_overload(kernel, kernel.nopython_signatures, found, {})
    if chosen is None:
        raise PtxError(f"no signature of {kernel.__name__} takes {found}")
    return tuple(chosen.args)


def ptx_without_driver(kernel: Any, arguments: Sequence[Any], cc: tuple[int, int, str]) -> str:
    """A kernel as `@cuda.jit` compiles it, with line information and the code that it links."""
    dispatcher, options = import_module("numba.cuda.dispatcher"), kernel.targetoptions
    caller = _part(CUDADispatcher, "compile_device")
    compile_cuda = _hook(dispatcher, "compile_cuda", caller=caller)
    _hook(dispatcher, "get_current_device", caller=caller)

    def compile_with_lines(function: Any, *args: Any, **named: Any) -> Any:
        # What Numba itself writes in Python keeps the line of its caller.
        is_users = (function.__module__ or "").partition(".")[0] != "numba"
        named["lineinfo"] = named["lineinfo"] or (is_users and not named["debug"])
        return compile_cuda(function, *args, **named)

    # A device function or an overload asks the device for its capability, and for nothing else.
    device = SimpleNamespace(compute_capability=cc)
    with (
        _private("core.compiler_lock", "global_compiler_lock"),
        replaced(dispatcher, "get_current_device", lambda: device),
        replaced(dispatcher, "compile_cuda", compile_with_lines),
    ):
        library, _ = _private("compiler", "_compile_pyfunc_with_fixup")(
            kernel.py_func, types.void(*arguments), lineinfo=True, device=False, abi="numba", cc=cc,
            **{name: options.get(name) for name in ("fastmath", "opt", "launch_bounds")},
        )  # fmt: skip
    return _linked(library, options.get("link") or (), cc)


# In place of the functions of cudadevrt that `grid.sync()` calls, which come only as machine code.
_GRID_BARRIER = """
__device__ unsigned long long arrived_blocks;
extern "C" __device__ unsigned long long cudaCGGetIntrinsicHandle(cudaCGScope) { return 0; }
extern "C" __device__ cudaError_t cudaCGSynchronize(unsigned long long, unsigned) {
  __syncthreads();
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    unsigned long long blocks = gridDim.x * gridDim.y * gridDim.z;
    __threadfence();
    unsigned long long goal = (atomicAdd(&arrived_blocks, 1) / blocks + 1) * blocks;
    while (*(volatile unsigned long long*)&arrived_blocks < goal) {}
    __threadfence();
  }
  __syncthreads();
  return cudaSuccess;
}
"""


def _linked(library: Any, files: Sequence[Any], cc: tuple[int, int, str]) -> str:
    """One module. Numba has parts of float16, bfloat16 and `reshape` in C++."""
    ptx: str = library.get_asm_str(cc=cc)
    if any(name in ptx for name in _private("dispatcher", "reshape_funcs")):
        files = [
            *files,
            str(Path(_private("dispatcher", "__file__")).with_name("reshape_funcs.cu")),
        ]
    if _part(library, "use_cooperative"):
        files = [*files, _private("cudadrv.linkable_code", "CUSource")(_GRID_BARRIER)]
    for file in files:
        library.add_linking_file(file)
    if not _part(library, "_linking_files"):
        return ptx
    # The linker needs all modules to say alike what a mismatch of this flag means. NVRTC says 1.
    flag, modules = '!"Debug Info Version"', _part(library, "llvm_strs")
    modules[:] = [module.replace(f"i32 2, {flag}", f"i32 1, {flag}") for module in modules]
    linker = _private("cudadrv.driver", "_Linker")(cc=cc, lto=True, lineinfo=True)
    _part(library, "_link_all")(linker, cc)
    return str(linker.get_linked_ptx(), "utf-8").rstrip("\0")
