"""Each host takes the arguments that the matrix gives it."""

import re

import pytest
from cutlass._mlir import ir as mlir_ir
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from triton.language.core import builtin

from ptxasm.hosts import cute, llvmlite, mlir, numba, triton
from ptxasm.hosts.cuda import device_function
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tests.hosts.value_matrix import ARGUMENTS, SLOTS, cells, differences, snippet, taken_by
from tools import cute_kernels, triton_kernels
from tools.nvrtc import CompileError, compile_cpp
from tools.ptxas import program


def spelled(argument, one, pointer):
    parts = argument.split(",")
    return pointer if argument == "global" else ", ".join(map(one, parts)).join("()")


def through_triton():
    found, bound = set(), {slot: triton.bind(snippet(slot), threads="all") for slot in SLOTS}

    @builtin
    def probe(name, value, _semantic=None, _generator=None):
        def call(slot):
            bound[slot].__func__(bound[slot], value, _semantic=_semantic, _generator=_generator)

        found.update((name.value, slot) for slot in taken_by(call))

    names = {"pred": "int1", "bf16": "bfloat16"}

    def one(name):
        own = names.get(name) or name.replace("s", "int").replace("u", "uint").replace("f", "float")
        return f"tl.load(a + i).to(tl.{own})"

    lines = [f"r = probe({name!r}, {spelled(name, one, 'a + i')})" for name in ARGUMENTS]
    triton_kernels.compiled(triton_kernels.kernel("\n".join(lines), probe=probe), "i32 i32")
    return found


def through_cute():
    found, bound = set(), {slot: cute.bind(snippet(slot)) for slot in SLOTS}

    def probe(name, value):
        found.update((name, slot) for slot in taken_by(lambda slot: bound[slot](value)))

    names = {"pred": "Boolean", "bf16": "BFloat16"}

    def one(name):
        own = names.get(name) or name.replace("s", "Int").replace("u", "Uint").replace("f", "Float")
        return f"cutlass.{own}(cutlass.Float32(a[i]))"

    lines = [f"probe({name!r}, {spelled(name, one, 'a')})" for name in ARGUMENTS]
    cute_kernels.compiled(cute_kernels.launcher("\n".join(lines), probe=probe), "Int32 Int32")
    return found


def through_numba():
    own = {
        "pred": types.boolean, "s8": types.int8, "s16": types.int16, "s32": types.int32,
        "u32": types.uint32, "s64": types.int64, "f16": types.float16, "bf16": types.bfloat16,
        "f32": types.float32, "f64": types.float64, "global": types.int32[::1],
        "f16,f16": types.UniTuple(types.float16, 2), "f32,f32": types.UniTuple(types.float32, 2),
    }  # fmt: skip
    found, bound = set(), {slot: numba.bind(snippet(slot)) for slot in SLOTS}

    def compile_with(argument, slot):
        f = bound[slot]

        def kernel(x):
            f(x)

        cuda.compile_ptx(kernel, (own[argument],), cc=(9, 0, "a"))

    for argument in ARGUMENTS:
        found.update((argument, s) for s in taken_by(lambda s, a=argument: compile_with(a, s)))
    return found


def through_llvmlite():
    own = {"pred": ir.IntType(1), "f16": ir.HalfType(), "f32": ir.FloatType()}
    own |= {"f64": ir.DoubleType(), "global": ir.PointerType(None, 1), "bf16": ir.IntType(16)}
    found = set()
    for argument in ARGUMENTS:
        parts = [own.get(part) or ir.IntType(int(part[1:])) for part in argument.split(",")]
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parts), "k")
        builder, value = ir.IRBuilder(function.append_basic_block()), function.args
        taken = taken_by(lambda slot, b=builder, v=value: llvmlite.bind(snippet(slot))(b, v))
        found.update((argument, slot) for slot in taken)
    return found


def through_mlir():
    own = {"pred": "i1", "global": "!llvm.ptr<1>"}
    own |= {"f16,f16": "vector<2xf16>", "f32,f32": "vector<2xf32>"}
    found, bound = set(), {slot: mlir.bind(snippet(slot)) for slot in SLOTS}
    for argument in ARGUMENTS:
        type = own.get(argument) or re.sub("^[su]", "i", argument)
        with mlir_ir.Context():
            module = mlir_ir.Module.parse(f"llvm.func @k(%x: {type}) {{ llvm.return }}")
            block = module.body.operations[0].regions[0].blocks[0]
            with mlir_ir.InsertionPoint.at_block_begin(block):
                taken = taken_by(lambda slot, b=block: bound[slot](b.arguments[0]))
            assert module.operation.verify()
        found.update((argument, slot) for slot in taken)
    return found


def through_cpp():
    own = {
        "pred": "bool", "s8": "signed char", "s16": "short", "s32": "int", "u32": "unsigned",
        "s64": "long long", "f16": "__half", "bf16": "__nv_bfloat16", "f32": "float",
        "f64": "double", "global": "int*", "f16,f16": "__half2", "f32,f32": "float2",
    }  # fmt: skip
    results = {1: "bool", 16: "short", 32: "int", 64: "long long", 128: "uint4"}
    exact = {"f32": "float", "f64": "double"}
    headers = program("cuda_fp16.h", "nvidia-cuda-runtime").parent
    source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
    calls, names = [], {}
    for index, (argument, slot) in enumerate(sorted(cells(" ".join(ARGUMENTS), " ".join(SLOTS)))):
        what, name = snippet(slot), f"call{index}"
        type = what.results[0].type
        source += device_function(what, name)
        calls.append(
            f"{name}(*({exact.get(type.name) or results[type.bits]}*)p, *({own[argument]}*)p);"
        )
        names[name] = argument, slot
    refused = set()
    for start in range(0, len(calls), 90):  # NVRTC stops after 100 errors.
        kernel = "__global__ void k(void* p) {\n" + "\n".join(calls[start : start + 90]) + "}"
        with pytest.raises(CompileError, match="static assertion") as caught:
            compile_cpp(source + kernel, "sm_90a", f"-I{headers}")
        refused |= set(re.findall(r'instantiation of "void (call\d+)\(', str(caught.value)))
    return {cell for name, cell in names.items() if name not in refused}


@pytest.mark.parametrize("host", ["triton", "cute", "numba", "llvmlite", "mlir", "cpp"])
def test_hosts_differ_only_for_a_listed_reason(host):
    assert differences(host, globals()[f"through_{host}"]()) == ([], [])
