"""Joins the table of operations to the Click commands: finds each verb's command, and lets it call its operation."""

import re
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from gridstation.cli.options import option_value
from gridstation.ops.operations import CLI, OPERATIONS, Operation, offered_on

if TYPE_CHECKING:
    from gridstation.ops.calls import Arguments
    from gridstation.packs.grid import Grid

# Any other verb is in the module of its own name.
_SHARED_MODULES = {
    "decide": ("gate", "answer", "rework", "pause", "resume"),
    "evaluate": ("eval",),
    "filing": ("approve", "unapprove"),
    "morning": ("diff", "merge", "reject", "revert"),
    "park": ("unpark",),
    "search": ("index",),
    "seat": ("succession",),
    "setup": ("init", "doctor"),
    "station": ("up", "down", "reload"),
    "upkeep": ("cost", "gc"),
}


def module_of(verb: str) -> str:
    """Return the full name of the module that defines a built-in verb."""
    module = next((module for module, verbs in _SHARED_MODULES.items() if verb in verbs), verb)
    return f"{__package__}.{module}"


@cache
def load_command(verb: str) -> click.Command:
    """Import the command of a built-in verb, and hold it and its subcommands to their rows in the table."""
    command: click.Command = getattr(import_module(module_of(verb)), verb)
    command.short_help = OPERATIONS[verb].help
    for operation in offered_on(CLI):
        first, *rest = operation.verb.split()
        if first == verb:
            target: Any = command
            for word in rest:
                target = target.commands[word]
            target.callback = _checked(operation, target.callback)
    return command


def call(name: str, arguments: "Arguments", grid: "Grid") -> Any:
    """Run a served operation for the person at the command line, and return its result."""
    from gridstation.ops.calls import Caller

    return OPERATIONS[name].call(Caller(grid, option_value("actor")), arguments)


def _checked(operation: Operation, callback: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command's callback to refuse a caller who may not use it, and to report bad arguments as wrong usage."""

    @wraps(callback)
    def checked(**options: Any) -> Any:
        operation.check_caller()
        if not operation.run:
            return callback(**options)
        from gridstation.ops.calls import InvalidArguments

        try:
            return callback(**options)
        except InvalidArguments as error:
            flags = {parameter.name: parameter.opts[0] for parameter in click.get_current_context().command.params}
            message = re.sub(r"`(\w+)`", lambda field: flags.get(field[1], field[0]), str(error))
            raise click.UsageError(f"{message}.") from None

    return checked
