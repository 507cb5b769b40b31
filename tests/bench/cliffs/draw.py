"""Draws a whole call from a seed. A call is only a description: inputs.py makes its data."""

from __future__ import annotations

import dataclasses
import math
import random

import numpy as np

INPUT_BYTES = 16 << 20
GROWTH = 4
MOST_GROUPS = 10**6

SOURCES = {"memory": 6, "npy": 1, "zarr": 4, "netcdf": 4, "files": 2, "bucket": 1}
DTYPES = {"float32": 12, "float64": 5, "int16": 2, "int32": 1, "uint8": 1, "float16": 1}
CHUNKS = {"step": 5, "series": 2, "tiles": 3, "one": 1, "tiny": 1}
VIEWS = {"whole": 8, "slice": 2, "strided": 1, "reversed": 1, "transposed": 1, "split": 1}
LABELS = {"none": 5, "sorted": 2, "periodic": 2, "scattered": 2, "sparse": 1}
INTERFACES = {"embedded": 12, "server": 3, "xarray": 3, "dask": 1}
# "summary" is four ops from one pass, and "distance" the mean of an expression, abs(x - y).
OPS = {"sum": 4, "mean": 6, "var": 1, "std": 3, "min": 1, "max": 2, "argmax": 1, "count": 1}
OPS |= {"l2": 1, "logsumexp": 1, "median": 3, "quantile": 2, "histogram": 1, "topk": 1}
OPS |= {"summary": 1, "dot": 1, "corr": 2, "distance": 1}
# What comes before the op, as stages.py has it. After a stage, the op "values" reduces nothing.
STAGES = {"rolling sum": 1, "rolling mean": 2, "rolling std": 1, "rolling max": 1}
STAGES |= {"rolling median": 1, "cumsum": 1, "difference": 1}
STAGES |= {"anomaly": 2, "z-score": 1, "periodic anomaly": 2}
PAIR_OPS = ("dot", "corr", "distance")
WEIGHTED_OPS = ("sum", "mean", "var", "std")
QUANTILES = [0.05, 0.5, 0.95]
SUMMARY = ["min", "max", "mean", "std"]
BINS, TOP = 64, 3


