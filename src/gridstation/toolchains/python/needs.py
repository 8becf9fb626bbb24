"""Chooses what to install for the tests, among all that a Python project declares."""

import re
import sys

from gridstation.toolchains.python import runner
from gridstation.toolchains.python.declared import MAIN, Declared
from gridstation.toolchains.python.requirements import Requirement, name_of, normalized
from gridstation.toolchains.shell import Command

# What CI installs for its own sake.
_NOT_FOR_TESTS = re.compile(
    r"pip|wheel|uv|tox.*|nox.*|poetry.*|pdm|hatch|flit|pipenv|virtualenv|twine|build|(python-)?coveralls|codecov"
    r"|pre-commit|flake8.*|pylint|mypy|ruff|black|isort|pycodestyle|pytest-github-actions.*"
)
PLUGINS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"(^|\s)(-n ?(\d|auto|logical)|--numprocesses|--dist\b)",
    "pytest-timeout": r"--timeout\b|^timeout=",
    "pytest-asyncio": r"asyncio[_-]mode",
    "pytest-benchmark": r"--benchmark-",
    "pytest-django": r"(?i)django_settings_module|--ds\b",
}
"""Each plugin, with the pytest settings that cannot be used without it."""
_PACKAGE_OF_MODULE = {"yaml": "pyyaml", "attr": "attrs", "pil": "pillow", "bs4": "beautifulsoup4", "jwt": "pyjwt"}
_TEST_WORDS = frozenset(("test", "tests", "testing", "unit", "pytest"))
_DEVELOPMENT_WORDS = frozenset(("dev", "develop", "development", "devel", "ci"))
_SPECIAL_LIST = re.compile(r"min|old|low|docs?\b|lint|typ|mypy|bench|release")


def usual_needs(declared: Declared, hinted: list[Requirement]) -> list[Requirement]:
    """Return the hinted needs, and the lists that are named for tests if the hints name no list."""
    needs = [need for need in hinted if need.kind != "package" or not _NOT_FOR_TESTS.fullmatch(name_of(need.name))]
    named = [need for need in declared.lists if _words(need) and _words(need) <= _TEST_WORDS]
    names_a_list = any(need.kind != "package" for need in needs)
    # poetry and pdm install their own groups without being asked.
    needs += [need for need in named if not names_a_list or need.kind in ("poetry", "pdm")]
    # An application keeps its own dependencies in such a file.
    if not (declared.is_package or declared.lists[MAIN]):
        plain = [need for need in declared.lists if need.kind == "file" and _words(need) <= {"base", "common"}]
        needs = plain[:1] + needs
    return list(dict.fromkeys(needs))


def with_missing_needs(
    declared: Declared, needs: list[Requirement], plan: Command, tools: set[str]
) -> list[Requirement]:
    """Add what the plan runs, and what the tests import, where nothing chosen so far brings it.

    The runner and its plugins are added even if the project declares them nowhere. An import never is.
    """
    required = sorted(tools)
    if "pytest" in plan or "pytest" in tools:
        settings = [f"{key}={value}" for key, value in runner.pytest_settings(declared.project).items()]
        text = "\n".join([*settings, " ".join(plan)])
        required = ["pytest", *required, *(name for name, sign in PLUGINS.items() if re.search(sign, text, re.M))]
    modules = sorted(map(normalized, runner.imports(declared.project) - sys.stdlib_module_names))
    imported = [_PACKAGE_OF_MODULE.get(module, module) for module in modules]
    packages_of = {need: declared.packages([need]) for need in declared.lists if need != MAIN}
    present = declared.packages([MAIN, *needs])
    needs = list(needs)
    for name in [*required, *imported]:
        spellings = {name, f"python-{name}", f"py{name}"}
        if spellings & present:
            continue
        holders = [need for need, packages in packages_of.items() if spellings & packages]
        if name.startswith("pytest"):
            holders = [need for need in holders if not _SPECIAL_LIST.search(need.name)]
        if holders:
            best = min(holders, key=lambda need: (_rank(need), len(packages_of[need])))
            is_for_tests = name == "pytest" or name in tools or best.kind == "extra"
            added = [best] if is_for_tests else _take_from(declared, best, spellings)
        elif name in required:
            added = [Requirement("package", name)]
        else:
            continue
        needs += added
        present |= declared.packages(added)
    return needs


def _take_from(declared: Declared, holder: Requirement, names: set[str]) -> list[Requirement]:
    """Return the whole list, or only the wanted package if the list has a special purpose such as docs or lint."""
    if not _SPECIAL_LIST.search(holder.name):
        return [holder]
    return [need for need in declared.contents(holder) if need.kind == "package" and name_of(need.name) in names]


def _rank(need: Requirement) -> int:
    """Rank a list by how well its name suits tests. The lowest is the best."""
    if _SPECIAL_LIST.search(need.name):
        return 3
    if _words(need) & _TEST_WORDS:
        return 0
    if _words(need) & _DEVELOPMENT_WORDS:
        return 1
    return 2


def _words(need: Requirement) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", need.name.lower())) - {"requirements", "txt"}
