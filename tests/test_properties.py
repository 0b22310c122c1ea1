"""Operand numbers, directions and guards over random programs, against independent oracles."""

import itertools
import pickle
import re

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import ptxasm
from ptxasm.builder import draft
from ptxasm.cache import Cache
from ptxasm.cli.describe import class_name
from ptxasm.dialects import lowering, template
from ptxasm.errors import OperandError
from ptxasm.flow.dataflow import Flow
from ptxasm.model import Effect
from ptxasm.model.search import representatives
from ptxasm.ops import all_classes, carry
from ptxasm.text import reader
from ptxasm.types import label, pred, u32
from tests import machine
from tests.compilers import LLVM_TYPES, compiled, inline_asm_in, letters, llvm_to_ptx
from tests.strategies import Program, Statement, built, programs, registers_of

SIGILS = {"llvm": "$", "libnvvm": "$", "mlir": "$", "cuda": "%"}


def check_meaning(program, snippet, dialect, alike):
    """With `alike`, all names of a type start with one value, so a compiler may share registers."""
    rendered = snippet.render(dialect)
    values = {name: ("first", type if alike else name) for name, type in program.types.items()}
    for seed, wanted, stores in machine.finished_runs(program, values):
        for share in (0, 1, -1):
            results, trace = machine.run_rendered(rendered, SIGILS[dialect], values, seed, share)
            assert trace == stores
            assert {name.partition(".")[0] for name in results} == program.written - program.temps
            for name, value in results.items():
                base, _, half = name.partition(".")
                assert value == (
                    machine.halves(wanted[base])[half == "hi"] if half else wanted[base]
                )


def meaning_property(**options):
    @settings(**options)
    @given(built(), st.sampled_from(sorted(SIGILS)), st.booleans())
    def holds(pair, dialect, alike):
        check_meaning(*pair, dialect, alike)

    return holds


def test_a_rendering_means_what_the_program_means():
    meaning_property(max_examples=600)()


def slots_through_llvm(rendered):
    """The asm as LLVM prints it, with each register replaced by the name that it was given for.

    Each input is loaded from, and each output stored to, an offset of its own. That is all that
    ties a name to a register here, so the numbering code plays no part.
    """
    outputs, inputs = letters(rendered)
    names = [*rendered.inputs, *rendered.outputs]
    lines = []
    for index, (name, letter) in enumerate(zip(rendered.inputs, inputs, strict=True)):
        lines.append(
            f'%"{name}" = call {LLVM_TYPES[letter]} asm sideeffect "IN{index} $0", "={letter}"()'
        )
    lines.append(rendered.code)
    for index, (name, letter) in enumerate(
        zip(rendered.outputs, outputs, strict=True), len(inputs)
    ):
        value = name + ".out" * (name in rendered.inputs)
        lines.append(
            f'call void asm sideeffect "OUT{index} $0", "{letter}"({LLVM_TYPES[letter]} %"{value}")'
        )
    ptx = llvm_to_ptx("define void @k() {\n" + "\n".join(lines) + "\nret void\n}")
    holds = {register: names[int(i)] for i, register in re.findall(r"(?:IN|OUT)(\d+) (%\w+)", ptx)}
    # A tie shows as a copy into the output's register, or as that register itself.
    around = re.sub(r"// begin inline asm.*?// end inline asm", "", ptx, flags=re.S)
    copies = [re.findall(r"%\w+", line) for line in re.findall(r"mov\..*;", around)]
    for registers in copies + copies[::-1]:
        known = {holds[register] for register in registers if register in holds}
        assert len(known) <= 1
        holds.update({register: name for register in registers for name in known})
    for i, register in re.findall(r"IN(\d+) (%\w+)", ptx):
        assert holds[register] == names[int(i)]
    text = inline_asm_in(re.sub(r"// begin inline asm\s+(IN|OUT)", "", ptx))
    return re.sub(r"%[a-z]+\d+\b", lambda match: holds[match[0]], text)


def slots_property(**options):
    @settings(**options)
    @given(built(temps=False).filter(lambda pair: "u8" not in pair[0].types.values()))
    def holds(pair):
        program, snippet = pair
        text = slots_through_llvm(snippet.render("llvm"))
        lines = [line.strip() for line in text.splitlines()]
        found = [re.sub(r"^@\S+ ", "", x) for x in lines if x.endswith(";") and " bra " not in x]
        assert found == [statement.text for statement in program.statements()]
        values = {name: ("first", name) for name in program.types}
        for seed, wanted, stores in machine.finished_runs(program, values):
            registers = dict(values)
            assert machine.run_template("\n".join(lines), registers, seed) == stores
            assert registers == wanted

    return holds


