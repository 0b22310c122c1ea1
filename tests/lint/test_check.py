import cProfile
import pstats
import re

import attrs
import pytest

import ptxasm
from ptxasm import check, limits
from tests.test_inventory import LEFT_OUT
from tools.ptxas import objections

MEMORY = "~{memory}"
CUDA = {"dialect": "cuda"}
PURE = {"side_effects": False}

# The kind, what its message must say, and the asm.
FAULTS = [
    ("guarded-output", 'tie "0"', "@$2 add.s32 $0, $1, 1;", "=r,r,b", {}),
    (
        "guarded-output",
        '"+r"',
        "{.reg .pred p; setp.eq.s32 p, %1, 0; @p bra L; mov.b32 %0, 1; L:}",
        "=r,r",
        CUDA,
    ),
    ("read-output", '"+f"', "add.f32 %0, %0, %1;", "=f,f", CUDA),
    ("read-output", "never written", "st.global.u32 [$1], $0;", f"=r,l,{MEMORY}", {}),
    ("written-input", "input $0", "cvt.u64.u32 $0, $1;", "l,r", {}),
    ("index", "no operand $3 (the last is $1)", "add.s32 $0, $1, $3;", "=r,r", {}),
    ("index", "no operand %2", "add.s32 %0, %1, %2;", "+r,r", CUDA),
    ("index", "no operand $7", "mov.b32 $0, $1; // not $7", "=r,r", {}),
    ("tie", "has been overwritten", "add.s32 $0, $1, 1; add.s32 $0, $0, $1;", "=r,0", {}),
    ("unused-operand", "$2", "mov.b32 $0, $1;", "=r,r,r", {}),
    ("unused-operand", "$2", "mov.b32 $0, $1; // $2", "=r,r,n", {}),
    ("unused-operand", "$0", "fence.sc.gpu;", f"=r,{MEMORY}", {}),
    ("width", 'pass it as "l"', "ld.global.u32 $0, [$1];", f"=r,r,{MEMORY}", {}),
    ("width", 'pass it as "h"', "cvt.f32.f16 $0, $1;", "=f,f", {}),
    ("width", "setp or selp", "@%1 mov.b32 %0, 1;", "+r,r", CUDA),
    ("width", ".reg .b8", "cvt.rn.satfinite.e2m1x2.f32 $0, $1, $2;", "=h,f,f", {}),
    ("width", "declare it as .b64", "{.reg .b32 t; mov.b64 t, $1; mov.b32 $0, t;}", "=r,l", {}),
    ("early-clobber", '"=&r"', "mov.b32 $0, 1; add.s32 $0, $0, $1;", "=r,r", {}),
    ("early-clobber", '"=&f"', "mov.b32 $0, 1; xor.b32 $0, $0, $1;", "=f,r", {}),
    ("early-clobber", "$1 is read", "mov.b32 $0, 1; @$2 mov.b32 $0, $1;", "=r,r,b", {}),
    ("early-clobber", "same value", "add.s32 %0, %0, 1; add.s32 %0, %0, %1;", "+r,r", CUDA),
    (
        "early-clobber",
        "$1",
        "{.reg .pred p; L: add.s32 $0, $1, 1; setp.lt.s32 p, $0, 9; @p bra L;}",
        "=r,r",
        {},
    ),
    ("side-effects", "flag", "atom.add.u32 $0, [$1], 1;", f"=r,l,{MEMORY}", PURE),
    ("side-effects", "%clock changes", "mov.u32 %0, %%clock;", "=r", CUDA | PURE),
    ("side-effects", "flag", "ld.global.u32 $0, [$1];", f"=r,l,{MEMORY}", PURE),
    ("side-effects", "volatile", "shfl.sync.bfly.b32 %0, %1, 1, 31, -1;", "=r,r", CUDA | PURE),
    ("memory-clobber", MEMORY, "st.global.u32 [$0], $1;", "l,r", {}),
    ("memory-clobber", '"memory"', "bar.sync 0;", "", CUDA),
    ("unscoped", "t is defined twice", ".reg .b32 t; mov.b32 t, $1; mov.b32 $0, t;", "=r,r", {}),
    ("unscoped", "t is defined twice", ".reg .b32 t<2>; mov.b32 $0, $1;", "=r,r", {}),
    ("unscoped", "AGAIN", "AGAIN: @$0 bra AGAIN;", "b", {}),
    (
        "capture",
        "call it r2",
        "{.reg .b32 %%r2; mov.b32 %%r2, 1; add.s32 %0, %%r2, %1;}",
        "=r,r",
        CUDA,
    ),
    (
        "undeclared",
        "p is not",
        "setp.eq.s32 p, $1, 0; @p mov.b32 $0, 1; @!p mov.b32 $0, 2;",
        "=r,r",
        {},
    ),
    ("undeclared", "DONE", "bra DONE;", "", {}),
    ("undeclared", "%laneid?", "mov.u32 $0, %lane_id;", "=r", {}),
    ("unset", "temporary t", "{.reg .b32 t; @$1 mov.b32 t, 1; mov.b32 $0, t;}", "=r,b", {}),
    ("unset", "temporary hi", "{.reg .b32 hi; mov.b64 $0, {$1, hi};}", "=l,r", {}),
    ("unset", "carry", "addc.u32 $0, $1, 0;", "=r,r", {}),
    ("constraint", "no + constraint", "add.s32 $0, $0, 1;", "+r", {}),
    ("constraint", "libnvvm cannot pass", "selp.b32 $0, 1, 0, $1;", "=r,b", {"dialect": "libnvvm"}),
    ("constraint", "'x'", "mov.b32 $0, $1;", "=r,x", {}),
    ("constraint", "clobbers last", "st.u32 [$0], $1;", f"l,{MEMORY},r", {}),
    ("constraint", "outputs first", "mov.b32 $1, $0;", "r,=r", {}),
    ("constraint", "no output", "mov.b32 $0, $1;", "=r,r,1", {}),
    ("constraint", "two first values", "add.s32 $0, $0, 1;", "=r,0,0", {}),
    ("syntax", "no ';'", "mov.b32 $0, $1", "=r,r", {}),
    ("syntax", "no empty statement", "{mov.b32 $0, $1;};", "=r,r", {}),
    ("syntax", "no guard over", "@$0 { trap; }", "b", {}),
    ("syntax", "write $$", "{ $L: @$0 bra $$L; }", "b", {}),
    ("syntax", "write %%", "{.reg .b32 %x1; mov.b32 %0, 1;}", "=r", CUDA),
    ("syntax", "without operands", "{.reg .b32 t; mov.u32 t, %%laneid;}", "", CUDA),
    ("syntax", "expected", "add.s32 $0, $1 $2;", "=r,r,r", {}),
    ("syntax", "expected an instruction", ".unchecked frob $0;", "r", {}),
    ("syntax", "never closed", "trap; /* ", "", {}),
    ("instruction", ".lo or .hi", "dp2a.s32.s32 $0, $1, $1, $1;", "=r,r", {}),
    ("instruction", "did you mean .global", "ld.glboal.u32 $0, [$1];", "=r,l", {}),
    ("instruction", "takes d, a, b", "add.s32 $0, $1;", "=r,r", {}),
    ("instruction", 'pass it as "n"', "cp.async.wait_group $0;", f"r,{MEMORY}", {}),
    ("instruction", "takes a register", "ld.shared.u32 $0, [$1];", f"=r,n,{MEMORY}", {}),
    ("instruction", "not 16", "bar.sync $0;", f"n,{MEMORY}", {"constants": {"op0": 16}}),
    ("target", "sm_90a", "wgmma.fence.sync.aligned;", MEMORY, {"target": "sm_100a"}),
    ("target", "7.0", "mbarrier.inval.shared.b64 [$0];", f"r,{MEMORY}", {"ptx": "6.5"}),
    (
        "target",
        "no target has both",
        "wgmma.fence.sync.aligned; tcgen05.wait::ld.sync.aligned;",
        MEMORY,
        {},
    ),
    ("instruction", "no instruction frob.b32", "frob.b32 $0, $1;", "=r,r", {}),
    ("instruction", "elect.one", "elect.one.sync $0, -1;", "=b", {}),
    ("instruction", "inval", "mbarrier.ival.shared.b64 [$0];", "r", {}),
    ("instruction", "no qualifier .novel", "fence.sc.gpu.novel;", "", {}),
    ("width", "8 bits", "mov.b32 {%0, %1, %2, %3}, %4;", "=h,=h,=h,=h,r", CUDA),
    ("width", "8 bits", "mov.b32 %0, {%1, %2, %3, %4};", "=r,h,h,h,h", CUDA),
    (
        "width",
        "add .shared to the opcode, as 32 bits hold only a shared address, or pass a pointer",
        "ld.u32 $0, [$1];",
        f"=r,r,{MEMORY}",
        {},
    ),
    ("unset", "temporary t", "{.reg .b32 t; prmt.b32 $0, $1, t, 0x3240;}", "=r,r", {}),
    ("escape", "write %%laneid", "mov.u32 %0, %laneid;", "=r", CUDA),
    ("not-checked", "lacks call", "call (%0), f, (%1, %1);", "=r,r", CUDA),
    ("not-checked", "lacks shfl.up.b32", "shfl.up.b32 $0, $1, 1, 0;", "=r,r", {}),
    ("not-checked", "expression", "add.s32 $0, $1, 4*$2;", "=r,r,n", {}),
    ("not-checked", "pasted", "add%2.f32 %0, %1, %1;", "=f,f,C", CUDA),
    ("not-checked", "does not close", "{ .reg .b32 t;", "", {}),
]

