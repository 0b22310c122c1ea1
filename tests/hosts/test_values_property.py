"""Random snippets through each host, on the simulator: a call agrees with `evaluate` or is refused.

For more cases: python -m tests.hosts.test_values_property HOST FIRST_SEED COUNT
"""

import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import cutlass
import numpy as np
import pytest
import triton as triton_module
import triton.language as tl
from cutlass import cute as cute_module
from llvmlite import ir
from numba import cuda
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ptxasm import PtxError
from ptxasm.boundary.binding import Binding, stated_elements
from ptxasm.boundary.elements import Held, whole
from ptxasm.hosts import cute, llvmlite, numba, triton
from ptxasm.hosts.cuda import device_function, kinds
from ptxasm.hosts.cute import values as cute_values
from ptxasm.hosts.numba import values as numba_values
from ptxasm.hosts.triton import values as triton_values
from ptxasm.sim import evaluate, launch
from ptxasm.sim.evaluation import DTYPES, element_of
from tests.compilers import llvm_to_ptx
from tests.hosts.random_calls import TARGET, counted, packed_call, plain_call, seeded, values
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tests.hosts.triton_generated import SHAPES, THREADS, Case
from tools import cute_kernels
from tools.generated import module_from
from tools.nvrtc import CompileError, compile_cpp

BLOCK = 64
COMMON = [name for name in DTYPES if name not in ("bf16", "e4m3", "e5m2")]


def flat(value):
    return [x for item in value for x in flat(item)] if type(value) is tuple else [value]


def mapped(function, argument):
    if type(argument) is tuple:
        return tuple(mapped(function, item) for item in argument)
    return function(argument) if isinstance(argument, np.ndarray) else argument


