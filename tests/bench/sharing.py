#!/usr/bin/env python3
"""Measures how much one named caller at its limits slows another's small calls.

It runs a two-thread server of its own on loopback, beside a mock bucket that is 30 ms away. Run it
from the repository's top as `python3 -m tests.bench.sharing`. Exits with 1 if a median doubles.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.servers import BIN, Server, eventually

TOKENS = "busy name=busy calls=4 memory=256MiB stored=128MiB\nquiet name=quiet\n"
RAW = "--input-dtype int16 --raw"
#: What the quiet caller sends, at a steady rate.
SMALL = {
    "1 KiB, sent": "--shape 256 --rate 200",
    "64 KiB, in the bucket": "--replay small --rate 10",
}
#: What the busy caller sends, from four times as many threads as it may have calls.
LARGE = {
    "stored": "--op mean,std --shape 4096,4096 --axis 0 --input stored",
    "uploads": "--shape 4096,1024 --input stream",
    "bucket": "--replay large",
}


@contextlib.contextmanager
def serving(directory: Path) -> Iterator[Server]:
    for name, size in {"small": 64 << 10, "large": 64 << 20}.items():
        (directory / f"{name}.raw").write_bytes(random.randbytes(size))
        (directory / name).write_text(f"mean,std far:{name}.raw {RAW} {size // 2}")
    (directory / "tokens").write_text(TOKENS)
    command = [sys.executable, Path(__file__).parent / "cliffs/bucket.py", directory, "0.03"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bucket:
        try:
            assert bucket.stdout
            mount = f"far=http://127.0.0.1:{int(bucket.stdout.readline())}"
            flags = ("--threads", 2, "--memory-limit", "1GiB", "--cache-size", 0, "--mount", mount)
            tokens = ("--token-file", directory / "tokens")
            with Server(*flags, *tokens, environment={"no_proxy": "127.0.0.1"}) as server:
                yield server
        finally:
            bucket.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each measurement")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as directory, serving(Path(directory)) as server:

        def load(token: str, flags: str, duration: float) -> subprocess.Popen[bytes]:
            command = [BIN / "tenfold", "load", "--server", server.address, "--token", token]
            command += ["--json", "--warmup", "0.2s", "--duration", f"{duration}s", *flags.split()]
            return subprocess.Popen(
                command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}
            )

        def small_calls() -> dict[str, Any]:
            loads = {name: load("quiet", flags, seconds) for name, flags in SMALL.items()}
            reports = {name: json.loads(one.communicate()[0]) for name, one in loads.items()}
            assert all(report["verdict"] == "Passed" for report in reports.values()), reports
            return {name: report["latency_ms"] for name, report in reports.items()}

        alone = small_calls()
        worst = 0.0
        print(
            "| The busy caller | Small call | p50 alone, ms | Beside it | p99 alone | Beside it |"
        )
        print("|---|---|---|---|---|---|")
        for busy_with, flags in LARGE.items():
            with load("busy", f"{flags} --concurrency 16 --backoff", seconds + 60) as busy:
                try:
                    assert eventually(lambda: server.metric("tenfold_calls_queued"))
                    beside = small_calls()
                    assert server.metric("tenfold_calls_queued"), "it is not at its limit"
                finally:
                    busy.terminate()
                    busy.communicate()
            for name in SMALL:
                figures = [run[name][p] for p in ("p50", "p99") for run in (alone, beside)]
                print(f"| {busy_with} | {name} |", *(f"{figure:.3g} |" for figure in figures))
                worst = max(worst, figures[1] / figures[0])
    print(f"The worst median is {worst:.2f} times what it is alone; the target is 2.")
    return int(worst > 2)


if __name__ == "__main__":
    sys.exit(main())
