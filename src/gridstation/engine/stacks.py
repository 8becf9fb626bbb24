"""Which unmerged changes a bead may be built on, as a pure function of a snapshot.

A bead is *stacked* on blockers whose changes wait for review. The engine only says which sessions those are, and holds
the bead while one of them is not ready. What it means to build on a change is up to the steps.
"""

from shlex import quote
from typing import TYPE_CHECKING

from msgspec import Struct

from gridstation.beads.graph import PROVIDES
from gridstation.beads.ready import EXTERNAL
from gridstation.engine.session import Hold, Session

if TYPE_CHECKING:
    from gridstation.engine.snapshot import StationSnapshot


class Stack(Struct, frozen=True):
    """What lies beneath one bead."""

    below: tuple[Session, ...] = ()
    """The sessions of its blockers and of theirs, in an order in which they can merge."""
    depth: int = 0
    """The length of the longest chain beneath it."""
    done: tuple[str, ...] = ()
    """Its blockers that are closed."""
    is_blocked: bool = False
    """It has a blocker that it cannot be built on now. The fields above are then empty."""
    missing: str = ""
    """The bead beneath it that has no change waiting for review, if that is the cause."""

    @property
    def version(self) -> object:
        """A value that differs whenever something beneath the bead may have changed."""
        return self.is_blocked, [(session.id, session.state.attempts) for session in self.below]


def stack_of(snapshot: "StationSnapshot", substation: str, bead_id: str) -> Stack:
    return _stack_of(snapshot, substation, bead_id, {})


def hold_on_stacked(snapshot: "StationSnapshot", missing: str) -> Hold:
    """Return the hold on a bead whose blocker `missing` has no change waiting for review."""
    remedy = f"It goes on by itself once that waits for review. See where it stands with: grid mount {quote(missing)}"
    if missing in snapshot.sessions:
        return Hold("blocked", f"It waits for {missing}, whose change is not ready to build on.", remedy)
    return Hold("blocked", f"It waits for {missing}, which has no change to build on. Its own work is kept.", remedy)


def _stack_of(snapshot: "StationSnapshot", substation: str, bead_id: str, known: dict[str, Stack]) -> Stack:
    if bead_id not in known:
        known[bead_id] = Stack(is_blocked=True)  # What a cycle comes back to.
        known[bead_id] = _work_out(snapshot, substation, bead_id, known)
    return known[bead_id]


def _work_out(snapshot: "StationSnapshot", substation: str, bead_id: str, known: dict[str, Stack]) -> Stack:
    graph = snapshot.graphs.get(substation)
    if not (bead := graph.get(bead_id) if graph else None):
        return Stack(is_blocked=True)
    readiness = snapshot.readiness[substation]
    parts = snapshot.station.substations[substation]
    stacks_on = parts.stacks_on
    if not stacks_on:
        own, is_blocked = snapshot.sessions.get(bead_id), bool(readiness.blockers(bead))
        if not (is_blocked and own) or parts.is_up_to_date(own, ()):
            return Stack(is_blocked=is_blocked)
        # It was stacked before the setting was turned off, and must go on following what it stands on.
        stacks_on = frozenset(snapshot.station.substations)
    prerequisites = readiness.prerequisites(bead)
    if prerequisites.is_conditional:
        return Stack(is_blocked=True)
    below: dict[str, Session] = {}
    depth = 0
    for name in prerequisites.open:
        is_export = name.startswith(EXTERNAL)
        session = _provider(snapshot, stacks_on, name) if is_export else snapshot.sessions.get(name)
        if session is None:
            return Stack(is_blocked=True, missing="" if is_export else name)
        if session.state.paused or not session.state.paths_with("in_review"):
            return Stack(is_blocked=True, missing=session.bead)
        beneath = _stack_of(snapshot, session.substation, session.bead, known)
        if beneath.is_blocked:
            return Stack(is_blocked=True, missing=beneath.missing)
        if not snapshot.station.substations[session.substation].is_up_to_date(session, beneath.below):
            return Stack(is_blocked=True, missing=session.bead)
        below |= {lower.id: lower for lower in (*beneath.below, session)}
        depth = max(depth, beneath.depth + 1)
    return Stack(tuple(below.values()), depth, tuple(prerequisites.done))


def _provider(snapshot: "StationSnapshot", stacks_on: frozenset[str], external: str) -> Session | None:
    """Return the live session whose bead provides the export, if its substation is one that can be built on."""
    project, _, export = external.removeprefix(EXTERNAL).partition(":")
    if project not in stacks_on or project not in snapshot.graphs:
        return None
    for session in snapshot.sessions.values():
        bead = snapshot.graphs[project].get(session.bead) if session.substation == project else None
        if bead and PROVIDES + export in bead.labels:
            return session
    return None
