"""Special registers against ptxas, and against what LLVM knows of which ones change."""

import re

import pytest
from llvmlite import binding as llvm

import ptxasm
from ptxasm import Builder, PtxError, u32
from ptxasm.ops import mov, sreg
from tools.certify.cases import judged
from tools.certify.verdicts import certify
from tools.ptxas import REGISTERS, run_ptxas

PREFIXES = {type: prefix for prefix, type in REGISTERS.items()}
# These need a directive on the kernel, which certification does not write.
PER_CTA = ("%perctamemoryoffset", "%perctamemorysize")


def read_as(type, name):
    return f"mov.{type} {PREFIXES[getattr(ptxasm, type).register]}0, {name};"


def test_types_targets_and_versions_agree_with_ptxas():
    types = ("pred", "u16", "u32", "s32", "b32", "u64", "f32")
    names = [name for name in sreg.REGISTERS if name not in PER_CTA]
    report = certify([[judged(read_as(type, name)) for name in names for type in types]], seed=0)
    assert [str(found) for found in report.false_accepts + report.unexplained] == []
    assert report.counts["legal"] >= len(names)


@pytest.mark.parametrize("name", PER_CTA)
@pytest.mark.parametrize(
    ("target", "version"), [("sm_80", "9.4"), ("sm_75", "9.4"), ("sm_80", "9.3")]
)
def test_per_cta_memory_agrees_with_ptxas(name, target, version):
    type = sreg.REGISTERS[name].type
    statement = f"mov.{type} d, {name};"
    head = f".version {version}\n.target {target}\n.address_size 64\n"
    kernel = f".entry k() .minperctamemory 1024 {{ .reg .{type} d; {statement} }}"
    cubin, log = run_ptxas(head + kernel, target)
    assert ptxasm.asm(statement).supports(target, version) == bool(cubin), log


def test_the_registers_that_change_are_those_of_llvm():
    names = {f"llvm.nvvm.read.ptx.sreg.{name[1:]}": name for name in sreg.REGISTERS}
    differing, known = set(), 0
    for intrinsic, name in names.items():
        register = sreg.REGISTERS[name]
        module = llvm.parse_assembly(f"declare i{register.type.bits} @{intrinsic}()")
        # Parsing gives attributes to the intrinsics that LLVM has.
        if attributes := re.search(r"^attributes .*", str(module), re.MULTILINE):
            known += 1
            if register.volatile == ("memory(none)" in attributes[0]):
                differing.add(name)
    assert known > len(names) // 2
    # The manual says that these two change when a thread is preempted.
    assert differing <= {"%smid", "%warpid"}


@pytest.mark.parametrize(
    ("name", "changes"), [("laneid", False), ("clock", True), ("smid", True), ("warpid", True)]
)
def test_only_a_register_that_changes_has_side_effects(name, changes):
    b = Builder()
    b.emit(mov.Mov(type="u32")(b.output("d", u32), getattr(sreg, name)))
    assert b.build().render("llvm").side_effects is changes


def test_cvt_reads_a_special_register_only_as_an_integer():
    assert ptxasm.asm("cvt.u64.u32 d, %clock;").render("llvm").side_effects
    with pytest.raises(PtxError, match="move %laneid into a register first"):
        ptxasm.asm("cvt.rn.f32.u32 d, %laneid;")
