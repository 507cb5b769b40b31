"""GGUF files give the bits that the gguf package gives."""

import struct

import gguf
import ml_dtypes
import numpy as np
import pytest

import tenfold
from tests.python.test_formats import assert_bits, check
from tests.support.checkpoints import SCALES_AT, Type, random_blocks, write_gguf


@pytest.mark.parametrize("kind", SCALES_AT)
def test_quantized_types(client, folder, kind):
    rng = np.random.default_rng([1, Type[kind]])
    shapes = {"row": (256,), "small": (3, 5, 512), "mapped": (700, 8192)}
    if kind not in ("Q4_K", "Q8_0"):
        del shapes["mapped"]
    blocks = {name: random_blocks(rng, kind, shape) for name, shape in shapes.items()}
    write_gguf(folder / "m.gguf", {name: (data, kind) for name, data in blocks.items()})
    opened = client.open_all(f"{folder.name}/m.gguf")
    for name, data in blocks.items():
        assert opened[name].stored_dtype == kind
        check(client, rng, opened[name], gguf.dequantize(data, Type[kind]))


@pytest.mark.parametrize("kind", SCALES_AT)
def test_scales_of_any_bits(embedded, tmp_path, kind):
    """Some are zero, subnormal, infinite or NaN."""
    size = gguf.GGML_QUANT_SIZES[Type[kind]][1]
    data = np.random.default_rng(2).integers(0, 256, (600, size), np.uint8)
    for at in SCALES_AT[kind]:
        data[:4, at : at + 2] = np.array([[0], [-0.0], [np.inf], [-np.inf]], "<f2").view(np.uint8)
    write_gguf(tmp_path / "m.gguf", {"w": (data, kind)})
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(data, Type[kind])
    found = embedded.open(tmp_path / "m.gguf").read()
    assert_bits(*(np.where(np.isnan(x), np.float32("nan"), x) for x in (found, expected)))


def one_tensor(kind, shape, data):
    """A file of what the gguf package does not write."""
    head = struct.pack(
        f"<4sIQQQ1sI{len(shape)}Q", b"GGUF", 3, 1, 0, 1, b"w", len(shape), *shape[::-1]
    )
    head += struct.pack("<IQ", kind, 0)
    return head + bytes(-len(head) % 32) + data


def test_mxfp4_is_4_bit_floats_times_a_power_of_two(embedded, tmp_path):
    blocks = np.random.default_rng(3).integers(0, 256, (250, 17), np.uint8)
    blocks[:, 0] = np.arange(250)
    (tmp_path / "m").write_bytes(one_tensor(39, (250, 32), blocks.tobytes()))
    codes = np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4])
    values = codes.view(ml_dtypes.float4_e2m1fn).astype("f8") * 2.0 ** (blocks[:, :1] - 127.0)
    assert_bits(embedded.open(tmp_path / "m").read(), (values + 0).astype("f4"))


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_plain_types_and_metadata(client, folder, order):
    rng = np.random.default_rng(4)
    tensors = {
        code: rng.integers(-99, 99, rng.integers(1, 6, rank % 4 + 1)).astype(code)
        for rank, code in enumerate(["f4", "f2", "f8", "i1", "i2", "i4", "i8"])
    }

    def prepare(writer):
        writer.data_alignment = 256
        writer.add_custom_alignment(256)
        writer.add_token_list([f"token {n}" for n in range(20_000)])
        writer.add_token_scores([0.5] * 20_000)
        writer.add_array("heads", [[1, 2], [3]])
        writer.add_name("né")
        writer.add_float32("eps", 0.25)
        writer.add_int16("low", -3)
        writer.add_bool("tied", True)

    copies = {name: x.copy() for name, x in tensors.items()}  # The writer swaps bytes in place.
    write_gguf(folder / "m.gguf", copies, prepare, endianess=order)
    opened = client.open_all(f"{folder.name}/m.gguf")
    for name, x in tensors.items():
        assert_bits(opened[name].read(), x)
        assert opened[name].stored_dtype == x.dtype.name
    assert opened.attrs == {
        "general.architecture": "test",
        "general.alignment": 256,
        "general.name": "né",
        "heads": [[1, 2], [3]],
        "eps": 0.25,
        "low": -3,
        "tied": True,
    }


