"""Print every figure that needs no GPU, as Markdown tables."""

import subprocess
import sys

# Each in a process of its own, since TVM and the hosts each bring an LLVM.
for name in sys.argv[1:] or ("versus_peers", "other_paths", "hosts", "simulator"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
    print(flush=True)
