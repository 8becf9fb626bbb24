"""Finds the setup and plan of a Python project."""

import posixpath
import re
import shlex
from itertools import takewhile

from gridstation.toolchains import ci, make
from gridstation.toolchains.project import Commands, ProjectFiles
from gridstation.toolchains.python import install, nox, runner, tasks, tox
from gridstation.toolchains.python.declared import Declared
from gridstation.toolchains.python.needs import usual_needs, with_missing_needs
from gridstation.toolchains.python.requirements import Requirement, installed_by
from gridstation.toolchains.shell import Command, is_literal, is_safe

HINTS = (tox.jobs, nox.jobs, tasks.hatch_jobs, ci.jobs, tasks.task_jobs)
"""Where a project says how it runs its tests, the most trusted first. Each yields jobs, as lists of commands."""

_TOOLS = frozenset(("pytest", "coverage", "ruff", "flake8", "mypy", "pyright", "pylint", "black", "isort", "pyflakes"))
# A Makefile that makes or names an environment of its own would not test in the worktree's.
_OTHER_ENVIRONMENT = (
    r"(\S*python\S* -m )?(tox|nox|poetry|pdm|hatch|pipenv|pip3?|venv|virtualenv|conda|docker\S*|nose\w*) ",
    r"uvx? (?!pip install)",
    r"(\S*python\S* )?\S*setup\.py ",
    r"python(2|3\.)",
    r"(?!(\./)?\.venv/)\S*/bin/(python|pytest)",
    r"(\.|source) (?!(\./)?\.venv/)",
)
_RUNS_TESTS = re.compile(
    r"(\S+ run |(ba)?sh )?((make|just|poe|pdm|task|invoke) (run )?(test|cov)|\S*/(run[-_]?)?tests?(\.sh)?( |$))"
)
_KEPT_VARIABLES = ("DJANGO_SETTINGS_MODULE=", "TZ=", "PYTHONPATH=")


def find(project: ProjectFiles) -> Commands:
    declared = Declared(project)
    hinted, plan, variables = _hints(declared)
    recipe = make.recipe(project, "test")
    declares_pytest = "pytest" in declared.packages([*hinted, *declared.lists])
    plan = plan or _first_plan(project, recipe or []) or runner.usual_plan(project, declares_pytest)
    if not plan and (recipe is None or not declared.name):
        return Commands()
    tools = _tools_of(recipe or [])
    uses_make = recipe is not None and _can_use_make(declared, recipe, tools)
    make_words = [word for command in recipe or [] for word in command] if uses_make else []
    needs = with_missing_needs(
        declared, usual_needs(declared, hinted), [*plan, *make_words], tools if uses_make else set()
    )
    own_plan = " ".join([*variables, shlex.join(plan)]) if plan else ""
    python_path = "" if declared.is_package else _import_root(project)
    return Commands("make test" if uses_make else own_plan, install.setup(declared, needs), python_path)


def _import_root(project: ProjectFiles) -> str:
    """Return the folder to put on PYTHONPATH for a project that cannot be installed."""
    return "src" if project.matching("src/*.py") and "src" not in runner.imports(project) else "."


def _hints(declared: Declared) -> tuple[list[Requirement], Command, list[str]]:
    """Return what the first job that tests installs, and the first test command with its variables."""
    project = declared.project
    needs: list[Requirement] = []
    plan: Command = []
    variables: list[str] = []
    for job in (job for read in HINTS for job in read(project)):
        own_plan = _first_plan(project, job)
        if any(runner.as_plan(project, command) or _RUNS_TESTS.match(" ".join(command)) for command in job):
            needs = needs or declared.known(need for command in job for need in installed_by(project, command))
        if own_plan and not plan:
            plan = own_plan
            variables = _variables(job)
        if needs and plan:
            break
    return needs, plan, variables


def _first_plan(project: ProjectFiles, commands: list[Command]) -> Command:
    """Return the first command that runs tests from the top of the repository."""
    at_top = takewhile(lambda command: command[0] != "cd" or command[1:] == ["."], commands)
    plans = (runner.as_plan(project, command) for command in at_top)
    return next((plan for plan in plans if plan and is_safe([plan])), [])


def _variables(job: list[Command]) -> list[str]:
    """Return the assignments that the job exports and the plan should keep."""
    words = [word for command in job if command[0] == "export" for word in command if word.startswith(_KEPT_VARIABLES)]
    return [word for word in words if is_literal(word) and shlex.quote(word) == word and not word.endswith("=")]


def _tools_of(recipe: list[Command]) -> set[str]:
    programs = {posixpath.basename(command[0]) for command in recipe}
    modules = {command[at + 1] for command in recipe for at, word in enumerate(command[:-1]) if word == "-m"}
    return (programs | modules) & _TOOLS


def _can_use_make(declared: Declared, recipe: list[Command], tools: set[str]) -> bool:
    """Say whether `make test` can run in the worktree's environment, with tools that the project declares."""
    lines = [" ".join(command) + " " for command in recipe]
    if not is_safe(recipe) or any(re.match(pattern, line) for pattern in _OTHER_ENVIRONMENT for line in lines):
        return False
    return tools <= {"pytest", "coverage"} | declared.packages(declared.lists)
