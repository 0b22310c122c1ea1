"""The catalogue: one module for each family of instructions, imported on first use."""

from __future__ import annotations

import functools
from importlib import import_module

from ptxasm.model.op import Op

#: Each family with the first words of its opcodes.
FAMILIES = {
    "address": "cvta getctarank isspacep mapa",
    "atomic": "atom red",
    "barrier": "bar barrier",
    "bits": "bfe bfi bfind bmsk brev clz fns popc prmt szext",
    "bulk": "cp",
    "cache": "applypriority createpolicy discard prefetch prefetchu",
    "carry": "add addc mad madc sub subc",
    "compare": "selp set setp slct",
    "control": "bra brkpt exit nanosleep pmevent setmaxnreg trap",
    "cvt": "cvt",
    "fabric": "fabric",
    "fabric_tensor": "fabric",
    "floating": "abs add copysign div fma mad max min mul neg sub testp",
    "functions": "cos ex2 lg2 rcp rsqrt sin sqrt tanh",
    "integer": "abs add clmad div dp2a dp4a mad mad24 max min mul mul24 neg rem sad sub",
    "load": "ld ldu",
    "logic": "and cnot lop3 not or shf shl shr xor",
    "matrix": "ldmatrix movmatrix stmatrix",
    "cp_async": "cp",
    "fence": "fence membar",
    "launch": "clusterlaunchcontrol griddepcontrol",
    "mbarrier": "mbarrier",
    "mixed": "add fma mul sub",
    "mma": "mma",
    "mov": "mov",
    "multimem": "multimem",
    "sparse": "spcompress spdecompress",
    "store": "st",
    "surface": "suld suq sured sust",
    "tcgen05": "tcgen05",
    "tensormap": "tensormap",
    "texture": "istypep tex tld4 txq",
    "tma": "applypriority cp",
    "video": (
        "vabsdiff vadd vmad vmax vmin vset vshl vshr vsub "
        "vabsdiff2 vadd2 vavrg2 vmax2 vmin2 vset2 vsub2 "
        "vabsdiff4 vadd4 vavrg4 vmax4 vmin4 vset4 vsub4"
    ),
    "warp": "activemask elect match redux shfl vote",
    "wgmma": "wgmma",
    "wmma": "wmma",
}

FAMILIES_OF: dict[str, list[str]] = {}
for _family, _roots in FAMILIES.items():
    for _root in _roots.split():
        FAMILIES_OF.setdefault(_root, []).append(_family)


@functools.cache
def classes_in(family: str) -> tuple[type[Op], ...]:
    """The instructions that a family declares, in the order of its file."""
    module = import_module(f"{__name__}.{family}")
    classes = (c for c in vars(module).values() if isinstance(c, type) and "declaration" in vars(c))
    return tuple(cls for cls in classes if vars(cls)["declaration"].family == family)


@functools.cache
def classes_of(root: str) -> tuple[type[Op], ...]:
    """The instructions whose opcode starts with the word `root`."""
    classes = (cls for family in FAMILIES_OF[root] for cls in classes_in(family))
    return tuple(cls for cls in classes if cls.declaration.head.partition(".")[0] == root)


def all_classes() -> list[type[Op]]:
    """Every instruction. This imports the whole catalogue."""
    return [cls for family in FAMILIES for cls in classes_in(family)]
