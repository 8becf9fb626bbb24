"""Where a bead stands, why it is not moving, and what would move it."""

from shlex import quote
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.beads.model import Bead, epoch
from gridstation.engine import admission, stacks
from gridstation.engine.lock import running_station
from gridstation.engine.outcomes import Review
from gridstation.engine.planner import due
from gridstation.engine.records import Gate
from gridstation.engine.remedies import Reason, Remedies, remedies_of, remedy_text
from gridstation.engine.session import Ending, Session, StepState
from gridstation.engine.snapshot import StationSnapshot
from gridstation.engine.station import SubstationParts
from gridstation.runtime.jobs import Place

BeadState = Literal[
    "unapproved", "blocked", "queued", "running", "gated", "paused", "parked", "in_review", "landed", "closed"
]
STATE_OF_CAUSE: dict[admission.Cause, BeadState] = {
    "approval": "unapproved",
    "paused": "paused",
    "kind": "blocked",
    "closed": "closed",
    "status": "blocked",
    "deferred": "blocked",
    "blockers": "blocked",
    "circuit": "blocked",
    "held": "blocked",
    "turn": "queued",
    "review": "queued",
    "limit": "queued",
}
STATION_DOWN = Reason("station_down", "The station is not running.")
START_REMEDY = "Start it with: grid up"


class BeadStatus(Struct, frozen=True):
    state: BeadState
    reason: Reason
    remedies: Remedies = ""
    until: float | None = None
    needs_person: bool = False

    @property
    def remedy(self) -> str:
        return self.remedies if isinstance(self.remedies, str) else remedy_text(self.remedies)