SOUND = [
    ("add.s32 $0, $1, 1;", "=r,0", PURE),
    ("add.s32 ${0}, ${1}, $2;", " =r , r , i ", PURE),
    ("@$1 mov.b32 $0, 1; @!$1 mov.b32 $0, 2;", "=r,b", PURE),
    ("mov.u32 $0, %laneid;", "=r", PURE),
    ("mov.u32 %0, %%laneid;", "=r", CUDA | PURE),
    ("{.reg .b32 t; mov.u32 t, %laneid;}", "", CUDA),
    ("{.reg .b32 t; prmt.b32 $0, $1, t, 0xb210;}", "=r,r", PURE),
    ("prmt.b32 $0, $0, $1, 0x4567;", "=r,r", PURE),
    ("{.reg .v4 .f32 v; ld.global.nc.v4.f32 v, [$1]; mov.f32 $0, v.w;}", "=f,l", PURE),
    ("ld.global.nc.u32 $0, [$1+$2];", "=r,l,n", PURE),
    ("add.s32 $0, $1, 4*$2;", "=r,r,n", {"constants": {"op2": 3}}),
    ("prefetch.global.L2 [$0];", "l", {}),
    ("ld.shared.u32 $0, [tile+4];", f"=r,{MEMORY}", {}),
    ("st.global.u32 [%0], %1;", f"l,r,{MEMORY}", CUDA | PURE),
    ("ld.global.u32 %0, [%1];", f"=r,l,{MEMORY}", CUDA | PURE),
    ("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;", "=r,r", CUDA | PURE),
    ("wgmma.wait_group.sync.aligned 0;", f"=f,=f,0,1,{MEMORY}", {}),
    ("", f"+f,r,{MEMORY}", CUDA),
    ("{.reg .b32 t; mov.u32 t, %%laneid;}", "n", CUDA),
    ("L%=: @%0 bra L%=;", "b", CUDA),
    ("L${:uid}: @$0 bra L${:uid};", "b", {}),
    ("{.reg .pred %p1; setp.eq.s32 %p1, $1, 0; selp.b32 $0, 1, 0, %p1;}", "=r,r", {}),
    ("{.reg .b8 x, y; cvt.u8.u32 x, $1; mov.b16 $0, {x, y};}", "=h,r", {}),
    # No register can be shared: other widths, two outputs, a constant, or a plain copy.
    ("mov.b64 $0, 1; mad.wide.u32 $0, $1, $1, $0;", "=l,r", {}),
    ("mov.b32 %0, 1; add.s32 %1, %1, %0;", "=r,+r", CUDA),
    ("mov.b32 $0, 1; add.s32 $0, $0, $1;", "=r,n", {}),
    ("mov.b32 $0, $1; add.s32 $0, $0, $1;", "=r,r", {}),
]


