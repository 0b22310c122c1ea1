"""Operand order, directions and effects, compared with `cuda::ptx` and with LLVM's intrinsics.

    PROBES = Probes(
        wrapper(load.Ld(type="b32", cache_hint=True),
                "d = ld_L2_cache_hint(space_global, a, cache_policy)",
                d="uint32_t", a="const uint32_t*", cache_policy="uint64_t"),
        wrapper(tensormap.ReplaceEnum(field="elemtype"),
                "tensormap_replace_elemtype(space_global, addr, n32_t<new_val>{})",
                addr="void*", new_val=5),
        intrinsic(address.Mapa(), "d = llvm.nvvm.mapa.shared.cluster(a, b)",
                  d="ptr addrspace(7)", a="ptr addrspace(3)", b="i32"),
    )

    @pytest.mark.parametrize("probe", PROBES, ids=str)
    def test_second_source(probe):
        PROBES.check(probe)

Each variable has the name of the slot in which it should land, and goes where the other source
documents that operand. `check` follows the values through the compiled PTX, and fails unless the
instruction with the op's qualifiers (in any order) reads each variable in that slot, and each
result comes from that slot. It also fails if the source has an effect that the op lacks, or has
none while the op has some.

- `"float[4]"` is an array, whose elements must keep their order. An intrinsic gets them as
  separate arguments, or one by one as `a[0]`. `"d, p = ..."` unpacks the struct that it returns.
- A constant is a number for a wrapper, and `"i32 5"` for an intrinsic. One that lands in no slot is
  written in the call: `llvm.nvvm.x(a, i1 0)`.
- `results="d"` names what a wrapper gives by reference, and `opcode=` is the source's spelling
  where it has other qualifiers. `target=` overrides the first of `TARGETS` that has the op.
- `effects_differ="why"` says that the effects must differ, and why the catalogue is right.

LLVM aborts the process on an intrinsic that the target lacks; `pytest -s` shows its message.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from importlib.metadata import files
from pathlib import Path

from llvmlite import binding as llvm

from ptxasm.model import Effect, Op
from tests.compilers import cuda_to_ptx

TARGETS = ("sm_100a", "sm_90a", "sm_120a", "sm_107a")
_ACCESS = Effect.LOADS | Effect.STORES
_SEEN = Effect.SIDE | Effect.CLOBBER | Effect.CONVERGENT | _ACCESS


@dataclass(eq=False)
class Probe:
    compile: object
    op: Op
    call: str
    variables: dict
    results: list
    opcode: str
    target: str
    effects_differ: str

    def __str__(self):
        return f"{self.op.opcode}-{self.compile.__name__.removeprefix('_compile_')}"

    def constant(self, name):
        """The number that a variable stands for, or None."""
        given = self.variables[name]
        number = re.fullmatch(r"(?:i\d+ )?(-?\d+)", str(given))
        return number and int(number[1])

    def elements(self, name):
        """A variable's element type, and its elements' indices: `[None]` for a scalar."""
        array = re.fullmatch(r"(.*)\[(\d+)\]", self.variables[name])
        return (array[1], range(int(array[2]))) if array else (self.variables[name], [None])


def _probe(compile, op, call, /, *, results="", opcode="", target="", effects_differ="", **types):
    assigned = re.match(r"([\w, ]+) = ", call)
    results = re.findall(r"\w+", f"{assigned[1] if assigned else ''} {results}")
    target = target or next(filter(op.supports, TARGETS))
    return Probe(compile, op, call, types, results, opcode or op.opcode, target, effects_differ)


def wrapper(op, call, /, **options):
    """`call` is C++ inside the namespace `cuda::ptx`. Variables have C++ types."""
    return _probe(_compile_wrapper, op, call, **options)


def intrinsic(op, call, /, **options):
    """`call` is `results = llvm.name(arguments)`. Variables have LLVM types."""
    return _probe(_compile_intrinsic, op, call, **options)


class Probes(list):
    """Probes that are compiled on first use, in one batch for each source and target."""

    def __init__(self, *probes):
        super().__init__(probes)
        self._compiled = {}

    def check(self, probe):
        if probe not in self._compiled:
            batch = [p for p in self if (p.compile, p.target) == (probe.compile, probe.target)]
            self._compiled.update(zip(batch, probe.compile(batch, probe.target), strict=True))
        statements, theirs = self._compiled[probe]
        found, expected = _traced(probe, statements), _expected(probe)
        assert found == expected, f"{probe}: the source has\n{found}, the catalogue\n{expected}"
        ours = probe.op.effects & _SEEN
        agree = theirs in ours and bool(theirs) == bool(ours)
        if theirs & _ACCESS:
            agree &= theirs & _ACCESS == ours & _ACCESS
        assert agree != bool(probe.effects_differ), f"{probe}: the source has {theirs}, we {ours}"


def _cell(role, number, name, index):
    """The global variable from which one element comes, or to which it goes."""
    return f"{role}{number}_{name}__{'' if index is None else index}"


def _compile_wrapper(probes, target):
    lines = ["#include <cuda/ptx>", "using namespace cuda::ptx;"]
    lines += [f"using cuda::std::{u}int{n}_t;" for u in ("", "u") for n in (8, 16, 32, 64)]
    for number, probe in enumerate(probes):
        before, after = "", ""
        for name in probe.variables:
            if probe.constant(name) is not None:
                before += f"constexpr int {name} = {probe.constant(name)}; "
                continue
            type, indices = probe.elements(name)
            before += f"{type} {name}{f'[{len(indices)}]' * (indices[0] is not None)}; "
            for index in indices:
                element = name if index is None else f"{name}[{index}]"
                source, result = (_cell(role, number, name, index) for role in ("in", "out"))
                lines.append(f"__device__ {type} {source}; __device__ {type} {result};")
                before += f"{element} = {source}; "
                after += f"{result} = {element}; " * (name in probe.results)
        for kernel, ending in ((f"used{number}", after), (f"unused{number}", "")):
            lines.append(
                f'extern "C" __global__ void {kernel}() {{ {before}{probe.call}; {ending}}}'
            )
    ptx = _nvrtc("\n".join(lines), target)
    for number, probe in enumerate(probes):
        # The compiler keeps a call whose results nobody uses only if it has side effects.
        kept = any(_is_probed(probe, s) for s in _statements(ptx, f"unused{number}"))
        yield _statements(ptx, f"used{number}"), Effect.SIDE if kept else Effect.NONE


@cache
def include_options():
    headers = {"nvidia-cuda-cccl": "cuda/ptx", "nvidia-cuda-runtime": "cuda_fp16.h"}
    found = {h: next(f for f in files(package) if f.match(h)) for package, h in headers.items()}
    return [f"-I{Path(file.locate()).parents[h.count('/')]}" for h, file in found.items()]


def _nvrtc(source, target):
    source = (
        "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
        * bool(re.search("__half|__nv_bfloat16", source))
        + source
    )
    return cuda_to_ptx(source, target, "-std=c++17", *include_options())


def _compile_intrinsic(probes, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    nvptx = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    machine = nvptx.create_target_machine(cpu=target, features="+ptx90")
    for number, probe in enumerate(probes):
        module = llvm.parse_assembly(_intrinsic_module(number, probe))
        module.triple = nvptx.triple
        module.verify()
        # Parsing gives the declaration the attributes that LLVM has for the intrinsic.
        attributes = " ".join(re.findall(r"^attributes .*", str(module), re.MULTILINE))
        memory = re.search(r"memory\((.*?)\)", attributes)
        effects = Effect.CONVERGENT if "convergent" in attributes else Effect.NONE
        if not memory or memory[1] != "none":
            effects |= Effect.SIDE
        if not memory or not re.fullmatch(r"none|inaccessiblemem: \w+", memory[1]):
            effects |= Effect.CLOBBER
        if memory and (only := re.fullmatch(r"argmem: (read|write)", memory[1])):
            effects |= Effect.LOADS if only[1] == "read" else Effect.STORES
        yield _statements(machine.emit_assembly(module), "used"), effects


def _intrinsic_module(number, probe):
    callee, arguments = re.fullmatch(r"(?:.* = )?([\w.]+)\((.*)\)", probe.call).groups()
    cells, body, passed = [], [], []

    def cell(role, name, index):
        type, symbol = probe.elements(name)[0], _cell(role, number, name, index)
        cells.append(f"@{symbol} = external addrspace(1) global {type}")
        return type, f"ptr addrspace(1) @{symbol}"

    for argument in filter(None, arguments.split(", ")):
        name, _, only = argument.rstrip("]").partition("[")
        if name not in probe.variables or probe.constant(name) is not None:
            passed.append(probe.variables.get(name, argument))
            continue
        for index in [int(only)] if only else probe.elements(name)[1]:
            type, pointer = cell("in", name, index)
            body.append(f"%v{len(body)} = load volatile {type}, {pointer}")
            passed.append(f"{type} %v{len(body) - 1}")
    results = [cell("out", n, index) for n in probe.results for index in probe.elements(n)[1]]
    returned = ", ".join(type for type, _ in results) or "void"
    returned = f"{{{returned}}}" if results[1:] else returned
    body.append(f"{'%r = ' * bool(results)}call {returned} @{callee}({', '.join(passed)})")
    for index, (type, pointer) in enumerate(results):
        if results[1:]:
            body.append(f"%r{index} = extractvalue {returned} %r, {index}")
        body.append(f"store volatile {type} %r{index if results[1:] else ''}, {pointer}")
    declared = ", ".join(argument.rpartition(" ")[0] for argument in passed)
    head = [*cells, f"declare {returned} @{callee}({declared})", "define ptx_kernel void @used() {"]
    return "\n".join([*head, *body, "ret void", "}"])


def _statements(ptx, kernel):
    """A kernel's instructions, each as its opcode and its operands' text."""
    body = ptx.partition(f".entry {kernel}(")[2].partition(".entry ")[0]
    body = re.sub(r"//.*|\$\w+:|@!?%?\w+", "", body.partition("{")[2])
    found = (
        re.fullmatch(r"[\s{}]*([a-z][\w.:]*)(.*)", text, re.DOTALL) for text in body.split(";")
    )
    return [match.groups() for match in found if match]


def _is_probed(probe, statement):
    return sorted(statement[0].split(".")) == sorted(probe.opcode.split("."))


def _leaves(text):
    return re.findall(r"[^\s,|!{}\[\]]+", re.sub(r"\+-?\d+", "", text))


def _traced(probe, statements):
    """For each register or constant of the instruction, where it comes from and goes to."""
    # Register to the variables, and the places in the instruction, that its value depends on.
    flows = defaultdict(set)
    places = None
    for opcode, operands in statements:
        leaves = _leaves(operands)
        cells = [re.fullmatch(r"(in|out)\d+_(\w+)__(\d*)", leaf) for leaf in leaves]
        if cell := next(filter(None, cells), None):
            variable = f"{cell[2]}[{cell[3]}]" if cell[3] else cell[2]
            for register in set(leaves) - {cell[0]}:
                if cell[1] == "in":
                    flows[register] = {variable}
                for place in flows[register] if cell[1] == "out" else ():
                    if isinstance(place, int):
                        places[place].add(f"writes {variable}")
        elif _is_probed(probe, (opcode, operands)) and places is None:
            places = [_origins(leaf, flows) for leaf in leaves]
            flows.update({leaf: {place} for place, leaf in enumerate(leaves)})
        elif leaves:
            written = _leaves(re.match(r"\s*(\{.*?\}|[^,]*)", operands, re.DOTALL)[0])
            origins = set().union(*(flows[leaf] for leaf in leaves[len(written) :]))
            flows.update(dict.fromkeys(written, origins))
    assert places is not None, f"{probe}: no {probe.opcode} among {[s[0] for s in statements]}"
    return [sorted(place) for place in places]


def _origins(leaf, flows):
    if number := re.fullmatch(r"(-?\d+|0x[\da-fA-F]+)U?", leaf):
        return {f"is {int(number[1], 0)}"}
    return {"is _"} if leaf == "_" else {f"reads {variable}" for variable in flows[leaf]}


def _expected(probe):
    """What `_traced` should find, by the op's slots."""
    slots, places = probe.op.form.slots, []
    strays = set(probe.variables) - {slot.name for slot in slots}
    assert not strays, f"{probe} has no slots {strays}"
    for slot in slots:
        if slot.name not in probe.variables:
            places += [[f"is {'_' if slot.sink else slot.default}"]] * (not slot.optional)
        elif probe.constant(slot.name) is not None:
            places.append([f"is {probe.constant(slot.name)}"])
        else:
            array = probe.elements(slot.name)[1][0] is not None
            verbs = [f"{verb}s" for verb in slot.direction.split("-")]
            for index in range(slot.count or 1):
                places.append([f"{verb} {slot.name}{f'[{index}]' * array}" for verb in verbs])
    return places
