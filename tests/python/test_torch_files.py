"""What torch.save wrote reads as torch.load reads it, and nothing in it is run."""

import argparse
import collections
import io
import json
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import tenfold
from tests.python.test_formats import assert_bits, check, pick

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", *FLOAT8),
]


def as_numpy(tensor):
    tensor = tensor.detach()
    if tensor.dtype == torch.bfloat16:
        return tensor.float().numpy().astype(ml_dtypes.bfloat16)
    return (tensor.float() if "float8" in str(tensor.dtype) else tensor).numpy()


def random_view(rng, tensor):
    """Sliced, transposed, repeated or overlapping, on the same storage."""
    index = tuple(slice(rng.integers(n), None, pick(rng, [1, 1, 2, 3])) for n in tensor.shape)
    view = tensor[index] if rng.random() < 0.7 else tensor
    if rng.random() < 0.25:
        view = view.unfold(0, min(2, len(view)), 1)
    if rng.random() < 0.25:
        view = view.expand(3, *view.shape)
    return view.permute(rng.permutation(view.ndim).tolist()) if rng.random() < 0.6 else view


def views_of_every_dtype(rng):
    tensors = {}
    for dtype in DTYPES:
        values = rng.integers(0, 2 if dtype == "bool" else 100, rng.integers(2, 9, 3))
        base = torch.from_numpy(values + (dtype in FLOAT8)).float().to(getattr(torch, dtype))
        tensors |= {f"{dtype}.{n}": random_view(rng, base) for n in range(3)}
        tensors |= {f"{dtype}.one": base[1, 1, 1], f"{dtype}.none": base[:, 2:2]}
    return tensors


