"""Right and wrong addresses in the kernels of numba-cuda and numba-cuda-mlir.

A case sees `NAMES` and `device_functions`, and `fetch` as `fetch_jitted` and `fetch_overloaded`.
"""

from collections import namedtuple

import numpy as np

from ptxasm import asm, idioms
from ptxasm.descriptors import MatrixDescriptor, SharedDescriptor
from ptxasm.hosts.numba import address_of, bind
from ptxasm.ops import mbarrier, tcgen05, tma, wgmma

load_global, store_shared = bind("ld.global.u32 x, [a];"), bind("st.shared.u32 [a], x;")
load_four = bind("ld.shared.v4.u32 {x...}, [a];")


def device_functions(jit):
    @jit
    def fetch(array):
        return load_global(array)

    @jit
    def fetch_second(*arrays):
        return fetch(array=arrays[1][4:])

    @jit
    def stage(base, index, size=64):
        return base + index * size

    @jit
    def padding(array):
        return -address_of(array, "shared") % 16 // 4

    return {"fetch": fetch, "fetch_second": fetch_second, "stage": stage, "padding": padding}


def tile(swizzle, **options):
    return MatrixDescriptor(leading=16, stride=1024, swizzle=swizzle, **options)


PRODUCT = wgmma.MmaAsync(n=8, dtype="f32", atype="f16", btype="f16")
NAMES = {
    "ldg": load_global, "sts": store_shared, "four": load_four,
    "ld": bind("ld.u32 x, [a];"),
    "ldl": bind("ld.local.u32 x, [a];"),
    "ldmatrix": bind("ldmatrix.sync.aligned.m8n8.x1.b16 {x}, [a];"),
    "four_further": bind("ld.shared.v4.u32 {x...}, [a+8];"),
    "as_u64": bind(asm("ld.global.u32 x, [a];", types={"a": "u64"})),
    "init": bind(mbarrier.Init()),
    "init_generic": bind("mbarrier.init.b64 [a], 1;"),
    "mapa": bind("mapa.shared::cluster.u32 d, a, rank;"),
    "cvta": bind("cvta.shared.u64 d, a;"),
    "to_cluster": bind("st.shared::cluster.u32 [a], x;"),
    "tensor_load": bind(tma.Load(dim=2)),
    "free": bind(tcgen05.Dealloc(cta_group=1)),
    "describe": bind(tile(128).asm()),
    "describe_32": bind(tile(32).asm()),
    "describe_plain": bind(tile(0).asm()),
    "describe_offset": bind(tile(128, base_offset=1).asm()),
    "describe_tcgen05": bind(SharedDescriptor(leading=16, stride=1024, swizzle=128).asm()),
    "multiply": bind(idioms.wgmma_group(PRODUCT, tile(128), tile(128))),
    "to_shared": bind(idioms.store_accumulators(64, "bf16", swizzle=128)),
    "Pair": namedtuple("Pair", "first second"), "TABLE": np.arange(4, dtype=np.uint32),
}  # fmt: skip
SHARED, GLOBAL = "address_of(s, 'shared')", "address_of(u, 'global')"
BARS = "bars = cuda.shared.array(4, np.uint64); "
PLAIN = "t = cuda.shared.array((64, 64), np.uint32); "
ALIGNED = "t = cuda.shared.array((64, 64), np.uint32, alignment=1024); "
TO_128 = "s = cuda.shared.array(256, np.uint32, alignment=128); "
IS_SHARED = "takes a global address, but this one is in shared"
IS_GLOBAL = "takes a shared::cta address, but this one is in global"
ELEMENT = r"value of an array's element.*a\[i:\]"
FLOATS = "t = cuda.shared.array(64, np.float32); a = address_of(t, 'shared')\n"

