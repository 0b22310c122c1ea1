"""Every family through Numba, and what bound asm costs beside hand-written asm."""

import re

import pytest

from ptxasm.hosts.numba import bind
from tests.hosts import forms
from tests.hosts.baselines import BASELINES, assert_no_longer
from tests.hosts.numba_kernels import ptx_of
from tools import sass
from tools.handwritten import numba_asm

_ARRAY_OF = {"f16": "h", "bf16": "bf", "f32": "f", "f64": "d"}
# An array of bytes can hold anything.
_BYTES = "b = cuda.shared.array(1024, np.uint8, alignment=1024)\n"
_ADDRESS = {"shared::cta": "b", "shared::cluster": "b", "global": "l[0]", "generic": "b"}
_ADDRESS |= dict.fromkeys(("local", "const", "param"), "l[0] * 8")


def argument(parameter, index):
    type = parameter.type
    if type.bits == 128:
        return "(l[0], l[1])"
    return _ADDRESS.get(type.space) or f"{_ARRAY_OF.get(type.name, 'l')}[{index % 4}]"


def lines_of(name, form):
    arguments = [
        str(form.constants[p]) if p in form.constants
        else f"({', '.join(argument(p, k) for k in range(p.count))},)" if p.count
        else argument(p, index)
        for index, p in enumerate(form.snippet.parameters)
    ]  # fmt: skip
    results = form.snippet.results
    yield f"{name}_results = {name}({', '.join(arguments)})"
    for index, result in enumerate(results):
        path = f"[{index}]" * (len(results) > 1) + "[-1]" * bool(result.count)
        path += "[1]" * (result.type.bits == 128)
        yield f"{_ARRAY_OF.get(result.type.name, 'l')}[{index}] = {name}_results{path}"
    # Or a pure instruction's result would be overwritten unseen.
    yield "cuda.threadfence()"


def check_forms(chosen, target):
    named = {f"form{index}": form for index, form in enumerate(chosen)}
    body = "\n".join(line for name, form in named.items() for line in lines_of(name, form))
    ptx = ptx_of(
        _BYTES + body, target, **{name: bind(form.snippet) for name, form in named.items()}
    )
    assert [form.opcode for form in chosen if form.opcode not in ptx] == []
    assert f".target {target}" in ptx
    assert sass.assemble(ptx)


@pytest.mark.parametrize("target", forms.by_target())
def test_a_form_of_every_family(target):
    check_forms(forms.by_target()[target], target)


def test_sass_is_no_longer_than_by_hand():
    kernels = {}
    for name, case in BASELINES.items():
        pure = name in ("arithmetic", "immediate", "special_register")
        raw = numba_asm(*case.llvm, side_effects=not pure, convergent=not pure)
        kernels[f"ours_{name}"] = ptx_of(case.python, bound=bind(case.text))
        kernels[f"by_hand_{name}"] = ptx_of(case.python_by_hand, raw=raw)
    # One module, since nvdisasm is slow to start.
    head, separator, _ = next(iter(kernels.values())).partition(".address_size 64")
    entries = (
        re.sub(r"\.entry \w+", f".entry {name}", ptx.partition(separator)[2])
        for name, ptx in kernels.items()
    )
    assert_no_longer(sass.assemble(head + separator + "".join(entries)))
