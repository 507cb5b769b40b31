#!/usr/bin/env python3
"""Pushes a server of its own, on loopback, past capacity and checks that it holds.

Needs only the standard library and the built binaries. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
LARGE = f"--shape {48 * MIB // 4} --input unary"
Report = dict[str, Any]


@dataclass
class Bench:
    binaries: Path
    seconds: float
    missed: int = 0

    def expect(self, holds: bool, finding: str) -> None:
        print("ok    " if holds else "MISSED", finding, flush=True)
        self.missed += not holds


class Server:
    def __init__(self, binaries: Path, process: subprocess.Popen[bytes], log: Path) -> None:
        self.binaries = binaries
        self.process = process
        self.log = log
        self.loads: list[subprocess.Popen[bytes]] = []
        if not eventually(lambda: bool(self.events("listening"))):
            sys.exit(f"the server did not start:\n{log.read_text()}")
        self.ports = self.events("listening")[0]

    def events(self, name: str) -> list[Report]:
        lines = self.log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def mebibytes(self, field: str) -> float:
        """VmRSS, or VmHWM for its peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series that have `label`."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.ports['metrics_address']}/metrics", timeout=20) as page:
            lines = page.read().decode().splitlines()
        return sum(float(x.split()[-1]) for x in lines if x.startswith(name) and label in x)

    def is_idle(self) -> bool:
        levels = ("tenfold_calls_in_flight", "tenfold_calls_queued", "tenfold_memory_used_bytes")
        return not any(self.metric(name) for name in levels)

    def load(self, flags: str, seconds: float, *workloads: str) -> subprocess.Popen[bytes]:
        command = [str(self.binaries / "tenfold"), "load", "--server", self.ports["address"]]
        command += ["--json", "--duration", f"{seconds}s", *flags.split()]
        command += [f"--workload={workload}" for workload in workloads]
        load = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={})
        self.loads = [*(other for other in self.loads if other.poll() is None), load]
        return load

    def fill_cache(self, directory: Path, ops: Sequence[str]) -> None:
        """Reads 768 MiB of arrays with each op. A local chunk is kept at its second reading."""
        grid = {"shape": [192 * MIB], "chunks": [MIB], "dtype": "|u1", "order": "C"}
        rest = {"zarr_format": 2, "compressor": {"id": "zlib"}, "filters": None, "fill_value": None}
        zeros = zlib.compress(bytes(MIB))
        for name in "abcd":
            if not (directory / name).exists():
                (directory / name).mkdir()
                (directory / name / ".zarray").write_text(json.dumps(grid | rest))
                for chunk in range(192):
                    (directory / name / str(chunk)).write_bytes(zeros)
            command = [str(self.binaries / "tenfold"), "reduce", "--server", self.ports["address"]]
            for op in ops:
                subprocess.run([*command, "--remote", op, name], capture_output=True, check=False)

    def kill_a_client_midway(self) -> None:
        label = 'dtype="int16"'  # No other load uses it.
        before = self.metric("tenfold_calls_total", label)
        mode = random.choice(("unary", "stream"))
        doomed = self.load(f"--dtype int16 --shape 2048,1024 --input {mode} --concurrency 4", 60)
        eventually(lambda: self.metric("tenfold_calls_total", label) > before)
        doomed.kill()
        doomed.communicate()

    def send_malformed_request(self) -> None:
        """The bundled clients send none, so this speaks just enough HTTP/2 to do it."""

        def frame(kind: int, flags: int, stream: int, body: bytes) -> bytes:
            return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body

        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":path": "/tenfold.v1.TenfoldService/Reduce",
            ":authority": "localhost",
            "content-type": "application/grpc",
            "te": "trailers",
        }
        block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items())
        message = random.randbytes(random.randrange(1, 4000))
        host, port = self.ports["address"].rsplit(":", 1)
        with socket.create_connection((host, int(port)), timeout=20) as connection:
            connection.sendall(
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                + frame(4, 0, 0, b"")
                + frame(1, 4, 1, block.encode())
                + frame(0, 1, 1, b"\0" + len(message).to_bytes(4) + message)
            )
            reply = b""
            while b"grpc-status" not in reply and (more := connection.recv(65536)):
                reply += more


@contextmanager
def serving(bench: Bench, flags: str = "") -> Iterator[Server]:
    command = [str(bench.binaries / "tenfold-server"), "--memory-limit=1GiB", *flags.split()]
    command += ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stderr=log, env={})
        server = None
        try:
            server = Server(bench.binaries, process, Path(log.name))
            yield server
        finally:
            for child in [*(server.loads if server else []), process]:
                child.kill()
                child.wait()


