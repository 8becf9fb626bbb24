"""The Makefile beside a Python that is too old. Stand-ins take the place of Python, so nothing is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

OLD = '#!/bin/sh\n[ "$1" = --version ] && echo "Python 3.9.6" && exit\nexit 1\n'
# Asked for an environment, it makes one of itself, whose pip and programs do nothing.
NEW = """#!/bin/sh
if [ "$2" = venv ]; then
    [ "$3" = --clear ] && rm -rf .venv
    mkdir -p .venv/bin
    for name in python pip grid pytest; do [ -e ".venv/bin/$name" ] || cp "$0" ".venv/bin/$name"; done
fi
"""
pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def install(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script)
    path.chmod(0o755)


@pytest.fixture
def make(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "Makefile", tmp_path)
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    install(tmp_path / "bin/python3", OLD)
    for name in ("make", "rm", "mkdir", "cp", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    env = {"PATH": str(tmp_path / "bin")}
    return lambda *words: subprocess.run(["make", *words], cwd=tmp_path, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("goal", ["demo", "test"])
def test_it_names_the_version_that_it_needs_and_the_one_that_it_found(make, tmp_path, goal):
    done = make(goal)
    assert done.returncode and not (tmp_path / ".venv").exists()
    assert "needs Python 3.11 or newer, and python3 is Python 3.9.6" in done.stderr
    assert f"make {goal} PYTHON=" in done.stderr
    assert "absent is missing" in make(goal, "PYTHON=absent").stderr


def test_a_newer_python_is_found_behind_the_old_and_replaces_the_environment_that_the_old_made(make, tmp_path):
    for name in ("python", "pip"):
        install(tmp_path / ".venv/bin" / name, OLD)
    install(tmp_path / "bin/python3.12", NEW)
    assert make("demo").returncode == 0
    assert (tmp_path / ".venv/bin/python").read_text() == NEW

    (tmp_path / ".venv/extra").touch()
    (tmp_path / ".venv/.runtime").unlink()
    assert make("test").returncode == 0 and (tmp_path / ".venv/extra").exists()
