"""Whatever is given to a public argument, the call works or raises a `PtxError`."""

import enum
import fractions

import numpy as np
import pytest

import ptxasm
from ptxasm import Builder, PtxError, asm, from_intrinsic, symbol
from ptxasm.ops import floating, load, mbarrier, mov, tma

HUGE = 10**5000
SHUFFLE = "llvm.nvvm.shfl.sync.down.i32"


class Word(str, enum.Enum):
    x = "x"


JUNK = {
    "longdouble": np.longdouble(1.5),
    "clongdouble": np.clongdouble(1),
    "the class int": int,
    "the class float32": np.float32,
    "the class int32": np.int32,
    "the class ndarray": np.ndarray,
    "an op class": mov.Mov,
    "an op": mbarrier.Init(),
    "a type": ptxasm.u32,
    "an array": np.arange(3),
    "an array of one": np.array([1]),
    "an empty array": np.array([]),
    "an array of words": np.array(["llvm", "u32"]),
    "an array of one word": np.array(["llvm"]),
    "a scalar array of a word": np.array("llvm"),
    "a scalar array of a class": np.array(int),
    "huge": HUGE,
    "minus huge": -HUGE,
    "huge in a list": [HUGE],
    "huge in a tuple": (HUGE, HUGE),
    "huge as a key": {HUGE: HUGE},
    "huge as a fraction": fractions.Fraction(HUGE, 3),
    "a huge range": range(HUGE),
    "a huge slice": slice(HUGE),
    "a slice of arrays": slice(np.arange(2), None, np.arange(2)),
    "many digits": "9" * 5000,
    "nan": float("nan"),
    "complex": 1j,
    "bytes": b"x",
    "empty": "",
    "a surrogate": "\ud800",
    "an enum": Word.x,
    "none": None,
    "true": True,
    "ellipsis": ...,
    "an object": object(),
    "a function": len,
    "a set": {1},
    "a dict": {"a": []},
    "lists": [[], [1]],
    "a symbol": symbol("s"),
    "a sink": ptxasm.sink,
    "a value": Builder().input("other", "u32"),
    "a vector": Builder().input("other", "u32", 2),
}


class Scene:
    """A builder with some values, and a snippet."""

    def __init__(self):
        self.b = b = Builder()
        self.d, self.p = b.output("d", "u32"), b.input("p", "global_ptr")
        self.f, self.v = b.output("f", "f32"), b.input("v", "u32", 2)
        self.q = b.output("q", "pred")
        self.add = asm("add.u32 d, a, 1;")


def guarded(builder, condition):
    with builder.guard(condition):
        builder.emit("trap;")


CALLS = [
    "Builder(x)", "Builder(None, x)", "Builder('sm_80', x)",
    "b.input(x, 'u32')", "b.input('n', x)", "b.temp('n', 'u32', x)", "b.label(x)",
    "b.emit(x)", "b.emit('trap;', x)", "b.emit(MOV(d, 1), x)", "guarded(b, x)",
    "b.keep(x)", "b.place(x)", "b.branch(x)", "b.branch(b.label('l'), x)",
    "b.emit(MOV(d, x))", "b.emit(MOV(x, 1))", "b.emit(MOV(d, a=x))", "b.emit(MOV(d, [x]))",
    "b.emit(mov.Mov(type='pred')(q, x))", "b.emit(floating.Abs(type='f32')(f, x))",
    "b.emit(load.Ld(type='u32')(d, x))", "b.emit(load.Ld(type='u32')(d, p + x))",
    "b.emit(MOV(d, symbol('s') + x))", "p - x", "v[x]",
    "b.emit(add(d, x))", "b.emit(add(x, 1))", "b.emit(add(d, a=[x]))",
    "b.emit(asm('ld.global.u32 d, [a+4];')(d, x))", "b.emit(asm('@g trap;')(x))",
    "add.render(x)", "add.lower(x)", "add.supports(x)", "add.supports('sm_80', x)",
    "add.require(x)", "add.require(None, x)", "add.needs.ptx_for(x)", "add.needs.met_by(x, x)",
    "add.specialize(x)", "add.specialize({'a': x})", "add.specialize({key: 1})",
    "asm(x)", "asm(ADD, types=x)", "asm(ADD, types={'a': x})", "asm(ADD, types={key: 'u32'})",
    "asm(ADD, constants=x)", "asm(ADD, constants={'a': x})", "asm(ADD, constants={key: 1})",
    "asm('add.u32 d, a, n + 1;', constants={'n': x})", "asm('ld.u32 d, [a];', constants={'a': x})",
    "asm('ld.u32 d, [a + n];', constants={'n': x})", "asm('@g trap;', constants={'g': x})",
    "asm(ADD, target=x)", "asm(ADD, ptx=x)",
    "tma.Load(x)", "tma.Load(dim=x)", "tma.Load(dim=2, multicast=x)", "mov.Mov(type=x)",
    "MOV.supports(x)", "MOV.supports('sm_80', x)",
    "MOV.asm(guard=x)", "MOV.asm(using=x)", "MOV.asm(using=[x])", "MOV.asm(types=x)",
    "MOV.asm(types={'a': x})", "MOV.asm(constants=x)", "MOV.asm(constants={'a': x})",
    "MOV.asm(target=x)", "MOV.asm(ptx=x)",
    "symbol(x)", "ptxasm.Type(x, 32, 'int')", "ptxasm.Type('t', x, 'int')",
    "ptxasm.Type('t', 32, x)",
    "from_intrinsic(x)", "from_intrinsic(SHUFFLE, x)", "from_intrinsic(SHUFFLE, {'a': x})",
    "from_intrinsic(SHUFFLE, {key: 1})", "from_intrinsic('llvm.nvvm.vote.sync', {'mode': x})",
    "mbarrier.Init().intrinsic.tagged_code(x)",
]  # fmt: skip
NAMES = {
    "ptxasm": ptxasm, "Builder": Builder, "asm": asm, "from_intrinsic": from_intrinsic,
    "symbol": symbol, "floating": floating, "load": load, "mbarrier": mbarrier, "mov": mov,
    "tma": tma, "guarded": guarded, "SHUFFLE": SHUFFLE, "MOV": mov.Mov(type="u32"),
    "ADD": "add.u32 d, a, 1;",
}  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_junk_raises_only_ptx_errors(call):
    escaped = {}
    for name, junk in JUNK.items():
        key = junk if type(junk).__hash__ and not isinstance(junk, slice) else None
        try:
            eval(call, {**NAMES, **vars(Scene()), "x": junk, "key": key})
        except PtxError as error:
            assert len(str(error)) < 1000, name
        except Exception as error:
            escaped[name] = f"{type(error).__name__}: {error}"[:60]
    assert not escaped, escaped


@pytest.mark.parametrize("name", ["longdouble", "the class int32", "an array", "huge"])
def test_what_no_register_can_hold_is_refused(name):
    for text in "mov.f64 d, a;", "mov.b64 d, a;", "ld.u32 d, [a];":
        with pytest.raises(PtxError):
            asm(text, constants={"a": JUNK[name]})
        with pytest.raises(PtxError):
            asm(text).specialize({"a": JUNK[name]})
