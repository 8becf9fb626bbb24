"""Takes approvals back. A bead that has started is stopped, and its work is saved."""

import time
from typing import Annotated

from msgspec import Meta, Struct

from gridstation.beads.edits import Edit
from gridstation.engine import control
from gridstation.ops.calls import Arguments, Caller, Name
from gridstation.ops.filing.approve import is_epic, open_descendants
from gridstation.steps.orders import STAMP_KEYS


class Unapprove(Arguments, frozen=True):
    ids: Annotated[tuple[Name, ...], Meta(min_length=1)]


class WithdrawnApproval(Struct, frozen=True):
    id: str
    title: str
    was_approved: bool
    session_end: str = ""
    """What became of its work, if it had started."""
    is_closed: bool = False
    """It had landed or been closed, so there was nothing to take back."""


def unapprove(caller: Caller, arguments: Unapprove) -> list[WithdrawnApproval]:
    """Withdraw the approval of those beads, and of the open ones under an epic. An unknown id refuses all."""
    station, actor = caller.grid.station, caller.actor()
    ledger = station.ledger
    found = {
        member.id: (substation, member)
        for substation, bead in map(station.locate, arguments.ids)
        for member in (open_descendants(substation.store.graph(), bead) if is_epic(substation, bead) else [bead])
    }
    # All at once, or a dependant could start in the moment between two.
    with ledger.atomically("unapprove"):
        approvals = list(filter(None, (ledger.approval(bead.id) for _, bead in found.values() if not bead.closed)))
        for approval in approvals:
            ledger.revoke(approval, f"Unapproved by {actor}.", time.time())
    control.wake(station)
    live = {session.bead: session for session in ledger.live_sessions()}
    withdrawn = []
    for substation, bead in found.values():
        if any(map(bead.meta, STAMP_KEYS)) and not bead.closed:
            substation.store.update(bead.id, Edit(metadata=dict.fromkeys(STAMP_KEYS)), actor)
        session_end = ""
        if session := live.get(bead.id):
            control.await_end(station, session.id)
            state = (ledger.session(session.id) or session).state
            session_end = state.ending.reason if state.ending and state.ending.done else "Its session is still ending."
        was_approved = any(approval.bead == bead.id for approval in approvals)
        withdrawn.append(WithdrawnApproval(bead.id, bead.title, was_approved, session_end, bead.closed))
    return withdrawn
