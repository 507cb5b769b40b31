"""Other libraries' arrays keep their meaning in every role, or are refused by name."""

from collections import UserList, deque

import dask.array as da
import jax.numpy as jnp
import ml_dtypes
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import xarray as xr

import tenfold
from tests.python.exact import assert_same_bits

GAPPY = np.ma.masked_equal([10, 20, -999, 30], -999)


class OnlyArrow:
    """As a Polars series is."""

    def __arrow_c_stream__(self, requested_schema=None):
        return pa.chunked_array([[10, 20], [None, 30]]).__arrow_c_stream__(requested_schema)


def netcdf_variable():
    dataset = netCDF4.Dataset("in-memory.nc", "w", memory=1024)
    dataset.createDimension("time", 4)
    variable = dataset.createVariable("v", "f8", ["time"], fill_value=-999)
    variable[:] = GAPPY
    return variable


WITH_A_GAP = {
    "netCDF4": netcdf_variable,
    "Dask": lambda: da.from_array(GAPPY, 2, asarray=False),
    "Series": lambda: pd.Series([10, 20, None, 30], dtype="Int64"),
    "Series on Arrow": lambda: pd.Series([10, 20, None, 30], dtype="int16[pyarrow]"),
    "Index": lambda: pd.Index([10, 20, None, 30], dtype="Float32"),
    "Categorical": lambda: pd.Categorical([10, 20, None, 30]),
    "Arrow": lambda: pa.array([0, 10, 20, None, 30])[1:],
    "Arrow chunks": lambda: pa.chunked_array([[10.0, 20.0], [None, 30.0]]),
    "Arrow dictionary": lambda: pa.array([10, 20, None, 30]).dictionary_encode(),
    "Arrow protocol": OnlyArrow,
}


@pytest.mark.parametrize("make", WITH_A_GAP.values(), ids=WITH_A_GAP)
def test_a_gap_is_missing_in_every_role(client, make):
    x, ones = make(), np.ones(4)
    assert client.mean(x) == 20
    assert client.jvp(ones, "sum", x) == 60
    assert client.sum(ones, weights=x) == 60
    assert client.dot(ones, x) == 60
    assert client.mean(tenfold.lazy(ones) + x) == 21
    with client.put(x) as stored:
        assert client.mean(stored) == 20
    assert client.merge([client.partial(x, "mean", full_shape=4, origin=0)])["mean"] == 20
    with pytest.raises(TypeError, match="lose its items' masks"):
        client.mean([x, x])


@pytest.mark.parametrize("kind", [deque, UserList])
def test_other_sequences_are_read_as_lists_are(client, kind):
    assert client.sum([kind([2**63 + 1, 1])]) == 2**63 + 2
    with pytest.raises(TypeError, match="lose its items' masks"):
        client.mean(kind([GAPPY, GAPPY]))


def test_torchs_lazy_negation_and_conjugation(client):
    conjugate = torch.tensor([1 + 2j, 3 + 5j]).conj()
    assert client.sum(conjugate) == 4 - 7j
    assert client.sum(conjugate.imag) == -7
    assert client.sum([conjugate.imag, conjugate.imag]) == -14
    assert client.jvp(np.ones(2), "sum", conjugate.imag) == -7
    assert client.max(np.empty(0), initial=conjugate.imag[0]) == -2


def test_torch_tensors_that_require_grad_and_torch_dtypes(client):
    weight = torch.nn.Parameter(torch.tensor([1.0, 2.0], dtype=torch.bfloat16))
    assert_same_bits(client.sum(weight), ml_dtypes.bfloat16(3))
    assert_same_bits(client.sum(weight * 2, dtype=torch.float64), np.float64(6))
    assert_same_bits(client.sum([1, 2], dtype=torch.bfloat16), ml_dtypes.bfloat16(3))
    assert client.sum(torch.tensor([320.0, 320.0]).to(torch.float8_e4m3fn)) == 640
    assert client.sum(weight, mask=torch.tensor([True, False])) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torchs_masked_tensor_marks_what_is_present(client):
    x = torch.masked.masked_tensor(torch.tensor([1.0, 2.0, 4.0]), torch.tensor([1, 0, 1]).bool())
    assert client.sum(x) == 5


