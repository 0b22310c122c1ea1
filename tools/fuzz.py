"""Fuzz the text parser: `python -m tools.fuzz [COUNT [SEED]]`.

Mutated PTX must raise `PtxError`, or render in every dialect and pass ptxas.
"""

from __future__ import annotations

import hashlib
import random
import re
import sys
import traceback
from collections import defaultdict
from typing import NamedTuple

import ptxasm
from ptxasm.dialects.ptx import registers
from ptxasm.model import Effect
from ptxasm.model.search import representatives
from ptxasm.ops import all_classes
from tools.ptxas import objections, ptxas_for

_SEEDS = [
    "@p { .reg .b32 t<4>; add.cc.u32 t0, a, 1; addc.u32 t1, b, (1<<4) | 3; mov.b64 d, {t0, t1}; }",
    "L: mbarrier.try_wait.parity.shared.b64 $p, [bar+8], 0; @!$p bra L; // wait\n",
    "setp.lt.and.f32 p|q, x, 0f3F800000, !r; selp.f64 d, 1.5, -2e3, p; /**/ mov.u32 n, %tid.x;",
    "ld.global.v4.f32 {v...}, [p+-16]; add.f32 s, v[0], v[3]; st.shared.v2.f32 [q], {s, 0.0};",
    "elect.sync _|$e, 0xffffffff; @$e cp.async.bulk.commit_group; cvt.u8.u32 c, w; .keep w;",
    "{ .reg .pred %p1; setp.ne.b32 %p1, k, WARP_SZ - 1; @%p1 bra E; mov.b128 z, {l, 7}; E: }",
    ".reg .v2 .u32 v, w<2>; ld.v2.u32 v, [p]; mov.b64 w1, q; add.u32 d, v.x, w1.g; mov.b64 e, v;",
    "vmad.s32.s32.u32 m, -a.h1, b.b2, c; vadd4.u32.u32.u32 d.b31, m.b0123, b, c;",
    "tex.a1d.v4.f32.f32 {t, _, _, _}|p, [h, {1, x}], {-2}; atom.add.v2.f32 _, [g], {t, x};",
]
_NOISE = [
    *"{}[]();,:|!@+-*/%&=<>?~._$\"'\\\n\0é", "...", "::", "//", "/*", "*/", ".reg", ".keep",
    ".unchecked", ".b8", ".pred", "0", "-1", "1e999", "0x", "08", "1.0", "0d7FF8000000000001",
    "18446744073709551615", "4294967296", "%clock", "WARP_SZ", "__t0", "int", "k", "&table",
    ".v2", ".x", ".w", ".b0", ".h10", "(pure)",
]  # fmt: skip
_NUMBERS = (0, 1, -1, 16, True, 0.5, 1 << 40, float("nan"))
_TYPES = ["pred", "b8", "u16", "b32", "f32", "b64", "b128", "imm", "label", "shared_ptr", "f32[4]"]


class Outcome(NamedTuple):
    accepted: int
    failures: list[str]
    #: Of every rendering and message.
    digest: str


def _corpus() -> list[list[str]]:
    ops = (next(representatives(cls)) for cls in all_classes())
    alone = [
        op for op in ops if Effect.READS_CARRY not in op.effects and op.declaration.head != "bra"
    ]
    texts = [op.asm().render("ptx").code for op in alone]
    return [re.findall(r"\.?[\w$%]+(?:::\w+)*|\s+|.", text) for text in texts + _SEEDS * 40]


def _mutated(corpus: list[list[str]], rng: random.Random) -> tuple[str, dict[str, object]]:
    tokens = [token for _ in range(rng.choice((1, 1, 2))) for token in rng.choice(corpus)]
    for _ in range(rng.choice((0, 1, 1, 1, 2, 4))):
        at = rng.randrange(len(tokens) + 1)
        source = rng.choice((_NOISE, tokens, tokens, rng.choice(corpus))) or _NOISE
        tokens[at : at + rng.choice((0, 1, 1))] = [rng.choice(source)] * rng.choice((0, 1, 1))
    names = [token for token in tokens if token.isidentifier()] or ["x"]
    options = rng.choice([
        {}, {}, {"types": {rng.choice(names): rng.choice(_TYPES)}},
        {"constants": {rng.choice(names): rng.choice(_NUMBERS)}},
    ])  # fmt: skip
    return "".join(tokens), options


def _statement(snippet: ptxasm.Asm) -> str:
    """The snippet on one line, with its operands declared."""
    lowering = snippet.lower("ptx")
    ports, names = lowering.outputs + lowering.inputs, registers(lowering, snippet.names)
    declared = (
        f".reg .{port.type.register} {name};" for port, name in zip(ports, names, strict=True)
    )
    return " ".join(["{", *declared, snippet.render("ptx").code.replace("\n", " "), "}"])


def fuzz(count: int, seed: int, *, assemble: bool = True) -> Outcome:
    rng, corpus, digest = random.Random(seed), _corpus(), hashlib.sha256()
    failures, accepted = [], 0
    statements: dict[str, dict[str, str]] = defaultdict(dict)
    for _ in range(count):
        text, options = _mutated(corpus, rng)
        try:
            snippet = ptxasm.asm(text, **options)
            digest.update("".join(snippet.render(d).code for d in ptxasm.DIALECTS).encode())
        except ptxasm.PtxError as error:
            digest.update(str(error).encode())
            continue
        except Exception:
            failures.append(f"{text!r} {options}\n{traceback.format_exc(-2)}")
            continue
        accepted += 1
        # What these mean depends on the rest of the module.
        is_open = (
            ".unchecked" in text
            or "&" in text
            or any(o.type is ptxasm.imm for o in snippet.operands)
        )
        if assemble and not is_open:
            target = next(
                t for t in ("sm_90a", "sm_100a", *snippet.targets[::-1]) if snippet.supports(t)
            )
            statements[target][_statement(snippet)] = f"{text!r} {options}"
    for target, origins in statements.items():
        found = objections(list(origins), target, ptxas_for(target)[1])
        failures += [
            f"{o}\n{s}\n{why}" for (s, o), why in zip(origins.items(), found, strict=True) if why
        ]
    return Outcome(accepted, failures, digest.hexdigest())


if __name__ == "__main__":
    count, seed = (*map(int, sys.argv[1:]), *(100_000, 0)[len(sys.argv) - 1 :])
    outcome = fuzz(count, seed)
    print(*outcome.failures[:20], sep="\n\n")
    print(f"{count} texts, {outcome.accepted} accepted, {len(outcome.failures)} failures")
    sys.exit(bool(outcome.failures))
