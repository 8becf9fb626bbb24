"""grid assets"""

from pathlib import Path

import click

from gridstation.base.text import counted
from gridstation.cli.options import current_grid, reports
from gridstation.cli.output import Styled, bold, dim, indented, report, say, table, warn
from gridstation.packs.grid import Grid
from gridstation.skills import install as overlay
from gridstation.skills.install import Installation, ListedAsset, ShownAsset

COLOURS = {"IN SYNC": "green", "DRIFTED": "yellow", "MISSING": "yellow", "STALE": "yellow", "HAND-EDITED": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.group()
def assets() -> None:
    """Install and inspect the skills, roles and hook that the station offers to agents."""


@assets.command()
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 unless every path is in sync.")
@reports
def install(check: bool) -> None:
    """Write the selected assets into the home and print the diff. It commits nothing, and keeps your edits."""
    grid = current_grid()
    done = overlay.install(grid.assets, grid.station.home.path, _roots(grid), check=check)
    report(done, lambda _: _render_installation(done, check=check))
    for manifest in done.unreadable:
        warn(f"{manifest} cannot be read, so assets for its dependencies are left out.")
    if not done.ok:
        raise click.exceptions.Exit(1)


@assets.command("list")
@reports
def list_() -> None:
    """List every asset, and where it applies."""

    def where(one: ListedAsset) -> str:
        return one.when if one.when == "always" else f"{one.when}: {', '.join(one.selected_by) or 'nowhere'}"

    grid = current_grid()
    report(
        overlay.list_assets(grid.assets, grid.station.home.path, _roots(grid)),
        lambda found: table([bold(one.id), one.kind, dim(where(one)), one.description] for one in found),
    )


@assets.command()
@click.argument("asset_id", metavar="ID")
@reports
def show(asset_id: str) -> None:
    """Print an asset as it would be installed."""

    def render(shown: ShownAsset) -> None:
        for target, text in shown.files.items():
            if len(shown.files) > 1:
                say(bold(f"==> {target}"))
            say(text, nl=False)

    report(overlay.show_asset(current_grid().assets, asset_id), render)


def _roots(grid: Grid) -> dict[str, Path]:
    return {name: project.repository.root for name, project in grid.projects.items()}


def _render_installation(done: Installation, *, check: bool) -> None:
    written = [one for one in done.paths if one.written]
    for line in (line for one in written for line in (*one.diff.splitlines(), "")):
        say(Styled(line, DIFF_COLOURS.get(line[:1])))
    for one in done.paths:
        word = {"MISSING": "created", "DRIFTED": "updated"}[one.state] if one.written else one.state
        if check or one.state != "IN SYNC":
            say(Styled(f"{word:<13}", "green" if one.written else COLOURS[one.state]), one.path)
            indented(one.note, 13, faint=True)
            indented(one.to_add, 13)
    if written:
        say(f"Wrote {counted(len(written), 'file')}. Nothing is committed: that is for you to review and do.")
    elif all(one.state == "IN SYNC" for one in done.paths):
        say("Everything is in sync.")
    elif pending := [one for one in done.paths if one.diff]:
        say(f"Write {counted(len(pending), 'file')} with: grid assets install")