class Kernel:
    """An array for each value that goes in, and for each that the host's rules say comes out."""

    def __init__(self, call, host):
        self.call, self.inputs = call, []
        mapped(self.inputs.append, tuple(call.arguments.values()))
        pieces = {
            name: flat(mapped(lambda a: Held(None, element_of(a.dtype), a.ndim > 0), argument))
            for name, argument in call.arguments.items()
        }
        stated = stated_elements(call.snippet, host, call.dtypes, lambda n: element_of(DTYPES[n]))
        elements = Binding(call.snippet, host, stated, call.pack).result_elements(pieces)
        self.outputs = {}
        for result in call.snippet.results:
            element, bits = elements[result], result.type.bits * (result.count or 1)
            count = 1 if call.alone else bits // element.bits
            self.outputs[result] = [
                np.zeros(call.shape, DTYPES[element.name]) for _ in range(count)
            ]
        self.arrays = [*self.inputs, *(a for own in self.outputs.values() for a in own)]
        self.names = [f"x{k}" for k in range(len(self.arrays))]

    def name(self, array):
        return next(n for n, own in zip(self.names, self.arrays, strict=True) if own is array)

    def python(self, load, store, *more):
        """The lines of a kernel in Python, which calls `f`."""

        def spelled(argument):
            if type(argument) is tuple:
                return f"({', '.join(map(spelled, argument))},)"
            return load(argument) if isinstance(argument, np.ndarray) else repr(argument)

        given = [f"{name}={spelled(a)}" for name, a in self.call.arguments.items()]
        lines = [f"r = f({', '.join([*given, *more])})"]
        for place, (result, arrays) in enumerate(self.outputs.items()):
            value = f"r[{place}]" if len(self.outputs) > 1 else "r"
            is_tuple = len(arrays) > 1 or (result.count == 1 and not self.call.alone)
            lines += [
                store(a, f"{value}[{k}]" if is_tuple else value) for k, a in enumerate(arrays)
            ]
        return "".join(f"    {line}\n" for line in lines)

    def compare(self):
        call, snippet = self.call, self.call.snippet
        # Plain bits are compared as such, whatever they are taken for.
        dtypes = {
            r.name: f"u{min(r.type.bits, 64) // 8}"
            for r in snippet.results
            if r.type.kind == "bits"
        }
        expected = evaluate(
            snippet, **(call.alone[0] if call.alone else call.arguments), dtypes=dtypes
        )
        expected = expected if len(snippet.results) > 1 else [expected]
        for result, wanted in zip(snippet.results, expected, strict=True):
            wanted = self.bytes_of(flat(wanted))
            wanted = wanted[:, : call.alone[1][result] // 8] if call.alone else wanted
            np.testing.assert_array_equal(self.bytes_of(self.outputs[result]), wanted, result)

    def bytes_of(self, arrays):
        whole = [np.broadcast_to(array, self.call.shape).flatten()[:, None] for array in arrays]
        return np.hstack([array.view(np.uint8) for array in whole])


def stated(call, types):
    return {name: types[own] for name, own in call.dtypes.items()}


def through_triton(rng, language="triton"):
    """Each of these first yields its call and its options, for the report."""
    shape, warps, counts = rng.choice(SHAPES), rng.choice([1, 2, 4]), rng.random() < 0.25
    choices = ["per_element", *(["all"] * (not counts) if shape else THREADS)]
    threads = rng.choice(choices + [None] * (0 if counts else 2 * len(choices)))
    if not counts and rng.random() < (0.7 if shape else 0.4):
        call = packed_call(rng, shape)
    else:
        call = plain_call(rng, list(DTYPES), shape, in_tensors=True)
    yield call, threads, warps, counts
    snippet = counted(call.snippet) if counts else call.snippet
    dtypes = stated(call, triton_values.DTYPES)
    f = triton.bind(snippet, dtypes=dtypes, pack=call.pack, threads=threads)
    kernel = Kernel(call, triton_values.HOST)
    case = Case("", (), shape, None, None, None, language, warps, 1, rng.choice([1, 2, 4]))
    body = kernel.python(
        lambda a: f"tl.load({kernel.name(a)} + {case.offsets(a.shape)})",
        lambda a, value: f"tl.store({kernel.name(a)} + {case.offsets(shape)}, {value})",
        *[f"counter=counters + {case.offsets(shape)}"] * counts,
    )
    source = f"@language.jit\ndef kernel({', '.join(kernel.names)}, counters):\n{body}"
    outer, inner = (gluon, gl) if language == "gluon" else (triton_module, tl)
    function = module_from(source, language=outer, tl=inner, f=f, L=case.layout).kernel
    counters = np.zeros(shape, np.uint32)
    triton.simulate(function, TARGET)[(1,)](*kernel.arrays, counters, num_warps=warps)
    runs = {"one_per_warp": warps, "one_warp": 32, "all": 32 * warps}.get(threads, 1)
    assert (counters == runs * counts).all(), counters
    yield kernel


def through_gluon(rng):
    return through_triton(rng, "gluon")


def indexed(kernel, typed=lambda array: ""):
    return kernel.python(
        lambda a: f"{typed(a)}({kernel.name(a)}[i])",
        lambda a, value: f"{kernel.name(a)}[i] = {value}",
    )


def through_numba(rng):
    yield [call := plain_call(rng, [*COMMON, "bf16"], (BLOCK,))]
    f = numba.bind(call.snippet, dtypes=stated(call, DTYPES))
    kernel = Kernel(call, numba_values.HOST)
    source = f"def kernel({', '.join(kernel.names)}):\n    i = cuda.threadIdx.x\n{indexed(kernel)}"
    numba.simulate(module_from(source, cuda=cuda, f=f).kernel, TARGET)[1, BLOCK](*kernel.arrays)
    yield kernel


def through_cute(rng):
    yield [call := plain_call(rng, list(DTYPES), (BLOCK,))]
    f = cute.bind(call.snippet, dtypes=stated(call, cute_values.NUMERICS))
    kernel = Kernel(call, cute_values.HOST)
    names = ", ".join(kernel.names)

    def typed(array):
        return cute_values.NUMERICS[element_of(array.dtype).name].__name__

    # A kernel's pointer forgets the sign of its elements, and one that is unused is dropped.
    kept = "".join(f"    raw('', 'l', [{name}])\n" for name in kernel.names)
    source = (
        f"@cute.kernel\ndef kernel({names}):\n    i = cute.arch.thread_idx()[0]\n{kept}"
        + indexed(kernel, lambda array: f"cutlass.{typed(array)}")
        + f"@cute.jit\ndef start({names}):\n"
        f"    kernel({names}).launch(grid=(1, 1, 1), block=({BLOCK}, 1, 1))\n"
    )
    types = " ".join(map(typed, kernel.arrays))
    start = module_from(source, cute=cute_module, cutlass=cutlass, raw=cute_kernels.raw, f=f).start
    launch(cute_kernels.compiled(start, types, TARGET).ptx, 1, BLOCK, *kernel.arrays)
    yield kernel


def through_llvmlite(rng):
    yield [call := plain_call(rng, COMMON, (BLOCK,))]
    types = {name: ir.IntType(8 * dtype.itemsize) for name, dtype in DTYPES.items()}
    types |= {"f16": ir.HalfType(), "f32": ir.FloatType(), "f64": ir.DoubleType()}
    f = llvmlite.bind(call.snippet, dtypes=stated(call, types), intrinsics=rng.random() < 0.5)
    kernel, module = Kernel(call, llvmlite.HOST), ir.Module()
    module.triple = "nvptx64-nvidia-cuda"
    pointers = [types[element_of(a.dtype).name].as_pointer() for a in kernel.arrays]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), pointers), "kernel")
    function.calling_convention = "ptx_kernel"
    builder = ir.IRBuilder(function.append_basic_block())
    i = llvmlite.bind("mov.u32 d, %tid.x;")(builder)

    def at(array):
        return builder.gep(function.args[kernel.names.index(kernel.name(array))], [i])

    def load(array):
        value = builder.load(at(array))
        return builder.trunc(value, ir.IntType(1)) if array.dtype == bool else value

    results = f(builder, **{name: mapped(load, a) for name, a in call.arguments.items()})
    outputs = iter(kernel.arrays[len(kernel.inputs) :])
    for value in flat(results):
        is_wide = value.type == ir.IntType(128)
        halves = (value, builder.lshr(value, value.type(64))) if is_wide else ()
        for part in [builder.trunc(half, ir.IntType(64)) for half in halves] or [value]:
            array = next(outputs)
            own = types[element_of(array.dtype).name]
            cast = builder.zext if array.dtype == bool else builder.bitcast
            builder.store(cast(part, own), at(array))
    builder.ret_void()
    launch(llvm_to_ptx(str(module), TARGET), 1, BLOCK, *kernel.arrays)
    yield kernel


