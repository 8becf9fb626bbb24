"""No project file, however broken, stops detection."""

import os

import pytest

from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.siblings import siblings_of
from gridstation.toolchains.table import commands_of

PYTHON = (
    *("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "tox.toml", "noxfile.py", "hatch.toml", "requirements.txt"),
    *("Makefile", ".github/workflows/ci.yml", "pdm.lock"),
)
OTHERS = ("package.json", "pnpm-workspace.yaml", "go.work", "Cargo.toml", "settings.gradle", "CMakeLists.txt")
TESTS = {"test_a.py": "def test_a(): pass"}
WRONG_TYPES = """
project = {name = 1, dependencies = 2, optional-dependencies = {test = [3, "", "-r"], "" = 4}}
dependency-groups = {test = [{include-group = "test"}, 5], dev = 6}
[tool]
poetry = {dependencies = {a = [7], b = "^", c = "~.", python = 8}, group = {test = 9}}
tox = {env_run_base = {commands = [[], [""], 1, [{}]], deps = 2}}
hatch = {envs = {test = 3}}
uv = {workspace = {members = [4, "["]}, sources = {a = {path = "../\\u0000"}}}
"""
BROKEN = {
    "binary": b"\xff\xfe\x00\xd8..\x00",
    "cut short": "[a\n\"b = '../{(",
    "nested": "[" * 2000,
    "wrong types in TOML": WRONG_TYPES,
    "wrong types in JSON": '{"scripts": {"test": 1}, "workspaces": [2], "dependencies": {"a": "file:../\\ud800"}}',
    "circles in ini": "[testenv]\ndeps = {[testenv]deps}{[testenv]deps}\ncommands = pytest 'a\n ''",
    "circles in make": "A = $(A)$(A)\ntest: test\n\ttox $(A)",
    "circles in requirements": "-r requirements.txt",
}


@pytest.mark.parametrize("content", BROKEN.values(), ids=BROKEN)
def test_broken_files_say_nothing(make_project, content):
    project = make_project(dict.fromkeys((*PYTHON, *OTHERS), content) | TESTS)
    assert (commands_of(project).plan, siblings_of(project)) == ("pytest -q", ())
    assert commands_of(ProjectFiles(project.root, ["package.json", "pnpm-workspace.yaml", "CMakeLists.txt"])).plan == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_are_read(found, encoding):
    text = '# Zoë\r\n[dependency-groups]\r\ntest = ["pytest"]\r\n'
    assert found(TESTS | {"pyproject.toml": text.encode(encoding)}).setup.endswith("--group test")


def test_a_tracked_file_that_is_gone_or_is_a_pipe_reads_as_empty(tmp_path):
    os.mkfifo(tmp_path / "pyproject.toml")
    assert commands_of(ProjectFiles(tmp_path, ["pyproject.toml", "tox.ini", "test_a.py"])).plan == "pytest -q"


@pytest.mark.parametrize(
    ("name", "text"), [("package.json", '{"scripts": {},\n}'), ("pyproject.toml", "[project]\nname = app\n")]
)
def test_init_names_a_project_file_that_does_not_parse_and_its_line(make_site, name, text):
    site = make_site(files={name: text, f"tests/data/{name}": text}, remote=False)
    (site.repo / "grid.toml").unlink()
    [warning] = [line for line in site.run("init").err.splitlines() if "does not parse" in line]
    assert warning.startswith(f"Warning: {name} does not parse") and "line " in warning
