"""Tenfold reduces tensors exactly, in this process or on a server.

`Client` reaches either. Each of its methods is also a function here, which runs in this process:
`tenfold.mean(x, axis=0)`. The modules `xarray`, `dask`, `torch` and `onnx` load on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tenfold._accumulator import Accumulator
from tenfold._batch import Batch, Pending
from tenfold._browse import Entry, Folder
from tenfold._client import IN_PROCESS as _IN_PROCESS
from tenfold._client import Client
from tenfold._embedded import clear_cache, set_cache_size, set_threads, set_working_memory
from tenfold._errors import (
    AccessError,
    AlreadyExistsError,
    AxisError,
    DeadlineError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)
from tenfold._explain import Explanation
from tenfold._functions import (
    arccos,
    arcsin,
    arctan,
    arctan2,
    ceil,
    clip,
    copysign,
    cos,
    deg2rad,
    exp,
    expm1,
    fill_missing,
    floor,
    fmax,
    fmin,
    hypot,
    is_missing,
    isfinite,
    isin,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    power,
    rad2deg,
    rint,
    sign,
    sin,
    sqrt,
    tan,
    tanh,
    trunc,
    where,
)
from tenfold._functions import round as round
from tenfold._inference import Inferred, Node, TensorType
from tenfold._inspection import ArrayDiff, ArrayStats, DiffReport, StatsReport
from tenfold._lazy_methods import Windows
from tenfold._methods import Limits, ServerInfo
from tenfold._numpy import FallbackWarning, LazyArray
from tenfold._rearranging import concatenate, stack
from tenfold._results import Grouped, Histogram, Result, ValueAndIndex
from tenfold._save import Draft, Saved, Variable
from tenfold._stat_calls import Tensors
from tenfold._tensor import LazyTensor, RemoteTensor, lazy
from tenfold._usage import Usage, record_calls

if TYPE_CHECKING:
    from tenfold import dask as dask
    from tenfold import onnx as onnx
    from tenfold import torch as torch
    from tenfold import xarray as xarray
    from tenfold._async_client import AsyncClient as AsyncClient

__version__ = "0.3.0"

__all__ = [
    "AccessError",
    "Accumulator",
    "AlreadyExistsError",
    "ArrayDiff",
    "ArrayStats",
    "AxisError",
    "Batch",
    "Client",
    "DeadlineError",
    "DiffReport",
    "Draft",
    "Entry",
    "Error",
    "Explanation",
    "FallbackWarning",
    "Folder",
    "Grouped",
    "Histogram",
    "Inferred",
    "InvalidArgumentError",
    "LazyArray",
    "LazyTensor",
    "Limits",
    "Node",
    "NotFoundError",
    "OutOfRangeError",
    "Pending",
    "RemoteTensor",
    "ResourceExhaustedError",
    "Result",
    "Saved",
    "ServerInfo",
    "StatsReport",
    "TensorType",
    "Tensors",
    "UnavailableError",
    "Usage",
    "ValueAndIndex",
    "Variable",
    "Windows",
    "arccos",
    "arcsin",
    "arctan",
    "arctan2",
    "ceil",
    "clear_cache",
    "clip",
    "concatenate",
    "copysign",
    "cos",
    "deg2rad",
    "exp",
    "expm1",
    "fill_missing",
    "floor",
    "fmax",
    "fmin",
    "hypot",
    "is_missing",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "lazy",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "power",
    "rad2deg",
    "record_calls",
    "rint",
    "set_cache_size",
    "set_threads",
    "set_working_memory",
    "sign",
    "sin",
    "sqrt",
    "stack",
    "tan",
    "tanh",
    "trunc",
    "where",
]

# These stay out of __all__, where `sum` and `open` would hide Python's own.
globals().update({n: getattr(_IN_PROCESS, n) for n in dir(Client) if n[0] != "_" and n != "close"})


def __getattr__(name: str) -> Any:
    if name in ("dask", "onnx", "torch", "xarray"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "AsyncClient":  # asyncio is slow to import.
        return importlib.import_module(f"{__name__}._async_client").AsyncClient
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