_CPP = {
    "pred": "bool", "f16": "__half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double",
    **{f"{sign[0]}{bits}": f"{sign} {name}" for sign in ("signed", "unsigned")
       for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))},
}  # fmt: skip
# The headers of the halves take longer to compile than all the rest.
_CPP_PRELUDE = """
struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };
template <class T, int N> struct Lanes { T lane[N]; };
"""


def through_nvrtc(rng):
    """Constants are arrays too, as C++ has no others, and a tuple of lanes is a struct."""
    call = plain_call(rng, list(_CPP), (BLOCK,))
    for p in call.snippet.parameters:
        own, lane = flat(call.arguments[p]), whole(p.type).name
        like = next((x.dtype.name for x in own if isinstance(x, np.ndarray)), DTYPES[lane].name)
        call.arguments[p] = tuple(
            x if isinstance(x, np.ndarray) and x.dtype == like
            else values(rng, element_of(like).name, call.shape)
            for x in own
        )  # fmt: skip
    yield [call]
    kernel, before, after = Kernel(call, kinds.HOST), [], []
    for operand in call.snippet.operands:
        given, taken = call.arguments.get(operand, ()), kernel.outputs.get(operand, ())
        if given and taken and given[0].itemsize * len(given) != taken[0].itemsize * len(taken):
            raise PtxError("one variable cannot have two sizes")
        first, count = (given or taken)[0], len(given or taken) // (operand.count or 1)
        own = _CPP[element_of(first.dtype).name]
        own = f"Lanes<{own}, {count}>" if count > 1 else own
        before.append(f"{own} {operand}{f'[{operand.count}]' if operand.count else ''};")
        for k, a in enumerate(given):
            before.append(
                f"memcpy((char*)&{operand} + {k * a.itemsize}, {kernel.name(a)} + i, {a.itemsize});"
            )
        for k, a in enumerate(taken):
            after.append(
                f"memcpy({kernel.name(a)} + i, (char*)&{operand} + {k * a.itemsize}, {a.itemsize});"
            )
    pointers = [f"{_CPP[element_of(a.dtype).name]}* {kernel.name(a)}" for a in kernel.arrays]
    body = "\n".join([*before, f"f({', '.join(call.snippet.operands)});", *after])
    source = _CPP_PRELUDE + device_function(call.snippet, "f")
    source += f"__global__ void kernel({', '.join(pointers)}) {{ int i = threadIdx.x;\n{body}\n}}"
    try:
        ptx, _ = compile_cpp(source, TARGET.replace("sm", "compute"), "-w")
    except CompileError as error:
        # A result of an exact type is a plain reference, which binds nothing else.
        if "static assertion failed" in str(error) or "no instance of" in str(error):
            raise PtxError(str(error)) from None
        raise
    launch(ptx, 1, BLOCK, *kernel.arrays)
    yield kernel


