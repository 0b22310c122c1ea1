"""Collectives of a warp, against a loop over its lanes."""

import functools
import operator

import numpy as np
import pytest

from ptxasm.ops import warp
from ptxasm.sim import Hazard, evaluate

#: Two whole warps and part of a third.
COUNT = 76
LANES = np.arange(COUNT) % 32
GROUPS = {"whole": LANES * 0, "halves": LANES // 16, "scattered": LANES * LANES % 3}


def mask_of(threads):
    return sum(1 << thread % 32 for thread in threads)


@pytest.fixture(params=GROUPS)
def teams(request):
    """Each thread's membermask, and the threads that it meets."""
    group = GROUPS[request.param]
    masks = [mask_of(np.flatnonzero(group[:32] == own).tolist()) for own in group]
    keys = [(thread // 32, own) for thread, own in enumerate(group)]
    return np.array(masks), [[t for t in range(COUNT) if keys[t] == key] for key in keys]


@pytest.mark.parametrize("width", [32, 8])
@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shuffle_is_that_of_cuda(mode, width, teams):
    masks, peers = teams
    b = np.random.default_rng(0).integers(0, width, COUNT)
    c = 32 - width << 8 | 31 * (mode != "up")
    d, p = evaluate(f"shfl.sync.{mode}.b32 d|p, a, b, c, m;", np.arange(COUNT), b + 32, c, masks)
    for thread, step in enumerate(b.tolist()):
        start = thread // width * width
        source = {"up": thread - step, "down": thread + step, "bfly": thread ^ step}
        source = source.get(mode, start + step)
        assert p[thread] == (start <= source < start + width)
        source = source if p[thread] else thread
        assert d[thread] == (source if source in peers[thread] else -1)


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_votes(share, teams):
    masks, peers = teams
    a = np.random.default_rng(1).random(COUNT) < share
    expected = {
        "all": [all(a[team]) for team in peers],
        "any": [any(a[team]) for team in peers],
        "uni": [len(set(a[team])) == 1 for team in peers],
        "ballot": [mask_of(t for t in team if a[t]) for team in peers],
    }
    for mode, values in expected.items():
        assert evaluate(warp.Vote(mode=mode), a, masks).tolist() == values


@pytest.mark.parametrize("a", [LANES % 5 << 40, LANES // 16, LANES * 0])
def test_matches(a, teams):
    masks, peers = teams
    alike = [[t for t in team if a[t] == a[own]] for own, team in enumerate(peers)]
    assert evaluate(warp.MatchAny(type="b64"), a, masks).tolist() == list(map(mask_of, alike))
    d, p = evaluate("match.all.sync.b64 d|p, a, m;", a, masks)
    assert p.tolist() == list(map(operator.eq, alike, peers))
    assert d.tolist() == [mask_of(team) * same for team, same in zip(peers, p, strict=True)]


@pytest.mark.parametrize("op", list(warp.Redux.forms()), ids=lambda op: op.opcode)
def test_reductions(op, teams):
    masks, peers = teams
    rng = np.random.default_rng(2)
    if op.type == "f32":
        src = rng.choice([0.0, -0.0, -1.5, -2.5, 2, np.inf, -np.nan], COUNT).astype(np.float32)
        src[32:48], src[48:64], src[64:] = -np.abs(src[32:48]), [0.0, -0.0] * 8, np.nan
    else:
        src = rng.integers(0, 2**32, COUNT).astype(np.int32 if op.type == "s32" else np.uint32)
    found = evaluate(op, src, masks)
    for team, result in zip(peers, found, strict=True):
        values = [abs(x) if op.abs else x for x in src[team].tolist()]
        if op.type == "f32":
            kept = [x for x in values if x == x]
            is_nan = not kept or (op.nan and len(kept) < len(values))
            ordered = sorted(kept, key=lambda x: (x, not np.signbit(x)))
            assert repr(float(result)) == ("nan" if is_nan else repr(ordered[-(op.op == "max")]))
        else:
            combine = {"min": min, "max": max}.get(op.op) or getattr(operator, f"__{op.op}__")
            assert int(result) % 2**32 == functools.reduce(combine, values) % 2**32


def test_elect_takes_one_lane_of_each_mask(teams):
    masks, peers = teams
    d, p = evaluate("elect.sync d|p, m;", masks)
    assert d.tolist() == [team[0] % 32 for team in peers]
    assert p.tolist() == [team[0] == thread for thread, team in enumerate(peers)]


def test_activemask_has_the_lanes_of_a_branch():
    text = "mov.b32 d, 0; @p bra done; activemask.b32 d; done:"
    assert evaluate(text, np.arange(34) % 2 == 1).tolist() == [0x55555555, 0] * 16 + [1, 0]


def test_a_lane_outside_its_own_mask_is_a_hazard():
    with pytest.raises(Hazard, match=r"thread 16 .* not in its own mask"):
        evaluate("vote.sync.any.pred d, p, 0xffff;", np.ones(32, bool))
