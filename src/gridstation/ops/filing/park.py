"""Parks a stuck session, and unparks its bead. Each stage checks first, so a rerun finishes what was begun."""

import time
from pathlib import Path
from shlex import quote

from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.base.errors import GridError
from gridstation.base.files import stats_under
from gridstation.base.text import duration, listed, one_line
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead, epoch
from gridstation.engine import control
from gridstation.engine.intents import Park
from gridstation.engine.session import Session
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.git.worktree import Worktree
from gridstation.ops.filing.approve import (
    NO_WAIVER,
    Approvals,
    Waiver,
    approve,
    is_deferred,
)
from gridstation.packs.grid import Grid
from gridstation.runtime.jobs import Progress
from gridstation.steps.orders import STAMP_KEYS

SETTLING_SECONDS = 0.5


class Parked(Struct, frozen=True):
    id: str
    title: str
    session: str
    marker: str
    """What allowed it: a gate, a pause, or an earlier park of this session."""
    until: str | None
    worktree: str
    """A sentence on when the worktree last changed."""
    waived: list[str]
    """The live processes that `override_live` passed over."""
    outcome: str
    saved_ref: str | None


def park(
    grid: Grid, bead_id: str, reason: str, actor: str, *, until: str | None = None, override_live: bool = False
) -> Parked:
    """Defer a gated or paused bead, and end its session with its work saved under a ref."""
    station = grid.station
    if until and epoch(until) <= time.time():
        raise GridError(f"{until} is already past.", "Give --until a later date, or leave it out.")
    substation, bead = station.locate(bead_id)
    session = station.ledger.latest_session(bead.id)
    name = quote(bead.id)
    if session is None:
        remedy = f"To keep it from starting, defer it with: grid bead update {name} --status deferred"
        raise GridError(f"{bead.id} cannot be parked: it has never had a session, and has no worktree.", remedy)
    worktree = Worktree(grid.projects[substation.name].repository, station.work_folder / session.id, bead.id)
    staleness = _staleness(worktree.path)
    marker = _marker(station, bead, session)
    if marker is None:
        problem = f"{bead.id} cannot be parked: it has no open gate and no paused session. {staleness}"
        if session.state.ending:
            raise GridError(problem, f"See how its session ended with: grid show {session.id}")
        raise GridError(problem, f"Stop it first with: grid pause {name}")
    alive = [] if session.state.ending else _live_processes(station, session)
    if alive and not override_live:
        raise GridError(
            f"{bead.id} cannot be parked while its processes live: {listed(alive)}. {staleness}",
            f"Stop its steps with: grid pause {name}\n"
            f"Or park it all the same with: grid park {name} --reason {quote(reason)} --override-live",
        )
    message = f"Parked by {actor}: {one_line(reason, 2000).rstrip('.')}."
    outcome = put_aside(station, bead, session, message, actor, until)
    _, deferred = station.locate(bead.id)
    saved = worktree.saved_ref if worktree.repository.resolve(worktree.saved_ref) else None
    return Parked(
        bead.id, bead.title, session.id, marker, deferred.defer_until or None, staleness, alive, outcome, saved
    )


def put_aside(
    station: StationParts, bead: Bead, session: Session, message: str, actor: str, until: str | None = None
) -> str:
    """Defer the bead and end its session, whatever that is doing. Return what became of its work."""
    if not session.state.ending or session.state.ending.done:  # Parking again may bring a new reason or date.
        _defer(station.substations[session.substation], bead, session, message, until, actor)
    if not session.state.ending:
        control.ask(station, Park(bead.id, session.id, message))
    return _await_parking(station, session)


