"""Running an example as its reader would."""

import os
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]


def run_here(name, *arguments):
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def printed_ptx(name, capsys, *arguments):
    run_here(name, "--ptx", *arguments)
    return capsys.readouterr().out


def output_on(device, name, *arguments):
    """What the example prints. On a GPU it has its own process, so that a deadlock can be ended."""
    if device.is_simulated:
        with redirect_stdout(StringIO()) as output:
            run_here(name, "--simulate", *arguments)
        return output.getvalue()
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