def is_refusal(error):
    """The simulator's own errors are faults."""
    while error and not isinstance(error, PtxError):
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__) if error else ()
    return bool(frames) and not any(Path(frame.filename).parent.name == "sim" for frame in frames)


def outcome(host, seed):
    steps = globals()[f"through_{host}"](seeded(host, seed))
    call, *options = next(steps)
    try:
        next(steps).compare()
    except Exception as error:
        if is_refusal(error):
            return "refused"
        given = {
            name: mapped(lambda a: f"{a.dtype}{a.shape}", a) for name, a in call.arguments.items()
        }
        described = call._replace(arguments=given, alone=None), *options
        return f"{host} {seed}: {described}\n{type(error).__name__}: {str(error)[-400:]}"
    return "agrees"


def outcomes(host, first, count):
    found = Counter(outcome(host, seed) for seed in range(first, first + count))
    return found.pop("agrees", 0), found.pop("refused", 0), list(found)


@pytest.mark.parametrize(
    ("host", "count"),
    [("triton", 60), ("gluon", 30), ("numba", 40), ("cute", 30), ("llvmlite", 200), ("nvrtc", 100)],
)
def test_each_call_agrees_or_is_refused(host, count):
    agreeing, refused, faults = outcomes(host, 0, count)
    assert not faults, "\n\n".join(faults)
    assert agreeing > refused


def test_part_of_a_register_that_is_read_as_a_float_converts_no_argument():
    high = numba.bind("mov.b64 {$low, $high}, x; neg.f32 d, $high;")
    joined = numba.bind("mov.b64 $t, {low, high}; add.f64 d, $t, 0.0;")

    def kernel(a):
        a[0], a[1], a[2] = high(a[0]), high(2.0), joined(1, 0x43300000)

    a = np.array([2.0, 0, 0])
    numba.simulate(kernel)[1, 1](a)
    assert a.tolist() == [-2, -2, 2**52 + 1]


def test_numba_keeps_the_floats_in_128_bits():
    move = numba.bind("mov.b128 d, x;")

    def kernel(a):
        a[1], a[0] = move((a[0], a[1]))

    a = np.array([1.5, -2.25])
    numba.simulate(kernel)[1, 1](a)
    assert a.tolist() == [-2.25, 1.5]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        agreeing, refused, faults = outcomes(sys.argv[1], *map(int, sys.argv[2:]))
    print(*faults, f"{agreeing} agree, {refused} are refused, {len(faults)} fail", sep="\n\n")
    sys.exit(bool(faults))
