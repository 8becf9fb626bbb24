"""Reads hatch's test environments and the `test` task of pdm or poe, each as the commands that it would run."""

import re
from collections.abc import Iterator

from gridstation.toolchains.project import ProjectFiles, dig, string, strings, table
from gridstation.toolchains.python.requirements import install_command
from gridstation.toolchains.shell import Command, split

# The part of what hatch puts into its own test environment that tests call on.
_HATCH_TEST = ("pytest", "pytest-mock", "pytest-rerunfailures")


def hatch_jobs(project: ProjectFiles) -> Iterator[list[Command]]:
    environments = table(project.data("pyproject.toml"), "tool", "hatch", "envs")
    environments = environments | table(project.data("hatch.toml"), "envs")
    for name in ("hatch-test", "test", "tests", "default"):
        if name not in environments:
            continue
        is_built_in = name == "hatch-test"
        inherited = {} if is_built_in else table(environments, "default")
        settings = inherited | table(environments, name)
        requirements = strings(settings, "dependencies") + strings(settings, "extra-dependencies")
        lines = [line.replace("{root:uri}", ".") for line in requirements]
        install = install_command(lines, strings(settings, "features"), strings(settings, "dependency-groups"))
        if is_built_in and "dependencies" not in settings:
            install += _HATCH_TEST
        scripts = [line for key in ("test", "run", "cov") for line in strings(settings, "scripts", key)]
        if is_built_in:
            yield [install, ["pytest", *strings(settings, "default-args")]]
        elif scripts or name != "default" or any("pytest" in line for line in requirements):
            yield [install, *(_commands(scripts) or [["pytest"]])]


def task_jobs(project: ProjectFiles) -> Iterator[list[Command]]:
    for keys in (("pdm", "scripts"), ("poe", "tasks"), ("taskipy", "tasks")):
        task = dig(project.data("pyproject.toml"), "tool", *keys, "test")
        yield _commands([string(task) or " ".join(strings(task, "cmd") + strings(task, "shell"))])


def _commands(lines: list[str]) -> list[Command]:
    return split(re.sub(r"\{args:?([^{}]*)\}", r"\1", "\n".join(lines)))
