"""How a verb reaches the lifecycle: through the running station, or by taking the lock itself."""

import time
from collections.abc import Callable
from pathlib import Path

from gridstation.base.database import DatabaseError
from gridstation.base.errors import GridError
from gridstation.engine import intents
from gridstation.engine.disk_space import first_shortage, folders_of
from gridstation.engine.intents import Intent, Leaving, StationCommand
from gridstation.engine.lock import Holder, find_holder, try_lock
from gridstation.engine.snapshot import observe
from gridstation.engine.station import StationParts
from gridstation.runtime.doorbell import ask_to_stop

PATIENCE_SECONDS = 60
_GLANCE_SECONDS = 0.01


def ask(station: StationParts, intent: Intent) -> None:
    """Returns once the intent is applied. Raises the station's refusal."""
    number = intents.leave(station.ledger, intent)
    if not _see_through(station, lambda: intents.reply_to(station.ledger, number) is not None):
        raise GridError(
            f"The station has not answered in {PATIENCE_SECONDS} s. The request is recorded, and will be applied.",
            "See what it is doing with: grid status",
        )
    reply = intents.reply_to(station.ledger, number)
    if reply and reply.refused:
        raise GridError(reply.problem, reply.remedy)


def wake(station: StationParts) -> None:
    find_holder(station.home, wake=True)


def await_stop(station: StationParts, bead: str) -> bool:
    """Waits until a paused bead's processes are gone."""

    def stopped() -> bool:
        session = station.ledger.latest_session(bead)
        return session is None or not (session.state.paused and session.state.having("running"))

    return _see_through(station, stopped)


def await_suspensions(station: StationParts) -> None:
    """Waits until nothing that a held-back bead has handed over can land, or until that has met trouble."""
    from gridstation.engine import suspensions

    if not any(map(suspensions.landing_steps, station.ledger.live_sessions())):
        return
    snapshot = observe(station, time.time())

    def tried() -> bool:
        sessions = (one for one in station.ledger.live_sessions() if one.substation in station.substations)
        return not any(any(suspensions.untried(snapshot, one)) for one in sessions)

    _see_through(station, tried)


def await_end(station: StationParts, session_id: str) -> bool:
    """Waits until a session whose bead was closed or edited has been put away, or has met a snag."""

    def ended() -> bool:
        session = station.ledger.session(session_id)
        return session is None or bool(
            session.state.lifecycle_failure or (session.state.ending and session.state.ending.done)
        )

    return _see_through(station, ended)


def direct(station: StationParts, order: Leaving) -> Holder | None:
    """Tells the running station to go down or to reload, and waits until it has. Answers who it was."""
    holder = _await_station(station)
    if holder is None:
        return None
    try:
        intents.leave(station.ledger, StationCommand(holder.pid, order))
    except DatabaseError:
        # A full disk or a damaged ledger must not keep anyone from stopping what spends.
        if order != "down":
            raise
        return halt(station)
    _await_leaving(station, holder)
    return holder


def halt(station: StationParts) -> Holder | None:
    """Stops the running station as Ctrl-C would, without using the ledger. Answers who it was."""
    if holder := _await_station(station):
        ask_to_stop(Path(holder.doorbell))
        _await_leaving(station, holder)
    return holder


def _await_leaving(station: StationParts, holder: Holder) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while find_holder(station.home, wake=True) == holder:
        if time.monotonic() > deadline:
            raise GridError(f"The station, pid {holder.pid}, is still finishing a step.", "Watch it with: grid status")
        time.sleep(_GLANCE_SECONDS * 2)


def stop_jobs(station: StationParts) -> bool:
    """Stops what a station that is down has left running."""
    if first_shortage(folders_of(station)):
        ask_jobs_to_stop(station)  # They cannot be collected until there is room.
        return False
    return _see_through(station, lambda: not running_jobs(station), leaving="down")


def ask_jobs_to_stop(station: StationParts) -> None:
    """Tells every running job to end. It waits for none, and writes nothing to the ledger."""
    for session in station.ledger.live_sessions():
        for path in session.state.having("running"):
            station.runner.stop(session.job_id(path))


def running_jobs(station: StationParts) -> int:
    return sum(len(session.state.having("running")) for session in station.ledger.live_sessions())


def _await_station(station: StationParts) -> Holder | None:
    """One that is starting or reloading has the lock and does not answer yet. It must not be taken for none."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (holder := find_holder(station.home)) is None:
        if not station.home.control.is_dir() or time.monotonic() > deadline:
            return None
        with try_lock(station) as held:
            if held:
                return None
        time.sleep(_GLANCE_SECONDS)
    return None if holder.role == "verb" else holder


def _see_through(station: StationParts, done: Callable[[], bool], leaving: Leaving | None = None) -> bool:
    deadline, rung = time.monotonic() + PATIENCE_SECONDS, None
    while not done():
        if time.monotonic() > deadline:
            return False
        if holder := find_holder(station.home, wake=rung is None):
            rung = holder if rung in (None, holder) else None
        else:
            rung = None
            with try_lock(station) as held:
                if held:
                    from gridstation.engine import resident

                    with resident.opened(station, "verb", scope=set()) as loop:
                        loop.leaving = leaving
                        resident.serve(loop, lambda rest: not rest.busy)
                    return done()
        time.sleep(_GLANCE_SECONDS)
    return True
