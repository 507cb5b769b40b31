"""Each elementwise step against NumPy, over all dtypes and the values at their edges."""

import datetime
import itertools
import operator

import ml_dtypes
import numpy as np
import pytest

import tenfold
from tenfold import lazy
from tenfold._operators import UFUNCS
from tests.python import exact
from tests.python.exact import assert_same_bits

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
REAL = [dtype for dtype in exact.DTYPES if dtype.kind != "c" and dtype != BFLOAT16]
EXACT = """floor_divide remainder sign copysign floor ceil trunc rint fmin fmax deg2rad rad2deg xor
    left_shift right_shift logical_and logical_or logical_xor logical_not""".split()  # noqa: SIM905
NEAR = """exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan arctan2 tanh hypot
    power""".split()  # noqa: SIM905

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8, 15, 31, 32, 63, 64) if n >= info.min]
        return np.array([info.min, info.min + 1, *small, info.max - 1, info.max], dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2.5, 3, 360, info.max, np.inf]
    return np.array([*sizes, *(-size for size in map(float, sizes)), np.nan]).astype(dtype)


def computed(tensor):
    """Its elements, where integers wrap as NumPy's do."""
    found = tenfold.max(tensor, axis=(), wrap=True) if tensor.dtype.kind in "iu" else tensor.read()
    assert (found.dtype, found.shape) == (tensor.dtype, tensor.shape)
    return found


def assert_numpys(found, expected, either_zero=False):
    """NaN may be any NaN."""
    if expected.dtype.kind == "f":
        found, expected = (
            np.where(np.isnan(x), np.nan, x + 0 if either_zero else x) for x in (found, expected)
        )
    assert_same_bits(found, expected)


def operands(ufunc, dtypes):
    for chosen in itertools.product(dtypes, repeat=ufunc.nin):
        yield [edges(chosen[0])[:, None], *map(edges, chosen[1:])]


@pytest.mark.parametrize("name", EXACT)
def test_a_step_has_numpys_bits(name):
    ufunc = UFUNCS[name]
    for a, *rest in operands(ufunc, REAL):
        try:
            expected = ufunc(a, *rest)
        except TypeError:
            with pytest.raises(TypeError):
                ufunc(lazy(a), *rest)
            continue
        assert_numpys(computed(ufunc(lazy(a), *rest)), expected, name in ("fmin", "fmax"))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8", "u8"])
def test_division_of_ordinary_numbers(dtype):
    rng = np.random.default_rng(0)
    for binades in (3, 12, 24, 40):
        b = rng.normal(size=5000) * 100
        multiples = np.round(rng.normal(size=5000) * 2.0**binades)
        a = b * (multiples + rng.choice([0, 0.3], 5000))
        a, b = (x.astype(dtype) for x in ((abs(a), abs(b)) if dtype == "u8" else (a, b)))
        for found, expected in zip(divmod(lazy(a), b), divmod(a, b), strict=True):
            assert_numpys(computed(found), expected)


@pytest.mark.parametrize("name", NEAR)
def test_a_transcendental_step_has_numpys_dtype_and_special_values(name):
    ufunc = UFUNCS[name]
    for a, *rest in operands(ufunc, REAL):
        dtype = ufunc(a[:0], *rest).dtype
        if dtype.kind != "f":
            rest = [b[b >= 0] for b in rest]
            assert_numpys(computed(ufunc(lazy(a), *rest)), ufunc(a, *rest))
            continue
        found = computed(getattr(tenfold, name)(a, *rest))
        # In long double, glibc takes -inf to the power -2**63 for inf.
        wide = (x.astype(dtype).astype("d" if name == "power" else "g") for x in (a, *rest))
        expected = ufunc(*wide).astype(dtype)
        assert found.dtype == dtype
        assert np.array_equal(np.isnan(found), np.isnan(expected))
        ours, theirs = (x[~np.isnan(x)].view(f"i{dtype.itemsize}") for x in (found, expected))
        assert set((ours - theirs).tolist()) <= {-1, 0, 1}, (a.dtype, dtype)


@pytest.mark.parametrize("name", sorted({*EXACT, *NEAR} - {"xor", "left_shift", "right_shift"}))
def test_bfloat16_is_float32_rounded(name):
    ufunc, x = UFUNCS[name], edges(BFLOAT16)
    for rest in [[x[:, None]], [np.int8([[3]])], [3]] if ufunc.nin == 2 else [[]]:
        wide = ufunc(lazy(x.astype("f4")), *(np.asarray(y).astype("f4") for y in rest)).read()
        found = computed(ufunc(lazy(x), *rest))
        assert found.dtype == (bool if wide.dtype == bool else BFLOAT16)
        assert_numpys(found.astype("f4"), wide.astype(found.dtype).astype("f4"))


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_numbers_beside_a_tensor(dtype):
    x = edges(dtype)
    for function in (operator.floordiv, operator.mod, np.copysign, np.fmax, np.logical_xor):
        for number in (3, 2.5):
            assert_numpys(computed(function(lazy(x), number)), function(x, number))
            assert_numpys(computed(function(number, lazy(x))), function(number, x))
    for exponent in (0, 1, 2, 2.0, 0.5, -1.0):
        assert_numpys(computed(lazy(x) ** exponent), x**exponent)


