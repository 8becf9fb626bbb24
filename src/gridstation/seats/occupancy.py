"""Keeps a seat occupied: one occupant at a time, and the next one after a handoff or, if asked, a new gate."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gridstation.agents.environments import AgentEnvironment
from gridstation.base.errors import GridError, nearest
from gridstation.base.files import lock_if_free, write_whole
from gridstation.base.text import counted, listed, printable
from gridstation.engine.records import Gate
from gridstation.packs.grid import Grid
from gridstation.seats.disc import Disc, body_of
from gridstation.seats.launch import SeatExit, launch_for, role_of, run_on_terminal
from gridstation.seats.prime import Program
from gridstation.seats.succession import Succession, archive_handoff

_DAY = 24 * 3600
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Occupancy:
    """The loop that launches one agent after another in a seat."""

    grid: Grid
    disc: Disc
    environment: AgentEnvironment
    program: Program
    report: Callable[[str], None]

    def run(self, *, once: bool, wake: bool, most_relaunches: int) -> None:
        """Launch an occupant, and another each time that one leaves a handoff or, with `wake`, a new gate opens."""
        role_of(self.grid, self.environment, self.disc.seat)  # Refuses a seat without a role before it is locked.
        self.environment.check_installed()
        with self._lock_seat() as lock:
            woken_by: list[Gate] = []
            while True:
                known = {gate.id for gate in self.grid.station.ledger.open_gates()}
                ended = self._occupy(lock, woken_by)
                waiting = self.disc.handoffs()
                if once or ended.told_to_stop or not (waiting or wake):
                    for handoff in waiting:
                        self.report(handoff.age_line)
                    return
                woken_by = [] if waiting else self._await_gates(known)
                self._count_relaunch(most_relaunches)

    def _occupy(self, lock: int, woken_by: list[Gate]) -> SeatExit:
        """Consume the waiting handoff, if there is one, and run one occupant with it."""
        disc = self.disc
        name = self.environment.name
        role = role_of(self.grid, self.environment, disc.seat)
        disc.folder.mkdir(parents=True, exist_ok=True)
        for handoff in disc.handoffs():
            self.report(handoff.age_line)
        consumed = archive_handoff(disc)
        with self._putting_back_on_failure(consumed):
            if consumed:
                self.report(f"Archived it in {consumed.commit[:10]}.")
            self.report(f"Seating {name} as {disc.seat}.")
            body = printable(body_of(consumed.note)) if consumed else ""
            launch = launch_for(self.grid, self.environment, disc, self.program, role, body, woken_by)
            ended = run_on_terminal(launch, disc.home, lock)
            if ended.code:
                how = f"exit {ended.code}" if ended.code > 0 else f"signal {-ended.code}"
                remedy = f"Take the seat again with: {self.program.command} seat {disc.seat}"
                raise GridError(f"{name} left the seat {disc.seat} with {how}.", remedy)
        return ended

    @contextmanager
    def _putting_back_on_failure(self, consumed: Succession | None) -> Iterator[None]:
        """Put the handoff back if the occupant fails without writing the next one, since it may never have read it."""
        try:
            yield
        except BaseException:
            if consumed and not self.disc.handoffs():
                try:
                    self.disc.put_back(consumed.handoff, consumed.note)
                    self.report(f"The handoff is back on the disc: {consumed.handoff.path}")
                except (GridError, OSError):
                    self.report(f"Read the handoff with: git show {consumed.commit[:10]}:./{consumed.handoff.path}")
            raise

    def _await_gates(self, known: set[str]) -> list[Gate]:
        self.report(f"The seat {self.disc.seat} is empty until a gate opens. Ctrl-C ends the wait.")
        while not (new := [gate for gate in self.grid.station.ledger.open_gates() if gate.id not in known]):
            time.sleep(_POLL_SECONDS)
        self.report(f"Woken by {listed([gate.id for gate in new])}.")
        return new

    @contextmanager
    def _lock_seat(self) -> Iterator[int]:
        path = self._control_file("lock")
        with lock_if_free(path) as lock:
            if lock is None:
                pid = path.read_text() or "unknown"
                raise GridError(
                    f"The seat {self.disc.seat} is taken, by pid {pid} or the agent it started.",
                    "Leave that one first, or take another seat.",
                )
            lock.truncate(0)
            print(os.getpid(), end="", file=lock, flush=True)
            yield lock.fileno()

    def _count_relaunch(self, most: int) -> None:
        """Record a relaunch, and refuse if there have been `most` in the last day.

        Relaunches happen unasked and each one costs money, so the count is kept in a file that outlives this process.
        """
        record = self._control_file("relaunches")
        now = time.time()
        recent: list[float] = []
        with suppress(FileNotFoundError, msgspec.DecodeError):
            recent = [at for at in msgspec.json.decode(record.read_bytes(), type=list[float]) if now - at < _DAY]
        if len(recent) >= most:
            raise GridError(
                f"The seat {self.disc.seat} has been relaunched {counted(len(recent), 'time')} in 24 hours.",
                f"Start the next yourself, or raise --max-relaunches: {self.program.command} seat {self.disc.seat}",
            )
        write_whole(record, msgspec.json.encode([*recent, now]))

    def _control_file(self, kind: str) -> Path:
        return self.grid.station.home.control / f"seat-{self.disc.seat}.{kind}"


def environment_named(grid: Grid, name: str | None) -> AgentEnvironment:
    """Return the environment with this name, or the station's default one."""
    environments = grid.agents.environments
    if name is not None and name not in environments:
        raise GridError(f'There is no environment named "{name}".', nearest(name, environments))
    return environments[name or grid.config.agents.environment]
