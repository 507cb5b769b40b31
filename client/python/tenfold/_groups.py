"""Turns `by` and `groups` into what the engine takes, where they are not codes and their number."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tenfold._dtypes import NOT_A_TIME, Array
from tenfold._sources import Local
from tenfold._tensor import LazyTensor, lazy


class Grouping(NamedTuple):
    """Integer labels, and how many groups they make. That is None if it is left to the engine."""

    by: LazyTensor
    groups: Any
    #: Whether the caller asked for the labels that occur, and so is to be told them.
    is_sparse: bool = False
    #: Those labels, if they are text. Otherwise the engine finds them.
    found: Array | None = None
    #: The dtype of labels that are times.
    time: np.dtype[Any] | None = None

    def named(self, integers: Array | None) -> Array | None:
        """The labels that occur, given those that the engine found."""
        if integers is None:
            return self.found
        return integers if self.time is None else integers.view(self.time)


def grouping(by: LazyTensor, groups: Any) -> Grouping:
    is_word = isinstance(groups, str)
    if is_word and groups != "sparse":
        raise ValueError(f'groups is {groups!r}; it must be a number, the labels, or "sparse"')
    listed = _as_list(groups) if np.iterable(groups) and not is_word else None
    if is_text(by) or by.dtype.kind in "Mm":
        if groups is not None and not is_word and listed is None:
            raise TypeError("for labels of text or times, groups lists them, or is left out")
        return _of_text(by, listed) if is_text(by) else _of_times(by, listed)
    if listed is not None:
        return Grouping(by.index_in(listed), len(listed))
    return Grouping(by, None if is_word else groups, is_word)


def is_text(tensor: LazyTensor) -> bool:
    """Objects count as text, as long as they can be hashed and sorted."""
    return tensor.dtype.kind in "SUTO"


def counts_of(times: LazyTensor) -> LazyTensor:
    """As int64, and missing where they are NaT."""
    from tenfold._steps import step  # Steps are described by calls, which use this module.

    counts = times.astype(np.int64)
    return step("masked", counts, counts == NOT_A_TIME)


def factorized(texts: LazyTensor) -> tuple[Array, Array]:
    """The distinct ones in rising order, and each element's rank, or -1 if it has no label."""
    mask: Any
    if local := texts.local:
        data, mask = local.data, False if local.mask is None else local.mask
    else:
        read = texts.read()
        data, mask = np.ma.getdata(read), np.ma.getmask(read)
    present = ~np.broadcast_to(mask, data.shape)
    items = data[present].tolist()
    try:
        ranks = dict.fromkeys(items, -1)
        names = sorted(filter(_is_label, ranks))
    except TypeError as error:
        raise TypeError(f"by: labels must be hashable and have an order, but {error}") from None
    ranks.update({name: rank for rank, name in enumerate(names)})
    codes = np.full(data.shape, -1, np.int32)
    codes[present] = np.fromiter(map(ranks.__getitem__, items), np.int32)
    distinct = np.empty(len(names), data.dtype)
    distinct[:] = names
    return distinct, codes


def _is_label(item: Any) -> bool:
    """None is not, and nor are NaN, NaT and pandas' NA, which do not equal themselves."""
    same = item == item
    return item is not None and isinstance(same, (bool, np.bool_)) and bool(same)


def _as_list(groups: Any) -> Array:
    listed = lazy(groups).local
    if listed is None or listed.data.ndim != 1 or np.any(listed.mask):
        raise ValueError("groups must be a flat list of labels in memory, with none missing")
    data = listed.data
    is_rising = data.dtype.kind in "iu" and bool((data[1:] > data[:-1]).all())
    if not is_rising and len(set(data.tolist())) < len(data):
        raise ValueError("groups lists a label twice")
    return data


def _of_text(by: LazyTensor, listed: Array | None) -> Grouping:
    names, codes = factorized(by)
    if listed is not None:
        places = {name: place for place, name in enumerate(listed.tolist())}
        codes = np.array([*(places.get(name, -1) for name in names.tolist()), -1], np.int32)[codes]
    coded = by.with_source(Local(np.asarray(codes)))
    coded.dtype = codes.dtype
    return (
        Grouping(coded, len(names), True, names) if listed is None else Grouping(coded, len(listed))
    )


def _of_times(by: LazyTensor, listed: Array | None) -> Grouping:
    if listed is None:
        return Grouping(counts_of(by), None, True, time=by.dtype.newbyteorder("="))
    if listed.dtype.kind not in ("U", "O", by.dtype.kind):
        raise TypeError(f"by is {by.dtype}, and groups lists {listed.dtype}")
    wanted = listed.astype(f"{by.dtype.kind}8")
    in_unit = wanted.astype(by.dtype.newbyteorder("="))
    # NaT matches nothing, and nor does a time that lies between two of the unit.
    counts = np.ma.array(in_unit.view(np.int64), mask=in_unit.astype(wanted.dtype) != wanted)
    return Grouping(by.astype(np.int64).index_in(counts), len(listed))
