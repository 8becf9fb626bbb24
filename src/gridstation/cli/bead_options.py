"""The argument that names a bead, and the options that describe one. `editing.edit_from` reads those."""

from typing import Any

import click
import msgspec

from gridstation.beads.model import BUILT_IN_TYPES, epoch, timestamp
from gridstation.cli.options import Function
from gridstation.steps.orders import PLAN_TERM

bead_argument = click.argument("bead_id", metavar="ID")


def _priority(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is not None and text.upper().removeprefix("P") not in tuple("01234"):
        raise click.BadParameter("use 0 (most urgent) to 4.")
    return None if text is None else int(text[-1])


def moment(ctx: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """Parse an option's date or time into a timestamp."""
    if text and epoch(text) < 0:
        raise click.BadParameter("write a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00+01:00.")
    return timestamp(epoch(text)) if text else text


def _pairs(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for key, equals, value in (text.partition("=") for text in texts):
        if not (key and equals):
            raise click.BadParameter(f'"{key}" is not KEY=VALUE.')
        try:
            pairs[key] = (value or None) if key == PLAN_TERM else msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            pairs[key] = value or None
    return pairs


def bead_options(function: Function) -> Function:
    options = [
        click.option("--description", "-d", help="What is wrong or wanted, and why."),
        click.option("--acceptance", help="What must be true when it is done."),
        click.option("--design", help="How it should be done."),
        click.option("--notes", help="For people. No agent is shown them."),
        click.option("--plan", metavar="COMMAND", help="The shell command that proves it done, run where you type it."),
        click.option("--type", "-t", type=click.Choice(BUILT_IN_TYPES), metavar="TYPE", help="task, bug, feature, ..."),
        click.option("--priority", "-p", metavar="0-4", callback=_priority, help="0 is most urgent. Default: 2."),
        click.option("--label", "-l", multiple=True),
        click.option("--blocked-by", metavar="ID", multiple=True),
        click.option("--parent", metavar="ID"),
        click.option("--defer", metavar="DATE", callback=moment, help="Not before then. UTC unless it says otherwise."),
        click.option(
            "--set", metavar="KEY=VALUE", multiple=True, callback=_pairs, help="Metadata. No value removes it."
        ),
        click.option("--substation", metavar="NAME"),
    ]
    for option in reversed(options):
        function = option(function)
    return function
