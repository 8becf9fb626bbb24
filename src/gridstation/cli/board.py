"""grid bead board, grid bead round"""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from gridstation.base.text import cost, counted, dollars, duration, one_line
from gridstation.cli.bead_options import bead_argument
from gridstation.cli.commands import call
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import after_word, bold, dim, fields, heading, indented, report, say, state, table, until
from gridstation.engine.outcomes import Finding
from gridstation.ops import board as boards
from gridstation.ops.calls import OneBead
from gridstation.ops.reports import BoardOptions

# A round's report loads most steps, which the other verbs of `grid bead` must not wait for.
if TYPE_CHECKING:
    from gridstation.ops.rounds import RoundReport, StepReport

FINDING_LINES = 20


@click.command()
@click.option("--all", "everything", is_flag=True, help="Beads that closed long ago too.")
@report_options
def board(everything: bool) -> None:
    """Show every bead by state, with why it is there."""
    report(call("board", BoardOptions(everything), current_grid()), _render_board)


@click.command("round")
@bead_argument
@report_options
def round_(bead_id: str) -> None:
    """Show one bead's whole story: steps, holds, spec, findings, proof, cost and receipt."""
    report(call("round", OneBead(bead_id), current_grid()), render_round)


def _render_board(shown: boards.Board) -> None:
    for store in shown.unreadable:
        say(state("unknown"), " ", bold(store.substation), f": {store.reason}")
        indented(store.remedy, faint=True)
    several = len({row.substation for row in shown.beads}) > 1
    table(
        [
            state(row.state),
            *([row.substation] if several else []),
            bold(row.id),
            f"P{row.priority}",
            one_line(row.title, 50),
            dim(row.reason + until(row.until)),
        ]
        for row in shown.beads
    )
    if not shown.beads and not shown.unreadable:
        say("No beads. File one with: grid bead create TITLE")


def render_round(bead: "RoundReport") -> None:
    render_title_and_status(bead)
    if bead.session:
        spent = cost(bead.cost_usd, bead.calls, bead.unpriced_calls)
        heading(f"Round {bead.round} of the {bead.circuit} circuit: {counted(bead.calls, 'call')}, cost {spent}")
        table(
            ([step.path, state(step.shown_state), dim(step_facts(step)), step.summary] for step in bead.steps), indent=2
        )
    _render_findings(bead)
    if bead.history:
        heading("History")
        table(
            (
                [dim(time.strftime("%b %d %H:%M", time.localtime(event.at))), event.step or "", event.message]
                for event in bead.history
            ),
            indent=2,
        )
    render_receipt(bead)
    if bead.worktree:
        say()
        say(dim(f"Worktree: {bead.worktree}"))


def _render_findings(bead: "RoundReport") -> None:
    dossier = bead.dossier
    if dossier and (dossier.departures or dossier.doubts):
        heading("Discovery")
        notes = {"Allowed": dossier.departures, "Doubted": dossier.doubts}
        fields({label: "\n".join(map(str, remarks)) for label, remarks in notes.items()})
    if bead.spec:
        heading("Spec")
        fields(bead.spec.sections)
    for setback in bead.setbacks:
        outcome = f"held ({setback.gate})" if setback.gate else "sent back"
        heading(f"Round {setback.round}: {outcome} by {setback.step}")
        if not setback.findings:
            indented(setback.summary)
        render_evidence(setback.findings)
    if bead.proof and not bead.receipt:
        heading("Proof")
        indented(bead.proof.text)


def render_evidence(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say("  ", dim(f"{finding.source}:"))
        indented(_abridged(finding.text), 4)


def _abridged(text: str) -> str:
    """Cut the middle out of a long text, because a critic's point comes first and a program's last."""
    lines = text.splitlines()
    if len(lines) <= FINDING_LINES + 1:
        return text
    half = FINDING_LINES // 2
    left_out = len(lines) - FINDING_LINES
    return "\n".join([*lines[:half], f"[{left_out:,} lines left out. --json has them.]", *lines[-half:]])


def render_title_and_status(bead: "RoundReport") -> None:
    say(bold(bead.id), f"  {bead.title}")
    render_bead_status(bead)


def render_bead_status(bead: "RoundReport") -> None:
    reason = f": {bead.reason}" if bead.reason else ""
    if rest := after_word(bead.state, bead.reason):
        reason = f" {rest}"
    say(state(bead.state), reason, until(bead.until))
    indented(bead.remedy)


def render_receipt(bead: "RoundReport") -> None:
    from gridstation.steps.receipt import receipt_sections

    if bead.receipt:
        heading("Receipt")
        fields(receipt_sections(bead.receipt))


def step_facts(step: "StepReport") -> str:
    """Return a step's time, machine, tries, model and cost. If it asked for another model, name that too."""
    facts = []
    if step.started_at:
        facts.append(duration((step.ended_at or time.time()) - step.started_at))
    if step.where:
        facts.append(f"on {step.where}")
    if step.tries > 1:
        facts.append(f"{step.tries} tries")
    if asked := step.model_asked:
        differs = any(asked not in model for model in step.models)
        facts.append((", ".join(step.models) or asked) + (f" (asked for {asked})" if differs else ""))
    if step.cost_usd:
        facts.append(dollars(step.cost_usd))
    return ", ".join(facts)