class BeadStatuses:
    """The status of each bead at the moment of one snapshot."""

    def __init__(self, snapshot: StationSnapshot) -> None:
        self._snapshot = snapshot
        self._holder = running_station(snapshot.station.home)
        self._gates: dict[str, Gate] = {gate.bead: gate for gate in reversed(snapshot.station.ledger.open_gates())}

    def of(self, substation: SubstationParts, bead: Bead) -> BeadStatus:
        snapshot = self._snapshot
        if session := admission.live_session(snapshot, bead.id):
            return self.of_session(session)
        if bead.closed:
            return self._closed(bead)
        if parked := self.parked(bead):
            return parked
        if objection := next(admission.objections(snapshot, substation, bead), None):
            state = STATE_OF_CAUSE[objection.cause]
            reason = Reason(objection.cause, objection.reason)
            return BeadStatus(state, reason, objection.remedy, objection.until, objection.needs_person)
        return self._queued()

    def parked(self, bead: Bead) -> BeadStatus | None:
        """Return the status of a parked bead. That lasts until it is approved again, or its deferral ends."""
        snapshot = self._snapshot
        until = epoch(bead.defer_until) if epoch(bead.defer_until) > snapshot.now else None
        if bead.closed or bead.id in snapshot.approvals or not (until or bead.status == "deferred"):
            return None
        session = snapshot.station.ledger.latest_session(bead.id)
        if not (session and session.state.ending and session.state.ending.parked):
            return None
        remedy = f"Start it over with: grid unpark {quote(bead.id)}"
        return BeadStatus("parked", Reason("parked", session.state.ending.reason), remedy, until)

    def of_session(self, session: Session) -> BeadStatus:
        status = self._of_steps(session)
        if session.state.ending:
            return status
        for step in session.state.steps.values():
            if step.suspension and step.suspension.remark:
                why = f" {step.suspension.reason}" if status.state == "in_review" else ""
                status = _with_text_added(status, f"{why} {step.suspension.remark}")
        return status

    def _of_steps(self, session: Session) -> BeadStatus:
        state = session.state
        failure = state.lifecycle_failure
        if failure and (state.ending or not state.paused):
            reason = Reason("stuck", failure.trouble)
            return BeadStatus("blocked", reason, "Mend that, and it goes on.", failure.not_before)
        if state.ending:
            reason = Reason("ending", f"Its session is ending. {state.ending.reason}")
            return BeadStatus("running", reason, "" if self._holder else START_REMEDY)
        if state.paused:
            reason = Reason("paused", "Its worktree is kept as it was left.")
            return BeadStatus("paused", reason, remedies_of(admission.RESUME_REMEDY, session.bead))
        gate = self._gates.get(session.bead)
        if gate and not state.has_slot:
            return BeadStatus("gated", Reason(gate.kind, gate.reason), gate.remedies)
        for step in state.steps.values():
            if isinstance(step.awaits, Review):
                if withdrawn := self._snapshot.withdrawn_beneath(session):
                    hold = stacks.hold_on_stacked(self._snapshot, withdrawn)
                    return BeadStatus("blocked", Reason(hold.kind, hold.reason), hold.remedy)
                note = "" if self._holder else "\nIf you merge it yourself, the next grid up will notice the merge."
                return BeadStatus("in_review", Reason("in_review", step.awaits.summary), step.awaits.remedy + note)
        running = state.paths_with("running")
        return self._at_steps(session, running) if running else self._between_steps(session)

    def _at_steps(self, session: Session, paths: list[str]) -> BeadStatus:
        places = {path: self._snapshot.station.runner.place(session.job_id(path)) or Place() for path in paths}
        unplaced = [path for path, place in places.items() if place.waiting and not place.holder]
        at = [
            f"{path} on {place.holder}" if place.holder else path
            for path, place in places.items()
            if path not in unplaced
        ]
        sentences = []
        if at:
            sentences.append(f"It is at {listed(at)}.")
        if unplaced:
            sentences.append(f"It waits at {listed(unplaced)}.")
        status = BeadStatus("running" if at else "queued", Reason("running" if at else "lease", " ".join(sentences)))
        if not self._holder:
            return replace(status, remedies=f"No station is up to collect it. {START_REMEDY}")
        held = next((place for place in places.values() if place.waiting), None)
        return replace(_with_text_added(status, f" {held.waiting}"), remedies=held.remedy) if held else status

    def _between_steps(self, session: Session) -> BeadStatus:
        paths = due(session.circuit, session.state)
        for path in paths:
            if hold := self._snapshot.hold_on_step(session, path):
                behind_a_gate = hold.kind == "turn" and hold.needs_person
                state: BeadState = "blocked" if hold.kind in ("blocked", "store") or behind_a_gate else "queued"
                return BeadStatus(state, Reason(hold.kind, hold.reason), hold.remedy, hold.until, hold.needs_person)
        step = session.state.steps[paths[0]] if paths else StepState()
        if not (self._holder and session.state.has_slot and paths):
            last_try = f" Its last try at {paths[0]} failed. {step.summary}" if step.failures else ""
            return _with_text_added(self._queued(), last_try)
        if step.failures:
            reason = Reason("retry", f"It will try {paths[0]} again. {step.summary}")
            return BeadStatus("running", reason, until=step.not_before)
        return BeadStatus("running", Reason("turn", f"It waits for its turn at {paths[0]}."))

    def _queued(self) -> BeadStatus:
        if self._holder is None:
            return BeadStatus("queued", STATION_DOWN, START_REMEDY)
        if self._holder.role == "run":
            reason = Reason("other_run", "grid run drives only its own beads.")
            return BeadStatus("queued", reason, "When it ends, start the rest with: grid up")
        if self._snapshot.free_slots > 0:
            return BeadStatus("queued", Reason("starting", "It is about to start."))
        slots = self._snapshot.station.limits.max_sessions
        reason = Reason("slots", f"Every slot is taken (max_sessions = {slots}).")
        return BeadStatus("queued", reason, "It starts when its turn comes.")

    def _closed(self, bead: Bead) -> BeadStatus:
        session = self._snapshot.station.ledger.latest_session(bead.id)
        ending = session.state.ending if session else None
        if ending and ending.result == "landed" and bead.assignee == self._snapshot.claimant:
            return BeadStatus("landed", Reason("landed", ending.reason))
        # A session that ended earlier, for another cause, does not say why the bead is closed.
        if ending and _was_ended_by_a_close(ending):
            return BeadStatus("closed", Reason("closed", ending.reason))
        return BeadStatus("closed", Reason("closed", bead.close_reason))


def _with_text_added(status: BeadStatus, more: str) -> BeadStatus:
    return replace(status, reason=replace(status.reason, text=status.reason.text + more))


def _was_ended_by_a_close(ending: Ending) -> bool:
    if ending.code:
        return ending.code == admission.CLOSED_BY_OTHERS.code
    # Release 0.1 stored these words, and no code.
    return ending.reason.startswith("The bead was closed, and not by the station.")
