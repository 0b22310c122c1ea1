"""What the `idesc` of a product says of its kind. ptxas does not look into it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptxasm.errors import listed
from ptxasm.model import Refusal, Rules
from ptxasm.ops._copies import SM107


class Kind(NamedTuple):
    #: The code of each type of A and B.
    inputs: Mapping[str, int]
    #: The types of D, or for a block-scaled kind those of the scales.
    others: Sequence[str]
    #: The code of each dense K. The first is the usual one, and a sparse K is twice as long.
    depths: Mapping[int, int]
    #: Whether a sparse product can have a `sparsity_selector` other than 0.
    has_selector: bool = False


_NARROW = {"e4m3": 0, "e5m2": 1, "e2m3": 3, "e3m2": 4, "e2m1": 5}
# The 4-bit kinds have the high bit of K's code in bit 3, and the low one in bit 31.
_FP4_DEPTHS = {64: 0, 96: 1 << 28, 128: 1}
UNSCALED = {
    "tf32": Kind({"tf32": 2}, ("f32",), {8: 0}, has_selector=True),
    "f16": Kind({"f16": 0, "bf16": 1}, ("f16", "f32"), {16: 0}, has_selector=True),
    "f8f6f4": Kind(_NARROW, ("f16", "f32"), {32: 0, 64: 1}),
    "i8": Kind({"u8": 0, "s8": 1}, ("s32",), {32: 0}),
    "ti16": Kind({"s1z4m11": 3}, ("s32",), {16: 0}, has_selector=True),
}
SCALED = {
    "mxf8f6f4": Kind(_NARROW, ("ue8m0",), {32: 0, 64: 1}),
    "mxf4": Kind({"e2m1": 1}, ("ue8m0",), _FP4_DEPTHS),
    "mxf4nvf4": Kind({"e2m1": 1}, ("ue4m3", "ue8m0", "ue5m3"), _FP4_DEPTHS),
}
DTYPES = {"f16": 0, "f32": 1, "s32": 2}
STYPES = {"ue4m3": 0, "ue8m0": 1, "ue5m3": 2}


def fields_of(kind: str) -> dict[str, tuple[int, int]]:
    """The first bit and the width of each field that must suit the instruction."""
    btype = 10, 2 if kind.startswith("mxf4") else 3
    shared = {"sparsity_selector": (0, 2), "sparse": (2, 1), "atype": (7, 3), "btype": btype}
    if kind in SCALED:
        scales = {"scale_b_id": (4, 2), "stype": (23, 2), "scale_a_id": (29, 2)}
        return shared | scales | {"m": (27, 2)}
    return shared | {"dtype": (4, 2), "reserved": (23, 1), "m": (24, 5)}


def idesc_rules(idesc: int, kind: str, cta_group: int, sparse: bool, block: int | None) -> Rules:
    """Whether a constant can be meant for a product with one scale to `block` elements, or none.

    Two kinds can share a code, as f16 and e4m3 do, so not every mix-up shows.
    """
    found = {name: idesc >> at & (1 << width) - 1 for name, (at, width) in fields_of(kind).items()}
    types = (SCALED if block else UNSCALED)[kind]
    other, codes = ("stype", STYPES) if block else ("dtype", DTYPES)
    maker = "BlockScaleDescriptor" if block else "InstructionDescriptor"
    advice = f"make it with ptxasm.descriptors.{maker}(kind={kind!r}, ...)"
    allowed = {"atype": types.inputs, "btype": types.inputs}
    allowed[other] = {name: codes[name] for name in types.others}
    for field, choices in allowed.items():
        if found[field] not in choices.values():
            yield Refusal(f"the {field} of idesc is not {listed(choices)}", advice)
    if kind == "f16" and found["dtype"] == DTYPES["f16"] and (found["atype"] or found["btype"]):
        yield Refusal("idesc sums bf16 in f16, which no product does", advice)
    if found.get("reserved"):
        yield Refusal("idesc is that of a product with scales", advice)
    # The scales of a row start at a multiple of their number, unless K is 96, which sets bit 31.
    if block and kind.startswith("mxf4") and not idesc >> 31 & 1:
        starts = range(0, 4, 64 // block)
        for field in "scale_a_id", "scale_b_id":
            if found[field] not in starts:
                yield Refusal(f"here the {field} of idesc is {listed(starts)}", advice)
    if found["sparse"] != sparse:
        yield Refusal(
            f"idesc is that of a {'dense' if sparse else 'sparse'} product", f"give sparse={sparse}"
        )
    if sparse and found["sparsity_selector"] and not types.has_selector:
        yield f"the sparsity_selector of idesc is 0 for .kind::{kind}"
    if (rows := found["m"] * (128 if block else 16)) > 128 * cta_group:
        yield Refusal(f"idesc has m={rows}, which .cta_group::{cta_group} lacks", advice)
    if block == 32 and found["stype"] == STYPES["ue4m3"]:
        yield "an idesc of ue4m3 scales without .block16", SM107
    if found.get("stype") == STYPES["ue5m3"]:
        yield "an idesc of ue5m3 scales", SM107
