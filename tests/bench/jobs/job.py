"""A job is what a user asks of Tenfold, beside what they could type instead."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import tenfold
from tests.bench.core import bridge
from tests.support.servers import BIN

ROUNDS = 9
SECONDS_EACH = 1.5  # A contender that has had this long gets no more turns.
SPINNING = 0.015  # Seconds after which a peer's idle threads have left the cores.


@dataclass
class Job:
    name: str
    target: float  # Times the fastest peer.
    tenfold: Callable[[], object]
    # The same in wider arithmetic. Tenfold's result may differ from it by one rounding to float32.
    reference: Callable[[], object]
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    repeats: int = 1
    is_embedded: bool = True

    def measure(self, with_peers):
        check(self.tenfold(), self.reference(), self.name)
        contenders = {"tenfold": self.tenfold} | (self.peers if with_peers else {})
        if self.is_embedded and bridge.TARGET == "AVX3":
            contenders["avx2"] = self.tenfold
        best = {}
        spent = dict.fromkeys(contenders, 0.0)
        for turn in range(ROUNDS):
            for name, call in contenders.items():
                # A first turn may compile, so everyone gets a second.
                if turn >= 2 and spent[name] > SECONDS_EACH:
                    continue
                with bridge.using(target="AVX2" if name == "avx2" else bridge.TARGET):
                    start = time.perf_counter()
                    for _ in range(self.repeats):
                        if name not in self.peers:
                            tenfold.clear_cache()
                        call()
                    taken = time.perf_counter() - start
                if name in self.peers:
                    time.sleep(SPINNING)
                spent[name] += taken if turn > 0 else 0
                best[name] = min(taken / self.repeats, best.get(name, np.inf))
        row = {"job": self.name, "target": self.target, "tenfold_ms": best.pop("tenfold") * 1e3}
        if "avx2" in best:
            row["avx2_ms"] = best.pop("avx2") * 1e3
        if best:
            peer = min(best, key=best.get)
            row |= {"peer": peer, "peer_ms": best[peer] * 1e3}
            row["ratio"] = row["peer_ms"] / row["tenfold_ms"]
        return row


def check(got, want, name):
    if isinstance(want, list | tuple):
        for got_part, want_part in zip(got, want, strict=True):
            check(got_part, want_part, name)
        return
    got = np.ma.filled(np.ma.asarray(got).astype(np.float64), np.nan)
    want = np.asarray(want, np.float64)
    # The reference's own error is relative to the terms, not to a result that they cancel to.
    scale = np.nanmax(np.abs(want), initial=0)
    np.testing.assert_allclose(got, want, rtol=2**-23, atol=scale * 1e-12, err_msg=name)


def command(*words):
    """What the CLI prints as JSON."""
    done = subprocess.run([BIN / "tenfold", *words, "--json"], stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
