"""An oracle in exact arithmetic, which shares nothing with the server or NumPy's reductions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(kind) for kind in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]


def rounded(value, dtype):
    """The float of `dtype` nearest to a Fraction, with ties to even. It must not overflow."""
    if value == 0:
        return 0.0
    info = ml_dtypes.finfo(dtype)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    return float(round(value / unit) * unit)


def groups(x, axis):
    """The result's shape, and each group as a list of Python numbers with None where masked."""
    axes = range(x.ndim) if axis is None else sorted(a % x.ndim for a in np.ravel(axis).tolist())
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = tuple(x.shape[a] for a in kept)
    size = math.prod(x.shape[a] for a in axes)
    return shape, x.transpose(*kept, *axes).reshape(math.prod(shape), size).tolist()


def total(x, axis=None, mean=False):
    """The true sum or mean of each group, rounded once to the result's dtype."""
    if x.dtype.kind == "c":
        return (total(x.real, axis, mean) + 1j * total(x.imag, axis, mean)).astype(x.dtype.type)
    shape, rows = groups(x, axis)
    rows = [[Fraction(value) for value in row if value is not None] for row in rows]
    values = [sum(row, Fraction()) / (len(row) if mean and row else 1) for row in rows]
    if x.dtype.kind in "biu" and not mean:
        dtype = np.uint64 if x.dtype.kind == "u" else np.int64
        return np.array([int(value) for value in values], dtype).reshape(shape)
    dtype = np.float64 if x.dtype.kind in "biu" else x.dtype.type
    return np.array([rounded(value, dtype) for value in values]).astype(dtype).reshape(shape)


def argmax(x, axis=None):
    """The first greatest element's row-major index in each group; -1 if all are masked."""
    shape, rows = groups(x, axis)
    best = [max((value for value in row if value is not None), default=None) for row in rows]
    indices = [-1 if top is None else row.index(top) for row, top in zip(rows, best, strict=True)]
    return np.array(indices, np.int64).reshape(shape)


def sample(shape, dtype=np.float32, seed=0):
    """Seeded values. The floats span enough binades that a plain sum of them is wrong."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return rng.integers(max(info.min, -(2**54)), min(info.max, 2**54), shape, dtype)
    if dtype.kind == "c":
        parts = sample((2, *shape), np.finfo(dtype).dtype, seed)
        return (parts[0] + 1j * parts[1]).astype(dtype)
    binades = 6 if dtype == np.float16 else 30
    return (rng.normal(size=shape) * 2.0 ** rng.integers(-binades, binades, shape)).astype(dtype)


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"{actual} != {expected}"
