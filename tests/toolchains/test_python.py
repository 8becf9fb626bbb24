"""What a Python project of each kind is installed and tested with."""

import pytest

from gridstation.toolchains.python import poetry

VENV = "uv venv --allow-existing"
PIP = "uv pip install --python .venv"
TESTS = {"tests/test_a.py": "def test_a(): pass\n"}
UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\n'
EXTRAS = PACKAGE + '[project.optional-dependencies]\ndocs = ["sphinx"]\nfast = ["numpy"]\n'
GROUPS = PACKAGE + '[dependency-groups]\nlint = ["ruff"]\nchecks = ["pytest"]\n'
POETRY = '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\nsix = "^1.16"\n'
POETRY_TESTS = '[tool.poetry.group.test.dependencies]\npytest = "^8.1"\n'
MODULE = {"app/__init__.py": ""}


def workflow(*steps):
    return {".github/workflows/ci.yml": "jobs:\n  test:\n    steps:\n" + "".join(f"    - {one}\n" for one in steps)}


INSTALLS = {
    "nothing declared": ({"pyproject.toml": PACKAGE}, "-e . pytest"),
    "extra": ({"pyproject.toml": EXTRAS + 'tests = ["pytest"]\ndev = ["pytest", "ruff"]'}, "-e '.[tests]'"),
    "dev extra": ({"pyproject.toml": EXTRAS + 'dev = ["pytest>=8"]'}, "-e '.[dev]'"),
    "extra of extras": ({"pyproject.toml": EXTRAS + 'test = ["app[x]"]\nx = ["pytest"]'}, "-e '.[test]'"),
    "group": ({"pyproject.toml": GROUPS + 'test = [{include-group = "checks"}]'}, "-e . --group test"),
    "group of any name": ({"pyproject.toml": GROUPS}, "-e . --group checks"),
    "extra that tests import": (
        {"pyproject.toml": EXTRAS, "tests/test_b.py": "import numpy\nimport stranger\ntry:\n    import sphinx\n"},
        "-e '.[fast]' pytest",
    ),
    "plugins that settings use": (
        {"pyproject.toml": PACKAGE + '[tool.pytest.ini_options]\naddopts = ["--cov", "-n", "auto"]'},
        "-e . pytest pytest-cov pytest-xdist",
    ),
    "requirements folder": (
        {"setup.py": "setup()", "requirements/test.txt": "-r base.txt", "requirements/base.txt": "pytest # why"},
        "-e . -r requirements/test.txt",
    ),
    "setup.py": ({"setup.py": "T = ['pytest']\nE = {'testing': T}\nsetup(extras_require=E)"}, "-e '.[testing]'"),
    "tests_require": ({"setup.py": "setup(tests_require=['mock', 'pytest<9'])"}, "-e . mock 'pytest<9'"),
    "setup.cfg": ({"setup.py": "setup()", "setup.cfg": "[options.extras_require]\ntest =\n  pytest"}, "-e '.[test]'"),
    "no package": (
        {"requirements.txt": "six", "requirements-dev.txt": "pytest", "docs/requirements.txt": "sphinx"},
        "-r requirements.txt -r requirements-dev.txt",
    ),
    "application": ({"pyproject.toml": '[project]\nname = "app"\ndependencies = ["six"]'}, "-r pyproject.toml pytest"),
    "only tool settings": ({"pyproject.toml": "[tool.ruff]"}, "pytest"),
    "uv workspace": (
        {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]', "libs/a/pyproject.toml": PACKAGE},
        "-e ./libs/a pytest",
    ),
    "tox.ini": (
        {
            "pyproject.toml": EXTRAS,
            "more.txt": "",
            "tox.ini": "[tox]\nenvlist = lint, py3{9-30}-{new,other}\n[base]\ndeps = pytest\n[testenv]\nextras = fast\n"
            "deps =\n {[base]deps}\n -r{toxinidir}/more.txt\n new: six>1\n other,py27: mock\n !new: nose\n"
            "commands = pytest {posargs}",
        },
        "-e '.[fast]' -r more.txt pytest 'six>1'",
    ),
    "tox.toml": (
        {"pyproject.toml": GROUPS, "tox.toml": '[env_run_base]\ndependency_groups = ["lint"]\ncommands = [["pytest"]]'},
        "-e . --group lint --group checks",
    ),
    "nox": (
        {
            "pyproject.toml": EXTRAS,
            "noxfile.py": "MORE = ['mock']\ndef docs(s): s.install('.[docs]')\n"
            "def tests(s):\n s.install('-e', '.[fast]', *MORE, f'django=={v}')\n s.run('pytest', *s.posargs)",
        },
        "-e '.[fast]' mock pytest",
    ),
    "hatch": (
        {"pyproject.toml": EXTRAS + '[tool.hatch.envs.test]\nfeatures = ["fast"]\ndependencies = ["pytest", "mock"]'},
        "-e '.[fast]' pytest mock",
    ),
    "pdm": ({"pyproject.toml": PACKAGE + '[tool.pdm.dev-dependencies]\ntest = ["pytest>=7"]'}, "-e . 'pytest>=7'"),
    "poetry": ({"pyproject.toml": POETRY + POETRY_TESTS, **MODULE}, "-e . 'pytest>=8.1,<9'"),
    "old poetry, no package": (
        {"pyproject.toml": POETRY + '[tool.poetry.dev-dependencies]\npytest = "*"'},
        "'six>=1.16,<2' pytest",
    ),
    "CI": (
        {"pyproject.toml": EXTRAS}
        | workflow(
            "run: |\n        python -m pip install -U pip coveralls\n        pip install -e .[fast] \\\n          mock",
            "run: pip install django==${{ matrix.django }}",
            "if: runner.os == 'Windows'\n      run: pip install pywin32",
            "run: pytest",
        ),
        "-e '.[fast]' mock pytest",
    ),
}


