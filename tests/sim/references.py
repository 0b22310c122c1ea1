"""What the pure instructions compute, one element at a time, in Python's integers and fractions.

It follows the manual, and shares no code with the simulator. Operands and results are bits.
"""

import math
import operator
import re
from fractions import Fraction

NAN, INF = math.nan, math.inf
#: Bits of exponent and of mantissa, and the largest number if the format has no infinity.
FLOATS = {
    "f64": (11, 52, None), "f32": (8, 23, None), "tf32": (8, 10, None), "f16": (5, 10, None),
    "bf16": (8, 7, None), "e5m2": (5, 2, None), "e4m3": (4, 3, 448), "e3m2": (3, 2, 28),
    "e2m3": (2, 3, 7.5), "e2m1": (2, 1, 6), "ue8m0": (8, 0, 2**127), "ue5m3": (5, 3, 114688),
}  # fmt: skip


def shape(type):
    """The format of a lane, how many there are, and how far apart."""
    lane, padded, count = re.fullmatch(r"(.+?)(p4)?(?:x(\d))?", type).groups()
    if lane in FLOATS or lane == "s2f6":
        width = {"f64": 64, "f32": 32, "tf32": 32, "f16": 16, "bf16": 16, "e2m1": 4}.get(lane, 8)
    else:
        width = 1 if lane == "pred" else int(lane[1:])
    return lane, int(count or 1), 8 if padded else width


def number(bits, lane):
    if lane == "s2f6":
        return number(bits, "s8") / 64
    if lane not in FLOATS:
        bits %= 2 ** (width := int(lane[1:]))
        return bits - 2**width if lane[0] == "s" and bits >> width - 1 else bits
    e, m, largest = FLOATS[lane]
    bits >>= 13 * (lane == "tf32")
    sign = -1 if lane[0] != "u" and bits >> e + m & 1 else 1
    exponent, fraction, bias = (bits >> m) % 2**e, bits % 2**m, 2 ** (e - 1) - 1
    if not largest and exponent == 2**e - 1:
        return math.copysign(NAN if fraction else INF, sign)
    if exponent or not m:
        value = math.ldexp(2**m + fraction, exponent - bias - m)
    else:
        value = math.ldexp(fraction, 1 - bias - m)
    return NAN if largest and value > largest else sign * value


def numbers(bits, type, ftz=False):
    lane, count, width = shape(type)
    values = [number(bits >> width * index, lane) for index in range(count)]
    return [flush(value, lane) for value in values] if ftz else values


def flush(value, lane):
    return value * 0 if abs(value) < 2.0 ** (2 - 2 ** (FLOATS[lane][0] - 1)) else value


def is_negative(value):
    return value < 0 or (isinstance(value, float) and math.copysign(1, value) < 0)


