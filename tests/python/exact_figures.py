"""What the tests of `summarize` and `compare` share."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

REAL_DTYPES = [
    np.dtype(dtype)
    for dtype in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
] + [np.dtype(ml_dtypes.bfloat16)]
DISTINCT = 200


def draw(rng, dtype, size, is_wild=False):
    """Few enough distinct values for fractions. Wild ones have any bits that are finite."""
    if dtype.kind == "b":
        return rng.random(size) < 0.3
    if not is_wild:
        values = np.abs(rng.normal(0, 20, DISTINCT)) - (0 if dtype.kind == "u" else 9)
        return rng.choice(values, size).astype(dtype)
    values = np.frombuffer(rng.bytes(DISTINCT * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        return rng.choice(values[np.isfinite(values.astype(np.float64))], size)


def rounded(value):
    try:
        return float(value)
    except OverflowError:
        return math.inf


def rounded_root(square):
    """The root of a Fraction, rounded once. A last half stands for what the integer root drops."""
    scale = 2**2400
    scaled = Fraction(square) * scale**2
    root = math.isqrt(math.floor(scaled))
    return rounded(Fraction(2 * root + (root * root != scaled), 2 * scale))