@pytest.mark.parametrize(("files", "arguments"), INSTALLS.values(), ids=INSTALLS)
def test_setup_installs_what_the_tests_need(found, files, arguments):
    commands = found(TESTS | files)
    assert (commands.setup, commands.plan) == (f"{VENV} && {PIP} {arguments}", "pytest -q")


IN_VENV = f'{VENV} && VIRTUAL_ENV="$PWD/.venv"'
LOCKED = {
    "uv": ({"uv.lock": "", "pyproject.toml": GROUPS}, "uv sync --frozen --group checks"),
    "uv without pytest": ({"uv.lock": "", "pyproject.toml": PACKAGE}, f"uv sync --frozen && {PIP} pytest"),
    "uv workspace": (
        {"uv.lock": "", "pyproject.toml": '[tool.uv.workspace]\nmembers = []\n[dependency-groups]\ndev = ["pytest"]'},
        "uv sync --frozen --all-packages",
    ),
    "poetry": (
        {"poetry.lock": "", "pyproject.toml": POETRY + POETRY_TESTS},
        f"{IN_VENV} uvx poetry install --no-interaction --with test --no-root",
    ),
    "pdm": (
        {"pdm.lock": '[metadata]\ngroups = ["default", "checks"]', "pyproject.toml": GROUPS},
        f"{IN_VENV} PDM_IGNORE_SAVED_PYTHON=1 uvx 'pdm[locked]' sync --group checks",
    ),
    "poetry's private source": (
        {"pyproject.toml": POETRY + POETRY_TESTS + '[tool.poetry.group.docs]\n[[tool.poetry.source]]\nname = "own"'},
        f"{IN_VENV} uvx poetry install --no-interaction --with test --without docs --no-root",
    ),
    "pdm, group not locked": (
        {"pdm.lock": '[metadata]\ngroups = ["default"]', "pyproject.toml": GROUPS},
        f"{IN_VENV} PDM_IGNORE_SAVED_PYTHON=1 uvx 'pdm[locked]' sync && {PIP} --group checks",
    ),
}


@pytest.mark.parametrize(("files", "setup"), LOCKED.values(), ids=LOCKED)
def test_a_lock_file_is_obeyed(found, files, setup):
    assert found(TESTS | files).setup == setup


def tox(command, more=""):
    return TESTS | {"tox.ini": f"[testenv]\ncommands = {command}\n{more}"}


def makefile(text):
    return TESTS | {"pyproject.toml": GROUPS, "Makefile": text}


