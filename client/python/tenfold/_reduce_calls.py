"""The calls that reduce a tensor, or take a derivative of that. They pair its operands."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from tenfold._calls import Call, Reducing
from tenfold._groups import Grouping, grouping
from tenfold._pairing import Frame, common_shape, pair, widened_for
from tenfold._proto import TIES, Message, field, serialize
from tenfold._results import Fetch, Outline, slot
from tenfold._sources import Local, Pack
from tenfold._spec import Axes, Ops, make_spec, one_or_many, reduced_axes
from tenfold._tensor import LazyTensor, lazy

_MISSING_DATA_ON = serialize("ReduceRequest", spec={"missing": {}})
_SPARSE_LABELS = serialize("ReduceRequest", sparse_labels=True)
# The options that are tensors, and their fields in a ReduceRequest.
_OPERAND_FIELDS = {"other": "second", "mask": "mask_operand", "weights": "weights", "by": "labels"}
# Those that may be text in place of a tensor, and their fields in a spec.
_RULE_FIELDS = {"by": "group_by", "weights": "weight_by"}
_NOT_IN_SPEC = frozenset([*_OPERAND_FIELDS, "timeout", "progress"])


class Reduce(Reducing):
    """What a caller asked to have reduced, and how. It takes `options` for its own."""

    method, item = "Reduce", "reduce"
    #: The serialized `partial` of the request, if a state is wanted.
    placement = b""
    #: The axes that its operands share, if it has any beside the input.
    frame: Frame | None = None
    grouping: Grouping | None = None
    #: Whether its weights have axes that the input was broadcast along.
    is_widened = False

    def __init__(
        self, x: Any, ops: Ops, axis: Axes, options: Any, gives_scalars: bool = False
    ) -> None:
        #: The input. A local one has its mask among the operands instead.
        self.values = values = lazy(x)
        #: The other tensors, by their fields.
        self.operands: dict[str, LazyTensor] = {}
        self._op = ops if isinstance(ops, str) else None
        self._gives_scalars = gives_scalars
        self._more = b""
        if not isinstance(options.get("by"), str | None):
            self.grouping = grouping(lazy(options["by"]), options.get("groups"))
            options.update(by=self.grouping.by, groups=self.grouping.groups)
        elif "groups" in options and np.iterable(options["groups"]):
            raise TypeError("groups needs `by`, the labels of the elements")
        local = values.local
        if (local and local.mask is not None) or not _NOT_IN_SPEC.isdisjoint(options):
            self.timeout = options.pop("timeout", None)
            self.progress = options.pop("progress", None)
            given = {name: options.pop(name, None) for name in _OPERAND_FIELDS}
            for name, rule in _RULE_FIELDS.items():
                if isinstance(given[name], str):
                    options[rule] = given.pop(name)
            axis = None if axis is None else one_or_many(axis)
            self._take_operands(given, axis or [])
        self.spec = make_spec(ops, axis, self.values.dims, options)

    def _take_operands(self, given: dict[str, Any], reduced: list[Any]) -> None:
        operands = {name: lazy(tensor) for name, tensor in given.items() if tensor is not None}
        values = widened_for(self.values, operands, reduced)
        if "other" in operands:
            (values, operands["other"]), frame = pair([values, operands["other"]], "other")
            shape = np.broadcast_shapes(values.shape, operands["other"].shape)
            if shape != values.shape:
                values = values.broadcast_to(shape)
            values = copy.copy(values)
            values.dims = frame.names(values.ndim)
        else:
            frame = Frame.of(values)
        operands = {name: frame.fit(tensor, name) for name, tensor in operands.items()}
        if "weights" in operands:
            shape = common_shape(values.shape, operands["weights"])
            self.is_widened = shape != values.shape
            if self.is_widened:
                values = copy.copy(values.broadcast_to(shape))
                values.dims = frame.names(values.ndim)
        operands = {name: frame.checked(tensor) for name, tensor in operands.items()}
        values, self.frame = frame.checked(values), frame
        if "mask" in operands:
            _check_mask(operands["mask"], values.shape)
        if (local := values.local) and local.mask is not None:
            values = values.with_source(Local(local.data))
            if local.mask.ndim or local.mask:
                operands["mask"] = _either(lazy(local.mask), operands.get("mask"))
            self._more = _MISSING_DATA_ON
        self.values = values
        self.operands = {_OPERAND_FIELDS[name]: tensor for name, tensor in operands.items()}

    def encode(self, pack: Pack) -> bytes:
        return self.values.encode(pack, "ReduceRequest") + self.encode_rest(pack)

    @property
    def gives_one_op(self) -> bool:
        """Whether its value is one op's result, rather than a Result, a Grouped or a state."""
        is_sparse = self.grouping is not None and self.grouping.is_sparse
        return self._op is not None and not self.placement and not is_sparse

    @property
    def has_missing_on(self) -> bool:
        """Whether the input, being a masked array, turns missing data on."""
        return bool(self._more)

    def place(self, placement: bytes) -> None:
        """Asks for a state, with this serialized `partial`."""
        if self.grouping is not None and self.grouping.is_sparse:
            raise ValueError("each part would find its own labels; list the labels in `groups`")
        self.placement = placement

    def encode_rest(self, pack: Pack, without: str | None = None) -> bytes:
        """The request but for its input, and the operand in the field `without`."""
        request = self.spec.field + self._more + self.placement
        if self.grouping is not None and self.grouping.groups is None and self.grouping.is_sparse:
            request += _SPARSE_LABELS
        for name, tensor in self.operands.items():
            if name != without:
                request += field("ReduceRequest", name, tensor.encode(pack))
        return request

    def finish(self, outline: Outline, fetch: Fetch) -> Any:
        if self.placement:
            return outline.state(fetch)
        result = outline.result(fetch)
        if self.grouping is not None and self.grouping.is_sparse:
            result.labels = self.grouping.named(result.labels)
        return result if self._op is None else result.only(self._op, self._gives_scalars)

    def max_result_values(self) -> float:
        """A bound on the number of values in the result, with its counts."""
        spec = self.spec.message
        has_labels = "labels" in self.operands or spec.group_by
        if self.placement or (has_labels and not spec.HasField("groups")):
            return math.inf
        reduced = reduced_axes(spec, self.values.ndim)
        groups = math.prod(n for axis, n in enumerate(self.values.shape) if axis not in reduced)
        more = len(spec.quantiles.q) + spec.bins.count + len(spec.bins.edges) + spec.top.k
        return float(groups * max(spec.groups, 1) * (len(spec.ops) + 1 + more))


