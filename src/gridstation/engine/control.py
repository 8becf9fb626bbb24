"""How a verb reaches the lifecycle: through the running station, or by taking the lock itself."""

import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from gridstation.base.database import DatabaseError
from gridstation.base.errors import GridError
from gridstation.engine import intents
from gridstation.engine.disk_space import first_shortage, folders_of
from gridstation.engine.intents import ExitMode, Intent, IntentReply, StationCommand
from gridstation.engine.lock import Holder, announced, find_holder, try_lock
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts
from gridstation.runtime.doorbell import ask_to_stop

TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.01


def ask(station: StationParts, intent: Intent) -> None:
    """Have the station apply the intent, and wait until it has. Raise its refusal as a GridError."""
    [reply] = ask_together(station, [intent])
    if reply.refused:
        raise GridError(reply.problem, reply.remedy)


def ask_together(station: StationParts, asked: Sequence[Intent]) -> list[IntentReply]:
    """Record the intents in one transaction, wait until the station has applied them, and return its replies."""
    with station.ledger.atomically("intent"):
        numbers = [intents.submit(station.ledger, intent) for intent in asked]
    if not _drive_until(station, lambda: all(intents.reply_to(station.ledger, number) for number in numbers)):
        raise GridError(
            f"The station has not answered in {TIMEOUT_SECONDS} s. The request is recorded, and will be applied.",
            "See what it is doing with: grid status",
        )
    return [intents.reply_to(station.ledger, number) or IntentReply() for number in numbers]


def wake(station: StationParts) -> None:
    find_holder(station.home, wake=True)


def await_stop(station: StationParts, bead: str) -> bool:
    """Wait until a paused bead's processes are gone. Return False on a timeout."""

    def stopped() -> bool:
        session = station.ledger.latest_session(bead)
        return session is None or not (session.state.paused and session.state.paths_with("running"))

    return _drive_until(station, stopped)


def await_suspensions(station: StationParts) -> None:
    """Wait until nothing that a held-back bead has handed over can land, or until suspending it has failed."""
    from gridstation.engine import suspensions

    if not any(map(suspensions.landing_steps, station.ledger.live_sessions())):
        return
    snapshot = observe(station, time.time())

    def tried() -> bool:
        sessions = (session for session in station.ledger.live_sessions() if session.substation in station.substations)
        return not any(any(suspensions.untried(snapshot, session)) for session in sessions)

    _drive_until(station, tried)


def await_end(station: StationParts, session_id: str) -> bool:
    """Wait until an ending session has been retired, or retiring it has failed. Return False on a timeout."""

    def ended() -> bool:
        session = station.ledger.session(session_id)
        if session is None or session.state.lifecycle_failure:
            return True
        return session.state.ending is not None and session.state.ending.done

    return _drive_until(station, ended)


def drive_without_spending(station: StationParts, beads: Collection[str], done: Callable[[], bool]) -> None:
    """Wait until `done`, however long that takes. If no station runs, move those beads here, with no paid call."""
    asked: Holder | None = None
    while not done():
        if holder := find_holder(station.home):
            if holder.role == "run" and holder != asked:
                for bead in beads:
                    intents.submit(station.ledger, StationCommand(holder.pid, "drive", bead))
                wake(station)
                asked = holder
        else:
            with try_lock(station) as held:
                if held:
                    return _serve_until(station, beads, done)
        time.sleep(_POLL_SECONDS * 10)
    return None


def _serve_until(station: StationParts, beads: Collection[str], done: Callable[[], bool]) -> None:
    from gridstation.engine import resident
    from gridstation.engine.loop import TickResult

    def finished(tick: TickResult) -> bool:
        is_stuck = not tick.busy and min(tick.resume_times, default=float("inf")) > time.time() + TIMEOUT_SECONDS
        if not loop.exit_mode and (is_stuck or done()):
            loop.exit_mode = "leave"
            station.doorbell.ring()
            return False
        return bool(loop.exit_mode) and not tick.busy

    with announced(station, "run", {}), resident.new_loop(station, "run", set(beads), spends=False) as loop:
        resident.serve(loop, finished)


def command_station(station: StationParts, order: ExitMode) -> Holder | None:
    """Tell the running station to go down or to reload, and wait until it has. Return it, or None if none ran."""
    holder = _await_station(station)
    if holder is None:
        return None
    try:
        intents.submit(station.ledger, StationCommand(holder.pid, order))
    except DatabaseError:
        # A full disk or a damaged ledger must not keep anyone from stopping what spends.
        if order != "down":
            raise
        return halt(station)
    _await_leaving(station, holder)
    return holder


def halt(station: StationParts) -> Holder | None:
    """Stop the running station as Ctrl-C would, without using the ledger. Return it, or None if none ran."""
    if holder := _await_station(station):
        ask_to_stop(Path(holder.doorbell))
        _await_leaving(station, holder)
    return holder


def _await_leaving(station: StationParts, holder: Holder) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while find_holder(station.home, wake=True) == holder:
        if time.monotonic() > deadline:
            raise GridError(f"The station, pid {holder.pid}, is still finishing a step.", "Watch it with: grid status")
        time.sleep(_POLL_SECONDS * 2)


def stop_jobs(station: StationParts) -> bool:
    """Stop the jobs that a station which is down has left running. Return whether all have been collected."""
    if first_shortage(folders_of(station)):
        ask_jobs_to_stop(station)  # They cannot be collected until there is room.
        return False
    return _drive_until(station, lambda: not running_jobs(station), leaving="down")


def ask_jobs_to_stop(station: StationParts) -> None:
    """Tell every running job to end, without waiting for it and without writing to the ledger."""
    for session in station.ledger.live_sessions():
        for path in session.state.paths_with("running"):
            station.runner.stop(session.job_id(path))


def running_jobs(station: StationParts) -> int:
    return sum(len(session.state.paths_with("running")) for session in station.ledger.live_sessions())


def _await_station(station: StationParts) -> Holder | None:
    """Return the running station, if any. Wait for one that is starting or reloading, and does not answer yet."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (holder := find_holder(station.home)) is None:
        if not station.home.control.is_dir() or time.monotonic() > deadline:
            return None
        with try_lock(station) as held:
            if held:
                return None
        time.sleep(_POLL_SECONDS)
    return None if holder.role == "verb" else holder


def _drive_until(station: StationParts, done: Callable[[], bool], leaving: ExitMode | None = None) -> bool:
    """Wait until `done`, and return False on a timeout. If nobody holds the lock, run the loop in this process."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    woken: Holder | None = None  # Each holder of the lock is woken once.
    while not done():
        if time.monotonic() > deadline:
            return False
        if holder := find_holder(station.home, wake=woken is None):
            woken = holder if woken in (None, holder) else None
        else:
            woken = None
            with try_lock(station) as held:
                if held:
                    from gridstation.engine import resident

                    with announced(station, "verb", {}), resident.new_loop(station, "verb", scope=set()) as loop:
                        loop.exit_mode = leaving
                        resident.serve(loop, lambda tick: not tick.busy)
                    return done()
        time.sleep(_POLL_SECONDS)
    return True
