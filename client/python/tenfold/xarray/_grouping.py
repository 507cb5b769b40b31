"""Hooks that make one labelled node of a `groupby` or a `resample`, however many groups it has.

xarray's groupers say what the groups are, and xarray finishes the result. Only its loop over the
groups is replaced.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import duck_array_ops
from xarray.groupers import RESAMPLE_DIM

from tenfold._numpy import LazyArray
from tenfold._numpy.array import as_array, can_hold
from tenfold._numpy.dispatch import DECLINED, UnsupportedError
from tenfold._numpy.reductions import numpy_dtype, statistic
from tenfold._spec import one_or_many
from tenfold.xarray._file_array import is_lazy
from tenfold.xarray._groups import ranked
from tenfold.xarray._hooks import hook
from tenfold.xarray._statistics import laid_out, skips_nan

_PLAIN_OPS = ("sum", "prod", "mean", "std", "var", "median", "min", "max")
#: The op of each function that `reduce` may be given, and whether it skips NaN, if that is fixed.
_OPS: dict[Any, tuple[str, bool | None]] = {
    **{getattr(duck_array_ops, op): (op, None) for op in (*_PLAIN_OPS, "first", "last")},
    **{getattr(np, op): (op, False) for op in (*_PLAIN_OPS, "any", "all")},
    **{getattr(np, f"nan{op}"): (op, True) for op in _PLAIN_OPS},
    duck_array_ops.count: ("count", True),
    duck_array_ops.array_any: ("any", False),
    duck_array_ops.array_all: ("all", False),
}
_OWN_OPTIONS = {"sum": "min_count", "prod": "min_count", "std": "ddof", "var": "ddof"}
# They tell flox how to work.
_FLOX_OPTIONS = ("method", "engine", "reindex")
_NAME = "__values__"


@hook("core.groupby.DataArrayGroupByBase.reduce", "core.groupby.DatasetGroupByBase.reduce")
def _reduce(original: Any, grouped: Any, func: Any, dim: Any = None, **options: Any) -> Any:
    if not is_lazy(grouped._obj) or func not in list(_OPS):
        return original(grouped, func, dim, **options)
    options = {name: x for name, x in options.items() if name not in _FLOX_OPTIONS}
    fill = {"fill_value": options.pop("fill_value")} if "fill_value" in options else {}
    passed = {name: x for name, x in options.items() if name not in ("axis", "shortcut")}
    op, skips = _OPS[func]
    known = {"keep_attrs", "numeric_only", "skipna", _OWN_OPTIONS.get(op)}
    if options.get("axis") is not None or not known.issuperset(passed):
        return original(grouped, func, dim, **options, **fill)

    def labelled(x: LazyArray, axes: list[int], **labels: Any) -> LazyArray:
        skipna, own = options.get("skipna") if skips is None else skips, {}
        if skipna is None and op in ("mean", "first", "last"):
            skipna = True  # NaT too.
        if "ddof" in options:
            own["ddof"] = options["ddof"]
        if skips_nan(skipna, x.dtype) and options.get("min_count") is not None:
            own = {
                "min_count": options["min_count"],
                "dtype": x.dtype if x.dtype.kind == "f" else float,
            }
        return statistic(op, x, axes, skips_nan(skipna, x.dtype), **labels, **own)

    return _Grouping(grouped, dim, options).result(
        labelled,
        lambda static, dims: static.reduce(func, dims, **passed),
        lambda rest: original(rest, func, dim, **options),
        fill,
    )


@hook("core.groupby.GroupBy.quantile")
def _quantile(original: Any, grouped: Any, q: Any, dim: Any = None, **options: Any) -> Any:
    if not is_lazy(grouped._obj) or options.get("interpolation") is not None:
        return original(grouped, q, dim, **options)
    shares, method = np.asarray(q, np.float64), options.get("method", "linear")

    def labelled(x: LazyArray, axes: list[int], **labels: Any) -> LazyArray:
        dtype = numpy_dtype(np.quantile, x.dtype, np.atleast_1d(shares), method=method)
        own = {
            "q": shares.tolist(),
            "method": method,
            "dtype": None if dtype.kind in "Mm" else dtype,
        }
        return statistic(
            "quantile", x, axes, skips_nan(options.get("skipna"), x.dtype), **labels, **own
        )

    return _Grouping(grouped, dim or None, options, ["quantile"] * shares.ndim).result(
        labelled,
        lambda static, dims: static.quantile(q, dims, **options),
        lambda rest: original(rest, q, dim, **options),
        {},
    )


class _Grouping:
    """One reduction of a GroupBy. `added` has the dimensions that the op puts first."""

    def __init__(self, grouped: Any, dim: Any, options: Mapping[str, Any], added: Any = ()) -> None:
        self._grouped, self._added, self._options = grouped, added, options
        obj, codes = grouped._original_obj, grouped.encoded.codes.variable
        dataset = obj if isinstance(obj, xr.Dataset) else obj.rename(_NAME).to_dataset()
        # A grouper may add a dimension, as that of overlapping seasons does.
        self._dataset = dataset.expand_dims([d for d in codes.dims if d not in dataset.dims])
        asked = (
            self._dataset.dims
            if dim is ...
            else one_or_many(grouped._group_dim if dim is None else dim)
        )
        self._dims = {
            d for one in asked for d in (codes.dims if one == grouped._group_dim else [one])
        }
        self._dims |= set(codes.dims) - set(dataset.dims)
        #: The codes that occur, and each element's position among them.
        self._present, positions = ranked(codes.values)
        if self._present.size and self._present[0] < 0:
            self._present, positions = self._present[1:], positions - 1
        self._codes = xr.Variable(codes.dims, positions.astype(np.int32))
        (self._new,) = grouped.encoded.unique_coord.dims
        # xarray's own rule, which depends on its options and its version, is found by trying it.
        probe = xr.Variable((), 0, {"kept": 1}).sum(keep_attrs=options.get("keep_attrs"))
        self._keeps_attrs = bool(probe.attrs)

    def result(
        self,
        labelled: Callable[..., LazyArray],
        reduce_static: Callable[[xr.Dataset, list[Hashable]], xr.Dataset],
        reduce_in_loop: Callable[[Any], Any],
        fill: Mapping[str, Any],
    ) -> Any:
        """The reduced object, each of whose variables goes to one of three functions.

        Args:
            labelled: Makes the engine's node for a variable that lies along the groups.
            reduce_static: Reduces the variables that do not.
            reduce_in_loop: xarray's own loop over the groups, for what the engine cannot take.
        """
        grouped, dataset, along = self._grouped, self._dataset, set(self._codes.dims)
        is_valid = along & self._dims and self._dims <= set(dataset.dims) and self._present.size
        if grouped._by_chunked or not is_valid:
            return reduce_in_loop(grouped)
        names = [name for name, x in dataset.data_vars.variables.items() if along & set(x.dims)]
        made = {}
        for name in set(names) - set(grouped.encoded.coords):
            try:
                made[name] = self._variable(dataset.variables[name], labelled)
            except DECLINED:
                continue
        if not made:
            return reduce_in_loop(grouped)
        static = dataset.drop_vars(names)
        static = reduce_static(static, [dim for dim in static.dims if dim in self._dims])
        sizes = {self._new: self._present.size}
        spread = {
            name: x.set_dims({**sizes, **x.sizes}) for name, x in static.data_vars.variables.items()
        }
        stale = [
            name for name, x in static.coords.variables.items() if name in grouped.encoded.coords
        ]
        result = self._finished(static.drop_vars([*spread, *stale]).assign(spread | made), fill)
        if isinstance(result, xr.DataArray):
            return result
        if set(names) - set(made) - set(grouped.encoded.coords):
            rest = copy.copy(grouped)
            rest._obj = grouped._obj.drop_vars(made)
            result = reduce_in_loop(rest).assign({name: result.variables[name] for name in made})
        kept = [name for name in dataset.data_vars if name in result.data_vars]
        return result.drop_vars(kept).assign({name: result.variables[name] for name in kept})

    def _variable(self, variable: xr.Variable, labelled: Callable[..., LazyArray]) -> xr.Variable:
        if (
            not can_hold(variable.dtype)
            or variable.dtype.kind == "c"
            or hasattr(variable._data, "dask")
        ):
            raise UnsupportedError
        dims = list(dict.fromkeys([*variable.dims, *self._codes.dims]))
        axes = [axis for axis, dim in enumerate(dims) if dim in self._dims]
        x, labels = laid_out(variable, dims), laid_out(self._codes, dims)
        data: Any = labelled(x, axes, by=labels, groups=self._present.size)
        if data.dtype.kind in "biu" and data.tensor.may_miss:
            # Only labels that vary along a kept dimension leave a group empty.
            if not set(self._codes.dims) <= self._dims:
                data = LazyArray(data.tensor.fill_missing(np.nan))
            elif not x.tensor.may_miss:
                data = LazyArray(data.tensor.fill_missing(np.zeros((), data.dtype)))
        kept = [dim for dim in dims if dim not in self._dims]
        at = axes[0]
        attrs = variable.attrs if self._keeps_attrs else None
        data = data if is_lazy(variable) else as_array(data).compute()
        result = xr.Variable([*self._added, *kept[:at], self._new, *kept[at:]], data, attrs)
        return result.transpose(self._new, ...)

    def _finished(self, combined: Any, fill: Mapping[str, Any]) -> Any:
        """Gives the result the coordinates and the order of dimensions that xarray's loop would."""
        grouped, encoded, new = self._grouped, self._grouped.encoded, self._new
        if self._present.size != encoded.unique_coord.size:  # Labels were given that do not occur.
            numbered = combined.assign_coords({new: self._present})
            combined = numbered.reindex({new: range(encoded.unique_coord.size)}, **fill).drop_vars(
                new
            )
        if isinstance(grouped._obj, xr.DataArray):
            combined = combined[_NAME].transpose(..., new, *self._added)
            is_each_alone = np.array_equal(self._codes.values.ravel(), np.arange(self._codes.size))
            if new == grouped._group_dim and is_each_alone:  # Its other coordinates still hold.
                coords = (
                    grouped._obj.reset_index(new, drop=True)
                    if new in grouped._obj.xindexes
                    else grouped._obj
                )
                own = coords.coords.variables.items()
                combined = combined.assign_coords({k: x for k, x in own if x.dims == (new,)})
            combined = grouped._restore_dim_order(combined)
            combined.name = grouped._obj.name
        combined = combined.assign_coords(encoded.coords)
        if fill and len(grouped.groupers) == 1:
            combined = combined.reindex({new: encoded.full_index}, **fill)
        elif fill:
            raise TypeError("fill_value needs one grouper; call fillna on the result")
        combined = grouped._maybe_reindex(grouped._maybe_unstack(combined))
        return combined.rename({RESAMPLE_DIM: grouped._dim}) if new == RESAMPLE_DIM else combined
