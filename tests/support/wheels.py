"""Installs packages as a user would, in a virtual environment outside the checkout."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.servers import ROOT


class Installation:
    """Has what pip is given. NumPy and the other libraries are those of `interpreter`."""

    def __init__(self, directory: Path, interpreter: str = sys.executable) -> None:
        venv = [interpreter, "-m", "venv", "--system-site-packages", "--without-pip"]
        subprocess.run([*venv, directory], check=True)
        self.directory = directory
        self.bin = directory / "bin"
        self.python = self.bin / "python"
        # No variable of the build or of the tests reaches what is installed.
        self.environment = {"PATH": f"{self.bin}:/usr/bin:/bin", "HOME": str(directory)}

    def install(self, *arguments: object) -> None:
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--no-index"]
        subprocess.run([*pip, "--no-build-isolation", *map(str, arguments)], check=True)

    def run(self, *command: object, cwd: Path | None = None, **variables: str) -> str:
        """What a command such as `python` or `tenfold` prints. It must succeed."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.directory,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout


def build_wheels(directory: Path) -> list[Path]:
    """Both wheels, packed from what build/ holds."""
    subprocess.run([ROOT / "scripts" / "wheels.sh", directory], check=True)
    return sorted(directory.glob("*.whl"))


def git_url(repository: Path) -> str:
    """A repository of the working tree's files, so that uncommitted changes are tested too."""
    ignored = shutil.ignore_patterns(".git", "build", ".*_cache", "__pycache__", "node_modules")
    shutil.copytree(ROOT, repository, ignore=ignored)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True)
    return f"git+{repository.as_uri()}"