@pytest.mark.parametrize("dtype", REAL[1:], ids=str)
def test_round(dtype):
    x = exact.sample((300,), dtype)
    x = np.concatenate([x, edges(dtype)]) if dtype.kind == "f" else x // 2
    for decimals in (0, 1, 2, 5, 25, -1, -2) + (-30, 400) * (dtype.kind == "f"):
        assert_numpys(computed(np.round(lazy(x), decimals)), np.round(x, decimals))


def test_clip():
    for a, b in itertools.product(REAL, REAL):
        x, low, high = edges(a)[:, None, None], edges(b)[:, None], edges(b)
        assert_numpys(computed(tenfold.clip(x, low, high)), np.clip(x, low, high), True)
    for dtype, bounds in itertools.product(REAL, [(0, 3), (None, 2.5), (1, None), (-300, 300)]):
        x = edges(dtype)
        assert_numpys(computed(np.clip(lazy(x), *bounds)), np.clip(x, *bounds), None in bounds)


def test_isin_compares_as_equal_does():
    for a, b in itertools.product(REAL, REAL):
        x = edges(a)
        for values in (edges(b), edges(b)[1:6], edges(b)[2:-2], edges(b)[:0]):
            matches = x[:, None] == values
            first = [row.index(True) if True in row else -1 for row in matches.tolist()]
            assert_same_bits(lazy(x).index_in(values).read(), np.int32(first))
            assert_same_bits(tenfold.isin(x, values).read(), matches.any(1))


def test_steps_on_a_server(any_client):
    x = exact.sample((40, 300), np.int64) >> 40
    values = np.ma.array(x[:20].T, mask=x[:20].T % 3 == 0)
    with any_client.put(values) as stored:
        for listed in (values, stored):
            assert_same_bits(any_client.read(lazy(x).isin(listed)), np.isin(x, values.compressed()))
    assert any_client.sum(lazy(x).isin({int(x[0, 0])})) == (x == x[0, 0]).sum()
    assert any_client.sum((lazy(x) >> 2 ^ 5) % 7) == ((x >> 2 ^ 5) % 7).sum()
    weights = np.cos(np.deg2rad(lazy(x / 200)))
    assert_same_bits(any_client.read(weights), weights.read())


def test_what_integers_cannot_hold(client):
    x = lazy(np.int8([-128, 3]))
    for tensor in (x // -1, x**5, x.round(-1), lazy([3]) ** 40, lazy([-(2**63)]) // -1):
        with pytest.raises(tenfold.OutOfRangeError, match="leaves the range"):
            client.read(tensor)
    assert client.read(lazy([-2]) ** 63).tolist() == [-(2**63)]
    with pytest.raises(tenfold.InvalidArgumentError, match="no negative exponent"):
        client.read(x**-1)
    with pytest.raises(tenfold.OutOfRangeError, match="no negative power"):
        client.sum(2**x, wrap=True)
    assert client.read(2 ** lazy(np.ma.array([-1, 3], mask=[1, 0]))).tolist() == [None, 8]


def test_is_missing_and_fill_missing(client):
    x = lazy(np.ma.array([1, 2, 4], np.int16, mask=[0, 1, 1]))
    for tensor, expected in (
        (x.is_missing(), np.array([False, True, True])),
        (tenfold.is_missing([np.nan]), np.array([False])),
        (x.fill_missing(-1), np.int16([1, -1, -1])),
        (x.fill_missing(np.nan), np.array([1, np.nan, np.nan])),
        (tenfold.fill_missing(np.int8([5]), np.float32([7, 8])), np.float32([5, 5])),
    ):
        found = client.read(tensor)
        assert (type(found), tensor.may_miss, tensor.dtype) == (np.ndarray, False, found.dtype)
        assert_same_bits(found, expected)
    other = np.ma.array([7, 8, 9], mask=[1, 0, 1])
    assert client.read(x.fill_missing(other)).tolist() == [1, 8, None]


def test_missing_times(client):
    days = np.array(["2020-01-01", "2020-01-02", "NaT"], "M8[D]")
    x = lazy(np.ma.array(days, mask=[0, 1, 0]))
    assert client.read(x.is_missing()).tolist() == [False, True, False]
    for value in (np.datetime64("NaT", "D"), "1999-12-31T12", datetime.date(2001, 2, 3)):
        filled = x.fill_missing(value)
        expected = np.where([False, True, False], np.datetime64(value), days)
        assert filled.dtype == expected.dtype
        assert_same_bits(client.read(filled), expected)
    with pytest.raises(TypeError, match="a time of the same kind"):
        x.fill_missing(0)