@pytest.mark.parametrize(("kind", "words", "template", "constraints", "options"), FAULTS)
def test_a_fault_gives_one_finding(kind, words, template, constraints, options):
    findings = check(template, constraints, **options)
    assert [finding.kind for finding in findings] == [kind], list(map(str, findings))
    assert words in findings[0].message
    assert findings[0].cause and findings[0].correction


@pytest.mark.parametrize(("template", "constraints", "options"), SOUND)
def test_sound_asm_gives_none(template, constraints, options):
    assert list(map(str, check(template, constraints, **options))) == []


def test_ptxas_too_refuses_what_is_called_illegal():
    statements = []
    for kind, words, template, constraints, options in FAULTS:
        is_for_ptxas = kind in ("width", "instruction") or words.startswith(("no ", "expected"))
        if (
            is_for_ptxas
            and kind not in ("index", "target", "constraint")
            and "n" not in constraints
        ):
            letters = [item.strip("=+").replace("b", "p") for item in constraints.split(",")]
            operand = r"%(\d+)" if options == CUDA else r"\$(\d+)"
            text = re.sub(operand, lambda m: letters[int(m[1])] + m[1], template)  # noqa: B023
            statements.append(f"{{ {text} }}")
    assert len(statements) > 10
    taken = [s for s in statements if not objections([s], "sm_100a", "8.8", to_cubin=True)[0]]
    assert taken == []


