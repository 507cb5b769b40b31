"""Searches for cliffs: calls that are slow beside a plain rival, or whose time outgrows their size.

Each seed draws a call on 16 MiB, which is also made on 64 MiB. A JSON line is printed for each,
and the worst go to stderr at the end. Use `./dev bench cliffs`, which provides the peers.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

SCRATCH = Path(__file__).resolve().parents[3] / "build/bench"
THREADS = "2"
os.environ |= dict.fromkeys(["TENFOLD_THREADS", "NUMBA_NUM_THREADS", "DASK_NUM_WORKERS"], THREADS)
os.environ |= {"NUMBAGG_CACHE": "1", "NUMBA_CACHE_DIR": str(SCRATCH / "numba")}
os.environ["no_proxy"] = "127.0.0.1"
warnings.simplefilter("ignore")  # Peers warn of empty groups.

import draw  # noqa: E402
import inputs as making  # noqa: E402
import numpy as np  # noqa: E402
import ours  # noqa: E402
import rival  # noqa: E402

import tenfold  # noqa: E402
from tests.support.servers import Server  # noqa: E402

LEAST_RATIO = 0.9
MOST_GROWTH = 1.5  # Over what the size explains. Noise reaches about 1.3.
TIMEOUT = 2  # Seconds for a call at the first size, and twice that at the second.
SLOW_RIVAL = 0.12  # In a search, one that takes more seconds is not run at the second size.
FILES = 24  # That a call joins before it grows.
SETTLING = 0.3  # Tenfold waits for a chunk that was written in the last 0.25 s.
_EVICTOR = np.ones(64 << 20, np.uint8)


def _timed(function):
    """Starts with cold processor caches, which would hold the first size and not the second."""
    _EVICTOR.max()
    tenfold.clear_cache()
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def _agree(call, results, labels, expected):
    for got, want in zip(results, expected, strict=True):
        tolerance = {2: 2e-3, 4: 1e-5}.get(got.itemsize, 1e-5)
        want = want[..., labels].ravel()
        want = want.astype(got.dtype) if got.dtype.kind == "f" else want
        absent = np.ma.getmaskarray(got).ravel()
        got = np.ma.getdata(got).ravel()
        if got.shape != want.shape:
            return False
        # For a group with no elements, a rival has NaN or 0.
        absent = absent | np.isnan(got)
        ignored = absent & (np.isnan(want) | (want == 0))
        if call.op == "corr":  # A rival's rounding errors hide that a short group is constant.
            ignored |= absent & (absent.mean() < 0.5 or call.labels != "none")
        slack = 0 if got.dtype.kind != "f" else 1e-5 if call.op not in ("std", "corr") else 1e-3
        close = np.isclose(got, want, tolerance if got.dtype.kind == "f" else 0, slack)
        if not (ignored | (close & ~absent)).all():
            return False
    return True


class Trial:
    """A call at one size, with its data and the best times so far."""

    def __init__(self, call, steps_in_file, timeout, places, stack):
        self.call, self._timeout, self._places = call, timeout, places
        self._home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=places.root)))
        self._visits = itertools.count()
        self._directory = self._home / "new"
        self._directory.mkdir()
        self._inputs = self._our_inputs = making.make(call, self._directory, steps_in_file)
        self._ready = time.monotonic() + (SETTLING if self._inputs.names else 0)
        self._client = places.server if call.interface == "server" else places.embedded
        if call.interface == "server":  # What is large is stored once, not sent with each call.

            def stored(array):
                large = array is not None and array.nbytes > 1 << 20
                return stack.enter_context(self._client.put(array)) if large else array

            given = self._inputs
            operands = map(stored, (given.labels, given.weights, given.mask))
            self._our_inputs = making.Inputs([*map(stored, given.arrays)], given.names, *operands)
        self.seconds = self.rival_seconds = math.inf
        self.timed_out = False
        self._result = self._expected = None

    def _relative(self):
        return self._directory.relative_to(self._places.root)

    def _read(self):
        url = f"{self._places.url}/{self._relative()}"
        files = [rival.read(self.call, name, self._directory, url) for name in self._inputs.names]
        return self._inputs.arrays or files

    def time_rival(self):
        def run():
            self._arrays = self._read()
            return rival.compute(self.call, self._inputs, self._arrays)

        seconds, self._expected = _timed(run)
        self.rival_seconds = min(self.rival_seconds, seconds)

    def time_ours(self):
        # Under a new path, nothing about the files is in Tenfold's caches.
        self._directory = self._directory.rename(self._home / str(next(self._visits)))
        time.sleep(max(0, self._ready - time.monotonic()))
        in_bucket = self.call.source == "bucket"
        if self.call.interface == "server":
            prefix = "bucket:" if in_bucket else ""
        else:
            prefix = f"{self._places.url if in_bucket else self._places.root}/"
        paths = [f"{prefix}{self._relative()}/{name}" for name in self._inputs.names]
        try:
            seconds, self._result = _timed(
                lambda: ours.compute(
                    self.call, self._our_inputs, self._client, paths, self._timeout
                )
            )
        except tenfold.DeadlineError:
            seconds, self.timed_out = self._timeout, True
        self.seconds = min(self.seconds, seconds)

    def is_wrong(self):
        """Where the results differ, the rival is run again in wider floats, and that decides."""
        if self._result is None or self._expected is None:
            return False
        got = ours.in_rivals_form(self.call, self._result)
        if _agree(self.call, *got, self._expected):
            return False
        # The last bit of a stage can break a tie, or cross the edge of a bin.
        counts_last_bit = self.call.stage != "none" and self.call.op in ("argmax", "histogram")
        wider = np.longdouble if counts_last_bit else np.float64
        wide = rival.compute(self.call, self._inputs, self._arrays, wider)
        return not _agree(self.call, *got, wide)


@dataclasses.dataclass
class Places:
    root: Path
    url: str  # Of the mock bucket, which serves `root`.
    embedded: tenfold.Client
    server: tenfold.Client


def _compile_rival(call):
    """Has numbagg compile its functions before they are timed."""
    shape = (72, *(8 for _ in call.shape[1:]))
    small = dataclasses.replace(call, source="memory", shape=shape, groups=2, stage_width=1)
    made = making.make(small, None, 0)
    rival.compute(small, made, [a * making.SCALE if call.packed else a for a in made.arrays])


def _measure(call, places, thorough):
    with contextlib.ExitStack() as stack:
        steps_in_file = call.shape[0] // FILES
        first = Trial(call, steps_in_file, TIMEOUT * (10 if thorough else 1), places, stack)
        second = Trial(
            call.grown(), steps_in_file, TIMEOUT * (20 if thorough else 2), places, stack
        )
        _compile_rival(call)
        first.time_rival()
        if thorough or first.rival_seconds < SLOW_RIVAL:
            second.time_rival()
        first.time_ours()
        if not first.timed_out:
            second.time_ours()

        def ratio():
            both = [t for t in (first, second) if math.isfinite(t.seconds + t.rival_seconds)]
            return min(trial.rival_seconds / trial.seconds for trial in both)

        def growth():
            return None if first.timed_out else second.seconds / first.seconds / draw.GROWTH

        # What looks like a cliff may be noise, so it is timed again if that is quick.
        for _ in range(2):
            suspect = ratio() < LEAST_RATIO or (growth() or 0) > MOST_GROWTH
            if thorough or (suspect and first.seconds + second.seconds < 0.5):
                first.time_ours()
                second.time_ours()
        row = {"ratio": ratio(), "growth": growth()}
        for prefix, trial in (("", first), ("large_", second)):
            for name, seconds in (("ms", trial.seconds), ("rival_ms", trial.rival_seconds)):
                row[prefix + name] = 1e3 * seconds if math.isfinite(seconds) else None
        if first.timed_out or second.timed_out:
            row["timed_out"] = True
        if first.is_wrong() or second.is_wrong():
            row["failure"] = "the results differ"
        return row


def _summary(rows, seconds):
    timed = [row for row in rows if "ratio" in row]
    slow = sorted(timed, key=lambda row: row["ratio"])
    grown = sorted((row for row in timed if row["growth"]), key=lambda row: -row["growth"])
    under = sum(row["ratio"] < LEAST_RATIO for row in slow)
    over = sum(row["growth"] > MOST_GROWTH for row in grown)
    mean = math.exp(sum(math.log(row["ratio"]) for row in timed) / max(1, len(timed)))
    yield f"{len(rows)} draws in {seconds:.0f} s. The ratios' geometric mean is {mean:.2f}."
    for key, worst, count, title in (
        ("ratio", slow, under, f"{under} are under {LEAST_RATIO} of their rival's speed."),
        ("growth", grown, over, f"{over} grow over {MOST_GROWTH} times as fast as their size."),
    ):
        yield f"{title} The worst:"
        for row in worst[: max(10, count)]:
            note = " (timed out)" if "timed_out" in row else ""
            yield f"  {row[key]:6.2f}{note}  --seed {row['seed']}  {row['call']}"
    for row in rows:
        if "failure" in row:
            yield f"Failed: --seed {row['seed']}  {row['call']}: {row['failure']}"


@contextlib.contextmanager
def _places():
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH)))
        command = [sys.executable, Path(__file__).with_name("bucket.py"), root]
        bucket = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(bucket.terminate)
        url = f"http://127.0.0.1:{int(bucket.stdout.readline())}"
        flags = ("--data-root", root, "--mount", f"bucket={url}", "--threads", THREADS)
        server = stack.enter_context(Server(*flags, "--cache-size", 0))
        clients = [stack.enter_context(tenfold.Client(to)) for to in ("embedded", server.address)]
        for client in clients:  # Threads start and connections open before anything is timed.
            client.sum(_EVICTOR[: 1 << 22])
        yield Places(root, url, *clients)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, help="how many; 60, or 1 with --seed")
    parser.add_argument("--seed", type=int, help="the first seed; a fresh one by default")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no draw after this")
    parser.add_argument("--containing", default="", help="skip draws whose text lacks this")
    arguments = parser.parse_args()
    first = random.randrange(10**6) if arguments.seed is None else arguments.seed
    draws = arguments.draws or (60 if arguments.seed is None else 1)
    rows, start = [], time.monotonic()
    with _places() as places:
        for seed in range(first, first + draws):
            if time.monotonic() - start > arguments.seconds:
                break
            call = draw.draw(seed)
            if arguments.containing not in str(call):
                continue
            try:
                measured = _measure(call, places, thorough=draws == 1)
            except (tenfold.Error, ValueError, TypeError) as error:
                measured = {"failure": f"{type(error).__name__}: {error}"}
            rows.append({"seed": seed, **measured, "call": str(call)})
            print(json.dumps(rows[-1]), flush=True)
    print(*_summary(rows, time.monotonic() - start), sep="\n", file=sys.stderr)
    sys.exit(any("failure" in row for row in rows))


if __name__ == "__main__":
    main()
