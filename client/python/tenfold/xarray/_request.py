"""One call of the accessor: what the engine is asked, and the labels that its answers get."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from tenfold._op_table import INDEXED, ops_of
from tenfold._results import Histogram, ValueAndIndex
from tenfold._spec import one_or_many
from tenfold.xarray._file_array import lazy_array_of
from tenfold.xarray._groups import Groups
from tenfold.xarray._labels import Labelled
from tenfold.xarray._operands import at_points_of, check_dims, with_distinct_dims, without_unit_axes
from tenfold.xarray._variable import Submit, VariableCall, holds_cftime

#: Gives the labelled result of each op, once the engine has answered.
Finish: TypeAlias = Callable[[], dict[str, Any]]

_TENSORS = ("other", "weights", "mask")
# Ops that leave a Dataset's variable as it is if it has none of the reduced dimensions.
_SPARING = ("quantile", "histogram", "topk")
# Ops for which a Dataset keeps its variables of times.
_OF_TIMES = ops_of(
    "Mean", "Extreme", "ExtremeWithIndex", "Index", "Quantile", "Count", "End", "Mode"
)


class Request:
    """It takes `options` for its own."""

    def __init__(self, obj: Labelled, ops: list[str], dim: Any, options: dict[str, Any]) -> None:
        given = {role: x for role in _TENSORS if (x := options.pop(role, None)) is not None}
        for role, operand in given.items():
            if not isinstance(operand, (xr.DataArray, type(obj))):
                kind = type(operand).__name__
                raise TypeError(f"{role} is a {kind}; make a DataArray of it, to name its axes")
        dims = None if dim is None or dim is ... else one_or_many(dim)
        obj, old_names = with_distinct_dims(obj)
        if dims is not None:
            dims += [new for new, old in old_names.items() if old in dims and new not in dims]
        self._obj, self._ops, self._options = obj, ops, options
        self._operands: dict[str, Labelled] = {}
        for role, operand in given.items():
            operand, _ = with_distinct_dims(operand)
            operand = without_unit_axes(obj, operand)
            check_dims(obj, operand, role, dims)
            for earlier in (obj, *self._operands.values()):
                operand = at_points_of(earlier, operand, role)
            self._operands[role] = operand
        # Whatever this version of xarray and its options would do.
        probe = xr.Variable((), 0, {"kept": 1}).sum(keep_attrs=options.pop("keep_attrs", None))
        self._keeps_attrs = bool(probe.attrs)
        self._keepdims = options.pop("keepdims", False)

        by = options.pop("by", None)
        self._groups = None if by is None else Groups(obj, by, dims)
        known = list(dict.fromkeys(d for x in (obj, *self._operands.values()) for d in x.dims))
        if dims is None:
            is_grouped = self._groups and dim is None
            dims = [d for d in known if not is_grouped or d in self._grouped_dims]
        if unknown := [d for d in dims if d not in known]:
            raise ValueError(f"dimension {unknown[0]!r} is not found; there are {tuple(known)}")
        if self._groups and not self._grouped_dims & set(dims):
            raise ValueError(f"by varies along {self._groups.codes.dims}; reduce one of those")
        self._dims: list[Hashable] = dims

    @property
    def _grouped_dims(self) -> set[Hashable]:
        return set(self._groups.codes.dims) if self._groups else set()

    def start(self, submit: Submit) -> Finish:
        obj = self._obj
        if isinstance(obj, xr.DataArray):
            call = self._call(obj.name, obj.variable, submit)
            return lambda: {op: _shaped(op, self._arrays(obj, call, op)) for op in self._ops}
        names = [name for name in obj.data_vars if self._takes(name)]
        calls = {name: self._call(name, obj.variables[name], submit) for name in names}
        return lambda: {op: _shaped(op, self._datasets(obj, calls, op)) for op in self._ops}

    def _takes(self, name: Hashable) -> bool:
        """As xarray does, it drops what the op does not take, and what the other Dataset lacks."""
        variable = self._obj[name].variable
        is_time = variable.dtype.kind in "Mm" or holds_cftime(variable)
        is_reduced = _OF_TIMES.issuperset(self._ops) and set(self._dims) & set(variable.dims)
        return bool(is_reduced if is_time else variable.dtype.kind in "biufcV") and all(
            name in x for x in self._operands.values() if isinstance(x, xr.Dataset)
        )

    def _call(self, name: Hashable, variable: xr.Variable, submit: Submit) -> VariableCall:
        operands = {
            role: (x[name] if isinstance(x, xr.Dataset) else x).variable
            for role, x in self._operands.items()
        }
        groups = self._groups
        if isinstance(self._obj, xr.Dataset) and not self._grouped_dims & set(variable.dims):
            groups = None
        if isinstance(self._obj, xr.Dataset) and not set(self._dims) & set(variable.dims):
            # Weights would give it the very dimensions that are to go.
            operands.pop("weights", None)
        dims = [*self._dims, *(groups.added if groups else ())]
        return VariableCall(variable, operands, groups, self._ops, dims, self._options, submit)

    def _arrays(self, obj: xr.DataArray, call: VariableCall, op: str) -> list[xr.DataArray]:
        arrays = []
        for part in call.outputs(op, self._keepdims, self._keeps_attrs):
            if self._groups and "edge" not in part.dims:
                part = part.transpose(*_grouped_order(part.dims, obj.dims, self._groups))
            coords = self._coords(op, part.dims)
            arrays.append(xr.DataArray(part, name=obj.name).assign_coords(coords))
        return arrays

    def _datasets(
        self, obj: xr.Dataset, calls: Mapping[Hashable, VariableCall], op: str
    ) -> list[xr.Dataset]:
        datasets = []
        outputs = {
            name: call.outputs(op, self._keepdims, self._keeps_attrs)
            for name, call in calls.items()
        }
        for at in range(2 if op in INDEXED or op == "histogram" else 1):
            parts = {name: both[at] for name, both in outputs.items()}
            is_edges = op == "histogram" and at == 1
            for name, variable in obj.data_vars.variables.items():
                is_apart = not set(self._dims) & set(variable.dims)
                if is_apart and not is_edges and (op in _SPARING or name not in parts):
                    parts[name] = variable
                if self._groups and name in parts and not is_edges:
                    parts[name] = self._groups.in_dataset(parts[name])
            kept = ["edge"] if is_edges else [d for d in obj.dims if d not in self._dims]
            dims = {*kept, *(dim for part in parts.values() for dim in part.dims)}
            attrs = obj.attrs if self._keeps_attrs else None
            datasets.append(xr.Dataset(parts, attrs=attrs).assign_coords(self._coords(op, dims)))
        return datasets

    def _coords(self, op: str, dims: Iterable[Hashable]) -> xr.Coordinates:
        """The coordinates of a result with these dimensions."""
        dims = set(dims)
        kept = dims - set(self._dims)
        merged = xr.Dataset()
        for x in (*reversed(self._operands.values()), self._obj):
            gone = [name for name, coord in x.coords.variables.items() if set(coord.dims) - kept]
            merged = merged.assign_coords(x.coords.to_dataset().drop_vars(gone).coords)
        if self._groups:
            new = {name: coord for name, coord in self._groups.coords.items() if name in dims}
            merged = merged.assign_coords(new)
        if op == "quantile":  # xarray's drops the scalar coordinates.
            merged = merged.drop_vars([name for name, x in merged.variables.items() if not x.dims])
            merged = merged.assign_coords(quantile=np.asarray(self._options["q"], np.float64))
        for coord in merged.variables.values():
            if lazy_array_of(coord) is not None:
                coord.load()  # A result outlives its client and its file.
        return merged.coords


def _grouped_order(
    dims: tuple[Hashable, ...], before: tuple[Hashable, ...], groups: Groups
) -> list[Hashable]:
    """xarray's: one grouping along one dimension takes its place, and all else new goes last."""
    if len(groups.sizes) == groups.codes.ndim == 1:
        order = [next(iter(groups.sizes)) if dim in groups.codes.dims else dim for dim in before]
        order += [*groups.sizes, *dims]
    else:
        order = [*(dim for dim in (*before, *dims) if dim not in groups.sizes), *groups.sizes]
    return sorted(dims, key=order.index)


def _shaped(op: str, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return (Histogram if op == "histogram" else ValueAndIndex)(*parts)
