"""Tensor maps, launches and ptxas's notes for Numba kernels."""

from __future__ import annotations

import gc
import subprocess
import sys
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
from llvmlite import ir
from numba import cuda, float32, types, uint8
from numba.cuda.extending import intrinsic

from ptxasm.errors import PtxError
from ptxasm.hosts.numba.runtime.launch import configure
from ptxasm.hosts.numba.runtime.notes import kernel_report, ptx_report
from ptxasm.hosts.numba.runtime.tensor_maps import tensor_map
from ptxasm.types import f32
from tests.devices import Gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")


def raw_asm(text: str) -> Any:
    """`text` with three arrays' generic addresses. It bypasses the builder, to test these alone."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = [
            builder.ptrtoint(context.make_array(kind)(context, builder, arg).data, ir.IntType(64))
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.asm(function, text, "l,l,l,~{memory}", addresses, side_effect=True)
        return context.get_dummy_value()

    return intrinsic(lambda typing, a, b, c: (types.void(a, b, c), lower))


def described(shape: tuple[int, ...] = (64, 64), **interface: object) -> object:
    """Something that describes itself as a device array, with no memory behind it."""
    defaults = {"shape": shape, "typestr": "<f2", "data": (0x1000, False), "version": 3}
    return SimpleNamespace(__cuda_array_interface__=defaults | interface)


@pytest.mark.parametrize(
    ("array", "box", "options", "message"),
    [
        ([[0.0] * 8] * 8, (8, 8), {}, "list has no __cuda_array_interface__"),
        (described(()), (), {}, "1 to 5 axes"),
        (described((8,) * 6), (8,) * 6, {}, "1 to 5 axes"),
        (described((0, 8)), (8, 8), {}, r"shape is \(0, 8\)"),
        (described((2**32 + 8,)), (8,), {}, r"1 to 2\*\*32"),
        (described(typestr="<V2"), (8, 8), {}, 'dtype="bf16"'),
        (described(typestr="<c8"), (8, 8), {}, "no PTX name"),
        (described(), (8, 8), {"dtype": "bfloat16"}, "dtype must be .*'bf16'"),
        (described(), (8, 8), {"dtype": f32}, "32 bits, but the array's elements have 16"),
        (described(), (8,), {}, "each of the array's 2 axes"),
        (described(), 8, {}, "each of the array's 2 axes"),
        (described(), (257, 8), {}, "from 1 to 256"),
        (described(), (0, 8), {}, "from 1 to 256"),
        (described(), (8.0, 8), {}, "an integer"),
        (described(), (8, 4), {}, "multiple of 8 elements"),
        (described(), (8, 128), {"swizzle": 128}, "at most 64 elements"),
        (described(), (8, 8), {"swizzle": "128B"}, "swizzle must be None, 32, 64 or 128"),
        (described(), (8, 8), {"l2_promotion": [32]}, "l2_promotion must be"),
        (described(), (8, 8), {"fill": 1}, "fill must be"),
        (described(typestr="<i4"), (8, 8), {"fill": "nan"}, "needs elements of type f16"),
        (described(data=(0x1008, False)), (8, 8), {}, "starts at 0x1008"),
        (described(strides=(2, 128)), (8, 8), {}, "map its transpose"),
        (described((64, 60)), (8, 8), {}, "axis 0 is 120 bytes.*pad the rows"),
        (described((64, 61), strides=(128, 2)), (8, 8), {}, "would overwrite.*loads_only=True"),
        (described(strides=(-128, 2)), (8, 8), {}, "axis 0 is -128 bytes"),
    ],
)
def test_tensor_map_refuses(array: object, box: Any, options: Any, message: str) -> None:
    with pytest.raises(PtxError, match=message):
        tensor_map(array, box, **options)


def reverse(values: Any) -> None:
    shared = cuda.shared.array(0, float32)
    for i in range(cuda.threadIdx.x, len(values), cuda.blockDim.x):
        shared[i] = values[i]
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, len(values), cuda.blockDim.x):
        values[i] = shared[len(values) - 1 - i]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": reverse}, "@cuda.jit kernel, not a function"),
        ({"grid": 0}, "grid must be"),
        ({"block": (1, 1, 1, 1)}, "block must be"),
        ({"cluster": 2.0}, "cluster must be"),
        ({"cluster": 3}, "multiple of cluster"),
        ({"cluster": (2, 2)}, "multiple of cluster"),
        ({"cluster": 16}, "at most 8 blocks"),
        ({"shared_bytes": -1}, "shared_bytes must be"),
        ({"kernel": cuda.jit(debug=True, opt=False)(reverse), "cluster": 2}, "debug=True"),
    ],
)
def test_configure_refuses(options: dict[str, Any], message: str) -> None:
    defaults: dict[str, Any] = {"kernel": cuda.jit(reverse), "grid": 16, "block": 32}
    with pytest.raises(PtxError, match=message):
        configure(**defaults | options)


@pytest.mark.parametrize("argument", [np.zeros(4), (1, np.zeros(4)), cuda.In(np.zeros(4))])
def test_a_prepared_launch_refuses_host_arrays(argument: object) -> None:
    with pytest.raises(PtxError, match="to_device"):
        configure(cuda.jit(reverse), 1, 32).prepare(argument)


shrink = raw_asm("setmaxnreg.dec.sync.aligned.u32 40;")


def shrinking(values: Any) -> None:
    shrink(values, values, values)
    values[0] = 1


def hopper_ptx(function: Any, **options: Any) -> str:
    return str(cuda.compile_ptx(function, (float32[::1],), cc=(9, 0, "a"), **options)[0])


def module(**kernels: str) -> str:
    entries = (f".visible .entry {name}(.param .u64 p) {body}" for name, body in kernels.items())
    return "\n".join([".version 8.0", ".target sm_90a", ".address_size 64", *entries])


def test_a_clean_kernel_has_no_notes() -> None:
    report = ptx_report(hopper_ptx(reverse))
    assert report.notes == ()
    assert report.registers > 0
    assert (report.stack, report.spill_stores, report.spill_loads) == (0, 0, 0)
    assert report.cubin.startswith(b"\x7fELF")


def test_an_ignored_setmaxnreg_is_noted() -> None:
    (note,) = ptx_report(hopper_ptx(shrinking)).notes
    assert note.startswith("(C7508)")
    assert ptx_report(hopper_ptx(shrinking, launch_bounds=(384, 1))).notes == ()


def test_figures_belong_to_the_named_kernel() -> None:
    loads = "".join(f"ld.volatile.shared.u32 r{i}, [s+{4 * i}];" for i in range(100))
    stores = "".join(f"st.volatile.shared.u32 [s], r{i};" for i in range(100))
    ptx = module(
        idle="{ ret; }",
        spilling=f".maxnreg 32 {{ .shared .b32 s[100]; .reg .b32 r<100>; {loads} {stores} }}",
    )
    idle, spilling = ptx_report(ptx, entry="idle"), ptx_report(ptx, entry="spilling")
    assert (idle.shared, idle.stack, idle.spill_stores, idle.spill_loads) == (0, 0, 0, 0)
    assert (spilling.shared, spilling.registers) == (400, 32)
    assert min(spilling.stack, spilling.spill_stores, spilling.spill_loads) > 0


@pytest.mark.parametrize(
    ("ptx", "message"),
    [
        ("ret;", r"\.target line"),
        ((module(), None), r"\.target line"),
        (module(), "no kernel"),
        (module(a="{ ret; }", b="{ ret; }"), "one of the kernels: a, b"),
        (module(a="{ ret.never; }"), "ptxas refused(.|\n)*line 4"),
    ],
)
def test_ptx_report_refuses(ptx: Any, message: str) -> None:
    with pytest.raises(PtxError, match=message):
        ptx_report(ptx)


def test_kernel_report_needs_a_compiled_kernel() -> None:
    with pytest.raises(PtxError, match=r"@cuda\.jit kernel"):
        kernel_report(reverse)
    with pytest.raises(PtxError, match="pass its arguments"):
        kernel_report(cuda.jit(reverse))


@pytest.mark.skipif(np.__version__.startswith("1."), reason="Numba needs it there")
def test_kernels_compile_under_a_numpy_without_row_stack() -> None:
    script = (
        "import numpy; vars(numpy).pop('row_stack', None)\n"
        "from numba import cuda; import ptxasm.hosts.numba\n"
        "print(cuda.compile_ptx(lambda: None, (), cc=(9, 0))[0])"
    )
    assert ".entry" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.fixture
def hopper(device: Any) -> None:
    device.require("sm_90+")


def load_box(device: Any, mapped: Any, corner: tuple[int, ...], dtype: Any) -> Any:
    """The box at `corner`, in the array's axis order, as one TMA load leaves it."""
    load = raw_asm(f"""{{
        .reg .pred done;
        .reg .b64 tile, bar;
        cvta.to.shared.u64 tile, $1;
        cvta.to.shared.u64 bar, $2;
        fence.proxy.tensormap::generic.acquire.sys [$0], 128;
        mbarrier.init.shared.b64 [bar], 1;
        fence.proxy.async;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], {mapped.box_bytes};
        cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes
            [tile], [$0, {{{", ".join(map(str, reversed(corner)))}}}], [bar];
        again: mbarrier.try_wait.parity.shared.b64 done, [bar], 0;
        @!done bra again;
    }}""")

    def copy(source: Any, out: Any) -> None:
        tile = cuda.shared.array(4096, uint8, alignment=1024)
        load(source, tile, cuda.shared.array(1, types.uint64, alignment=8))
        for i in range(len(out)):
            out[i] = tile[i]

    out = np.zeros(mapped.box_bytes, np.uint8)
    device.numba(copy)[1, 1](mapped, out)
    return out.view(dtype).reshape(mapped.box)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("shape", "box", "corner", "element", "dtype"),
    [
        ((100,), (16,), (32,), np.float64, None),
        ((40, 64), (8, 32), (3, 16), np.uint16, "bf16"),
        ((10, 12), (8, 8), (5, 8), np.float32, None),  # over both edges
        ((1, 5), (2, 16), (0, 0), np.int8, None),  # the odd stride is never used
        ((5, 6, 16), (2, 3, 8), (1, 2, 4), np.int32, None),
    ],
)
def test_a_load_reads_the_box(
    device: Any, shape: Any, box: Any, corner: Any, element: Any, dtype: Any
) -> None:
    host = np.random.default_rng(0).integers(1, 128, shape).astype(element)
    mapped = tensor_map(device.array(host), box, dtype=dtype, loads_only=True)
    padded = np.pad(host, [(0, size) for size in box])
    expected = padded[tuple(slice(at, at + size) for at, size in zip(corner, box, strict=True))]
    np.testing.assert_array_equal(load_box(device, mapped, corner, element), expected)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_swizzle_permutes_16_byte_units(device: Any, swizzle: Any) -> None:
    host = np.arange(16 * swizzle // 4, dtype=np.int32).reshape(16, -1)
    mapped = tensor_map(device.array(host), host.shape, swizzle=swizzle)
    unit = np.arange(host.nbytes // 16)
    expected = host.reshape(-1, 4)[unit ^ (unit // 8 % (swizzle // 16))]
    np.testing.assert_array_equal(
        load_box(device, mapped, (0, 0), np.int32).reshape(-1, 4), expected
    )


@pytest.mark.usefixtures("hopper")
def test_a_map_of_a_slice_ends_at_the_slice_and_keeps_it_alive(device: Any) -> None:
    host = np.arange(64, dtype=np.float32).reshape(4, 16)
    view = device.array(host)[:, 4:9]
    mapped, reference = tensor_map(view, (4, 8), fill="nan", loads_only=True), weakref.ref(view)
    del view
    gc.collect()
    assert reference() is not None
    box = load_box(device, mapped, (0, 0), np.float32)
    np.testing.assert_array_equal(box[:, :5], host[:, 4:9])
    assert np.isnan(box[:, 5:]).all()


def test_all_of_shared_memory_and_no_more(device: Any) -> None:
    limit = device.shared_bytes
    kernel = device.numba(reverse)
    for size in (limit, 1024, 50 * 1024, limit):
        host = np.arange(size // 4, dtype=np.float32)
        values = device.array(host)
        configure(kernel, 1, 128, shared_bytes=size)(values)
        np.testing.assert_array_equal(device.fetch(values), host[::-1])
    if not device.is_simulated:
        with pytest.raises(PtxError, match=f"room for {limit}"):
            configure(kernel, 1, 128, shared_bytes=limit + 1)(values)


store_rank = raw_asm("{ .reg .b32 r; mov.u32 r, %cluster_ctarank; st.u32 [$0], r; }")


def ranks(out: Any) -> None:
    mine = out[cuda.blockIdx.y, cuda.blockIdx.x :]
    store_rank(mine, mine, mine)


@pytest.mark.usefixtures("hopper")
def test_cluster_shapes(device: Any) -> None:
    kernel = device.numba(ranks)
    y, x = np.indices((2, 8))
    cases: list[Any] = [(2, x % 2), ((4, 2), x % 4 + 4 * y), (None, 0 * x)]
    for cluster, expected in cases:
        out = np.full((2, 8), -1, np.int32)  # a host array, which must be copied back
        configure(kernel, (8, 2), 1, cluster=cluster, shared_bytes=65536)(out)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.gpu
def test_a_cluster_is_launched_on_its_stream() -> None:
    Gpu().require("sm_90+")
    stream = cuda.stream()
    out = cuda.to_device(np.full((1, 2), -1, np.int32), stream)
    configure(cuda.jit(ranks), 2, 1, cluster=2, stream=stream)(out)
    stream.synchronize()
    assert out.copy_to_host().tolist() == [[0, 1]]


def test_a_prepared_launch_repeats_and_keeps_its_arguments_alive(device: Any) -> None:
    host = np.arange(16384, dtype=np.float32)
    values = device.array(host)
    run = configure(device.numba(reverse), 1, 128, shared_bytes=host.nbytes).prepare(values)
    reference = weakref.ref(values)
    del values
    gc.collect()
    for expected in host[::-1], host:
        run()
        np.testing.assert_array_equal(device.fetch(reference()), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("lto", [True, False])
def test_kernel_report_describes_the_loaded_kernel(lto: bool) -> None:
    Gpu().require("sm_90+")
    kernel = cuda.jit(shrinking, lto=lto)
    report = kernel_report(kernel, cuda.device_array(1, np.float32))
    assert [report.registers] == list(kernel.get_regs_per_thread().values())
    assert any("setmaxnreg" in note for note in report.notes)
    assert kernel_report(kernel).notes == report.notes
