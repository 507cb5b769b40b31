"""Writes results into the marked places of docs/performance.md and README.md."""

import os
import re
import statistics
import textwrap
from pathlib import Path

import bridge
import chart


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
        line if line.startswith("|") else textwrap.fill(line, 100) for line in text.splitlines()
    )


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _pivot(rows, keys, across, cell):
    """A line for each value of `keys`, and a column for each value of `across`."""
    lines = {}
    for row in rows:
        lines.setdefault(tuple(row[key] for key in keys), {})[across(row)] = cell(row)
    header = [key.capitalize() for key in keys] + list(next(iter(lines.values())))
    return _table(header, [[*key, *cells.values()] for key, cells in lines.items()])


def _of_read(row):
    return f"{row['tenfold'] / row['read']:.2f}"


def _rates(row, names):
    return [f"{row[name]:.1f}" if name in row else "none" for name in names]


def _machine(versions):
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = ", ".join(f"{name} {version}" for name, version in versions.items())
    target = bridge.TARGET.replace("AVX3", "AVX-512")
    return f"Measured on {os.cpu_count()} cores of an {cpu[1]} ({target}), beside {peers}."


def _service(service, python):
    small, large, stream = service["call_1_kib"], service["call_64_mib"], service["stream_1_gib"]
    long, file = service["stream_8_gib"], python["file_statistics"]
    rows = [
        [
            "1 KiB call, C++ client, median",
            f"{small['tenfold_median_us']:.0f} us",
            f"{small['latency_ratio']:.2f} times the baseline's latency",
        ],
        [
            "64 MiB call, C++ client",
            f"{large['tenfold_gb_per_s']:.2f} GB/s",
            f"{large['speedup']:.1f} times the baseline",
        ],
        [
            "1 GiB streamed sum, C++ client",
            f"{stream['tenfold_gb_per_s']:.2f} GB/s",
            f"{stream['fraction_of_tcp']:.2f} of plain TCP",
        ],
        [
            "8 GiB streamed argmax, C++ client",
            f"{long['tenfold_gb_per_s']:.2f} GB/s, server peak {long['server_peak_mib']} MiB",
            f"{long['fraction_of_tcp']:.2f} of plain TCP; {long['time_over_tenth']:.1f} times as "
            f"long as a tenth of it, which peaks at {long['tenth']['server_peak_mib']} MiB",
        ],
        [
            f"min, max, mean and std of a {file['mib']} MiB file",
            f"{file['tenfold_seconds']:.2f} s",
            f"{file['speedup']:.1f} times NumPy on a memory map",
        ],
        ["1 KiB call, Python client, median", f"{python['small_call_microseconds']:.0f} us", ""],
    ]
    for size, rates in python["throughput"].items():
        rows.append(
            [
                f"{size.removesuffix('_mib')} MiB sum, Python client",
                f"{rates['sent']:.2f} GB/s",
                f"{rates['sent_transposed']:.2f} GB/s transposed; "
                f"{rates['stored']:.1f} GB/s stored",
            ]
        )
    return _table(["Case", "Tenfold", "Beside"], rows)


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


def _windows(rows):
    cells = {}
    for row in rows:
        ratio = row["beside_seconds"] / row["seconds"]
        cells.setdefault(row["call"], {})[row["input"]] = (
            f"{row['seconds'] * 1e3:.1f} ({ratio:.1f})"
        )
    inputs = list(dict.fromkeys(row["input"] for row in rows))
    return _table(["Call", *inputs], [[call, *each.values()] for call, each in cells.items()])


def _cubes(rows):
    columns = ("tenfold", "loop", "of_loop", "times_xarray")
    table = _table(
        ["Cube", "Tenfold", "Bare loop", "Of the loop", "Times xarray"],
        [[row["cube"], *(f"{row[name]:.2f}" for name in columns)] for row in rows],
    )
    slowed = rows[0]["of_local_at_30ms"]
    return f"{table}\n\nThrough 30 ms of latency, the first ran at {slowed:.2f} of its local speed."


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


def _datasets(rows):
    *sums, files = rows
    keys = ("axis", "whole_seconds", "times_tenth", "peak_mib")
    table = _table(
        ["Axis", "Seconds", "Times a tenth of it", "Server's peak, MiB"],
        [[row[key] for key in keys] for row in sums],
    )
    return (
        f"{table}\n\n{files['dataset']} open and join in {files['open_seconds']:.1f} s, and a mean "
        f"of each then takes {files['mean_seconds']:.1f} s."
    )


def _lead(row, peers):
    return row["tenfold"] / max(row.get(peer, 0) for peer in peers)


def _beside_peers(labels, rows, peers):
    return (
        ["Case", "Tenfold", "With AVX2", *peers, "Of the fastest peer"],
        [
            [label, *_rates(row, ["tenfold", "avx2", *peers]), f"{_lead(row, peers):.2f}"]
            for label, row in zip(labels, rows, strict=True)
        ],
    )


def _calls(rows):
    """Calls that are each timed beside another."""

    def line(row):
        times = [f"{row[key] * 1e3:,.1f}" for key in ("seconds", "beside_seconds")]
        ratio = row["beside_seconds"] / row["seconds"]
        return [
            row["call"],
            times[0],
            row["beside"],
            times[1],
            f"{ratio:.2f}",
            row.get("target") or "",
        ]

    return _table(["Call", "ms", "Beside", "ms", "Ratio", "Target"], map(line, rows))


