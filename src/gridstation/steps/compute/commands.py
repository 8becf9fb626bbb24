"""Bounded use of a machine: a program from its owner's list, no shell, a time limit, and so much output."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from gridstation.base.text import duration, listed, one_line
from gridstation.runtime.jobs import Exit, Runner
from gridstation.runtime.logs import abridged
from gridstation.runtime.programs import find_program
from gridstation.steps.compute.recipes import DispatchCommand

TIMED_OUT, UNFINISHED, REFUSED, NOT_FOUND = 124, 125, 126, 127
OUTPUT_BYTES = 64_000


class CommandResult(Struct, frozen=True):
    exit_code: int
    output: str
    seconds: float = 0
    where: str = ""
    problem: str = ""
    """Why the program did not come to its own end. Empty if the exit code is the program's."""


class CommandRefused(Exception):
    """A command that is not allowed or cannot be found, with the exit code that stands for that."""

    def __init__(self, code: int, why: str) -> None:
        super().__init__(why)
        self.code = code

    def result(self, where: str = "") -> CommandResult:
        return CommandResult(self.code, "", where=where, problem=str(self))


def command_line(command: DispatchCommand, allowed: Collection[str], path: str | None, remedy: str) -> tuple[str, ...]:
    """Return the command line with the program's absolute path, or raise CommandRefused.

    The program must be in `allowed` exactly as it is written, so that nothing in the checkout can stand in for it.
    """
    name = one_line(command.program, 100)
    if command.program not in allowed:
        raise CommandRefused(
            REFUSED, f"{name} is not on the allow-list ({listed(sorted(allowed)) or 'empty'}). {remedy}"
        )
    if any("\0" in word for word in (*command.arguments, command.folder)):
        raise CommandRefused(REFUSED, "An argument holds a NUL character.")
    folders = (os.environ.get("PATH", os.defpath) if path is None else path).split(os.pathsep)
    found = find_program(command.program, path=os.pathsep.join(folder for folder in folders if folder.startswith("/")))
    if not (found and found.startswith("/")):
        raise CommandRefused(NOT_FOUND, f"{name} is allowed, but it is not installed.")
    return found, *command.arguments


def folder_in(checkout: Path, command: DispatchCommand) -> Path:
    """Return the folder in which the command runs. Raise CommandRefused unless it is inside the checkout."""
    folder = Path(os.path.realpath(checkout / command.folder))
    if not folder.is_relative_to(checkout.resolve()):
        raise CommandRefused(REFUSED, f"The folder {one_line(command.folder)} is outside the checkout.")
    if not folder.is_dir():
        raise CommandRefused(NOT_FOUND, f"The checkout has no folder {one_line(command.folder)}.")
    return folder


def result_of(runner: Runner, job_id: str, ended: Exit, where: str) -> CommandResult:
    codes = {"exited": ended.code or 0, "timeout": TIMED_OUT}
    problems = {"exited": "", "timeout": f"It reached its time limit of {duration(ended.seconds)}."}
    problem = ended.reason or problems.get(ended.ending, f"It was {ended.ending}.")
    output = abridged(runner, job_id, OUTPUT_BYTES).rstrip()
    return CommandResult(codes.get(ended.ending, UNFINISHED), output, round(ended.seconds, 3), where, problem)
