"""Reads a failure for signs that the set-up is at fault, and names the setting that would fix it."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct

from gridstation.base.text import listed, one_line
from gridstation.runtime.local import inherited_variables
from gridstation.steps.plans.crashes import crashed_package
from gridstation.steps.plans.ignored import ignored_in
from gridstation.steps.plans.model import LikelyCause, ScriptResult
from gridstation.steps.plans.setup_record import PACKAGE_FOLDERS
from gridstation.steps.project import Project

NOT_FOUND_EXIT = 127
_PROGRAM = re.compile(
    r"(?m)(?:sh|\d|pyenv): ([^\s:]+): (?:command )?not found$|^make\S*: ([^\s:]+): (?:No such file|Command not found)"
    r"|\benv: \W?([\w.+-]+)\W?: No such file|\.sh: line \d+: ([^\s:]+): No such file|Failed to spawn: `([^`]+)`"
    r"|^Executable `([^`]+)` not found"
)
_PACKAGE = re.compile(r"No module named '?([\w.-]+)|Cannot find (?:module|package) '([^'./][^']*)'")
_VARIABLE = re.compile(r"KeyError: '([A-Z]\w+)'|\b([A-Z][A-Z0-9_]{2,})\W{0,2} (?:is not set|not set|unbound variable)")
_MISSING = re.compile(r"(?i)no such file|\bENOENT|not found|cannot (?:find|open)|no module named|not exist|missing")
_NO_NETWORK = re.compile(
    r"(?i)could not resolve host|name resolution|dns error|network is unreachable|\bENOTFOUND|EAI_AGAIN|no such host"
    r"|name or service not known|unknown ?host|unable to access 'http|failed to (?:fetch|download)"
    r"|connection refused|ECONNREFUSED"
)
_READ_ONLY = re.compile(r"(?im)^.*(?:read-only file system|\bEROFS\b).*$")
_NOTHING_TO_RUN = re.compile(
    r"(?im)^.*(?:No rule to make target .test|Missing script|no tests ran|no test specified).*$"
)
_OTHER_VERSION = re.compile(
    r"(?m)^.*(?:CMake [\d.]+ or higher is required|requires rustc [\d.]+|requires go >= [\d.]+"
    r"|Unsupported class file major version|release version \d+ not supported|invalid (?:source|target) release"
    r"|requires pytest-[\d.]+, actual|ERR_PNPM_UNSUPPORTED_ENGINE|The engine \"node\" is incompatible).*$"
)
_TOO_OLD_FOR_NODE = re.compile(r"primordials is not defined|localStorage is not available for opaque origins")
_UNKNOWN_TO_PYTEST = re.compile(
    r"(?m)^(?:pytest|py\.test|__main__\.py|.* -m pytest): error: unrecognized arguments: (\S+)"
    r"|^ERROR: Missing required plugins: (.+)"
)


class FailedRun(Struct, frozen=True):
    project: Project
    script: str
    result: ScriptResult
    checkout: Path | None
    """None if it ran on a worker."""
    worker: str = ""

    @property
    def where_to_set(self) -> str:
        return f"under [substations.{self.project.name}] in grid.toml"

    @property
    def ran_tests(self) -> bool:
        """Whether it reports any test. If so its tools work, and an error of theirs is one that a test printed."""
        return bool(self.result.tally.ran or self.result.tally.failed)


def likely_cause(failure: FailedRun) -> LikelyCause | None:
    """Return the first cause that is sure, else the first that is possible, else None."""
    causes = list(filter(None, (detect(failure) for detect in _DETECTORS)))
    sure = [cause for cause in causes if cause.sure]
    return next(iter(sure or causes), None)


def missing_program(project: Project, program: str, worker: str = "", *, sure: bool = True) -> LikelyCause:
    path = f"the PATH of {worker}" if worker else "the station's PATH"
    who = "worker" if worker else "station"
    return LikelyCause(
        f"It needs {program}, which is not on {path}.",
        f"Have `setup` install it, under [substations.{project.name}] in grid.toml: your own Python environment is "
        f"never used. Or install it, or start the {who} from a shell that has it.",
        sure,
        program,
    )


def _timeout(failure: FailedRun) -> LikelyCause | None:
    if failure.result.ending != "timeout":
        return None
    setting = "setup_timeout" if failure.result.in_setup else "validation_timeout"
    return LikelyCause(
        "It needs more time, or it waits for something.", f"Raise `{setting}` {failure.where_to_set}.", sure=False
    )


def _ignored_file(failure: FailedRun) -> LikelyCause | None:
    """Detect an ignored file that only the user's checkout has, and that the script names or complains of."""
    if failure.checkout is None or failure.result.ending != "failed":
        return None
    root, checkout = failure.project.repository.root, failure.checkout
    complaints = "\n".join(filter(_MISSING.search, failure.result.output.splitlines()))
    lacking = [
        path
        for path in ignored_in(root)
        if not (PACKAGE_FOLDERS.search(f"{path}/") or os.path.lexists(checkout / path))
    ]
    missed = [path for path in lacking if _mentions(complaints, path, is_folder=(root / path).is_dir())]
    # A script may as well name a file in order to write it.
    needed = missed or [path for path in lacking if (root / path).is_file() and _mentions(failure.script, path)]
    if not needed:
        return None
    return LikelyCause(
        f"It needs {one_line(listed(needed))}, which git ignores, so a clean checkout lacks it.",
        f'Have `setup` make it, or set copy = ["{one_line(needed[0])}"] {failure.where_to_set}.',
        sure=bool(missed),
    )