def whole(value, rnd):
    if rnd == "rna":
        return math.trunc(value + Fraction(1 if value > 0 else -1, 2))
    return {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[rnd](value)


def rounded(value, lane, op, rnd=None, random=0, ftz=None):
    """An exact value as the float that `op` gives for it."""
    rnd = rnd or {"approx": None}.get(rnd := getattr(op, "rnd", None), rnd) or "rn"
    has = lambda flag: getattr(op, flag, False)  # noqa: E731
    if lane == "s2f6":
        value = 2 if value != value else max(0 if has("relu") else -2, min(value, 2))
        return min(whole(Fraction(value) * 64, rnd), 127) / 64
    e, m, finite = FLOATS[lane]
    top = 2 ** (e - 1) - 1
    largest = finite or (2 - Fraction(1, 2**m)) * 2**top
    if value != value:
        return 0.0 if has("sat") else float(largest) if e + m < 6 else NAN
    sign = -1 if is_negative(value) and lane[0] != "u" else 1
    size = max(abs(value), Fraction(1, 2**127)) if lane == "ue8m0" else abs(value)
    if 0 < size < INF:
        size = Fraction(size)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= Fraction(2) ** exponent > size
        unit = Fraction(2) ** (max(exponent, bool(m) - top) - m)
        steps = math.floor(size / unit + random) if rnd == "rs" else whole(sign * size / unit, rnd)
        size = abs(steps) * unit
        if size > largest:
            size = largest if rnd in ("rz", "rm" if sign > 0 else "rp") else INF
    if size == INF:
        is_capped = has("satfinite") or (rnd == "rs" and e + m < 8)
        size = largest if is_capped else NAN if finite else INF
    result = sign * float(size)
    result = flush(result, lane) if (has("ftz") if ftz is None else ftz) else result
    if ((has("relu") or has("sat")) and result <= 0) or (has("pzo") and result == 0):
        return 0.0
    return min(result, 1.0) if has("sat") else result


def fma(a, b, c, op):
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    signs = is_negative(a) != is_negative(b), is_negative(c)
    zero = -0.0 if (any if op.rnd == "rm" else all)(signs) else 0.0
    return Fraction(a) * Fraction(b) + Fraction(c) or zero


def times(a, b):
    return Fraction(a) * Fraction(b) if 0 < abs(a) < INF and 0 < abs(b) < INF else a * b


def over(a, b):
    if b == 0:
        return a * math.copysign(INF, b)
    return Fraction(a) / Fraction(b) if 0 < abs(a) < INF and abs(b) < INF else a / b


def sqrt(a):
    if not 0 < a < INF:
        return NAN if a < 0 else a
    square = int(Fraction(a) * 4**700)
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), 2**701)


def extreme(op, name, *values):
    sign = -1 if op.xorsign and is_negative(values[0]) != is_negative(values[1]) else 1
    kept = [abs(value) if op.abs else value for value in values if value == value]
    if not kept or (op.nan and len(kept) < len(values)):
        return NAN
    return sign * {"Min": min, "Max": max}[name](kept, key=lambda v: (v, not is_negative(v)))


def float_arithmetic(op, name, *operands):
    types = [slot.type.name for slot in op.slots]
    ftz, name = getattr(op, "ftz", False), name.removesuffix("X4")
    lanes = [numbers(x, type, ftz) for x, type in zip(operands, types[1:], strict=False)]
    lane = shape(types[0])[0]
    if name == "Testp":
        a, is_tiny = lanes[0][0], flush(lanes[0][0], shape(types[1])[0]) != lanes[0][0]
        kind = "nan" if a != a else "inf" if math.isinf(a) else "sub" if is_tiny else "normal"
        return kind in {
            "finite": "sub normal", "infinite": "inf", "number": "inf sub normal",
            "notanumber": "nan", "normal": "normal", "subnormal": "sub",
        }[op.op]  # fmt: skip
    if name == "Mul" and {types[1], types[2]} == {"f16x2", "bf16x2"}:
        lanes[1] = [rounded(x, lane, None) for x in lanes[1]]
    if name == "Div" and op.rnd == "approx" and abs(lanes[1][0]) > 2**126:
        lanes[1][0] *= INF
    function = {
        "Add": lambda a, b: fma(a, 1, b, op),
        "Sub": lambda a, b: fma(a, 1, -b, op),
        "Mul": times,
        **dict.fromkeys(("Fma", "Mad"), lambda a, b, c: fma(a, b, c, op)),
        **dict.fromkeys(("Div", "DivFull"), over),
        **dict.fromkeys(("Min", "Max"), lambda *values: extreme(op, name, *values)),
        "Abs": abs,
        "Neg": operator.neg,
        "Copysign": lambda a, b: math.copysign(b, a),
        "Rcp": lambda a: over(1, a),
        "Sqrt": sqrt,
        "Rsqrt": lambda a: over(1, math.sqrt(a)) if a >= 0 else NAN,
        "Sin": lambda a: math.sin(a) if abs(a) < INF else NAN,
        "Cos": lambda a: math.cos(a) if abs(a) < INF else NAN,
        "Sin2pi": lambda a: math.sin(math.tau * math.fmod(a, 1)) if abs(a) < INF else NAN,
        "Cos2pi": lambda a: math.cos(math.tau * math.fmod(a, 1)) if abs(a) < INF else NAN,
        "Lg2": lambda a: math.log2(a) if a > 0 else -INF if a == 0 else NAN,
        "Ex2": lambda a: INF if a > 1000 else 2.0**a,
        "Tanh": math.tanh,
    }[name]
    if lane == "f64" and ftz:
        value = float(function(flush(number(operands[0] >> 32 << 32, lane), lane)))
        mantissa, exponent = math.frexp(value)
        return [flush(math.ldexp(round(mantissa * 2**21), exponent - 21), lane)
                if 0 < abs(value) < INF else value]  # fmt: skip
    results = [rounded(function(*row), lane, op) for row in zip(*lanes, strict=True)]
    for index in range(len(results)) if getattr(op, "oob", False) else ():
        if any(x >> 16 * index & 0xFFFF == 0x7FF7 for x in operands):
            results[index] = 0.0
    return results


