"""The merge train: the order in which sessions pass through the steps of a queue, as a pure function of their states.

Each session in the train runs the queue's first step after the one ahead of it has, and so can build on that one's
work. The middle steps run side by side. Only the session at the head runs the last step.

A session that fails stands aside: those behind it start over without it, and nobody waits for it. It goes on once all
that it stood on have landed, so whatever it then finds wrong is its own fault.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from gridstation.engine.planner import queue_steps, startable
from gridstation.engine.session import Session, TrainPlace


class Arrangement(Struct, frozen=True):
    """What the sessions that are at a step of a queue are to do. All are keyed by the session's id."""

    cleared: dict[str, TrainPlace | None]
    """Those whose step may start, each with the place that it has from then on."""
    ahead: dict[str, Session]
    """For those that are cleared, the session to build on."""
    outdated: dict[str, str]
    """Those that no longer stand on the one ahead of them, each with the step to start over from."""


class _Member(Struct, frozen=True):
    session: Session
    path: str
    """The step that it runs, or is about to."""
    first: str
    last: str
    length: int

    @property
    def place(self) -> TrainPlace:
        return self.session.state.train or TrainPlace()

    @property
    def is_running(self) -> bool:
        return self.session.state.steps[self.path].status == "running"

    @property
    def has_begun(self) -> bool:
        """Whether it has been put on the one ahead of it, or that is under way."""
        step = self.session.state.steps[self.first]
        return self.place.aside or (step.status != "pending" and not step.superseded)

    @property
    def work(self) -> str | None:
        """A name for the work that it offers to build on, or None until its first step has made that."""
        is_made = self.session.state.steps[self.first].status == "done"
        return self.session.job_id(self.first) if is_made else None


def arrange(sessions: Iterable[Session], length_of: Callable[[Session, str], int]) -> Arrangement:
    """Arrange every queue. `length_of` is given a session and its queue's last step."""
    sessions = list(sessions)
    queues: dict[tuple[str, str | None], list[_Member]] = defaultdict(list)
    for session in sessions:
        if path := _step_in_a_queue(session):
            paths = queue_steps(session.circuit, path)
            member = _Member(session, path, paths[0], paths[-1], length_of(session, paths[-1]))
            queues[session.substation, session.circuit.steps[path].queue].append(member)
    unlanded = {one.id for one in sessions if not (one.state.ending and one.state.ending.result == "landed")}
    arrangement = Arrangement({}, {}, {})
    for members in queues.values():
        members.sort(key=_rank)
        _arrange_train([member for member in members if member.length], unlanded, arrangement)
        arrangement.cleared.update({member.session.id: None for member in members if not member.length})
        _allow_one_last_step(members, arrangement)
    return arrangement


def _arrange_train(members: list[_Member], unlanded: set[str], arrangement: Arrangement) -> None:
    next_number = max((member.place.number for member in members), default=0) + 1
    line: list[_Member] = []
    for member in members:
        session, place = member.session, member.place
        nearest = line[-1] if line else None
        should_stand_on = nearest.work if nearest else ""
        stands_on = place.behind if place.behind.partition("/")[0] in unlanded else ""
        head_only = place.head_only or member.length == 1
        must_be_at_head = head_only or place.aside or member.path == member.last
        number = place.number or next_number
        if member.has_begun and stands_on != should_stand_on:
            # Its last step may be landing it this very moment. That step checks for itself what it stands on.
            if not (member.is_running and member.path == member.last):
                arrangement.outdated[session.id] = member.first
        elif nearest is None:
            arrangement.cleared[session.id] = TrainPlace(number, "", place.aside, head_only)
        elif nearest.work and len(line) < member.length and not must_be_at_head:
            arrangement.cleared[session.id] = TrainPlace(number, nearest.work)
            arrangement.ahead[session.id] = nearest.session
        if not (place.number or member.is_running):
            return  # One joins at a time.
        if not place.aside:
            line.append(member)


def _allow_one_last_step(members: list[_Member], arrangement: Arrangement) -> None:
    at_last = [member for member in members if member.path == member.last]
    is_taken = any(member.is_running for member in at_last)
    for member in at_last:
        if is_taken:
            arrangement.cleared.pop(member.session.id, None)
        is_taken |= member.session.id in arrangement.cleared


def _step_in_a_queue(session: Session) -> str | None:
    state = session.state
    paths = state.paths_with("running") + (startable(session.circuit, state) if state.has_slot else [])
    return next((path for path in paths if session.circuit.steps[path].queue), None)


def _rank(member: _Member) -> tuple[float, int, int, float, str]:
    """Order by place. Of those that have yet to join, the furthest through the queue is first, then the most urgent."""
    session = member.session
    # Release 0.1 gave no places, and ran one at a time.
    number = member.place.number or (0 if member.is_running else math.inf)
    progress = queue_steps(session.circuit, member.path).index(member.path)
    return number, -progress, session.priority, session.started_at, session.id
