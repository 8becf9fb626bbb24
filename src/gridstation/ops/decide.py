"""The operations by which a person answers what the station could not decide."""

from shlex import quote
from typing import Literal

from msgspec import field

from gridstation.base.errors import GridError
from gridstation.engine import control
from gridstation.engine.intents import Pause, Retry
from gridstation.engine.records import Gate
from gridstation.engine.station import StationParts
from gridstation.ops.calls import Arguments, Caller, InvalidArguments, Name, Note, OneBead
from gridstation.ops.rounds import RoundReport, round_report
from gridstation.steps.build import DECLINED, QUESTION
from gridstation.steps.past_objections import record_objection
from gridstation.steps.rulings import rulings


class Ruling(Arguments, frozen=True, kw_only=True):
    grades: dict[Name, Name] = field(default_factory=dict)
    """The letters that overrule critics, by lane."""
    rationale: Note = ""

    def __post_init__(self) -> None:
        if self.grades and not self.rationale.strip():
            raise InvalidArguments("`grades` needs a `rationale`")


class Resolve(Ruling, frozen=True):
    gate: Name


class ResolveOptions(Ruling, frozen=True):
    """The command line's arguments of `resolve`: several gates, or all of one kind."""

    gates: tuple[str, ...]
    kind: str | None

    def __post_init__(self) -> None:
        if not self.gates and not self.kind:
            raise InvalidArguments("Name a gate, or give `kind`")
        super().__post_init__()


class AnswerQuestion(OneBead, frozen=True):
    text: Note

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise InvalidArguments("The answer is blank")


class Rework(OneBead, frozen=True):
    note: Note

    def __post_init__(self) -> None:
        if not self.note.strip():
            raise InvalidArguments("`note` is blank")


def resolve(caller: Caller, arguments: Resolve | ResolveOptions) -> list[Gate]:
    """Run the steps of the chosen gates again, and return those gates. If one is refused, none is resolved."""
    station = caller.grid.station
    if isinstance(arguments, Resolve):
        chosen = _open_gates(station, (arguments.gate,), None)
    else:
        chosen = _open_gates(station, arguments.gates, arguments.kind)
    actor = caller.actor()
    retries = []
    for gate in chosen:
        session = station.ledger.session(gate.session)
        assert session
        outputs, waivers = rulings(session, gate, arguments.grades, arguments.rationale, actor)
        retries.append(Retry(gate.bead, actor, "resolve", gate.id, arguments.rationale, outputs, waivers))
    for retry in retries:
        control.ask(station, retry)
    return chosen


def answer(caller: Caller, arguments: AnswerQuestion) -> RoundReport:
    """Reply to a builder that asked or declined. The id is its bead's or its gate's."""
    station = caller.grid.station
    gates = [gate for gate in station.ledger.open_gates() if arguments.id in (gate.id, gate.bead)]
    question = next((gate for gate in gates if gate.kind in (QUESTION, DECLINED)), None)
    if question is None:
        bead = gates[0].bead if gates else station.locate(arguments.id)[1].id
        raise GridError(f"{bead} has asked nothing.", f"See where it stands with: grid bead round {quote(bead)}")
    control.ask(station, Retry(question.bead, caller.actor(), "answer", question.id, arguments.text))
    return round_report(caller.grid, question.bead)


def rework(caller: Caller, arguments: Rework) -> RoundReport:
    ledger = caller.grid.station.ledger
    session = ledger.latest_session(arguments.id)
    report = _retry(caller, arguments.id, "rework", arguments.note)
    if session:
        record_objection(ledger, session, "sent back", arguments.note)
    return report


def rearm(caller: Caller, arguments: OneBead) -> RoundReport:
    return _retry(caller, arguments.id, "rearm")


def resume(caller: Caller, arguments: OneBead) -> RoundReport:
    return _retry(caller, arguments.id, "resume")


def pause(caller: Caller, arguments: OneBead) -> RoundReport:
    """Pause a bead, and return once its processes are gone."""
    station = caller.grid.station
    control.ask(station, Pause(station.locate(arguments.id)[1].id, caller.actor()))
    if not control.await_stop(station, arguments.id):
        raise GridError(f"{arguments.id} is paused, but a step of it has not ended yet.", "Watch it with: grid status")
    control.await_suspensions(station)
    return round_report(caller.grid, arguments.id)


def _open_gates(station: StationParts, names: tuple[str, ...], kind: str | None) -> list[Gate]:
    """Return the open gates that are named by their id or their bead's, or with no names all of the kind."""
    gates = [gate for gate in station.ledger.open_gates() if kind in (None, gate.kind)]
    remedy = "See the open gates with: grid gate ls"
    for name in names:
        if not any(name in (gate.id, gate.bead) for gate in gates):
            raise GridError(f"There is no open gate {name}.", remedy)
    if not gates:
        raise GridError(f"No gate of the kind {kind} is open.", remedy)
    return [gate for gate in gates if not names or gate.id in names or gate.bead in names]


def _retry(caller: Caller, bead_id: str, verb: Literal["rework", "rearm", "resume"], note: str = "") -> RoundReport:
    station = caller.grid.station
    control.ask(station, Retry(station.locate(bead_id)[1].id, caller.actor(), verb, note=note))
    control.await_suspensions(station)
    return round_report(caller.grid, bead_id)