def _check_mask(mask: LazyTensor, shape: tuple[int, ...]) -> None:
    if mask.dtype != np.bool_:
        raise TypeError(f"mask has dtype {mask.dtype}; it must be bool, with True for missing")
    extents = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(own not in (1, wanted) for own, wanted in extents):
        raise ValueError(f"mask of shape {mask.shape} does not broadcast to {shape}")


def _either(own: LazyTensor, given: LazyTensor | None) -> LazyTensor:
    return own if given is None else own | given


class Derivative(Call):
    """Jvp or Vjp."""

    def __init__(self, method: str, job: Reduce, seed: Any, ties: str) -> None:
        self.method, self.item, self.timeout, self._job = method, method.lower(), job.timeout, job
        if job.is_widened:
            raise ValueError(
                "weights have axes that the input lacks, and a derivative is for the input's own "
                "elements; broadcast the input first"
            )
        self._ties = serialize(f"{method}Request", ties=TIES.number(ties))
        self.progress = job.progress
        self._role = "tangent" if method == "Jvp" else "cotangent"
        tensor, rank = _as_seed(seed), job.values.ndim
        frame = job.frame or Frame.of(job.values)
        if method == "Vjp" and (frame.labels or frame.names(rank)):
            reduced = [axis - rank for axis in reduced_axes(job.spec.message, rank)]
            frame = frame.reduced(reduced, keepdims=tensor.ndim == rank)
            if "labels" in job.operands or job.spec.message.group_by:
                frame = Frame(None)
        self._seed = frame.checked(frame.fit(tensor, self._role))
        if method == "Jvp":
            job.values = frame.checked(job.values)

    def encode(self, pack: Pack) -> bytes:
        message = f"{self.method}Request"
        request = field(message, "request", self._job.encode(pack))
        return request + field(message, self._role, self._seed.encode(pack)) + self._ties

    def decode(self, reply: Message, fetch: Fetch) -> Any:
        if self.method == "Jvp":
            return self._job.decode(reply.tangent, fetch)
        return fetch(*slot(reply.cotangent))


def _as_seed(seed: Any) -> LazyTensor:
    """A tangent or cotangent. Masked elements count as 0, and integers such as 1 as floats."""
    tensor = lazy(seed)
    if (local := tensor.local) and local.mask is not None:
        filled = np.where(local.mask, np.zeros((), tensor.dtype), local.data)
        tensor = tensor.with_source(Local(filled))
    return tensor.astype(np.float64) if tensor.dtype.kind in "biu" else tensor
