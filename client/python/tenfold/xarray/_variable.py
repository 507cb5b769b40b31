"""The reduction of one variable, whatever holds its elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from tenfold._numpy.array import with_nan
from tenfold._op_table import ops_of
from tenfold._results import Result
from tenfold._tensor import LazyTensor, lazy
from tenfold.xarray._attributes import ON_SCALE, of_result
from tenfold.xarray._file_array import lazy_array_of
from tenfold.xarray._groups import Groups

#: Takes what `Client.reduce` does, and gives a function that gives the Result.
Submit: TypeAlias = Callable[[Any, list[str], list[int], dict[str, Any]], Callable[[], Result]]

# Whatever `skipna` is, xarray's `count` skips NaN, and its `any` and `all` take it for true.
_NEVER_SKIPPING = ops_of("Logical")
# What xarray gives for a group whose elements were all skipped.
_OF_NOTHING = {"sum": 0, "prod": 1}
_MISSING_OPTIONS = ("fill_values", "valid_min", "valid_max", "min_count", "mask")


class VariableCall:
    """Making one submits it."""

    def __init__(
        self,
        variable: xr.Variable,
        operands: Mapping[str, xr.Variable],
        groups: Groups | None,
        ops: list[str],
        dims: list[Hashable],
        options: Mapping[str, Any],
        submit: Submit,
    ) -> None:
        #: For cftime's dates, which are reduced as the time since this one.
        self._epoch = None
        if holds_cftime(variable):
            dates = variable.values
            self._epoch = dates.flat[0]
            variable = variable.copy(data=np.asarray(dates - self._epoch, "timedelta64[us]"))
        self._variable, self._groups, self._submit = variable, groups, submit
        operands = {**operands, **({"by": groups.codes} if groups else {})}
        everything = (variable, *operands.values())
        self._sizes = {dim: n for x in everything for dim, n in x.sizes.items()}
        self._axes = [axis for axis, dim in enumerate(self._sizes) if dim in dims]
        self._reduced = [dim for dim in self._sizes if dim in dims]
        self._x = self._laid_out(variable)
        if self._x.shape != (shape := tuple(self._sizes.values())):
            self._x = (
                self._x.broadcast_to(shape)
                if _is_lazy(self._x)
                else np.broadcast_to(self._x, shape)
            )
        self._options = {**options, **{role: self._laid_out(x) for role, x in operands.items()}}
        for role in operands:
            if _is_lazy(self._options[role]):
                self._options[role] = self._options[role].with_dims(None)
        if groups:
            self._options["groups"] = groups.count
        self._has_floats = any(x.dtype.kind not in "biu" for x in everything)

        skipna = self._options.pop("skipna", None)
        self._skips = {op: _skips(op, skipna, variable.dtype) for op in ops}
        self._results = {
            skips: self._start([op for op in ops if self._skips[op] == skips], skips)
            for skips in set(self._skips.values())
        }

    def _laid_out(self, variable: xr.Variable) -> Any:
        """Its elements, with an axis for each dimension of the reduction."""
        in_files = lazy_array_of(variable)
        data: Any = None if in_files is None else in_files.tensor
        if data is None:
            is_for_dask = variable.chunks is not None and variable.dtype.kind not in "Mm"
            data = variable.data if is_for_dask else lazy(variable.values)
        order = [variable.dims.index(dim) for dim in self._sizes if dim in variable.dims]
        if order != sorted(order):
            data = data.transpose(order)
        if variable.ndim < len(self._sizes):
            data = data[tuple(slice(None) if dim in variable.dims else None for dim in self._sizes)]
        return data

    def _start(self, ops: list[str], skips: bool) -> Callable[[], Result]:
        options = {**self._options, "skip_nan": skips and self._has_floats}
        return self._submit(self._x, ops, self._axes, options)

    def outputs(self, op: str, keepdims: bool, keeps_attrs: bool) -> list[xr.Variable]:
        """The op's one or two results."""
        result = self._results[self._skips[op]]()
        output = result[op]
        arrays = list(output) if isinstance(output, tuple) else [output]
        first = ["quantile"] if op == "quantile" and np.iterable(self._options["q"]) else []
        last = {"histogram": ["bin"], "topk": ["top"]}.get(op, [])
        attrs = self._variable.attrs if keeps_attrs else {}
        edges = []
        if op == "histogram":
            edges = [xr.Variable("edge", arrays.pop(), of_result(attrs, is_on_scale=True))]
        if op in _OF_NOTHING and not self._options.get("min_count"):
            arrays = [self._without_empty_groups(_filled(arrays[0], _OF_NOTHING[op]))]
        if op == "topk":
            arrays = [_masked_where(arrays[1] < 0, array) for array in arrays]
        if not self._skips[op] and (gaps := self._gaps(result)) is not None:
            gaps = gaps[..., None] if last else gaps
            if op in _NEVER_SKIPPING:
                truth = _filled(arrays[0], op == "all")
                arrays = [self._without_empty_groups(truth | gaps if op == "any" else truth)]
            elif not last:
                arrays = [_masked_where(gaps, array) for array in arrays]
        may_miss = op != "count" and self._may_miss(op)
        arrays = [_plain(array, may_miss) for array in arrays]
        if self._epoch is not None and op in ON_SCALE:
            arrays[0] = _dates(self._epoch, arrays[0])
        parts = [
            self._labelled(array, first, last, of_result(attrs, op in ON_SCALE and at == 0))
            for at, array in enumerate(arrays)
        ]
        if keepdims:
            order = [*first, *self._sizes, ...]
            parts = [x.set_dims({**dict.fromkeys(self._reduced, 1), **x.sizes}) for x in parts]
            parts = [x.transpose(*order) for x in parts]
        return parts + edges

    def _without_empty_groups(self, array: Any) -> Any:
        return _masked_where(self._are_under(1), array) if self._groups else array

    def _are_under(self, size: int) -> Any:
        """Which groups have fewer elements than that."""
        groups = self._groups
        if size == 1 and groups and groups.all_occur and {*groups.codes.dims} <= {*self._reduced}:
            return np.bool_(0 in self._x.shape)
        return self._group_sizes() < size

    def _labelled(self, data: Any, first: list[str], last: list[str], attrs: Any) -> xr.Variable:
        sizes = list(self._sizes.items())
        new = list(self._groups.sizes.items()) if self._groups else []
        at = min(self._axes, default=len(sizes))
        inner = [(dim, n) for dim, n in sizes[at:] if dim not in self._reduced]
        every = [
            *zip(first, data.shape, strict=False),
            *sizes[:at],
            *new,
            *inner,
            *zip(last, data.shape[-1:], strict=False),
        ]
        dims = [dim for dim, _ in every]
        if repeated := [dim for dim in dims if dims.count(dim) > 1]:
            raise ValueError(f"the result would have {repeated[0]!r} twice; rename that dimension")
        return xr.Variable(dims, data.reshape([n for _, n in every]), attrs)

    def _gaps(self, result: Result) -> Any:
        """Which groups have elements that their file marks missing: NaN, to xarray."""
        operands = (self._x, self._options.get("other"), self._options.get("weights"))
        if not any(isinstance(x, LazyTensor) and x.may_miss for x in operands):
            return None
        if given := [
            name for name in _MISSING_OPTIONS if name != "min_count" and name in self._options
        ]:
            raise ValueError(f"{given[0]} needs skipna=True for a file with missing elements")
        if isinstance(result.counts, np.ndarray) and result.counts.sum() == self._x.size:
            return np.zeros(result.counts.shape, bool)  # Every element took part.
        return result.counts < self._group_sizes()

    def _group_sizes(self) -> Any:
        """How many elements each group has, in a shape that broadcasts to the result's."""
        if not self._groups:
            return math.prod(self._sizes[dim] for dim in self._reduced)
        codes = self._options["by"].local.data
        kept = [1 if axis in self._axes else n for axis, n in enumerate(codes.shape)]
        indices = list(np.indices(kept, sparse=True))
        indices[self._axes[0]], kept[self._axes[0]] = codes, self._groups.count
        cells = np.ravel_multi_index(tuple(indices), kept, mode="clip")[codes >= 0]
        repeats = math.prod(self._x.shape[axis] for axis in self._axes if codes.shape[axis] == 1)
        sizes = np.bincount(cells, minlength=math.prod(kept)).reshape(kept) * repeats
        return sizes.squeeze(tuple(self._axes[1:]))

    def _may_miss(self, op: str) -> bool:
        """Whether the op can have a missing result, which a lazy dtype must allow for."""
        if op in _OF_NOTHING and self._skips[op] and not self._options.get("min_count"):
            return self._groups is not None and bool(np.any(self._are_under(1)))
        has_gaps = any(_is_lazy(x) and x.may_miss for x in (self._x, *self._options.values()))
        return bool(
            (self._has_floats and self._skips[op])
            or (has_gaps and (self._skips[op] or op not in _NEVER_SKIPPING))
            or self._options.keys() & _MISSING_OPTIONS
            or np.any(self._are_under(self._options.get("k", 1)))
        )


