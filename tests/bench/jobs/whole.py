"""Whole jobs, from files on disk to the answer, opening included."""

import dataclasses
import json

import dask
import numpy as np
import torch
import xarray as xr
from job import Job, normal
from safetensors import safe_open
from safetensors.torch import save_file
from stats import MONTHS, regions

import tenfold
from tests.bench.cubes import CHUNK, SHAPE, temperatures
from tests.support.servers import Server

AREA = np.cos(np.linspace(-1.56, 1.56, SHAPE[1]))
REGIONS = regions(*SHAPE[1:])
# The tensors of one layer of a transformer, as multiples of its width.
LAYER = {
    "q": (1, 1),
    "k": (1, 1),
    "v": (1, 1),
    "o": (1, 1),
    "up": (4, 1),
    "down": (1, 4),
    "norm": (1,),
}
WIDTH, LAYERS, LAYERS_PER_SHARD = 1280, 16, 4


def _another_way(job, way, run):
    return dataclasses.replace(
        job, name=f"the same, {way}", target=0, tenfold=run, is_embedded=False
    )


def _climate_with_tenfold(path, client=tenfold):
    t = client.open(path, "t")
    with client.batch() as batch:
        answers = [
            batch.mean(t, axis="time", by=MONTHS[:, None, None], groups=12),
            batch.mean(t, axis=("y", "x"), weights=AREA[:, None]),
            batch.mean(t, axis=("y", "x"), by=REGIONS, groups=30),
            batch.quantile(t, 0.95, axis="time"),
        ]
    return [answer.result() for answer in answers]


def _climate_with_xarray(t):
    t = t.assign_coords(month=("time", MONTHS), region=(("y", "x"), REGIONS))
    by_region = xr.groupers.UniqueGrouper(labels=np.arange(30))
    answers = dask.compute(
        t.groupby("month").mean("time"),
        t.weighted(xr.DataArray(AREA, dims="y")).mean(["y", "x"]),
        t.groupby(region=by_region).mean(["y", "x"]).transpose("time", ...),
        (t.chunk(time=-1) if t.chunks else t).quantile(0.95, "time"),
    )
    return [answer.values for answer in answers]


def _comparison_with_tenfold(first, second):
    a, b = tenfold.open(first, "t"), tenfold.open(second, "t")
    with tenfold.batch() as batch:
        answers = [batch.rms(a - b, axis="time"), batch.corr(a, b, axis="time")]
    return [answer.result() for answer in answers]


def _comparison_with_xarray(a, b, difference):
    answers = dask.compute(np.sqrt((difference**2).mean("time")), xr.corr(a, b, "time"))
    return [answer.values for answer in answers]


def _cubes(directory):
    first, second = directory / "first.zarr", directory / "second.zarr"
    data = temperatures()
    for path, run in ((first, data), (second, data + normal(*SHAPE, seed=5))):
        run.to_zarr(path, mode="w", encoding={"t": {"chunks": CHUNK}}, consolidated=False)

    def opened(path, chunks):
        t = xr.open_zarr(path, chunks=chunks, consolidated=False).t
        return t.load() if chunks is None else t

    def compare(chunks, dtype=np.float32):
        a, b = opened(first, chunks), opened(second, chunks)
        wide = [run.astype(dtype, copy=False) for run in (a, b, a - b)]
        return _comparison_with_xarray(*wide)

    climate = Job(
        "four statistics of a climate cube",
        5,
        lambda: _climate_with_tenfold(first),
        lambda: _climate_with_xarray(opened(first, {}).astype(np.float64)),
        {
            "xarray": lambda: _climate_with_xarray(opened(first, None)),
            "xarray with Dask": lambda: _climate_with_xarray(opened(first, {})),
        },
    )
    yield climate
    with (
        Server("--data-root", directory, "--cache-size", 0) as server,
        tenfold.Client(server.address) as client,
    ):
        yield _another_way(climate, "over gRPC", lambda: _climate_with_tenfold(first.name, client))
    yield Job(
        "RMSE and correlation of two runs",
        4,
        lambda: _comparison_with_tenfold(first, second),
        lambda: compare({}, np.float64),
        {"xarray": lambda: compare(None), "xarray with Dask": lambda: compare({})},
    )


