"""Where a bead stands, why it is not moving, and what would move it."""

from shlex import quote
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import listed
from gridstation.beads.model import Bead, epoch
from gridstation.engine import admission
from gridstation.engine.lock import running_station
from gridstation.engine.outcomes import Review
from gridstation.engine.planner import due
from gridstation.engine.records import Gate
from gridstation.engine.session import Session, StepState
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
START_REMEDY = "Start it with: grid up"


class BeadStatus(Struct, frozen=True):
    state: BeadState
    reason: str = ""
    remedy: str = ""
    until: float | None = None
    needs_person: bool = False


class BeadStatuses:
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
            return BeadStatus(state, objection.reason, objection.remedy, objection.until, objection.needs_person)
        return self._queued()

    def parked(self, bead: Bead) -> BeadStatus | None:
        """A bead is parked until it is approved again, or its deferral is lifted or runs out."""
        snapshot = self._snapshot
        until = epoch(bead.defer_until) if epoch(bead.defer_until) > snapshot.now else None
        if bead.closed or bead.id in snapshot.approvals or not (until or bead.status == "deferred"):
            return None
        session = snapshot.station.ledger.latest_session(bead.id)
        if not (session and session.state.ending and session.state.ending.parked):
            return None
        return BeadStatus(
            "parked", session.state.ending.reason, f"Start it over with: grid unpark {quote(bead.id)}", until
        )

    def of_session(self, session: Session) -> BeadStatus:
        standing = self._of_steps(session)
        for step in () if session.state.ending else session.state.steps.values():
            if step.suspension and step.suspension.remark:
                why = f" {step.suspension.reason}" if standing.state == "in_review" else ""
                standing = replace(standing, reason=f"{standing.reason}{why} {step.suspension.remark}")
        return standing

    def _of_steps(self, session: Session) -> BeadStatus:
        state, name = session.state, quote(session.bead)
        running = state.having("running")
        if state.lifecycle_failure and (state.ending or not state.paused):
            return BeadStatus(
                "blocked",
                state.lifecycle_failure.trouble,
                "Mend that, and it goes on.",
                state.lifecycle_failure.not_before,
            )
        if state.ending:
            return BeadStatus(
                "running", f"It is being put away. {state.ending.reason}", "" if self._holder else START_REMEDY
            )
        if state.paused:
            return BeadStatus("paused", "Its worktree is kept as it was left.", f"Go on with: grid resume {name}")
        if not state.has_slot and (gate := self._gates.get(session.bead)):
            return BeadStatus("gated", gate.reason, gate.remedy)
        for step in state.steps.values():
            if isinstance(step.awaits, Review):
                unseen = "" if self._holder else "\nThe next grid up or grid run will notice the merge."
                return BeadStatus("in_review", step.awaits.summary, step.awaits.remedy + unseen)
        return self._at_steps(session, running) if running else self._between_steps(session)

    def _at_steps(self, session: Session, paths: list[str]) -> BeadStatus:
        places = {path: self._snapshot.station.runner.place(session.job_id(path)) or Place() for path in paths}
        unplaced = [path for path, place in places.items() if place.waiting and not place.holder]
        at = [f"{path} on {one.holder}" if one.holder else path for path, one in places.items() if path not in unplaced]
        said = [f"It is at {listed(at)}."] * bool(at) + [f"It waits at {listed(unplaced)}."] * bool(unplaced)
        state: BeadState = "running" if at else "queued"
        if not self._holder:
            return BeadStatus(state, " ".join(said), f"No station is up to collect it. {START_REMEDY}")
        held = next((place for place in places.values() if place.waiting), Place())
        return BeadStatus(state, " ".join([*said, held.waiting]).rstrip(), held.remedy)

    def _between_steps(self, session: Session) -> BeadStatus:
        paths = due(session.circuit, session.state)
        for path in paths:
            if hold := self._snapshot.hold_on_step(session, path):
                behind_a_gate = hold.kind == "turn" and hold.needs_person
                state: BeadState = "blocked" if hold.kind in ("blocked", "store") or behind_a_gate else "queued"
                return BeadStatus(state, hold.reason, hold.remedy, hold.until, hold.needs_person)
        step = session.state.steps[paths[0]] if paths else StepState()
        if not (self._holder and session.state.has_slot and paths):
            queued = self._queued()
            last_try = f" Its last try at {paths[0]} failed. {step.summary}" if step.failures else ""
            return replace(queued, reason=queued.reason + last_try)
        if step.failures:
            return BeadStatus("running", f"It will try {paths[0]} again. {step.summary}", until=step.not_before)
        return BeadStatus("running", f"It waits for its turn at {paths[0]}.")

    def _queued(self) -> BeadStatus:
        if self._holder is None:
            return BeadStatus("queued", "The station is not running.", START_REMEDY)
        if self._holder.role == "run":
            return BeadStatus(
                "queued", "grid run drives only its own beads.", "When it ends, start the rest with: grid up"
            )
        if self._snapshot.free_slots > 0:
            return BeadStatus("queued", "It is about to start.")
        slots = self._snapshot.station.limits.max_sessions
        return BeadStatus("queued", f"Every slot is taken (max_sessions = {slots}).", "It starts when its turn comes.")

    def _closed(self, bead: Bead) -> BeadStatus:
        session = self._snapshot.station.ledger.latest_session(bead.id)
        ending = session.state.ending if session else None
        if ending and ending.result == "landed" and bead.assignee == self._snapshot.claimant:
            return BeadStatus("landed", ending.reason)
        # A session that ended earlier, for another cause, does not say why the bead is closed.
        if ending and ending.reason.startswith(admission.CLOSED_BY_OTHERS):
            return BeadStatus("closed", ending.reason)
        return BeadStatus("closed", bead.close_reason)