def test_each_value_reaches_its_slot_through_llvm():
    slots_property(max_examples=150)()


def forms_to_try(cls):
    """One form of the class for each way in which its first 200 lay their operands out."""
    ops = reversed(list(itertools.islice(representatives(cls), 200)))
    return {tuple((s.name, bool(s.count)) for s in op.form.slots): op for op in ops}.values()


def alone(op, guarded, optional):
    """A snippet with the op, and what should stand in its operands. It declares them backwards."""
    b, given, wanted = ptxasm.Builder(), {}, []
    slots = [s for s in op.form.slots if not (s.optional or s.unwanted) or s.name in optional]
    for slot in reversed(slots):
        if slot.type is label:
            b.place(given.setdefault(slot.name, b.label("again")))
        elif slot.register:
            declare = b.input if slot.direction == "read" else b.output
            given[slot.name] = declare(slot.name, slot.type, slot.count)
            wanted = [str(v) for v in (given[slot.name] if slot.count else [slot.name])] + wanted
        else:
            given[slot.name] = (slot.values or [1])[0]
    if Effect.READS_CARRY in op.effects:
        b.emit(carry.AddCc(type="u32")(b.output("sum", u32), b.input("term", u32), 1))
    b.emit(op(**given), guard=b.input("guard", pred) if guarded else None)
    return b.build(), ["guard"] * guarded + wanted


def operands_through_llvm(snippet, opcode):
    """The names that reach the instruction. A byte goes through a temporary, in or out."""
    lines = [line.strip() for line in slots_through_llvm(snippet.render("llvm")).splitlines()]
    bridged = {}
    for line in lines:
        if bridge := re.fullmatch(r"cvt\.u(?:8\.u16|16\.u8) (\S+), (\S+);", line):
            inner, outer = sorted(bridge.groups(), key=lambda name: not name.startswith("__"))
            assert bridged.setdefault(inner, outer) == outer
    pattern = rf"(@\S+ )?{re.escape(opcode)}( .*)?;"
    (text,) = ("".join(m.groups("")) for line in lines if (m := re.fullmatch(pattern, line)))
    names = re.findall(r"(?<![\w.])(?:[A-Za-z]|__t)\w*(?:\[\d+\])?", text)
    return [bridged.get(name, name) for name in names]


@pytest.mark.parametrize("cls", all_classes(), ids=class_name)
def test_each_operand_of_any_op_reaches_its_slot_through_llvm(cls):
    reached, possible = set(), set()
    for op in forms_to_try(cls):
        optional = [slot.name for slot in op.slots if slot.optional or slot.unwanted]
        # Some optional operands exclude one another, and some need the one before.
        choices = [c for n in range(len(optional) + 1) for c in itertools.combinations(optional, n)]
        for chosen, guarded in itertools.product(choices, (False, True)):
            try:
                snippet, wanted = alone(op, guarded, chosen)
            except OperandError:
                continue
            assert operands_through_llvm(snippet, op.opcode) == wanted
            reached |= {op.opcode, *chosen}
        possible |= {op.opcode, *optional}
    assert reached == possible != set()


def test_random_programs_have_vectors_and_their_elements():
    for spelling in r"\{s32_pair\.\.\.\}, \[", r"add\.s32 s32_three\[2\]", r"\{u64_pair\.\.\.\};":
        find(
            programs(),
            lambda program, spelling=spelling: bool(re.search(spelling, program.text())),
            settings=settings(max_examples=2000, phases=[Phase.generate]),
        )


@settings(max_examples=200)
@given(built())
def test_no_operand_is_read_write_or_early_without_need_in_straight_code(pair):
    program, snippet = pair
    straight = [s for s in program.body if isinstance(s, Statement) and not s.guard]
    if not straight or program.temps or any(count for _, count in program.variables.values()):
        return
    names = {name for statement in straight for name in statement.operands}
    program = Program({n: t for n, t in program.types.items() if n in names}, straight)
    snippet, written, read_first, early = program.build(), set(), set(), set()
    for statement in straight:
        pairs = list(zip(statement.operands, statement.directions, strict=True))
        for name in (n for n, direction in pairs if direction == "r" and n not in written):
            read_first.add(name)
            early |= written if program.types[name] != "u8" else set()
        written |= {name for name, direction in pairs if direction == "w"}
    assert set(snippet.parameters) == read_first
    rendered = snippet.render("llvm")
    marked = {
        n
        for n, c in zip(rendered.outputs, rendered.constraints.split(","), strict=False)
        if "&" in c
    }
    assert marked == {name for name in early if program.types[name] != "u8"}


