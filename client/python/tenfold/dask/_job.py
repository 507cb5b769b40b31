"""What a worker asks of its engine."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tenfold._client import Client
from tenfold._dtypes import Array
from tenfold._functions import isfinite
from tenfold._inference import Node, TensorType
from tenfold._tensor import lazy
from tenfold.dask._engines import Engines, reopened

_MISSING_OPTIONS = ("skip_nan", "fill_values", "valid_min", "valid_max", "wrap")


class Part(NamedTuple):
    """A block: its place in the input, and its share of each operand, by role."""

    box: tuple[slice, ...]
    tensors: dict[str, Any]

    def opened(self, client: Client) -> tuple[Any, dict[str, Any]]:
        """The input and the other operands, as `client` takes them."""
        tensors = {role: reopened(tensor, client) for role, tensor in self.tensors.items()}
        return tensors.pop("x"), tensors


@dataclass(frozen=True)
class Job:
    """The tasks of one reduction, which run on the workers."""

    engines: Engines
    ops: list[str]
    options: dict[str, Any]
    timeout: float | None
    full_shape: tuple[int, ...]
    reduced: Set[int]

    def reduce(self, part: Part, *span: Array) -> Any:
        client = self.engines.client()
        x, operands = part.opened(client)
        return client.reduce(x, self.ops, **operands, **self._options(*span))

    def partial(self, part: Part, *span: Array) -> Any:
        options = self._options(*span)
        if options.get("min_count") is None and 0 not in self.full_shape:
            # States merge only if all have missing data on, and any chunk may turn out masked.
            options["min_count"] = 1
        client = self.engines.client()
        x, operands = part.opened(client)
        origin = [side.start for side in part.box]
        return client.partial(
            x, self.ops, full_shape=self.full_shape, origin=origin, **operands, **options
        )

    def merge(self, *states: bytes) -> Any:
        return self.engines.client().merge(states, partial=True, timeout=self.timeout)

    def finish(self, *states: bytes) -> Any:
        return self.engines.client().merge(states, timeout=self.timeout)

    def check(self, part: Part) -> None:
        """Raises what one call would, for a job that no task gives to an engine as it is."""
        inputs = {role: TensorType(self.full_shape, x.dtype) for role, x in part.tensors.items()}
        named = {role: role for role in ("weights", "by") if role in inputs}
        pair = [role for role in ("x", "other") if role in inputs]
        node = Node("result", self.ops, pair, **named, **self.options)
        self.engines.client().infer_shapes(inputs, [node], timeout=self.timeout)

    def extremes(self, part: Part) -> Array:
        """The least and greatest of the elements that count for a histogram's range, if any do."""
        client = self.engines.client()
        x, operands = part.opened(client)
        x, unwanted = lazy(x), ~isfinite(x)
        operands["mask"] = unwanted | operands["mask"] if "mask" in operands else unwanted
        if "by" in operands:
            operands["mask"] |= lazy(operands.pop("by")) < 0
        ops = ["min", "max", *(["corr"] if "other" in operands else [])]
        found = client.reduce(x, ops, **operands, **self._missing_options())
        return np.array([found["min"], found["max"]] if found.counts else [], x.dtype)

    def elements(self, part: Part) -> Any:
        """The block of the input, masked where the reduction leaves an element out."""
        client = self.engines.client()
        x, operands = part.opened(client)
        operands.pop("by", None)
        ops = ["max", *(["corr"] if "other" in operands else [])]
        found = client.reduce(x, ops, (), min_count=1, **operands, **self._missing_options())
        return np.ma.asarray(found["max"])

    def _options(self, *span: Array) -> dict[str, Any]:
        options = {**self.options, "timeout": self.timeout}
        if span:
            # The ends of the range have the edges that the whole input has.
            options["bins"] = (
                self.engines.client().histogram(span[0], options.get("bins", 10)).edges
            )
        return options

    def _missing_options(self) -> dict[str, Any]:
        chosen = {name: self.options[name] for name in _MISSING_OPTIONS if name in self.options}
        return {**chosen, "timeout": self.timeout}


def widest(*spans: Array) -> Array:
    ends: Array = np.concatenate(spans)
    return ends[[ends.argmin(), ends.argmax()]] if ends.size else ends
