"""Formats against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from ptxasm.sim.formats import FORMATS, decode, encode, join, pack, split, unpack

PEERS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn,
}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def codes_and_values(name):
    codes = np.arange(1 << FORMATS[name].bits).astype(f"u{np.dtype(PEERS[name]).itemsize}")
    return codes, codes.view(PEERS[name]).astype(np.float64)


@pytest.mark.parametrize("name", PEERS)
def test_every_code_is_decoded_and_comes_back(name):
    codes, values = codes_and_values(name)
    np.testing.assert_array_equal(decode(codes, name), values)
    numbers = ~np.isnan(values)
    for rnd in ("rn", "rna", "rz", "rm", "rp"):
        np.testing.assert_array_equal(encode(values, name, rnd)[numbers], codes[numbers])


@pytest.mark.parametrize("name", PEERS)
def test_rounding_between_every_two_neighbours(name):
    codes, values = codes_and_values(name)
    values = values[np.isfinite(values) & ~np.signbit(values)]
    low, high = values[:-1], values[1:]
    even = np.where(codes[: len(low)] % 2, high, low) if name != "ue8m0" else high
    middle = (low + high) / 2
    points = np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)
    expected = {"rn": (low, even, high), "rna": (low, high, high), "rz": [low] * 3}
    for sign in (1, -1) if FORMATS[name].is_signed else (1,):
        directed = {"rp": [high if sign > 0 else low] * 3, "rm": [low if sign > 0 else high] * 3}
        for rnd, results in (expected | directed).items():
            for point, result in zip(points, results, strict=True):
                rounded = decode(encode(sign * point, name, rnd), name)
                np.testing.assert_array_equal(rounded, sign * result, rnd)


@pytest.mark.parametrize(
    ("name", "rnd", "satfinite", "codes"),
    [
        ("f16", "rn", False, [0x7C00, 0xFC00, 0x7C00, 0x7FFF]),
        ("f16", "rp", False, [0x7C00, 0xFBFF, 0x7C00, 0x7FFF]),
        ("bf16", "rz", False, [0x7F7F, 0xFF7F, 0x7F80, 0x7FFF]),
        ("e5m2", "rn", True, [0x7B, 0xFB, 0x7B, 0x7F]),
        ("e4m3", "rn", False, [0x7F, 0xFF, 0x7F, 0x7F]),
        ("e4m3", "rn", True, [0x7E, 0xFE, 0x7E, 0x7F]),
        ("e2m1", "rn", True, [0x7, 0xF, 0x7, 0x7]),
        ("ue8m0", "rp", True, [0xFE, 0xFE, 0xFE, 0xFF]),
        ("s2f6", "rn", True, [0x7F, 0x80, 0x7F, 0x7F]),
    ],
)
def test_past_the_largest_number(name, rnd, satfinite, codes):
    values = np.array([1e300, -1e300, np.inf, -np.nan])
    assert encode(values, name, rnd, satfinite=satfinite).tolist() == codes


def test_lanes_start_at_the_lowest():
    word = np.array([0x87654321], np.uint32)
    assert split(word, 4).tolist() == [[1, 2, 3, 4, 5, 6, 7, 8]]
    assert split(word, 16).tolist() == [[0x4321, 0x8765]]
    for width in (1, 2, 4, 8, 16, 32):
        assert join(split(word, width), width).tolist() == [0x87654321]
    assert unpack(np.array([0xF2], np.uint8), "e2m1x2").tolist() == [[1, -6]]
    assert pack(np.array([[1.0, -2.0]]), "f16x2").tolist() == [0xC0003C00]
    assert decode(np.array([0x3F803FFF], np.uint32), "tf32").tolist() == [1 + 2**-10]
