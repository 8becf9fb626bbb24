"""Writes the setup that makes `.venv` and installs a Python project with its needs."""

import re
import shlex

from gridstation.toolchains.project import dig, string, strings, table
from gridstation.toolchains.python import poetry
from gridstation.toolchains.python.declared import MAIN, Declared
from gridstation.toolchains.python.requirements import Requirement, RequirementKind, name_of, normalized
from gridstation.toolchains.shell import Command, chain

# Naming the environment keeps these from any other that the user has active or configured.
_PIP = ("uv", "pip", "install", "--python", ".venv")
_IN_VENV = 'VIRTUAL_ENV="$PWD/.venv"'
_DOCUMENTATION = (Requirement("poetry", "doc"), Requirement("poetry", "docs"))


def setup(declared: Declared, needs: list[Requirement]) -> str:
    """Return the setup command, which uses the project's lock file if it has one.

    uv reads neither the lock files nor the private sources of poetry and pdm, so for those the setup runs that tool.
    """
    has = declared.project.has
    if has("uv.lock") and declared.pyproject:
        locked = [need for need in needs if need.kind in ("extra", "group", "uv")]
        start = _uv_sync(declared, locked)
    elif (has("poetry.lock") and declared.pyproject) or dig(declared.tool, "poetry", "source"):
        locked = [need for need in needs if need.kind in ("extra", "group", "poetry")]
        start = chain(_venv(declared), _poetry_install(declared, locked))
    elif (has("pdm.lock") and declared.pyproject) or dig(declared.tool, "pdm", "source"):
        locked = _locked_by_pdm(declared, needs)
        start = chain(_venv(declared), _pdm_install(declared, locked))
    else:
        return chain(
            _venv(declared), _pip_install([*_project_arguments(declared, needs), *_arguments(declared, needs)])
        )
    return chain(start, _beyond_lock(declared, needs, locked))


def _venv(declared: Declared) -> str:
    """Return the command that makes `.venv`. uv reads `requires-python` by itself, but not poetry's form of it."""
    command = ["uv", "venv", "--allow-existing"]
    python = string(declared.tool, "poetry", "dependencies", "python")
    wanted = "" if "|" in python else poetry.specifier(python)
    if wanted:
        command += ["--python", wanted]
    return shlex.join(command)


def _uv_sync(declared: Declared, needs: list[Requirement]) -> str:
    groups = _names(needs, "group", "uv")
    if dig(declared.tool, "uv", "default-groups") is None:
        groups = [name for name in groups if name != "dev"]
    members = ["--all-packages"] if table(declared.tool, "uv", "workspace") else []
    options = [*members, *_each("--extra", _names(needs, "extra")), *_each("--group", groups)]
    return shlex.join(["uv", "sync", "--frozen", *options])


def _poetry_install(declared: Declared, needs: list[Requirement]) -> str:
    command = [
        *("uvx", "poetry", "install", "--no-interaction"),
        *_each("--with", _names(needs, "poetry", "group")),
        *_each("--without", _names([need for need in declared.lists if need in _DOCUMENTATION], "poetry")),
        *_each("--extras", _names(needs, "extra")),
    ]
    if not declared.is_package:
        command.append("--no-root")
    return f"{_IN_VENV} {shlex.join(command)}"


def _locked_by_pdm(declared: Declared, needs: list[Requirement]) -> list[Requirement]:
    """Return the groups that are in pdm's lock file, since it refuses others. An old lock lists none and has all."""
    listed = re.search(r"(?m)^groups = \[(.*)\]", declared.project.text("pdm.lock").partition("[[package]]")[0])
    groups = [need for need in needs if need.kind in ("extra", "group", "pdm")]
    return [need for need in groups if not listed or f'"{need.name}"' in normalized(listed[1])]


def _pdm_install(declared: Declared, groups: list[Requirement]) -> str:
    """Return pdm's install command. The extra `locked` pins its dependencies, whose newest versions can break it."""
    verb = ["sync"] if declared.project.has("pdm.lock") else ["install", "--frozen-lockfile"]
    command = ["uvx", "pdm[locked]", *verb, *_each("--group", _names(groups, "extra", "group", "pdm"))]
    return f"{_IN_VENV} PDM_IGNORE_SAVED_PYTHON=1 {shlex.join(command)}"


def _beyond_lock(declared: Declared, needs: list[Requirement], locked: list[Requirement]) -> str:
    """Return the command that installs what the lock file does not cover, and leaves the locked versions alone."""
    present = declared.packages([MAIN, *locked])
    rest = [need for need in needs if need not in locked]
    rest = [need for need in rest if need.kind != "package" or name_of(need.name) not in present]
    for_extras = _project_arguments(declared, rest) if _names(rest, "extra") else []
    return _pip_install([*for_extras, *_arguments(declared, rest)])


def _project_arguments(declared: Declared, needs: list[Requirement]) -> Command:
    """Return the arguments that install the project, or its dependencies alone if it is no package."""
    extras = _names(needs, "extra")
    members = [f"./{path.removesuffix('/pyproject.toml')}" for path in _members(declared)]
    if declared.is_package:
        return _each("-e", [f".[{','.join(extras)}]" if extras else ".", *members])
    if "project" in declared.pyproject and (extras or table(declared.pyproject, "project").get("dependencies")):
        return ["-r", "pyproject.toml", *_each("--extra", extras), *_each("-e", members)]
    lists = [MAIN, *(Requirement("extra", name) for name in extras)]
    dependencies = [item for need in lists for item in declared.contents(need)]
    return [*_arguments(declared, dependencies), *_each("-e", members)]


def _members(declared: Declared) -> list[str]:
    """List the pyproject.toml of each member of a uv workspace."""
    workspace = table(declared.tool, "uv", "workspace")

    def matched(key: str) -> list[str]:
        return [
            path
            for pattern in strings(workspace, key)
            for path in declared.project.matching(f"{pattern}/pyproject.toml")
            if path.count("/") == pattern.count("/") + 1
        ]

    excluded = matched("exclude")
    return [path for path in matched("members") if path not in excluded]


def _arguments(declared: Declared, needs: list[Requirement]) -> Command:
    """Return the arguments of `uv pip install` for these needs.

    A group or a file that uv can read is passed by name, so that setup follows later edits. Other lists are written
    out.
    """
    written_out = [need for need in needs if need.kind in ("poetry", "pdm", "uv", "list")]
    needs = [*needs, *(item for need in written_out for item in declared.contents(need))]
    return [
        *_each("--group", _names(needs, "group")),
        *_each("-r", _names(needs, "file")),
        *_each("-e", _names(needs, "folder")),
        *_names(needs, "package"),
    ]


def _pip_install(arguments: Command) -> str:
    return shlex.join([*_PIP, *arguments]) if arguments else ""


def _names(needs: list[Requirement], *kinds: RequirementKind) -> list[str]:
    return list(dict.fromkeys(need.name for need in needs if need.kind in kinds))


def _each(option: str, values: list[str]) -> Command:
    """Repeat the option before each value."""
    return [word for value in values for word in (option, value)]
