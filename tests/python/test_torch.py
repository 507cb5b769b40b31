"""tenfold.torch: values, and derivatives against finite differences and PyTorch's own."""

import functools

import pytest
import torch

import tenfold
from tenfold._proto import OPS

WITHOUT_DERIVATIVES = {"median", "quantile", "topk", "dot", "cov", "corr", "cosine", "slope"}
WITHOUT_DERIVATIVES |= {"first", "last", "mode", "skew", "kurtosis", "mad"}
WITHOUT_DERIVATIVES |= {"longest_run", "count_runs"}
CONSTANT = {"argmin", "argmax", "any", "all", "count", "histogram"}
SMOOTH = sorted(OPS.numbers.keys() - WITHOUT_DERIVATIVES - CONSTANT)


def sample(*shape):
    x = torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(3))
    return (x + 0.5).requires_grad_()


@pytest.mark.parametrize("op", SMOOTH)
@pytest.mark.parametrize(("dim", "keepdim"), [(None, False), (1, False), ((0, -1), True)])
def test_gradcheck(op, dim, keepdim):
    function = functools.partial(tenfold.torch.reduce, op=op, dim=dim, keepdim=keepdim)
    assert torch.autograd.gradcheck(function, sample(2, 3, 2), check_forward_ad=True)


@pytest.mark.parametrize(
    "options",
    [
        {"weights": torch.tensor([1.0, 2, 0, 3]), "ddof": 1},
        {"by": torch.tensor([0, 1, 1, 0])},
        {"mask": torch.tensor([False, True, False, False])},
    ],
    ids=["weights", "by", "mask"],
)
def test_gradcheck_with_other_operands(client, options):
    function = functools.partial(tenfold.torch.reduce, op="std", dim=1, client=client, **options)
    assert torch.autograd.gradcheck(function, sample(2, 4), check_forward_ad=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_results_and_gradients_keep_the_dtype(dtype):
    x = torch.tensor([[4096, 1, -4096], [1, 3, 3]], dtype=dtype, requires_grad=True)
    total, top = tenfold.torch.reduce(x, "sum", dim=1), tenfold.torch.reduce(x, "max", dim=1)
    (total + top).sum().backward()
    assert (total.dtype, total.tolist()) == (dtype, [1, 7])
    assert (x.grad.dtype, x.grad.tolist()) == (dtype, [[2, 1, 1], [1, 1.5, 1.5]])


def test_torch_func():
    x, tangent = sample(5).detach(), torch.arange(5.0, dtype=torch.float64)
    ours = functools.partial(tenfold.torch.reduce, op="logsumexp")
    torch.testing.assert_close(torch.func.grad(ours)(x), x.softmax(0))
    torch.testing.assert_close(torch.func.jvp(ours, (x,), (tangent,))[1], x.softmax(0) @ tangent)


def test_indices_counts_and_missing_groups():
    x = torch.tensor([[1, 5.0], [torch.nan, torch.nan]], requires_grad=True)
    values, indices = tenfold.torch.reduce(x, "max_with_index", dim=1, skip_nan=True)
    assert (values[0], values[1].isnan(), indices.tolist()) == (5, True, [1, -1])
    assert (values.requires_grad, indices.requires_grad) == (True, False)
    counts, edges = tenfold.torch.reduce(x, "histogram", bins=2)
    assert (counts.tolist(), edges.tolist(), edges.requires_grad) == ([1, 1], [1, 3, 5], False)


@pytest.mark.parametrize("op", ["sum", "max", "argmax", "min_with_index", "any", "histogram"])
def test_a_missing_group_never_becomes_an_integer(op):
    x = torch.tensor([[1, 5], [-9, -9]])
    with pytest.raises(ValueError, match="a group is missing"):
        tenfold.torch.reduce(x, op, dim=1, fill_values=-9)


def test_integers_with_missing_data():
    reduce = functools.partial(
        tenfold.torch.reduce, torch.tensor([[1, 5], [-9, -9]]), fill_values=-9
    )
    assert reduce("sum", dim=0).tolist() == [1, 5]
    assert reduce("sum", dim=1, min_count=0).tolist() == [6, 0]
    assert reduce("count", dim=1).tolist() == [2, 0]
    assert reduce("sum", dim=1, dtype=torch.float64).isnan().tolist() == [False, True]


def test_a_derivative_is_never_silently_wrong():
    x, weights = sample(3), torch.ones(3)
    with pytest.raises(ValueError, match="weights requires grad"):
        tenfold.torch.reduce(x, "mean", weights=sample(3))
    with pytest.raises(tenfold.Error, match="median"):
        tenfold.torch.reduce(x, "median").backward()
    (gradient,) = torch.autograd.grad(tenfold.torch.reduce(x, "l2"), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        gradient.sum().backward()
    mean = tenfold.torch.reduce(x, "mean", weights=weights)
    weights[0] = 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        mean.backward()


def test_a_compiled_function_is_differentiable():
    def loss(x):
        return tenfold.torch.reduce(x * 2, "l2", dim=1).sum() + 1

    x = torch.tensor([[3.0, 4], [0, 1]], requires_grad=True)
    value = torch.compile(loss, backend="aot_eager")(x)
    value.backward()
    assert value.item() == 13
    torch.testing.assert_close(x.grad, torch.tensor([[1.2, 1.6], [0, 2]]))


def in_a_batch(x):
    with tenfold.batch() as batch:
        norm = batch.l2(x)
    return norm.result()


@pytest.mark.parametrize(
    "norm",
    [
        tenfold.l2,
        lambda x: tenfold.l2(x.bfloat16()),
        lambda x: tenfold.l2((tenfold.lazy(x + 1) - torch.ones(2))[::-1]),
        lambda x: tenfold.l2(tenfold.concatenate([x[:1], x[1:]]).read()),
        lambda x: tenfold.reduce(x, ["l2", "max"])["l2"],
        in_a_batch,
    ],
    ids=["plain", "bfloat16", "expression", "read", "several", "batch"],
)
def test_a_compiled_function_may_make_any_call(norm):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: x * float(norm(x * 2)), backend="eager")
    assert compiled(torch.tensor([3.0, 4])).tolist() == [30, 40]
    assert compiled(torch.tensor([5.0, 12])).tolist() == [130, 312]
