"""Where the catalogue refuses what ptxas takes, and the manual's reason for it.

Each pattern is searched in `statement @ target version -- the catalogue's refusal or needs`.
"""

import re

REASONS = {
    r"too often$": "No syntax repeats a qualifier.",
    r"takes \w+_ptr, but": "An address is an integer of the space's width.",
    r"the float \S+ (is not|does not)": "A constant has the type of its operand.",
    r"it takes -?\d.*, not -?\d+$": "The manual gives the operand's range.",
}


def reason_for(disagreement: str) -> str | None:
    return next((why for pattern, why in REASONS.items() if re.search(pattern, disagreement)), None)
