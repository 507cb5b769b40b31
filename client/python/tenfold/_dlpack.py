"""Views a CPU tensor of any framework as a NumPy array, through DLPack."""

from __future__ import annotations

import ctypes
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

_HOST_DEVICES = (1, 3)  # kDLCPU, and kDLCUDAHost for pinned memory.
_UNSIGNED_CODE = 1
# By type code and width: what NumPy cannot import (bool only before 1.25).
_FOREIGN_TYPES: dict[tuple[int, int], Any] = {(4, 16): ml_dtypes.bfloat16, (6, 8): np.bool_}


class _Tensor(ctypes.Structure):
    """The start of DLTensor, which is also the start of DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelled:
    """A tensor's capsule, with a foreign type relabelled as unsigned integers of its width."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self._capsule = tensor.__dlpack__()
        header = _Tensor.from_address(_capsule_pointer(self._capsule, b"dltensor"))
        self.foreign_type = _FOREIGN_TYPES.get((header.code, header.bits))
        if self.foreign_type:
            header.code = _UNSIGNED_CODE

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()


def from_dlpack(tensor: Any) -> NDArray[Any]:
    device = int(tensor.__dlpack_device__()[0])
    if device not in _HOST_DEVICES:
        raise TypeError(f"the tensor is on DLPack device type {device}; copy it to the CPU first")
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        relabelled = _Relabelled(tensor)
        if not relabelled.foreign_type:
            raise
        array: NDArray[Any] = np.from_dlpack(relabelled).view(relabelled.foreign_type)
        return array
