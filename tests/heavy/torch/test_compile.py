"""A user's Triton kernel with bound snippets, under `torch.compile`."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._inductor.codegen.wrapper import (
    user_defined_triton_kernel_transitive_closure_source_code as copied_source,
)

from ptxasm import PtxError
from ptxasm.hosts.triton import simulate
from tests.heavy.torch.inductor import simulated_inductor
from tests.test_docs import ROOT, blocks
from tools import sass
from tools.generated import module_from

HEAD = "import triton\nimport triton.language as tl\n"
USER = """
import ptxasm
from ptxasm.hosts.triton import bind
from ptxasm.ops import integer

{globals}

@triton.jit
def kernel(x, y):
    i = tl.arange(0, 32)
    v = tl.load(x + i)
    {call}
"""
RUN = """
import numpy as np
from ptxasm.hosts.triton import simulate

x, y = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
simulate(kernel)[(1,)](x, y)
print(*y)
"""
X = np.arange(32)
STORE = "tl.store(y + i, {})".format
CASES = {
    "text": ('f = bind("sub.s32 d, a, b;", parameters="b a")', STORE("f(v, 100)"), 100 - X),
    "op": ('f = bind(integer.Min(type="s32"))', STORE("f(v, b=7)"), np.minimum(X, 7)),
    "two names": ('f = g = bind("shl.b32 d, a, 1;")', STORE("f(g(v))"), 4 * X),
    "quotes": ('f = bind("""// \'\'\' \\\\ "é"\nneg.s32 d, a;""")', STORE("f(v)"), -X),
    "dtypes": (
        'f = bind("or.b32 d, a, 0x4B000000;", dtypes=tl.float32)',
        STORE("f(v).to(tl.int32)"),
        X + 2**23,
    ),
    "threads": ('f = bind("red.global.add.s32 [p], v;", threads="per_element")', "f(y + i, v)", X),
    "options": (
        'load = ptxasm.asm("@p ld.global.nc.s32 v, [a];", undefined="v", pure=True)\n'
        "f = bind(load)",
        STORE("tl.where(i < 31, f(x + i + 1, i < 31), 32)"),
        X + 1,
    ),
    "in a helper": (
        'f = bind("not.b32 d, a;")\n@triton.jit\ndef helper(v):\n    return f(v)',
        STORE("helper(v)"),
        ~X,
    ),
    "bound in the kernel": (
        'OP = tl.constexpr("xor")',
        STORE('bind(f"{OP}.b32 d, a, 5;")(v)'),
        X ^ 5,
    ),
    "from a constexpr's value": (
        "N = tl.constexpr((2,))\n@triton.constexpr_function\n"
        'def fixed():\n    return bind("shl.b32 d, a, n;", constants={"n": N.value[0]})',
        STORE("fixed()(v)"),
        4 * X,
    ),
    "a comprehension's variable that is a global too": (
        "op = ['unused']\n@triton.constexpr_function\ndef both():\n"
        '    return bind("".join(f"{op} a, a;" for op in ("neg.s32", "not.b32")))',
        STORE("both()(v)"),
        X - 1,
    ),
    "bound in a constexpr function": (
        "@triton.constexpr_function\ndef times(n):\n"
        '    return bind("mul.lo.s32 d, a, n;", constants={"n": n})',
        STORE("times(3)(v)"),
        3 * X,
    ),
}


def user_kernel(globals, call):
    return module_from(HEAD + USER.format(globals=globals, call=call)).kernel


def run_copy(kernel, folder):
    (script := folder / "copy_of_kernel.py").write_text(
        f"{HEAD}@triton.jit\n{copied_source(kernel)}{RUN}", encoding="utf-8"
    )
    environment = {**os.environ, "TRITON_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, env=environment, check=False
    )
    assert done.returncode == 0, done.stderr
    return list(map(int, done.stdout.split()))


@pytest.mark.parametrize("case", CASES)
def test_the_copy_runs_in_a_fresh_process(case, tmp_path):
    *source, expected = CASES[case]
    assert run_copy(user_kernel(*source), tmp_path) == list(expected)


def test_another_snippet_is_another_copy_and_another_kernel(tmp_path):
    """Inductor's caches are keyed by the copy, and both runs share Triton's."""
    kernels = [user_kernel(f'f = bind("add.s32 d, a, {n};")', STORE("f(v)")) for n in (1, 2, 1)]
    assert copied_source(kernels[0]) == copied_source(kernels[2]) != copied_source(kernels[1])
    assert [run_copy(kernel, tmp_path)[0] for kernel in kernels[:2]] == [1, 2]


@pytest.mark.parametrize("case", ["text", "quotes", "threads", "options", "bound in the kernel"])
def test_the_whole_of_torch_compile(case):
    *source, expected = CASES[case]
    kernel = user_kernel(*source)

    def model(x):
        y = torch.zeros_like(x)
        kernel[(1,)](x + 1, y)
        return y * 2

    with simulated_inductor():
        result = torch.compile(model, fullgraph=True)(torch.arange(-1, 31, dtype=torch.int32))
    assert result.tolist() == list(2 * expected)


def test_the_sass_of_the_copy_is_no_longer_than_by_hand():
    by_hand = 'tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [v], tl.int32, True, 1)'
    with simulated_inductor() as runs:
        for call in "f(v)", by_hand:
            kernel = user_kernel('f = bind("brev.b32 d, a;")', STORE(call))
            x, y = torch.full((32,), 4, dtype=torch.int32), torch.zeros(32, dtype=torch.int32)
            torch.compile(lambda k, x, y: k[(1,)](x, y), fullgraph=True)(kernel, x, y)
            assert y.tolist() == [1 << 29] * 32
    own, other = (len(sass.instructions(run.asm["cubin"])) for run in runs)
    assert 0 < own <= other


