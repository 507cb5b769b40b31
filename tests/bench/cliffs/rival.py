"""A call's plain rival: read it all with the format's library, then NumPy, numbagg or pandas."""

import asyncio
import concurrent.futures
import functools
import math
import urllib.error
import urllib.request

import netCDF4
import numbagg
import numpy as np
import pandas as pd
import stages
import zarr
from draw import BINS, QUANTILES, SUMMARY, TOP
from inputs import FILL

REQUESTS_AT_ONCE = 32  # As Tenfold has.
zarr.config.set({"async.concurrency": REQUESTS_AT_ONCE})
_REQUESTS = concurrent.futures.ThreadPoolExecutor(REQUESTS_AT_ONCE)


class _WebStore(zarr.storage.MemoryStore):
    """Fetches each key from a web server."""

    def __init__(self, url):
        super().__init__(read_only=True)
        self._url = url

    def _fetch(self, key):
        try:
            with urllib.request.urlopen(f"{self._url}/{key}", timeout=60) as reply:
                return reply.read()
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return None

    async def get(self, key, prototype, byte_range=None):
        data = await asyncio.wrap_future(_REQUESTS.submit(self._fetch, key))
        return None if data is None else prototype.buffer.from_bytes(data)


def _read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        return file["v"][...]


def read(call, name, directory, url):
    if call.source == "npy":
        return np.load(directory / name)
    if call.source == "netcdf":
        return _read_netcdf(directory / name)
    if call.source == "files":
        return np.concatenate([_read_netcdf(path) for path in sorted(directory.glob(name))])
    store = _WebStore(f"{url}/{name}/v") if call.source == "bucket" else directory / name / "v"
    return zarr.open_array(store, mode="r", zarr_format=3)[...]


class _Groups:
    """Reduces arrays of the view's shape. A result has the kept axes, flat, and then any labels."""

    def __init__(self, call, labels):
        self._call = call
        self._has_nan = call.missing != "none"
        self._labels = labels
        if labels is not None:
            self._count = call.groups if call.groups_given else labels.max() + 1
            self._codes = np.broadcast_to(labels, call.shape_along(call.axes)).ravel()

    def _rows(self, x):
        """A row for each position on the kept axes."""
        axes = self._call.axes
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        return moved.reshape(-1, math.prod(moved.shape[-len(axes) :]))

    def reduce(self, op, x):
        options = {"ddof": 0} if op in ("var", "std") else {}
        if self._labels is not None:
            x = x if x.dtype.kind == "f" else x.astype(float)  # numbagg would sum in x's dtype.
            grouped = getattr(numbagg, f"group_nan{op}")
            return grouped(self._rows(x), self._codes, axis=-1, num_labels=self._count, **options)
        if op == "argmax":
            return self._rows(np.fmax(x, -np.inf) if self._has_nan else x).argmax(-1)
        if op == "count":
            return (x == x).sum(self._call.axes).ravel()
        if op in ("min", "max"):
            return getattr(np, f"f{op}").reduce(x, self._call.axes).ravel()
        if self._has_nan:
            return getattr(numbagg, f"nan{op}")(self._rows(x), axis=-1, **options)
        return getattr(np, op)(x, self._call.axes).ravel()

    def sum(self, x):
        return self.reduce("sum", np.broadcast_to(x, self._call.view_shape))

    def quantiles(self, x, q):
        """With q on the first axis."""
        if self._labels is None and self._has_nan:
            return numbagg.nanquantile(self._rows(x), q, axis=-1)
        if self._labels is None:
            return np.quantile(x, q, self._call.axes)
        groups = pd.DataFrame(self._rows(x).T, copy=False).groupby(self._codes)
        tables = [groups.median()] if q == [0.5] else _by_q(groups.quantile(q), q)
        return np.stack([table.reindex(range(self._count)).to_numpy().T for table in tables])

    def top(self, x):
        return np.sort(np.partition(self._rows(x), -TOP)[:, -TOP:])[:, ::-1]


def _by_q(table, q):
    return [table.xs(each, level=1) for each in q]


def _weighted(groups, op, x, weights, has_nan):
    total = groups.sum(x * weights)
    if op == "sum":
        return total
    weight = groups.sum(np.where(np.isnan(x), np.nan, weights) if has_nan else weights)
    if op == "mean":
        return total / weight
    variance = np.maximum(groups.sum(x * weights * x) / weight - (total / weight) ** 2, 0)
    return variance if op == "var" else np.sqrt(variance)


def compute(call, inputs, arrays, least_float=np.float32):
    """The call's results, as a list. Sums of products and of missing values take floats."""
    x, *rest = (call.viewed(array) for array in arrays)
    if call.stage != "none":
        x = stages.rival(call, x, least_float)
    if call.op == "values":
        return [x]
    as_float = functools.partial(np.asarray, dtype=np.promote_types(x.dtype, least_float))
    if x.dtype.kind == "f" or call.missing != "none":
        x = as_float(x)
    if call.missing in ("fill", "mask"):
        x = np.where(x == FILL if call.missing == "fill" else inputs.mask, np.nan, x)
    groups = _Groups(call, inputs.labels)
    if inputs.weights is not None:
        weights = as_float(inputs.weights)
        return [_weighted(groups, call.op, as_float(x), weights, call.missing != "none")]
    match call.op:
        case "summary":
            return [groups.reduce(op, x) for op in SUMMARY]
        case "median" | "quantile":
            return [groups.quantiles(x, [0.5] if call.op == "median" else QUANTILES)]
        case "histogram":
            return [np.histogram(x, BINS, (call.centre - 32, call.centre + 32))[0]]
        case "topk":
            return [groups.top(x)]
        case "l2":
            return [np.sqrt(groups.sum(np.square(as_float(x))))]
        case "logsumexp":
            peak = as_float(x.max(call.axes, keepdims=True))
            return [np.log(groups.sum(np.exp(x - peak))) + peak.ravel()]
        case "dot":
            return [groups.sum(as_float(x) * rest[0])]
        case "distance":
            return [groups.reduce("mean", abs(as_float(x) - rest[0]))]
        case "corr":
            x, y = as_float(x) - call.centre, as_float(rest[0]) - call.centre
            mx, my, xx, yy, xy = (groups.reduce("mean", z) for z in (x, y, x * x, y * y, x * y))
            return [(xy - mx * my) / np.sqrt((xx - mx * mx) * (yy - my * my))]
    return [groups.reduce(call.op, x)]
