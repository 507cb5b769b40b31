"""Labels that are any integers, text or times, with a result for those that occur or are listed."""

import numpy as np
import pytest

import tenfold
from tenfold import lazy
from tests.python import exact
from tests.python.exact import assert_same_bits
from tests.support.servers import Server


def by_label(x, labels, wanted):
    x, labels = np.broadcast_arrays(x, labels)
    return np.array([exact.total(x[labels == label]) for label in wanted])


@pytest.mark.parametrize("dtype", [np.dtype(bool), *exact.INTEGERS], ids=str)
def test_unique_is_numpys(any_client, dtype):
    x = exact.sample((3, 50, 70), dtype)
    if dtype.kind != "b":
        x[0, 0, :4] = np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1
    for view in (x, x.T, x[::-1, ::3, 1:], np.repeat(x[0], 5, 1), x[0, 0, 0], x[:0]):
        assert_same_bits(any_client.unique(view), np.unique(view))
    runs = np.repeat(x[0], 3)
    gappy = np.ma.array(runs, mask=exact.sample(runs.shape, bool, seed=1))
    assert_same_bits(any_client.unique(gappy), np.unique(gappy.compressed()))


def test_a_result_for_each_id_that_occurs(any_client):
    rng = np.random.default_rng(0)
    ids = np.array([-(2**63), -5, 0, 2**63 - 1, *rng.integers(0, 2**63, 40)])
    labels = rng.choice(ids, (60, 15)).repeat(4, axis=1)
    x = exact.sample(labels.shape)
    found, sums = any_client.sum(x, by=labels, groups="sparse")
    assert_same_bits(found, np.unique(labels))
    assert_same_bits(sums, by_label(x, labels, found))

    result = any_client.reduce(x, ["median", "argmax"], by=labels, groups="sparse")
    dense = any_client.reduce(x, ["median", "argmax"], by=np.searchsorted(found, labels))
    assert_same_bits(result.labels, found)
    assert list(result) == list(dense)
    for op in dense:
        assert_same_bits(result[op], dense[op])


def test_many_ids_on_many_threads(client):
    rng = np.random.default_rng(1)
    ids = rng.integers(0, 2**64, 100_000, np.uint64)
    codes = rng.integers(0, len(ids), 1_500_000)
    found, counts = client.count(np.broadcast_to(0, codes.shape), by=ids[codes], groups="sparse")
    expected = np.bincount(codes, minlength=len(ids))[np.argsort(ids)]
    assert_same_bits(found, np.sort(ids)[expected > 0])
    assert_same_bits(counts, expected[expected > 0])


def test_a_missing_label_is_in_no_group_and_a_missing_value_keeps_its_label(client):
    x = np.ma.array([1, 2, 4, 8], mask=[0, 0, 0, 1])
    labels = np.ma.array([70, 9, 70, -3], mask=[0, 1, 0, 0])
    found, sums = client.sum(x, by=labels, groups="sparse")
    assert (found.tolist(), sums.tolist()) == ([-3, 70], [None, 5])
    found, sums = client.sum(x, by=np.ma.masked_all(4, int), groups="sparse")
    assert found.shape == sums.shape == (0,)


def test_ids_in_a_file_and_in_a_batch(client, folder):
    x, labels = exact.sample((6, 4)), np.array([10**15, 3, 3, 10**15, 77, 3])[:, None]
    np.save(folder / "x.npy", x)
    np.save(folder / "ids.npy", labels)
    values, ids = (client.open(f"{folder.name}/{name}.npy") for name in ("x", "ids"))
    with client.batch() as batch:
        pending = [batch.sum(one, 0, by=ids, groups="sparse") for one in (values, x)]
    for found, sums in (item.result() for item in pending):
        assert found.tolist() == client.unique(ids).tolist() == [3, 77, 10**15]
        assert_same_bits(sums, [exact.total(x[labels[:, 0] == one], 0) for one in found])


def test_listed_labels_give_the_results_order(client):
    x, labels, wanted = [1, 2, 4, 8], [2**62, -1, 2**62, 5], [2**62, 6, -1]
    assert client.sum(x, by=labels, groups=wanted).tolist() == [5, None, 2]
    assert client.read(lazy(x).sum(by=labels, groups=wanted)).tolist() == [5, None, 2]
    place = {"by": labels, "groups": wanted, "full_shape": 4, "origin": 0}
    assert client.merge([client.partial(x, "sum", **place)])["sum"].tolist() == [5, None, 2]


def test_a_lazy_reduction_reads_its_labels_at_once(client):
    x, days = lazy([1.0, 2, 4]), np.array([9, 3, 9], "M8[s]")
    with client.put(np.array([2**62, -1, 2**62])) as ids:
        for labels, options in ((ids, {"groups": "sparse"}), (days, {}), (["b", "a", "b"], {})):
            found, means = x.mean(by=labels, **options)
            assert_same_bits(found, client.unique(labels))
            assert client.read(means * 2).tolist() == [4, 5]


def test_text_as_labels(client):
    x, names = [1, 2, 4, 8], ["oak", "ash", "oak", "élm"]
    for labels in (names, np.array(names, object)):
        found, sums = client.sum(x, by=labels)
        assert (found.tolist(), sums.tolist()) == (["ash", "oak", "élm"], [2, 5, 8])
        assert client.sum(x, by=labels, groups=["oak", "fir"]).tolist() == [5, None]
    assert client.unique([b"b", b"a", b"b"]).tolist() == [b"a", b"b"]
    gappy = np.ma.array(["a", None, np.nan, "b"], object, mask=[0, 0, 0, 1])
    assert [part.tolist() for part in client.sum(x, by=gappy)] == [["a"], [1]]


def test_times_as_labels(client):
    x = [1, 2, 4, 8]
    days = np.array(["2021-03-02", "NaT", "1960-01-01", "2021-03-02"], "M8[D]")
    found, sums = client.sum(x, by=days)
    assert_same_bits(found, days[[2, 0]])
    assert_same_bits(client.unique(days), found)
    assert sums.tolist() == [4, 9]
    listed = ["2021-03-02T00", "1960-01-01T12", "NaT"]
    assert client.sum(x, by=days, groups=listed).tolist() == [9, None, None]


def test_what_cannot_be_sparse_says_why(client):
    x, sparse = [1, 2], {"by": [5, 9], "groups": "sparse"}
    for call, message in (
        (lambda: client.sum(x, by=[0.5, 1], groups="sparse"), "labels are integers"),
        (lambda: client.sum(x, groups="sparse"), "groups needs `by`"),
        (lambda: client.sum(x, by=x, groups="all"), 'or "sparse"'),
        (lambda: client.sum(x, by=x, groups=[1, 1]), "a label twice"),
        (lambda: client.sum(x, by=["a", "b"], groups=2), "groups lists them"),
        (lambda: client.partial(x, "sum", full_shape=2, origin=0, **sparse), "list the labels"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_the_ids_are_charged_to_the_call():
    rows = lazy(np.arange(2000)[:, None] << 32)
    with (
        Server("--memory-limit", "64MiB") as server,
        tenfold.Client(server.address, retries=0) as c,
    ):
        assert len(c.unique(rows + np.arange(50))) == 100_000
        with pytest.raises(tenfold.ResourceExhaustedError):
            c.unique(rows + np.arange(2000))


def test_ids_are_found_among_more_elements_than_a_reply_may_hold():
    ids = lazy(np.arange(2000)[:, None] % 3 * 1000) + np.zeros(2000, int)
    with Server("--memory-limit", "64MiB") as server, tenfold.Client(server.address) as c:
        assert c.unique(ids).tolist() == [0, 1000, 2000]