PLANS = {
    "reports are dropped": (tox("pytest --cov tests --junitxml=a.xml -m 'not slow'"), "pytest -q -m 'not slow'"),
    "coverage": (tox("coverage run -m pytest {posargs:tests}"), "python -m pytest -q tests"),
    "own script": (tox("{envpython} runtests.py {posargs}") | {"runtests.py": ""}, "python runtests.py"),
    "another folder": (tox("python -m unittest", "changedir = tests"), "pytest -q"),
    "redirection": (tox("python -m unittest -v > log"), "python -m unittest -v"),
    "variables": (tox("pytest", "setenv =\n TZ = UTC\n OTHER = 1"), "TZ=UTC pytest -q"),
    "CI": (TESTS | workflow("run: uv run --with pytest pytest tests && codecov"), "pytest -q tests"),
    "CI expression": (TESTS | workflow("run: pytest -m ${{ matrix.mark }} --snapshot-update"), "pytest -q"),
    "GitLab": (TESTS | {".gitlab-ci.yml": "test:\n  script:\n  - pytest tests\n"}, "pytest -q tests"),
    "unittest package": ({"tests/__init__.py": "", "tests/test_a.py": UNITTEST}, "python -m unittest"),
    "unittest folder": ({"tests/test_a.py": UNITTEST}, "python -m unittest discover -s tests"),
    "unittest would miss some": (TESTS | {"tests/test_b.py": UNITTEST}, "pytest -q"),
    "Django": ({"manage.py": "", "shop/tests.py": ""}, "python manage.py test"),
    "a name that pytest passes over": ({"tests.py": "def test_a(): pass"}, "pytest -q tests.py"),
    "examples": (TESTS | {"examples/test_b.py": ""}, "pytest -q tests"),
    "no tests": ({"pyproject.toml": PACKAGE, **MODULE}, ""),
    "make": (makefile("PYTHON ?= python3\ntest:\n\t@$(PYTHON) -m pytest"), "make test"),
    "make with tox": (makefile("test:\n\ttox"), "pytest -q"),
    "make with poetry": (makefile("RUN := poetry run\ntest:\n\t$(RUN) pytest tests"), "pytest -q tests"),
    "make with its own environment": (makefile("test:\n\tenv/bin/pytest"), "pytest -q"),
    "make that formats": (makefile("test: tidy\n\tpytest\ntidy:\n\truff format ."), "pytest -q"),
    "make with an undeclared tool": (makefile("test:\n\tflake8\n\tpytest"), "pytest -q"),
}


@pytest.mark.parametrize(("files", "plan"), PLANS.values(), ids=PLANS)
def test_the_plan_runs_the_tests_once(found, files, plan):
    assert found(files).plan == plan


def test_make_gets_the_tools_that_it_calls(found):
    commands = found(makefile("test:\n\tuv pip install -e .\n\truff check .\n\tpytest"))
    assert (commands.plan, commands.setup) == ("make test", f"{VENV} && {PIP} -e . --group checks --group lint")


def test_a_project_that_needs_only_unittest_gets_an_empty_environment_and_its_code_on_the_path(found):
    commands = found({"test_a.py": UNITTEST, "src/app.py": ""})
    assert (commands.setup, commands.python_path) == (VENV, "src")


def test_poetrys_python_is_asked_for(found):
    commands = found(TESTS | MODULE | {"pyproject.toml": POETRY + 'python = "^3.9"'})
    assert commands.setup.startswith(f"{VENV} --python '>=3.9,<4' && ") and not commands.python_path


@pytest.mark.parametrize(
    ("value", "requirement"),
    [
        ("^0.2.3", "a>=0.2.3,<0.3"),
        ("~1.2.3", "a>=1.2.3,<1.3"),
        ("1.2.*", "a==1.2.*"),
        (">= 1, <3", "a>=1,<3"),
        ("^1 || ^2", "a>=2,<3"),
        ({"version": "*", "extras": ["b"], "python": "<3.11"}, 'a[b] ; python_version < "3.11"'),
        ({"path": "../a"}, "-e ../a"),
    ],
)
def test_poetrys_constraints_are_translated(value, requirement):
    assert poetry.requirements({"a": value}) == [requirement]