def rewrite(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old:
        members = {name: change(name.split("/", 1)[1], old.read(name)) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression) as new:
        for name, data in members.items():
            if data is not None:
                new.writestr(name, data)


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_dtypes_strides_and_shared_storage(client, folder, protocol):
    rng = np.random.default_rng(protocol)
    tensors = views_of_every_dtype(rng)
    torch.save(tensors, folder / "m.pt", pickle_protocol=protocol)
    if protocol == 3:
        rewrite(folder / "m.pt", compression=zipfile.ZIP_DEFLATED)
    opened = client.open_all(f"{folder.name}/m.pt")
    assert (list(opened), opened.skipped) == (sorted(tensors), {})
    for name, tensor in tensors.items():
        assert opened[name].stored_dtype == name.split(".")[0]
        if name.endswith(".0"):
            check(client, rng, opened[name], as_numpy(tensor))
        else:
            assert_bits(opened[name].read(), as_numpy(tensor))


def test_views_in_a_bucket_and_stacked(embedded, tmp_path, site):
    rng = np.random.default_rng(7)
    large = torch.from_numpy(rng.normal(size=(5, 400, 600)).astype("f4"))
    tensors = {"large": large, "turned": large.permute(2, 0, 1), "column": large[:, :, 7]}
    tensors |= {f"view{n}": random_view(rng, large) for n in range(5)}
    tensors["narrow"] = large.to(torch.float8_e5m2)[1:, ::3].mT
    torch.save(tensors, tmp_path / "0.ckpt")
    torch.save({"column": -large[:, :, 8]}, tmp_path / "1.ckpt")
    site.upload(tmp_path, "/bucket/run")
    for path in "s3://bucket/run", tmp_path:
        for name, opened in embedded.open_all(f"{path}/0.ckpt").items():
            assert_bits(opened.read(), as_numpy(tensors[name]))
        stack = embedded.open(f"{path}/*.ckpt", "column", concat="step")
        assert_bits(stack.read(), torch.stack([large[:, :, 7], -large[:, :, 8]]).numpy())


def test_a_batch_opens_a_file_once_for_its_tensors(embedded, tmp_path, site):
    torch.save({f"w{n:03}": torch.full((3,), n) for n in range(200)}, tmp_path / "m.pt")
    site.upload(tmp_path, "/bucket/batch")
    for path in tmp_path / "m.pt", "s3://bucket/batch/m.pt":
        tensors = list(embedded.open_all(path).values())
        site.requests.clear()
        assert embedded.reduce_many(tensors, "sum") == [3 * n for n in range(200)]
    assert len(site.requests) < 300, "one for each tensor, and those that opened it side by side"


class Tagged(torch.Tensor):
    pass


def test_a_training_checkpoint(client, folder):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    model(torch.randn(5, 3)).square().sum().backward()
    optimizer.step()
    noted = torch.nn.Parameter(torch.ones(2))
    noted.note = "with state"
    loop = [torch.ones(1)]
    loop.append(loop)
    saved = {
        "model": model.state_dict(),
        "whole": model,
        "optimizer": optimizer.state_dict(),
        "more": [noted, (torch.ones(3).as_subclass(Tagged), -(2**40))],
        "by_rank": collections.defaultdict(list, {7: torch.ones(4)}),
        "by_rank.7": torch.ones(5),
        "loop": loop,
        "epoch": 3,
        "best": float("inf"),
        "args": argparse.Namespace(lr=0.5),
        "seen": {1, 2},
        "dtype": torch.half,
    }
    torch.save(saved, folder / "m.pth")
    opened = client.open_all(f"{folder.name}/m.pth")
    expected = {f"{top}.{k}": v for top in ("model", "whole") for k, v in saved["model"].items()}
    for number, state in optimizer.state_dict()["state"].items():
        expected[f"optimizer.state.{number}.momentum_buffer"] = state["momentum_buffer"]
    names = ["loop.0", "more.0", "more.1.0", "by_rank.7", "by_rank.7#2"]
    expected |= {name: torch.ones(n + 1) for n, name in enumerate(names)}
    assert list(opened) == sorted(expected)
    for name, tensor in expected.items():
        assert_bits(opened[name].read(), as_numpy(tensor))
    assert opened.skipped == {
        "args": "argparse.Namespace",
        "dtype": "torch.float16",
        "seen": "__builtin__.set",
        "whole": "torch.nn.modules.container.Sequential",
    }
    some = {"epoch": 3, "best": np.inf, "more.1.1": -(2**40)}
    some |= {"optimizer.param_groups.0.lr": 0.5, "optimizer.param_groups.0.params": [0, 1, 2, 3]}
    assert {name: opened.attrs[name] for name in some} == some


Step = collections.namedtuple("Step", "seen done")


def sums_in(client, path):
    return {name: client.sum(t) for name, t in client.open_all(path).items()}


def test_tensors_that_are_arguments(embedded, tmp_path):
    model = torch.nn.Linear(2, 2)
    saved = {"step": Step(torch.ones(2), torch.ones(3)), "top": torch.arange(5.0).topk(2)}
    torch.save(saved | {"method": model.forward}, tmp_path / "m.pt")
    expected = {"step.0": 2, "step.1": 3, "top.0.0": 7, "top.0.1": 7}
    assert sums_in(embedded, tmp_path / "m.pt") == expected


def test_a_key_may_be_empty(embedded, tmp_path):
    torch.save({"": torch.ones(2), "layer": torch.ones(3)}, tmp_path / "m.pt")
    assert sums_in(embedded, tmp_path / "m.pt") == {"": 2, "layer": 3}


def test_a_long_history_is_one_skipped_object(embedded, tmp_path):
    history = [np.float64(0.5)] * 100_001
    torch.save({"losses": history, "w": [torch.ones(1)] * 1025, "step": 3}, tmp_path / "m.pt")
    opened = embedded.open_all(tmp_path / "m.pt")
    assert (len(opened), opened.skipped, opened.attrs) == (1025, {"losses": "list"}, {"step": 3})


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_torchscript(embedded, tmp_path):
    model = torch.nn.Linear(3, 2).eval()
    script = torch.jit.trace(model, torch.ones(3))
    for module, names in [
        (script, ["bias", "weight"]),
        (torch.jit.freeze(script), ["CONSTANTS.c0", "CONSTANTS.c1"]),
    ]:
        torch.jit.save(module, tmp_path / "m.pt")
        opened = embedded.open_all(tmp_path / "m.pt")
        assert list(opened) == names
        by_rank = sorted(opened.values(), key=lambda t: t.ndim)
        for ours, tensor in zip(by_rank, (model.bias, model.weight), strict=True):
            assert_bits(ours.read(), as_numpy(tensor))


class Calls:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def test_a_function_that_the_pickle_names_is_not_called(client, folder):
    made = folder / "made"
    saved = {"a": torch.arange(4), "call": Calls(os.mkdir, str(made)), "z": torch.ones(2)}
    torch.save(saved, folder / "m.pt")
    opened = client.open_all(f"{folder.name}/m.pt")
    assert {name: client.sum(t) for name, t in opened.items()} == {"a": 6, "z": 2}
    assert opened.skipped == {"call": "posix.mkdir"}
    assert not made.exists()
    torch.load(folder / "m.pt", weights_only=False)
    assert made.exists(), "Python does call it"


def test_a_bare_tensor_in_either_byte_order(embedded, tmp_path):
    x = torch.arange(6.0).reshape(2, 3).T * (1 + 2j)
    torch.save(x, tmp_path / "x.pt")
    assert_bits(embedded.open(tmp_path / "x.pt").read(), x.numpy())

    def swap(name, data):
        swapped = {"byteorder": b"big"}.get(name, data)
        return np.frombuffer(data, "f4").byteswap().tobytes() if name == "data/0" else swapped

    rewrite(tmp_path / "x.pt", swap)
    assert_bits(embedded.open(tmp_path / "x.pt").read(), torch.load(tmp_path / "x.pt").numpy())


def test_a_file_without_checksums(embedded, tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(torch.ones(5), tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert embedded.sum(embedded.open(tmp_path / "x.pt")) == 5


@pytest.mark.filterwarnings("ignore:.*(experimental|deprecated)")
def test_tensors_that_cannot_be_read_say_why(embedded, tmp_path):
    x = torch.ones(2, 2)
    refused = {
        "sparse": x.to_sparse(),
        "quantized": torch.quantize_per_tensor(x, 0.5, 0, torch.qint8),
        "nested": torch.nested.nested_tensor([x, x], layout=torch.jagged),
        "meta": x.to("meta"),
        "conjugated": (x * 1j).conj(),
        "negated": (x * 1j).conj().imag,
        "complex32": x.to(torch.complex32),
    }
    for name, tensor in refused.items():
        torch.save({"good": x, "bad": tensor}, tmp_path / "m.pt")
        with pytest.warns(UserWarning, match=name):
            assert list(embedded.open_all(tmp_path / "m.pt")) == ["good"]


def test_shards_with_an_index_or_without(client, folder):
    tensors = {"a": torch.ones(2), "b.c": torch.ones(3)}
    files = {name: f"pytorch_model-0000{n + 1}-of-00002.bin" for n, name in enumerate(tensors)}
    for name, file in files.items():
        torch.save({name: tensors[name]}, folder / file)
    torch.save(argparse.Namespace(), folder / "training_args.bin")
    torch.save({"a": torch.zeros(2)}, folder / "optimizer.pt")
    index = folder / "pytorch_model.bin.index.json"
    index.write_text(json.dumps({"weight_map": files}))

    expected = {"a": 2, "b.c": 3}
    assert sums_in(client, folder.name) == expected
    assert sums_in(client, f"{folder.name}/{index.name}") == expected
    index.unlink()
    assert sums_in(client, folder.name) == expected
    torch.save(tensors, folder / "pytorch_model.bin")
    assert sums_in(client, folder.name) == expected


def test_damage_names_the_file(embedded, tmp_path):
    path = tmp_path / "m.pt"
    torch.save({"w": torch.arange(3000.0)}, path)
    whole = path.read_bytes()

    def fails(cause):
        with pytest.raises(tenfold.Error, match=rf"m\.pt.*{cause}") as caught:
            embedded.sum(embedded.open(path, "w"))
        assert caught.value.code == "DATA_LOSS"

    for at in whole.index(b"_rebuild"), len(whole) // 2:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        fails("checksum")
    path.write_bytes(whole[:-200])
    fails("truncated")
    for member, change, cause in [
        ("data/0", lambda data: data[:-4], "ends at byte 12000"),
        ("data/0", lambda data: None, "lacks the tensor's storage"),
        ("data.pkl", lambda data: data[:-9], "pickle is damaged"),
    ]:
        path.write_bytes(whole)
        rewrite(path, lambda name, data, m=member, c=change: c(data) if name == m else data)
        fails(cause)


def doubled(levels):
    value = [None, {}]
    for _ in range(levels):
        value = [value, value]
    return pickle.dumps(value, 2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: doubled(60), "values, which is the limit"),
        (lambda: b"]" * 100_000 + b"a" * 99_999 + b".", "levels of nesting"),
        (lambda: b"]" * (8 << 20), "objects take over"),
        (lambda: b"N" * (33 << 20), "the limit is 33554432"),
        (lambda: b"Nr\xff\xff\xff\xff.", "memo is out of range"),
    ],
)
def test_a_pickle_is_bounded(embedded, tmp_path, make, cause):
    with zipfile.ZipFile(tmp_path / "m.pt", "w") as archive:
        archive.writestr("m/data.pkl", make())
    with pytest.raises(tenfold.Error, match=cause):
        embedded.open_all(tmp_path / "m.pt")


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("count", [1, 3])
def test_other_forms_are_refused_by_name(embedded, tmp_path, count):
    tensors = {str(n): torch.ones(4) for n in range(count)}
    dcp.save(tensors, checkpoint_id=tmp_path / "dcp", no_dist=True)
    (shard,) = (tmp_path / "dcp").glob("*.distcp")
    paths = [tmp_path / "dcp", shard]
    if count > 1:
        paths.append(tmp_path / "renamed")
        paths[-1].write_bytes(shard.read_bytes())
    for path in paths:
        with pytest.raises(tenfold.InvalidArgumentError, match=r"distributed checkpoint \(DCP\)"):
            embedded.open_all(path)
    old = tmp_path / "old.pt"
    torch.save(tensors, old, pickle_protocol=count + 1, _use_new_zipfile_serialization=False)
    with pytest.raises(tenfold.InvalidArgumentError, match="PyTorch's old form"):
        embedded.open_all(old)
