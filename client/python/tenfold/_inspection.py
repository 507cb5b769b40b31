"""The statistics of every array in a file, and how the arrays of two files differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tenfold._calls import Call
from tenfold._errors import ended_early
from tenfold._proto import DTYPES, Message
from tenfold._sources import Pack

Number = int | float | complex
Renames = Mapping[str, str] | Iterable[tuple[str, str]]


class ArrayType(NamedTuple):
    #: The name of the dtype that it is read as.
    dtype: str
    #: How its file stores it, such as "Q4_K", or else the same as `dtype`.
    stored_dtype: str
    shape: tuple[int, ...]
    dims: tuple[str, ...]


class StatsHistogram(NamedTuple):
    counts: list[int]
    edges: list[float]
    #: Whether an end bin is wider than the others, to reach elements far from the bulk.
    wide_first: bool
    wide_last: bool


class ArrayStats(NamedTuple):
    """One array's statistics. Its figures are those of the finite elements that are not missing."""

    name: str
    #: From 1. Damaged arrays lead, then those with NaN or infinity, then the rest by `outlier`.
    rank: int
    #: "nonfinite", "outlier", "unread", "damaged" or None.
    finding: str | None
    error: str | None
    type: ArrayType | None
    nan: int
    inf: int | None
    zero: int | None
    missing: int
    histogram: StatsHistogram | None
    min: Number | None = None
    max: Number | None = None
    mean: Number | None = None
    std: float | None = None
    #: The largest magnitude.
    peak: float | None = None
    #: `peak` over the root mean square of the other nonzero elements.
    outlier: float | None = None


class StatsSummary(NamedTuple):
    arrays: int
    elements: int
    #: How many arrays have each finding.
    nonfinite: int
    outliers: int
    unread: int
    damaged: int
    outlier_threshold: float
    #: The names of the first ten by rank that are damaged, or hold NaN, infinity or an outlier.
    suspects: list[str]


class ArrayDiff(NamedTuple):
    """How an array differs from its counterpart."""

    #: The name by which the two were paired.
    name: str
    #: "same", "close", "differs", "shape", "only A", "only B" or "error".
    verdict: str
    error: str | None
    #: Its own name on each side that has it.
    name_a: str | None
    name_b: str | None
    a: ArrayType | None
    b: ArrayType | None
    differing: int
    #: The largest |a - b|, and the first index that has it.
    largest: Number | None = None
    at: tuple[int, ...] | None = None
    rmse: float | None = None
    #: The L2 norm of a - b, over that of b.
    relative: float | None = None
    cosine: float | None = None


class DiffSummary(NamedTuple):
    arrays: int
    #: How many arrays have each verdict.
    same: int
    close: int
    differs: int
    shape: int
    only_a: int
    only_b: int
    errors: int
    #: The elements that were compared, and those of them that do not agree.
    elements: int
    differing: int
    #: The array with the largest relative error, or "", and that error.
    worst: str
    worst_relative: float


class StatsReport(dict[str, ArrayStats]):
    """What `summarize` gives: each array's statistics by name, in the order that was asked for."""

    summary: StatsSummary
    #: The class of each object in a PyTorch file that was passed over, by name.
    skipped: dict[str, str]


class DiffReport(dict[str, ArrayDiff]):
    """What `compare` gives: how each array differs, by name, in the order that was asked for."""

    summary: DiffSummary
    #: The class of each object that was passed over on either side, by name.
    skipped: dict[str, str]


class Inspect(Call):
    """A call whose replies each have some rows of one report."""

    def __init__(
        self,
        method: str,
        request: Message,
        timeout: float | None,
        progress: Callable[[int, int], object] | None,
    ) -> None:
        self.method, self._request, self.timeout, self.progress = method, request, timeout, progress
        request.report_progress = progress is not None

    def encode(self, pack: Pack) -> bytes:
        serialized: bytes = self._request.SerializeToString()
        return serialized

    def receive(self, replies: Iterable[tuple[Message, object]]) -> Any:
        is_stats = self.method == "Summarize"
        report: Any = StatsReport() if is_stats else DiffReport()
        read_row = _array_stats if is_stats else _array_diff
        report.skipped, summary = {}, None
        for reply, _ in replies:
            report.update((row.name, read_row(row)) for row in reply.arrays)
            report.skipped.update((skipped.name, skipped.type) for skipped in reply.skipped)
            if reply.HasField("summary"):
                summary = reply.summary
        if summary is None:
            raise ended_early()
        kind = StatsSummary if is_stats else DiffSummary
        report.summary = kind._make(getattr(summary, name) for name in kind._fields)
        if is_stats:
            report.summary = report.summary._replace(suspects=list(summary.suspects))
        return report


def texts(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def rename_rules(strip: str | Sequence[str], rename: Renames) -> list[dict[str, str]]:
    """The request's `renames`."""
    if isinstance(rename, str):
        raise TypeError(f"rename must be a dict such as {{'net.*': 'model.*'}}, not {rename!r}")
    prefixes = texts(strip)
    for prefix in prefixes:
        if "*" in prefix:
            raise ValueError(f"strip has {prefix!r}, which is no plain prefix; rename takes *")
    rules = [(f"{prefix}*", "*") for prefix in prefixes]
    rules += rename.items() if isinstance(rename, Mapping) else rename
    return [{"pattern": pattern, "replacement": new} for pattern, new in rules]


_DTYPE_NAMES = {number: name for name, number in DTYPES.numbers.items()}
_FINDINGS = (None, "nonfinite", "outlier", "unread", "damaged")
_VERDICTS = ("", "same", "close", "differs", "shape", "only A", "only B", "error")


def _number(scalar: Message) -> Number:
    value = getattr(scalar, scalar.WhichOneof("value"))
    return value if isinstance(value, int | float) else complex(value.real, value.imag)


def _optional(message: Message, name: str) -> Any:
    return getattr(message, name) if message.HasField(name) else None


def _array_type(row: Message, name: str) -> ArrayType | None:
    if (given := _optional(row, name)) is None:
        return None
    dtype = _DTYPE_NAMES[given.dtype]
    return ArrayType(dtype, given.stored_dtype, tuple(given.shape[:]), tuple(given.dims[:]))


def _array_stats(row: Message) -> ArrayStats:
    figures: tuple[Any, ...] = ()
    if (found := _optional(row, "figures")) is not None:
        figures = (_number(found.min), _number(found.max), _number(found.mean), found.std)
        figures += (_optional(found, "peak"), _optional(found, "outlier"))
    if (bins := _optional(row, "histogram")) is not None:
        bins = StatsHistogram(bins.counts[:], bins.edges[:], bins.wide_first, bins.wide_last)
    return ArrayStats(
        row.name,
        row.rank,
        _FINDINGS[row.finding],
        row.error or None,
        _array_type(row, "type"),
        row.nan,
        _optional(row, "inf"),
        _optional(row, "zero"),
        row.missing,
        bins,
        *figures,
    )


def _array_diff(row: Message) -> ArrayDiff:
    figures: tuple[Any, ...] = ()
    if (found := _optional(row, "figures")) is not None:
        at = tuple(found.at[:])
        figures = (_number(found.largest), at, found.rmse, found.relative, found.cosine)
    verdict = _VERDICTS[row.verdict]
    return ArrayDiff(
        row.name,
        verdict,
        row.error or None,
        None if verdict == "only B" else row.name_a or row.name,
        None if verdict == "only A" else row.name_b or row.name,
        _array_type(row, "a"),
        _array_type(row, "b"),
        row.differing,
        *figures,
    )
