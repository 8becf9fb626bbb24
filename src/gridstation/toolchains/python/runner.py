"""Finds a Python project's tests, and the command that runs them once and writes no report."""

import posixpath
import re
from itertools import islice

from gridstation.toolchains.project import ProjectFiles, parse_ini, strings, table
from gridstation.toolchains.shell import Command, is_literal

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_tests?|tests?|conftest)\.py|(tests?|testing)/.*\.py")
_COLLECTED = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_NOT_THE_SUITE = re.compile(r"(examples?|docs?|bench\w*|scripts|tools|contrib|samples?|third_party)/")
_WRAPPER = re.compile(r"uv|poetry|pdm|hatch|pipenv|coverage|xvfb-run|python[\d.]*|\$.*")
_PYTEST_KEPT = frozenset(("-m", "-k", "-p", "-c", "--ignore", "--ignore-glob", "--deselect", "--import-mode", "--ds"))
_PYTEST_SWITCHES = frozenset(("--doctest-modules", "--pyargs"))
# Options that are dropped with the word after them, which could be taken for a path to test.
_PYTEST_DROPPED = re.compile(r"--cov(-config|-report)?|--rootdir|--junit-?xml|--basetemp|--log-file|-[onW]")
_MOST_FILES = 200


def test_files(project: ProjectFiles) -> list[str]:
    return [path for path in project.matching("*.py") if _TEST_FILE.fullmatch(path) and not _NOT_THE_SUITE.match(path)]


def imports(project: ProjectFiles) -> set[str]:
    """Return the top-level modules that the tests always import: those on a line that is not indented."""
    texts = map(project.text, islice(test_files(project), _MOST_FILES))
    return {name for text in texts for name in re.findall(r"(?m)^(?:from|import) +(\w+)", text)}


def pytest_settings(project: ProjectFiles) -> dict[str, str]:
    found = table(project.data("pyproject.toml"), "tool", "pytest")
    found = table(found, "ini_options") or found or table(project.data("pytest.toml"), "pytest")
    settings = {key: " ".join(strings(value)) for key, value in found.items()}
    for path, section in (("pytest.ini", "pytest"), ("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")):
        settings = parse_ini(project.text(path)).get(section, {}) | settings
    return settings


def as_plan(project: ProjectFiles, command: Command) -> Command:
    """Return the plain form of a command that runs tests, or an empty list for any other command."""
    words = [posixpath.basename(command[0]), *command[1:]]
    if "install" in words:
        return []
    # After a wrapper such as `uv run`, any word may be the test runner.
    candidates = words if _WRAPPER.fullmatch(words[0]) else words[:1]
    for at, word in enumerate(candidates):
        before = words[at - 1] if at else ""
        rest = words[at + 1 :]
        if word in ("pytest", "py.test") and before not in ("--with", "--group", "--extra", "add"):
            start = ["python", "-m", "pytest"] if before == "-m" else ["pytest"]
            return [*start, "-q", *_pytest_arguments(project, rest)]
        if not all(is_literal(argument) for argument in rest if not argument.startswith("$")):
            continue
        rest = [argument for argument in rest if is_literal(argument)]
        if word == "unittest" and before == "-m":
            return ["python", "-m", "unittest", *rest]
        script = posixpath.normpath(word)
        is_django = posixpath.basename(script) == "manage.py" and rest[:1] == ["test"]
        if project.has(script) and (is_django or re.fullmatch(r"(.*/)?(run_?)?tests?\.py", script)):
            return ["python", script, *rest]
    return []


def usual_plan(project: ProjectFiles, has_pytest: bool) -> Command:
    """Work out a test command from the test files. `has_pytest` says whether the project declares pytest."""
    files = test_files(project)
    settings = pytest_settings(project)
    collected = [path for path in files if _COLLECTED.fullmatch(path)]
    loose = [path for path in files if posixpath.basename(path).startswith("test")]
    is_configured = bool(settings) or project.has("pytest.ini") or bool(project.named("conftest.py"))
    if not (is_configured or has_pytest or "pytest" in imports(project)):
        if project.has("manage.py") and loose:
            return ["python", "manage.py", "test"]
        if plan := _unittest_plan(project, collected or loose):
            return plan
    if not (files or settings or project.has("pytest.ini")):
        return []
    if "testpaths" in settings or "python_files" in settings:
        return ["pytest", "-q"]
    if not collected:
        cases = [path for path in files if re.search(r"def test", project.text(path))]
        return ["pytest", "-q", *cases] if cases or is_configured else []
    # Name the suite's folders if pytest would also collect files outside it, such as examples.
    if any(_COLLECTED.fullmatch(path) and _NOT_THE_SUITE.match(path) for path in project.matching("*.py")):
        return ["pytest", "-q", *dict.fromkeys(path.partition("/")[0] for path in collected)]
    return ["pytest", "-q"]


def _unittest_plan(project: ProjectFiles, files: list[str]) -> Command:
    """Return unittest's command if its discovery would find every one of these tests."""
    texts = [project.text(path) for path in files[:_MOST_FILES]]
    if not any("unittest" in text and "TestCase" in text for text in texts):
        return []
    if any(re.search(r"(?m)^((async )?def test|class Test\w*(\(object\))?:)", text) for text in texts):
        return []
    if not all(posixpath.basename(path).startswith("test") for path in files):
        return []
    # Discovery goes down into packages only.
    starts = set()
    for folder in {posixpath.dirname(path) for path in files}:
        while folder and project.has(f"{folder}/__init__.py"):
            folder = posixpath.dirname(folder)
        starts.add(folder)
    if len(starts) > 1:
        return []
    if start := starts.pop():
        return ["python", "-m", "unittest", "discover", "-s", start]
    return ["python", "-m", "unittest"]


def _pytest_arguments(project: ProjectFiles, arguments: Command) -> Command:
    """Keep the arguments that choose the tests."""
    kept = []
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        option, equals, value = word.partition("=")
        if option in _PYTEST_KEPT or _PYTEST_DROPPED.fullmatch(option):
            if not equals and pending and not pending[0].startswith("-"):
                value = pending.pop(0)
            if option in _PYTEST_KEPT and is_literal(value):
                kept += [word] if equals else [option, value]
        elif word in _PYTEST_SWITCHES:
            kept.append(word)
        elif is_literal(word) and not word.startswith("-"):
            path = posixpath.normpath(word)
            if project.has(path) or project.has_folder(path) or "--pyargs" in kept:
                kept.append(path)
    return kept
