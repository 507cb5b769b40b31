"""Calls the core, and a plain read of memory, on NumPy arrays in this process."""

import ctypes
import os
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
THREADS = 2

_Show = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)
_Int = ctypes.c_int64
_Ints = ctypes.POINTER(_Int)


class _Request(ctypes.Structure):
    _fields_ = (
        ("ops", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("buffer", ctypes.c_void_p),
        ("buffer_bytes", _Int),
        ("offset", _Int),
        ("rank", _Int),
        ("shape", _Ints),
        ("strides", _Ints),
        ("axis_count", _Int),
        ("axes", _Ints),
        ("skip_nan", _Int),
        ("threads", _Int),
        ("repeats", _Int),
        ("show", _Show),
    )


_library = ctypes.CDLL(ROOT / "build/bench/libtenfold_bench_bridge.so", os.RTLD_LOCAL)
_library.TimeReduce.restype = _library.TimeRead.restype = ctypes.c_double
_library.TimeRead.argtypes = (ctypes.c_void_p, _Int, _Int, _Int)
_library.Target.restype = ctypes.c_char_p
TARGET = _library.Target().decode()


def _ints(values):
    return (_Int * len(values))(*values)


def time_reduce(x, ops, axes, *, skip_nan=False, threads=THREADS, repeats=1, show=None):
    """Seconds per call of the comma-separated ops."""
    spans = [(extent - 1) * stride for extent, stride in zip(x.shape, x.strides, strict=True)]
    below = -sum(span for span in spans if span < 0) if x.size else 0
    request = _Request(
        ops=ops.encode(),
        dtype=x.dtype.name.encode(),
        buffer=x.ctypes.data - below,
        buffer_bytes=sum(map(abs, spans)) + x.itemsize if x.size else 0,
        offset=below // x.itemsize,
        rank=x.ndim,
        shape=_ints(x.shape),
        strides=_ints([stride // x.itemsize for stride in x.strides]),
        axis_count=len(axes),
        axes=_ints(axes),
        skip_nan=skip_nan,
        threads=threads,
        repeats=repeats,
        show=_Show(show) if show else _Show(),
    )
    seconds = _library.TimeReduce(ctypes.byref(request))
    if seconds < 0:
        raise RuntimeError(f"{ops} of {x.dtype} {x.shape} was refused")
    return seconds


def reduce(x, ops, axes, **options):
    """Each op's values, flattened."""
    outputs = []

    def show(dtype, values, size):
        outputs.append(
            np.frombuffer(ctypes.string_at(values, size) if size else b"", dtype.decode())
        )

    time_reduce(x, ops, axes, show=show, **options)
    return outputs


def time_read(x, *, threads=THREADS, repeats=1):
    """Seconds to load every byte of a contiguous array."""
    return _library.TimeRead(x.ctypes.data, x.nbytes, threads, repeats)