def test_any_alignment_and_key_that_the_format_allows(embedded, tmp_path):
    key, alignment = b"k" * 65535, b"general.alignment"
    head = struct.pack("<4sIQQ", b"GGUF", 3, 1, 2)
    for name, number in ((key, 7), (alignment, 40)):
        head += struct.pack("<Q", len(name)) + name + struct.pack("<II", 4, number)
    head += struct.pack("<Q1sIQIQ", 1, b"w", 1, 3, 0, 0)
    (tmp_path / "m.gguf").write_bytes(head + bytes(-len(head) % 40) + struct.pack("<3f", 1, 2, 3))
    opened = embedded.open_all(tmp_path / "m.gguf")
    assert (opened["w"].read().tolist(), opened.attrs[key.decode()]) == ([1, 2, 3], 7)


def test_what_the_package_quantizes(embedded, tmp_path):
    x = np.random.default_rng(5).normal(size=(6, 64)).astype("f4")
    packed = {kind: (gguf.quantize(x, Type[kind]), kind) for kind in ("BF16", "Q8_0", "Q4_0")}
    write_gguf(tmp_path / "m.gguf", packed)
    opened = embedded.open_all(tmp_path / "m.gguf")
    assert_bits(opened["BF16"].read(), x.astype(ml_dtypes.bfloat16))
    for tensor in gguf.GGUFReader(tmp_path / "m.gguf").tensors[1:]:
        assert_bits(opened[tensor.name].read(), gguf.dequantize(tensor.data, tensor.tensor_type))


def test_a_split_model_opens_by_its_first_file_or_its_folder(client, folder):
    tensors = {f"w{n}": np.full(8, n, "f4") for n in range(5)}
    write_gguf(folder / "m.gguf", tensors, split_max_tensors=2)
    first = f"{folder.name}/m-00001-of-00003.gguf"
    for path in first, folder.name:
        opened = client.open_all(path)
        assert {name: client.sum(t) for name, t in opened.items()} == {
            name: x.sum() for name, x in tensors.items()
        }
        assert opened.attrs["general.architecture"] == "test"
    assert list(client.open_all(f"{folder.name}/m-00002-of-00003.gguf")) == ["w2", "w3"]
    (folder / "m-00003-of-00003.gguf").unlink()
    for path in first, folder.name:
        with pytest.raises(tenfold.Error, match="00003-of-00003") as caught:
            client.open_all(path)
        assert caught.value.code == "DATA_LOSS"
    (folder / "m-00001-of-00003.gguf").rename(folder / "renamed.gguf")
    with pytest.raises(tenfold.InvalidArgumentError, match="first of 3 files"):
        client.open_all(f"{folder.name}/renamed.gguf")


def test_in_a_bucket_and_stacked(embedded, tmp_path, site):
    rng = np.random.default_rng(6)
    expected = []
    for step in range(2):
        data = random_blocks(rng, "Q6_K", (5, 1 << 20))
        write_gguf(tmp_path / f"{step}.gguf", {"w": (data, "Q6_K")})
        expected.append(gguf.dequantize(data, Type.Q6_K))
    site.upload(tmp_path, "/bucket/run")
    stack = embedded.open("s3://bucket/run/*.gguf", "w", concat="step")
    assert stack.stored_dtype == "Q6_K"
    assert_bits(stack[:, ::2, 77:].read(), np.stack(expected)[:, ::2, 77:])
    site.requests.clear()
    assert_bits(embedded.open("s3://bucket/run/1.gguf")[3, :9].read(), expected[1][3, :9])
    assert len(site.requests) <= 3


def test_damage_and_other_types_are_named(embedded, tmp_path):
    path = tmp_path / "m.gguf"
    write_gguf(path, {"w": (np.zeros((2, 144), np.uint8), "Q4_K")})
    whole = path.read_bytes()
    for length in range(4, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(tenfold.Error, match=r"m\.gguf.*truncated"):
            embedded.open(path)
    for data, cause in [
        (one_tensor(16, (256,), bytes(66)), "IQ2_XXS is not supported"),
        (one_tensor(12, (100,), bytes(144)), "not whole blocks of Q4_K"),
        (whole[:4] + struct.pack("<I", 9) + whole[8:], "GGUF version 9"),
        (whole[:8] + struct.pack("<Q", 2**63) + whole[16:], "tensors; the limit is 100000"),
    ]:
        path.write_bytes(data)
        with pytest.raises(tenfold.Error, match=cause):
            embedded.open(path)
