"""Makes Dask arrays of the Results in a graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from tenfold._dtypes import BY_NUMBER, as_dtype, promoted
from tenfold._op_table import AT_LEAST_FLOAT32, FAMILIES, INDEXED, PAIRS, WEIGHTED
from tenfold._proto import METHODS, Message
from tenfold._results import Histogram, Result, ValueAndIndex
from tenfold.dask._blocks import Chunks
from tenfold.dask._graph import Pass
from tenfold.dask._job import Job

_PICKING_METHODS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


@dataclass(eq=False, repr=False)
class _LazyResult(Result):
    """`dask.compute` looks inside a dataclass, but not inside any other subclass of dict."""

    by_op: dict[str, Any]
    counts: Any = None
    batch_rank: int = 0

    def __post_init__(self) -> None:
        self.update(self.by_op)


class Outputs:
    def __init__(self, results: Pass, chunks: Chunks, job: Job, spec: Message) -> None:
        self._results, self._job, self._spec = results, job, spec
        self._is_masked = spec.HasField("missing")
        #: For each axis of a plain result, the input's axis (None for the labels') and its chunks.
        self._axes: list[tuple[int | None, tuple[int, ...]]] = []
        labelled = min(job.reduced, default=len(chunks)) if spec.HasField("groups") else None
        for axis in range(len(chunks) + 1):
            if axis == labelled:
                self._axes.append((axis if axis < len(chunks) else None, (spec.groups,)))
            elif axis < len(chunks) and (spec.keepdims or axis not in job.reduced):
                self._axes.append((axis, (1,) if axis in job.reduced else chunks[axis]))

    def result(self, dtypes: Mapping[str, np.dtype[Any]]) -> Result:
        """`dtypes` has those of the operands, by role."""
        spec = self._spec
        batch_rank = sum(axis is not None and axis < spec.batch_rank for axis, _ in self._axes)
        counts = self._array("counts", None, np.int64) if self._is_masked else None
        outputs = {op: self._output(op, dtypes) for op in self._job.ops}
        return _LazyResult(outputs, counts, batch_rank)

    def _output(self, op: str, dtypes: Mapping[str, np.dtype[Any]]) -> Any:
        spec, chosen = self._spec, self._job.options.get("dtype")
        dtype = _result_dtype(op, dtypes, METHODS.names.get(spec.quantiles.method, "linear"))
        if chosen is not None and (FAMILIES[op] != "Index" or as_dtype(chosen).kind in "biu"):
            dtype = as_dtype(chosen).type
        if op == "histogram":
            bins = spec.bins.count or len(spec.bins.edges) - 1
            ends = BY_NUMBER.get(spec.bins.range.dtype, dtypes["x"])
            is_narrow = spec.bins.count and promoted(dtypes["x"], ends).type is np.float32
            edges = self._edges(bins + 1, np.float32 if is_narrow else np.float64)
            return Histogram(self._array(op, 0, dtype, last=(bins,)), edges)
        if op in INDEXED:
            last = (spec.top.k,) if op == "topk" else ()
            indices = self._array(op, 1, np.int64, last=last)
            return ValueAndIndex(self._array(op, 0, dtype, last=last), indices)
        first = (len(spec.quantiles.q),) if op == "quantile" and spec.quantiles.as_list else ()
        return self._array(op, None, dtype, first)

    def _array(
        self,
        field: str,
        part: int | None,
        dtype: Any,
        first: tuple[int, ...] = (),
        last: tuple[int, ...] = (),
    ) -> da.Array:
        """`first` and `last` are the extents of the axes that the op adds."""
        name = f"{field}{'' if part is None else part}-{self._results.name}"
        is_masked = self._is_masked and field != "counts"
        pick = functools.partial(_pick, field, part, is_masked)
        layer = {}
        for group in self._results.groups():
            block = [0 if axis is None else group[axis] for axis, _ in self._axes]
            key = (name, *[0] * len(first), *block, *[0] * len(last))
            layer[key] = (pick, (self._results.name, *group))
        chunks = [*zip(first), *(extents for _, extents in self._axes), *zip(last)]
        meta = (np.ma.empty if is_masked else np.empty)((0,) * len(chunks), dtype)
        return da.Array(self._graph(name, layer), name, chunks, meta=meta)

    def _edges(self, count: int, dtype: Any) -> da.Array:
        name, source = f"edges-{self._results.name}", next(self._results.groups())
        pick = functools.partial(_pick, "histogram", 1, False)
        graph = self._graph(name, {(name, 0): (pick, (self._results.name, *source))})
        # Edges that were found first and then given to the engine come back widened.
        return da.Array(graph, name, [(count,)], meta=np.empty(0, dtype)).map_blocks(
            np.asarray, dtype, dtype=dtype
        )

    def _graph(self, name: str, layer: dict[Any, Any]) -> HighLevelGraph:
        graph = self._results.graph
        return HighLevelGraph(
            {**graph.layers, name: layer}, {**graph.dependencies, name: {self._results.name}}
        )


def _pick(field: str, part: int | None, masked: bool, result: Result) -> Any:
    value = result.counts if field == "counts" else result[field]
    value = value if part is None else value[part]
    if not np.ma.is_masked(value):
        # Like Dask's own, a result of rank 0 is a scalar.
        return value if masked and value.ndim else np.asarray(value)[()]
    if value.ndim:
        return value
    # Dask turns NumPy's `masked` into 0 when it converts or computes with it. NaN stays NaN.
    return np.float64("nan") if value.dtype.kind in "biu" else value.data[()]


def _result_dtype(op: str, dtypes: Mapping[str, np.dtype[Any]], method: str) -> Any:
    """The rule of the op's family, which a lazy array must know before any engine is asked."""
    family, dtype = FAMILIES[op], dtypes["x"]
    if op in PAIRS:
        dtype = promoted(dtype, dtypes.get("other", dtype))
    if family == "Histogram":
        dtype = dtypes.get("weights", np.dtype(np.int64))
    elif op in WEIGHTED:
        dtype = promoted(dtype, dtypes.get("weights", dtype))
    is_integer = dtype.kind in "biu"
    if op in AT_LEAST_FLOAT32 and not is_integer:
        dtype = promoted(dtype, np.dtype(np.float32))
    total = np.uint64 if dtype.kind == "u" else np.int64
    real = np.finfo(dtype).dtype.type if dtype.kind == "c" else dtype.type
    match family:
        case "Total" | "Histogram":
            return total if is_integer else dtype.type
        case "MagnitudeTotal":
            return total if is_integer else real
        case "Spread" | "Logarithm":
            return np.float64 if is_integer else real
        case "Quantile" if op != "median" and method in _PICKING_METHODS:
            return dtypes["x"].type
        case "Mean" | "Quantile":
            return np.float64 if is_integer else dtype.type
        case "Extreme" | "ExtremeWithIndex" | "Top" | "End" | "Mode":
            return dtype.type
    return {"Logical": np.bool_, "Index": np.int64, "Count": np.int64, "Run": np.int64}[family]
