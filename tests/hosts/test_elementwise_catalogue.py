"""A form of every family through Triton and CuTe DSL, with each operand from memory."""

import subprocess
import sys

import pytest

from ptxasm import imm, pred
from ptxasm.hosts import cute, triton
from tests.hosts.forms import MAIN_TARGETS, by_target
from tests.hosts.triton_cases import empty_cache  # noqa: F401
from tools import cute_kernels, triton_kernels

_FLOATS = {"f16": "Float16", "bf16": "BFloat16", "f32": "Float32", "f64": "Float64"}


def body(forms, value):
    """Form `k` is `f{k}`. `value` spells an operand of a type that is named as in CuTe DSL."""

    def register(type):
        if type.bits == 128:
            return f"({value('Int64')}, {value('Int64')})"
        name = _FLOATS.get(type.name, f"Int{type.bits}")
        return f"({value('Int32')} > 0)" if type is pred else value(name)

    def argument(form, parameter):
        if parameter.type is imm:
            return str(form.constants[parameter])
        one = register(parameter.type)
        return f"({one},) * {parameter.count}" if parameter.count else one

    return "\n".join(
        f"f{k}({', '.join(argument(form, p) for p in form.snippet.parameters)})"
        for k, form in enumerate(forms)
    )


def through_triton(forms, target):
    lines = body(forms, lambda name: f"tl.load(a).to(tl.{name.lower()})")
    names = {f"f{k}": triton.bind(form.snippet, threads="all") for k, form in enumerate(forms)}
    function = triton_kernels.kernel(lines, **names)
    return triton_kernels.compiled(function, "i64 i64", int(target[3:-1])).asm["ptx"]


def through_cute(forms, target):
    lines = body(forms, lambda name: f"cutlass.{name}(a[0])")
    names = {f"f{k}": cute.bind(form.snippet) for k, form in enumerate(forms)}
    return cute_kernels.compiled(cute_kernels.launcher(lines, **names), "Int64 Int64", target).ptx


@pytest.mark.parametrize("target", MAIN_TARGETS)
@pytest.mark.parametrize("through", [through_triton, through_cute])
def test_every_family_compiles(through, target):
    # Triton 3.6 writes PTX 8.7.
    forms = [form for form in by_target()[target] if form.snippet.supports(target, "8.7")]
    ptx = through(forms, target)
    kept = [form.opcode for form in forms if form.snippet.render().side_effects]
    assert len(kept) > 10 and [opcode for opcode in kept if opcode not in ptx] == []


@pytest.mark.parametrize(("host", "package"), [("triton", "triton"), ("cute", "cutlass")])
def test_a_missing_extra_says_how_to_install_it(host, package):
    code = f"import sys; sys.modules[{package!r}] = None; import ptxasm.hosts.{host}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert f"pip install '.[{host}]'" in done.stderr