def clamp(value, type):
    size = 2 ** int(type[1:])
    low = -size // 2 if type[0] == "s" else 0
    return max(low, min(value, low + size - 1))


def joined(lanes, width):
    return sum(lane % 2**width << width * index for index, lane in enumerate(lanes))


def backwards(value, width):
    return int(f"{value:0{width}b}"[::-1], 2)


def convert(op, name, *operands):
    if name == "Pack":
        hi, lo, *c = operands
        lanes = [clamp(number(x, "s32"), op.convert_type) for x in (lo, hi)]
        return joined(lanes, width := int(op.convert_type[1:])) | sum(c) << 2 * width
    lane = shape(op.dtype)[0]
    if name == "Quad":
        sources, bits = operands
        if lane == "e2m1":
            bits = bits & 0xFF0000FF | (bits & 0xFF00) << 8 | bits >> 8 & 0xFF00
        random = [r for half in numbers(bits, "u16x2") for r in (half, backwards(half, 16))]
        pairs = zip(sources[::-1], random, strict=True)
        return [rounded(number(x, "f32"), lane, op, "rs", Fraction(r, 2**16)) for x, r in pairs]
    if name == "Cvt":
        (value,), rnd = numbers(operands[0], op.atype, op.ftz and op.atype == "f32"), op.rnd or "rn"
        if rnd[-1] == "i" and 0 < abs(value) < INF:
            value = whole(value, rnd[:2]) or value * 0
        if lane in FLOATS:
            return [rounded(value, lane, op, rnd.removesuffix("i"), ftz=op.ftz and lane == "f32")]
        if value != value:
            return 2 ** (int(lane[1:]) - 1) if op.atype == "f64" or lane[1:] == "64" else 0
        return int(clamp(value, lane)) if op.sat or op.atype in FLOATS else value
    if name == "Pair":
        operands = operands[0] << 32 | operands[1], *operands[2:]
    values = numbers(operands[0], getattr(op, "atype", "f32x2"), op.scaled == "n1")
    if op.scaled:
        scales = numbers(operands[1] * (0x101 if op.scaled == "n1" else 1), "ue8m0x2")
        values = map(times if name == "Widen" else over, values, scales)
    size = 2**13 if lane == "f16" else 2**16
    random = [Fraction(half % size, size) for half in numbers(operands[-1], "u16x2")]
    return [rounded(value, lane, op, random=r) for value, r in zip(values, random, strict=True)]


def holds(how, a, b):
    if a != a or b != b:
        return how == "nan" or how.endswith("u")
    how = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(how, how)
    return how == "num" or (how != "nan" and getattr(operator, how[:2])(a, b))


def boolean(how, a, b):
    return {None: a, "and": a and b, "or": a or b, "xor": a != b}[how]


