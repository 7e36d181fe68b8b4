"""What only a process of its own can show."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import sosdsl

DISEASE = str(Path(__file__).parents[2] / "models/disease.dyn")
COMMAND = [sys.executable, "-m", "sosdsl"]


def imported_by(*lines):
    """The packages in use after these commands, and what they printed."""
    script = (
        f"import atexit, sys\nfrom sosdsl.cli import main\n"
        f"atexit.register(lambda: print(*{{name.split('.')[0] for name in sys.modules}}, file=sys.stderr))\n"
        f"for line in {lines!r}: assert main(line) == 0"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stderr.split()), done.stdout


@pytest.mark.parametrize(("option", "text"), [("--help", "examples:"), ("--version", version("sosdsl"))])
def test_help_imports_nothing_heavy(option, text):
    packages, printed = imported_by([option])
    assert text in printed
    assert packages & {"sosdsl", "numpy", "sympy"} == {"sosdsl"}


def test_only_fitting_imports_a_solver(tmp_path):
    saved = str(tmp_path / "fit.json")
    sosdsl.load(DISEASE).fit().save(saved)
    packages, _ = imported_by(["check", DISEASE], ["verify", saved], ["compile", saved, "-o", f"{saved}.py"])
    assert packages & {"sympy", "picos", "cvxopt", "numba", "matplotlib", "pandas"} == {"sympy"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check", DISEASE], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_colour_and_its_progress_line_is_wiped():
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run([*COMMAND, "check", DISEASE], stdout=theirs, stderr=theirs, env=environment, check=True)
    shown = b""
    while b"Size" not in shown:
        shown += os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert b"\r\x1b[K" + DISEASE.encode() in shown
    assert b"\x1b[1mClauses\x1b[0m" in shown
