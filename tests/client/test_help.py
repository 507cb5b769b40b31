"""Examples in the help, and completions in real shells."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.servers import BIN

COMMANDS = ["reduce", "browse", "ls", "stats", "diff", "load", "health", "describe", "completions"]
COMPLETIONS = {
    "tenfold st": ["stats"],
    "tenfold reduce logs": ["logsumexp"],
    "tenfold reduce sum x --wei": ["--weights"],
    "tenfold reduce sum x --dtype complex": ["complex128", "complex64"],
    "tenfold stats x --sort m": ["max", "mean", "min", "missing"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_examples_whose_flags_are_right(local, command):
    assert re.search(rf"^ +{command} ", local("--help"), re.M)
    flags, _, examples = local(command, "--help").partition("Examples:\n")
    assert examples
    for example in examples.splitlines():
        assert f"tenfold {command} " in example
        assert all(flag in flags for flag in re.findall(r" (--[a-z-]+)", example))


def shell(local, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    path = {"PATH": f"{BIN}:{local.environment['PATH']}", "HOME": str(local.directory)}
    return subprocess.check_output(command, env=local.environment | path, text=True, timeout=60)


@pytest.mark.parametrize(
    ("line", "offered"), [*COMPLETIONS.items(), ("tenfold reduce min,medi", ["min,median"])]
)
def test_bash_completes(local, line, offered):
    script = f"""source <(tenfold completions bash)
        COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}; _tenfold; echo "${{COMPREPLY[@]}}" """
    assert sorted(shell(local, "bash", "-c", script).split()) == offered


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS.items())
def test_fish_completes(local, line, offered):
    script = f"tenfold completions fish | source; complete -C {shlex.quote(line)}"
    lines = shell(local, "fish", "--no-config", "-c", script).splitlines()
    assert sorted(line.split("\t")[0] for line in lines) == offered


def test_zsh_completes(local):
    script = r"""zmodload zsh/zpty; zpty z zsh -f -i
        zpty -w z 'autoload compinit; compinit -uD; source <(tenfold completions zsh)'
        zpty -w z 'tenfold() { print got-$2-$4 end; exit }'
        zpty -w z $'tenfold reduce logs\tx --wei\t'
        zpty -r z line '*got-[^$]*end*'; print $line"""
    assert "got-logsumexp---weights" in shell(local, "zsh", "-f", "-c", script)


def test_an_unknown_command_is_named(local):
    assert "'stat' is not a command" in local.error("stat", "x.npy", code=2)
