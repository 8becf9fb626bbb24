"""grid filing, approve and unapprove"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from shlex import quote

import click

from gridstation.base.text import counted, dollars, duration, listed, one_line
from gridstation.built_in import BUILT_IN
from gridstation.cli.commands import call
from gridstation.cli.options import Function, action_options, current_grid, report_options
from gridstation.cli.output import Styled, bold, dim, fields, heading, indented, report, say, table, warn
from gridstation.engine.bead_status import START_REMEDY
from gridstation.engine.lock import running_station
from gridstation.ops.filing import approve as approving
from gridstation.ops.filing import requirements
from gridstation.ops.filing.unapprove import Unapprove, WithdrawnApproval
from gridstation.packs.grid import Grid
from gridstation.steps.screening.description import DESCRIBE_REMEDY

_COLOURS = {"pass": "green", "passed": "green", "blocked": "red", "failed": "red"}
_NAME_WIDTH = max(map(len, BUILT_IN.filing_checks))
_MOST_REMEDIES = 5
_OUTCOME_WIDTH = len("unanswered") + 2


def waiver_options(function: Function) -> Function:
    rows = click.Choice(requirements.WAIVABLE)
    text = f"Pass a failing row, on record: {', '.join(requirements.WAIVABLE)}."
    waive = click.option("--waive", type=rows, multiple=True, metavar="ROW", help=text)
    return waive(click.option("--reason", default="", help="Why the row is waived.")(function))


def waiver_from(waive: tuple[str, ...], reason: str) -> approving.Waiver:
    if bool(waive) != bool(reason.strip()):
        raise click.UsageError("--waive needs a --reason." if waive else "--reason goes with --waive.")
    return approving.Waiver(waive, one_line(reason, 2000))


@click.command()
@click.argument("bead_id", metavar="ID")
@report_options
def filing(bead_id: str) -> None:
    """Check that a bead is fit to approve. It runs no agent and no plan. Exit 1 if a row fails."""

    def render(checked: requirements.FilingReport) -> None:
        say(bold(checked.id), f"  {one_line(checked.title, 500)}")
        render_rows(checked.requirements)
        say()
        if checked.passed:
            say(f"It passes. Approve it with: grid approve {quote(checked.id)}")
        else:
            say(f"It fails {listed([row.requirement for row in checked.having('failed')], 11)}.")

    checked = requirements.filing(current_grid(), bead_id)
    report(checked, render)
    raise click.exceptions.Exit(0 if checked.passed else 1)


@click.command()
@click.argument("bead_ids", metavar="ID...", nargs=-1)
@click.option("--ready", is_flag=True, help="Every ready bead that passes filing. The rest are listed.")
@click.option("--all", "everything", is_flag=True, help="The same for every open bead, blocked ones too.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="With --ready: only the N most urgent.")
@click.option("--dry-run", is_flag=True, help="Change nothing. Show the plans and the agent calls to expect.")
@waiver_options
@action_options
def approve(
    bead_ids: tuple[str, ...],
    ready: bool,
    everything: bool,
    limit: int | None,
    dry_run: bool,
    waive: tuple[str, ...],
    reason: str,
) -> None:
    """Let the station build these beads, as they read now. A bead's plan is shell code, and will be run.

    An epic stands for the open beads under it.
    """
    arguments = approving.ApproveOptions(bead_ids, ready, limit, dry_run, waiver_from(waive, reason), everything)
    grid = current_grid()
    done = call("approve", arguments, grid)
    report_approvals(grid, done)
    is_all_refused = bead_ids and done.refused and not (done.approved or done.already)
    raise click.exceptions.Exit(1 if done.unreadable or is_all_refused else 0)


@click.command()
@click.argument("bead_ids", metavar="ID...", nargs=-1, required=True)
@action_options
def unapprove(bead_ids: tuple[str, ...]) -> None:
    """Take approvals back. A bead that has started is stopped, and its work is saved. An epic stands for its beads."""

    def render(withdrawn: list[WithdrawnApproval]) -> None:
        if not withdrawn:
            say("No bead under that is open, so there is no approval to take back.")
        for bead in withdrawn:
            if bead.is_closed:
                say("Closed already: ", bold(bead.id), f"  {one_line(bead.title)}")
                indented(f"If it landed, take its change back with: grid revert {quote(bead.id)} --reason '...'")
                continue
            say("Unapproved " if bead.was_approved else "Not approved: ", bold(bead.id), f"  {one_line(bead.title)}")
            indented(bead.session_end)

    report(call("unapprove", Unapprove(bead_ids), current_grid()), render)


def report_approvals(grid: Grid, done: approving.Approvals) -> None:
    """Print what was approved and refused, and warn of whatever will keep those beads from starting."""
    holder = running_station(grid.station.home)
    if holder and holder.config_digest != grid.station.config_digest:
        warn("grid.toml has changed since the station read it. Apply it with: grid reload")
    for name in dict.fromkeys(approved.substation for approved in done.approved):
        if unproven := grid.projects[name].unproven_warning():
            warn(str(unproven))
    for name, problem in done.unreadable.items():
        warn(f"The store of {name} did not answer, so its beads were not looked at. {problem}")
    unanswered = Counter((row.requirement, row.detail) for bead in done.approved for row in bead.unanswered)
    for (requirement, detail), count in unanswered.items():
        warn(f"{requirement} went unanswered for {counted(count, 'bead')}. {detail}")

    def render(_: object) -> None:
        if done.in_bulk:
            _render_in_bulk(done)
        else:
            _render_each(done)
        for bead, blockers in done.waits_for.items():
            say(f"{bead} waits for {listed(blockers)}, which nobody has approved.")
        if done.approved:
            say(_forecast(done))
        if beyond := _beyond_budget(grid, done):
            say(beyond)
        if done.approved and done.dry_run:
            say("Nothing was changed.")
        elif done.approved and holder is None:
            say(dim(f"The station is not running. {START_REMEDY}"))

    report(done, render)
    if held := [approved for approved in done.approved if approved.held]:
        _warn_of_intake(held)


def _forecast(done: approving.Approvals) -> str:
    estimate = done.estimate
    if estimate is None:
        calls = counted(sum(approved.agent_calls for approved in done.approved), "agent call")
        return f"Expect at most {calls} if all goes well. This station has no history to estimate cost and time from."
    spend = "an unknown cost" if estimate.cost_usd is None else dollars(estimate.cost_usd)
    history = f"Going by {counted(estimate.beads, 'finished bead')} here"
    calls = counted(estimate.calls, "agent call")
    return f"{history}, expect about {calls}, {spend} and {duration(estimate.hours * 3600)}."


def _beyond_budget(grid: Grid, done: approving.Approvals) -> str:
    """Return a sentence if the work is likely to take more than one day's budget."""
    estimate, limits = done.estimate, grid.station.limits
    if estimate and (estimate.cost_usd or 0) > limits.day_usd:
        budget = f"day_usd, {dollars(limits.day_usd)}"
    elif estimate and estimate.calls > limits.day_calls:
        budget = f"day_calls, {limits.day_calls:,}"
    else:
        return ""
    return f"That is more than budget.{budget}, so some of it will wait for another day."


