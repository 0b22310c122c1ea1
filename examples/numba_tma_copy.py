"""Copy a matrix tile by tile with TMA, in Numba: global to shared memory, and back out.

One thread does it all, and touches no element. A load reads zeros past the matrix's edge and a
store writes nothing there, so the edges need no code.

Run it to check it on a GPU of compute capability 9.0 or later. With --simulate it needs no GPU,
and with --ptx it prints its PTX.
"""

import argparse

import numpy as np
from numba import cuda, float32, uint8, uint64

from ptxasm import idioms
from ptxasm.hosts.numba import bind, simulate, tensor_map
from ptxasm.ops import bulk, fence, mbarrier, tma

ROWS, COLUMNS = 32, 64

elect_one, wait_phase = bind(idioms.elect_one()), bind(idioms.wait_phase())
init_barrier, expect_bytes = bind(mbarrier.Init()), bind(mbarrier.ArriveExpectTx())
acquire_map = bind(fence.ProxyTensormapAcquire(scope="sys"))
fence_async = bind(fence.ProxyAsync(space="shared::cta"))
load_tile, store_tile = bind(tma.Load(dim=2)), bind(tma.Store(dim=2))
commit_stores, wait_stores = bind(bulk.CommitGroup()), bind(bulk.WaitGroup(read=True))


def copy(source, target):
    tile = cuda.shared.array((ROWS, COLUMNS), float32, alignment=128)
    landed = cuda.shared.array(1, uint64, alignment=8)
    corner = cuda.blockIdx.x * COLUMNS, cuda.blockIdx.y * ROWS  # The innermost axis comes first.
    if elect_one():
        acquire_map(source)  # The maps are in global memory, where TMA may have cached others.
        acquire_map(target)
        init_barrier(landed, 1)
        fence_async()  # Let the copy engine see the barrier.
        expect_bytes(landed, 4 * ROWS * COLUMNS)
        load_tile(tile, source, corner, landed)
        wait_phase(landed, 0)
        store_tile(target, corner, tile)
        commit_stores()
        wait_stores(0)  # The tile must outlive the store's reading of it.


kernel = cuda.jit(copy)


def ptx():
    return cuda.compile_ptx(copy, (uint8[::1], uint8[::1]), cc=(9, 0, "a"))[0]


def check(rows, columns, simulated=False):
    # The matrices are the corners of larger ones. TMA stores whole units of 16 bytes, so the
    # number of columns is a multiple of 4.
    source, before = np.random.default_rng().random((2, rows + 1, columns + 4), np.float32)
    arrays = [x.copy() if simulated else cuda.to_device(x) for x in (source, before)]
    maps = [tensor_map(array[:rows, :columns], (ROWS, COLUMNS)) for array in arrays]
    launcher = simulate(kernel) if simulated else kernel
    launcher[(-(-columns // COLUMNS), -(-rows // ROWS)), 32](*maps)
    before[:rows, :columns] = source[:rows, :columns]
    np.testing.assert_array_equal(arrays[1] if simulated else arrays[1].copy_to_host(), before)
    print(f"{rows} x {columns} agrees with NumPy's copy, and nothing else has changed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ptx", action="store_true", help="print the PTX for sm_90a")
    parser.add_argument("--simulate", action="store_true", help="run small cases on the CPU")
    arguments = parser.parse_args()
    if arguments.ptx:
        print(ptx())
    else:
        large = (100, 300) if arguments.simulate else (1000, 3000)
        for shape in (1, 4), (ROWS, COLUMNS), (33, 68), (77, 100), large:
            check(*shape, arguments.simulate)