def _mentions(text: str, path: str, *, is_folder: bool = False) -> bool:
    name = PurePosixPath(path)
    # A folder's name alone, such as build, is too common a word.
    forms = [rf"{re.escape(path)}/"] if is_folder else [rf"{re.escape(name.name)}(?![\w-]|\.\w)"]
    if name.suffix == ".py":
        forms.append(rf"(?:No module named '[\w.]*?){re.escape(name.stem)}'")
    return any(re.search(rf"(?<![\w.-]){form}", text) for form in forms)


def _program(failure: FailedRun) -> LikelyCause | None:
    if not (found := _PROGRAM.findall(failure.result.output)):
        return None
    program = one_line("".join(found[-1]), 80)
    could_not_start = failure.result.code == NOT_FOUND_EXIT or re.search(
        r"Error 127|Failed to spawn|Executable `", failure.result.output
    )
    if "/" not in program:
        return missing_program(failure.project, program, failure.worker, sure=bool(could_not_start))
    if not could_not_start:
        return None
    # It may be a file that a change has yet to add.
    return LikelyCause(
        f"It runs {program}, which is not there.", f"Have `setup` make it, {failure.where_to_set}.", sure=False
    )


def _outside_an_environment(failure: FailedRun) -> LikelyCause | None:
    if not re.search(r"Could not find an activated virtualenv|No virtual environment found", failure.result.output):
        return None
    return LikelyCause(
        "It installs packages outside an environment of its own, and yours is never written to.",
        f'Make one first, {failure.where_to_set}: setup = "uv venv && uv pip install -e ."',
    )


def _read_only(failure: FailedRun) -> LikelyCause | None:
    line = _READ_ONLY.search(failure.result.output)
    if failure.project.sandbox.missing or not line:
        return None
    problem = f"It writes where the sandbox does not let it: {one_line(line[0]).rstrip('.')}."
    return LikelyCause(problem, "Add that folder to `writable` under [sandbox] in grid.toml.")


def _network(failure: FailedRun) -> LikelyCause | None:
    if not _NO_NETWORK.search(failure.result.output):
        return None
    sandbox = failure.project.sandbox
    if not (failure.result.in_setup or sandbox.plan_network or sandbox.missing):
        return LikelyCause(
            "It needs the network.", "Have `setup` fetch what it needs, or turn on `plan_network` in grid.toml."
        )
    remedy = "Check that it is up. A registry's or a proxy's variables go in `inherit` under [station] in grid.toml."
    return LikelyCause("It could not reach a server.", remedy, sure=False, offline=True)


