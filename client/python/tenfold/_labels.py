"""The labels that a caller's own objects have along their axes, such as xarray's coordinates.

Those of a file are the engine's. It compares them with each other, and with any that a request
says an axis should have.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenfold._dtypes import Array
from tenfold._proto import field, pb

if TYPE_CHECKING:
    from tenfold._convert import Dims, Labels
    from tenfold._sources import Pack

EPOCH = " since 1970-01-01"
_COMMON_STEPS = ("microseconds", "nanoseconds")


class Ticks(NamedTuple):
    """Labels as the API has them: text, or numbers that may count time."""

    values: Array
    units: str = ""
    calendar: str = ""

    @property
    def scale(self) -> tuple[str, str]:
        """What its numbers count. The standard and the proleptic calendar count the same days."""
        is_gregorian = self.calendar in ("standard", "gregorian", "proleptic_gregorian")
        return self.units, "" if is_gregorian else self.calendar

    def matches(self, other: Ticks) -> bool:
        """Whether they are equal, floats at the narrower precision."""
        pair = [self.values, other.values]
        if self.scale != other.scale or (pair[0].dtype.kind == "U") != (pair[1].dtype.kind == "U"):
            return False
        if floats := [values.dtype for values in pair if values.dtype.kind == "f"]:
            narrower = min(floats, key=lambda dtype: dtype.itemsize)
            with np.errstate(over="ignore"):
                pair = [values.astype(narrower) for values in pair]
        return np.array_equal(pair[0], pair[1], equal_nan=bool(floats))


class Label:
    """The part `shown` of a pandas index, or of the Ticks that a file stores."""

    def __init__(
        self, whole: Any, shown: range | None = None, is_tabular: bool = False, stand_in: str = ""
    ) -> None:
        self.whole = whole
        self._all = range(len(whole.values if isinstance(whole, Ticks) else whole))
        self.shown = self._all if shown is None else shown
        #: Whether it is from a pandas object, which has an index even if nobody gave it one.
        self.is_tabular = is_tabular
        #: The name of the coordinate of text that it is, where the dimension has none of its own.
        self.stand_in = stand_in

    @property
    def is_row_numbers(self) -> bool:
        is_range = self.is_tabular and type(self.whole).__name__ == "RangeIndex"
        return is_range and (self.whole.start, self.whole.step) == (0, 1)

    def sliced(self, key: slice) -> Label:
        return Label(self.whole, self.shown[key], self.is_tabular, self.stand_in)

    def taken(self, indices: Array) -> Label:
        whole = self.ticks._replace(values=self.ticks.values[indices])
        return Label(whole, stand_in=self.stand_in)

    @functools.cached_property
    def ticks(self) -> Ticks:
        whole = _ticks_of(self.whole)
        if self.shown == self._all:
            return whole
        return whole._replace(values=whole.values[np.asarray(self.shown, np.intp)])

    def agrees_with(self, other: Label) -> bool:
        if self.is_tabular != other.is_tabular and (self.is_row_numbers or other.is_row_numbers):
            return True
        # A list of names says nothing about a list of numbers, or about names of another kind.
        kinds = {self.stand_in, other.stand_in} - {""}
        if len(kinds) > 1 or (
            kinds and any(x.ticks.values.dtype.kind != "U" for x in (self, other))
        ):
            return True
        # Slices that differ only in where they start, as x[1:] and x[:-1] do, pair by position.
        is_single = 1 in (len(self.shown), len(other.shown))
        if (is_single or self.shown.step == other.shown.step) and _equal(self.whole, other.whole):
            return True
        return self.ticks.matches(other.ticks)

    def encode(self, pack: Pack, axis: int) -> bytes:
        """The view that has the engine check an axis against it."""
        values, units, calendar = self.ticks
        if values.dtype.kind == "U":
            view, numbers = pb.View(coordinate={"axis": axis, "text": values.tolist()}), b""
        else:
            view = pb.View(coordinate={"axis": axis, "units": units, "calendar": calendar})
            numbers = pack.array(values)  # A Coordinate numbers its sources as an Operand does.
        content = view.coordinate.SerializeToString() + numbers
        return field("Operand", "views", field("View", "coordinate", content))


def by_axis(labels: Labels, dims: Dims | None) -> dict[int, Label]:
    """The labels by the numbers of their axes, which count from the end."""
    found = {}
    for key, label in labels.items():
        is_tabular = not (dims and key in dims)
        if is_tabular and not str(key).startswith("axis -"):
            continue  # A level of a MultiIndex.
        axis = dims.index(key) - len(dims) if dims and not is_tabular else int(key[5:])
        found[axis] = label if isinstance(label, Label) else Label(label, None, is_tabular)
    return found


def by_key(labels: dict[int, Label], dims: Dims | None) -> Labels:
    """The inverse of `by_axis`."""

    def key(axis: int) -> str:
        name = dims[axis] if dims and -axis <= len(dims) else None
        return name if dims and name and dims.count(name) == 1 else f"axis {axis}"

    return {key(axis): label for axis, label in labels.items()}


def joined(labels: Sequence[Label | None]) -> Label | None:
    """The labels end to end, if there are labels of one kind for every part."""
    parts = [label.ticks for label in labels if label and not label.is_row_numbers]
    if len(parts) < len(labels) or len({(t.scale, t.values.dtype.kind == "U") for t in parts}) > 1:
        return None
    whole = parts[0]._replace(values=np.concatenate([part.values for part in parts]))
    return Label(whole, stand_in=max(label.stand_in for label in labels if label))


def auxiliaries_of(obj: Any) -> dict[Hashable, Any]:
    """The Variables of an xarray object's coordinates that are neither scalars nor indexes."""
    if not hasattr(obj, "coords"):
        return {}
    indexed = obj.xindexes.keys()
    return {name: x for name, x in obj.coords.variables.items() if x.ndim and name not in indexed}


