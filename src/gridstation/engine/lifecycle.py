"""The two ends of a session: admitted and claimed, then retired."""

import random
import string
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.home import SESSION_PREFIX
from gridstation.beads.model import Bead
from gridstation.engine import claims, transitions
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.records import Event
from gridstation.engine.session import CleanUp, Session
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.engine.tasks import Tasks

T = TypeVar("T")


class Lifecycle:
    def __init__(self, station: StationParts, cache: LedgerCache, tasks: Tasks, chance: random.Random) -> None:
        self._station = station
        self._cache = cache
        self._tasks = tasks
        self._chance = chance
        self._claimant = station.claimant
        self._folder = station.work_folder

    def admit(self, substation: SubstationParts, bead: Bead) -> None:
        order = substation.order_for(bead)
        circuit = substation.circuit_for(order)
        session = Session(
            id=SESSION_PREFIX + "".join(self._chance.choices(string.digits + string.ascii_lowercase, k=8)),
            substation=substation.name,
            order=order,
            revision=self._cache.approvals[bead.id].revision,
            circuit=circuit,
            priority=bead.priority,
            assignee="" if bead.assignee == self._claimant else bead.assignee,
            started_at=self._cache.clock(),
            state=transitions.initial_state(circuit),
        )
        self._cache.open(session)

    def claim(self, session: Session) -> None:
        store = self._station.substations[session.substation].store
        work = partial(_result_or_error, lambda: claims.claim(store, session, self._claimant))
        self._tasks.start((session.id, "claim"), work, partial(self._on_claimed, session.bead))

    def _on_claimed(self, bead: str, answer: bool | Exception) -> None:
        session = self._cache.sessions[bead]
        if answer is True:
            self._cache.change(session, transitions.claimed(session.state), Event("claimed", ""))
        elif answer is False:
            reason = "Someone else took the bead before the station could claim it."
            state = transitions.end(session.circuit, session.state, "void", reason)
            self._cache.change(session, state, Event("voiding", reason))
        else:
            self._record_failure(session, f"It could not be claimed. {answer}")

    def retire(self, session: Session) -> None:
        """Land or void-retire the session, once none of its work is in flight."""
        if not self._tasks.any_for(session.id):
            work = partial(_result_or_error, lambda: self._save_and_clean_up(session))
            self._tasks.start((session.id, "retire"), work, partial(self._on_retired, session.bead))

    def _save_and_clean_up(self, session: Session) -> CleanUp:
        substation = self._station.substations[session.substation]
        ending = session.state.ending
        assert ending
        if ending.result == "landed":
            claims.close(substation.store, session, self._claimant, ending.reason)
        clean_up = substation.save_and_clean_up(session, self._folder / session.id)
        if ending.result == "void":
            claims.release(substation.store, session, self._claimant)
        return clean_up

    def _on_retired(self, bead: str, answer: CleanUp | Exception) -> None:
        session = self._cache.sessions[bead]
        if isinstance(answer, Exception):
            self._record_failure(session, f"Its session could not be ended. {answer}")
            return
        state = transitions.retired(session.state, answer)
        assert state.ending
        self._cache.change(session, state, Event(state.ending.result, state.ending.reason))

    def _record_failure(self, session: Session, trouble: str) -> None:
        state = transitions.stuck(session.state, trouble, self._cache.clock())
        self._cache.change(session, state, Event("stuck", trouble))


def _result_or_error(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except (GridError, OSError) as error:
        stop_if_disk_is_full(error)
        return error
