"""Both commands on a terminal, in a pipe and in a log."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import outward
import outward_trainer
from outward.errors import InputError
from outward_trainer.cli.main import COMMANDS, main
from sample_certificates import sample
from small_claims import written

pytestmark = pytest.mark.timeout(120)


def run(line, **streams):
    program, *arguments = line.split()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([Path(sys.executable).with_name(program), *arguments], text=True, **streams)


@pytest.fixture(autouse=True)
def certificate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(sample("network"), "c.json")


@pytest.mark.parametrize("program", ["check", "certify"])
def test_version(program):
    assert run(f"{program} --version").stdout == f"outward {outward.__version__}\n"


@pytest.mark.parametrize(
    "line", ["check", "certify", *(f"certify {each.__name__.rpartition('.')[2]}" for each in COMMANDS)]
)
def test_help_has_examples_and_loads_no_library(line, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # it has no Greek letters
    done = run(f"{line} --help", errors="replace")
    assert done.returncode == 0 and f"examples:\n  {line} " in done.stdout
    loaded = {row.split()[-1] for row in done.stderr.splitlines()}
    assert "argparse" in loaded and not loaded & {"numpy", "torch", "matplotlib", "jinja2"}


@pytest.mark.parametrize("line", ["check c.json c.json", "check absent.json --json", "certify prove a b -o c --json"])
def test_a_closed_pipe_ends_quietly(line):
    reader, writer = os.pipe()
    os.close(reader)
    done = run(line, stdout=writer)
    os.close(writer)
    assert done.returncode in (2, 141) and done.stderr == ""


@pytest.mark.parametrize(
    "line", [f"check {'x' * 300}", f"certify prove a b -o {'x' * 300}/c.json"], ids=["check", "certify"]
)
def test_a_refusal_of_the_system_is_one_line(line):
    done = run(line)
    assert done.returncode == 2 and done.stderr.startswith("error: ") and done.stderr.count("\n") == 1


def test_progress_shows_only_on_a_terminal():
    screen, terminal = pty.openpty()
    slow = "import time, outward.tools.console as c\nwith c.ticking('checking'): time.sleep(1.5)"
    subprocess.run([sys.executable, "-c", slow], stderr=terminal, check=True)
    done = run("check c.json", stderr=terminal)
    shown = os.read(screen, 1000).decode()
    os.close(terminal)
    os.close(screen)
    assert "checking: " in shown and shown.endswith("\r\x1b[K") and "\x1b" not in done.stdout
    assert run("check c.json").stderr == ""


@pytest.mark.parametrize("command", ["lyapunov --arm 1", "latent --arm 1", "train --data digits --eps 0"])
@pytest.mark.parametrize("flag", [f"--seed {10**30}", "--seed -1", "--timeout nan", "--jobs 0", f"--jobs {10**12}"])
def test_a_value_out_of_range_is_one_line(command, flag, capsys):
    assert main(f"{command} {flag} -o out".split()) == 2
    assert capsys.readouterr().err.startswith(f"error: {flag.split()[0]} must be ")


def test_python_refuses_a_huge_seed_too():
    with pytest.raises(InputError, match="seed must be"):
        outward_trainer.certify_system("s.toml", "a.json", seed=2**64)


def test_a_crash_does_not_read_as_unproven(monkeypatch, capsys):
    monkeypatch.setattr("outward_trainer.cli.lyapunov.run", lambda _: [][0])
    assert main(["lyapunov", "--arm", "1", "-o", "a.json", "--json"]) == 2
    assert '"verdict": "error"' in (printed := capsys.readouterr().out) and "IndexError" in printed


def test_every_public_name_loads():
    assert all(callable(getattr(outward_trainer, name)) for name in outward_trainer.__all__)
    assert not hasattr(outward_trainer, "absent")