def _warn_of_intake(held: list[approving.Approved]) -> None:
    if len(held) == 1:
        placeholder = quote(held[0].id)
        problem = f"{held[0].id} will be held at intake. {held[0].held}"
    else:
        names = " ".join(quote(bead.id) for bead in held)
        placeholder = "ID"
        problem = f"{len(held):,} beads will be held at intake, for want of a real description: {names}"
    warn(f"{problem}\n{DESCRIBE_REMEDY.replace('{bead}', placeholder)}")


def render_rows(rows: Iterable[requirements.FilingRow]) -> None:
    for row in rows:
        render_row(row.requirement, row.status, row.detail, row.remedy)


def render_row(name: str, outcome: str, detail: str, remedy: str) -> None:
    mark = Styled(f"{outcome:<{_OUTCOME_WIDTH}}", _COLOURS.get(outcome.lower(), "yellow"))
    say("  ", mark, f"{name:<{_NAME_WIDTH}}  ", Styled(" ".join(detail.split()), dim=mark.colour == "green"))
    indented(remedy, 2 + _OUTCOME_WIDTH + 2)


def _render_each(done: approving.Approvals) -> None:
    for bead in done.approved:
        say("Would approve " if done.dry_run else "Approved ", bold(bead.id), f": {one_line(bead.title)}")
        fields({"plan": bead.plan, "circuit": bead.circuit, "waived": ", ".join(bead.waived)})
        if bead.deferred:
            say(f"  It is deferred, and will not start yet. See what lifts that with: grid mount {quote(bead.id)}")


def _render_in_bulk(done: approving.Approvals) -> None:
    by_plan = defaultdict(list)
    for bead in done.approved:
        by_plan[bead.plan].append(bead)
    for plan, beads in by_plan.items():
        say(bold(f"{'Would approve' if done.dry_run else 'Approved'} {counted(len(beads), 'bead')} with the plan:"))
        indented(plan, 4)
        table(([bold(bead.id), bead.circuit, bead.title] for bead in beads), indent=2)
        say()
    for bead in done.approved:
        if bead.waived:
            say(f"{bead.id} has a waiver of {listed(bead.waived)}.")
        if bead.deferred:
            say(f"{bead.id} is deferred, and will not start yet. See until when with: grid mount {quote(bead.id)}")
    if done.refused:
        _render_refused(done.refused)
    if done.already:
        say(f"Approved already: {listed(done.already, 20)}.")
    elif not (done.approved or done.refused or done.unreadable):
        say("No such bead waits for approval. See the rest with: grid bead board")
    if done.beyond_limit:
        say(f"--limit left out {done.beyond_limit:,} more that would pass.")


def _render_refused(refused: list[approving.Refused]) -> None:
    say(bold(f"{counted(len(refused), 'bead')} cannot be approved:"))
    table(([bold(bead.id), " ".join(row.detail for row in bead.reasons)] for bead in refused), indent=2)
    heading("Next")
    failing = {bead.id: {row.requirement for row in bead.reasons} for bead in refused}
    if any("validation_plan" in rows for rows in failing.values()):
        say("  Give every bead a plan at once: set validation_plan for its substation in grid.toml.")
    bare = [name for name, rows in failing.items() if "acceptance_criteria" in rows and "driveable_type" not in rows]
    if bare:
        say(f"  Have a cheap agent propose the missing criteria with: grid bead draft {' '.join(map(quote, bare))}")
    # Filing knows nothing of these, so it would not show their remedies.
    unfiled = [row for bead in refused for row in bead.reasons if row.requirement in ("status", "circuit")]
    for row in unfiled[:_MOST_REMEDIES]:
        indented(row.remedy)
    if any(rows - {"status", "circuit"} for rows in failing.values()):
        say("  See how to mend one with: grid filing ID")
    say()
