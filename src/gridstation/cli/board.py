"""grid bead board, grid bead round"""

import time
from collections.abc import Iterable

import click

from gridstation.base.text import cost, counted, dollars, duration, one_line
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, reports
from gridstation.cli.output import after_word, bold, dim, fields, heading, indented, report, say, state, table, until
from gridstation.engine.outcomes import Finding
from gridstation.ops import board as boards
from gridstation.ops.calls import OneBead
from gridstation.ops.reports import BoardOptions
from gridstation.ops.rounds import RoundReport, StepReport
from gridstation.steps.receipt import receipt_sections

FINDING_LINES = 20


@click.command()
@click.option("--all", "everything", is_flag=True, help="Beads that closed long ago too.")
@reports
def board(everything: bool) -> None:
    """Show every bead by state, with why it is there."""
    report(call("board", BoardOptions(everything), current_grid()), _render_board)


@click.command("round")
@click.argument("bead_id", metavar="ID")
@reports
def round_(bead_id: str) -> None:
    """Show one bead's whole story: steps, holds, spec, findings, proof, cost and receipt."""
    report(call("round", OneBead(bead_id), current_grid()), render_round)


def _render_board(shown: boards.Board) -> None:
    for store in shown.unreadable:
        say(state("unknown"), " ", bold(store.substation), f": {store.reason}")
        indented(store.remedy, faint=True)
    several = len({one.substation for one in shown.beads}) > 1
    table(
        [
            state(one.state),
            *([one.substation] if several else []),
            bold(one.id),
            f"P{one.priority}",
            one_line(one.title, 50),
            dim(one.reason + until(one.until)),
        ]
        for one in shown.beads
    )
    if not shown.beads and not shown.unreadable:
        say("No beads. File one with: grid bead create TITLE")


def render_round(story: RoundReport) -> None:
    say(bold(story.id), f"  {story.title}")
    render_bead_status(story)
    if story.session:
        spent = cost(story.cost_usd, story.calls, story.unpriced_calls)
        heading(f"Round {story.round} of the {story.circuit} circuit: {counted(story.calls, 'call')}, cost {spent}")
        table(([step.path, state(step.state), dim(step_facts(step)), step.summary] for step in story.steps), indent=2)
    _render_findings(story)
    if story.history:
        heading("History")
        moments = [dim(time.strftime("%b %d %H:%M", time.localtime(event.at))) for event in story.history]
        table(([at, one.step or "", one.message] for at, one in zip(moments, story.history, strict=True)), indent=2)
    render_receipt(story)
    if story.worktree:
        say()
        say(dim(f"Worktree: {story.worktree}"))


def _render_findings(story: RoundReport) -> None:
    if (dossier := story.dossier) and (dossier.departures or dossier.doubts):
        heading("Discovery")
        notes = {"Allowed": dossier.departures, "Doubted": dossier.doubts}
        fields({label: "\n".join(map(str, its)) for label, its in notes.items()})
    if story.spec:
        heading("Spec")
        fields(story.spec.sections)
    for setback in story.setbacks:
        heading(f"Round {setback.round}: {f'held ({setback.gate})' if setback.gate else 'sent back'} by {setback.step}")
        if not setback.findings:
            indented(setback.summary)
        render_evidence(setback.findings)
    if story.proof and not story.receipt:
        heading("Proof")
        indented(story.proof.text)


def render_evidence(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say("  ", dim(f"{finding.source}:"))
        indented(_abridged(finding.text), 4)


def _abridged(text: str) -> str:
    """A critic's point comes first, and a program's last."""
    lines = text.splitlines()
    if len(lines) <= FINDING_LINES + 1:
        return text
    half, left_out = FINDING_LINES // 2, len(lines) - FINDING_LINES
    return "\n".join([*lines[:half], f"[{left_out:,} lines left out. --json has them.]", *lines[-half:]])


def render_bead_status(story: RoundReport) -> None:
    rest = after_word(story.state, story.reason)
    say(state(story.state), f" {rest}" if rest else story.reason and f": {story.reason}", until(story.until))
    indented(story.remedy)


def render_receipt(story: RoundReport) -> None:
    if story.receipt:
        heading("Receipt")
        fields(receipt_sections(story.receipt))


def step_facts(step: StepReport) -> str:
    """Its time, machine, tries, model and cost. A model that is not the one asked for is shown beside that."""
    facts = [duration((step.ended_at or time.time()) - step.started_at)] if step.started_at else []
    facts += [f"on {step.where}"] if step.where else []
    facts += [f"{step.tries} tries"] if step.tries > 1 else []
    if asked := step.model_asked:
        differs = any(asked not in model for model in step.models)
        facts.append((", ".join(step.models) or asked) + (f" (asked for {asked})" if differs else ""))
    facts += [dollars(step.cost_usd)] if step.cost_usd else []
    return ", ".join(facts)