@settings(max_examples=150)
@given(built(temps=False), st.data())
def test_a_snippet_emitted_with_one_value_in_two_places_means_the_same(pair, data):
    program, snippet = pair
    outer, given_as = ptxasm.Builder(), {}
    values = {o.name: outer.output(o.name, o.type, o.count) for o in snippet.results}
    for operand in snippet.operands:
        if operand.direction == "read":
            alike = [
                o.name
                for o in snippet.results
                if (o.type, o.count) == (operand.type, operand.count)
            ]
            given_as[operand.name] = name = data.draw(st.sampled_from([*alike, operand.name]))
            values[operand.name] = (
                values[name] if name in values else outer.input(name, operand.type, operand.count)
            )
    outer.emit(snippet(**values))
    first = {
        register: ("first", register.replace(name, given_as.get(name, name)))
        for name, (type, _) in program.variables.items()
        for register in registers_of(name, type)
    }
    for seed, wanted, stores in machine.finished_runs(program, first):
        results, trace = machine.run_rendered(outer.build().render("llvm"), "$", first, seed, 1)
        assert (results, trace) == ({name: wanted[name] for name in program.written}, stores)


@settings(max_examples=15)
@given(built())
@pytest.mark.parametrize("dialect", ptxasm.DIALECTS)
def test_random_programs_compile_in_each_dialect(dialect, pair):
    program, snippet = pair
    ptx = compiled(snippet, dialect)
    if snippet.results or snippet.render(dialect).side_effects:
        assert all(statement.opcode in ptx for statement in program.statements())


@settings(max_examples=60)
@given(built())
def test_pickling_keeps_a_snippet(pair):
    snippet = pair[1]
    copy = pickle.loads(pickle.dumps(snippet))
    assert (copy, hash(copy), copy.render("cuda")) == (
        snippet,
        hash(snippet),
        snippet.render("cuda"),
    )


def _swap_two_numbers(patch):
    real = template.Printer.text

    def swapped(self, steps):
        text = real(self, steps)
        other = lambda match: f"\0{1 - int(match[1])}"  # noqa: E731
        return re.sub("\0([01])\\b", other, text) if "\0" + "1" in text else text

    patch.setattr(template.Printer, "text", swapped)


def _tie_to_the_wrong_output(patch):
    real = lowering.Lowering.__init__

    def lower(self, block, dialect):
        real(self, block, dialect)
        codes = self.constraints.split(",")
        ties = [at for at, code in enumerate(codes) if code.isdigit() and "r" in codes[int(code)]]
        for at, wrong in zip(ties, [codes[at] for at in reversed(ties)], strict=True):
            codes[at] = wrong
        self.constraints = ",".join(codes)

    patch.setattr(lowering.Lowering, "__init__", lower)


def _forget_a_guards_negation(patch):
    real = template.Printer.text

    def text(self, steps):
        return real(
            self, [(step, guard and guard._replace(negated=False)) for step, guard in steps]
        )

    patch.setattr(template.Printer, "text", text)


def _forget_early_clobbers(patch):
    patch.setattr(Flow, "early", lambda self, readers: 0)


def _forget_that_guards_skip_writes(patch):
    real = Flow.__init__

    def analyse(self, steps):
        real(self, steps)
        self.written = -1

    patch.setattr(Flow, "__init__", analyse)


@pytest.mark.parametrize(
    ("sabotage", "property"),
    [
        (_swap_two_numbers, meaning_property),
        (_swap_two_numbers, slots_property),
        (_tie_to_the_wrong_output, meaning_property),
        (_tie_to_the_wrong_output, slots_property),
        (_forget_a_guards_negation, meaning_property),
        (_forget_a_guards_negation, slots_property),
        (_forget_early_clobbers, meaning_property),
        (_forget_that_guards_skip_writes, meaning_property),
    ],
)
def test_the_properties_notice_a_broken_builder(sabotage, property, monkeypatch):
    monkeypatch.setattr(draft, "_BLOCKS", Cache())
    monkeypatch.setattr(reader, "_SNIPPETS", Cache())
    sabotage(monkeypatch)
    # A RuntimeError is LLVM refusing the IR.
    with pytest.raises((AssertionError, KeyError, RuntimeError)):
        property(max_examples=6000, phases=[Phase.generate], report_multiple_bugs=False)()
