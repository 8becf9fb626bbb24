"""grid show"""

import time
from shlex import quote

import click
import msgspec

from gridstation.base.text import local_time, one_line
from gridstation.beads.model import epoch
from gridstation.cli.bounded import full_option, report_bounded
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, dim, fields, heading, indented, say, state, table
from gridstation.ops.filing import show as shows
from gridstation.steps.orders import PLAN_TERM, STAMP_KEYS

_EDGE_WORDS = {"blocks": "blocked by", "parent-child": "child of"}


@click.command()
@click.argument("name", metavar="ID")
@click.option("--if-revision", metavar="REV", help="Leave a bead's prose out if this is still its revision.")
@full_option
@report_options
def show(name: str, if_revision: str | None, full: bool) -> None:
    """Print one bead, session or gate. Past 8,000 bytes it is cut, and says so."""
    report_bounded(
        shows.show(current_grid().station, name, if_revision), _render, f"grid show {quote(name)} --full", full=full
    )


def _render(shown: shows.Shown) -> None:
    say(bold(shown.id), f"  {one_line(shown.title, 500)}")
    match shown:
        case shows.ShownBead():
            _render_bead(shown)
        case shows.ShownSession():
            _render_session(shown)
        case shows.ShownGate():
            _render_gate(shown)


def _render_bead(bead: shows.ShownBead) -> None:
    metadata = bead.metadata if isinstance(bead.metadata, dict) else {}
    approved = "" if bead.status == "closed" else "no"
    if approval := bead.approval:
        approved = f"by {approval.actor} at {local_time(approval.at)}"
    elif approved and metadata.get(STAMP_KEYS[-1]):
        approved = "no: its stamp is not this station's approval of this text"
    others = {key: value for key, value in metadata.items() if key not in (*STAMP_KEYS, PLAN_TERM)}
    until = epoch(bead.defer_until)
    fields(
        {
            "status": f"{bead.status}, {bead.issue_type}, P{bead.priority}, in {bead.substation}",
            "closed": bead.close_reason,
            "deferred": f"until {local_time(until)}" if until > time.time() else "",
            "assignee": bead.assignee,
            "labels": ", ".join(bead.labels),
            "plan": bead.validation_plan,
            "metadata": "\n".join(f"{key} = {msgspec.json.encode(value).decode()}" for key, value in others.items()),
            "approved": approved,
            "waived": f"{approval.waived}: {approval.waiver_reason}" if approval and approval.waived else "",
            "edges": "\n".join(
                f"{_EDGE_WORDS.get(edge.type, edge.type)} {edge.depends_on_id}" for edge in bead.dependencies
            ),
            "revision": bead.revision,
        }
    )
    if bead.unchanged:
        say(dim("It has not changed since that revision, so its prose is left out."))
    for name in shows.PROSE:
        if text := getattr(bead, name):
            heading(name.replace("_", " ").capitalize())
            indented(text)


def _render_session(session: shows.ShownSession) -> None:
    fields(
        {
            "status": f"{session.status}, in round {session.round} of the {session.circuit} circuit",
            "reason": session.reason,
            "bead": f"{session.bead}, in {session.substation}",
            "started": local_time(session.started_at),
            "plan": session.validation_plan,
            "gates": ", ".join(session.gates),
        }
    )
    heading("Steps")
    table(([step.path, state(step.state), step.summary] for step in session.steps), indent=2)


def _render_gate(gate: shows.ShownGate) -> None:
    fields(
        {
            "status": f"closed at {local_time(gate.closed_at)}" if gate.closed_at else "open",
            "kind": gate.kind,
            "session": gate.session,
            "opened": local_time(gate.opened_at),
            "reason": gate.reason,
            "remedy": gate.remedy,
        }
    )
    for finding in gate.evidence:
        heading(f"Evidence from {finding.source}")
        indented(finding.text)
