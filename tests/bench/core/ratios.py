"""Reduces each section's rows to named ratios, so that one table can sum them all up."""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    ratio: float  # Tenfold's speed over that of what it is timed beside.
    target: float = 0


def _jobs(rows):
    return [Case(row["job"], row["ratio"], row["target"]) for row in rows]


def _calls(rows):
    return [
        Case(row["call"], row["beside_seconds"] / row["seconds"], row.get("target") or 0)
        for row in rows
    ]


def _rates(rows, name, others):
    """`name` is a template of a row's fields, and `others` the fields that have rival rates."""
    return [
        Case(name.format(**row), row["tenfold"] / max(row.get(other, 0) for other in others))
        for row in rows
    ]


def _windows(rows):
    """Each call is judged by its worst input."""
    worst = {}
    for row, case in sorted(zip(rows, _calls(rows), strict=True), key=lambda x: -x[1].ratio):
        target = 2 if "rolling" in case.name and "median" not in case.name else 0
        worst[case.name] = Case(f"{case.name}, {row['input']}", case.ratio, target)
    return sorted(worst.values())


def _has_peer(row):
    return not row["peer"].startswith(("Tenfold", "plain TCP"))


def beside_peers(results, peers):
    """The cases of each kind of work whose rival is another library."""
    interfaces = [row for row in results["interfaces"] if _has_peer(row)]
    derivatives = [row for row in interfaces if row["job"].startswith("VJP")]
    in_cache = [row | {"kib": row["bytes"] >> 10} for row in results["cache"]]
    return {
        "Whole jobs on a Zarr cube and on checkpoints": _jobs(results["whole"]),
        "Statistics, from medians to correlations": _jobs(results["stats"]),
        "Moving windows, each on the worst of six layouts": _windows(results["windows"]),
        "Matrix products": _calls(x for x in results["products"] if x["beside"] != "one region"),
        "PyTorch and GGUF files": _calls(results["checkpoint_files"]),
        "Time means of compressed cubes": [
            Case(row["cube"], row["times_xarray"]) for row in results["cubes"]
        ],
        "Derivatives": _jobs(derivatives),
        "Sums through each interface": _jobs(x for x in interfaces if x not in derivatives),
        "Plain reductions of 256 MiB": _rates(results["grid"], "{dtype} {op}, {layout}", peers),
        "Sums of other sizes": _rates(results["sizes"], "{mib} MiB, {layout}", peers),
        "Vectors in cache": _rates(in_cache, "{op} of {kib} KiB", peers),
    }


def beside_limits(results):
    """The cases that are timed beside what bounds them, or beside an easier call."""
    return {
        "Decoding, beside a bare C++ loop": [
            Case(row["cube"], row["of_loop"]) for row in results["cubes"]
        ],
        "Shapes and views, beside a plain read": _rates(
            results["shapes"], "{op} on axis {axis} of {view}", ["read"]
        ),
        "Data that is hard to sum exactly, beside a plain read": _rates(
            results["distributions"], "{dtype}, {data}, {layout}", ["read"]
        ),
        "Several ops, or NaN, beside the plain op": _rates(
            results["extras"], "{case}, {layout}", ["plain"]
        ),
        "Awkward input, beside easy input": _jobs(
            row for row in results["interfaces"] if not _has_peer(row)
        ),
        "Plans, beside a simple call": _calls(
            row for row in results["plans"] if row["beside"] != "a round trip"
        ),
        "Two threads, beside one": [
            Case(row["case"], row["two"] / row["one"]) for row in results["threads"]
        ],
    }
