"""Missing data, in and out."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.python.test_inputs import LAYOUTS


def test_argmax_never_points_at_a_missing_nan(client):
    assert client.argmax([np.nan, -np.inf], skip_nan=True) == 1


def test_a_group_of_nan_is_masked_and_has_count_0(client):
    x = [[np.nan, np.nan], [np.nan, 2.0]]
    result = client.reduce(x, ["sum", "max_with_index"], axis=1, skip_nan=True)
    assert result["sum"].tolist() == [None, 2]
    assert [part.tolist() for part in result["max_with_index"]] == [[None, 2], [None, 1]]
    assert result.counts.tolist() == [0, 1]
    assert client.mean([np.nan], skip_nan=True) is np.ma.masked


def test_it_is_off_by_default(client):
    result = client.reduce([np.nan, 1], ["sum"])
    assert type(result["sum"]) is np.ndarray
    assert np.isnan(result["sum"])
    assert result.counts is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"fill_values": 0}, [3, 1]),
        ({"fill_values": [4, 8]}, [2, 2]),
        ({"valid_min": 0, "valid_max": 2}, [2, 2]),
        ({"valid_max": 0, "min_count": 2}, [0, 2]),
        ({"valid_min": 100, "min_count": 0}, [0, 0]),
        ({"mask": [True, False, False]}, [2, 2]),
        ({"mask": True}, [0, 0]),
    ],
    ids=str,
)
def test_options(client, options, expected):
    assert client.count([[1, 2, 4], [0, 0, 8]], axis=1, **options).tolist() == expected


def test_a_masked_array_gives_one_even_with_nothing_masked(client):
    result = client.sum(np.ma.array([[1, 2]]), axis=1)
    assert isinstance(result, np.ma.MaskedArray)
    assert result.tolist() == [3]


def test_a_mask_adds_to_the_arrays_own(client):
    x = np.ma.array([1, 2, 4], mask=[True, False, False])
    assert client.sum(x, mask=[False, True, False]) == 4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_mask_need_not_lie_as_its_data_does(any_client, layout):
    data = LAYOUTS[layout](exact.sample((6, 18, 260), np.int16))
    x = np.ma.array(data, mask=np.random.default_rng(1).random(data.shape) < 0.9)
    result = any_client.reduce(x, ["sum", "argmax"], axis=1)
    assert_same_bits(result["sum"].data, exact.total(x, 1))
    assert_same_bits(result["argmax"].data, exact.argmax(x, 1))
    assert_same_bits(result["sum"].mask, x.mask.all(axis=1))
    assert_same_bits(result.counts, x.count(axis=1))


@pytest.mark.parametrize("columns", [500, 20_000], ids=["in the header", "streamed"])
def test_a_broadcast_mask_on_a_stream(narrow_client, columns):
    x = exact.sample((4, columns), np.int64) // 1024
    mask = np.arange(columns) % 3 == 0
    result = narrow_client.sum(x, axis=1, mask=mask)
    assert_same_bits(result.data, exact.total(x[:, ~mask], 1))


def test_a_list_of_masked_arrays_is_refused(client):
    row = np.ma.array([1, 99], mask=[False, True])
    for x in ([row, row], [[row], [row]], (1, np.ma.masked)):
        with pytest.raises(TypeError, match="lose its items' masks"):
            client.max(x)


def test_bad_masks_are_refused(client):
    with pytest.raises(TypeError, match="mask has dtype int64; it must be bool"):
        client.sum([1, 2], mask=[0, 1])
    with pytest.raises(ValueError, match=r"shape \(3,\) does not broadcast to \(2,\)"):
        client.sum([1, 2], mask=[True, False, True])


def test_count_is_never_masked(client):
    result = client.reduce([[np.nan, np.nan], [np.nan, 2]], ["count", "sum"], 1, skip_nan=True)
    assert (result["count"].tolist(), result["sum"].tolist()) == ([0, 1], [None, 2])
    assert client.count([1, 2], min_count=3) == 2
    assert_same_bits(client.count(np.ma.masked_all(3)), np.int64(0))


def test_a_masked_bfloat16_result_has_a_number_for_its_fill_and_pickles(client):
    x = np.array([[1, 2], [np.nan, np.nan]], ml_dtypes.bfloat16)
    result = pickle.loads(pickle.dumps(client.sum(x, axis=1, skip_nan=True)))
    assert result.tolist() == [3, None]
    assert_same_bits(result.filled(), np.array([3, 1e20], ml_dtypes.bfloat16))


def test_masks_from_any_source(client, files):
    x = np.array([[0, 2, 4], [6, 0, 0]])
    np.save(files / "zeros.npy", x == 0)
    with client.put(x) as t, client.put(x == 0) as stored:
        for mask in (t == 0, stored, client.open("zeros.npy"), tenfold.lazy(x) < 1):
            for values in (x, t):
                assert client.mean(values, axis=1, mask=mask).tolist() == [3, 6]
        assert client.mean(np.ma.masked_equal(x, 4), mask=t == 0) == 4


def test_a_missing_element_of_a_mask_masks(client):
    assert client.sum([1, 2, 4], mask=np.ma.array([False, False, True], mask=[0, 1, 0])) == 1


def test_a_mask_of_any_size_beside_a_stored_tensor_or_a_derivative(narrow_client):
    x = np.ones(20_000)
    mask = np.arange(x.size) % 2 == 0
    with narrow_client.put(x) as stored:
        assert narrow_client.sum(stored, mask=mask) == 10_000
    with narrow_client.put(np.ma.array(x, mask=mask)) as stored:
        assert narrow_client.sum(stored) == 10_000
    assert_same_bits(narrow_client.vjp(x, "sum", 1, mask=mask), x * ~mask)
