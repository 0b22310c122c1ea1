"""Snippets as `inline_asm_elementwise`: the code of Inductor and of eager torch, simulated."""

import copy
import inspect
import operator
import sys
from unittest import mock

import pytest
import torch
from torch._higher_order_ops import inline_asm_elementwise

from ptxasm import PtxError, sim
from ptxasm.hosts.torch import bind
from tests.heavy.torch.inductor import as_array, simulated_inductor
from tools import sass
from tools.nvrtc import compile_cpp

N = 96
X = torch.linspace(-300, 300, N)
Y = X.flip(0) / 7
INTS = torch.arange(N, dtype=torch.int32) * 1_000_003 - 40_000_000
BYTES = INTS.to(torch.uint8)
FP8 = torch.stack([X, Y], 1).to(torch.float8_e4m3fn)

#: Text, options, arguments, and what torch itself computes.
CASES = {
    "floats": ("sub.rn.f32 d, a, b;", {}, (X, Y), X - Y),
    "order": ("sub.rn.f32 d, a, b;", {"parameters": "b a"}, (X, Y), Y - X),
    "number": ("mul.rn.f32 d, a, b;", {}, (X, 0.3), X * 0.3),
    "broadcast": ("max.f32 d, a, b;", {}, (X, torch.tensor([5.0])), X.clamp(min=5)),
    "halves": ("add.rn.f16 d, a, b;", {}, (X.half(), Y.half()), X.half() + Y.half()),
    "narrowing": ("cvt.rn.bf16.f32 d, a;", {}, (X,), X.bfloat16()),
    "widening": ("cvt.f64.f32 d, a;", {}, (X,), X.double()),
    "to an integer": ("cvt.rzi.s32.f32 d, a;", {}, (X,), X.int()),
    "bits keep their type": ("and.b32 d, a, 0x7fffffff;", {}, (X,), X.abs()),
    "stated type": ("mov.b32 d, a;", {"dtypes": torch.int32}, (X,), X.view(torch.int32)),
    "unsigned byte": ("add.s32 d, a, b;", {}, (BYTES, INTS), BYTES + INTS),
    "signed byte": ("add.s32 d, a, b;", {}, (BYTES.char(), INTS), BYTES.char() + INTS),
    "predicate out": ("setp.lt.f32 p, a, b;", {}, (X, Y), X < Y),
    "tied float": ("@p neg.f32 d, a;", {}, (X, Y, X > 0), torch.where(X > 0, -Y, X)),
    "wide guard": (
        "@p neg.f32 d, a;",
        {},
        (X, Y, (X > 0).long() << 40),
        torch.where(X > 0, -Y, X),
    ),
    "two results": ("min.f32 s, a, b; max.f32 t, a, b;", {}, (X, Y), (X.minimum(Y), X.maximum(Y))),
    "vectors": (
        "mov.b32 $t, {v...}; mov.b32 {w[1], w[0]}, $t;",
        {"types": {"v": "b16[2]", "w": "b16[2]"}},
        ((X.half(), Y.half()),),
        (Y.half(), X.half()),
    ),
    "fp8 pair": (
        "cvt.rn.satfinite.e4m3x2.f32 d, hi, lo;",
        {"parameters": "lo hi"},
        (X, Y),
        FP8.view(torch.uint16)[:, 0],
    ),
    "fp8 lanes": (
        "cvt.rn.f16x2.e4m3x2 d, a;",
        {"dtypes": torch.float16},
        (tuple(FP8.T.contiguous()),),
        tuple(FP8.T.half()),
    ),
}