def _skips(op: str, skipna: bool | None, dtype: np.dtype[Any]) -> bool:
    """Whether xarray's method leaves out NaN. Unless asked, only its mean leaves out NaT."""
    if op == "count" or skipna is not None:
        return op == "count" or bool(skipna)
    return op == "mean" if dtype.kind in "Mm" else op not in _NEVER_SKIPPING


def holds_cftime(variable: xr.Variable) -> bool:
    if variable.dtype != object or not variable.size:
        return False
    return hasattr(variable[(0,) * variable.ndim].values.item(), "calendar")


def _dates(epoch: Any, spans: Any) -> Any:
    """cftime's dates, with NaN for NaT."""
    dates = [np.nan if span is None else epoch + span for span in spans.ravel().tolist()]
    return np.array(dates, object).reshape(spans.shape)


def _is_lazy(x: Any) -> bool:
    return isinstance(x, LazyTensor)


def is_chunked(x: Any) -> bool:
    return hasattr(x, "__dask_graph__")


def _ma(x: Any) -> Any:
    if not is_chunked(x):
        return np.ma
    import dask.array as da

    return da.ma


def _masked_where(condition: Any, array: Any) -> Any:
    return _ma(array).masked_where(np.broadcast_to(condition, array.shape), array)


def _filled(array: Any, value: Any) -> Any:
    return _ma(array).filled(array, value)


def _plain(array: Any, may_miss: bool) -> Any:
    """With NaN in place of a mask."""
    if not is_chunked(array):
        return with_nan(array)
    dtype = np.float64 if may_miss and array.dtype.kind in "biu" else array.dtype
    return array.map_blocks(with_nan, dtype, dtype=dtype, meta=np.empty((0,) * array.ndim, dtype))
