"""No argument, option or shape aborts the process: each call compiles or raises a `PtxError`.

For more cases: python -m tests.hosts.test_triton_property FIRST_SEED COUNT
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ptxasm import PtxError
from tests.hosts.triton_generated import generated
from tools.triton_kernels import compiled

_REPORT = "outcome: "


def outcome(case):
    try:
        compiled(case.kernel(), case.types, 100, **case.options)
    except Exception as error:
        cause = error
        while cause and not isinstance(cause, PtxError):
            cause = cause.__cause__
        return "refused" if cause else f"{type(error).__name__}: {str(error)[-400:]}"
    return "compiled"


def report(first, end):
    for seed in range(first, end):
        print(_REPORT + json.dumps(outcome(generated(seed))), flush=True)


def outcomes(first, count):
    """By seed. A child process compiles, and after an abort the next one goes on."""
    found = []
    with tempfile.TemporaryDirectory() as cache:
        while len(found) < count:
            code = (
                "from tests.hosts.test_triton_property import report;"
                f"report({first + len(found)}, {first + count})"
            )
            child = subprocess.run(
                [sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True,
                env={**os.environ, "TRITON_CACHE_DIR": cache}, text=True, check=False,
            )  # fmt: skip
            lines = [line for line in child.stdout.splitlines() if line.startswith(_REPORT)]
            found += [json.loads(line.removeprefix(_REPORT)) for line in lines]
            if len(found) < count:
                found.append(f"exit status {child.returncode}: {child.stderr[-400:]}")
    return dict(enumerate(found, first))


def faults(found):
    return [
        f"seed {seed}: {generated(seed)}\n{what}"
        for seed, what in found.items()
        if what not in ("compiled", "refused")
    ]


def test_each_call_compiles_or_is_refused():
    found = outcomes(0, 400)
    assert not faults(found), "\n\n".join(faults(found))
    counts = Counter(found.values())
    assert counts["compiled"] > 130 and counts["refused"] > 70


if __name__ == "__main__":
    results = outcomes(*map(int, sys.argv[1:]))
    print(*faults(results), Counter(what[:11] for what in results.values()), sep="\n\n")
    sys.exit(bool(faults(results)))
