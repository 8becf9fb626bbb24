"""grid substation add, grid substation list"""

import re
from pathlib import Path

import click
import msgspec

from gridstation.base.errors import GridError
from gridstation.base.home import CONFIG_NAME, Home, find_checkout, find_home, home_at
from gridstation.base.text import counted
from gridstation.cli.options import current_grid, is_in_code, named_home, report_options
from gridstation.cli.output import Cell, bold, report, say, state, table
from gridstation.cli.setup import offer_import, render_detected
from gridstation.compose import load
from gridstation.engine.lock import running_station
from gridstation.ops import roster


@click.group()
def substation() -> None:
    """Add and list the station's repositories."""


@substation.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--name", help="Default: the folder's name.")
@report_options
def add(path: Path, name: str | None) -> None:
    """Put the repository at PATH on the roster, with the base branch, store and test command found there."""
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise click.BadParameter("use letters, digits, hyphens and underscores.", param_hint="--name")
    if is_in_code():
        raise GridError("This station is composed in Python.", "Add a Substation to its program.")
    home = _home()
    root = path.expanduser().resolve()
    projects = load(home).projects if home.config_file.exists() else {}
    found = roster.add(home, {name: project.repository.root for name, project in projects.items()}, root, name)

    def render(_: object) -> None:
        say("Added ", bold(found.name), f" to {home.config_file}")
        render_detected(found)
        offer_import(home, found)
        say("Apply it with: grid reload" if running_station(home) else "Check it with: grid doctor")

    report({"root": str(root), **msgspec.structs.asdict(found)}, render)


@substation.command("list")
@report_options
def list_() -> None:
    """List the repositories, each with its store."""
    report(roster.members(current_grid()), _render)


def _home() -> Home:
    """Return the home to add to. A folder outside any repository becomes a home with its first substation."""
    start = (named_home() or Path.cwd()).resolve()
    above = () if named_home() else start.parents
    if start.is_dir() and not find_checkout(start) and not any((folder / CONFIG_NAME).exists() for folder in above):
        return home_at(start)
    home = find_home(named_home())
    if not home.config_file.exists():
        raise GridError(f"{home.path} has no {CONFIG_NAME}.", "Write one with: grid init")
    return home


def _render(members: list[roster.RosterEntry]) -> None:
    def beads(member: roster.RosterEntry) -> Cell:
        return state("unknown") if member.open_beads is None else counted(member.open_beads, "open bead")

    table(
        [bold(member.name), f"{member.prefix}-*", member.store, member.delivery, beads(member), member.root]
        for member in members
    )
    for member in members:
        if member.trouble:
            say(f"The store of {member.name} did not answer. {member.trouble}")
    if not members:
        say("No substations. Add one with: grid substation add PATH")
