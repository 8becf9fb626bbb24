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
from gridstation.engine.outlook import Outlook
from gridstation.engine.planner import due
from gridstation.engine.records import Gate
from gridstation.engine.session import Session, StepState
from gridstation.engine.station import Substation
from gridstation.runtime.jobs import Place

State = Literal[
    "unapproved", "blocked", "queued", "running", "gated", "paused", "parked", "in_review", "landed", "closed"
]
STATE_OF_CAUSE: dict[admission.Cause, State] = {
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


class Standing(Struct, frozen=True):
    state: State
    reason: str = ""
    remedy: str = ""
    until: float | None = None
    needs_person: bool = False


class Standings:
    def __init__(self, outlook: Outlook) -> None:
        self._outlook = outlook
        self._holder = running_station(outlook.station.home)
        self._gates: dict[str, Gate] = {gate.bead: gate for gate in reversed(outlook.station.ledger.open_gates())}

    def of(self, substation: Substation, bead: Bead) -> Standing:
        outlook = self._outlook
        if session := admission.standing_session(outlook, bead.id):
            return self.of_session(session)
        if bead.closed:
            return self._closed(bead)
        if parked := self.parked(bead):
            return parked
        if objection := next(admission.objections(outlook, substation, bead), None):
            state = STATE_OF_CAUSE[objection.cause]
            return Standing(state, objection.reason, objection.remedy, objection.until, objection.needs_person)
        return self._queued()

    def parked(self, bead: Bead) -> Standing | None:
        """A bead is parked until it is approved again, or its deferral is lifted or runs out."""
        outlook = self._outlook
        until = epoch(bead.defer_until) if epoch(bead.defer_until) > outlook.now else None
        if bead.closed or bead.id in outlook.approvals or not (until or bead.status == "deferred"):
            return None
        session = outlook.station.ledger.latest_session(bead.id)
        if not (session and session.state.ending and session.state.ending.parked):
            return None
        return Standing(
            "parked", session.state.ending.reason, f"Start it over with: grid unpark {quote(bead.id)}", until
        )

    def of_session(self, session: Session) -> Standing:
        standing = self._of_steps(session)
        for step in () if session.state.ending else session.state.steps.values():
            if step.suspension and step.suspension.remark:
                why = f" {step.suspension.reason}" if standing.state == "in_review" else ""
                standing = replace(standing, reason=f"{standing.reason}{why} {step.suspension.remark}")
        return standing

    def _of_steps(self, session: Session) -> Standing:
        state, name = session.state, quote(session.bead)
        running = state.having("running")
        if state.snag and (state.ending or not state.paused):
            return Standing("blocked", state.snag.trouble, "Mend that, and it goes on.", state.snag.not_before)
        if state.ending:
            return Standing(
                "running", f"It is being put away. {state.ending.reason}", "" if self._holder else START_REMEDY
            )
        if state.paused:
            return Standing("paused", "Its worktree is kept as it was left.", f"Go on with: grid resume {name}")
        if not state.seated and (gate := self._gates.get(session.bead)):
            return Standing("gated", gate.reason, gate.remedy)
        for step in state.steps.values():
            if isinstance(step.awaits, Review):
                unseen = "" if self._holder else "\nThe next grid up or grid run will notice the merge."
                return Standing("in_review", step.awaits.summary, step.awaits.remedy + unseen)
        return self._at_steps(session, running) if running else self._between_steps(session)

    def _at_steps(self, session: Session, paths: list[str]) -> Standing:
        places = {path: self._outlook.station.runner.place(session.job_id(path)) or Place() for path in paths}
        unplaced = [path for path, place in places.items() if place.waiting and not place.holder]
        at = [f"{path} on {one.holder}" if one.holder else path for path, one in places.items() if path not in unplaced]
        said = [f"It is at {listed(at)}."] * bool(at) + [f"It waits at {listed(unplaced)}."] * bool(unplaced)
        state: State = "running" if at else "queued"
        if not self._holder:
            return Standing(state, " ".join(said), f"No station is up to collect it. {START_REMEDY}")
        held = next((place for place in places.values() if place.waiting), Place())
        return Standing(state, " ".join([*said, held.waiting]).rstrip(), held.remedy)

    def _between_steps(self, session: Session) -> Standing:
        paths = due(session.circuit, session.state)
        for path in paths:
            if hold := self._outlook.hold_on_step(session, path):
                behind_a_gate = hold.kind == "turn" and hold.needs_person
                state: State = "blocked" if hold.kind in ("blocked", "store") or behind_a_gate else "queued"
                return Standing(state, hold.reason, hold.remedy, hold.until, hold.needs_person)
        step = session.state.steps[paths[0]] if paths else StepState()
        if not (self._holder and session.state.seated and paths):
            queued = self._queued()
            last_try = f" Its last try at {paths[0]} failed. {step.summary}" if step.failures else ""
            return replace(queued, reason=queued.reason + last_try)
        if step.failures:
            return Standing("running", f"It will try {paths[0]} again. {step.summary}", until=step.not_before)
        return Standing("running", f"It waits for its turn at {paths[0]}.")

    def _queued(self) -> Standing:
        if self._holder is None:
            return Standing("queued", "The station is not running.", START_REMEDY)
        if self._holder.role == "run":
            return Standing(
                "queued", "grid run drives only its own beads.", "When it ends, start the rest with: grid up"
            )
        if self._outlook.free_slots > 0:
            return Standing("queued", "It is about to start.")
        slots = self._outlook.station.limits.max_sessions
        return Standing("queued", f"Every slot is taken (max_sessions = {slots}).", "It starts when its turn comes.")

    def _closed(self, bead: Bead) -> Standing:
        session = self._outlook.station.ledger.latest_session(bead.id)
        ending = session.state.ending if session else None
        if ending and ending.result == "landed" and bead.assignee == self._outlook.claimant:
            return Standing("landed", ending.reason)
        # A session that ended earlier, for another cause, does not say why the bead is closed.
        if ending and ending.reason.startswith(admission.CLOSED_BY_OTHERS):
            return Standing("closed", ending.reason)
        return Standing("closed", bead.close_reason)
