import copy
import inspect
import pickle
import re
import threading

import attrs
import numpy as np
import pytest

import ptxasm
from ptxasm import (
    Builder,
    PtxError,
    b16,
    b32,
    b64,
    cluster_ptr,
    f32,
    generic_ptr,
    global_ptr,
    pred,
    s32,
    shared_ptr,
    u32,
)
from ptxasm.ops import integer, mbarrier, mov, tma, wgmma


def llvm(builder):
    rendered = builder.build().render("llvm")
    return rendered.template, rendered.constraints


def refused(words):
    return pytest.raises(PtxError, match=words)


def test_a_guarded_tensor_load_is_numbered_by_declaration():
    b = Builder(target="sm_90a")
    dst, tensor_map = b.input("dst", shared_ptr), b.input("tensor_map", generic_ptr)
    bar, coords = b.input("bar", shared_ptr), [b.input("x", s32), b.input("y", s32)]
    b.emit(tma.Load(dim=2)(dst, tensor_map, coords, bar), guard=b.input("leader", pred))
    assert llvm(b) == (
        "@$5 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[$0], [$1, {$3, $4}], [$2];",
        "r,l,r,r,r,b,~{memory}",
    )


def test_outputs_come_first_then_inputs_then_guards_then_ties():
    b = Builder()
    p, a, x = b.input("p", pred), b.input("a", s32), b.output("x", s32)
    b.emit(integer.Add(type="s32")(x, a, a), guard=~p)
    snippet = b.build()
    rendered = snippet.render("llvm")
    assert (rendered.template, rendered.constraints) == ("@!$2 add.s32 $0, $1, $1;", "=r,r,b,0")
    assert (rendered.outputs, rendered.inputs) == (("x",), ("a", "p", "x"))
    assert snippet.parameters == ("a", "x", "p")
    assert [(p.type, p.direction) for p in snippet.results] == [(s32, "read-write")]


def test_128_accumulators_are_one_read_write_parameter():
    b = Builder()
    acc = b.output("acc", f32, 128)
    product = wgmma.MmaAsync(n=256, dtype="f32", atype="f16", btype="f16")
    b.emit(product(acc, b.input("a", b64), b.input("b", b64), b.input("accumulate", pred)))
    snippet = b.build()
    rendered = snippet.render("llvm")
    assert snippet.parameters == ("acc", "a", "b", "accumulate")
    assert rendered.constraints == ",".join(
        ["=f"] * 128 + list("llb") + [*map(str, range(128)), "~{memory}"]
    )
    assert rendered.inputs[3:] == rendered.outputs == tuple(f"acc[{i}]" for i in range(128))
    assert rendered.template.endswith("$126, $127}, $128, $129, $130, 1, 1, 0, 0;")
    assert (snippet.targets, snippet.ptx) == (("sm_90a",), "8.0")


def test_a_partly_written_vector_keeps_its_other_registers():
    b = Builder()
    v, a = b.output("v", u32, 3), b.input("a", u32, 4)
    b.emit(mov.Mov(type="u32")(v[-1], a[1:3][1]))
    rendered = b.build().render("llvm")
    assert (rendered.template, rendered.constraints) == ("mov.u32 $2, $3;", "=r,=r,=r,r,0,1,2")
    assert rendered.inputs[0] == "a[2]"


def test_a_guard_covers_a_block_that_overwrites_it():
    b = Builder()
    p, x = b.output("p", pred), b.output("x", s32)
    with b.guard(p):
        b.emit("setp.lt.s32 p, x, 0; add.s32 x, x, 1;")
    assert llvm(b)[0] == "{\n@!$0 bra __L0;\nsetp.lt.s32 $0, $1, 0;\nadd.s32 $1, $1, 1;\n__L0:\n}"
    assert x.type is s32


def test_a_temporary_may_be_written_and_read_under_one_guard():
    snippet = ptxasm.asm("@p add.u32 $t, a, 8; @p mbarrier.inval.shared.b64 [$t];")
    assert snippet.parameters == ("a", "p")
    with refused(r"temporary \$t before"):
        ptxasm.asm("@p add.u32 $t, a, 8; @q mbarrier.inval.shared.b64 [$t];")
    with refused(r"temporary \$t before"):
        ptxasm.asm("@p add.u32 $t, a, 8; not.pred p, p; @p mbarrier.inval.shared.b64 [$t];")


