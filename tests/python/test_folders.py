"""Folders of checkpoints, and the files and folders that are refused by name."""

import json

import numpy as np
import pytest
import safetensors.numpy

import tenfold

PIPELINE = {
    "unet/diffusion_pytorch_model.safetensors": {"conv.weight": 1, "conv.bias": 2},
    "unet/diffusion_pytorch_model.fp16.safetensors": {"conv.weight": -1, "conv.bias": -2},
    "vae/diffusion_pytorch_model.safetensors": {"conv.weight": 3},
    "text_encoder/model-00001-of-00002.safetensors": {"a": 4},
    "text_encoder/model-00002-of-00002.safetensors": {"b": 5},
}
SUMS = {
    "text_encoder/a": 4,
    "text_encoder/b": 5,
    "unet/conv.bias": 2,
    "unet/conv.weight": 1,
    "vae/conv.weight": 3,
}


def write_pipeline(folder):
    for path, values in PIPELINE.items():
        (folder / path).parent.mkdir(exist_ok=True)
        tensors = {name: np.full(1, value, "f2") for name, value in values.items()}
        safetensors.numpy.save_file(tensors, folder / path)
    shards = {name: f"model-0000{n + 1}-of-00002.safetensors" for n, name in enumerate("ab")}
    index = json.dumps({"weight_map": shards})
    (folder / "text_encoder/model.safetensors.index.json").write_text(index)
    (folder / "scheduler").mkdir()
    (folder / "scheduler/scheduler_config.json").write_text("{}")
    parts = {part.name: ["diffusers", "Class"] for part in folder.iterdir()}
    parts |= {"_class_name": "Pipeline", "safety_checker": [None, None], "..": ["a", "b"]}
    (folder / "model_index.json").write_text(json.dumps(parts))
    safetensors.numpy.save_file({"same.weights": np.ones(1)}, folder / "all_in_one.safetensors")


def sums(client, path):
    return {name: client.sum(t) for name, t in client.open_all(path).items()}


def test_a_pipeline_names_tensors_by_their_folder(client, folder):
    write_pipeline(folder)
    assert sums(client, folder.name) == SUMS
    with pytest.raises(tenfold.NotFoundError, match="holds 5: 'text_encoder/a'"):
        client.open(folder.name, "conv.weight")
    (folder / "model_index.json").unlink()
    assert sums(client, folder.name) == {"same.weights": 1}
    (folder / "all_in_one.safetensors").unlink()
    assert sums(client, folder.name) == SUMS
    for table in "scores.parquet", "scheduler/scores.parquet":
        (folder / table).touch()
    assert sums(client, folder.name) == SUMS
    (folder / "vae/diffusion_pytorch_model.safetensors").write_bytes(b"")
    with pytest.raises(tenfold.Error, match=r"'vae'.*'diffusion_pytorch_model.safetensors'.*empty"):
        client.open_all(folder.name)


def test_numbered_shards_without_an_index_must_all_be_there(embedded, tmp_path):
    for n in 1, 3:
        path = tmp_path / f"model-0000{n}-of-00003.safetensors"
        safetensors.numpy.save_file({str(n): np.ones(1)}, path)
    with pytest.raises(tenfold.Error, match="lacks 'model-00002-of-00003"):
        embedded.open_all(tmp_path)


def test_a_pipeline_in_a_bucket_and_on_a_web_server(embedded, tmp_path, site):
    write_pipeline(tmp_path)
    site.upload(tmp_path, "/bucket/pipeline")
    for path in "s3://bucket/pipeline", f"{site.url}/bucket/pipeline":
        assert sums(embedded, path) == SUMS
        site.requests.clear()
        assert embedded.sum(embedded.open(path, "vae/conv.weight")) == 3
        assert not any("unet" in request.path for request in site.requests)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda path: path.write_bytes(b"GRIB\0\0\0\2"), "GRIB"),
        (lambda path: path.write_bytes(b"\x0e\x03\x13\x01\0\x10"), "HDF4"),
        (lambda path: path.write_bytes("ICE🧊CHUNKic-1.0".encode()), "Icechunk"),
        (lambda path: path.write_text("a,b\n1,2\n"), "table of text"),
        (lambda path: path.write_bytes(b"PAR1\x15\4"), "table in Parquet"),
        (lambda path: (path.mkdir(), (path / "0.parquet").touch()), "table in Parquet"),
        (lambda path: (path / "year=2020/_delta_log").mkdir(parents=True), "table in Parquet"),
        (lambda path: path.write_bytes(b"ARROW1\0\0"), "table in Arrow"),
        (lambda path: (path / "_CHECKPOINT_METADATA").mkdir(parents=True), "Orbax"),
        (lambda path: (path / "100/manifest.ocdbt").mkdir(parents=True), "Orbax"),
        (
            lambda path: [(path / n).mkdir(parents=True) for n in ("snapshots", "manifests")],
            "Icechunk",
        ),
    ],
)
def test_a_format_that_is_not_read_is_named(client, folder, write, name):
    write(folder / "x")
    with pytest.raises(tenfold.InvalidArgumentError, match=f"{name}.* not read"):
        client.open_all(f"{folder.name}/x")