NEGATE = 'bind("neg.s32 d, a;")'
CLOSURE = f"""
def make(f):
    @triton.jit
    def helper(v):
        return f(v)

    return helper

f, helper = bind("not.b32 d, a;"), make({NEGATE})
"""
CHOSEN = "@triton.constexpr_function\ndef chosen():\n    return {}"


@pytest.mark.parametrize(
    ("globals", "call", "message"),
    [
        (
            f"import types\nown = types.ModuleType('own')\nown.f = {NEGATE}",
            "own.f(v)",
            r"kernel reaches own.f as an attribute.*`from \.\.\. import f`",
        ),
        ("", f"ptxasm.hosts.triton.{NEGATE}(v)", r"`from \.\.\. import bind`"),
        (f"f = tl.constexpr({NEGATE})", "f(v)", r"f within a tl.constexpr.*`f = bind"),
        (CLOSURE, "helper(v)", r"helper reaches f from a closure.*`f = bind"),
        (CLOSURE, "~f(helper(v))", "helper reaches f from a closure"),
        (f"ALL = [{NEGATE}]\n{CHOSEN.format('ALL[0]')}", "chosen()(v)", "ALL as a global list"),
        (
            f"TEXTS = {{0: 'neg.s32 d, a;'}}\n{CHOSEN.format('bind(TEXTS[0])')}",
            "chosen()(v)",
            "TEXTS as a global dict.*define TEXTS within the function",
        ),
        (CHOSEN.format("bind(integer.Neg(type='s32'))"), "chosen()(v)", "integer as a global"),
        ('A = tl.constexpr(ptxasm.asm("neg.s32 d, a;"))', "bind(A)(v)", "A within a tl.constexpr"),
        (
            f"f = {NEGATE}\n@triton.jit\ndef helper(v, F: tl.constexpr = f):\n    return F(v)",
            "helper(v)",
            "helper reaches f as a default",
        ),
    ],
)
def test_a_spelling_that_inductor_cannot_copy_is_refused_there_only(globals, call, message):
    kernel = user_kernel(globals, STORE(call))
    x, y = torch.arange(32, dtype=torch.int32), torch.zeros(32, dtype=torch.int32)
    with simulated_inductor(), pytest.raises(Exception, match=f"PtxError: .*{message}"):
        torch.compile(lambda x, y: kernel[(1,)](x, y), fullgraph=True)(x, y)
    simulate(kernel)[(1,)](x.numpy(), y.numpy())
    assert y.tolist() == list(-X)


def with_library(globals, call, own):
    """`helper` is from another module, in which it returns `call`."""
    source = f"{globals}\n@triton.jit\ndef helper(v):\n    return {call}"
    library = module_from(f"{HEAD}from ptxasm.hosts.triton import bind\n{source}")
    return f"from {library.__name__} import helper\n{own}"


ADD = 'f = bind("add.s32 d, a, 100;")'
BY_NAME = 'bind(f"{f}.s32 d, a, 100;")(v)'


@pytest.mark.parametrize(
    ("globals", "call", "own", "expected"),
    [
        (ADD, "f(v)", f"f = {NEGATE}", 100 - X),
        (ADD, "f(v)", "@triton.jit\ndef f(v):\n    return -v", 100 - X),
        ('f = tl.constexpr("add")', BY_NAME, f"f = {NEGATE}", 100 - X),
    ],
)
def test_one_name_for_two_things_in_two_modules_is_refused(globals, call, own, expected):
    kernel = user_kernel(with_library(globals, call, own), STORE("helper(f(v))"))
    with pytest.raises(PtxError, match=r"f is one thing to helper and another to kernel.*rename"):
        copied_source(kernel)
    y = np.zeros(32, np.int32)
    simulate(kernel)[(1,)](np.int32(X), y)
    assert y.tolist() == list(expected)


def test_two_modules_may_have_the_same_snippet_and_function_under_one_name(tmp_path):
    both = f"{ADD}\n@triton.jit\ndef g(v):\n    return f(v)"
    kernel = user_kernel(with_library(both, "g(v)", f"{both}  # A copy."), STORE("helper(g(v))"))
    assert run_copy(kernel, tmp_path) == list(X + 200)


def test_an_op_class_that_cannot_be_imported_is_named():
    own = """
from ptxasm.model import PURE, Op, instruction, read, write

def declare():
    @instruction("own.b32", PURE)
    class Own(Op):
        def __call__(self, d, a):
            return self.operands(write(d, "b32"), read(a, "b32"))

    return Own

f = bind(declare()())
"""
    with pytest.raises(PtxError, match=r"Own.*top level of a module"):
        copied_source(user_kernel(own, STORE("f(v)")))


def test_the_manual():
    with simulated_inductor() as runs:
        page = module_from("\n".join(blocks(ROOT / "docs" / "triton.md", "python torch")))
        x = torch.linspace(-3, 3, 128)
        torch.testing.assert_close(page.with_kernel(x), x.abs() + 1)
        expected = x.to(torch.float8_e4m3fn).view(torch.uint16)
        assert page.to_fp8(x[::2].clone(), x[1::2].clone()).tolist() == expected.tolist()
    assert len(runs) == 3
