"""What a process has taken, as the kernel counts it."""

import re
from pathlib import Path


def peak_bytes(pid):
    """The most that has been resident at once."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