def test_opposite_guards_together_write_an_output():
    assert ptxasm.asm("@p mov.u32 x, 1; @!p mov.u32 x, 2;").parameters == ("p",)


@pytest.mark.parametrize(("guard", "template"), [(True, "trap;"), (False, "@__t0 trap;")])
def test_a_constant_guard(guard, template):
    b = Builder()
    b.emit("trap;", guard=guard)
    assert template in llvm(b)[0].split("\n")
    assert ("mov.pred __t0, 0;" in llvm(b)[0]) is not guard


def test_a_loop_has_side_effects_and_clobbers_early():
    snippet = ptxasm.asm("again: add.s32 x, y, 1; setp.lt.s32 $p, x, 0; @$p bra again;")
    assert (snippet.render("llvm").constraints, snippet.render("llvm").side_effects) == (
        "=&r,r",
        True,
    )


def test_an_offset_outside_an_address_is_added_first():
    b = Builder()
    b.emit(
        tma.Load(dim=1)(b.input("d", shared_ptr) - 16, b.input("m", generic_ptr) + 128, [0], 1024)
    )
    lines = llvm(b)[0].split("\n")
    assert lines[3:5] == ["add.s64 __t0, $1, 128;", "mov.b32 __t1, 1024;"]
    assert lines[5].endswith(" [$0+-16], [__t0, {0}], [__t1];")


@pytest.mark.parametrize(
    ("text", "number", "spelled"),
    [
        ("add.f32 d, a, c", 0.1, "0f3DCCCCCD"),
        ("add.f32 d, a, c", -0.0, "0f80000000"),
        ("add.f32 d, a, c", np.float32(0.1), "0f3DCCCCCD"),
        ("add.f32 d, a, c", 3, "0f40400000"),
        ("add.f32 d, a, c", float("-inf"), "0fFF800000"),
        ("add.f64 d, a, c", 0.1, "0d3FB999999999999A"),
        ("add.f16 d, a, c", 1.5, "0x3E00"),
        ("add.f16x2 d, a, c", -2.0, "0xC000C000"),
        ("add.bf16 d, a, c", 1.00390625 + 2**-30, "0x3F81"),
        ("add.bf16 d, a, c", 1.00390625, "0x3F80"),
        ("and.b32 d, a, c", 1.0, "0f3F800000"),
        ("selp.u32 d, a, a, c", True, "1"),
        ("mov.b128 d, c", 1 << 64 | 5, "{5, 1}"),
    ],
)
def test_python_numbers_are_printed_exactly(text, number, spelled):
    assert f" {spelled};" in ptxasm.asm(text, constants={"c": number}).render("llvm").template


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("add.f32 d, a, c", 1e39),
        ("add.f32 d, a, c", 0x3F800000),
        ("add.f16 d, a, c", 0x3C00),
        ("add.s32 d, a, c", 1.0),
    ],
)
def test_a_number_that_would_change_its_meaning_is_refused(text, number):
    with refused("operand b of add"):
        ptxasm.asm(text, constants={"c": number})


def test_equal_numbers_of_other_kinds_do_not_share_a_cache_entry():
    def spelled(number):
        b = Builder()
        b.emit(mov.Mov(type="b32")(b.output("d", b32), number))
        return llvm(b)[0]

    assert [spelled(n)[12:-1] for n in (0, 0.0, -0.0)] == ["0", "0f00000000", "0f80000000"]
    tma.Load(dim=2)
    for wrong in (2.0, "2", [2], True):
        with refused("dim is 1 to 5"):
            tma.Load(dim=wrong)


def test_integers_beside_floats_in_a_vector_are_spelled_as_floats():
    snippet = ptxasm.asm("mov.b64 d, {a, b};", constants={"a": 1.0, "b": 7})
    assert snippet.render("llvm").template == "mov.b64 $0, {0f3F800000, 0f00000007};"


