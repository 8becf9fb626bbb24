"""A person's answers to what the station could not decide."""

from collections.abc import Sequence
from shlex import quote
from typing import Literal

from gridstation.base.errors import GridError
from gridstation.engine import control
from gridstation.engine.intents import Pause, Retry
from gridstation.engine.records import Gate
from gridstation.engine.station import StationParts
from gridstation.ops.filing.approve import refuse_inside_a_job
from gridstation.steps.build import DECLINED, QUESTION
from gridstation.steps.grading import rulings


def resolve(
    station: StationParts, names: Sequence[str], kind: str | None, grades: Sequence[str], rationale: str, actor: str
) -> list[Gate]:
    """Retries the steps of the gates that are named, by their id or their bead's, or of all of one kind."""
    refuse_inside_a_job("gate resolve")
    open_gates = [gate for gate in station.ledger.open_gates() if kind in (None, gate.kind)]
    remedy = "See the open gates with: grid gate ls"
    for name in names:
        if not any(name in (gate.id, gate.bead) for gate in open_gates):
            raise GridError(f"There is no open gate {name}.", remedy)
    if not (gates := [gate for gate in open_gates if not names or {gate.id, gate.bead} & set(names)]):
        raise GridError(f"No gate of the kind {kind} is open.", remedy)
    retries = []
    for gate in gates:
        session = station.ledger.session(gate.session)
        assert session
        retries.append(
            Retry(gate.bead, actor, "resolve", gate.id, rationale, rulings(session, gate, grades, rationale, actor))
        )
    for retry in retries:
        control.ask(station, retry)
    return gates


def answer(station: StationParts, name: str, text: str, actor: str) -> str:
    """Replies to a builder that asked or declined, by its bead's id or its gate's. Answers with the bead's id."""
    refuse_inside_a_job("answer")
    gates = [gate for gate in station.ledger.open_gates() if name in (gate.id, gate.bead)]
    if not (gate := next((gate for gate in gates if gate.kind in (QUESTION, DECLINED)), None)):
        bead = gates[0].bead if gates else station.locate(name)[1].id
        raise GridError(f"{bead} has asked nothing.", f"See where it stands with: grid bead round {quote(bead)}")
    control.ask(station, Retry(gate.bead, actor, "answer", gate.id, text))
    return gate.bead


def retry(
    station: StationParts, bead_id: str, verb: Literal["rework", "rearm", "resume"], actor: str, note: str = ""
) -> None:
    if verb != "resume":
        refuse_inside_a_job("bead rearm" if verb == "rearm" else verb)
    control.ask(station, Retry(station.locate(bead_id)[1].id, actor, verb, note=note))
    control.await_suspensions(station)


def pause(station: StationParts, bead_id: str, actor: str) -> None:
    """Returns once the bead's processes are gone."""
    control.ask(station, Pause(station.locate(bead_id)[1].id, actor))
    if not control.await_stop(station, bead_id):
        raise GridError(f"{bead_id} is paused, but a step of it has not ended yet.", "Watch it with: grid status")
    control.await_suspensions(station)