def unpark(grid: Grid, bead_id: str, actor: str, waiver: Waiver = NO_WAIVER) -> Approvals:
    """Reopen and approve a parked bead. It starts over from the base, and its parked work stays under its ref."""
    station = grid.station
    substation, bead = station.locate(bead_id)
    session = station.ledger.latest_session(bead.id)
    name = quote(bead.id)
    ending = session.state.ending if session else None
    if session and not (ending and ending.done) and is_deferred(bead):
        remedy = f"Finish parking it with: grid park {name} --reason '...'"
        raise GridError(f"{bead.id} is deferred, but its session {session.id} has not ended.", remedy)
    if not (is_deferred(bead) or (ending and ending.parked)):
        raise GridError(f"{bead.id} is not parked.", f"See where it stands with: grid bead round {name}")
    approve(grid, [bead.id], actor, waiver, dry_run=True)
    if bead.defer_until or bead.status == "deferred":
        reopened = {"status": "open"} if bead.status == "deferred" else {}
        with effect("store undefer"):
            substation.store.update(bead.id, Edit({**reopened, "defer_until": ""}), actor)
    return approve(grid, [bead.id], actor, waiver)


def _marker(station: StationParts, bead: Bead, session: Session) -> str | None:
    """Return what allows the session to be parked, or None if nothing does."""
    if ending := session.state.ending:
        return "an earlier park" if ending.parked and (is_deferred(bead) or not ending.done) else None
    if bead.closed:
        return None
    gates = [gate.id for gate in station.ledger.open_gates() if gate.session == session.id]
    return listed(gates) or ("its pause" if session.state.paused else None)


def _defer(
    substation: SubstationParts, bead: Bead, session: Session, message: str, until: str | None, actor: str
) -> None:
    """Add the note, remove the stamp and defer the bead, in one write. With a date it stays open, and so comes back."""
    note = f"{message} ({session.id})"
    fields = {"status": "open" if until else "deferred", "defer_until": until or ""}
    edit = Edit(fields, dict.fromkeys(STAMP_KEYS), append_note="" if note in bead.notes else note)
    with effect("store defer"):
        written = substation.store.update(bead.id, edit, actor, if_status=bead.status)
    if written is None:
        raise GridError(f"{bead.id} changed while it was being parked, and was left alone.", "Run it again.")


def _await_parking(station: StationParts, session: Session) -> str:
    """Wait for the session to end, and return the reason. Raise if it has not ended, or ended some other way."""
    control.await_end(station, session.id)
    state = (station.ledger.session(session.id) or session).state
    if not (state.ending and state.ending.done):
        trouble = state.lifecycle_failure.trouble if state.lifecycle_failure else "Its processes have not ended yet."
        remedy = "Nothing is lost. Run this command again, or let a running station finish it."
        raise GridError(f"{session.bead} is not parked yet. {trouble}", remedy)
    if not state.ending.parked:
        remedy = f"See where it stands with: grid bead round {quote(session.bead)}"
        raise GridError(f"The session of {session.bead} ended before it could be parked. {state.ending.reason}", remedy)
    return state.ending.reason


def _live_processes(station: StationParts, session: Session) -> list[str]:
    """Describe the session's live processes. They are found by their environment, so orphans count too."""
    import psutil

    found = [
        f"{one_line(process.info['name'] or 'a process', 40)} (pid {process.pid})"
        for process in psutil.process_iter(["environ", "name"])
        if (process.info["environ"] or {}).get("GRID_SESSION_ID") == session.id
    ]
    # A job may run on another machine, and there only its runner knows. It takes a moment to notice a lost one.
    deadline = time.monotonic() + SETTLING_SECONDS
    while not found:
        steps = session.state.paths_with("running")
        running = [path for path in steps if station.runner.find(session.job_id(path)) is Progress.RUNNING]
        if not running or time.monotonic() > deadline:
            return [f"the job of {path}" for path in running]
        time.sleep(0.02)
    return found


def _staleness(worktree: Path) -> str:
    """Say when the worktree last changed. Nothing relies on this: an agent may be thinking in a quiet worktree."""
    if not worktree.is_dir():
        return "It has no worktree."
    latest = max(file.st_mtime for file in (worktree.stat(), *stats_under(worktree)))
    return f"Its worktree last changed {duration(time.time() - latest)} ago."
