"""Reductions as nodes of a graph."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tenfold._calls import Call, Unique
from tenfold._embedded import Embedded
from tenfold._nodes import derived, derived_by_coordinates
from tenfold._op_table import INDEXED
from tenfold._ops import OpMethods
from tenfold._proto import OPS, Message, pb
from tenfold._reduce_calls import Reduce
from tenfold._results import Grouped, Histogram, ValueAndIndex
from tenfold._spec import reduced_axes
from tenfold._tensor import LazyTensor
from tenfold._untraced import untraced


class Reductions(OpMethods):
    """Each method gives lazy tensors where a Client's gives arrays.

    `windows` is a serialized field of a Reduction, whose axes are those of the tensor `windowed`.
    """

    def __init__(self, windows: bytes = b"", windowed: LazyTensor | None = None) -> None:
        self._windows, self._windowed = windows, windowed

    @untraced
    def _call(self, make: Callable[..., Call], *arguments: Any) -> Any:
        job = make(*arguments)
        assert isinstance(job, Reduce)
        if job.timeout is not None or job.progress is not None:
            raise TypeError("a lazy reduction takes no timeout or progress; give them to compute")
        return self.nodes_of(job)

    def nodes_of(self, job: Reduce) -> Any:
        node = pb.Reduction(spec=job.spec.message)
        if job.has_missing_on:
            node.spec.missing.SetInParent()
        sparse = job.grouping if job.grouping is not None and job.grouping.is_sparse else None
        found = None
        if sparse is not None and sparse.groups is None:
            # A node's shape is known from the start, so the labels are read now.
            labels = job.operands["labels"]
            found = (labels.transport or Embedded()).run(Unique(labels, None))
            job.operands["labels"], node.spec.groups = labels.index_in(found), len(found)
        if "labels" in job.operands and not node.spec.HasField("groups"):
            node.spec.groups = _count_labels(job.operands["labels"])
        values = job.values
        if job.frame is not None:
            values = copy.copy(values)
            values.dims, values.labels = job.frame.described(values.ndim)
        roles = [(name.removesuffix("_operand"), one) for name, one in job.operands.items()]
        relabelled: Collection[int] = reduced_axes(node.spec, values.ndim)
        if self._windowed is not None:
            node.MergeFromString(self._windows)
            _follow_axes(node, self._windowed, values)
            relabelled = [window.axis for window in node.coarsening.windows]

        def part(name: str) -> LazyTensor:
            node.part = name
            options = node.SerializeToString()
            inputs = [("input", values), *roles]
            if node.spec.group_by or node.spec.weight_by:
                return derived_by_coordinates("reduction", options, inputs)
            return derived("reduction", options, inputs, relabelled)

        op, first = OPS.names[node.spec.ops[0]], part("PART_UNSPECIFIED")
        made: Any = Histogram(first, part("PART_EDGES")) if op == "histogram" else first
        if op in INDEXED:
            made = ValueAndIndex(first, part("PART_INDICES"))
        return made if sparse is None else Grouped(sparse.named(found), made)


def _follow_axes(node: Message, given: LazyTensor, paired: LazyTensor) -> None:
    """Renumbers the windows' axes, since weights or a second input may add axes or reorder them."""
    kind = node.WhichOneof("windows")
    for window in node.coarsening.windows if kind == "coarsening" else [getattr(node, kind)]:
        name = given.dims[window.axis] if given.dims else None
        if name and paired.dims and paired.dims.count(name) == 1:
            window.axis = paired.dims.index(name)
        else:
            window.axis += paired.ndim - given.ndim


def _count_labels(labels: LazyTensor) -> int:
    """A node's shape is known from the start, so labels without `groups` are read now."""
    if labels.dtype.kind not in "biu" or not labels.size:
        return 0
    largest = (labels.transport or Embedded()).run(Reduce(labels, "max", None, {}))
    return 0 if np.ma.is_masked(largest) else min(max(int(largest) + 1, 0), 2**62)