@contextmanager
def on_cores(cores: list[int]) -> Iterator[None]:
    """Processes that start meanwhile keep to them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def eventually(condition: Callable[[], bool], seconds: float = 20) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def report_of(load: subprocess.Popen[bytes]) -> Report:
    output, _ = load.communicate(timeout=120)
    if not output:
        sys.exit(f"{load.args!r} exited with {load.returncode}")
    report: Report = json.loads(output)
    return report


def expect_sound(bench: Bench, report: Report, *also_allowed: str) -> None:
    codes = {code for code, calls in report["status"].items() if calls}
    allowed = {"OK", "RESOURCE_EXHAUSTED", *also_allowed}
    bench.expect(
        "OK" in codes and codes <= allowed and report["wrong_results"] == 0,
        f"{report['status']}, {report['wrong_results']} wrong",
    )


def memory(bench: Bench) -> None:
    """128 callers of 48 MiB each, under a limit of 1 GiB."""
    for name, flags in (("fresh", "--fresh-connections"), ("used", "--connections 128")):
        with serving(bench) as server:
            load = server.load(f"{LARGE} --concurrency 128 {flags}", bench.seconds)
            expect_sound(bench, report_of(load))
            peak = server.mebibytes("VmHWM")
            bench.expect(peak <= 1152, f"{name} connections: peak RSS {peak:.0f} MiB, of 1152")


def cache(bench: Bench) -> None:
    """The same with the cache full, and a caller that goes on filling it."""
    for name, flags in (("fresh", "--fresh-connections"), ("used", "--connections 128")):
        with (
            tempfile.TemporaryDirectory(dir="build") as root,
            serving(bench, f"--data-root={root}") as server,
        ):
            server.fill_cache(Path(root), ("sum", "min", "max"))
            held = server.metric("tenfold_cache_bytes") / MIB
            bench.expect(held > 500, f"the cache holds {held:.0f} MiB, of 512")
            load = server.load(f"{LARGE} --concurrency 128 {flags}", bench.seconds)
            server.fill_cache(Path(root), ("mean",))
            expect_sound(bench, report_of(load))
            peak = server.mebibytes("VmHWM")
            bench.expect(peak <= 1152, f"{name} connections: peak RSS {peak:.0f} MiB, of 1152")


def goodput(bench: Bench) -> None:
    """Completed work at ten times capacity, beside its peak."""
    with serving(bench) as server:
        flags = (f"{LARGE} --concurrency {n} --connections {n}" for n in (2, 4, 8))
        peak = max(report_of(server.load(f, bench.seconds))["calls_per_second"] for f in flags)
        # Enough callers to fill the queue and go on arriving at the full rate.
        flood = f"{LARGE} --rate {peak * 10:.0f} --concurrency 512 --connections 16 --warmup 2s"
        report = report_of(server.load(flood, bench.seconds * 2))
        expect_sound(bench, report)
        rate = report["calls_per_second"]
        bench.expect(
            rate >= 0.8 * peak,
            f"{rate:.1f} calls/s at ten times the peak of {peak:.1f}: {rate / peak:.2f}, of 0.8",
        )
        rss = server.mebibytes("VmHWM")
        bench.expect(rss <= 1152, f"peak RSS {rss:.0f} MiB, of 1152")


def mix(bench: Bench) -> None:
    """Batches, files and statistics at ten times capacity, from other cores."""
    parts = (
        "shape=256 batch=50 op=mean,std weight=2",
        "shape=2048,2048 input=file op=mean,std axis=0",
        "shape=2048,2048 input=file op=median,quantile axis=1",
        "shape=2048,2048 input=stored op=histogram,topk",
        "shape=1024,1024 op=corr",
    )
    # Making so many calls takes most of a small machine, which would be the server's loss.
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    with (
        tempfile.TemporaryDirectory() as root,
        on_cores(cores[:half]),
        serving(bench, f"--data-root={root} --cache-size=0") as server,
        on_cores(cores[half:]),
    ):

        def run(flags: str, seconds: float) -> Report:
            return report_of(server.load(f"--data-root={root} {flags}", seconds, *parts))

        def work(report: Report) -> float:
            """Calls a second, each weighted by its time alone, since refusals change the mix."""
            rates = (part["calls_per_second"] for part in report["workloads"])
            return float(sum(rate * cost for rate, cost in zip(rates, costs, strict=True)))

        alone = run("--concurrency 1", bench.seconds)["workloads"]
        costs = [part["latency_ms"]["p50"] for part in alone]
        peak = max((run(f"--concurrency {n}", bench.seconds) for n in (2, 4, 8)), key=work)
        rate = peak["calls_per_second"] * 10
        flood = f"--rate {rate:.0f} --concurrency 2048 --connections 32 --warmup 2s"
        report = run(flood, bench.seconds * 2)
        expect_sound(bench, report)
        sent = sum(report["status"].values())
        bench.expect(report["unsent"] < sent / 20, f"{sent} calls sent, {report['unsent']} not")
        share = work(report) / work(peak)
        bench.expect(share >= 0.8, f"offered {rate:.0f} calls/s: {share:.2f} of the peak, of 0.8")
        rss = server.mebibytes("VmHWM")
        bench.expect(rss <= 1152, f"peak RSS {rss:.0f} MiB, of 1152")


def latency(bench: Bench) -> None:
    """A 1 KiB call beside callers that saturate the cores."""
    neighbours = {
        "uploads": f"{LARGE} --concurrency 32 --connections 8",
        "stored tensors": "--shape 4096,4096 --op var,logsumexp --input stored --concurrency 8",
    }
    for name, flags in neighbours.items():
        with serving(bench) as server:
            large = server.load(flags, bench.seconds + 2)
            eventually(lambda: server.metric("tenfold_calls_total", 'method="Reduce"') > 0)
            small = report_of(server.load("--shape 256 --rate 200 --concurrency 16", bench.seconds))
            expect_sound(bench, report_of(large))
            times = small["latency_ms"]
            bench.expect(
                times["p99"] < 20 and small["error_rate"] == 0 and small["wrong_results"] == 0,
                f"beside {name}: p50 {times['p50']:.2f} ms, p99 {times['p99']:.2f} ms, of 20",
            )


def sigterm(bench: Bench) -> None:
    """SIGTERM under load: every call that was let in must reach its caller."""
    with serving(bench, "--log-level=debug") as server:
        flags = "--concurrency 48 --connections 8 --warmup 0s --rate 400"
        large = f"shape={48 * MIB // 4} input="
        load = server.load(flags, bench.seconds, f"{large}unary", f"{large}stream", "shape=256")
        eventually(lambda: server.metric("tenfold_calls_queued") > 0)
        in_flight = server.metric("tenfold_calls_in_flight")
        server.process.send_signal(signal.SIGTERM)
        bench.expect(server.process.wait(timeout=60) == 0, f"drained {in_flight:.0f} calls")
        report = report_of(load)
        expect_sound(bench, report, "UNAVAILABLE")
        calls = [call for call in server.events("call") if call["method"].startswith("Reduce")]
        admitted = Counter(call["status"] for call in calls if call["status"] != "UNAVAILABLE")
        bench.expect(
            in_flight > 0 and admitted == {"OK": report["status"]["OK"]},
            f"the server let in {dict(admitted)}",
        )


def soak(bench: Bench) -> None:
    """A modest mix with cancellations, killed clients and bad requests."""
    parts = (
        "shape=256 weight=20",
        "shape=1024,1024 axis=0 op=mean,std input=unary weight=2",
        "shape=2048,1024 input=stream",
        "shape=2048,1024 input=stored op=argmax",
        "shape=2048,1024 input=unary timeout=2ms",
        "shape=2048,1024 input=stream timeout=2ms",
    )
    with serving(bench) as server:
        steady = server.load("--rate 60 --concurrency 32 --connections 4", bench.seconds, *parts)
        samples: list[float] = []
        while steady.poll() is None and len(samples) < bench.seconds / 2:
            next_round = time.monotonic() + 2
            server.kill_a_client_midway()
            for _ in range(10):
                server.send_malformed_request()
            time.sleep(max(next_round - time.monotonic(), 0))
            samples.append(server.mebibytes("VmRSS"))
        expect_sound(bench, report_of(steady), "DEADLINE_EXCEEDED")

        ends = {
            code: int(server.metric("tenfold_calls_total", f'status="{code}"'))
            for code in ("OK", "CANCELLED", "DEADLINE_EXCEEDED", "INVALID_ARGUMENT")
        }
        bench.expect(all(ends.values()), f"the server saw {ends}")
        bench.expect(eventually(server.is_idle), "no call or memory is held afterwards")
        # The first quarter warms the allocator up.
        quarter = max(len(samples) // 4, 1)
        early = statistics.median(samples[quarter : 2 * quarter] or samples)
        late = statistics.median(samples[-quarter:])
        bench.expect(
            late <= early + 16,
            f"median RSS {early:.0f} MiB in the second quarter, {late:.0f} MiB in the last",
        )


def main() -> int:
    every = (memory, cache, goodput, mix, latency, sigterm, soak)
    checks = {check.__name__: check for check in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; all by default")
    parser.add_argument(
        "--bin", type=Path, default=Path("build/bin"), help="where the binaries are"
    )
    parser.add_argument("--seconds", type=float, default=5, help="the length of each load")
    parser.add_argument("--soak-seconds", type=float, default=600, help="the length of the soak")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"no such check: {', '.join(sorted(unknown))}")

    bench = Bench(arguments.bin.resolve(), arguments.seconds)
    for name in arguments.checks or checks:
        print(f"{name}: {checks[name].__doc__}", flush=True)
        bench.seconds = arguments.soak_seconds if name == "soak" else arguments.seconds
        checks[name](bench)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
