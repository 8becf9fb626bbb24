"""grid assets"""

from pathlib import Path

import click

from gridstation.base.text import counted
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import Styled, bold, dim, indented, report, say, table, warn
from gridstation.packs.grid import Grid
from gridstation.skills import install as installer
from gridstation.skills.install import Installation, ListedAsset, ShownAsset

COLOURS = {"IN SYNC": "green", "DRIFTED": "yellow", "MISSING": "yellow", "STALE": "yellow", "HAND-EDITED": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.group()
def assets() -> None:
    """Install and inspect the skills, roles and hook that the station offers to agents."""


@assets.command()
@click.option("--check", is_flag=True, help="Write nothing. Exit 1 unless every path is in sync.")
@report_options
def install(check: bool) -> None:
    """Write the selected assets into the home and print the diff. It commits nothing, and keeps your edits."""
    grid = current_grid()
    done = installer.install(grid.assets, grid.station.home.path, _roots(grid), check=check)
    report(done, lambda _: _render_installation(done, check=check))
    for manifest in done.unreadable:
        warn(f"{manifest} cannot be read, so assets for its dependencies are left out.")
    if not done.ok:
        raise click.exceptions.Exit(1)


@assets.command("list")
@report_options
def list_() -> None:
    """List every asset, and where it applies."""

    def where(asset: ListedAsset) -> str:
        return asset.when if asset.when == "always" else f"{asset.when}: {', '.join(asset.selected_by) or 'nowhere'}"

    grid = current_grid()
    report(
        installer.list_assets(grid.assets, grid.station.home.path, _roots(grid)),
        lambda found: table([bold(asset.id), asset.kind, dim(where(asset)), asset.description] for asset in found),
    )


@assets.command()
@click.argument("asset_id", metavar="ID")
@report_options
def show(asset_id: str) -> None:
    """Print an asset as it would be installed."""

    def render(shown: ShownAsset) -> None:
        for target, text in shown.files.items():
            if len(shown.files) > 1:
                say(bold(f"==> {target}"))
            say(text, nl=False)

    report(installer.show_asset(current_grid().assets, asset_id), render)


def _roots(grid: Grid) -> dict[str, Path]:
    return {name: project.repository.root for name, project in grid.projects.items()}


def _render_installation(done: Installation, *, check: bool) -> None:
    written = [file for file in done.paths if file.written]
    for file in written:
        for line in (*file.diff.splitlines(), ""):
            say(Styled(line, DIFF_COLOURS.get(line[:1])))
    for file in done.paths:
        word = {"MISSING": "created", "DRIFTED": "updated"}[file.state] if file.written else file.state
        if check or file.state != "IN SYNC":
            say(Styled(f"{word:<13}", "green" if file.written else COLOURS[file.state]), file.path)
            indented(file.note, 13, faint=True)
            indented(file.to_add, 13)
    if written:
        say(f"Wrote {counted(len(written), 'file')}. Nothing is committed: that is for you to review and do.")
    elif all(file.state == "IN SYNC" for file in done.paths):
        say("Everything is in sync.")
    elif pending := [file for file in done.paths if file.diff]:
        say(f"Write {counted(len(pending), 'file')} with: grid assets install")
