"""A reduction of data that arrives in batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold._calls import Merge
from tenfold._client import Client, as_client
from tenfold._convert import Dims
from tenfold._labels import Label, by_axis
from tenfold._proto import serialize
from tenfold._reduce_calls import Reduce
from tenfold._results import Result
from tenfold._spec import AllOptions, Axes, Ops, one_or_many, op_list, reduced_axes
from tenfold._tensor import lazy
from tenfold._untraced import untraced

if TYPE_CHECKING:
    from typing_extensions import Unpack

# An empty placement leaves the shape to the engine.
_AS_A_BATCH = serialize("ReduceRequest", partial={})
_MISSING_OPTIONS = ("fill_values", "valid_min", "valid_max", "min_count")


class Accumulator:
    """Gives what `reduce` would for all its batches, end to end along the first reduced axis.

    Args:
        ops, axis, options: As for `reduce`. Labels need `groups`: a number, or the labels.
        client: Where batches are reduced. By default that is this process.

    It holds one partial state and no data. A call that fails changes nothing. It can be pickled and
    copied, and one thread at a time may use it.
    """

    def __init__(
        self,
        ops: Ops,
        axis: Axes = None,
        *,
        client: Client | None = None,
        **options: Unpack[AllOptions],
    ) -> None:
        self._client = as_client(client)
        self._ops = ops if isinstance(ops, str) else op_list(ops)
        self._axis = None if axis is None else one_or_many(axis)
        self._options: dict[str, Any] = dict(options)
        self._state: bytes | None = None
        self._dims: Dims | None = None
        #: The coordinates of the kept axes.
        self._labels: dict[int, Label] = {}
        self._may_miss = bool(options.get("skip_nan")) or any(
            options.get(name) is not None for name in _MISSING_OPTIONS
        )

    @untraced
    def update(
        self, x: Any, other: Any = None, *, weights: Any = None, by: Any = None, mask: Any = None
    ) -> None:
        """Adds a batch, with its own operands. It need not stay unchanged afterwards."""
        given = {"other": other, "weights": weights, "by": by, "mask": mask}
        options = self._options | {name: one for name, one in given.items() if one is not None}
        if options.get("min_count") is None:
            options["min_count"] = 1  # Any batch may have a mask, and states must agree on that.
        x = lazy(x)
        call = Reduce(x if x.ndim else x.reshape(1), self._ops, self._axis, options)
        call.place(_AS_A_BATCH)
        values, operands = call.values, call.operands
        reduced = reduced_axes(call.spec.message, values.ndim)
        labels = by_axis(values.labels, values.dims)
        kept = {axis: one for axis, one in labels.items() if axis + values.ndim not in reduced}
        may_miss = x.may_miss or any(tensor.may_miss for tensor in operands.values())
        may_miss |= "labels" in operands or "mask_operand" in operands
        self._append(self._client._transport.run(call), values.dims, kept, may_miss)

    @untraced
    def merge(self, other: Accumulator) -> None:
        """Adds the batches of another, after its own. The other is left as it is."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not a {type(other).__name__}")
        if other._state is not None:
            ours, theirs = (np.asarray(one._options.get("groups")) for one in (self, other))
            if self._state is not None and not np.array_equal(ours, theirs):
                raise ValueError("accumulators with different `groups` cannot be merged")
            self._append(other._state, other._dims, other._labels, other._may_miss)

    @untraced
    def result(self) -> Any:
        """The result for the batches so far: an array for one op, and a Result for a list."""
        if self._state is None:
            raise ValueError("the accumulator has had no batch; call update first")
        result: Result = self._client.merge([self._state], timeout=self._options.get("timeout"))
        if not self._may_miss and result.counts.all():
            result.update({op: _unmasked(output) for op, output in result.items()})
            result.counts = None
        if not isinstance(self._ops, str):
            return result
        return result.only(self._ops, as_scalar=True)

    def _append(
        self, state: bytes, dims: Dims | None, labels: dict[int, Label], may_miss: bool
    ) -> None:
        if dims and self._dims and dims != self._dims:
            raise ValueError(f"the batch has the axes {dims}, and the earlier ones {self._dims}")
        for axis in labels.keys() & self._labels.keys():
            if not self._labels[axis].agrees_with(labels[axis]):
                name = (dims and dims[axis]) or f"axis {axis}"
                raise ValueError(f"the batch has other labels along {name!r} than the earlier ones")
        if self._state is not None:
            call = Merge([self._state, state], True, self._options.get("timeout"), append=True)
            state = self._client._transport.run(call)
        self._state, self._dims = state, self._dims or dims
        self._labels, self._may_miss = labels | self._labels, self._may_miss or may_miss


def _unmasked(output: Any) -> Any:
    """A short group of topk keeps its mask."""
    if isinstance(output, tuple):
        return type(output)(*map(_unmasked, output))
    return output if np.ma.is_masked(output) else np.ma.getdata(output)