def test_a_guard_that_lands_on_a_tie_names_the_operand_that_was_meant():
    findings = check("@$1 add.s32 $0, $0, 1;", "=r,0,b")
    (tie,) = (finding for finding in findings if finding.kind == "tie")
    assert "$1 is a tie" in tie.cause and "$2" in tie.correction


def test_all_findings_come_with_their_places_in_the_hosts_text():
    lines = [
        ".reg .b32 %%t;",
        "mov.u32 %%t, %%tid.x; add.s32 %0, %%t %2;",
        "mov.u32 %%t, %%tid.x; frob %%t;",
        "  st.global.u32 [%3], %1;",
        "add.s32 %1, %1, %9;\tfence.sc.gpu;",
        "mov.b32 %2, 0;",
    ]
    findings = check("\r\n".join(lines), "=&r,+&r,r,r,l", **CUDA)
    assert [(f.kind, f.place.line, f.place.column) for f in findings] == [
        ("unscoped", 1, 11),
        ("syntax", 2, 39),
        ("instruction", 3, 23),
        ("width", 4, 18),
        ("index", 5, 17),
        ("memory-clobber", 5, 21),
        ("written-input", 6, 1),
        ("unused-operand", None, None),
    ]
    assert str(findings[-1]).startswith("operand 4: ")


@pytest.mark.parametrize(
    ("statement", "output", "kinds"),
    [
        ("add.s32 ${out}, ${own}, 1;", "=r", ["early-clobber"]),
        ("add.s32 ${out}, ${own}, 1;", "=&r", []),
        ("mov.b32 ${out}, ${own};", "=r", ["early-clobber"]),
        ("mov.b32 ${out}, ${first};", "=r", ["unused-operand"]),
    ],
)
def test_the_work_grows_in_line_with_the_operands(statement, output, kinds):
    def calls(count):
        template = "".join(
            statement.format(out=i, own=count + i, first=count) for i in range(count)
        )
        constraints = ",".join([output] * count + ["r"] * count)
        with cProfile.Profile() as profile:
            assert [finding.kind for finding in check(template, constraints)] == kinds
        return pstats.Stats(profile).total_calls

    calls(10)  # Loads the family.
    assert calls(2000) < 12 * calls(200)


def test_the_wrong_dialect_is_named():
    assert "dialect='cuda'" in check("mov.b32 %0, 1;", "=r")[0].correction
    assert "dialect='llvm'" in check("mov.b32 $0, 1;", "=r", **CUDA)[0].correction


def test_a_finding_is_frozen():
    (finding,) = check("trap", "")
    assert isinstance(finding, ptxasm.Finding) and {finding} == set(check("trap", ""))
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        finding.kind = "other"


@pytest.mark.parametrize(
    ("template", "constraints"),
    [
        (" " * (limits.TEXT_LENGTH + 1), ""),
        ("trap;", "r," * (limits.CONSTRAINTS + 1)),
        ("trap;", "r," * limits.REGISTERS + "r"),
        ("{" * 100 + "}" * 100, ""),
        ("x" * 1000, ""),
        ("frob;" * 20_000, ""),
        (";" * 1_000_000, ""),
    ],
    ids=range(7),
)
def test_input_past_a_limit(template, constraints):
    findings = check(template, constraints)
    assert "limit" in [finding.kind for finding in findings]
    assert len(findings) <= limits.FINDINGS + 1
    with pytest.raises(ptxasm.PtxError):
        ptxasm.lift(template, constraints)


@pytest.mark.parametrize("options", [{"dialect": "ptx"}, {"dialect": "gcc"}, {"target": "sm_9"}])
def test_a_bad_option_is_an_error_and_no_finding(options):
    with pytest.raises(ptxasm.PtxError):
        check("trap;", "", **options)


def test_a_misspelt_sync_is_an_error_and_not_an_older_instruction():
    (finding,) = check("shfl.synch.up.b32 $0, $1, 1, 0, -1;", "=r,r")
    assert (finding.severity, finding.correction) == ("error", "did you mean .sync?")


@pytest.mark.parametrize("opcode", LEFT_OUT)
def test_what_the_catalogue_leaves_out_is_no_error(opcode):
    assert [(f.kind, f.severity) for f in check(f"{opcode};", "")] == [("not-checked", "advice")]
