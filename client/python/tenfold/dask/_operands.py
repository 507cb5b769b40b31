"""The tensors of one reduction, aligned by name and brought to one rank."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from tenfold._carried import carried_by
from tenfold._convert import convert
from tenfold._dtypes import Array, encode_dtype
from tenfold._labels import auxiliaries_of, labels_of
from tenfold._pairing import common_shape, pair, widened_for
from tenfold._sources import Local, stand_in
from tenfold._tensor import LazyTensor, lazy

#: The options that are tensors.
ROLES = ("other", "mask", "weights", "by")


class Operands:
    """`tensors` holds a Dask array or a LazyTensor for each role given, and for "x"."""

    def __init__(self, x: Any, given: Mapping[str, Any], reduced: Sequence[object] = ()) -> None:
        given = {"x": x, **{role: value for role, value in given.items() if value is not None}}
        described = {role: _described(value) for role, value in given.items()}
        own_rank = described["x"].ndim
        described["x"] = widened_for(described["x"], described, reduced)
        inputs, frame = pair([described[r] for r in ("x", "other") if r in given], "other")
        self.shape: tuple[int, ...] = np.broadcast_shapes(*(tensor.shape for tensor in inputs))
        placed = {role: frame.fit(tensor, role) for role, tensor in described.items()}
        if "weights" in placed:
            self.shape = common_shape(self.shape, placed["weights"])
        rank = len(self.shape)
        self.dims = frame.names(rank)
        self.tensors: dict[str, Any] = {}
        for role, tensor in described.items():
            encode_dtype(tensor.dtype, role)
            fitted = placed[role]
            shape = (1,) * (rank - fitted.ndim) + fitted.shape
            if len(shape) > rank or any(
                own not in (1, n) for own, n in zip(shape, self.shape, strict=True)
            ):
                raise ValueError(
                    f"{role} of shape {tensor.shape} does not broadcast to {self.shape}"
                )
            if (array := _dask_array(given[role])) is not None:
                array = array.map_blocks(_converted, meta=array._meta)
                if role == "x":
                    array = array[(..., *[None] * (tensor.ndim - own_rank))]
                if fitted is not tensor and tensor.dims and fitted.dims:
                    order = [tensor.dims.index(d) for d in fitted.dims if d]
                    array = array.transpose(
                        order + [a for a in range(array.ndim) if a not in order]
                    )
                self.tensors[role] = array.reshape(shape)
            else:
                # Only the engine can compare a file's coordinates, so a file keeps its names.
                is_file = fitted.transport is not None
                fitted = frame.checked(fitted) if is_file else fitted.with_dims(None)
                added = (None,) * (rank - fitted.ndim)
                self.tensors[role] = fitted[added] if added else fitted

        lazy_ones = [tensor for tensor in self.tensors.values() if isinstance(tensor, LazyTensor)]
        #: That which opened the first file.
        self.transport = next(filter(None, (tensor.transport for tensor in lazy_ones)), None)
        #: The input that decides how the work is cut.
        self.largest = max((self.tensors[r] for r in ("x", "other") if r in given), key=_size)
        #: Whether a task has its block of some large operand in memory.
        self.are_held = any(
            (isinstance(tensor, da.Array) or tensor.local) and tensor.size >= self.largest.size
            for tensor in self.tensors.values()
        )
        #: Whether missing data is on, whatever the options.
        self.may_miss = bool({"mask", "by"} & given.keys()) or any(
            tensor.may_miss for tensor in described.values()
        )

    def count_groups(self) -> int:
        labels = self.tensors["by"]
        if not isinstance(labels, LazyTensor) or not labels.local:
            raise ValueError(
                "labels in a Dask array or a file need groups=, for the result's shape"
            )
        data, mask = labels.local
        if data.dtype.kind not in "biu":
            raise TypeError(f"by has dtype {data.dtype}; labels must be integer codes")
        codes = data if mask is None else data[~np.broadcast_to(mask, data.shape)]
        return max(int(codes.max()) + 1, 0) if codes.size else 0


def _converted(chunk: Any) -> Array:
    """Dask joins chunks with NumPy, which misreads or refuses those of other libraries."""
    data, mask, *_ = convert(chunk)
    return data if mask is None else np.ma.MaskedArray(data, mask)


def _size(tensor: Any) -> int:
    return int(tensor.size)


def _dask_array(x: Any) -> Any:
    if isinstance(x, da.Array):
        return x
    return x.data if hasattr(x, "dims") and isinstance(getattr(x, "data", None), da.Array) else None


def _described(x: Any) -> LazyTensor:
    """`x` as a LazyTensor. That of a Dask array has everything of it but its elements."""
    array = _dask_array(x)
    if array is None:
        return lazy(x)
    if any(map(math.isnan, array.shape)):
        raise ValueError("the array's chunk sizes are unknown; call compute_chunk_sizes() first")
    tensor = LazyTensor(Local(stand_in(array.shape)), array.shape, array.dtype)
    tensor.may_miss = isinstance(array._meta, np.ma.MaskedArray)
    if array is not x:
        tensor.dims, tensor.labels = tuple(x.dims), labels_of(x)
        tensor.auxiliaries, tensor.carried = auxiliaries_of(x), carried_by(x)
    return tensor
