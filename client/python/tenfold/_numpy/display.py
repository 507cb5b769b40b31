"""What a notebook shows: of a lazy array, and while one is computed."""

from __future__ import annotations

import html
import sys
import time
from collections.abc import Mapping
from typing import Any

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_UPDATES = 0.2


def table(rows: Mapping[str, object], plan: str) -> str:
    cells = "".join(
        f"<tr><th>{name}</th><td>{html.escape(str(value))}</td></tr>"
        for name, value in rows.items()
    )
    return f"<table>{cells}</table><pre>{html.escape(plan)}</pre>"


class ProgressBar:
    """It appears only once the work has taken a while."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._due = self._start + _QUIET_SECONDS
        self._shown: Any = None

    @staticmethod
    def can_show() -> bool:
        ipython = sys.modules.get("IPython")
        return ipython is not None and hasattr(ipython.get_ipython(), "kernel")

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + _SECONDS_BETWEEN_UPDATES
        share = min(done / max(total, 1), 1)
        text = f"{share:.0%} after {now - self._start:.0f} s"
        bar = {"text/plain": text, "text/html": f'<progress value="{share:.3f}"></progress> {text}'}
        if self._shown is None:
            self._shown = sys.modules["IPython.display"].display(bar, raw=True, display_id=True)
        else:
            self._shown.update(bar, raw=True)

    def close(self) -> None:
        if self._shown is not None:
            self._shown.update({"text/plain": "", "text/html": ""}, raw=True)
