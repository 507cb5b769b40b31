"""Statistics of normal float32, in this process."""

import dataclasses
import itertools

import bottleneck
import duckdb
import flox
import numbagg
import numpy as np
import polars as pl
import torch
from job import Job, normal

import tenfold

MONTHS = np.repeat(np.arange(12), [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def regions(height, width, count=30):
    """Each cell's nearest of some random centres."""
    centres = np.random.default_rng(1).random((count, 2, 1, 1)) * [[[height]], [[width]]]
    return ((centres - np.mgrid[:height, :width]) ** 2).sum(axis=1).argmin(axis=0)


def _means_by(x, labels, axis):
    return np.stack(
        [x.compress(labels == label, axis).mean(axis, np.float64) for label in np.unique(labels)],
        axis,
    )


def _order_statistics(flat, rows, days):
    series, tensor = pl.Series(flat), torch.from_numpy(flat)
    database = duckdb.connect(config={"threads": tenfold.describe().threads})
    database.register("numbers", {"x": flat})
    yield Job(
        "median of all",
        15,
        lambda: tenfold.median(flat),
        lambda: np.median(flat.astype(np.float64)),
        {
            "NumPy": lambda: np.median(flat),
            "Polars": series.median,
            "Bottleneck": lambda: bottleneck.median(flat),
            "DuckDB": lambda: database.sql("select median(x) from numbers").fetchone(),
        },
    )
    yield Job(
        "median of columns of 365",
        15,
        lambda: tenfold.median(days, axis=0),
        lambda: np.median(days, axis=0),
        {
            "NumPy": lambda: np.median(days, axis=0),
            "PyTorch": lambda: torch.from_numpy(days).median(0),
            "Bottleneck": lambda: bottleneck.median(days, axis=0),
        },
    )
    q = [0.05, 0.5, 0.95]
    yield Job(
        "three quantiles of rows of 4096",
        10,
        lambda: tenfold.quantile(rows, q, axis=1),
        lambda: np.quantile(rows.astype(np.float64), q, axis=1),
        {
            "NumPy": lambda: np.quantile(rows, q, axis=1),
            "numbagg": lambda: numbagg.nanquantile(rows, q, axis=1),
        },
    )
    yield Job(
        "histogram, 256 bins",
        8,
        lambda: tenfold.histogram(flat, bins=256, range=(-4, 4))[0],
        lambda: np.histogram(flat, 256, (-4, 4))[0],
        {
            "NumPy": lambda: np.histogram(flat, 256, (-4, 4)),
            "PyTorch": lambda: torch.histc(tensor, 256, -4, 4),
        },
    )
    yield Job(
        "top 10 of all",
        20,
        lambda: tenfold.topk(flat, 10)[0],
        lambda: tensor.topk(10).values,
        {
            "NumPy": lambda: np.argpartition(flat, -10)[-10:],
            "PyTorch": lambda: tensor.topk(10),
            "Polars": lambda: series.top_k(10),
        },
    )
    yield Job(
        "top 10 of rows",
        6,
        lambda: tenfold.topk(rows, 10, axis=1)[0],
        lambda: torch.from_numpy(rows).topk(10).values,
        {"PyTorch": lambda: torch.from_numpy(rows).topk(10)},
    )


def _groups(flat, days, grid):
    starts, lengths = np.searchsorted(MONTHS, range(12)), np.bincount(MONTHS)[:, None]
    yield Job(
        "monthly mean over axis 0",
        10,
        lambda: tenfold.mean(days, axis=0, by=MONTHS[:, None], groups=12),
        lambda: _means_by(days, MONTHS, 0),
        {
            "NumPy": lambda: np.add.reduceat(days, starts) / lengths,
            "numbagg": lambda: numbagg.group_nanmean(days, MONTHS, axis=0, num_labels=12),
            "flox": lambda: flox.groupby_reduce(days.T, MONTHS, func="mean"),
        },
    )
    cells = regions(*grid).ravel()
    yield Job(
        "regional mean over the last axis",
        4,
        lambda: tenfold.mean(days, axis=1, by=cells, groups=30),
        lambda: _means_by(days, cells, 1),
        {
            "numbagg": lambda: numbagg.group_nanmean(days, cells, axis=1, num_labels=30),
            "flox": lambda: flox.groupby_reduce(days, cells, func="mean"),
        },
    )
    labels = np.random.default_rng(2).integers(1000, size=flat.size, dtype=np.int32)
    yield Job(
        "sum by 1,000 scattered labels",
        1.2,
        lambda: tenfold.sum(flat, by=labels, groups=1000),
        lambda: np.bincount(labels, flat),
        {
            "NumPy": lambda: np.bincount(labels, flat),
            "numbagg": lambda: numbagg.group_nansum(flat, labels, num_labels=1000),
        },
    )


def _pairs(flat, rows):
    w = np.random.default_rng(3).random(rows.shape[1], np.float32)
    yield Job(
        "weighted mean of rows",
        1.5,
        lambda: tenfold.mean(rows, axis=1, weights=w),
        lambda: np.average(rows, 1, w.astype(np.float64)),
        {
            "BLAS": lambda: rows @ w / w.sum(),
            "PyTorch": lambda: torch.from_numpy(rows).mv(torch.from_numpy(w)) / w.sum(),
        },
    )
    a, b = np.split(flat, 2)
    frame = pl.DataFrame({"a": a, "b": b})
    yield Job(
        "correlation",
        5,
        lambda: tenfold.corr(a, b),
        lambda: np.corrcoef(a, b)[0, 1],
        {
            "NumPy": lambda: np.corrcoef(a, b),
            "Polars": lambda: frame.select(pl.corr("a", "b")),
            "PyTorch": lambda: torch.from_numpy(flat).view(2, -1).corrcoef(),
        },
    )
    yield Job(
        "max of abs(x - y)",
        5,
        lambda: tenfold.max(abs(tenfold.lazy(a) - b)),
        lambda: np.abs(a - b).max(),
        {
            "NumPy": lambda: np.abs(a - b).max(),
            "PyTorch": lambda: (torch.from_numpy(a) - torch.from_numpy(b)).abs_().max(),
        },
    )


def jobs(_):
    # From 32 MiB on, glibc maps each of a peer's temporaries afresh, so one size is under that.
    for mebibytes, grid in ((128, (240, 383)), (24, (120, 143))):
        flat = normal(mebibytes << 18)
        rows = flat.reshape(-1, 4096)
        days = flat[: 365 * grid[0] * grid[1]].reshape(365, -1)
        for job in itertools.chain(
            _order_statistics(flat, rows, days), _groups(flat, days, grid), _pairs(flat, rows)
        ):
            target = job.target if mebibytes == 128 else 0
            yield dataclasses.replace(job, name=f"{job.name}, {mebibytes} MiB", target=target)