def eager_op(*inputs, asm_str, constraints, dtype):
    """torch's own checks and C++, with the simulator in the place of its launcher."""

    def launcher(code):
        def launch(*tensors):
            (own,) = {tensor.dtype for tensor in tensors}
            assert own == dtype, "the launcher would convert the result to the inputs' dtype"
            type = torch_op._DTYPE_TO_CUDA_TYPE[own]
            places = ", ".join(f"x[{k * N} + threadIdx.x]" for k in range(len(tensors)))
            ptx, _ = compile_cpp(
                code.replace("template <typename T>", "__device__")
                + f'extern "C" __global__ void run({type}* x, {type}* y) {{'
                + f"y[threadIdx.x] = inline_asm_kernel({places}); }}"
            )
            out = torch.zeros(N, dtype=own)
            sim.launch(ptx, 1, N, as_array(torch.stack(tensors)), as_array(out))
            return out

        return launch

    torch_op = sys.modules[type(inline_asm_elementwise).__module__]
    with (
        mock.patch("torch.cuda.jiterator._create_jit_fn", launcher),
        mock.patch.object(torch.Tensor, "is_cuda", True),
    ):
        torch_op._get_jiterator_fn.cache_clear()
        return inline_asm_elementwise(
            *inputs, asm_str=asm_str, constraints=constraints, dtype=dtype
        )


def assert_same(result, expected):
    if isinstance(expected, tuple):
        assert type(result) is tuple
        for pair in zip(result, expected, strict=True):
            assert_same(*pair)
    else:
        assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("case", CASES)
def test_eager_values(case):
    text, options, arguments, expected = CASES[case]
    with mock.patch("ptxasm.hosts.torch.inline_asm_elementwise", eager_op):
        assert_same(bind(text, **options)(*arguments), expected)


@pytest.mark.parametrize("case", CASES)
def test_compiled_values(case):
    text, options, arguments, expected = CASES[case]
    function = bind(text, **options)
    with simulated_inductor():
        assert_same(torch.compile(lambda *a: function(*a), fullgraph=True)(*arguments), expected)


def test_another_function_or_number_is_compiled_anew():
    compiled = torch.compile(lambda function, x, n: function(a=x, b=n), fullgraph=True)
    add, sub = bind("add.s32 d, a, b;"), bind("sub.s32 d, a, b;")
    scale = bind("mul.rn.f32 d, a, b;")
    with simulated_inductor():
        for function, n, expected in (add, 1, INTS + 1), (sub, 1, INTS - 1), (add, 2, INTS + 2):
            assert_same(compiled(function, INTS, n), expected)
        for n in 0.5, 0.25, 4.0:
            assert_same(compiled(scale, X, n), X * n)


def test_a_call_is_one_node_for_dynamo_and_fuses_with_its_neighbours():
    sub, larger = bind("sub.rn.f32 d, a, b;"), bind("max.f32 d, a, b;")

    def model(x, y):
        return larger(sub(x * 2, y), y) + 1

    with simulated_inductor() as runs:
        assert_same(torch.compile(model, fullgraph=True)(X, Y), (X * 2 - Y).maximum(Y) + 1)
        graph = torch._dynamo.export(model)(X, Y).graph_module.graph
    assert len(runs) == 1
    calls = [node.target for node in graph.nodes if node.op == "call_function"]
    assert calls == [operator.mul, sub, larger, operator.add]


def test_a_number_that_follows_a_size():
    function = bind("add.s32 d, a, b;")
    compiled = torch.compile(lambda x: function(x, x.shape[0]), fullgraph=True, dynamic=True)
    with simulated_inductor():
        for size in 5, 9:
            assert_same(compiled(INTS[:size].clone()), INTS[:size] + size)


def test_compiled_alone_in_a_copied_module_and_exported():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.function = bind("neg.f32 d, a;")

        def forward(self, x):
            return self.function(x)

    exported = [torch.export.export(Model(), (X,), strict=s).module() for s in (True, False)]
    for model in Model().function, copy.deepcopy(Model()), *exported:
        with simulated_inductor() as runs:
            assert_same(torch.compile(model, fullgraph=True)(X), -X)
        assert len(runs) == 1


def test_where_dynamo_gives_up_the_call_is_eager():
    function = bind("neg.f32 d, a;")

    def model(x):
        for _ in range(3):
            torch._dynamo.graph_break()
            x = function(x)
        return x

    with simulated_inductor(), mock.patch("ptxasm.hosts.torch.inline_asm_elementwise", eager_op):
        assert_same(torch.compile(model)(X), -X)


def test_a_derivative_from_an_autograd_function():
    times = bind("mul.rn.f32 d, a, b;")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return times(x, x)

        @staticmethod
        def backward(context, gradient):
            return 2 * times(gradient, *context.saved_tensors)

    x = X.clone().requires_grad_()
    with simulated_inductor():
        (y := torch.compile(lambda x: Square.apply(x), fullgraph=True)(x)).backward(Y)
    assert_same((y, x.grad), (X * X, 2 * X * Y))


