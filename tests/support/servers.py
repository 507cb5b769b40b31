"""Starts real servers on loopback, for tests and benchmarks."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"


def clean_environment() -> dict[str, str]:
    """This process's environment without the variables that configure Tenfold."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TENFOLD_")}


def eventually(condition: Callable[[], object]) -> bool:
    """Whether it comes true. The minute that it is given only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Server:
    """A tenfold-server on free ports. It is ready once constructed, and `with` stops it."""

    def __init__(
        self,
        *flags: object,
        listen: str = "127.0.0.1:0",
        program: Path = BIN / "tenfold-server",
        environment: dict[str, str] | None = None,
    ) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="tenfold-server-")
        self._log = Path(self._directory.name) / "log"
        command = [program, "--listen", listen, "--metrics-listen", "127.0.0.1:0"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, flags)], stderr=log, env=environment or clean_environment()
            )
        try:
            listening = self._wait_until_listening()
        except BaseException:
            self.stop()
            raise
        self.address: str = listening["address"]
        self.metrics_address: str = listening["metrics_address"]
        self.http_address: str = listening["http_address"]

    def log(self) -> str:
        return self._log.read_text()

    def events(self, name: str | None = None) -> list[dict]:
        """The complete lines of the log so far, or those of one event."""
        lines = [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if name in (None, line.get("event"))]

    def metric(self, series: str) -> float | None:
        """The value of one series, such as 'tenfold_mount_up{mount="a"}'."""
        lines = (line.rpartition(" ") for line in self.metrics().splitlines())
        return next((float(value) for name, _, value in lines if name == series), None)

    def metrics(self) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics", timeout=30) as page:
            return page.read().decode()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(timeout=60)
        finally:
            self.process.kill()
            self._directory.cleanup()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_until_listening(self) -> dict:
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            for event in self.events():
                if event.get("event") == "listening":
                    return event
            time.sleep(0.01)
        raise RuntimeError(f"tenfold-server did not start:\n{self._log.read_text()}")
