"""Runs the benchmarks, and writes their results into the docs."""

import argparse
import importlib
import json
import os
import subprocess
import sys

import bridge
import measure
import numpy as np
import report


def _rows_of(*command, name=None):
    # These run as users would run them, without the settings that this process has.
    tuned = ("LD_PRELOAD", "MALLOC_CONF", "OPENBLAS_NUM_THREADS", "OMP_WAIT_POLICY")
    env = {key: value for key, value in os.environ.items() if key not in tuned}
    # OpenMP's threads spin between a peer's steps, as by default, but for 10 ms and not 200.
    env["KMP_BLOCKTIME"] = "10"
    with subprocess.Popen(command, cwd=bridge.ROOT, env=env, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    if process.returncode != 0:
        raise SystemExit(f"{name or command[-1]} failed")


def _script(*words):
    return lambda peers: _rows_of(sys.executable, *words, *([] if peers else ["--no-peers"]))


PROGRAMS = {
    "whole": _script("tests/bench/jobs/run.py", "whole"),
    "climate": _script("tests/bench/climate/run.py"),
    "stats": _script("tests/bench/jobs/run.py", "stats"),
    "labels": _script("tests/bench/jobs/run.py", "labels"),
    "models": _script("tests/bench/jobs/run.py", "models"),
    "images": _script("tests/bench/jobs/run.py", "images"),
    "interfaces": _script("tests/bench/jobs/run.py", "interfaces"),
    "cubes": _script("tests/bench/cubes.py"),
    "plans": lambda _: _rows_of(sys.executable, "tests/bench/plans.py"),
    "products": lambda _: _rows_of(sys.executable, "tests/bench/products.py"),
    "windows": lambda _: _rows_of(sys.executable, "tests/bench/windows.py"),
    "saves": lambda _: _rows_of(sys.executable, "tests/bench/saves.py"),
    "checkpoint_files": lambda _: _rows_of(sys.executable, "tests/bench/checkpoint_files.py"),
    "datasets": lambda _: _rows_of(sys.executable, "tests/bench/datasets.py"),
    "footprint": lambda _: _rows_of(sys.executable, "tests/bench/footprint.py"),
    "service": lambda _: _rows_of("build/tests/bin/service_bench"),
    "python": lambda _: _rows_of(sys.executable, "tests/bench/python_client.py"),
}


CLIFF_OPTIONS = {
    "draws": "how many calls to draw; 60, or 1 with --seed",
    "seed": "the first call's seed; a fresh one by default",
    "seconds": "start no draw after this many seconds",
    "containing": "make only the calls whose description has this text",
}


def _cliffs(arguments):
    given = {name: getattr(arguments, name) for name in CLIFF_OPTIONS}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    return _rows_of(sys.executable, "tests/bench/cliffs/run.py", *options, name="cliffs")


def main():
    sections = PROGRAMS | {section.__name__: section for section in measure.SECTIONS}
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(sections)}, or cliffs alone"
    )
    parser.add_argument(
        "--no-peers", action="store_true", help="time Tenfold and a plain read alone"
    )
    for option, meaning in CLIFF_OPTIONS.items():
        parser.add_argument(f"--{option}", help=f"for cliffs: {meaning}")
    arguments = parser.parse_args()
    if arguments.sections == ["cliffs"]:  # It takes as long as all the others together.
        for row in _cliffs(arguments):
            print(report.one_line(row), flush=True)
        return
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    peers = None if arguments.no_peers else importlib.import_module("peers")

    np.seterr(over="ignore")  # NumPy's float32 products overflow on the way.
    results = report.Results(bridge.ROOT / "build/bench/results")
    for name in arguments.sections or (sections if peers else ["grid"]):
        print(f"== {name}", flush=True)
        rows = []
        for row in sections[name](peers):
            rows.append(row)
            print(report.one_line(row), flush=True)
        if peers:
            results[name] = rows
            report.write(results, peers.VERSIONS)
    if peers:
        print("Wrote these figures into docs/performance.md and README.md.", file=sys.stderr)


if __name__ == "__main__":
    main()