def _save_checkpoint(directory, noise):
    directory.mkdir(exist_ok=True)
    torch.manual_seed(0)
    shards = {}
    for first in range(0, LAYERS, LAYERS_PER_SHARD):
        tensors = {}
        for layer in range(first, first + LAYERS_PER_SHARD):
            for name, multiples in LAYER.items():
                weights = torch.randn([WIDTH * multiple for multiple in multiples]) * 0.02
                tensors[f"layers.{layer}.{name}"] = (weights + noise * weights.roll(1)).bfloat16()
        file = f"model-{first // LAYERS_PER_SHARD + 1:05}.safetensors"
        save_file(tensors, directory / file)
        shards |= dict.fromkeys(tensors, file)
    (directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


def _tensors_with_torch(directory):
    tensors = {}
    for path in directory.glob("*.safetensors"):
        with safe_open(path, "pt") as shard:
            tensors |= {name: shard.get_tensor(name).ravel() for name in shard.keys()}  # noqa: SIM118
    return [tensors[name] for name in sorted(tensors)]


def _tensors_with_tenfold(directory):
    return [tensor for _, tensor in sorted(tenfold.open_all(directory).items())]


def _survey_with_torch(directory, dtype):
    rows = []
    for tensor in _tensors_with_torch(directory):
        wide = tensor.to(dtype)
        std, mean = torch.std_mean(wide, correction=0)
        counts = [torch.count_nonzero(found(tensor)) for found in (torch.isnan, torch.isinf)]
        rows.append([float(value) for value in (*wide.aminmax(), mean, std, *counts)])
    return list(np.transpose(rows))


def _survey_with_tenfold(directory):
    ops = ["min", "max", "mean", "std"]
    with tenfold.batch() as batch:
        answers = [
            (
                batch.reduce(t, ops, dtype="float64"),
                batch.sum(tenfold.isnan(t)),
                batch.sum(tenfold.isinf(t)),
            )
            for t in _tensors_with_tenfold(directory)
        ]
    rows = [[*first.result().values(), nan.result(), inf.result()] for first, nan, inf in answers]
    return list(np.transpose(rows))


def _difference_with_torch(first, second, dtype):
    rows = []
    for a, b in zip(_tensors_with_torch(first), _tensors_with_torch(second), strict=True):
        a, b = a.to(dtype), b.to(dtype)
        cosine = a.dot(b) / (a.dot(a) * b.dot(b)).sqrt()
        rows.append([float(a.sub_(b).abs_().max()), float(cosine)])
    return list(np.transpose(rows))


def _difference_with_tenfold(first, second):
    with tenfold.batch() as batch:
        answers = [
            (batch.abs_max(a.astype("float32") - b), batch.cosine(a, b, dtype="float64"))
            for a, b in zip(
                _tensors_with_tenfold(first), _tensors_with_tenfold(second), strict=True
            )
        ]
    return list(np.transpose([[answer.result() for answer in pair] for pair in answers]))


def _checkpoints(directory):
    first, second = directory / "first", directory / "second"
    _save_checkpoint(first, 0)
    _save_checkpoint(second, 0.05)
    yield Job(
        "survey of a checkpoint",
        4,
        lambda: _survey_with_tenfold(first),
        lambda: _survey_with_torch(first, torch.float64),
        {"PyTorch": lambda: _survey_with_torch(first, torch.float32)},
    )
    yield Job(
        "comparison of two checkpoints",
        4,
        lambda: _difference_with_tenfold(first, second),
        lambda: _difference_with_torch(first, second, torch.float64),
        {"PyTorch": lambda: _difference_with_torch(first, second, torch.float32)},
    )


def jobs(directory):
    yield from _cubes(directory)
    yield from _checkpoints(directory)
