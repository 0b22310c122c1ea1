"""Where the catalogue refuses what ptxas takes, and the manual's reason for it.

Each pattern is searched in `statement @ target version -- the catalogue's refusal or needs`.
"""

import re

REASONS = {
    r"^set\.(lo|ls|hi|hs)\..* result takes \.lt": "A half result has only the float comparisons.",
    r"^fma\.r[zmp]\S*\.bf16(x2)? .* not \.bf16": "A bfloat fma rounds to nearest.",
    r"^fma\.rn\.oob\.sat\S*\.f16.* neither": "Of the clamps, fma.oob has only .relu.",
    r"^rcp\.r[nzmp]\.ftz\.f64 ": "A rounded rcp has .ftz only for .f32.",
    r"^(add|sub)\S*f16x2\.f32x2\.f32x2 .* exactly \.rz": "A narrowing sum states its .rz.",
    r"^(ld|st)\S*\.v8\..* is for 32-bit types$": "ld and st have .v8 only for 32-bit types.",
    r"^ld\.volatile.*\.unified": "The syntax has .unified only on a weak load.",
    r"^ld.*\.unified.* -- needs sm_90": ".unified needs sm_90 and PTX 8.0.",
    r"^(mapa|getctarank)\.u32 ": "A generic address has the 64 bits of the address size.",
    r"^prefetch\S* .* priority needs \.global$": "That syntax of prefetch states .global.",
    r"^multimem\.cp\S*\.(weak|relaxed).* -- needs sm_(90a|100f)": "Their targets are listed.",
    r"^fabric\S*cache_hint.* 9\.3 -- needs": "Cache hints on fabric came with PTX 9.4.",
    r"^fabric\.try_pullred.* @ sm_12[01]f .* needs sm_100f": "Of sm_12x only a targets are listed.",
    r"^fabric\.try_pullred.* needs \.acc::f16$": "The syntax sums 8-bit floats only in .f16.",
    r"^cvt\S*\.pzo\.b?f16\.f32 .*\.satfinite and \.pzo": ".pzo has only .rn and .rz, and no .ftz.",
    r"formatted store has no cache operator$": "The syntax of sust.p has no cache operator.",
    r"^cp\S*\.sync_restrict::shared": "NVIDIA's headers restrict that wait only to a proxy.",
    r"too often$": "No syntax repeats a qualifier.",
    r"takes \w+_ptr, but": "An address is an integer of the space's width.",
    r"the float \S+ (is not|does not)": "A constant has the type of its operand.",
    r"it takes -?\d.*, not -?\d+$": "The manual gives the operand's range.",
    r"^fence\S+ ?; @ sm_7[02] .* needs sm_90": "Fences that only acquire or release need sm_90.",
    r"^nanosleep.* 6\.2 -- needs": "nanosleep came with PTX 6.3.",
    r"^cp\S*\.(weak|relaxed).* -- needs sm_(90a|100f)": "An ordered bulk copy has listed targets.",
    r"^applypriority.* is for 2 dimensions$": "A gather takes four rows of a matrix.",
    r"only \.b1, needs \.xor": "Only the single-bit syntax of mma has a bit operation.",
    r"^mma\S*m16n8k16\S*kind::f8f6f4": "The one dense shape of .kind::f8f6f4 is .m16n8k32.",
    r"wmma\.\S+: [ABCD] of \.m\w+ is ": "The syntax of wmma lists the types of each shape.",
    r"^mma\S*kind::f8f6f4.* @ sm_100a 8\.6 ": "The .kind of mma came with PTX 8.7.",
}


def reason_for(disagreement: str) -> str | None:
    return next((why for pattern, why in REASONS.items() if re.search(pattern, disagreement)), None)
