"""GGUF files, for tests and benchmarks."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType

#: Where each type that Tenfold decodes has its float16 scales in a block.
SCALES_AT = {
    "Q4_0": [0],
    "Q4_1": [0, 2],
    "Q5_0": [0],
    "Q5_1": [0, 2],
    "Q8_0": [0],
    "Q2_K": [80, 82],
    "Q3_K": [108],
    "Q4_K": [0, 2],
    "Q5_K": [0, 2],
    "Q6_K": [208],
    "IQ4_NL": [0],
    "IQ4_XS": [0],
    "TQ1_0": [52],
    "TQ2_0": [64],
}


def random_blocks(rng: np.random.Generator, kind: str, shape: tuple[int, ...]) -> np.ndarray:
    """Any bytes are valid blocks. The scales are finite, and as small as a model's."""
    size = gguf.GGML_QUANT_SIZES[Type[kind]][1]
    data = rng.integers(0, 256, gguf.quant_shape_to_byte_shape(shape, Type[kind]), np.uint8)
    blocks = data.reshape(-1, size)
    for at in SCALES_AT[kind]:
        scales = rng.normal(0, 1e-3, (len(blocks), 1)).astype("<f2")
        blocks[:, at : at + 2] = scales.view(np.uint8)
    return data


def write_gguf(path: Path, tensors: dict[str, Any], prepare: Any = None, **options: Any) -> None:
    """A tensor is an array, or its bytes and the name of its type."""
    writer = gguf.GGUFWriter(path, "test", **options)
    if prepare:
        prepare(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=Type[kind] if kind else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
