"""Small projects of each kind go from `grid init` to a checked branch, with the real uv, npm and CMake."""

import json
import os
import shutil
import subprocess

import pytest
from support.site import toml
from uv import find_uv_bin

CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
IGNORE = {".gitignore": "__pycache__\n*.egg-info\nnode_modules\n_version.py\n"}
ANSWER = "def answer():\n    return 1\n"
TEST = "from app import answer\n\ndef test_answer():\n    assert answer() == 2\n"
CODE = {"src/app/__init__.py": ANSWER, "tests/test_app.py": "import six\n" + TEST}
POETRY = """
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
[tool.poetry]
name = "app"
version = "1.0"
description = ""
authors = []
[tool.poetry.dependencies]
python = "^3.9"
six = "^1.16"
[tool.poetry.group.test.dependencies]
pytest = ">=8"
"""
GENERATED_VERSION = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "app"
dynamic = ["version"]
optional-dependencies.tests = ["pytest", "six"]
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "src/app/_version.py"
"""
UNITTEST = """
import unittest, six, app
class Answer(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(app.answer(), 2)
"""

# Each project's tests fail until the builder makes the answer 2, so they pass only on the worktree's own code.
PROJECTS = {
    "an extra and a generated version": (
        "src/app/__init__.py",
        CODE | {"pyproject.toml": GENERATED_VERSION, "src/app/__init__.py": "from . import _version\n" + ANSWER},
    ),
    "setup.py, tox and make": (
        "src/app/__init__.py",
        CODE
        | {
            "setup.py": "from setuptools import setup\nsetup(name='app')\n",
            "tox.ini": "[testenv]\ndeps = six\ncommands = pytest {posargs}\n",
            "Makefile": "test:\n\tpytest tests\n",
        },
    ),
    "poetry's groups": ("src/app/__init__.py", CODE | {"pyproject.toml": POETRY}),
    "requirements and unittest": (
        "app.py",
        {"app.py": ANSWER, "tests/test_app.py": UNITTEST, "requirements.txt": "six\n"},
    ),
    "npm workspaces": (
        "libs/answer/index.js",
        {
            "package.json": json.dumps({"private": True, "workspaces": ["libs/*"]}),
            "libs/answer/package.json": json.dumps({"name": "@app/answer", "version": "1.0.0"}),
            "libs/answer/index.js": "module.exports = () => { return 1 }\n",
            "libs/user/package.json": json.dumps(
                {"name": "@app/user", "scripts": {"test": "node test.js"}, "dependencies": {"is-number": "7.0.0"}}
            ),
            "libs/user/test.js": "require('is-number'); require('assert').equal(require('@app/answer')(), 2)\n",
        },
    ),
    "cmake": (
        "answer.c",
        {
            "CMakeLists.txt": 'cmake_minimum_required(VERSION 3.20)\nproject(app C)\noption(APP_TESTS "" OFF)\n'
            "if(APP_TESTS)\nenable_testing()\nadd_executable(a answer.c)\nadd_test(NAME a COMMAND a)\nendif()\n",
            "answer.c": "int answer(void) { return 1; }\nint main(void) { return answer() != 2; }\n",
        },
    ),
}


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture
def new_user(make_site, caches):
    """Makes a site that has no grid.toml yet, and leaves the developer's pytest off its PATH."""

    def make(files, edited):
        site = make_site(files=IGNORE | files, remote=False)
        site.git("rm", "-q", "grid.toml")
        site.git("commit", "-qm", "Start afresh")
        folders = [one for one in os.environ["PATH"].split(os.pathsep) if not shutil.which("pytest", path=one)]
        site.env |= {"PATH": os.pathsep.join([*folders, os.defpath]), "XDG_CACHE_HOME": str(caches)}
        site.env |= {name: os.environ[name] for name in CERTIFICATES if name in os.environ}
        site.role("build", f"sed 's/return 1/return 2/' {edited} > edited && mv edited {edited}")
        return site

    return make


def init_and_run(site, edited):
    site.grid("init")
    config = site.repo / "grid.toml"
    scripted = config.read_text().replace('environment = "claude"', 'environment = "script"')
    config.write_text(scripted + toml(site.config["agents"]["environments"], "agents.environments"))
    story = json.loads(site.run("run", "Make the answer 2", "--circuit", "quick", "--json", code=None).out)
    assert (story["state"], story["calls"]) == ("in_review", 1), site.gates()
    assert site.git("diff", "--name-only", f"main...grid/{story['id']}") == edited


@pytest.mark.parametrize(("edited", "files"), PROJECTS.values(), ids=PROJECTS)
def test_a_project_reaches_a_checked_branch_with_no_change_but_the_builders(new_user, edited, files):
    init_and_run(new_user(files, edited), edited)


def test_a_uv_lock_is_obeyed_and_left_as_it_is(new_user):
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["six==1.16.0"]\n'
    test = TEST + "    import six\n    assert six.__version__ == '1.16.0'\n"
    site = new_user({"pyproject.toml": project, "app.py": ANSWER, "tests/test_app.py": test}, "app.py")
    subprocess.run([find_uv_bin(), "lock", "--quiet"], cwd=site.repo, env=site.env, check=True)
    site.commit({"pyproject.toml": project.replace("==1.16.0", "")})
    init_and_run(site, "app.py")


def test_a_path_dependency_that_uv_installs_as_a_copy_follows_the_change(new_user):
    project = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.9"\n'
    files = {
        "pyproject.toml": project.format("user") + 'dependencies = ["app"]\n[tool.uv.sources]\napp = {path = "lib"}\n',
        "lib/pyproject.toml": project.format("app"),
        "lib/app/__init__.py": ANSWER,
        "tests/test_app.py": TEST,
    }
    site = new_user(files | {".gitignore": "__pycache__\n*.egg-info\nbuild\n"}, "lib/app/__init__.py")
    subprocess.run([find_uv_bin(), "lock", "--quiet"], cwd=site.repo, env=site.env, check=True)
    site.commit({})
    init_and_run(site, "lib/app/__init__.py")
