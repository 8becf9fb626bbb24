"""Reads requirements, and the commands that install them."""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.shell import Command, is_literal

RequirementKind = Literal["extra", "group", "file", "folder", "package", "poetry", "pdm", "uv", "list"]
ALL = "*"

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[([\w ,.-]*)\])? *(?:[<>=!~(;@].*)?", re.A)
_FOLDER = re.compile(r"(\.[\w./-]*|[\w-]+/[\w./-]*)(?:\[([\w ,.-]*)\])?")
_INSTALLS = re.compile(r"(uv )?pip3? install |uv (sync|run) |(poetry|pdm) (install|sync) ")
_OPTION_KINDS: dict[str, tuple[RequirementKind, ...]] = {
    **dict.fromkeys(("-r", "--requirement", "--requirements"), ("file",)),
    **dict.fromkeys(("--extra", "--extras", "-E"), ("extra",)),
    **dict.fromkeys(("--group", "--only-group", "--only"), ("group", "poetry", "pdm")),
    **dict.fromkeys(("-G", "-dG"), ("group", "pdm", "extra")),
    "--with": ("group", "poetry"),
}
# Options whose value is no package.
_OPTION_WITH_VALUE = re.compile(
    r"-[cifpPtC]|--(constraint|python|(extra-)?index.*|find-links|(no|only)-binary|upgrade-\w+|resol.*)"
)


class Requirement(NamedTuple):
    """One thing to install. `poetry`, `pdm` and `uv` are those tools' own groups, and a `list` is any other list."""

    kind: RequirementKind
    name: str


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(requirement: str) -> str:
    """Return the package's normalized name, or "" if this is no plain requirement."""
    found = _REQUIREMENT.fullmatch(requirement)
    return normalized(found[1]) if found and is_literal(requirement) else ""


def extras_of(requirement: str) -> list[str]:
    found = _REQUIREMENT.fullmatch(requirement) or _FOLDER.fullmatch(requirement)
    return re.findall(r"[\w.-]+", found[2] or "") if found else []


def lines_of(text: str) -> list[str]:
    """List the lines of a requirements file, without comments and hashes."""
    lines = (re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line]


def as_words(requirements: Iterable[str]) -> Command:
    """Turn the lines of a requirements file into the arguments of `pip install`."""
    return [word for line in requirements for word in (line.split(None, 1) if line.startswith("-") else [line])]


def install_command(requirements: Iterable[str], extras: list[str], groups: list[str]) -> Command:
    """Return the `pip install` that stands for what a tool such as tox or hatch puts in an environment."""
    options = [f"--extra={name}" for name in extras] + [f"--group={name}" for name in groups]
    return ["pip", "install", *options, *as_words(requirements)]


def installed_by(project: ProjectFiles, command: Command) -> list[Requirement]:
    """List what a command of pip, uv, poetry or pdm asks for, whether or not the project declares it."""
    if command[0].startswith(("python", "$")) and command[1:2] == ["-m"]:
        command = command[2:]
    found = _INSTALLS.match(" ".join(command) + " ")
    if not found:
        return []
    arguments = command[len(found[0].split()) :]
    if "pip" in found[0]:
        return needs_in(project, arguments)
    needs = [need for need in needs_in(project, arguments) if need.kind not in ("package", "folder")]
    if {"--no-dev", "--no-default-groups", "--only-group", "--only", "--prod"} & set(arguments):
        return needs
    return needs + [Requirement(kind, "dev") for kind in ("group", "uv", "poetry", "pdm")]


def needs_in(project: ProjectFiles, arguments: Command, folder: str = "") -> list[Requirement]:
    """Read the arguments of an installer. A requirements file that they name is looked for from `folder`."""
    needs: list[Requirement] = []
    words = iter(word for argument in arguments for word in _option_and_value(argument))
    for word in words:
        if word in _OPTION_KINDS:
            value = next(words, "")
            if _OPTION_KINDS[word] == ("file",):
                needs.append(Requirement("file", posixpath.normpath(posixpath.join(folder, value))))
            else:
                names = [normalized(name) for name in re.split("[ ,]", value.replace(":all", ALL))]
                needs += [Requirement(kind, name) for kind in _OPTION_KINDS[word] for name in names]
        elif word == "--all-extras":
            needs.append(Requirement("extra", ALL))
        elif _OPTION_WITH_VALUE.fullmatch(word):
            next(words, "")
        elif found := _FOLDER.fullmatch(word):
            path = posixpath.normpath(found[1])
            if path == ".":
                needs += [Requirement("extra", normalized(name)) for name in extras_of(word)]
            elif path.startswith("../") or project.has(f"{path}/pyproject.toml", f"{path}/setup.py"):
                needs.append(Requirement("folder", word))
        elif name_of(word) and not word.endswith((".whl", ".gz", ".txt")):
            needs.append(Requirement("package", word))
    return needs


def _option_and_value(argument: str) -> list[str]:
    found = re.fullmatch(r"(--[\w-]+)=(.*)|(-[rce])(.+)", argument)
    return [part for part in found.groups() if part is not None] if found else [argument]