def test_pointer_spaces():
    def invalidate(type, space):
        b = Builder()
        b.emit(mbarrier.Arrive(space=space)(b.input("p", type)))
        return llvm(b)[1][0]

    assert (
        invalidate(shared_ptr, "shared::cluster")
        == invalidate(cluster_ptr, "shared::cluster")
        == "r"
    )
    assert invalidate(b64, "shared") == invalidate(global_ptr, None) == "l"
    with refused("shared::cta address.*shared::cluster"):
        invalidate(cluster_ptr, "shared::cta")
    with refused("generic_ptr, but p is b32"):
        invalidate(b32, None)


def test_snippets_compose_with_their_own_temporaries_and_labels():
    wait = ptxasm.asm(
        "again: mbarrier.try_wait.parity.shared.b64 $done, [bar+8], phase; @!$done bra again;"
    )
    b = Builder()
    bar = b.input("bar", shared_ptr)
    b.emit(wait(bar, 0))
    b.emit(wait(phase=1, bar=bar + 16))
    assert re.findall(r"(__L\d):\n\S+ (.*);", llvm(b)[0]) == [
        ("__L0", "__t0, [$0+8], 0"),
        ("__L1", "__t1, [$0+24], 1"),
    ]
    with refused("takes 0 or 1, not 2"):
        b.emit(wait(bar, 2))


def test_a_constant_for_a_snippet_has_the_type_of_the_operand_it_replaces():
    copy_float = ptxasm.asm("mov.b32 d, a;", types={"a": "f32"})
    assert copy_float.specialize({"a": 1}).render("llvm").template == "mov.b32 $0, 0f3F800000;"
    add_bits = ptxasm.asm("neg.f32 d, a;", types={"a": "b32"})
    assert (
        add_bits.specialize({"a": 0x3F800000}).render("llvm").template == "neg.f32 $0, 0f3F800000;"
    )


def test_an_imm_operand_is_checked_once_it_is_known():
    wait = ptxasm.asm("setmaxnreg.inc.sync.aligned.u32 n;", types={"n": "imm"})
    assert wait.render("cuda").constraints == "n,~{memory}"
    assert wait.specialize({"n": 232}).render("cuda").template.endswith(" 232;")
    with refused("24 to 256 in steps of 8"):
        wait.specialize({"n": 25})


def test_a_failed_emit_leaves_the_builder_as_it_was():
    b = Builder()
    b.output("x", u32)
    with refused("mov.u64"):
        b.emit("again: mov.u32 x, 1; mov.u64 x, 2;", guard=False)
    b.emit("mov.u32 x, 3;")
    assert llvm(b) == ("mov.u32 $0, 3;", "=r")


@pytest.mark.parametrize(
    "text",
    [
        "elect.sync _|$p, -1; @$p wgmma.fence.sync.aligned;",
        "elect.sync _|$p, -1; not.pred $q, $p; @!$q { mov.u32 x, 1; bar.sync 0; }",
    ],
)
def test_an_aligned_instruction_cannot_be_elected(text):
    with refused("must run in every lane"):
        ptxasm.asm(text)


def test_an_aligned_instruction_may_follow_an_elected_block():
    snippet = ptxasm.asm("elect.sync _|$p, -1; @$p { trap; trap; } bar.sync 0;")
    assert snippet.render("llvm").convergent


