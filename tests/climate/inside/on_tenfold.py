"""Runs xarray's own tests on Tenfold's arrays, as a plugin of pytest's.

Whenever a test groups, rolls, coarsens, weighs or reduces numbers in memory, they first become lazy
arrays. The results stay lazy until the test looks at them.
"""

import functools
import json
import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest
import tomllib
import xarray as xr
import xarray.testing.assertions

import tenfold.xarray
from tenfold._compute import Compute
from tenfold._numpy.array import as_array

#: Each cause, with the patterns of the tests that fail by it.
CAUSES = tomllib.loads(Path(__file__).with_name("xarray_failures.toml").read_text())
_METHODS = "groupby groupby_bins resample rolling cumulative coarsen weighted reduce quantile"
_METHODS += " argmin argmax idxmin idxmax"
_CHOSEN = (
    r"test_(groupby|rolling|coarsen|weighted)\.py|::TestReduce|"
    r"::test_\w*(reduce|quantile|count|cumops|argmin|multiple_dims|corr|cov|dot)(_|\[|$)"
)
_outcomes = {}


def cause_of(test):
    name = test.rpartition("/")[2]
    for cause, listed in CAUSES.items():
        if any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in listed["tests"]):
            return cause
    return None


def _lazy(obj):
    if isinstance(obj, xr.Dataset):
        return obj.copy(data={name: _lazy(x).variable._data for name, x in obj.items()})
    variable = getattr(obj, "variable", obj)
    is_numbers = type(variable._data) is np.ndarray and obj.dtype.kind in "biuf"
    return obj.copy(deep=False, data=as_array(obj.data)) if is_numbers else obj


def _on_lazy_arrays(method):
    @functools.wraps(method)
    def wrapper(obj, *args, **options):
        return method(_lazy(obj), *args, **options)

    return wrapper


def pytest_configure(config):
    for kind in (xr.DataArray, xr.Dataset, xr.Variable):
        for name in _METHODS.split():
            if name in vars(kind) and (kind is not xr.Variable or name in ("reduce", "quantile")):
                setattr(kind, name, _on_lazy_arrays(vars(kind)[name]))
    tenfold.xarray.enable()


def pytest_collection_modifyitems(items):
    """A test that is repeated on Dask's arrays would only be repeated on Tenfold's."""
    items[:] = [
        item
        for item in items
        if re.search(_CHOSEN, item.nodeid)
        and "automatic_rechunk" not in item.nodeid  # It spends seconds in Dask alone.
        and not (hasattr(item, "callspec") and item.callspec.params.get("use_dask"))
    ]


@pytest.fixture(autouse=True)
def _counted(request, monkeypatch):
    """Notes whether the engine took part, and allows for xarray's rounding where it is listed."""
    calls, receive = [], Compute.receive
    monkeypatch.setattr(Compute, "receive", lambda *args: calls.append(1) or receive(*args))
    if cause_of(request.node.nodeid) == "rounding":
        close = functools.partial(xr.core.duck_array_ops.allclose_or_equiv, rtol=1e-12, atol=1e-14)
        exact = xr.core.duck_array_ops.array_equiv

        def equivalent(a, b):
            return (close if np.asarray(a).dtype.kind == "f" else exact)(a, b)

        for method in (xr.Variable.equals, xr.Variable.identical, xr.Variable.broadcast_equals):
            monkeypatch.setattr(method, "__defaults__", (equivalent,))
    yield
    request.node.user_properties.append(("used_engine", bool(calls)))


def pytest_runtest_logreport(report):
    outcome = _outcomes.setdefault(report.nodeid, {"cause": cause_of(report.nodeid)})
    outcome.update(report.user_properties)
    if report.when == "call" or report.outcome != "passed":
        outcome["outcome"] = report.outcome


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        Path(os.environ["OUTCOMES"]).write_text(json.dumps(_outcomes))


if __name__ == "__main__":
    folder = Path(xr.__file__).with_name("tests")
    files = ("groupby", "rolling", "coarsen", "weighted", "dataarray", "dataset", "variable")
    chosen = [f"{folder}/test_{name}.py" for name in (*files, "computation", "duck_array_ops")]
    options = ["-p", "on_tenfold", "-p", "no:cacheprovider", f"--rootdir={folder}", "-q", "--tb=no"]
    # Some are known to fail, so the outcomes are judged one by one.
    assert pytest.main([*options, *(sys.argv[1:] or ["-n2"]), *chosen]) in (0, 1)
