"""The manual's reason where the catalogue refuses what ptxas takes.

Most refusals carry their own, as `Refusal.manual`. The patterns here are for the rest, and match
the start of `statement @ target version`.
"""

import re

from tools.certify.cases import Case

#: Legal statements that ptxas also takes on other targets, or in older versions.
_NARROWER_NEEDS = {
    r"ld.*\.unified": ".unified needs sm_90 and PTX 8.0.",
    r"(multimem\.)?cp\S*\.(weak|relaxed)": "An ordered bulk copy has listed targets.",
    r"fabric\S*cache_hint.* 9\.3$": "Cache hints on fabric came with PTX 9.4.",
    r"fabric\.try_pullred.* @ sm_12[01]f ": "Of sm_12x only a targets are listed.",
    r"fence\S*\.(acquire|release)\S* ?; @ sm_7[02] ": "A one-way fence needs sm_90.",
    r"nanosleep.* 6\.2$": "nanosleep came with PTX 6.3.",
    r"mma\S*kind::f8f6f4.* @ sm_100a 8\.6$": "The .kind of mma came with PTX 8.7.",
}
#: Refusals that `check` reports as errors, though ptxas takes some of what they cover.
_REFUSED = {
    r"ld\.volatile.*\.unified": "The syntax has .unified only on a weak load.",
    r"mov\.b128 .*\{\w+\}": "A .b128 is made of two or four elements.",
    r"sust\.p\S*\.(wb|cg|cs|wt)\b": "The syntax of sust.p has no cache operator.",
    r"mma\S*\.[su]4\.\S*\.(and|xor)\b": "Only the single-bit syntax of mma has a bit operation.",
    r"wmma\.(load\.[ab]\S*\.f64|load\.c|store)": "The syntax of wmma lists each shape's types.",
}


def reason_for(case: Case, target: str, version: str) -> str:
    question = f"{case.text} @ {target} {version}"
    table = _NARROWER_NEEDS if case.needs else _REFUSED
    return next((why for pattern, why in table.items() if re.match(pattern, question)), case.manual)