def _variable(failure: FailedRun) -> LikelyCause | None:
    given = inherited_variables(failure.project.sandbox.inherited(None)) | failure.project.config.env
    names = ("".join(found) for found in _VARIABLE.findall(failure.result.output))
    name = next((name for name in names if name in os.environ and name not in given), None)
    if not name:
        return None
    remedy = f'Pass it on with inherit = ["{name}"] under [station] in grid.toml.'
    return LikelyCause(f"It needs the variable {name}, which jobs do not inherit.", remedy)


def _package(failure: FailedRun) -> LikelyCause | None:
    if not (found := _PACKAGE.search(failure.result.output)):
        return None
    python_package, dot, _ = (found[1] or "").partition(".")
    name = one_line(found[2] or python_package, 80)
    root = failure.project.repository.root
    if dot and any((root / folder / name).is_dir() for folder in ("", "src")):
        return None  # The project's own package was found, and lacks a module.
    remedy = f"Have `setup` install it, {failure.where_to_set}: your own environment is never used."
    return LikelyCause(f"It imports {name}, which is not installed.", remedy, sure=name == "pytest", package=name)


def _nothing_to_run(failure: FailedRun) -> LikelyCause | None:
    line = _NOTHING_TO_RUN.search(failure.result.output)
    if not line or "INTERNALERROR>" in failure.result.output:  # pytest also says "no tests ran" after a crash.
        return None
    problem = f"It found no tests to run: {one_line(line[0].strip('= ')).rstrip('.')}."
    return LikelyCause(problem, f"Correct `validation_plan` {failure.where_to_set}.", sure=False)


def _other_version(failure: FailedRun) -> LikelyCause | None:
    line = _OTHER_VERSION.search(failure.result.output)
    if failure.ran_tests or not line:
        return None
    return LikelyCause(
        f"It needs another version of a tool: {one_line(line[0]).rstrip('.')}.",
        f"Have `setup` install that version, {failure.where_to_set}. Or install it, and put it first on PATH.",
    )


def _too_old_for_node(failure: FailedRun) -> LikelyCause | None:
    """Detect the errors of gulp 3 and of Jest before 23.5, whose frames do not tell where they are."""
    if failure.result.tally.ran or not (found := _TOO_OLD_FOR_NODE.search(failure.result.output)):
        return None
    return LikelyCause(
        f"One of its tools is too old for this Node: {found[0]}.",
        f"Have `setup` install a newer one, {failure.where_to_set}. Or put an older Node first on PATH.",
    )


def _pytest_plugin(failure: FailedRun) -> LikelyCause | None:
    found = _UNKNOWN_TO_PYTEST.search(failure.result.output)
    if failure.ran_tests or not found:
        return None
    return LikelyCause(
        f"pytest does not know {one_line(found[1] or found[2], 80)}, so one of its plugins is probably missing.",
        f"Have `setup` install it, or correct `validation_plan`, {failure.where_to_set}.",
        sure=bool(found[2]),  # The project's own conftest.py may define an option.
    )


def _crashed_tool(failure: FailedRun) -> LikelyCause | None:
    package = crashed_package(failure.result.output)
    if failure.ran_tests or failure.result.in_setup or not package:
        return None
    return LikelyCause(
        f"It crashed in the installed package {package}, before it reached the project's code.",
        "That package may be too old or too new for this Python or Node. "
        f"Have `setup` install versions that suit each other, {failure.where_to_set}.",
        # Hooks have no script here. They are handed the change's files, which may be what crashes one.
        sure=bool(failure.script),
    )


_DETECTORS: tuple[Callable[[FailedRun], LikelyCause | None], ...] = (
    _timeout,
    _ignored_file,
    _program,
    _outside_an_environment,
    _read_only,
    _network,
    _variable,
    _package,
    _nothing_to_run,
    _other_version,
    _too_old_for_node,
    _pytest_plugin,
    _crashed_tool,
)
