"""Writes results into the marked places of docs/performance.md and README.md."""

import json
import os
import re
import statistics
import textwrap
from pathlib import Path

import bridge
import chart
import ratios


class NotMeasuredError(LookupError):
    pass


class Results:
    """The rows of each section's latest run, which are kept as JSON in a directory."""

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory

    def __contains__(self, section):
        return (self._directory / f"{section}.json").exists()

    def __getitem__(self, section):
        if section not in self:
            raise NotMeasuredError(section)
        return json.loads((self._directory / f"{section}.json").read_text())

    def __setitem__(self, section, rows):
        (self._directory / f"{section}.json").write_text(json.dumps(rows, indent=1))


def one_line(row):
    cells = [
        f"{key}={value:.2f}" if isinstance(value, float) else f"{key}={value}"
        for key, value in row.items()
    ]
    if "read" in row:
        cells.append(f"of_read={row['tenfold'] / row['read']:.2f}")
    return "  ".join(cells)


def _wrapped(text):
    return "\n".join(
        line if line.startswith("|") else textwrap.fill(line, 120) for line in text.splitlines()
    )


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _machine(versions):
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = ", ".join(f"{name} {version}" for name, version in versions.items())
    target = bridge.TARGET.replace("AVX3", "AVX-512")
    return f"Measured on {os.cpu_count()} cores of an {cpu[1]} ({target}), beside {peers}."


