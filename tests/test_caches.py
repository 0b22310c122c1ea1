"""What is remembered never shows: with warm caches all comes out as with empty ones."""

import gc
import random
from functools import cache

import pytest

import ptxasm
from ptxasm import PtxError
from ptxasm.boundary import binding
from ptxasm.boundary.elements import F32, PREDICATE, Element, Held, Host, integer
from ptxasm.cache import Cache
from ptxasm.flow.block import Block

#: Few, so that many snippets have one shape. `{k}` and `{o}` are a constant and an offset.
LINES = (
    "add.s32 {w}, {r}, {k};",
    "mov.b32 {w}, {r};",
    "and.b32 {w}, {r}, {k};",
    "selp.b32 {w}, {r}, {r}, q;",
    "@q mov.b32 {w}, {k};",
    "ld.global.b32 {w}, [p+{o}];",
    "st.global.b32 [p+{o}], {r};",
    "bar.sync 1, {k};",
    "elect.sync _|$e, -1; @$e bar.warp.sync {k};",
    "again: add.s32 {w}, {r}, {k}; @q bra again;",
)
CONSTANTS = ("0", "1", "32", "64", "-1", "0xffff0000", "1.0", "%clock", "%laneid", "a")
HOSTS = (Host("f32"), Host("f32", widens=True, predicates=False), Host("f32", signless=True))
SIGNED = integer(32, signed=True)
WORDS = (0, -0.0, 0.0, 1, 1.0, -1, *(Held(None, e) for e in (F32, SIGNED, integer(32))))
ADDRESSES = [Held(None, Element("global_ptr", 64, element)) for element in (F32, SIGNED, None)]
ARGUMENTS = {"p": ADDRESSES, "q": (0, 1, Held(None, PREDICATE))}


def text_of(shape, rng):
    class Fields(dict):
        def __missing__(self, field):
            if field in "ko":
                return rng.choice(CONSTANTS if field == "k" else (0, 2, 4))
            return names[shape.randrange(2 if field == "w" else 4)]

    names = rng.choice(["deab", "deab", "edba"])
    return " ".join(shape.choice(LINES).format_map(Fields()) for _ in range(shape.randint(1, 3)))


def planned(snippet, rng):
    stated = dict.fromkeys(snippet.results[: rng.random() < 0.2], rng.choice([F32, SIGNED]))
    arguments = {p.name: [rng.choice(ARGUMENTS.get(p, WORDS))] for p in snippet.parameters}
    bound = binding.Binding(snippet, rng.choice(HOSTS), stated)
    plan = bound.plan(arguments, guarded=rng.random() < 0.2)
    lowering = plan.lowering
    flags = lowering.side_effects, lowering.convergent
    return lowering.template, lowering.constraints, flags, plan.inputs, plan.outputs


def outcome(seed):
    """All that can be seen of a snippet and of a call. Neighbouring seeds differ in details."""
    rng, seen = random.Random(seed // 3), []
    text = text_of(random.Random(seed // 24), rng)
    try:
        snippet = ptxasm.asm(text, undefined=rng.choice([(), (), (), "d"]))
        if rng.random() < 0.3:
            snippet = ptxasm.asm(text, parameters=snippet.parameters[::-1])
        seen += repr(snippet), snippet.needs
        seen += [snippet.render(dialect).as_dict() for dialect in ptxasm.DIALECTS]
        seen.append(planned(snippet, random.Random(seed)))
    except PtxError as error:
        seen.append(repr(error))
    return text, seen


def empty_caches():
    for own in all_caches():
        own.clear()


@cache
def all_caches():
    return [item for item in gc.get_objects() if type(item) is Cache]


def check_warm_against_empty(seeds):
    empty_caches()
    for seed, warm in [(seed, outcome(seed)) for seed in seeds]:
        empty_caches()
        assert warm == outcome(seed)


def test_warm_caches_give_what_empty_ones_give():
    check_warm_against_empty(range(2400))


def _share_traits(patch):
    real = Block.with_steps

    def with_steps(self, steps, names):
        block = real(self, steps, names)
        block.traits = self.traits
        return block

    patch.setattr(Block, "with_steps", with_steps)


def _share_plans(patch):
    patch.setattr(binding, "_key", len)


@pytest.mark.parametrize("sabotage", [_share_traits, _share_plans])
def test_the_property_notices_what_is_wrongly_shared(sabotage, monkeypatch):
    sabotage(monkeypatch)
    try:
        with pytest.raises(AssertionError):
            check_warm_against_empty(range(600))
    finally:
        empty_caches()
