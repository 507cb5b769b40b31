"""Attributes that describe stored numbers, and so go stale once those are decoded or reduced."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from tenfold._op_table import ops_of

FILLS = ("_FillValue", "missing_value")
RANGES = ("valid_range", "valid_min", "valid_max")
PACKING = ("scale_factor", "add_offset", "_Unsigned")
OF_STORED_NUMBERS = (*FILLS, *RANGES, *PACKING, "nodata", "actual_range")

#: The ops whose values are on the input's own scale.
ON_SCALE = ops_of("Mean", "Extreme", "ExtremeWithIndex", "Quantile", "Top", "End", "Mode")


def of_result(attrs: Mapping[Hashable, Any], is_on_scale: bool) -> dict[Hashable, Any]:
    """The input's attributes, less those that would mask or rescale a result once it is saved."""
    stale = (*RANGES, "actual_range") if is_on_scale else OF_STORED_NUMBERS
    return {name: value for name, value in attrs.items() if name not in stale}
