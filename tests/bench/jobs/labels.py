"""Reductions by labels that change from element to element: scattered ids, and an image."""

import numbagg
import numpy as np
import pandas as pd
from job import Job, normal
from scipy import ndimage

import tenfold

SIDE, CELL = 6144, 16  # Of the image, and of the square that holds one object.


def _sum_job(name, x, labels, groups):
    def reference():
        sums = np.bincount(labels, x, groups)
        return np.where(np.bincount(labels, minlength=groups) > 0, sums, np.nan)

    return Job(
        f"sum of 8M {x.dtype} by {name}",
        1,
        lambda: tenfold.sum(x, by=labels, groups=groups),
        reference,
        {"np.bincount": lambda: np.bincount(labels, x, groups)},
    )


def _scattered():
    rng = np.random.default_rng(0)
    narrow, wide = normal(1 << 23), rng.normal(size=1 << 23)
    for groups in (16_000, 100_000, 1_000_000):
        labels = rng.integers(groups, size=narrow.size)
        for x in (narrow, wide):
            yield _sum_job(f"{groups:,} scattered labels", x, labels, groups)
    sparse = rng.choice(rng.integers(1 << 20, size=10), narrow.size)
    yield _sum_job("10 of 2^20 labels", narrow, sparse, 1 << 20)


def _objects():
    image = normal(SIDE, SIDE) ** 2
    cells = np.arange(SIDE, dtype=np.int32) // CELL
    labels = cells[:, None] * (SIDE // CELL) + cells
    groups = (SIDE // CELL) ** 2

    def by_object():
        return image.reshape(-1, CELL, SIDE // CELL, CELL).astype(np.float64)

    yield Job(
        f"means of {groups:,} objects in an image",
        1.5,
        lambda: tenfold.mean(image, by=labels, groups=groups),
        lambda: by_object().mean((1, 3)).ravel(),
        {"numbagg": lambda: numbagg.group_nanmean(image, labels, num_labels=groups)},
    )
    yield Job(
        "medians of those objects",
        4,
        lambda: tenfold.median(image, by=labels, groups=groups),
        lambda: np.median(by_object(), (1, 3)).ravel(),
        {"pandas": lambda: pd.Series(image.ravel()).groupby(labels.ravel()).median()},
    )
    coordinates = np.broadcast_arrays(*np.ogrid[: float(SIDE), : float(SIDE)])

    def centroids():
        return list(np.transpose(ndimage.center_of_mass(image, labels, np.arange(groups))))

    yield Job(
        "weighted centroids of those objects",
        3,
        lambda: [tenfold.mean(at, weights=image, by=labels, groups=groups) for at in coordinates],
        centroids,
        {"ndimage": centroids},
    )


def jobs(_):
    yield from _scattered()
    yield from _objects()
