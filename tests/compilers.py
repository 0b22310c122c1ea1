"""Each dialect's `code` through its real compiler, inside a kernel made from `Rendered` alone."""

import functools
import re

from tools.nvrtc import compile_cpp
from tools.ptxas import run_ptxas

LLVM_TYPES = {
    "b": "i1",
    "h": "i16",
    "r": "i32",
    "l": "i64",
    "q": "i128",
    "f": "float",
    "d": "double",
}
_CPP_TYPES = {
    "pred": "bool", "b8": "unsigned char", "b16": "unsigned short", "b32": "unsigned",
    "b64": "unsigned long long", "b128": "unsigned __int128", "f32": "float", "f64": "double",
}  # fmt: skip
_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64"
    "-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
)


def assemble(ptx, target):
    cubin, log = run_ptxas(ptx, target)
    assert cubin is not None, f"{log}\n{ptx}"
    assert cubin.startswith(b"\x7fELF")
    return cubin


def letters(rendered):
    """The letter of each output and of each input. A tie has its output's."""
    found = [c.lstrip("=+&") for c in rendered.constraints.split(",") if c and c[0] != "~"]
    found = [found[int(c)] if c.isdigit() else c for c in found]
    return found[: len(rendered.outputs)], found[len(rendered.outputs) :]


def results(rendered):
    """The name that the LLVM and MLIR `code` gives each output."""
    return [name + ".out" * (name in rendered.inputs) for name in rendered.outputs]


@functools.cache
def _machine(target):
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    nvptx = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return nvptx.create_target_machine(cpu=target, features="+ptx88")


def llvm_to_ptx(ir, target="sm_90a"):
    import llvmlite.binding as llvm

    module = llvm.parse_assembly(ir)
    module.verify()
    return _machine(target).emit_assembly(module)


def llvm_kernel(rendered, *, typed_pointers=False):
    """Loads each input from its own offset, runs the code, and stores each output."""
    outputs, inputs = letters(rendered)
    lines = []

    def at(index, letter):
        type = LLVM_TYPES[letter]
        if not typed_pointers:
            lines.append(f"%at.{index} = getelementptr i8, ptr %io.base, i64 {16 * index}")
            return type, f"ptr %at.{index}"
        lines.append(f"%byte.{index} = getelementptr i8, i8* %io.base, i64 {16 * index}")
        lines.append(f"%at.{index} = bitcast i8* %byte.{index} to {type}*")
        return type, f"{type}* %at.{index}"

    for index, (name, letter) in enumerate(zip(rendered.inputs, inputs, strict=True)):
        type, address = at(index, letter)
        lines.append(f'%"{name}" = load volatile {type}, {address}')
    lines.append(rendered.code)
    for index, (name, letter) in enumerate(
        zip(results(rendered), outputs, strict=True), len(inputs)
    ):
        type, address = at(index, letter)
        lines.append(f'store volatile {type} %"{name}", {address}')
    head = f'target triple = "nvptx64-nvidia-cuda"\ntarget datalayout = "{_LAYOUT}"\n'
    body = "\n".join(lines) + "\nret void\n}\n"
    if not typed_pointers:
        return f"{head}define ptx_kernel void @k(ptr %io.base) {{\n{body}"
    return (
        f"{head}define void @k(i8* %io.base) {{\n{body}"
        '!nvvm.annotations = !{!0}\n!0 = !{void (i8*)* @k, !"kernel", i32 1}\n'
        "!nvvmir.version = !{!1}\n!1 = !{i32 2, i32 0}\n"
    )


def _through_llvmlite(snippet, target):
    return llvm_to_ptx(llvm_kernel(snippet.render("llvm")), target)


def _through_libnvvm(snippet, target):
    return libnvvm_to_ptx(llvm_kernel(snippet.render("libnvvm"), typed_pointers=True), target)


def libnvvm_to_ptx(ir, target):
    from cuda.bindings import nvvm

    ir = ir.encode()
    program = nvvm.create_program()
    nvvm.add_module_to_program(program, ir, len(ir), "k.ll")
    try:
        nvvm.compile_program(program, 1, [f"-arch=compute_{target[3:]}"])
    except nvvm.nvvmError as error:
        nvvm.get_program_log(program, log := bytearray(nvvm.get_program_log_size(program)))
        raise AssertionError(log.decode()) from error
    nvvm.get_compiled_result(program, ptx := bytearray(nvvm.get_compiled_result_size(program)))
    return ptx.decode().rstrip("\0")


def cuda_to_ptx(source, target="sm_90a", *options):
    return compile_cpp(source, target.replace("sm", "compute"), "--device-int128", "-w", *options)[
        0
    ]


def _through_nvrtc(snippet, target):
    parameters = [f"{_CPP_TYPES[o.type.register]}* {o}_" for o in snippet.operands]
    aliases = [
        f"auto{'*' if o.count else '&'} {o} = {'' if o.count else '*'}{o}_;"
        for o in snippet.operands
    ]
    body = "\n".join([*aliases, snippet.render("cuda").code])
    return cuda_to_ptx(
        f'extern "C" __global__ void k({", ".join(parameters)}) {{\n{body}\n}}', target
    )


def _through_mlir(snippet, target):
    from cutlass._mlir import ir
    from cutlass._mlir.dialects import llvm

    rendered = snippet.render("mlir")
    types = {**LLVM_TYPES, "f": "f32", "d": "f64"}
    outputs, inputs = letters(rendered)

    def local(name):
        return "%" + name.replace("[", ".").replace("]", "")

    lines = [
        f"{local(name)} = llvm.load volatile %io.base : !llvm.ptr -> {types[letter]}"
        for name, letter in zip(rendered.inputs, inputs, strict=True)
    ]
    lines.append(rendered.code)
    lines += [
        f"llvm.store volatile {local(name)}, %io.base : {types[letter]}, !llvm.ptr"
        for name, letter in zip(results(rendered), outputs, strict=True)
    ]
    body = "\n".join(lines)
    with ir.Context():
        module = ir.Module.parse(
            f"llvm.func ptx_kernelcc @k(%io.base: !llvm.ptr) {{\n{body}\nllvm.return\n}}"
        )
        return llvm_to_ptx(llvm.translate_module_to_llvmir(module.operation), target)


def _as_plain_ptx(snippet, target):
    declarations = [
        f".reg .{o.type.register} {o}{f'<{o.count}>' if o.count else ''};" for o in snippet.operands
    ]
    body = "\n".join([*declarations, snippet.render("ptx").code])
    return f".version 9.5\n.target {target}\n.address_size 64\n.entry k() {{\n{body}\n}}\n"


_COMPILERS = {
    "llvm": _through_llvmlite, "libnvvm": _through_libnvvm, "cuda": _through_nvrtc,
    "mlir": _through_mlir, "ptx": _as_plain_ptx,
}  # fmt: skip


def compiled(snippet, dialect, target="sm_90a"):
    """The PTX of a kernel that holds the snippet, once ptxas has made a cubin of it."""
    ptx = _COMPILERS[dialect](snippet, target)
    assemble(ptx, target)
    return ptx


def inline_asm_in(ptx):
    return re.search(r"// begin inline asm\n(.*?)\n\s*// end inline asm", ptx, re.S)[1].strip()
