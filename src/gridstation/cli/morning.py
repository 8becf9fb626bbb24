"""grid diff, merge, reject and revert"""

import sys
from shlex import quote

import click

from gridstation.base.text import listed, one_line
from gridstation.cli.bead_options import bead_argument
from gridstation.cli.board import render_evidence
from gridstation.cli.commands import call
from gridstation.cli.options import action_options, current_grid, option_value, report_options
from gridstation.cli.output import Styled, bold, dim, indented, json_kept_clean, note, report, say
from gridstation.ops.calls import OneBead
from gridstation.ops.morning.landing_result import LandingResult
from gridstation.ops.morning.merge import MergeChanges, Merges
from gridstation.ops.morning.reject import Rejected, WithReason
from gridstation.ops.morning.revert import RevertOptions
from gridstation.ops.morning.review import ChangeDiff
from gridstation.packs.grid import Grid

_LINE_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@bead_argument
@report_options
def diff(bead_id: str) -> None:
    """Print one bead's own change, without those that it is built on."""
    report(call("diff", OneBead(bead_id), current_grid()), render_diff)


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "all", is_flag=True, help="Every waiting change that can merge.")
@action_options
def merge(ids: tuple[str, ...], all: bool) -> None:
    """Land waiting changes. Each is checked on the latest base first, and no model is called.

    It returns when they have landed or cannot, and exits 1 if one has not.
    """
    merges = merge_and_report(current_grid(), MergeChanges(ids, all, wait=True))
    raise click.exceptions.Exit(1 if merges.failed else 0)


@click.command()
@bead_argument
@click.option("--reason", required=True, help="Why. Later agents that touch the same files are told.")
@action_options
def reject(bead_id: str, reason: str) -> None:
    """Withdraw a change, and park its bead. The work is saved, and what depends on it stays blocked."""
    report(call("reject", WithReason(bead_id, reason), current_grid()), render_rejected)


@click.command()
@bead_argument
@click.option("--reason", required=True, help="Why. It becomes the commit's message.")
@action_options
def revert(bead_id: str, reason: str) -> None:
    """Take a landed change back, through the plan and the delivery. Its bead then reopens, unapproved."""
    arguments, grid = RevertOptions(bead_id, reason), current_grid()
    with json_kept_clean():
        result: LandingResult = call("revert", arguments, grid)
    report(result, _render_landing)
    raise click.exceptions.Exit(0 if result.state in ("landed", "in_review") else 1)


def merge_and_report(grid: Grid, arguments: MergeChanges) -> Merges:
    if sys.stderr.isatty() and not option_value("json"):
        note("Checking on the latest base…")
    with json_kept_clean():
        merges: Merges = call("merge", arguments, grid)
    report(merges, _render_merges)
    return merges


def render_diff(change: ChangeDiff) -> None:
    for line in change.patch.removesuffix("\n").split("\n"):
        is_header = line.startswith(("diff --git", "+++ ", "--- "))
        say(bold(line) if is_header else Styled(line, _LINE_COLOURS.get(line[:1])))


def render_rejected(rejected: Rejected) -> None:
    say("Rejected ", bold(rejected.id), f": {one_line(rejected.title)}")
    indented(rejected.outcome)
    if rejected.blocked:
        indented(f"{listed(rejected.blocked)} cannot go on without it.")
    say(dim(f"  To have it built anew, edit it and then: grid unpark {quote(rejected.id)}"))


def _render_merges(merges: Merges) -> None:
    for change in merges.changes:
        if change not in merges.failed:
            _render_landing(change)
    for change in merges.failed:
        say(bold(change.id), Styled(" has not landed", "red"), f". {change.reason}", err=True)
        render_evidence(change.findings)
        for line in change.remedy.splitlines():
            say("  ", dim(line), err=True)
    if not merges.changes:
        say("No change waits to be merged.")


def _render_landing(result: LandingResult) -> None:
    say(bold(result.id), f"  {one_line(result.title, 80)}")
    say("  ", Styled(result.reason, "green" if result.state == "landed" else None))
    render_evidence(result.findings)
    indented(result.remedy, faint=True)