@pytest.mark.parametrize(
    ("case", "template", "constraints"),
    [
        ("floats", "sub.rn.f32 $0, $1, $2;", "=f,f,f"),
        ("halves", "add.rn.f16 $0, $1, $2;", "=h,h,h"),
        ("narrowing", "cvt.rn.bf16.f32 $0, $1;", "=h,f"),
        ("widening", "cvt.f64.f32 $0, $1;", "=d,f"),
        ("tied float", "{ .reg .pred p; mov.b32 $0, $1; @$3 neg.f32 $0, $2; }", "=&f,f,f,b"),
        ("fp8 pair", "cvt.rn.satfinite.e4m3x2.f32 $0, $2, $1;", "=h,f,f"),
    ],
)
def test_the_sass_is_no_longer_than_by_hand(case, template, constraints):
    text, options, arguments, expected = CASES[case]
    function, dtype = bind(text, **options), expected.dtype

    def by_hand(*tensors):
        return inline_asm_elementwise(
            *tensors, asm_str=template, constraints=constraints, dtype=dtype
        )

    with simulated_inductor() as runs:
        for model in (lambda *tensors: function(*tensors)), by_hand:
            assert_same(torch.compile(model, fullgraph=True)(*arguments), expected)
    own, other = (sass.instructions(kernel.asm["cubin"]) for kernel in runs)
    assert len(own) <= len(other), "\n".join([*own, "", *other])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("st.global.f32 [p], x;", {}, "side effects.*Triton kernel"),
        ("ld.global.nc.f32 x, [p];", {"pure": True}, "touches memory"),
        ("shfl.sync.idx.b32 d, a, 0, 31, -1;", {}, "side effects"),
        ("mov.u32 $t, %laneid; add.u32 d, a, $t;", {}, "special register"),
        ("neg.f32 d, a;", {"dtypes": "float32"}, "not a dtype"),
        ("neg.f32 d, a;", {"dtypes": torch.int32}, "takes f32, not s32"),
    ],
)
def test_what_torch_cannot_run_is_refused(text, options, message):
    with pytest.raises(PtxError, match=message):
        bind(text, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, INTS), "operand b: it takes f32, not s32"),
        ((X, Y.double()), "operand b: it takes f32, not f64"),
        ((X, X.cfloat()), "PTX has no torch.complex64"),
        ((X, "1"), "a tensor or a Python number"),
        ((X,), "b is missing"),
        ((1.0, 2.0), "must be a tensor"),
        ((X.clone().requires_grad_(), Y), "operand a: it requires grad"),
    ],
)
def test_bad_arguments(arguments, message):
    function = bind("add.f32 d, a, b;")
    with pytest.raises(PtxError, match=message):
        function(*arguments)
    with simulated_inductor(), pytest.raises(Exception, match=message):
        torch.compile(lambda *a: function(*a), fullgraph=True)(*arguments)


ADD_SQUARE = bind("mad.lo.s32 acc, x, x, acc;")


def drops(x):
    ADD_SQUARE(x, x)
    return x + 1


def keeps(x):
    _ = ADD_SQUARE(x, x)
    return ADD_SQUARE(x, x)


def test_a_dropped_update_is_refused():
    def breaks_after(x):
        y = keeps(x)
        torch._dynamo.graph_break()
        return y

    with mock.patch("ptxasm.hosts.torch.inline_asm_elementwise", eager_op):
        with pytest.raises(PtxError, match="returns a new acc"):
            drops(INTS)
        assert_same(keeps(INTS), INTS * INTS + INTS)
    with simulated_inductor():
        for model in drops, lambda x: 2 * drops(x):
            with pytest.raises(Exception, match="returns a new acc"):
                torch.compile(model)(INTS)
        for model in keeps, breaks_after:
            assert_same(torch.compile(model)(INTS), INTS * INTS + INTS)


def test_signature_and_snippet():
    function = bind("sub.f32 d, a, b;", parameters="b a")
    assert list(inspect.signature(function).parameters) == ["b", "a"]
    assert function.snippet.results == ("d",)
