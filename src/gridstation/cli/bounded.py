"""Prints an answer within the bound on output, plain or as JSON."""

import contextlib
import io
from collections.abc import Callable, Sequence

import click

from gridstation.base.bounded import BoundedValue, Withheld, as_json, fit, notice
from gridstation.cli.options import option_value
from gridstation.cli.output import dim, say

full_option = click.option("--full", is_flag=True, help="Print it all, however long.")


def report_bounded(
    answer: BoundedValue,
    render: Callable[[BoundedValue], object],
    whole: str,
    *,
    full: bool = False,
    first: Sequence[str] = (),
) -> None:
    """Print an answer, cut to the bound unless `full` is set.

    `whole` is the command that prints it uncut. `first` names the fields that are cut first.
    """

    def emit(kept: BoundedValue, withheld: Withheld) -> None:
        if option_value("json"):
            click.echo(as_json(kept, withheld, f"{whole} --json"))  # As bytes, for JSON is UTF-8 on any terminal.
            return
        render(kept)
        if withheld:
            say()
            say(dim(notice(withheld, whole)))

    def size(kept: BoundedValue, withheld: Withheld) -> int:
        printed = io.BytesIO()
        with contextlib.redirect_stdout(io.TextIOWrapper(printed, "utf-8")):
            emit(kept, withheld)
            return len(printed.getvalue())

    if full:
        emit(answer, {})
    else:
        emit(*fit(answer, size, first))
