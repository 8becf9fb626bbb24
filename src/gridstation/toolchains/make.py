"""Works out which commands a make target runs, without running make."""

import posixpath
import re

from gridstation.toolchains.project import Commands, ProjectFiles
from gridstation.toolchains.shell import UNKNOWN, Command, is_safe, split

FILES = ("GNUmakefile", "makefile", "Makefile")
_VARIABLE = re.compile(r"^(?:export +)?(\w+) *(?::{1,2}|\?)?= *(.*)", re.M)
_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?![:=])([^\n;]*);?(.*(?:\n(?:\t.*|#.*|if.*|else.*|endif.*|$))*)", re.M)
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_MOST_NESTING = 3
_LONGEST_VALUE = 500


def recipe(project: ProjectFiles, target: str) -> list[Command] | None:
    """List the commands of the target and of those that it needs or calls. Return None if there is no such target."""
    rules = _rules(next((project.text(name) for name in FILES if project.has(name)), ""))
    if target not in rules:
        return None
    commands = []
    targets = [target]  # Grows during the loop.
    for name in targets:
        needed, script = rules[name]
        own = split(script)
        called = [word for command in own if command[0] == "make" for word in command[1:]]
        targets += [other for other in dict.fromkeys([*needed, *called]) if other in rules and other not in targets]
        commands += own
    return commands


def is_safe_target(project: ProjectFiles, target: str) -> bool:
    """Say whether the target exists and is safe to run as a plan."""
    commands = recipe(project, target)
    return commands is not None and is_safe(commands)


def calls(project: ProjectFiles, target: str, programs: tuple[str, ...]) -> bool:
    """Say whether the target, or one that it needs or calls, runs any of the programs."""
    return any(posixpath.basename(command[0]) in programs for command in recipe(project, target) or ())


def find(project: ProjectFiles) -> Commands:
    for target in ("test", "check", "tests"):
        if is_safe_target(project, target):
            return Commands(f"make {target}")
    return Commands()


def _rules(text: str) -> dict[str, tuple[list[str], str]]:
    """Map each target to its prerequisites and its script."""
    text = text.replace("\\\n", " ")
    values = {"MAKE": "make"} | {name: value[:_LONGEST_VALUE] for name, value in reversed(_VARIABLE.findall(text))}

    def expand(part: str) -> str:
        for _ in range(_MOST_NESTING):
            part = _REFERENCE.sub(lambda found: values.get(found[1], UNKNOWN), part[:100_000])
        return part

    rules: dict[str, tuple[list[str], str]] = {}
    for targets, needed, script in _RULE.findall(text):
        for target in targets.split():
            needed_before, script_before = rules.get(target, ([], ""))
            own = re.sub(r"(?m)^[\s@+-]+", "", expand(script))
            rules[target] = (needed_before + expand(needed.partition("#")[0]).split(), f"{script_before}\n{own}")
    return rules
