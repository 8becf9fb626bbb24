"""Reads tox's test environments, each as the commands that it would run."""

import re
import sys
from collections.abc import Iterator

from gridstation.toolchains.project import ProjectFiles, array, parse_ini, string, strings, table
from gridstation.toolchains.python.requirements import install_command, lines_of
from gridstation.toolchains.shell import UNKNOWN, Command, split

Sections = dict[str, dict[str, str]]

_TEST_ENVIRONMENT = re.compile(r"(unit-?)?tests?|unit|pytest|py3?\d*|py\d*\{.*")
_SPECIAL_FACTOR = re.compile(r"main|master|dev|min|low|old|pypy|lint|mypy|doc|typ|flake|upstream")
_SUBSTITUTIONS = (
    (r"\{(toxinidir|tox_root)\}", "."),
    (r"\{env_?python\}", "python"),
    (r"\{env_?bin_?dir\}(/|\{/\})|\{posargs\}|\[\]", ""),
    (r"\{/\}", "/"),
    (r"\{(?:posargs|env:\w+):([^{}]*)\}", r"\1"),
    (r"\{[^{}]*\}", UNKNOWN),
)
_MOST_EXPANSIONS = 1000
_MOST_NESTING = 3


def jobs(project: ProjectFiles) -> Iterator[list[Command]]:
    embedded = table(project.data("pyproject.toml"), "tool", "tox")
    for text in (project.text("tox.ini"), project.text("setup.cfg"), string(embedded, "legacy_tox_ini")):
        yield from _from_ini(parse_ini(text))
    for settings in (project.data("tox.toml"), embedded):
        base = table(settings, "env_run_base")
        named = [table(own) for name, own in table(settings, "env").items() if _TEST_ENVIRONMENT.fullmatch(name)]
        yield from (_from_toml(base | own) for own in [{}, *named])


def _from_ini(sections: Sections) -> Iterator[list[Command]]:
    top = sections.get("tox") or sections.get("tox:tox", {})
    factors = _usual_factors(top.get("env_list") or top.get("envlist", ""))
    named = [name for name in sections if name.startswith("testenv:") and _TEST_ENVIRONMENT.fullmatch(name[8:])]
    for name in ("testenv", *named):
        settings = sections.get("testenv", {}) | sections.get(name, {})
        values = {key.replace("_", ""): _lines(value, sections, factors) for key, value in settings.items()}
        extras = re.findall(r"[\w.-]+", " ".join(values.get("extras", [])))
        groups = re.findall(r"[\w.-]+", " ".join(values.get("dependencygroups", [])))
        commands = split("\n".join(line.removeprefix("-") for line in values.get("commands", [])))
        variables = [re.sub(r" *= *", "=", line, count=1) for line in values.get("setenv", [])]
        moves = [["cd", folder] for folder in values.get("changedir", [])]
        yield [["export", *variables], install_command(values.get("deps", []), extras, groups), *moves, *commands]


def _from_toml(settings: dict[str, object]) -> list[Command]:
    commands = [
        [_substituted(word) for entry in array(command) for word in strings(entry) or strings(entry, "default")]
        for command in array(settings, "commands")
    ]
    requirements = [_substituted(line) for line in strings(settings, "deps")]
    variables = [f"{name}={_substituted(string(value))}" for name, value in table(settings, "set_env").items()]
    install = install_command(requirements, strings(settings, "extras"), strings(settings, "dependency_groups"))
    commands = [[word for word in command if word] for command in commands]
    return [["export", *variables], install, *filter(None, commands)]


def _lines(value: str, sections: Sections, factors: set[str]) -> list[str]:
    """List the lines of a setting that apply to an environment with these factors."""
    for _ in range(_MOST_NESTING):
        value = re.sub(
            r"\{\[([^\]]+)\](\w+)\}", lambda found: sections.get(found[1], {}).get(found[2], ""), value[:10_000]
        )
    lines = []
    for line in lines_of(value):
        condition, colon, rest = line.partition(": ")
        if not (colon and re.fullmatch(r"[\w!{}.,-]+", condition.replace(", ", ",").rstrip())):
            lines.append(line)
        elif any(_holds(name, factors) for name in _expanded(condition)):
            lines.append(rest)
    return [_substituted(line).strip() for line in lines]


def _holds(condition: str, factors: set[str]) -> bool:
    """Say whether a condition such as `py311-!cov` holds for an environment with these factors."""
    return all((factor.removeprefix("!") in factors) != factor.startswith("!") for factor in condition.split("-"))


def _usual_factors(listed: str) -> set[str]:
    """Return the factors of one plain environment: the first for this Python, else the last for any Python."""
    names = [name for name in _expanded(",".join(lines_of(listed))) if not _SPECIAL_FACTOR.search(name)]
    pythons = [name.split("-") for name in names if re.search(r"\b(py|3\.)\d*", name)]
    minor = sys.version_info.minor
    for factors in pythons:
        if {f"py3{minor}", f"py3.{minor}", f"3.{minor}"} & set(factors):
            return set(factors)
    return set(pythons[-1]) if pythons else {"py"}


def _expanded(listed: str) -> list[str]:
    """Expand a list of names such as `py{310,311}-a,py3{12-14}`."""
    pending = re.findall(r"(?:[^,{]|\{[^{}]*\})+", listed.replace(" ", ""))
    names: list[str] = []
    for _ in range(_MOST_EXPANSIONS):
        if not pending:
            break
        name = pending.pop(0)
        if found := re.search(r"\{([^{}]*)\}", name):
            parts = [part for choice in found[1].split(",") for part in _in_range(choice)]
            pending[:0] = [name[: found.start()] + part + name[found.end() :] for part in parts]
        else:
            names.append(name)
    return names


def _in_range(choice: str) -> list[str]:
    found = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
    return [str(number) for number in range(int(found[1]), int(found[2]) + 1)] if found else [choice]


def _substituted(text: str) -> str:
    for pattern, replacement in _SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text)
    return text
