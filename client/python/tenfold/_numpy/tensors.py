"""NumPy's functions on a LazyTensor, which give it NumPy's meaning."""

from __future__ import annotations

from typing import Any

import numpy as np

from tenfold._numpy.array import LazyArray, as_array, call_function, can_hold
from tenfold._operators import UFUNCS
from tenfold._sources import Step
from tenfold._tensor import LazyTensor

# These call a tensor's own method or attribute, and so keep its names and its missing elements.
_OF_TENSORS = (np.around, np.clip, np.ndim, np.reshape, np.round, np.shape, np.size, np.transpose)
_AS_FUNCTIONS = {**UFUNCS, "where": np.where}


def call_on_tensors(function: Any, args: Any, options: Any) -> Any:
    if function in _OF_TENSORS and args and isinstance(args[0], LazyTensor):
        return function.__wrapped__(*args, **options)
    return call_function(function, args, options)


def from_tensor(tensor: LazyTensor, known: dict[int, LazyArray] | None = None) -> LazyArray:
    """Axes lose their names, and what is missing becomes NaN, before any step is applied to it.

    So `t > 0` is false there, and `np.isnan(t)` true.
    """
    known = {} if known is None else known
    if id(tensor) not in known:
        known[id(tensor)] = _converted(tensor, known)
    return known[id(tensor)]


def _converted(tensor: LazyTensor, known: dict[int, LazyArray]) -> LazyArray:
    source = tensor.source
    if tensor.local and tensor.local.mask is not None:
        mask = np.broadcast_to(tensor.local.mask, tensor.shape)
        return as_array(np.ma.MaskedArray(tensor.local.data, mask))
    if tensor.may_miss and isinstance(source, Step) and not (tensor.views or tensor.expected):
        inputs: Any = [
            from_tensor(x, known) if isinstance(x, LazyTensor) else x for x in source.inputs
        ]
        if source.function in _AS_FUNCTIONS:
            return as_array(_AS_FUNCTIONS[source.function](*inputs))
        if source.function == "astype" and inputs[0].dtype == bool:
            return as_array(inputs[0].astype(tensor.dtype))
    if not can_hold(tensor.dtype) and tensor.dtype.name != "bfloat16":
        raise TypeError(f"NumPy's functions take no tensor of {tensor.dtype}; call read() first")
    tensor = tensor.with_dims(None)
    if tensor.dtype.name == "bfloat16":
        return LazyArray(tensor.astype(np.float32))
    return LazyArray(
        tensor.astype(np.float64) if tensor.may_miss and tensor.dtype.kind in "biu" else tensor
    )