def test_jax(client):
    assert_same_bits(client.sum(jnp.array([1, 2], jnp.bfloat16)), ml_dtypes.bfloat16(3))
    assert client.mean(jnp.arange(4.0), mask=jnp.arange(4) == 0) == 2


def test_nullable_integers_are_not_rounded(client):
    values = [2**53 + 1, None, 2]
    frame = pd.DataFrame({"a": pd.array(values, "Int64"), "b": [0, 0, 0]})
    table = pa.table({"a": values, "b": [0, 0, 0]})
    for x in (frame["a"], frame["a"].array, pd.Categorical(frame["a"]), table["a"], frame, table):
        assert_same_bits(client.sum(x, skip_nan=True), np.int64(9007199254740995))
    assert client.count(frame, axis=0).tolist() == client.count(table, axis=0).tolist() == [2, 3]


@pytest.mark.parametrize("make", [pa.array, pd.array], ids=["Arrow", "pandas"])
def test_booleans_and_nulls(client, make):
    assert client.sum(make([True, False, True])) == 2
    assert client.mean(make([True, None, False])) == 0.5
    assert client.sum([1, 2, 4], mask=make([True, None, False])) == 4


def test_named_dimensions_align_by_name(client):
    x = xr.DataArray([[1.0, 2], [30, 40]], dims=("lat", "lon"))
    assert client.mean(x, mask=xr.DataArray([True, False], dims="lat")) == 35
    assert client.mean(x, mask=xr.DataArray([True, False], dims="lon")) == 21
    assert client.mean(x, mask=(x > 1.5).T) == 1
    assert client.sum(x, weights=xr.DataArray([1, 0], dims="lat")) == 3
    assert client.dot(x, x.T) == 2505
    assert client.max(abs(tenfold.lazy(x) - x.T)) == 0
    assert client.jvp(x, "sum", x.T, axis="lon").tolist() == [3, 70]
    assert client.vjp(x, "sum", x.T, axis=()).tolist() == x.values.tolist()
    with client.put(x) as stored:
        assert client.mean(stored, "lon", mask=x.lon == 0).tolist() == [2, 40]


def test_names_or_labels_that_disagree_are_refused(client):
    x = xr.DataArray([1, 2], coords={"lat": [10, 20]})
    with pytest.raises(ValueError, match=r"mask has the axes \('y',\), which do not align"):
        client.sum(x, mask=xr.DataArray([True, False], dims="y"))
    with pytest.raises(ValueError, match="mask has other labels along 'lat'"):
        client.sum(x, mask=(x > 1)[::-1])
    series = pd.Series([1, 2])
    with pytest.raises(ValueError, match="weights has other labels along 'axis -1'"):
        client.sum(series, weights=series[::-1])
    frame = pd.DataFrame({"a": [1, 2], "b": [30, 40]})
    assert client.sum(frame, weights=frame.iloc[0]) == 2103
    with pytest.raises(ValueError, match="mask has other labels"):
        client.sum(frame, mask=frame["a"] > 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2).to_sparse(), "torch.Tensor: it is sparse"),
        (lambda: torch.ones(2, device="meta"), "torch.Tensor: it is on meta"),
        (lambda: pa.array(["a"]), "StringArray: its type is string"),
        (lambda: pd.DataFrame({"a": [2**53 + 1], "b": [0.5]}), "DataFrame: column 0 would be"),
        (lambda: pd.DataFrame({"a": [1], "city": ["Oslo"]}), "DataFrame: its column 'city' is"),
        (lambda: xr.Dataset({"a": 1}), "Dataset: pass one of its variables"),
        (lambda: {1, 2}, "set of dtype object is not supported"),
    ],
)
def test_what_cannot_keep_its_meaning_is_refused_by_name(client, make, message):
    with pytest.raises(TypeError, match=message):
        client.sum(make())


def test_the_chunks_of_a_dask_array_are_converted_alike(target):
    darr = da.from_array(np.array([1 + 2j, 3 + 5j]), 1)
    negated = darr.map_blocks(lambda x: torch.from_numpy(x).conj().imag, meta=np.empty(0))
    assert tenfold.dask.reduce(negated, "sum", target=target).compute() == -7
