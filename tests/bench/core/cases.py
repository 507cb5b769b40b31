"""The inputs that are timed, and the check of Tenfold's result for each."""

import functools
import math
from dataclasses import dataclass

import bridge
import numpy as np

BYTES = 256 << 20

# Shapes have a leading extent that fills the size.
LAYOUTS = {
    "all": ((), (0,)),
    "rows": ((4096,), (1,)),
    "cols": ((4096,), (0,)),
    "rows3": ((3,), (1,)),
    "cols3": ((3,), (0,)),
    "mid": ((256, 256), (1,)),
    "nchw": ((64, 56, 56), (0, 2, 3)),
}

GRID = {
    ("float32", "sum"): tuple(LAYOUTS),
    ("float32", "max"): tuple(LAYOUTS),
    ("float32", "argmax"): tuple(LAYOUTS)[:-1],
    ("float32", "var"): tuple(LAYOUTS),
    ("float64", "sum"): ("rows", "cols"),
    ("float16", "sum"): ("rows", "cols"),
    ("uint8", "sum"): ("rows", "cols"),
    ("int32", "sum"): ("rows", "cols"),
    ("int16", "max"): ("rows", "cols"),
    ("float32", "logsumexp"): ("rows", "cols"),
    ("float32", "prod"): ("rows", "cols"),
}


def _softmax(rng, count):
    weights = np.exp(rng.normal(0, 4, (count // 4096, 4096)))
    return (weights / weights.sum(axis=1, keepdims=True)).ravel()


def _whole_range(rng, count, dtype):
    info = np.finfo(dtype)
    return np.ldexp(rng.uniform(-1, 1, count), rng.integers(info.minexp, info.maxexp, count))


def _near_overflow(rng, count, dtype):
    largest = rng.uniform(-1, 1, count) * np.finfo(dtype).max
    return np.where(rng.random(count) < 0.7, largest, _whole_range(rng, count, dtype))


DISTRIBUTIONS = {
    "uniform": lambda rng, count, _: rng.random(count),
    # Factors whose logarithms average 0, so that products stay in range and can be checked.
    "uniform about 1": lambda rng, count, _: rng.uniform(0.5, 1.5, count) * 1.04626,
    "normal": lambda rng, count, _: rng.standard_normal(count),
    "softmax outputs": lambda rng, count, _: _softmax(rng, count),
    "log-normal, sigma 10": lambda rng, count, _: rng.lognormal(0, 10, count),
    "90% zeros": lambda rng, count, _: rng.standard_normal(count) * (rng.random(count) < 0.1),
    "10% NaN": lambda rng, count, _: np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
    "every exponent": _whole_range,
    "near overflow, and every exponent": _near_overflow,
}


@functools.lru_cache(maxsize=2)
def values(dtype, distribution):
    """256 MiB that repeat after 16 MiB, which is still far more than any predictor learns."""
    rng = np.random.default_rng(0)
    dtype = np.dtype(dtype)
    count = (16 << 20) // dtype.itemsize
    if dtype.kind in "iu":
        block = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)
    else:
        block = DISTRIBUTIONS[distribution](rng, count, dtype).astype(dtype)
    # On a cache line, as peers need in order to take it without a copy.
    memory = np.empty(BYTES + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][:BYTES].view(dtype)
    aligned.reshape(-1, count)[:] = block
    return aligned


def shaped(flat, trailing):
    size = math.prod(trailing)
    return flat[: flat.size // size * size].reshape(-1, *trailing)


@dataclass
class Case:
    x: np.ndarray
    ops: str
    axes: tuple[int, ...]
    skip_nan: bool = False
    distribution: str = "uniform"

    @classmethod
    def of(cls, dtype, ops, layout, distribution=None, size=BYTES, **options):
        distribution = distribution or ("uniform about 1" if ops == "prod" else "uniform")
        flat = values(dtype, distribution)
        trailing, axes = LAYOUTS[layout]
        return cls(
            shaped(flat[: size // flat.itemsize], trailing),
            ops,
            axes,
            distribution=distribution,
            **options,
        )

    def time(self, **options):
        return bridge.time_reduce(self.x, self.ops, self.axes, skip_nan=self.skip_nan, **options)

    def check(self):
        """Compares some groups, the first and last among them, with wider arithmetic."""
        outputs = bridge.reduce(self.x, self.ops, self.axes, skip_nan=self.skip_nan)
        groups = np.moveaxis(self.x, self.axes, range(-len(self.axes), 0))
        kept = groups.shape[: -len(self.axes)]
        count = math.prod(kept)
        for place in {0, count - 1, *range(0, count, count // 7 + 1)} if count > 8 else {count - 1}:
            group = groups[np.unravel_index(place, kept)].ravel()
            if self.skip_nan:
                group = group[~np.isnan(group)]
            for op, output in zip(self.ops.split(","), outputs, strict=True):
                _check(op, group, output[place])


def _sum(group):
    if group.dtype.kind in "iu":
        return int(group.sum(dtype=np.int64))
    if group.size > 1 << 20:
        return group.sum(dtype=np.longdouble)
    # Scaling keeps fsum from overflowing, and loses only what is far below the largest term.
    scale = 2**32 if float(np.abs(group).max()) > 1e290 else 1
    terms = (group.astype(np.float64) / scale).tolist()
    rounded = math.fsum(terms)
    # A nudge toward what rounding lost keeps a second rounding from seeing a false tie.
    nudge = np.sign(math.fsum([*terms, -rounded])) * abs(np.longdouble(rounded)) / 2**62
    return (np.longdouble(rounded) + nudge) * scale


_REFERENCES = {
    "sum": _sum,
    "mean": lambda group: _sum(group) / group.size,
    "min": np.min,
    "max": np.max,
    "argmax": np.argmax,
    "var": lambda group: group.var(dtype=np.float64),
    "std": lambda group: group.std(dtype=np.float64),
    "prod": lambda group: group.prod(dtype=np.longdouble),
    "logsumexp": lambda group: np.log(np.exp(group, dtype=np.float64).sum()),
}
_ALLOWED_ULPS = {"var": 1, "std": 1, "prod": 1, "logsumexp": 4}


def _check(op, group, got):
    with np.errstate(over="ignore"):
        want = got.dtype.type(_REFERENCES[op](group))
    ulps = _ALLOWED_ULPS.get(op, 0)
    if got != want and not (ulps and abs(got - want) <= ulps * np.spacing(abs(want))):
        raise AssertionError(f"{op} of {group.size} {group.dtype} is {got!r}, not {want!r}")
