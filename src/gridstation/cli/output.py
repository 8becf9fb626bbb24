"""All that reaches the terminal goes through here, so that text from beads and agents stays text."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TypeVar

import click
import msgspec

from gridstation.base.text import local_time, one_line, printable
from gridstation.cli.options import option_value
from gridstation.engine.records import Event

T = TypeVar("T")

COLOURS = {
    **dict.fromkeys(("landed", "done", "ok", "advance", "room"), "green"),
    **dict.fromkeys(("running", "admitted", "started", "leased"), "cyan"),
    **dict.fromkeys(("in_review", "review", "waiting"), "magenta"),
    **dict.fromkeys(("paused", "warning", "rewind", "limit", "budget", "held", "void"), "yellow"),
    **dict.fromkeys(("gated", "gate", "failed", "stuck", "unknown"), "red"),
}
_LONGEST_CELL = 2000
_QUIET_EVENTS = ("claimed", "seated", "unseated", "released", "voiding", "escalate", "wait", "suspending")
_EVENT_WORDS = {
    "advance": "done",
    "rewind": "sent back",
    "gate": "gated",
    "review": "in review",
    "again": "goes on",
    "requeued": "goes on",
    "waiting": "in review",
}


class Styled(msgspec.Struct, frozen=True, gc=False):
    text: str
    colour: str | None = None
    bold: bool = False
    dim: bool = False


Cell = str | Styled


def state(name: str) -> Styled:
    return Styled(name.replace("_", " "), COLOURS.get(name))


def bold(text: str) -> Styled:
    return Styled(text, bold=True)


def dim(text: str) -> Styled:
    return Styled(text, dim=True)


def say(*parts: Cell, err: bool = False, nl: bool = True) -> None:
    """Print the parts as one line, with any control characters in them made harmless."""
    line = "".join(printable(part) if isinstance(part, str) else _styled(printable(part.text), part) for part in parts)
    _echo(line, err=err, nl=nl)


def _styled(text: str, look: Styled) -> str:
    return click.style(text, look.colour, bold=look.bold or None, dim=look.dim or None)


def _echo(text: str, *, err: bool = False, nl: bool = True) -> None:
    click.echo(text, err=err, nl=nl, color=False if os.environ.get("NO_COLOR") else None)


def warn(text: str) -> None:
    say(Styled("Warning: ", "yellow"), text, err=True)


def note(text: str) -> None:
    """Print on stderr what a verb is about to do, apart from its result."""
    say(text, err=True)


def report(value: T, render: Callable[[T], object]) -> None:
    """Print a verb's result: as JSON under `--json`, and otherwise with `render`."""
    if option_value("json"):
        click.echo(msgspec.json.encode(value))
    else:
        render(value)


def json_kept_clean() -> AbstractContextManager[object]:
    """Send stdout to stderr under `--json`. Use it while a pack's steps run, since they may print."""
    return redirect_stdout(sys.stderr) if option_value("json") else nullcontext()


def heading(text: str) -> None:
    say()
    say(bold(text))


def indented(text: str, by: int = 2, *, faint: bool = False) -> None:
    for line in text.splitlines():
        say(" " * by, Styled(line, dim=faint))


def fields(values: Mapping[str, str]) -> None:
    """Print labels in a column, each with its text beside it. Empty ones are left out."""
    width = max(map(len, values), default=0) + 2
    for label, text in values.items():
        for number, line in enumerate(text.splitlines()):
            say("  ", dim(f"{'' if number else label:<{width}}"), line)


def table(rows: Iterable[Sequence[Cell]], *, indent: int = 0) -> None:
    """Print rows in aligned columns. In a terminal the last column is cut to fit."""
    # A column at a time, and printed all at once, for a backlog has thousands of rows.
    columns = list(zip(*rows, strict=True))
    if not columns:
        return
    is_terminal = sys.stdout.isatty()
    texts = [_tidied([cell if isinstance(cell, str) else cell.text for cell in column]) for column in columns]
    widths = [max(map(len, column)) + 2 for column in texts[:-1]]
    room = max(_columns() - indent - sum(widths), 20) if is_terminal else _LONGEST_CELL
    texts[-1] = [text if len(text) <= room else one_line(text, room) for text in texts[-1]]
    texts = [[text.ljust(width) for text in column] for column, width in zip(texts, [*widths, 0], strict=True)]
    if is_terminal:
        texts = [list(map(_with_look, column, cells)) for column, cells in zip(texts, columns, strict=True)]
    margin = " " * indent
    _echo("\n".join([margin + "".join(row).rstrip() for row in zip(*texts, strict=True)]))


def _columns() -> int:
    import shutil

    return shutil.get_terminal_size().columns


def _tidied(texts: list[str]) -> list[str]:
    """Return each text as one printable line. Most columns need nothing done, which is quick to see."""
    joined = f"|{'|'.join(texts)}|"
    is_plain = joined.isprintable() and not any(gap in joined for gap in ("  ", "| ", " |"))
    if is_plain and max(map(len, texts)) <= _LONGEST_CELL:
        return texts
    return [one_line(text, _LONGEST_CELL) for text in texts]


def _with_look(padded: str, cell: Cell) -> str:
    text = padded.rstrip()
    return padded if isinstance(cell, str) or not text else _styled(text, cell) + padded[len(text) :]


def until(moment: float | None) -> str:
    return f" (until {local_time(moment)})" if moment else ""


def after_word(word: str, text: str) -> str | None:
    """Return the rest of a text that starts with the word, as "Landed on main" does with "landed". Else None."""
    return text[len(word) + 1 :] if text.lower().startswith(f"{word} ") else None


def event_line(event: Event, *, err: bool = False) -> None:
    """Print one event of a running station, unless it is routine."""
    if event.kind in _QUIET_EVENTS or (event.kind == "started" and not event.message):
        return
    kind = "skipped" if event.details.get("skipped") else _EVENT_WORDS.get(event.kind, event.kind)
    word = Styled(f"{kind:<10}", COLOURS.get(event.kind))
    rest = None if event.step else after_word(kind, event.message)
    message = one_line(rest or event.message, 300) + until(event.details.get("until"))
    stamp = dim(time.strftime("%H:%M:%S ", time.localtime(event.at)))
    step = dim(f"{event.step}: " if event.step else "")
    say(stamp, bold(f"{event.bead or 'station'} "), word, step, message, err=err)
    if event.kind in ("gate", "limit", "budget", "held"):
        for line in event.details.get("remedy", "").splitlines():
            say(" " * 9, dim(line), err=err)