WRONG = [
    (f"u[0] = ldmatrix({SHARED})", "generic address, which 32 bits cannot hold"),
    (f"u[0] = ld({SHARED} + 4 * i)", r"address_of\(array, 'generic'\)"),
    (f"u[0] = ldg(4 * i + {SHARED})", IS_SHARED),
    (f"u[0] = as_u64({SHARED})", IS_SHARED),
    (f"sts({GLOBAL}, 1)", IS_GLOBAL),
    (f"sts(np.uint32({GLOBAL} + 4 * i - 8), 1)", IS_GLOBAL),
    (f"sts(({GLOBAL} ^ i << 4) & ~15, 1)", IS_GLOBAL),
    (f"sts(stage({GLOBAL}, i), 1)", IS_GLOBAL),
    ("sts(address_of(s, 'generic') + 4, 1)", "this integer is a generic one"),
    (f"a = {SHARED}\nfor k in range(i):\n  u[k] = ldg(a)\n  a += 4", IS_SHARED),
    (f"for a in range({SHARED}, {SHARED} + 64, 4): u[0] = ldg(a)", IS_SHARED),
    ("sts(mapa(s, 1) + 4, 1)", "this one is in shared::cluster"),
    (f"sts(cvta({SHARED}), 1)", "this integer is a generic one"),
    ("u[0] = ldg(u[1])", "32 bits cannot hold"),
    ("u[0] = ld(u[1] + 4 * i)", "32 bits cannot hold"),
    (f"u[0] = ldg(np.uint32({GLOBAL}))", "32 bits cannot hold"),
    (BARS + "init(bars[1], 1)", ELEMENT),
    (BARS + "bars[0] = 0; init(bars[0] + 8 * i, 1)", ELEMENT),
    (BARS + "init_generic(bars[i])", ELEMENT),
    (BARS + "\nfor bar in bars: init(bar, 1)", ELEMENT),
    ("sts(s[i], 1)", ELEMENT),
    ("u[0] = fetch(s)", IS_SHARED),
    ("u[0] = fetch(u) + fetch(s[i:])", IS_SHARED),
    ("u[0] = fetch_second(u, s)", IS_SHARED),
    ("u[0] = fetch_jitted(s)", IS_SHARED),
    ("u[0] = fetch_overloaded(s)", IS_SHARED),
    ("u[0] = fetch(TABLE)", "is in const"),
    ("both = u, s; u[0] = ldg(both[1])", IS_SHARED),
    ("a, b = (u, s)[::-1]; u[0] = ldg(a[2:])", IS_SHARED),
    ("u[0] = ldg(Pair(u, s).second)", IS_SHARED),
    ("sts(*(u, 1))", IS_GLOBAL),
    ("u[0] = ldl((u, s)[1])", "takes a local address, but this one is in shared"),
    ("u[0] = ldg(s.view(np.int32))", IS_SHARED),
    (PLAIN + "tensor_load(t, u, (0, 0), s)", "alignment=128"),
    (PLAIN + "u[0] = four(t[i])[0]", "alignment=16"),
    (PLAIN + "u[0] = four(stage(address_of(t, 'shared'), i))[0]", "alignment=16"),
    ("init(cuda.shared.array(8, np.uint8), 1)", "alignment=8"),
    ("tensor_load(s[4:], u, (0, 0), s)", "16 bytes past a multiple of 128"),
    (ALIGNED + "u[0] = four(t[i, 2:])[0]", "8 bytes past a multiple of 16"),
    (f"u[0] = four({SHARED} + 16 * i + 4)[0]", "4 bytes past a multiple of 16"),
    ("u[0] = four_further(s)[0]", "8 bytes past a multiple of 16"),
    (TO_128 + "l[0] = describe(s)", "alignment=1024"),
    (TO_128 + "l[0] = describe_32(s)", "alignment=256"),
    (TO_128 + "l[0] = describe_tcgen05(s)", "alignment=1024"),
    (PLAIN + "l[0] = describe_plain(t)", "alignment=16"),
    (ALIGNED + "l[0] = describe(t[1])", "256 bytes past a multiple of 1024"),
    (
        ALIGNED + TO_128 + "f[0] = multiply(zeros(4), t, s, True)[0]",
        "operand b: .*alignment=1024",
    ),
    (TO_128 + "to_shared(s, zeros(32))", "alignment=1024"),
]
RIGHT = [
    "u[0] = ldg(l[i]) + ld(l[i] + 8) + ldg(np.uint64(u[0]) << 32 | u[1])",
    BARS + "bars[i] = l[i]; u[0] = ldg(bars[0]) + ld(bars[1])",
    f"s[i] = {SHARED} + 4 * i; sts(s[3], 1)",
    f"sts({SHARED} + u[i], 1); sts(u[0] + {SHARED}, 2); u[0] = ldg({GLOBAL} + l[0])",
    f"u[0] = ld({GLOBAL} + 4 * i) + ldg(address_of(u, 'generic')) + ld(cvta({SHARED}))",
    f"to_cluster(mapa(s, 1) + 4 * i, 1); to_cluster({SHARED} & 0xFEFFFFFF, 1)",
    "sts(address_of(s, 'shared::cluster'), 1)",
    f"sts(address_of(s, 'generic') - address_of(s[4:], 'generic') + {SHARED}, 1)",
    f"a = 0\nif i: a = {SHARED}\nfor k in range(i):\n  u[k] = four(a)[0]\n  a += 16",
    "u[0] = fetch(u) + fetch_second(s, u) + fetch_jitted(u) + fetch_overloaded(u)",
    "both = u, s; sts(both[1], ldg(both[0])); sts(both[i], 1)",
    ALIGNED + "u[0] = four(t[i, 4:])[0] + four(t[i, i:])[0] + four_further(s[2:])[0]",
    "u[0] = four(s[-4:])[0] + four(s[::2][2:])[0] + four(s.view(np.uint8)[16:])[0]",
    PLAIN + "u[0] = four(address_of(t, 'shared') + 15 & ~15)[0] + four(t[0, padding(t):])[0]",
    PLAIN + "a = address_of(t, 'shared'); l[0] = describe((a + 1023) // 1024 * 1024)",
    "u[0] = four(cuda.shared.array(0, np.uint8))[0]",
    ALIGNED + TO_128 + "l[0] = describe(t[4, 8:]) + describe(t[i]) + describe_offset(s)",
]
#: After `FLOATS`, each loads floats as plain bits.
TYPED = [
    "f[0] = load(a)",
    "f[0] = load((4 * i + a - 4 ^ 16) & ~3)",
    "u[0] = stage(np.uint32(a), i); f[0] = load(stage(a, i))",
    "for k in range(i):\n  f[k] = load(a)\n  a += 4",
    "f[0] = load((a, a)[i]) + load((a, i)[0])",
    "b, c = a, a + 4; f[0] = load(b) + load(c)",
    "for b in (a, a): f[b] = load(b)",
    "f[0] = load(a if i else a + 4)",
    "a = address_of(f, 'generic')\nfor k in range(i):\n  f[k] = anywhere(a)\n  a += 4",
]
