"""`Rendered` tells what each constraint passes."""

import json
import pickle

import attrs
import pytest

import ptxasm
from ptxasm.dialects import DIALECTS

MIXED = "@p add.f32 acc[1], acc[0], v[2]; mov.b128 wide, w; cvt.s8.s32 byte, n;"


def described(registers):
    return [(r.operand, r.index, r.type.name, r.carrier.name, r.half, r.tie) for r in registers]


def test_vectors_carriers_halves_and_ties():
    rendered = ptxasm.asm(MIXED).render("libnvvm")
    assert described(rendered.output_registers) == [
        ("acc", 0, "f32", "f32", None, None),
        ("acc", 1, "f32", "f32", None, None),
        ("wide", None, "b128", "b64", "lo", None),
        ("wide", None, "b128", "b64", "hi", None),
        ("byte", None, "s8", "b16", None, None),
    ]
    assert described(rendered.input_registers) == [
        ("v", 2, "f32", "f32", None, None),
        ("w", None, "b128", "b64", "lo", None),
        ("w", None, "b128", "b64", "hi", None),
        ("n", None, "s32", "s32", None, None),
        ("p", None, "pred", "b32", None, None),
        ("acc", 0, "f32", "f32", None, 0),
        ("acc", 1, "f32", "f32", None, 1),
    ]


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "ptx"])
def test_each_register_agrees_with_its_constraint(dialect):
    rendered = ptxasm.asm(MIXED).render(dialect)
    registers = rendered.output_registers + rendered.input_registers
    letters = [r.carrier.letter if r.tie is None else str(r.tie) for r in registers]
    assert letters == [constraint.lstrip("=+&") for constraint in rendered.constraints.split(",")]


def test_reading_them_changes_nothing():
    rendered = ptxasm.asm(MIXED).render()
    copy = pickle.loads(pickle.dumps(rendered))
    fields = json.loads(json.dumps(rendered.as_dict()))
    assert fields["input_registers"][0] == {
        "operand": "v", "index": 2, "type": "f32", "carrier": "f32", "half": None, "tie": None,
    }  # fmt: skip
    assert copy == rendered and copy.as_dict() == rendered.as_dict()
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        rendered.input_registers[0].index = 0
