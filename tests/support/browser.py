"""Chromium without a window, driven through the WebDriver protocol."""

import base64
import json
import os
import re
import shutil
import subprocess

from tests.support.queries import Port
from tests.support.servers import eventually

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1000",
]


class Browser:
    """`with` ends it. Downloads go into `directory`."""

    def __init__(self, directory):
        log = directory / "driver.log"
        with log.open("w") as output:
            self._driver = subprocess.Popen(["chromedriver", "--port=0"], stdout=output)
        try:
            started = r"successfully on port (\d+)"
            assert eventually(lambda: re.search(started, log.read_text()))
            self._port, self._session = (
                Port(f"127.0.0.1:{re.search(started, log.read_text())[1]}"),
                "",
            )
            flags = [*_FLAGS, f"--user-data-dir={directory / 'profile'}"]
            options = {
                "binary": shutil.which("chromium"),
                "args": flags + ["--no-sandbox"] * (os.geteuid() == 0),
                "prefs": {"download.default_directory": str(directory)},
            }
            wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
            self._session = "/" + self._send("", capabilities={"alwaysMatch": wanted})["sessionId"]
            self._send("/timeouts", implicit=60_000)
        except BaseException:
            self._driver.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._send("", "DELETE")
        finally:
            self._driver.terminate()
            self._driver.wait(60)

    def _send(self, path, method="POST", **fields):
        body = json.dumps(fields) if method == "POST" else None
        answer = self._port.ask(f"/session{self._session}{path}", method, body)
        assert answer.status == 200, answer.body
        return json.loads(answer.body)["value"]

    def _element(self, xpath):
        """It waits for the element to be there."""
        (found,) = self._send("/element", using="xpath", value=xpath).values()
        return f"/element/{found}"

    def visit(self, url):
        self._send("/url", url="about:blank")
        self._send("/url", url=url)

    def click(self, xpath):
        self._send(f"{self._element(xpath)}/click")

    def type(self, xpath, text):
        self._send(f"{self._element(xpath)}/value", text=text)

    def text(self, xpath):
        return self._send(f"{self._element(xpath)}/text", "GET")

    def evaluate(self, expression):
        return self._send("/execute/sync", script=f"return {expression}", args=[])

    def complaints(self):
        """The console's errors since it was last asked."""
        entries = self._send("/se/log", type="browser")
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]

    def screenshot(self):
        return base64.b64decode(self._send("/screenshot", "GET"))
