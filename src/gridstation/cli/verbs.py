"""The group of a station's verbs: the built-in ones, its packs', and any that its own program adds."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridstation.base.errors import DiskFull, GridError, is_disk_full
from gridstation.base.text import printable
from gridstation.cli import streams
from gridstation.cli.commands import load_command
from gridstation.cli.options import BoundStation
from gridstation.ops.operations import BY_TASK, LATER_VERBS, OPERATIONS, reserved_verbs, verb_names

if TYPE_CHECKING:
    from gridstation.extension.pack import Pack

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
ABOUT = "Turns an approved backlog into verified, landed changes."
NOT_IN_CODE = ("init", "demo")
"""The verbs that make a station from a grid.toml, and which a station composed in Python therefore lacks."""
_LINE_WIDTH = 120
_SCANNED_BYTES = 1_000_000
_Section = dict[str, click.Command]


class Verbs(click.Group):
    """The group that is `grid`. It imports a verb only when it is used, and turns errors into messages."""

    def __init__(self, name: str, station: BoundStation | None = None) -> None:
        super().__init__(name, help=ABOUT, params=[_help_all()], context_settings=SETTINGS)
        self._station = station
        left_out = NOT_IN_CODE if station and station.in_code else ()
        # These stand in for the real commands in the help, so that it imports none.
        self._built_in = {
            name: click.Command(name, short_help=OPERATIONS[name].help) for name in verb_names() if name not in left_out
        }

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        packs = self._station.grid.packs if self._station else ()
        reserved = self._built_in.keys() - set(LATER_VERBS)
        taken = {*reserved, *self.commands, *(command.name for pack in packs[1:] for command in pack.commands)}
        if (name or cmd.name) in taken:
            raise GridError(f"This station already has a command named {name or cmd.name}.", "Rename yours.")
        super().add_command(cmd, name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        streams.make_safe()
        ctx.meta["grid.bound"] = self._station
        # The home decides which verbs there are, so it is needed before the verb that it follows can be parsed.
        ctx.meta["grid.home_for_verbs"] = _home_among(args)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.lines(ctx))

    def lines(self, ctx: click.Context) -> dict[str, str]:
        """Return each verb's line of help. No built-in verb is imported, and a broken pack hides only packs' verbs."""
        sections = self._own_sections()
        with suppress(GridError, OSError):
            sections |= self._pack_sections(ctx)
        return {name: line for section in sections.values() for name, line in _lines(section).items()}

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if cmd_name not in self._built_in:
            return self._pack_command(ctx, cmd_name)
        if cmd_name in LATER_VERBS:
            with suppress(GridError, OSError):  # The built-in verb reports what is wrong with the home.
                return self._pack_command(ctx, cmd_name) or load_command(cmd_name)
        return load_command(cmd_name)

    def _pack_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return next((section[name] for section in self._pack_sections(ctx).values() if name in section), None)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = self._own_sections()
        try:
            sections |= self._pack_sections(ctx)
        except (GridError, OSError) as error:
            click.echo(printable(f"The verbs of packs are left out. {error}\n"), err=True)
        rows = {title: _lines(section) for title, section in sections.items()}
        if not ctx.meta.get("grid.help_all"):
            # A line for each built-in verb would be two screens.
            first, *later = (task for task in BY_TASK if task in rows)
            names_by_task = {task: ", ".join(rows.pop(task)) for task in later}
            _write_section(formatter, first, rows.pop(first))
            formatter.write_paragraph()
            formatter.write_dl([(f"{task}:", names) for task, names in names_by_task.items()])
        for title, lines in rows.items():
            _write_section(formatter, title, lines)

    def invoke(self, ctx: click.Context) -> Any:
        return _run_verb(self._station, partial(super().invoke, ctx))

    def _own_sections(self) -> dict[str, _Section]:
        sections: dict[str, _Section] = {}
        for task, operations in BY_TASK.items():
            for operation in operations:
                if command := self._built_in.get(operation.name):
                    sections.setdefault(task, {})[operation.name] = command
        return sections | {"This station's own": dict(self.commands)}

    def _pack_sections(self, ctx: click.Context) -> dict[str, _Section]:
        packs = self._station.grid.packs[1:] if self._station else _packs_of_home(ctx)
        if not packs:
            return {}
        from gridstation.packs.registry import commands_of

        sections: dict[str, _Section] = {}
        for name, (pack, command) in commands_of(packs, reserved_verbs()).items():
            sections.setdefault(f"From the pack {pack}", {})[name] = command
        return sections


def bound_verb(command: click.Command, station: BoundStation) -> click.Command:
    """Return a copy of a verb that works on this station, in whatever group it is put."""

    def parse_args(ctx: click.Context, args: list[str]) -> list[str]:
        streams.make_safe()
        ctx.meta["grid.bound"] = station
        return command.parse_args(ctx, args)

    def invoke(ctx: click.Context) -> Any:
        return _run_verb(station, partial(command.invoke, ctx))

    bound = copy(command)
    vars(bound).update(parse_args=parse_args, invoke=invoke)
    return bound


def _run_verb(station: BoundStation | None, invoke: Callable[[], Any]) -> Any:
    """Run a verb, and turn an error that a user can meet into its message and exit code."""
    code = 1
    try:
        if station and station.in_code:
            grid = station.grid
            grid.station.home.record_program(grid.assets.variables["grid"])
        return invoke()
    except streams.ReaderGone:
        raise click.exceptions.Exit(0) from None
    except DiskFull as error:
        code = os.EX_TEMPFAIL
        message = f"A disk is full: {str(error).rstrip('.')}.\nFree some space, then go on with: grid up"
    except UnicodeError as error:
        message = f"Some text is not valid UTF-8: {error}.\nConvert it, and try again."
    except GridError as error:
        message = str(error)
    except OSError as error:
        message = f"{error}\nFree some space, then run the command again." if is_disk_full(error) else str(error)
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(code)


def _home_among(args: list[str]) -> str | None:
    """Return the value of the last `--home` before any `--`."""
    words = []
    for word in takewhile(lambda word: word != "--", args):
        words += word.split("=", 1) if word.startswith("--home=") else [word]
    homes = [value for word, value in pairwise(words) if word == "--home"]
    return homes[-1] if homes else None


def _help_all() -> click.Option:
    def show(ctx: click.Context, _: click.Parameter, given: bool) -> None:
        if given and not ctx.resilient_parsing:
            ctx.meta["grid.help_all"] = True
            click.echo(ctx.get_help())
            ctx.exit()

    line = "Show this with a line for each command, and exit."
    return click.Option(["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=show, help=line)


def help_lines(group: click.Group, ctx: click.Context) -> dict[str, str]:
    """Return each verb's line of help, for any group: a verb may be mounted in another program's."""
    if isinstance(group, Verbs):
        return group.lines(ctx)
    commands = {name: group.get_command(ctx, name) for name in group.list_commands(ctx)}
    return _lines({name: command for name, command in commands.items() if command})


def _write_section(formatter: click.HelpFormatter, title: str, lines: dict[str, str]) -> None:
    if lines:
        with formatter.section(title):
            formatter.write_dl([(f"{name:<10}", line) for name, line in lines.items()])


def _lines(section: _Section) -> dict[str, str]:
    return {
        name: printable(command.get_short_help_str(_LINE_WIDTH))
        for name, command in section.items()
        if not command.hidden
    }


def _packs_of_home(ctx: click.Context) -> "Sequence[Pack]":
    from gridstation.base.home import find_home

    named = ctx.meta.get("grid.home_for_verbs") or os.environ.get("GRID_HOME")
    try:
        path = find_home(Path(named) if named else None).config_file
    except GridError:
        return []
    if not _mentions_packs(path):
        return []
    from gridstation.config.reading import parse_config, read_config
    from gridstation.packs.installed import installed_packs

    return installed_packs(parse_config(read_config(path)).station.packs)


def _mentions_packs(config: Path) -> bool:
    """Return whether the word "packs" is in the file, in any encoding.

    This spares most homes the parser, which would be a fifth of the time of `--help`.
    """
    if not config.is_file():
        return False
    with config.open("rb") as file:
        return b"packs" in file.read(_SCANNED_BYTES).replace(b"\0", b"")
