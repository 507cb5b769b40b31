"""Runs every dashboard and alert query on a real Prometheus that scrapes a loaded server.

deploy/check.sh runs this, with prometheus and promtool on the PATH.
"""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.aws import Aws
from tests.support.servers import BIN, Server, clean_environment

DEPLOY = Path(__file__).parent
SELECTOR = re.compile(r"\b(tenfold_\w+|up)\b(?:\{([^}]*)\})?")
LABEL_VALUES = re.compile(r"label_values\((\w+), (\w+)\)")


class Prometheus:
    def __init__(self, address: str) -> None:
        self._address = address
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path: str, **parameters: str) -> Any:
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with self._opener.open(url, timeout=30) as reply:
            return json.load(reply)["data"]

    def query(self, expression: str) -> list[Any]:
        return list(self.get("query", query=expression)["result"])

    def wait_for(self, expression: str) -> None:
        for _ in range(300):
            with contextlib.suppress(OSError):
                if self.query(expression):
                    return
            time.sleep(0.1)
        raise SystemExit(f"FAILED: Prometheus never had {expression}")


@contextlib.contextmanager
def prometheus_scraping(target: str) -> Iterator[Prometheus]:
    """Prometheus on the deployed configuration, with this target and shorter intervals."""
    with tempfile.TemporaryDirectory() as directory:
        config = shutil.copytree(DEPLOY / "prometheus", Path(directory, "etc")) / "prometheus.yml"
        config.write_text(config.read_text().replace("tenfold:9464", target).replace("15s", "1s"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={address}",
            "--log.level=error",
        ]
        with subprocess.Popen(command) as process:
            try:
                yield Prometheus(address)
            finally:
                process.terminate()


def dashboard_queries() -> Iterator[tuple[str, str]]:
    dashboard = json.loads((DEPLOY / "grafana/dashboards/tenfold.json").read_text())
    for variable in dashboard["templating"]["list"]:
        yield f"${variable['name']}", LABEL_VALUES.sub(r"count by (\2) (\1)", variable["query"])
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$instance", ".+")
            yield (
                f"{panel['title']} ({target['refId']})",
                expression.replace("$__rate_interval", "1m"),
            )


def absent_series(prometheus: Prometheus, expression: str) -> list[str]:
    """The expression's metrics that do not exist with every label that it matches or groups by."""
    selectors = SELECTOR.findall(expression)
    if not selectors:
        return ["any metric of Tenfold's"]
    grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", expression)))
    absent = []
    for metric, matchers in selectors:
        labels = [*grouped, *re.findall(r'(\w+)[=!~]+"', matchers)]
        series = metric + "{" + ",".join(f'{label}!=""' for label in labels) + "}"
        if not prometheus.query(series):
            absent.append(series)
    return absent


def check_queries(prometheus: Prometheus) -> Iterator[tuple[str, list[str]]]:
    """Each query's name, and what it lacks. A panel must have numbers to show."""
    for name, expression in dashboard_queries():
        lacks = absent_series(prometheus, expression)
        if all(sample["value"][1] == "NaN" for sample in prometheus.query(expression)):
            lacks.append("data")
        yield f"dashboard: {name}", lacks
    (group,) = prometheus.get("rules")["groups"]
    for rule in group["rules"]:
        lacks = absent_series(prometheus, rule["query"])
        if rule["health"] != "ok":
            lacks.append(f"a clean evaluation ({rule.get('lastError', rule['health'])})")
        yield f"alert: {rule['name']}", lacks


@contextlib.contextmanager
def shared_server(directory: Path) -> Iterator[Server]:
    """It has a named caller, a mock bucket, and the same bucket again with a wrong secret."""
    keys = "[{0}]\naws_access_key_id = KEY\naws_secret_access_key = {0}\n"
    (directory / "keys").write_text(keys.format("right") + keys.format("wrong"))
    (directory / "tokens").write_text("token name=ana calls=4\n")
    environment = {"AWS_SHARED_CREDENTIALS_FILE": str(directory / "keys")}
    with Aws() as bucket:
        bucket.allow("KEY", "right")
        bucket.put("/b/zeros", bytes(4096))
        mounts = [f"{n}=s3://b#endpoint={bucket.url}#profile={n}" for n in ("right", "wrong")]
        flags = ("--mount", ",".join(mounts), "--token-file", directory / "tokens")
        with Server(*flags, "--cache-dir", directory / "cache", environment=environment) as server:
            yield server


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        shared_server(Path(directory)) as server,
        prometheus_scraping(server.metrics_address) as prometheus,
    ):
        prometheus.wait_for('ALERTS{alertname="TenfoldMountDown", mount="wrong"}')
        print("ok: a wrong secret raises TenfoldMountDown before any call")
        queries = Path(directory, "queries")
        queries.write_text("sum right:zeros --input-dtype uint8 --raw 4096\n")
        load = [BIN / "tenfold", "load", "--server", server.address, "--token", "token"]
        load += ["--replay", queries, "--rate", "50", "--duration", "5s"]
        subprocess.run(load, check=True, env=clean_environment())
        subprocess.run(
            ["promtool", "check", "metrics"], input=server.metrics(), text=True, check=True
        )
        print("ok: promtool check metrics")
        outcomes = list(check_queries(prometheus))
    for name, lacks in outcomes:
        print(f"FAILED: {name} lacks {', '.join(lacks)}" if lacks else f"ok: {name}")
    raise SystemExit(any(lacks for _, lacks in outcomes))


if __name__ == "__main__":
    main()
