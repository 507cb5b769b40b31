"""Makes a call through one of Tenfold's interfaces."""

import dask
import numpy as np
import stages
import xarray as xr
from draw import BINS, PAIR_OPS, QUANTILES, SUMMARY, TOP
from inputs import DIMS, FILL

import tenfold
import tenfold.dask
import tenfold.xarray


def _op_and_options(call):
    options = {
        "quantile": {"q": QUANTILES},
        "histogram": {"bins": BINS, "range": (call.centre - 32, call.centre + 32)},
        "topk": {"k": TOP},
    }.get(call.op, {})
    if call.missing == "fill":
        options["fill_values"] = FILL
    return {"summary": SUMMARY, "distance": "mean"}.get(call.op, call.op), options


def _open(call, client, path):
    if call.source == "npy":
        return client.open(path)
    if call.source == "bucket":
        return client.open(f"{path}/v")
    return client.open(path, "v", **({"concat": "t"} if call.source == "files" else {}))


def _through_client(call, inputs, client, paths, timeout):
    x, *rest = map(call.viewed, inputs.arrays or [_open(call, client, path) for path in paths])
    if call.stage != "none":
        x = stages.ours(call, tenfold.lazy(x))
    if call.op == "values":
        return client.compute(x, timeout=timeout)[0]
    op, options = _op_and_options(call)
    if call.op == "distance":
        x = abs(tenfold.lazy(x).astype(np.promote_types(x.dtype, np.float32)) - rest[0])
    elif call.op in PAIR_OPS:
        options["other"] = rest[0]
    given = {"by": inputs.labels, "weights": inputs.weights, "mask": inputs.mask}
    options |= {name: operand for name, operand in given.items() if operand is not None}
    options |= {"groups": call.groups} if call.groups_given else {}
    options |= {"skip_nan": True} if call.missing == "nan" else {}
    if call.interface != "dask":
        return client.reduce(x, op, axis=call.axes, timeout=timeout, **options)
    return dask.compute(tenfold.dask.reduce(x, op, call.axes, timeout=timeout, **options))[0]


def _through_xarray(call, inputs, paths, timeout):
    arrays = [xr.DataArray(array, dims=DIMS[: array.ndim]) for array in inputs.arrays]
    concat = {"concat": "t"} if call.source == "files" else {}
    arrays += [tenfold.xarray.open_dataset(path, **concat)["v"] for path in paths]
    x, *rest = map(call.viewed, arrays)
    op, options = _op_and_options(call)
    options |= {"other": rest[0]} if rest else {}
    for name, operand in {
        "by": inputs.labels,
        "weights": inputs.weights,
        "mask": inputs.mask,
    }.items():
        if operand is not None:
            options[name] = xr.DataArray(operand, dims=x.dims, name=name).squeeze()
    dims = [x.dims[axis] for axis in call.axes]
    return x.tenfold.reduce(op, dims, skipna=call.missing != "none", timeout=timeout, **options)


def compute(call, inputs, client, paths, timeout):
    if call.interface == "xarray":
        return _through_xarray(call, inputs, paths, timeout)
    return _through_client(call, inputs, client, paths, timeout)


def in_rivals_form(call, result):
    """A list of results with any labels' axis last, and the labels that are on that axis."""
    results = [result[op] for op in SUMMARY] if call.op == "summary" else [result]
    results = [each[0] if isinstance(each, tuple) else each for each in results]
    if call.labels == "none":
        return [each.values if call.interface == "xarray" else each for each in results], slice(
            None
        )
    if call.interface == "xarray":
        order = ("quantile", ..., "by")
        arrays = [each.transpose(*order, missing_dims="ignore").values for each in results]
        return arrays, results[0]["by"].values
    axis = call.axes[0] + (call.op == "quantile")
    return [np.moveaxis(each, axis, -1) for each in results], slice(None)