def compare(op, name, a, b, c=None):
    if name in ("Selp", "Slct"):
        return a if (c if name == "Selp" else numbers(c, op.ctype, op.ftz)[0] >= 0) else b
    type, ftz = op.stype if name == "Set" else op.type, name != "SetPacked" and op.ftz
    pairs = zip(numbers(a, type, ftz), numbers(b, type, ftz), strict=True)
    truths = [holds(op.cmp_op, *pair) for pair in pairs]
    if name == "SetPacked":
        return joined([-truth for truth in truths], shape(type)[2])
    if name == "Setp":
        truths += [not truths[0]] * (len(truths) == 1 and "f16" not in type)
        return tuple(boolean(op.bool_op, truth, c) for truth in truths)
    truths = [boolean(op.bool_op, truth, c) for truth in truths]
    if "f" in op.dtype:
        return list(map(float, truths))
    return joined([-truth for truth in truths], int(op.dtype[1:]) // len(truths))


def integer(op, name, a, b=0, c=0):
    if name in ("Dp4a", "Dp2a"):
        xs = numbers(a, op.atype[0] + ("8x4" if name == "Dp4a" else "16x2"))
        ys = numbers(b, op.btype[0] + "8x4")[2 * (name == "Dp2a" and op.mode == "hi") :]
        return c + sum(map(operator.mul, xs, ys))
    lane, _, width = shape(op.type)
    mode, is_sat = getattr(op, "mode", None), getattr(op, "sat", False)
    if name == "Clmad":
        product = 0
        for bit in range(64):
            product ^= a * (b & 1 << bit)
        return product >> 64 * (mode == "hi") ^ c
    if name[:3] in ("Mul", "Mad"):
        factor, cut = (lane[0] + "24", 16) if "24" in name else (lane, width)
        d = number(a, factor) * number(b, factor) >> cut * (mode == "hi")
        return clamp(d + number(c, lane), lane) if is_sat else d + c
    function = {
        "Add": operator.add, "Sub": operator.sub, "Min": min, "Max": max,
        "Abs": lambda a, _: abs(a), "Neg": lambda a, _: -a, "Sad": lambda a, b: abs(a - b) + c,
        "Div": lambda a, b: math.trunc(Fraction(a, b)) if b else -1,
        "Rem": lambda a, b: a - b * math.trunc(Fraction(a, b)) if b else -1,
    }[name]  # fmt: skip
    lanes = map(function, numbers(a, op.type), numbers(b, op.type))
    lanes = [max(x, 0) if getattr(op, "relu", False) else x for x in lanes]
    return joined([clamp(x, lane) if is_sat else x for x in lanes], width)


def carried(op, name, a, b, *rest):
    width = int(op.type[1:])
    if name[:3] == "Mad":
        a = (number(a, op.type) * number(b, op.type) >> width * (op.mode == "hi")) % 2**width
        b, *rest = rest
    # Against the manual, ptxas sets the flag where a subtraction borrows nothing.
    d = a - b - rest.count(0) if name[:3] == "Sub" else a + b + sum(rest)
    is_set = d >= (0 if name[:3] == "Sub" else 2**width)
    return (d, is_set) if getattr(op, "cc", True) else d


def limit(count, op):
    return min(count, 32) if op.mode == "clamp" else count % 32


def logic(op, name, a, b=0, c=0, table=0, q=None):
    if name == "Lop3":
        rows = ((a >> i & 1) << 2 | (b >> i & 1) << 1 | c >> i & 1 for i in range(32))
        d = joined([table >> row for row in rows], 1)
        return (d, boolean(op.bool_op, d != 0, q)) if op.bool_op else d
    if name == "Shf":
        both = b << 32 | a
        return both << limit(c, op) >> 32 if op.direction == "l" else both >> limit(c, op)
    if name in ("Shl", "Shr"):
        return a << min(b, 64) if name == "Shl" else number(a, op.type) >> b
    return {"And": a & b, "Or": a | b, "Xor": a ^ b, "Not": -1 - a, "Cnot": a == 0}[name]


def bits(op, name, a, b=0, c=0, d=0):
    type = getattr(op, "type", "b32")
    width, value = int(type[1:]), number(a, type)
    if name == "Bfind":
        place = max(value, ~value).bit_length() - 1
        return width - 1 - place if op.shiftamt and place >= 0 else place
    if name == "Fns":
        offset = number(c, "s32")
        places = range(b, 32) if offset > 0 else range(b, -1, -1) if offset else [b]
        found = [place for place in places if a >> place & 1][max(abs(offset) - 1, 0) :]
        return found[0] if found else 0 if offset == -(2**31) else -1  # As ptxas folds it.
    if name in ("Bfe", "Szext"):
        start, length = (b % 256, c % 256) if name == "Bfe" else (0, limit(b, op))
        return length and number(value >> start, f"{type[0]}{length}")
    if name == "Bfi":
        start, length = c % 256, d % 256
        return joined([a >> i - start if 0 <= i - start < length else b >> i for i in range(64)], 1)
    if name == "Bmsk":
        return 2 ** limit(b, op) - 1 << limit(a, op)
    if name == "Prmt":
        source, k = numbers(a, "s8x4") + numbers(b, "s8x4"), c % 4
        picks = [
            {
                None: c >> 4 * i & 15, "f4e": k + i, "b4e": (k - i) % 8, "rc8": k,
                "ecl": max(k, i), "ecr": min(k, i), "rc16": k % 2 * 2 + i % 2,
            }[op.mode]
            for i in range(4)
        ]  # fmt: skip
        return joined([source[pick % 8] >> 7 * (pick > 7) for pick in picks], 8)
    return {"Popc": a.bit_count(), "Clz": width - a.bit_length(), "Brev": backwards(a, width)}[name]


def move(op, name, a):
    if name == "Pack":
        return joined(a, op.element.bits)
    if name == "Unpack":
        return tuple(a >> op.element.bits * index for index in range(op.count))
    return tuple(a) if name == "Vector" else a


def video(op, name, a, b, c=0):
    count = int(name[-1]) if name[-1].isdigit() else 1
    name, width, dtype = name.rstrip("24"), 32 // count, getattr(op, "dtype", "u32")
    xs = numbers(a, f"{op.atype[0]}{width}x{count}")
    ys = numbers(b, f"{getattr(op, 'btype', 'u32')[0]}{width}x{count}")
    if name == "Mad":
        dtype = "u32" if op.atype == op.btype == "u32" else "s32"
        d = xs[0] * ys[0] + number(c, dtype) + op.po >> int((op.scale or "shr0")[3:])
        return clamp(d, dtype) if op.sat else d
    function = {
        "Add": operator.add, "Sub": operator.sub, "Min": min, "Max": max,
        "Absdiff": lambda a, b: abs(a - b), "Avrg": lambda a, b: whole(Fraction(a + b, 2), "rna"),
        "Shl": lambda a, b: a << limit(b, op), "Shr": lambda a, b: a >> limit(b, op),
        "Set": lambda a, b: holds(op.cmp, a, b),
    }[name]  # fmt: skip
    lanes = list(map(function, xs, ys))
    if getattr(op, "sat", False):
        lanes = [clamp(lane, f"{dtype[0]}{width}") for lane in lanes]
    if count > 1:
        return c + sum(lanes) if op.add else joined(lanes, width)
    second = {None: lambda d, _: d, "add": operator.add, "min": min, "max": max}[op.op2]
    return second(lanes[0], number(c, dtype))


#: By family. A float result is a list of its lanes' values, and several results are a tuple.
REFERENCES = {
    **dict.fromkeys(("floating", "functions", "mixed"), float_arithmetic),
    "cvt": convert, "compare": compare, "integer": integer, "carry": carried, "logic": logic,
    "bits": bits, "mov": move, "video": video,
}  # fmt: skip
