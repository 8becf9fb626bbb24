"""A crash is put down to an installed tool only if the project's code had no part in it."""

import shutil
import subprocess
import sys

import pytest

from gridstation.steps.plans.crashes import crashed_package

PYTHON_RUNNER = ".venv/lib/python3/site-packages/runner/main.py"
NODE_RUNNER = "node_modules/@scope/runner/cli.js"
RUNS_PYTHON = "import runpy; runpy.run_path('own.py')"
RUNS_NODE = "require(process.cwd() + '/own.js')"
LIBRARY = "module.exports = function deep(depth, then) { depth ? deep(depth - 1, then) : then() }"
CALLS_WRONGLY = "require('./node_modules/library.js')(20, 'no function')"
CASES = {
    "python, the tool": (PYTHON_RUNNER, "import collections; collections.Callable", "", "runner"),
    "python, the project's settings": (PYTHON_RUNNER, "int(open('own.py').read())", "100 # wide", None),
    "python, the project": (PYTHON_RUNNER, RUNS_PYTHON, "import collections; collections.Callable", None),
    "python, the project's syntax": (PYTHON_RUNNER, RUNS_PYTHON, "def", None),
    "python, a report with no crash": (PYTHON_RUNNER, "print(__file__ + ':1: a warning'); exit(1)", "", None),
    "node, the tool": (NODE_RUNNER, "require('fs').gone()", "", "@scope/runner"),
    "node, the project": (NODE_RUNNER, RUNS_NODE, "require('fs').gone()", None),
    "node, a call beyond the frames that it prints": ("own.js", "", CALLS_WRONGLY, None),
    "node, the project's syntax": (NODE_RUNNER, RUNS_NODE, "function (", None),
    "node, the project's import": (NODE_RUNNER, RUNS_NODE, "require('./absent')", None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_crash_is_a_tools_only_if_it_met_no_file_of_the_projects(tmp_path, case):
    runner, its_code, own_code, package = CASES[case]
    program = sys.executable if runner == PYTHON_RUNNER else shutil.which("node") or pytest.skip("needs node")
    project = tmp_path / "My Repo's é"
    files = {runner: its_code, "own.py": own_code, "own.js": own_code, "node_modules/library.js": LIBRARY}
    for name, code in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(code)
    ran = subprocess.run([program, runner], cwd=project, capture_output=True, text=True, check=False)
    echoed_by_make = "runner tests/own.py\n"
    assert (ran.returncode, crashed_package(echoed_by_make + ran.stdout + ran.stderr)) == (1, package)
