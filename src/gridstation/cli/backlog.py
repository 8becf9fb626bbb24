"""grid bead list, ready, import and export"""

import time
from pathlib import Path
from shlex import quote

import click
import msgspec

from gridstation.base.text import counted, listed, one_line
from gridstation.beads.importing import ImportReport
from gridstation.beads.jsonl import write_backlog
from gridstation.beads.model import Bead, Record, to_bead
from gridstation.cli.options import current_grid, option_value, report_options
from gridstation.cli.output import bold, report, say, table, warn
from gridstation.ops.filing import listing

MOST_WARNINGS = 10

substation_option = click.option("--substation", metavar="NAME")


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Closed beads too.")
@substation_option
@report_options
def list_(everything: bool, substation: str | None) -> None:
    """List the beads that are not closed."""
    report(listing.listed_records(current_grid().station, substation, closed_too=everything), _render_records)


@click.command()
@substation_option
@report_options
def ready(substation: str | None) -> None:
    """List the open beads that nothing blocks, approved or not."""
    station = current_grid().station
    beads = listing.ready_by_urgency(station, substation, time.time())
    # Each record is encoded as it is read, since thousands of them take far more memory as dicts.
    records = listing.records_of(station, substation, beads) if option_value("json") else ()
    report([msgspec.Raw(msgspec.json.encode(record)) for record in records], lambda _: _render_beads(beads))


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True), required=False)
@click.option(
    "--issues", "from_forge", is_flag=True, help="The open issues on the substation's forge, in place of a file."
)
@click.option("--github", metavar="OWNER/REPO", help="The open issues of any repository on GitHub.")
@click.option("--label", "labels", metavar="LABEL", multiple=True, help="Only issues with this label. Repeatable.")
@substation_option
@report_options
def import_(
    file: Path | None, from_forge: bool, github: str | None, labels: tuple[str, ...], substation: str | None
) -> None:
    """Read a backlog in bd's JSONL, as bd list --json prints it, or a forge's issues. No imported bead is approved."""
    from gridstation.ops.filing import importing, issues  # They would slow the verbs that only list.

    sources = [file is not None, from_forge, github is not None]
    if sources.count(True) != 1 or (labels and file):
        raise click.UsageError("Give either FILE, or --issues or --github OWNER/REPO with any --label.")
    grid = current_grid()
    station = grid.station
    target = station.substation(substation)
    if file is None:
        forge = grid.projects[target.name].forge() if github is None else issues.github_repository(github)
        report(issues.import_issues(station, target, forge, labels), _render_issues)
        return
    with importing.open_backlog(file) as backlog:
        report(importing.import_backlog(station, target, backlog), render_import)


@click.command()
@substation_option
@report_options
def export(substation: str | None) -> None:
    """Print every bead in bd's JSONL."""
    click.echo(write_backlog(listing.all_records(current_grid().station, substation)), nl=False)


def render_import(done: ImportReport) -> None:
    say(
        f"Imported {counted(len(done.added), 'new bead')}; ",
        f"{len(done.updated):,} updated, {len(done.unchanged):,} unchanged.",
    )
    if done.kept_newer:
        say(f"Kept the store's newer copy of {listed(done.kept_newer)}.")
    if done.skipped:
        say("Skipped ", listed([counted(number, f"{kind} line") for kind, number in done.skipped.items()]), ".")
    for field, ids in done.not_kept.items():
        warn(f"bd did not keep the {field} of {listed(ids)} as the file has it.")
    for status, ids in list(done.custom_statuses.items())[:MOST_WARNINGS]:
        warn(f'"{one_line(status, 40)}" is no built-in status, so it is neither ready nor closed: {listed(ids)}.')
    for cycle in done.cycles[:MOST_WARNINGS]:
        warn(f"These beads depend on each other in a cycle: {listed(cycle, 8)}.")
    if done.cycles:
        say(f"Found {counted(len(done.cycles), 'cycle')}. Break one with: grid bead dep remove ID BLOCKER", err=True)


def _render_issues(done: ImportReport) -> None:
    render_import(done)
    if new := done.added + done.updated:
        say(f"Anyone may have written {listed(new)}. Before you approve one, read it with: grid show {quote(new[0])}")


def _render_records(records: list[Record]) -> None:
    _render_beads(list(map(to_bead, records)))


def _render_beads(beads: list[Bead]) -> None:
    table([bold(bead.id), f"P{bead.priority}", bead.issue_type, bead.status, bead.title] for bead in beads)
    if not beads:
        say("No beads.")
