"""Whatever comes in, a snippet that assembles or a `PtxError` comes out."""

import os
import subprocess
import sys

import pytest

from ptxasm import Builder, asm, u32
from ptxasm.errors import LimitError
from tools.fuzz import fuzz


@pytest.mark.parametrize(
    "text",
    [
        ".reg .b32 t<2000000000>;",
        "{" * 200_000,
        "mov.u32 d, " + "9" * 100_000,
        "mov.u32 d, " + "(" * 100_000,
        "mov.u32 d, " + "-" * 100_000 + "1",
        "mov.u32 d, " + "1 ? 1 : " * 1000 + "1",
        "mov.b64 d, {" + "a, " * 5000 + "a}",
        "mov.u32 d, v[99999999]",
        "add" + " .s32" * 1000,
        "trap;" * 40_000,
        " " * 3_000_000,
        "bra L100; L0: exit;" + "".join(f"L{i + 1}: bra L{i};" for i in range(100)),
    ],
    ids=lambda text: text[:20],
)
def test_text_past_a_limit_is_refused(text):
    with pytest.raises(LimitError, match=r"\d"):
        asm(text)


def test_declarations_past_a_limit_are_refused():
    with pytest.raises(LimitError, match="at most 1024"):
        Builder().input("v", u32, 10**100)
    with pytest.raises(LimitError, match="at most 1024"):
        asm("mov.u32 d, v[0]", types={"v": "u32[999999999]"})
    b = Builder()
    with pytest.raises(LimitError, match="at most 32768"):
        [b.temp(f"v{i}", u32, 1024) for i in range(33)]


def test_a_long_block_within_the_limits_is_taken():
    text = "".join(f"@p{i} {{ add.u32 $t{i}, x, {i}; add.u32 x, x, $t{i}; }}" for i in range(3000))
    assert len(asm(text).parameters) == 3001


def test_mutated_text_is_refused_or_assembles():
    outcome = fuzz(count=6000, seed=1)
    assert outcome.failures == []
    assert 300 < outcome.accepted < 5000


def test_output_does_not_depend_on_the_hash_seed():
    script = "from tools.fuzz import fuzz; print(fuzz(600, 2, assemble=False).digest)"
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(digests) == 1