def _grid(rows, peers):
    labels = [f"{row['dtype']} {row['op']}, {row['layout']}" for row in rows]
    leads = [_lead(row, peers) for row in rows]
    losses = [
        f"{label} ({lead:.2f})" for label, lead in zip(labels, leads, strict=True) if lead < 0.995
    ]
    header, lines = _beside_peers(labels, rows, peers)
    table = _table(
        [*header, "Of a plain read"],
        [[*line, _of_read(row)] for line, row in zip(lines, rows, strict=True)],
    )
    return (
        f"{table}\n\nThe geometric mean is {statistics.geometric_mean(leads):.2f} times the "
        "fastest peer, and its target 2.5. A plain read ran at a median of "
        f"{statistics.median(row['read'] for row in rows):.1f} GB/s. "
        f"Cases that Tenfold loses: {'; '.join(losses) or 'none'}."
    )


def _sizes(rows, peers):
    labels = [f"{row['mib']} MiB, {row['layout']}" for row in rows]
    return _table(*_beside_peers(labels, rows, peers))


def _in_cache(rows, peers):
    return _table(
        ["Op", "KiB", "Tenfold", *peers],
        [[row["op"], row["bytes"] >> 10, *_rates(row, ["tenfold", *peers])] for row in rows],
    )


def _threads(rows):
    return _table(
        ["Case", "One thread", "Two threads", "Ratio"],
        [
            [row["case"], *_rates(row, ["one", "two"]), f"{row['two'] / row['one']:.2f}"]
            for row in rows
        ],
    )


def _accuracy(rows, peers):
    def line(row):
        case = [row["kind"], f"{row['dtype']} {row['op']}", row["want"]]
        return case + [row[name] for name in ("tenfold", *peers)]

    return _table(["Kind", "Case", "True value", "Tenfold", *peers], map(line, rows))


def _headline(rows):
    (job,) = (row for row in rows if row["job"] == "std of monthly anomalies")
    return (
        f"On 30 years of daily maps in 30 deflated files, that takes "
        f"**{job['tenfold_seconds']:.2f} s**, where the same code takes "
        f"{job['xarray_seconds']:.2f} s on Dask, and CDO {job['CDO_seconds']:.2f} s. Over "
        f"{len(rows)} such jobs, Tenfold is {_mean_ratio(rows):.1f} times as fast as the best of "
        "xarray, xclim and CDO at each (the geometric mean, on two threads)."
    )


def _blocks(peers):
    """For each marked place: what makes its text, and the sections whose rows that takes."""
    of_one_section = {
        **dict.fromkeys(["whole", "images", "labels", "models"], _jobs),
        **dict.fromkeys(["plans", "products", "checkpoint_files"], _calls),
        "climate": _climate,
        "windows": _windows,
        "cubes": _cubes,
        "datasets": _datasets,
        "threads": _threads,
        "stats": lambda rows: (
            f"{_jobs(rows)}\n\nThe geometric mean is {_mean_ratio(rows):.1f}, and its target 6."
        ),
        "saves": lambda rows: _table(
            ["Call", "Seconds", "Note"],
            [[row["call"], row["seconds"], row["note"]] for row in rows],
        ),
        "grid": lambda rows: _grid(rows, peers),
        "sizes": lambda rows: _sizes(rows, peers),
        "cache": lambda rows: _in_cache(rows, peers),
        "accuracy": lambda rows: _accuracy(rows, peers),
        "extras": lambda rows: _pivot(
            rows,
            ["case", "beside"],
            lambda row: row["layout"],
            lambda row: f"{row['plain'] / row['tenfold']:.2f}",
        ),
        "distributions": lambda rows: _pivot(
            rows, ["dtype", "data"], lambda row: row["layout"], _of_read
        ),
        "shapes": lambda rows: _pivot(
            rows, ["view"], lambda row: f"{row['op']}, axis {row['axis']}", _of_read
        ),
    }
    return {name: (make, [name]) for name, make in of_one_section.items()} | {
        "headline": (_headline, ["climate"]),
        "interfaces": (_interfaces, ["interfaces", "footprint"]),
        "service": (lambda service, python: _service(*service, *python), ["service", "python"]),
    }


def _interfaces(rows, footprints):
    (footprint,) = footprints
    return (
        f"{_jobs(rows)}\n\n`import tenfold` adds {footprint['import_seconds']:.2f} s to NumPy's. "
        f"The sum and the std of `x` take {footprint['extra_mib']:.1f} MiB beside it."
    )


def write(results, versions):
    """A place stays as it is unless its sections have results."""
    texts = {"machine": _machine(versions)}
    for name, (make, sections) in _blocks(list(versions)).items():
        if all(section in results for section in sections):
            texts[name] = make(*(results[section] for section in sections))
    if "climate" in results:
        bars = [(row["job"], row["ratio"], row["peer"]) for row in results["climate"]]
        (bridge.ROOT / "docs/performance.svg").write_text(chart.draw(bars))

    def rewritten(match):
        return (
            f"{match[1]}{_wrapped(texts[match[2]])}\n{match[3]}" if match[2] in texts else match[0]
        )

    marked = re.compile(r"(<!-- measured: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (bridge.ROOT / "docs/performance.md", bridge.ROOT / "README.md"):
        page.write_text(marked.sub(rewritten, page.read_text()))