def labels_of(obj: Any) -> dict[str, Any]:
    """An xarray object's indexes. For a dimension with none, a coordinate of text stands in."""
    labels = dict(getattr(obj, "indexes", {}))
    auxiliaries = auxiliaries_of(obj)
    # The engine takes the first that a file lists, and xarray lists them sorted.
    listed = str(obj.encoding.get("coordinates") or "").split()
    for name in (*listed, *sorted(auxiliaries, key=str)):
        x = auxiliaries.get(name)
        if x is None or x.ndim > 1 or x.dims[0] in labels or x.dtype.kind not in "OSUT":
            continue
        if x.size and isinstance(x.values[0], (str, bytes)):
            labels[x.dims[0]] = Label(Ticks(x.values), stand_in=str(name))
    return labels


def differing_auxiliary(
    ours: Mapping[Hashable, Any], theirs: Mapping[Hashable, Any]
) -> Hashable | None:
    """The name of a coordinate that both have at the same points, with other values."""
    for name, a in ours.items():
        b = theirs.get(name)
        if b is None or a.size <= 1 or dict(a.sizes) != dict(b.sizes):
            continue
        if a.dims == b.dims and a._data is b._data:
            continue
        b = b if a.dims == b.dims else b.transpose(*a.dims)
        one, other = (_ticks_of(Ticks(x.values.ravel())) for x in (a, b))
        if not one.matches(other) and not _is_rounded(one.values, other.values):
            return name
    return None


def rounding_of(*dtypes: np.dtype[Any]) -> float:
    """How far, relative to their size, two programs' values for one grid may differ."""
    return max(2e-7 if dtype.itemsize < 8 else 1e-12 for dtype in dtypes if dtype.kind == "f")


def _is_rounded(a: Array, b: Array) -> bool:
    """Whether they are floats that differ only by rounding."""
    if not a.dtype.kind == b.dtype.kind == "f":
        return False
    largest = float(np.abs(a[np.isfinite(a)]).max(initial=0))
    return np.allclose(a, b, 0, rounding_of(a.dtype, b.dtype) * largest, equal_nan=True)


def _equal(a: Any, b: Any) -> bool:
    if a is b or (not isinstance(a, Ticks) and not isinstance(b, Ticks) and a.equals(b)):
        return True
    return _ticks_of(a).matches(_ticks_of(b))


def _ticks_of(whole: Any) -> Ticks:
    """Dates count from 1970, so that two libraries' ways of holding one date compare equal."""
    values = np.asarray(whole.values)
    if isinstance(whole, Ticks) and whole.units.removesuffix(EPOCH) in _COMMON_STEPS:
        return whole
    if isinstance(whole, Ticks) and " since " in whole.units:
        import cftime  # netCDF4 depends on it.

        with contextlib.suppress(ValueError, OverflowError):
            values = np.asarray(cftime.num2date(values, whole.units, whole.calendar or "standard"))
    if values.dtype.kind in "Mm":
        coarse = values.astype(f"{values.dtype.kind}8[us]")
        is_fine = bool((coarse != values)[~np.isnat(values)].any())
        counts = (values.astype(f"{values.dtype.kind}8[ns]") if is_fine else coarse).view(np.int64)
        units = "nanoseconds" if is_fine else "microseconds"
        if values.dtype.kind == "m":
            return Ticks(counts, units)
        return Ticks(counts, units + EPOCH, "proleptic_gregorian")
    if values.dtype.kind in "biuf":
        return Ticks(values)
    if values.size and hasattr(values[0], "calendar"):
        import cftime

        units = f"microseconds{EPOCH}"
        counts = np.asarray(cftime.date2num(values, units), np.int64)
        return Ticks(counts, units, values[0].calendar)
    if (
        values.dtype == object
        and (numbers := np.array(list(map(_scalar, values)))).dtype.kind in "if"
    ):
        return Ticks(numbers)
    texts = [one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in values]
    return Ticks(np.array([text.rstrip(" ") for text in texts], str))


def _scalar(value: Any) -> Any:
    return value if isinstance(value, (int, float, np.number)) else None
