"""The commands that the wheel installs. Each becomes the program of its name.

They are outside `tenfold_engine`, since importing that loads the engine.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("tenfold_engine") / "bin" / name, [name, *sys.argv[1:]])


def cli() -> NoReturn:
    _become("tenfold")


def server() -> NoReturn:
    _become("tenfold-server")