def test_instructions_with_no_target_in_common_are_refused():
    with refused("no target has both.*sm_90a"):
        ptxasm.asm("wgmma.fence.sync.aligned; tcgen05.wait::ld.sync.aligned;")


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(a, x)), "a is an input"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(x, a, a)), "3 are given"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(x)), "a of mov.u32: it is missing"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(x, "a")), "cannot be an operand"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(1, a)), "takes a register"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")), "with its operands first"),
        (
            lambda b, x, a: b.emit(mov.Mov(type="u32")(x, Builder().input("a", u32))),
            "another Builder",
        ),
        (lambda b, x, a: Builder().emit(mov.Mov(type="u32")(x, a)), "another Builder"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(x, a), guard=a), "a guard is a pred"),
        (lambda b, x, a: b.emit(mov.Mov(type="u32")(x, a), guard=not a), "write ~a"),
        (lambda b, x, a: b.emit(mov.Unpack(type="b64")([x, x], 1)), "written twice"),
        (lambda b, x, a: tma.Load(dim=1)(a, 0, [a], a, b.input("m", b16)), "no operand 'cta_m"),
        (lambda b, x, a: b.emit("mov.u32 x, aa"), "aa is not declared.*did you mean a"),
        (lambda b, x, a: (b.emit("mov.u32 x, 1"), b.build()), "input a is unused"),
        (lambda b, x, a: (b.emit("st.shared.u32 [a], x"), b.build()), "x is never written"),
        (lambda b, x, a: (b.branch(b.label("out")), b.build()), "out, which is never placed"),
        (lambda b, x, a: (b.place(out := b.label("out")), b.place(out)), "placed twice"),
        (lambda b, x, a: b.keep(a), "a is an input"),
        (lambda b, x, a: b.build(), "no instruction"),
        (lambda b, x, a: b.input("a", u32), "declared twice"),
        (lambda b, x, a: b.input("v", "u33"), "did you mean u3"),
        (lambda b, x, a: b.input("v", u32, 0), "count"),
        (lambda b, x, a: b.input("v", u32, 2.0), "count"),
        (lambda b, x, a: b.input("v", [u32]), "not a type"),
        (lambda b, x, a: b.input("v", u32, 2)[2], "has 2 registers"),
        (lambda b, x, a: b.input("v", u32, 2)[0:3], "has 2 registers"),
        (lambda b, x, a: a + a, "constant integer"),
        (lambda b, x, a: Builder(target="sm_91"), "unknown target"),
        (lambda b, x, a: Builder(target="sm_100f", ptx="8.7"), "sm_100f needs PTX 8.8"),
        (lambda b, x, a: Builder(ptx=8.6), "a string"),
        (lambda b, x, a: tma.Load(dims=2), "did you mean dim"),
        (lambda b, x, a: tma.Load(), "needs dim"),
        (lambda b, x, a: tma.Load(2), "by keyword"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, words):
    b = Builder()
    x, a = b.output("x", u32), b.input("a", u32)
    with refused(words):
        misuse(b, x, a)


def test_ops_are_frozen_attrs_values():
    op = tma.Load(dim=2, multicast=True)
    assert (
        attrs.evolve(tma.Load(dim=3, multicast=True), dim=2)
        == op
        == tma.Load(multicast=True, dim=2)
    )
    assert pickle.loads(pickle.dumps(op)) == copy.deepcopy(op) == op != tma.Load(dim=2)
    assert [(s.name, s.count, s.direction) for s in op.slots][2] == ("coords", 2, "read")
    assert inspect.signature(tma.Load).parameters["multicast"].default is False
    assert op in set(tma.Load.forms())
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        op.dim = 3


def test_an_op_alone_takes_its_optional_operands_by_name():
    assert mbarrier.Arrive().asm().operands == ("addr",)
    assert mbarrier.Arrive().asm(using=["state", "count"], guard=True).operands == (
        "addr",
        "count",
        "state",
        "guard",
    )


def test_a_snippet_is_frozen():
    snippet = ptxasm.asm("trap;")
    for thing, field in ((snippet, "parameters"), (snippet.render("llvm"), "template")):
        with pytest.raises(AttributeError):
            setattr(thing, field, "")


def test_threads_get_their_own_results_while_the_caches_turn_over():
    wrong = []

    def work(thread):
        for i in range(1500):
            number = thread * 10_000 + i
            if (
                ptxasm.asm(f"add.s32 d, a, {number};").render("llvm").template
                != f"add.s32 $0, $1, {number};"
            ):
                wrong.append(number)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert not wrong
    assert len(ptxasm.text.reader._SNIPPETS) <= 4096


def test_an_op_that_says_only_that_it_touches_memory_is_taken_to_store():
    from ptxasm.model import MEMORY, Op, address, instruction, read

    @instruction("st global.b32", MEMORY)
    class Store(Op):
        def __call__(self, a, x):
            return self.operands(address(a, "global"), read(x, "b32"))

    assert ptxasm.Effect.STORES in Store().effects
