"""The client of Tenfold, a service that reduces tensors exactly.

`Client` is the way in. `tenfold.onnx` and `tenfold.dask` are imported on first use.
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tenfold._client import Client, Limits, ServerInfo
from tenfold._errors import (
    AccessError,
    AxisError,
    DeadlineError,
    Error,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)
from tenfold._inference import Inferred, Node, TensorType
from tenfold._remote import RemoteTensor
from tenfold._results import Result, ValueAndIndex

if TYPE_CHECKING:
    from tenfold import dask as dask
    from tenfold import onnx as onnx

__version__ = "0.1.0"

__all__ = [
    "AccessError",
    "AxisError",
    "Client",
    "DeadlineError",
    "Error",
    "Inferred",
    "InvalidArgumentError",
    "Limits",
    "Node",
    "NotFoundError",
    "OutOfRangeError",
    "RemoteTensor",
    "ResourceExhaustedError",
    "Result",
    "ServerInfo",
    "TensorType",
    "UnavailableError",
    "ValueAndIndex",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("dask", "onnx"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
