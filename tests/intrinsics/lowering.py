"""Intrinsic calls through LLVM and libNVVM, with each argument traced to its slot.

LLVM aborts the process on an intrinsic that it cannot lower; `pytest -s` shows its message.
"""

import re
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path

from llvmlite import binding as llvm

from ptxasm import from_intrinsic
from ptxasm.intrinsics.lookup import entry_named
from ptxasm.intrinsics.scheme import SPACES
from ptxasm.intrinsics.signature import arguments_of
from tests.catalogue.second_source import _leaves, _statements
from tests.compilers import _LAYOUT, LLVM_TYPES, letters

_FOR_LIBNVVM = f"""target triple = "nvptx64-nvidia-cuda"
target datalayout = "{_LAYOUT}"
!nvvm.annotations = !{{!0}}
!0 = !{{void ()* @k, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 2, i32 0}}
"""


@cache
def llvm_names():
    """Every `llvm.nvvm.*` intrinsic, from the table of names in llvmlite's own library."""
    (library,) = Path(llvm.__file__).parent.glob("libllvmlite.*")
    found = re.findall(rb"llvm\.nvvm\.[\w.]+\w(?=\0)", library.read_bytes())
    return sorted({name.decode() for name in found})


@cache
def machine(target, ptx="9.0"):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    nvptx = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return nvptx.create_target_machine(cpu=target, features=f"+ptx{ptx.replace('.', '')}")


def through_llvm(ir, target, ptx="9.0"):
    module = llvm.parse_assembly(ir)
    module.triple = "nvptx64-nvidia-cuda"
    module.verify()  # This refuses a call whose types are not the intrinsic's.
    return machine(target, ptx).emit_assembly(module)


def kernel(inputs, code, outputs, *, declarations="", typed_pointers=False):
    """A kernel that loads input N from the global `inN`, and stores output N to `outN`.

    `inputs` and `outputs` map a number to a variable's type and name.
    """
    cells, lines = [], []
    for role, variables in ("in", inputs), ("out", outputs):
        for number, (type, name) in variables.items():
            cells.append(f"@{role}{number} = external addrspace(1) global {type}")
            pointer = f"{type} addrspace(1)*" if typed_pointers else "ptr addrspace(1)"
            at = f"{pointer} @{role}{number}"
            load, store = (
                f"{name} = load volatile {type}, {at}",
                f"store volatile {type} {name}, {at}",
            )
            lines.append(load if role == "in" else store)
        lines += [code] * (role == "in")
    head = f"define {'ptx_kernel ' * (not typed_pointers)}void @k() {{"
    text = "\n".join([*cells, declarations, head, *lines, "ret void", "}"])
    return _FOR_LIBNVVM * typed_pointers + text


def call(name, types, returned, constants, **options):
    """A kernel that calls the intrinsic with input N as argument N, and stores member N."""
    passed = [f"{type} {constants.get(at, f'%a{at}')}" for at, type in enumerate(types)]
    whole = f"{{ {', '.join(returned)} }}" if returned[1:] else "".join(returned) or "void"
    result = "%r = " if returned[1:] else "%r0 = " * len(returned)
    lines = [f"{result}call {whole} @{name}({', '.join(passed)})"]
    lines += [f"%r{n} = extractvalue {whole} %r, {n}" for n in range(len(returned)) if returned[1:]]
    inputs = {at: (type, f"%a{at}") for at, type in enumerate(types) if at not in constants}
    if types and types[0].endswith("*"):  # libNVVM takes a loaded pointer for a global one.
        inputs[0] = "i64", "%address"
        lines.insert(0, f"%a0 = inttoptr i64 %address to {types[0]}")
    return kernel(
        inputs,
        "\n".join(lines),
        {n: (type, f"%r{n}") for n, type in enumerate(returned)},
        declarations=f"declare {whole} @{name}({', '.join(types)})",
        **options,
    )


def traced(ptx, root):
    """The qualifiers of the one instruction that starts with `root`, and for each register or
    constant in it `inN`, `outN`, the constant, or `_` for a result that goes nowhere."""
    sources, found, places = defaultdict(str), [], []
    for opcode, operands in _statements(ptx, "k"):
        leaves = _leaves(operands)
        cell = next((leaf for leaf in leaves if re.fullmatch(r"(in|out)\d+", leaf)), "")
        register = next((leaf for leaf in leaves if leaf != cell), None)
        if cell.startswith("in"):
            sources[register] = cell
        elif cell:
            if isinstance(sources[register], int):
                places[sources[register]] = cell
        elif opcode.partition(".")[0] == root and not (root == "mov" and found):
            found.append(opcode)
            places = [_spelled(leaf, sources) for leaf in leaves]
            sources.update({leaf: at for at, leaf in enumerate(leaves) if places[at] == "_"})
        elif leaves:  # A move or a conversion.
            known = [sources[leaf] for leaf in leaves[1:] if sources[leaf] != ""]
            sources[leaves[0]] = known[0] if known else _spelled(leaves[-1], sources)
    (opcode,) = found
    return sorted(opcode.split(".")), places


def _spelled(leaf, sources):
    if re.fullmatch(r"-?\d+|0x[\da-fA-F]+", leaf):
        return str(int(leaf, 0) % 2**32)
    if re.fullmatch(r"(%(rs|rd|r|p|fd|f)|__t)\d+|_", leaf):
        return sources[leaf] or "_"
    return leaf


def uses(name):
    """The name with each suffix, and each choice of the flags and other required constants."""
    entry = entry_named(name)
    flags = {word: range(len(flag.choices)) for word, flag in entry.scheme.flags.items()}
    for suffix in [f".p{SPACES[space]}" for space in entry.scheme.spaces] or [""]:
        for values in product(*flags.values()):
            chosen = dict(zip(flags, values, strict=True))
            if chosen.get("satfinite"):  # PTX no longer has it for floats.
                continue
            op = op_of(from_intrinsic(name + suffix, chosen))
            constants = {}
            for at, place in enumerate(arguments_of(entry.scheme, op)):
                if place.operand in chosen:
                    constants[at] = chosen[place.operand]
                elif place.slot and not place.slot.register:
                    constants[at] = place.slot.values[:4][-1]
            yield name + suffix, constants


def op_of(snippet):
    ops = [statement.form.op for statement, _ in snippet.block.steps]
    return ops[1] if ops[1:] else ops[0]


def around(snippet, code, numbers=None):
    """A kernel for code on the snippet's variables. `numbers` has the cell of each input."""
    rendered = snippet.render("llvm")
    outputs, inputs = (
        [(LLVM_TYPES[letter], f'%"{name}"') for name, letter in zip(*pair, strict=True)]
        for pair in zip((rendered.outputs, rendered.inputs), letters(rendered), strict=True)
    )
    numbers = range(len(inputs)) if numbers is None else numbers
    return kernel(dict(zip(numbers, inputs, strict=True)), code, dict(enumerate(outputs)))


def root_of(snippet):
    return op_of(snippet).opcode.partition(".")[0]
