"""Runs a station in this process: resident for `up`, or for one bead for `run`."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from gridstation.base.errors import is_disk_full
from gridstation.base.installed_code import pin
from gridstation.daemon import restarts
from gridstation.daemon.full_disk import WATCH_SECONDS, DiskWatch
from gridstation.daemon.live import LiveStation
from gridstation.daemon.messages import Messenger
from gridstation.daemon.notify import Notifier
from gridstation.daemon.reloading import Reloader
from gridstation.daemon.server import Port, Server, Service
from gridstation.daemon.tracing.sender import TraceSender
from gridstation.engine import control, intents, resident
from gridstation.engine.intents import ExitMode, Pause, StationCommand
from gridstation.engine.lock import Holder, HolderKind, announced, find_holder, try_lock
from gridstation.engine.loop import Loop, TickResult
from gridstation.engine.records import Event
from gridstation.ops.rounds import RoundReport, round_report
from gridstation.ops.storage_checks import backing_up, stop_forgotten_jobs
from gridstation.packs.grid import Grid
from gridstation.runtime.awake import KeepAwake, inhibitor
from gridstation.runtime.interrupt import Interrupt

MAX_WAIT_SECONDS = 60
_FOLLOW_SECONDS = 0.1


@dataclass
class Listener:
    """Where a station in this process sends its events and its warnings."""

    event: Callable[[Event], None]
    warning: Callable[[str], None]


def up(
    reloader: Reloader,
    listener: Listener,
    *,
    max_wait: float | None,
    services: Sequence[Service] = (),
    port: Port | None = None,
) -> float | None:
    """Serve until told to stop or, given `max_wait`, until idle. Return when a limit that still holds will lift."""
    lifts_at: float | None = None

    def finished(loop: Loop, tick: TickResult) -> bool:
        nonlocal lifts_at
        reloader.settle()
        if interrupt.seen and loop.exit_mode != "down":
            loop.exit_mode = "down"
            loop.station.doorbell.ring()
            return False
        if loop.exit_mode:
            return not tick.busy
        if max_wait is None or tick.busy or min(tick.resume_times, default=float("inf")) <= time.time() + max_wait:
            return False
        lifts_at = min(tick.resume_times, default=None)
        return True

    server = Server(services, LiveStation(), listener.warning, port, reloader.grid.station.home.last_address)
    successor = None
    with Interrupt().armed() as interrupt, resident.station_lock(reloader.grid.station), server:
        try:
            while _serve(reloader.grid, "station", None, listener, interrupt, finished, max_wait, server) == "reload":
                if reloader.restarting and not interrupt.seen:
                    successor = restarts.RestartState(reloader.generation + 1, server.give_up_port())
                    break
                if refusal := reloader.renew():
                    listener.warning(f"The station keeps its old configuration. {refusal.problem}")
        finally:
            reloader.close(restarted=successor is not None)
    if successor:
        restarts.restart_with(successor)
    return lifts_at


def drive(grid: Grid, bead: str, actor: str, listener: Listener, show: Callable[[RoundReport], None]) -> RoundReport:
    """Take one bead as far as it goes without a person, through whichever process holds the lock. Ctrl-C pauses it."""
    station = grid.station
    last_holder = None
    sent_away = False

    def is_over() -> bool:
        report = round_report(grid, bead)
        show(report)
        return interrupt.seen or _has_settled(report)

    def finished(loop: Loop, tick: TickResult) -> bool:
        # What holds the bead back may be a merge that the loop is about to see.
        if not loop.exit_mode and is_over() and (interrupt.seen or not loop.tasks):
            loop.exit_mode = "leave"
            station.doorbell.ring()
            return False
        return bool(loop.exit_mode) and not tick.busy

    with Interrupt().armed() as interrupt:
        while True:
            if holder := find_holder(station.home):
                if holder != last_holder:
                    _ask_to_drive(grid, holder, bead)
                    last_holder = holder
            else:
                with try_lock(station) as held:
                    # A station that reloads keeps the lock. Whoever stopped one meant its beads to stop too.
                    if held and last_holder and last_holder.role == "station":
                        break
                    if held:
                        leaving = _serve(grid, "run", {bead}, listener, interrupt, finished, MAX_WAIT_SECONDS)
                        sent_away = leaving == "down"
            if is_over() or sent_away:
                break
            time.sleep(_FOLLOW_SECONDS)
        if interrupt.seen and not _has_settled(round_report(grid, bead)):
            control.ask(station, Pause(bead, actor))
            control.await_stop(station, bead)
    report = round_report(grid, bead)
    show(report)
    return report


def _ask_to_drive(grid: Grid, holder: Holder, bead: str) -> None:
    """Add the bead to those of another `grid run`. A resident station drives every bead unasked."""
    if holder.role == "run":
        intents.submit(grid.station.ledger, StationCommand(holder.pid, "drive", bead))
        control.wake(grid.station)


def _has_settled(report: RoundReport) -> bool:
    held_long = report.needs_person or (report.until or 0) > time.time() + MAX_WAIT_SECONDS
    return report.state not in ("running", "queued") or held_long


def _serve(
    grid: Grid,
    role: HolderKind,
    scope: set[str] | None,
    listener: Listener,
    interrupt: Interrupt,
    finished: Callable[[Loop, TickResult], bool],
    patience: float | None,
    server: Server | None = None,
) -> ExitMode | None:
    """Run loops until one is `finished`, and return how it was told to leave. `patience` is for a full disk."""
    pin()
    station = grid.station
    ledger = station.ledger
    station.home.save_config_copy()
    last_event = ledger.last_event()
    interrupt.wake = station.doorbell.ring

    def interrupted() -> bool:
        interrupt.seen |= station.doorbell.stop_asked
        return interrupt.seen

    def announce_unrecorded(event: Event) -> None:
        notifier.send_unrecorded(event)
        messenger.note(event)
        listener.warning(f"{event.message}\n{event.details['remedy']}")

    def after_tick(tick: TickResult) -> bool:
        nonlocal last_event
        if not loop.tasks:
            disks.note_recovery()
        for event in ledger.events(after=last_event):
            last_event = event.number
            notifier.nudge(event)
            messenger.note(event)
            traces.nudge()
            listener.event(event)
            if server:
                server.live.publish(event)
        # Between two beads the loop is busy and has no session, which is no reason to let go.
        work_remains = _work_remains(loop, tick)
        if work_remains or not tick.busy:
            awake.hold(work_remains)
        if not (work_remains or tick.busy or loop.exit_mode):
            messenger.idle()
        if tick.busy:
            tick.check_times.append(time.time() + WATCH_SECONDS)
        interrupted()
        return finished(loop, tick)

    with ExitStack() as stack:
        notifier = stack.enter_context(Notifier(grid, listener.warning))
        # Whoever typed `grid run` is watching it.
        messenger = stack.enter_context(Messenger(grid, listener.warning, is_on=role == "station"))
        traces = stack.enter_context(TraceSender(ledger, listener.warning))
        stack.enter_context(announced(station, role, server.addresses if server else {}))
        stack.enter_context(backing_up(station, listener.warning))
        keep_awake = inhibitor() if grid.config.station.keep_awake else None
        awake = stack.enter_context(closing(KeepAwake(keep_awake, listener.warning)))
        disks = DiskWatch(grid, announce_unrecorded)
        stop_forgotten_jobs(station)
        while True:
            with resident.new_loop(station, role, scope) as loop:
                if server:
                    server.live.follow(grid, loop.graph)
                    server.start()
                try:
                    resident.serve(loop, after_tick, disks.require_room)
                    if loop.exit_mode in ("down", "leave"):
                        messenger.stopped("It was told to. Start it again with: grid up")
                    return loop.exit_mode
                except Exception as error:
                    if not is_disk_full(error):
                        raise
                    disks.note_full(error)
            leaving = loop.exit_mode or disks.await_room(interrupted, patience)
            if leaving in ("down", "leave"):
                messenger.stopped("Its disk is full. Free some space, then start it again with: grid up")
            if leaving == "down":
                control.ask_jobs_to_stop(station)
            if leaving:
                return leaving


def _work_remains(loop: Loop, tick: TickResult) -> bool:
    """Return whether anything will move without a person."""
    return bool(tick.resume_times) or any(session.state.has_slot for session in loop.cache.sessions.values())
