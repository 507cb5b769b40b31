"""Plain reductions through each way in. `x` is float32 (8191, 4099), 128 MiB."""

import dataclasses
import functools
import socket
import threading

import numpy as np
import torch
import xarray as xr
from job import Job, normal

import tenfold
from tests.bench.cubes import CHUNK, SHAPE, temperatures
from tests.support.servers import Server


def _beside_arrays(name, target, run, x, op, axis=None, repeats=1):
    tensor = torch.from_numpy(x)
    options = {"correction": 0} if op == "std" else {}
    peers = {
        "NumPy": lambda: getattr(x, op)(axis),
        "PyTorch": lambda: getattr(tensor, op)(axis, **options),
    }
    return Job(name, target, run, lambda: getattr(x, op)(axis, np.float64), peers, repeats)


def _embedded(x):
    for size, target in (("1 KiB", 0), ("1 MiB", 0.3), ("16 MiB", 0.9)):
        count = {"1 KiB": 1 << 8, "1 MiB": 1 << 18, "16 MiB": 1 << 22}[size]
        part = x.ravel()[:count]
        run = functools.partial(tenfold.sum, part)
        repeats = min(2000, (1 << 24) // count)
        yield _beside_arrays(f"sum of {size}", target, run, part, "sum", repeats=repeats)
    yield _beside_arrays("sum of x", 0.95, lambda: tenfold.sum(x), x, "sum")
    yield _beside_arrays("std of x, axis 0", 5, lambda: tenfold.std(x, axis=0), x, "std", 0)
    halves = x[1:].reshape(2, -1)
    yield _beside_arrays(
        "sum over an axis of 2", 1, lambda: tenfold.sum(halves, axis=0), halves, "sum", 0
    )


def _derivatives(part):
    cotangent = normal(len(part), seed=1)

    def backward(op, dtype):
        tensor = torch.from_numpy(part).to(dtype).requires_grad_()
        function = getattr(torch, {"max": "amax"}.get(op, op))
        result = function(tensor, 1, **({"correction": 0} if op == "std" else {}))
        return torch.autograd.grad(result, tensor, torch.from_numpy(cotangent).to(dtype))[0]

    for op in ("logsumexp", "max", "std"):
        yield Job(
            f"VJP of {op}, {part.nbytes / 2**20:.0f} MiB",
            2,
            functools.partial(tenfold.vjp, part, op, cotangent, axis=1),
            functools.partial(backward, op, torch.float64),
            {"PyTorch": functools.partial(backward, op, torch.float32)},
        )


def _files(x, directory):
    path, fortran = directory / "x.npy", directory / "fortran.npy"
    np.save(path, x)
    np.save(fortran, np.asfortranarray(x))
    for name, target, index, axis in (
        ("sum", 1.5, np.s_[:], None),
        ("sum over axis 0", 1.2, np.s_[:], 0),
        ("sum of 100 columns", 0.8, np.s_[:, 1000:1100], None),
        ("sum of one column", 0.8, np.s_[:, 7], None),
    ):
        yield Job(
            f"file, {name}",
            target,
            lambda index=index, axis=axis: tenfold.sum(tenfold.open(path)[index], axis=axis),
            lambda index=index, axis=axis: x[index].sum(axis, np.float64),
            {"NumPy's map": lambda index=index, axis=axis: np.load(path, "r")[index].sum(axis)},
        )
    yield Job(
        "Fortran-order file, sum of a reshape",
        0,
        lambda: tenfold.sum(tenfold.open(fortran).reshape(x.shape[::-1])),
        lambda: x.sum(dtype=np.float64),
        {"Tenfold, no reshape": lambda: tenfold.sum(tenfold.open(fortran))},
    )
    yield Job(
        "files of different orders, JVP of max",
        0,
        lambda: tenfold.jvp(tenfold.open(path), "max", tenfold.open(fortran)),
        x.max,
        {"Tenfold, one order": lambda: tenfold.jvp(tenfold.open(path), "max", tenfold.open(path))},
    )


def _orders(x):
    flat = x.ravel()
    for name, values in (
        ("sorted", np.sort(flat)),
        ("constant", np.ones_like(flat)),
        ("two-valued", np.sign(flat)),
    ):
        yield Job(
            f"median of {name} data",
            0.33,
            functools.partial(tenfold.median, values),
            functools.partial(np.median, values),
            {"Tenfold, random data": lambda: tenfold.median(flat)},
        )


def _beside_a_large_mean():
    noise = np.random.default_rng(0).standard_normal((1 << 20, 8))
    raised = noise + 1e9
    return Job(
        "var of float64 rows of 8, 1e9 + noise",
        0.3,
        lambda: tenfold.var(raised, axis=1),
        lambda: (raised - 1e9).var(1),
        {"Tenfold, plain noise": lambda: tenfold.var(noise, axis=1)},
    )


def _over_tcp(sender, receiver, array):
    sending = threading.Thread(target=sender.sendall, args=(array,))
    sending.start()
    receiver.recv_into(np.empty_like(array), flags=socket.MSG_WAITALL)
    sending.join()


def _remote(x):
    with Server() as server, tenfold.Client(server.address) as client, client.put(x) as stored:
        yield _beside_arrays("gRPC, stored, sum", 0.9, lambda: client.sum(stored), x, "sum")
        yield _beside_arrays(
            "gRPC, stored, sum over axis 0", 1.3, lambda: client.sum(stored, axis=0), x, "sum", 0
        )
        halves = x[1:].reshape(2, -1)
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as sender,
            listener.accept()[0] as receiver,
        ):
            yield Job(
                "gRPC, stored, sum over an axis of 2",
                0.8,
                lambda: client.sum(stored[1:].reshape(2, -1), axis=0),
                lambda: halves.sum(0, np.float64),
                {"plain TCP on the result": lambda: _over_tcp(sender, receiver, halves[0])},
            )
        small = list(x[:1000, :256])
        yield Job(
            "gRPC, a batch of 1,000 sums of 1 KiB",
            0,
            lambda: client.reduce_many(small, "sum"),
            lambda: x[:1000, :256].sum(1, np.float64),
            {"NumPy": lambda: [part.sum() for part in small]},
        )


def _dask(directory):
    data = temperatures()
    for name, target, chunk in (("Zarr", 1, CHUNK), ("a chunk a day", 0.8, (1, *SHAPE[1:]))):
        path = directory / f"{name}.zarr"
        data.to_zarr(path, encoding={"t": {"chunks": chunk}}, consolidated=False)

        def chunked(path=path):
            return xr.open_zarr(path, consolidated=False).t

        def mean(x):
            return tenfold.dask.reduce(
                x, "mean", "time", skip_nan=True, target="embedded"
            ).compute()

        for source, run in (
            ("an opened file", lambda path=path: mean(tenfold.open(path, "t"))),
            ("xarray's array", lambda chunked=chunked: mean(chunked())),
        ):
            yield Job(
                f"Dask, time mean of {name}, from {source}",
                target,
                run,
                lambda: data.t.mean("time", dtype=np.float64),
                {"xarray with Dask": lambda chunked=chunked: chunked().mean("time").compute()},
            )


def jobs(directory):
    x = normal(8191, 4099)
    yield from _embedded(x)
    # From 32 MiB on, glibc maps each of PyTorch's temporaries afresh, which flatters Tenfold.
    for part in (x[:256], x[:1920], np.concatenate([x, x])):
        yield from _derivatives(part)
    yield from _files(x, directory)
    yield from _orders(x)
    yield _beside_a_large_mean()
    yield from (dataclasses.replace(job, is_embedded=False) for job in _remote(x))
    yield from _dask(directory)
