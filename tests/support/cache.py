"""An array in a bucket and some queries of it, for the tests of the cache."""

import subprocess

import numpy as np
import zarr

MAP = (8, 16)


def field(days, seed=0):
    values = np.random.default_rng(seed).standard_normal((days, *MAP), np.float32)
    values[:, 0, 0] = np.nan
    return values


def months(days):
    return (np.arange(days) % 360 // 30)[:, None, None]


def climatology(client, t):
    return client.mean(t, axis=0, by=months(len(t)), groups=12, skip_nan=True)


def series(client, t):
    return client.std(t, axis=(1, 2), skip_nan=True)


def in_a_graph(client, t):
    lazy = t.mean(axis=0, skip_nan=True) - t.max(axis=0, skip_nan=True)
    return client.compute(lazy)[0]


def wettest_week(client, t):
    return client.compute(t.rolling(7, axis=0).sum().max(axis=0, skip_nan=True))[0]


def bits(result):
    if isinstance(result, dict):
        return [bits(each) for each in result.values()]
    if isinstance(result, tuple | list):
        return [bits(each) for each in result]
    data = np.asarray(np.ma.getdata(result))
    return data.dtype, data.shape, data.tobytes(), np.ma.getmaskarray(result).tobytes()


def chunks_read(site):
    """The chunks whose bytes were sent since this was last asked."""
    requests, site.requests = site.requests, []
    return [r.path for r in requests if "/c/" in r.path and r.headers["Range"] != "bytes=0-0"]


class Cube:
    """An array in a directory, and its copy in the bucket."""

    def __init__(self, site, directory, days, **options):
        self.site, self.directory = site, directory
        self.array = zarr.create_array(directory, data=field(days), **options)
        self.publish()

    def publish(self):
        self.site.upload(self.directory, f"/b/{self.directory.name}")

    def append(self, days):
        self.array.append(field(days, seed=self.array.shape[0]))
        self.publish()


def lookups(server, kind, outcome):
    return server.metric(f'tenfold_cache_lookups_total{{kind="{kind}",outcome="{outcome}"}}')


def vouches_for_chunks(directory):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", directory], text=True)
    return kind.strip() in ("ext2/ext3", "xfs", "btrfs")
