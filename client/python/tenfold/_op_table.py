"""What the engine's op table says of each op, for the layers that must know it without an engine.

core/plan/op.h explains the families and the traits.
"""

from __future__ import annotations

import pkgutil
import re
from pathlib import Path


def _table() -> str:
    try:
        return (pkgutil.get_data("tenfold", "op_table.inc") or b"").decode()
    except FileNotFoundError:  # A wheel has a copy, and a checkout only the engine's own.
        return (Path(__file__).parents[3] / "core/plan/op_table.inc").read_text()


_ROWS = re.findall(r'^TENFOLD_OP\(\w+,\s*"(\w+)",\s*k(\w+),([^,]*),', _table(), re.MULTILINE)

#: Each op's family: that of "var" is "Spread".
FAMILIES: dict[str, str] = {op: family for op, family, _ in _ROWS}
PAIRS = frozenset(op for op, _, traits in _ROWS if "kPair" in traits)
WEIGHTED = frozenset(op for op, _, traits in _ROWS if "kWeighted" in traits)
WHOLE_GROUPS = frozenset(op for op, _, traits in _ROWS if "kWholeGroups" in traits)
AT_LEAST_FLOAT32 = frozenset(op for op, _, traits in _ROWS if "kAtLeastFloat32" in traits)


def ops_of(*families: str) -> frozenset[str]:
    return frozenset(op for op, family in FAMILIES.items() if family in families)


QUANTILES = ops_of("Quantile")
#: Those whose result is a ValueAndIndex.
INDEXED = ops_of("ExtremeWithIndex", "Top")
