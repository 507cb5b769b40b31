"""Whole graphs, drawn at random, have the bits of computing each node alone.

Alone, a rearrangement is NumPy's, and a reduction is an eager call on its inputs' values. Other
tests hold those calls to the exact oracle.
"""

import os
import random
from typing import Any, NamedTuple

import numpy as np
import pytest
import zarr

import tenfold
from tenfold._steps import step

FIRST_SEED = int(os.environ.get("TENFOLD_TEST_SEED", "0"))
SCALE = int(os.environ.get("TENFOLD_TEST_SCALE", "1"))
OPS = ["sum", "mean", "std", "min", "max", "count", "median", "argmax"]
OPS += ["first", "last", "mode", "mad", "skew", "kurtosis", "longest_run", "count_runs"]
PAIRS = ["corr", "slope"]


class Node(NamedTuple):
    lazy: Any
    value: np.ma.MaskedArray
    text: str


def rearranged(function, *values):
    """What NumPy's function makes of the elements, and of their marks."""
    data = function(*(np.ma.getdata(value) for value in values))
    return np.ma.array(data, mask=function(*map(np.ma.getmaskarray, values)))


class Drawing:
    def __init__(self, seed, client, folder):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.client, self.folder = client, folder
        self.shape = tuple(self.random.randint(1, n) for n in (90, 24, 40))
        self.nodes = [self.source(at) for at in range(2)]
        for _ in range(self.random.randint(2, 9)):
            x = self.random.choice(
                [node for node in self.nodes[-3:] if node.value.ndim] or self.nodes[:1]
            )
            kinds = [name for name in dir(self) if name.startswith("draw_")] + [
                "draw_reduction"
            ] * 3
            lazy, value, text = getattr(self, self.random.choice(kinds))(
                x, self.random.randrange(x.value.ndim)
            )
            assert (lazy.shape, lazy.dtype) == (np.shape(value), value.dtype), text
            if 0 < lazy.size < 300_000:
                self.nodes.append(Node(lazy, np.ma.asarray(value), f"{x.text} {text}"))

    def source(self, number):
        values = (self.rng.standard_normal(self.shape) * 100).astype(
            self.random.choice(["f4", "f8", "i2"])
        )
        value, lazy, chunks = np.ma.asarray(values), tenfold.lazy(values), None
        if self.random.random() < 0.8:
            chunks = [max(self.random.choice([1, n // 5, n // 2, n, n]), 1) for n in self.shape]
            while values.size // np.prod(chunks) > 100:
                axis = self.random.randrange(3)
                chunks[axis] = self.shape[axis]
            path = f"{self.folder.name}/{self.random.getrandbits(48)}.zarr"
            zarr.create_array(path, data=values, chunks=tuple(chunks), compressors=None)
            lazy = self.client.open(path)
        if self.random.random() < 0.3:
            value, lazy = np.ma.masked_greater(values, 80), step("masked", lazy, lazy > 80)
        return Node(lazy, value, f"x{number}{self.shape}{values.dtype}{chunks}")

    def draw_slice(self, x, axis):
        n = x.value.shape[axis]
        start = self.random.randrange(n)
        part = slice(start, self.random.randint(start + 1, n), self.random.choice([1, 1, 2, 7]))
        key = (slice(None),) * axis + (
            self.random.choice([part, part, start, slice(None, None, -1)]),
            ...,
        )
        return x.lazy[key], x.value[key], f"{key}"

    def draw_transpose(self, x, axis):
        order = self.random.sample(range(x.value.ndim), x.value.ndim)
        return x.lazy.transpose(order), x.value.transpose(order), f"T{order}"

    def draw_reshape(self, x, axis):
        shape = list(x.value.shape)
        inner = self.random.choice([k for k in range(1, shape[axis] + 1) if shape[axis] % k == 0])
        if self.random.random() < 0.7:
            shape[axis : axis + 1] = [shape[axis] // inner, inner]
        else:
            shape[axis : axis + 2] = [-1]
        return x.lazy.reshape(shape), x.value.reshape(shape), f"reshape{shape}"

    def draw_take(self, x, axis):
        indices = self.rng.integers(
            -(n := x.value.shape[axis]), n, self.random.choice([3, 50, (4, 5)])
        )
        indices = np.sort(indices % n) if self.random.random() < 0.4 else indices
        return (
            x.lazy.take(indices, axis),
            x.value.take(indices, axis),
            f"take({indices.shape}, {axis})",
        )

    def draw_points(self, x, axis):
        key = tuple(
            self.random.choice(
                [self.rng.integers(0, n, 30), self.rng.integers(0, n, (2, 1)), slice(None), n - 1]
            )
            for n in x.value.shape
        )
        return x.lazy[(*key, ...)], x.value[(*key, ...)], "points"

    def draw_pad(self, x, axis):
        widths = [(0, 0)] * x.value.ndim
        widths[axis] = self.random.randint(0, 9), self.random.randint(0, 3)
        mode = self.random.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        value = rearranged(lambda a: np.pad(a, widths, mode), x.value)
        return (
            x.lazy.pad(widths, mode, 0 if mode == "constant" else None),
            value,
            f"pad({widths}, {mode})",
        )

    def draw_shift(self, x, axis):
        by, n = self.random.randint(-3, 3), x.value.shape[axis]
        value = rearranged(lambda a: np.roll(a, by, axis), x.value)
        came_in = np.arange(n) < by if by >= 0 else np.arange(n) >= n + by
        np.moveaxis(value.mask, axis, 0)[came_in] = True
        return x.lazy.shift(by, axis), value, f"shift({by}, {axis})"

    def draw_diff(self, x, axis):
        order, value = self.random.choice([1, 2, 3, 7]), x.value.astype("f8")
        return (
            x.lazy.astype("f8").diff(order, axis),
            np.ma.diff(value, order, axis),
            f"diff({order}, {axis})",
        )

    def draw_join(self, x, axis):
        y = self.random.choice([node for node in self.nodes if node.value.shape == x.value.shape])
        name = self.random.choice(["stack", "concatenate"])
        value = getattr(np.ma, name)([x.value, y.value], axis)
        return getattr(tenfold, name)([x.lazy, y.lazy], axis), value, f"{name}({y.text}, {axis})"

    def draw_step(self, x, axis):
        y = self.random.choice([node for node in self.nodes if node.value.shape == x.value.shape])
        return x.lazy.astype("f4") - y.lazy, x.value.astype("f4") - y.value, f"- ({y.text})"

    def labels(self, x, axis):
        n, length = x.value.shape[axis], self.random.randint(1, 9)
        at = np.arange(n)
        codes = self.random.choice(
            [at // length, at % length, self.rng.integers(-1, 2 * length, n)]
        )
        return codes.reshape(-1, *[1] * (x.value.ndim - 1 - axis)), int(codes.max()) + 2

    def draw_reduction(self, x, axis):
        op, options = (
            self.random.choice([*OPS, *PAIRS, "quantile", "topk", "histogram"]),
            {"axis": axis},
        )
        if self.random.random() < 0.5:
            options["by"], options["groups"] = self.labels(x, axis)
        if self.random.random() < 0.3 and "run" not in op:
            options["axis"] = {axis, self.random.randrange(x.value.ndim)}
        if op in ("sum", "mean", "std", "median", "slope") and self.random.random() < 0.3:
            options["weights"] = self.rng.integers(1, 4, x.value.shape[-1])
        options.update(keepdims=self.random.random() < 0.3, skip_nan=True)
        y = self.random.choice([node for node in self.nodes if node.value.shape == x.value.shape])
        more = {"quantile": [[0.1, 0.7]], "topk": [2], "histogram": [[-50, 0, 90]]}.get(op, [])
        if "run" in op:
            x = Node(x.lazy > -30, x.value > -30, x.text)
        lazy = getattr(x.lazy, op)(*([y.lazy] if op in PAIRS else more), **options)
        value = getattr(tenfold, op)(x.value, *([y.value] if op in PAIRS else more), **options)
        if isinstance(lazy, tuple):
            part = self.random.randrange(2) if op == "topk" else 0
            lazy, value = lazy[part], value[part]
        value = np.ma.array(np.zeros((), lazy.dtype), mask=True) if value is np.ma.masked else value
        return lazy, value, f"{op}({options['axis']}, groups={options.get('groups')})"

    def draw_some_labels(self, x, axis):
        op = self.random.choice(["first", "last", "longest_run", "count_runs", "mode", "argmax"])
        by, groups = self.labels(x, axis)
        lazy, value = (x.lazy > -30, x.value > -30) if "run" in op else (x.lazy, x.value)
        options = {"axis": axis, "by": by, "groups": groups}
        start = self.random.randrange(groups)
        key = (slice(None),) * axis + (slice(start, start + self.random.randint(1, 3)),)
        return (
            getattr(lazy, op)(**options)[key],
            getattr(tenfold, op)(value, **options)[key],
            f"{op}({axis}, groups={groups}){key}",
        )

    def draw_many_weights(self, x, axis):
        op = self.random.choice(["sum", "mean", "std"])
        shape = (4, *(n if at == axis else 1 for at, n in enumerate(x.value.shape)))
        options = {"axis": axis + 1, "weights": self.rng.integers(0, 3, shape).astype("f4")}
        value = getattr(tenfold, op)(x.value, **options)
        return getattr(x.lazy, op)(**options), value, f"{op}({axis}) with many weights"

    def draw_isin(self, x, axis):
        listed = tenfold.max(x.value, axis)
        found = np.isin(x.value.data, np.ma.compressed(listed))
        value = np.ma.array(found, mask=np.ma.getmaskarray(x.value))
        return x.lazy.isin(x.lazy.max(axis)), value, f"isin(max({axis}))"

    def draw_anomalies(self, x, axis):
        codes = np.maximum(self.labels(x, axis)[0], 0)
        means = x.lazy.mean(axis, by=codes).take(codes.ravel(), axis)
        value = x.value - tenfold.mean(x.value, axis, by=codes).take(codes.ravel(), axis)
        return x.lazy - means, value, f"anomalies({axis})"

    def draw_coarsening(self, x, axis):
        op, size, n = self.random.choice(OPS), self.random.randint(1, 7), x.value.shape[axis]
        boundary = self.random.choice(["trim", "pad"])
        count = n // size if boundary == "trim" else -(-n // size)
        shape = x.value.shape
        padded = np.ma.concatenate(
            [x.value, np.ma.masked_all((*shape[:axis], size, *shape[axis + 1 :]), x.value.dtype)],
            axis,
        )
        windows = padded.take(range(count * size), axis).reshape(
            *shape[:axis], count, size, *shape[axis + 1 :]
        )
        lazy = getattr(x.lazy.coarsen({axis: size}, boundary), op)()
        return (
            lazy,
            getattr(tenfold, op)(windows, axis=axis + 1),
            f"coarsen({axis}, {size}, {boundary}).{op}",
        )


def assert_has_value(found, node):
    assert (found.shape, found.dtype) == (node.value.shape, node.value.dtype), node.text
    np.testing.assert_array_equal(
        np.ma.getmaskarray(found), np.ma.getmaskarray(node.value), node.text
    )
    np.testing.assert_array_equal(np.ma.filled(found, 0), node.value.filled(0), node.text)


@pytest.fixture
def restored_engine():
    yield
    tenfold.set_threads(0)
    tenfold.set_working_memory(0)


@pytest.mark.usefixtures("restored_engine")
def test_a_graph_has_the_bits_of_its_nodes_on_any_threads_and_memory(embedded, folder):
    spills = 0
    for seed in range(FIRST_SEED, FIRST_SEED + 120 * SCALE):
        tenfold.set_working_memory(0)
        drawing = Drawing(seed, embedded, folder)
        wanted = [drawing.nodes[-1], *drawing.random.sample(drawing.nodes, seed % 3)]
        tensors = [node.lazy for node in wanted]
        for threads, memory in ((2, 0), (1, 1 << 20), (3, 48 << 10)):
            tenfold.set_threads(threads)
            tenfold.set_working_memory(memory)
            spills += tenfold.explain(*tensors).spilled_bytes > 0
            for found, node in zip(tenfold.compute(*tensors), wanted, strict=True):
                assert_has_value(found, node._replace(text=f"seed {seed}, {memory}: {node.text}"))
    assert spills >= 5


def test_a_graph_has_the_same_bits_from_a_server(remote, folder):
    for seed in range(FIRST_SEED + 1000, FIRST_SEED + 1000 + 20 * SCALE):
        drawing = Drawing(seed, remote, folder)
        node = drawing.nodes[-1]._replace(text=f"seed {seed}: {drawing.nodes[-1].text}")
        assert_has_value(remote.compute(node.lazy)[0], node)
        assert_has_value(remote.read(node.lazy), node)
        total = tenfold.reduce(node.value, "sum", skip_nan=True, wrap=True)
        assert_has_value(
            remote.reduce(node.lazy, "sum", skip_nan=True, wrap=True), node._replace(value=total)
        )