@dataclasses.dataclass(frozen=True)
class Call:
    source: str
    interface: str
    dtype: str  # As stored.
    packed: bool  # With CF's scale_factor and add_offset.
    centre: int  # Of the values, which spread about 10 around it.
    shape: tuple[int, ...]
    chunks: str
    other_chunks: str  # Those of the second operand of a pair.
    view: str
    view_axis: int
    op: str
    axes: tuple[int, ...]  # Of the view.
    labels: str
    label_axes: tuple[int, ...]  # The reduced axes along which the labels vary.
    label_dtype: str
    groups: int
    groups_given: bool
    weight_axes: tuple[int, ...]  # Empty without weights.
    missing: str
    growing_axis: int
    seed: int
    stage: str = "none"
    stage_axis: int = 0  # Of the view.
    stage_width: int = 1  # Of a window, or of a period.

    def viewed(self, array):
        """The view of an array of NumPy, Tenfold or xarray."""
        extent = array.shape[self.view_axis]
        ranges = {
            "slice": slice(extent // 8, extent - extent // 8),
            "strided": slice(None, None, 2),
            "reversed": slice(None, None, -1),
        }
        if self.view in ranges:
            return array[(slice(None),) * self.view_axis + (ranges[self.view],)]
        if self.view == "split":
            return array.reshape(-1, math.gcd(array.shape[0], 24), *array.shape[1:])
        return array.T if self.view == "transposed" else array

    @property
    def view_shape(self):
        return self.viewed(np.broadcast_to(0, self.shape)).shape

    def shape_along(self, axes):
        """The shape of an operand that varies along these axes of the view."""
        return tuple(n if axis in axes else 1 for axis, n in enumerate(self.view_shape))

    def grown(self):
        """The call on GROWTH times the input. Runs of sorted labels keep their length."""
        shape = list(self.shape)
        shape[self.growing_axis] *= GROWTH
        larger = dataclasses.replace(self, shape=tuple(shape))
        if self.labels != "sorted":
            return larger
        before, after = (math.prod(call.shape_along(self.label_axes)) for call in (self, larger))
        return dataclasses.replace(larger, groups=self.groups * after // before)

    def __str__(self):
        words = [f"{self.op} over {self.axes} of {self.dtype} {self.shape} near {self.centre}"]
        words.append(self.source + (", packed" if self.packed else ""))
        if self.source not in ("memory", "npy"):
            other = f" and {self.other_chunks}" if self.op in PAIR_OPS else ""
            words.append(f"chunks: {self.chunks}{other}")
        if self.view != "whole":
            along = "" if self.view in ("split", "transposed") else f" along {self.view_axis}"
            words.append(self.view + along)
        if self.stage != "none":
            words.append(f"after {self.stage} of {self.stage_width} along {self.stage_axis}")
        if self.labels != "none":
            count = f"groups={self.groups}" if self.groups_given else self.groups
            words.append(f"{count} {self.labels} {self.label_dtype} labels along {self.label_axes}")
        if self.weight_axes:
            words.append(f"weights along {self.weight_axes}")
        if self.missing != "none":
            words.append(f"missing: {self.missing}")
        return "; ".join([*words, self.interface, f"grows along {self.growing_axis}"])


def _pick(rng, odds, without=()):
    names = [name for name in odds if name not in without]
    return rng.choices(names, [odds[name] for name in names])[0]


def _shape(rng, elements, source):
    kind = _pick(rng, {"cube": 6, "table": 2, "stack": 1, "image": 1, "vector": 1})
    if kind == "cube" or source == "files":
        steps = rng.choice([48, 360, 1800, 7200])
        height = math.isqrt(elements // steps // 2)
        return steps, height, -(-elements // (steps * height))
    if kind == "table":
        columns = rng.choice([3, 8, 100, 1000])
        return -(-elements // (columns * 24)) * 24, columns
    if kind == "stack":
        return 8, elements // 8
    return (math.isqrt(elements) + 1,) * 2 if kind == "image" else (elements,)


def _with_labels(rng, call):
    label_axes = rng.choice([call.axes[:1], call.axes])
    codes = math.prod(call.shape_along(label_axes))
    labels = _pick(rng, LABELS)
    if labels == "none" or codes < 4 or call.op in ("histogram", "topk", "logsumexp"):
        return call
    # A result has at most half as many elements as the input.
    reduced = math.prod(call.shape_along(call.axes))
    most = min(MOST_GROUPS, (reduced if labels == "sparse" else codes) // 2)
    return dataclasses.replace(
        call,
        labels=labels,
        label_axes=label_axes,
        label_dtype=rng.choice(["int32", "int64"]),
        groups=round(math.exp(rng.uniform(math.log(2), math.log(most)))),
        groups_given=call.interface != "xarray" and (labels == "sparse" or rng.random() < 0.5),
    )


def _with_stage(rng, call):
    """For half of the calls on floats of 32 bits or more, with one input and nothing missing."""
    is_suited = call.packed or call.dtype in ("float32", "float64")
    is_suited &= call.missing == "none" and call.op not in PAIR_OPS and call.interface != "xarray"
    if not is_suited or rng.random() < 0.5:
        return call
    axis = rng.choice([0, 0, len(call.view_shape) - 1])
    width = min(rng.choice([3, 5, 12, 31, 365]), call.view_shape[axis])
    call = dataclasses.replace(call, stage=_pick(rng, STAGES), stage_axis=axis, stage_width=width)
    if call.interface == "dask" or rng.random() < 0.7:
        return call
    return dataclasses.replace(call, op="values", axes=(), labels="none", weight_axes=())


def draw(seed):
    rng = random.Random(seed)
    source = _pick(rng, SOURCES)
    unsuited = {"memory": ["dask"], "npy": ["xarray"], "bucket": ["xarray"]}
    interface = _pick(rng, INTERFACES, unsuited.get(source, ()))
    packed = source in ("netcdf", "files") and rng.random() < 0.2
    dtype = _pick(rng, DTYPES, ["float16"] if source in ("netcdf", "files") else ())
    dtype = "int16" if packed else dtype
    shape = _shape(rng, INPUT_BYTES // np.dtype(dtype).itemsize, source)
    # A bucket's tiny chunks would time the mock server.
    chunks = _pick(rng, CHUNKS, ["tiny"] if source == "bucket" else ())
    op = _pick(rng, OPS, ["distance"] if interface == "xarray" else ())
    missing = {"none": 6, "nan": 3 if dtype.startswith("float") else 0, "mask": 1}
    missing["fill"] = 0 if packed else 1
    call = Call(
        source=source,
        interface=interface,
        dtype=dtype,
        packed=packed,
        centre=100 if dtype == "uint8" else rng.choice([0, 280]),
        shape=shape,
        chunks=chunks,
        other_chunks=_pick(rng, CHUNKS, [chunks, "tiny"]),
        view=_pick(rng, VIEWS, ["split"] if interface == "xarray" else ()),
        view_axis=rng.randrange(len(shape)),
        op=op,
        axes=(),
        labels="none",
        label_axes=(),
        label_dtype="int64",
        groups=1,
        groups_given=False,
        weight_axes=(),
        missing="none" if op in ("topk", "logsumexp", *PAIR_OPS) else _pick(rng, missing),
        growing_axis=rng.choice([0, 0, 0, len(shape) - 1]),
        seed=seed,
    )
    if call.missing == "fill" and op == "histogram":
        call = dataclasses.replace(call, missing="none")
    every = tuple(range(len(call.view_shape)))
    some = tuple(sorted(rng.sample(every, rng.randint(1, len(every)))))
    axes = rng.choice([every[:1], every[:1], every[-1:], every[1:] or every, every, some])
    if op == "histogram" or math.prod(call.shape_along(axes)) < TOP:
        axes = every
    call = _with_labels(rng, dataclasses.replace(call, axes=axes))
    if op in WEIGHTED_OPS and rng.random() < 0.3:
        call = dataclasses.replace(call, weight_axes=rng.choice([axes[:1], axes]))
    return _with_stage(rng, call)
