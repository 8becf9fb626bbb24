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
CASES = {
    "python, the tool": (PYTHON_RUNNER, "import json; json.loads('')", "", "runner"),
    "python, the project": (PYTHON_RUNNER, RUNS_PYTHON, "1 / 0", None),
    "python, the project's syntax": (PYTHON_RUNNER, RUNS_PYTHON, "def", None),
    "python, a report with no crash": (PYTHON_RUNNER, "print(__file__ + ':1: a warning'); exit(1)", "", None),
    "node, the tool": (NODE_RUNNER, "null.name", "", "@scope/runner"),
    "node, the project": (NODE_RUNNER, RUNS_NODE, "null.name", None),
    "node, the project's syntax": (NODE_RUNNER, RUNS_NODE, "function (", None),
    "node, the project's import": (NODE_RUNNER, RUNS_NODE, "require('./absent')", None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_crash_is_a_tools_only_if_it_met_no_file_of_the_projects(tmp_path, case):
    runner, its_code, own_code, package = CASES[case]
    program = sys.executable if runner == PYTHON_RUNNER else shutil.which("node") or pytest.skip("needs node")
    project = tmp_path / "My Repo's é"
    (project / runner).parent.mkdir(parents=True)
    for name, code in ((runner, its_code), ("own.py", own_code), ("own.js", own_code)):
        (project / name).write_text(code)
    ran = subprocess.run([program, runner], cwd=project, capture_output=True, text=True, check=False)
    echoed_by_make = "runner tests/own.py\n"
    assert (ran.returncode, crashed_package(echoed_by_make + ran.stdout + ran.stderr)) == (1, package)
