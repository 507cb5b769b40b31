"""Stored tensors, files and partial states."""

import random

import numpy as np
import pytest

import tenfold
from tests.python import exact
from tests.python.exact import assert_same_bits

X = exact.sample((4, 5, 6))


def elements(client, tensor):
    return client.reduce(tensor, "max", axis=())


def random_index(rng, shape):
    def bound():
        return rng.choice([None, None, None, rng.randint(-7, 7), 10**30, -(10**30)])

    items = [
        rng.randrange(-n, n)
        if n and rng.random() < 0.3
        else slice(rng.choice([None, bound()]), bound(), rng.choice([None, 1, 2, -1, -3]))
        for n in shape
    ]
    start = rng.randint(0, len(items))
    items[start : start + rng.randint(0, 2)] = [...]
    items.insert(rng.randint(0, len(items)), None)
    return tuple(item for item in items if item is not None or rng.random() < 0.3)


def random_view(rng, shape):
    index, order = random_index(rng, shape), rng.sample(range(-len(shape), 0), len(shape))
    return rng.choice(
        [
            lambda x: x[index],
            lambda x: x[index],
            lambda x: x.T,
            lambda x: x.transpose(order),
            lambda x: x.reshape(shape[::-1]),
            lambda x: x.reshape(1, -1),
        ]
    )


def test_chains_of_views_follow_numpy(client):
    rng = random.Random(0)
    with client.put(X) as stored:
        for _ in range(150):
            local, remote = X, stored
            for _ in range(rng.randint(1, 4)):
                view = random_view(rng, local.shape)
                local, remote = view(local), view(remote)
            assert remote.shape == local.shape
            assert_same_bits(elements(client, remote), local)


def test_common_spellings(client):
    with client.put(X) as t:
        assert (t.dtype, t.ndim, t.size, len(t)) == (np.float32, 3, 120, 4)
        assert_same_bits(client.reduce(t[:, ::2], "sum", axis=0), exact.total(X[:, ::2], 0))
        assert_same_bits(elements(client, t[-1]), X[-1])
        assert_same_bits(elements(client, t[1, 2, 3]), X[1, 2, 3])
        assert_same_bits(elements(client, t.transpose(2, 0, 1)), X.transpose(2, 0, 1))
        assert_same_bits(elements(client, t[0].broadcast_to((2, 5, 6))), np.stack([X[0], X[0]]))


def test_bad_views_fail_at_once(client):
    with client.put(X) as t:
        for index in (4, (0, 0, 0, 0), [0, 4], True, np.array([0.0]), 1.5):
            with pytest.raises(IndexError):
                t[index]
        with pytest.raises(ValueError, match="cannot reshape"):
            t.reshape(7)
        with pytest.raises(TypeError, match="on the server"):
            np.asarray(t)


def test_put_in_many_pieces(narrow_client):
    x = exact.sample((300, 70)).astype(">f4").T[::-1]
    with narrow_client.put(x) as t:
        assert t.dtype == np.float32
        assert_same_bits(elements(narrow_client, t), x.astype(np.float32))


def test_a_stored_masked_array_keeps_its_mask_through_views(client):
    x = np.ma.array(X, mask=X < 0, copy=True)
    expected = exact.total(x.T[::2], (1, 2))
    with client.put(x) as t:
        x.mask[...] = True
        assert_same_bits(client.sum(t.T[::2], axis=(1, 2)), expected)


def test_the_mask_belongs_with_the_stored_tensor(client, target):
    with client.put(np.ma.masked_equal([1, 2, -9999], -9999)) as t, tenfold.Client(target) as other:
        same = other.stored(t.handle)
        assert same.may_miss
        assert other.mean(same) == 1.5
        assert same.read().tolist() == [1, 2, None]


def test_a_stored_tensor_is_a_copy(client):
    x = np.ones(5000)
    with client.put(x) as t:
        x[:] = 2
        t.read()[:] = 3
        assert client.sum(t) == 5000


def test_a_handle_is_shared_until_the_block_ends(client, target):
    with tenfold.Client(target) as other:
        with client.put(X) as t:
            same = other.stored(t.handle)
            assert_same_bits(elements(other, same), X)
        with pytest.raises(tenfold.NotFoundError):
            other.sum(same)


def test_a_block_may_delete_early(client):
    with client.put(X) as t:
        t.delete()
        with pytest.raises(tenfold.NotFoundError):
            t.delete()


def test_npy(client, files):
    np.save(files / "column-major.npy", np.asfortranarray(X))
    t = client.open("column-major.npy")
    assert (t.shape, t.dtype, t.handle) == (X.shape, X.dtype, None)
    assert_same_bits(client.sum(t[1:, 2], axis=0), exact.total(X[1:, 2], 0))


@pytest.mark.parametrize("new", [np.ones((2, 3), np.int8), X + 1], ids=["other type", "same type"])
def test_a_file_that_was_replaced_says_so(client, files, new):
    np.save(files / "replaced.npy", X)
    t = client.open("replaced.npy")
    np.save(files / "next.npy", new)
    (files / "next.npy").replace(files / "replaced.npy")
    with pytest.raises(tenfold.Error, match="changed"):
        client.sum(t[0])
    assert_same_bits(client.open("replaced.npy").read(), new)


def test_safetensors(client, files):
    from safetensors.numpy import save_file

    save_file({"a": X, "b": X + 1}, files / "two.safetensors")
    assert_same_bits(elements(client, client.open("two.safetensors", "b")), X + 1)


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_raw(client, files, dtype):
    (files / "raw.bin").write_bytes(b"abc" + X.astype(dtype).tobytes())
    t = client.open("raw.bin", dtype=dtype, shape=X.shape, offset=3)
    assert_same_bits(elements(client, t), X)


def test_bad_files(client, files):
    with pytest.raises(tenfold.NotFoundError, match=r"absent\.npy"):
        client.open("absent.npy")
    with pytest.raises(TypeError, match="both dtype and shape"):
        client.open("raw.bin", dtype="f4")


def test_states_merge_in_any_order(narrow_client):
    x = exact.sample((6, 3000))
    states = [
        narrow_client.partial(
            x[i : i + 2], ["mean", "argmax"], 0, full_shape=x.shape, origin=(i, 0)
        )
        for i in (4, 0, 2)
    ]
    result = narrow_client.merge([states[2], narrow_client.merge(states[:2], partial=True)])
    assert_same_bits(result["mean"], exact.total(x, 0, mean=True))
    assert_same_bits(result["argmax"], exact.argmax(x, 0))


def test_bad_merges_are_refused(client):
    half = client.partial([1, 2], "sum", full_shape=4, origin=0)
    for states in ([half, half], [half], [half[:-1]], [b""], []):
        with pytest.raises(tenfold.InvalidArgumentError):
            client.merge(states)