def _milliseconds(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _jobs(rows):
    def line(row):
        missed = " (missed)" if row["ratio"] < row["target"] else ""
        return [
            row["job"],
            _milliseconds(row["tenfold_ms"]),
            f"{_milliseconds(row['peer_ms'])}, {row['peer']}",
            f"{row['ratio']:.2f}",
            f"{row['peer_ms'] / row['avx2_ms']:.2f}" if "avx2_ms" in row else "",
            f"{row['target']:g}{missed}" if row["target"] else "",
        ]

    header = ["Job", "Tenfold, ms", "Fastest peer, ms", "Ratio", "With AVX2", "Target"]
    return _table(header, map(line, rows))


def _mean_ratio(rows):
    return statistics.geometric_mean(row["ratio"] for row in rows)


def _climate(rows):
    def line(row):
        sides = ("tenfold", "xarray", "xclim", "CDO")
        times = [row.get(f"{side}_seconds") for side in sides]
        with_avx2 = row[f"{row['peer']}_seconds"] / row["avx2_seconds"]
        return [
            row["job"],
            *("" if seconds is None else f"{seconds:.2f}" for seconds in times),
            f"{row['ratio']:.1f}",
            f"{with_avx2:.1f}",
            f"{row['tenfold_mib']}, {row['xarray_mib']}",
        ]

    header = ["Job", "Tenfold, s", "xarray", "xclim", "CDO", "Ratio", "With AVX2"]
    table = _table([*header, "MiB, and xarray's"], map(line, rows))
    slow = sum(row["ratio"] < 1.5 for row in rows)
    large = sum(2 * row["tenfold_mib"] > row["xarray_mib"] for row in rows)
    return (
        f"{table}\n\nThe geometric mean is {_mean_ratio(rows):.1f}, and its target 4. Jobs under "
        f"the target of 1.5: {slow}. Jobs over the target of half of xarray's memory: {large}."
    )


def _headline(rows):
    (job,) = (row for row in rows if row["job"] == "std of monthly anomalies")
    return (
        f"On 30 years of daily maps in 30 deflated files, that takes "
        f"**{job['tenfold_seconds']:.2f} s**, where the same code takes "
        f"{job['xarray_seconds']:.2f} s on Dask, and CDO {job['CDO_seconds']:.2f} s. Over "
        f"{len(rows)} such jobs, Tenfold is {_mean_ratio(rows):.1f} times as fast as the best of "
        "xarray, xclim and CDO at each (the geometric mean, on two threads)."
    )


def _mean(cases):
    return f"{statistics.geometric_mean(case.ratio for case in cases):.2g}"


def _listed(cases):
    def text(case):
        target = f" (target {case.target:g})" if case.target else ""
        return f"{case.name}: {case.ratio:.2f}{target}"

    return "; ".join(map(text, cases))


def _losses(kinds):
    def line(kind, cases):
        short = [case for case in cases if round(case.ratio, 2) < max(1, case.target)]
        return [kind, len(cases), _mean(cases), _listed(short)]

    header = ["Work", "Cases", "Geometric mean", "Lost, or under its target"]
    return _table(header, [line(*kind) for kind in kinds.items()])


def _costs(kinds):
    def line(kind, cases):
        worst = sorted(cases, key=lambda case: case.ratio)[:3]
        return [kind, len(cases), _mean(cases), _listed(worst)]

    return _table(
        ["Work", "Cases", "Geometric mean", "The worst"], [line(*x) for x in kinds.items()]
    )


def _accuracy(rows, peers):
    exact = {name: sum(row[name] == "exact" for row in rows) for name in ("tenfold", *peers)}
    others = ", ".join(f"{name} {exact[name]}" for name in peers)
    return (
        f"Of the {len(rows)} hard cases in `tests/reference/accuracy.jsonl`, Tenfold gives the "
        f"true value, rounded once, for {exact['tenfold']}. Of the others: {others}."
    )


def _service(results):
    (service,), (python,) = results["service"], results["python"]
    small, stream = service["call_1_kib"], service["stream_8_gib"]
    rates = python["throughput"]["512_mib"]
    rows = [
        [
            "A 1 KiB call from C++, median",
            f"{small['tenfold_median_us']:.0f} us, {small['latency_ratio']:.2f} times that of "
            "plain generated stubs (target 1.15)",
        ],
        ["The same from Python", f"{python['small_call_microseconds']:.0f} us"],
        [
            "An argmax of 8 GiB, streamed from C++",
            f"{stream['tenfold_gb_per_s']:.1f} GB/s, {stream['fraction_of_tcp']:.2f} of plain TCP "
            f"(target 0.9); the server's peak is {stream['server_peak_mib']} MiB",
        ],
        [
            "A sum of 512 MiB from Python",
            f"{rates['sent']:.1f} GB/s sent, {rates['stored']:.0f} GB/s stored",
        ],
    ]
    *sums, files = results["datasets"]
    rows += [
        [
            "Sums of a Zarr array of 10 GiB, limit 512 MiB",
            f"The server's peak is {max(row['peak_mib'] for row in sums)} MiB",
        ],
        [f"{files['dataset']}, opened and joined", f"{files['open_seconds']:.1f} s"],
        *([row["call"], f"{row['seconds']:.3g} s; {row['note']}"] for row in results["saves"]),
    ]
    return _table(["Call", "Result"], rows)


def write(results, versions):
    """A place stays as it is unless all its sections have results."""
    peers = list(versions)
    makers = {
        "machine": lambda: _machine(versions),
        "headline": lambda: _headline(results["climate"]),
        "climate": lambda: _climate(results["climate"]),
        "images": lambda: _jobs([*results["labels"], *results["images"], *results["models"]]),
        "losses": lambda: _losses(ratios.beside_peers(results, peers)),
        "costs": lambda: _costs(ratios.beside_limits(results)),
        "accuracy": lambda: _accuracy(results["accuracy"], peers),
        "service": lambda: _service(results),
    }
    if "climate" in results:
        bars = [(row["job"], row["ratio"], row["peer"]) for row in results["climate"]]
        (bridge.ROOT / "docs/performance.svg").write_text(chart.draw(bars))

    def rewritten(match):
        try:
            return f"{match[1]}{_wrapped(makers[match[2]]())}\n{match[3]}"
        except NotMeasuredError:
            return match[0]

    marked = re.compile(r"(<!-- measured: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (bridge.ROOT / "docs/performance.md", bridge.ROOT / "README.md"):
        page.write_text(marked.sub(rewritten, page.read_text()))
