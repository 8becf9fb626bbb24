"""What a session does to other beads than its own. Each edit looks first, so it is safe to repeat."""

from collections.abc import Sequence
from threading import Lock

from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.base.text import one_line
from gridstation.beads.edits import Edit
from gridstation.beads.model import PARENT_CHILD, Bead, Edge
from gridstation.beads.store import WorkStore
from gridstation.engine.ledger import Ledger
from gridstation.engine.session import Session
from gridstation.steps.answers import clipped
from gridstation.steps.orders import STAMP_KEYS, reverted_by
from gridstation.steps.past_objections import record_objection
from gridstation.steps.request import stems_of
from gridstation.steps.services import StepServices

PROPOSED_BY = "grid.proposed_by"
"""The metadata of a follow-up, which names the bead whose builder proposed it."""
PLANNED = "grid.planned"
"""The metadata of an epic that `grid plan` made. It closes with its last child."""
MOST_FOLLOW_UPS = 3
"""For one bead, over all its rounds and sessions."""
_ACTOR = "gridstation"
_filing = Lock()


class FollowUp(Struct, frozen=True):
    title: str
    description: str = ""


def file_follow_ups(store: WorkStore, source: str, proposed: Sequence[FollowUp]) -> list[str]:
    """File the proposals as unapproved beads, and return their ids. Leave out any that the store has, even closed."""
    with _filing:  # Builders that run side by side are apt to notice the same thing.
        beads = store.snapshot().beads.values()
        titles = {_gist(bead.title) for bead in beads}
        room = MOST_FOLLOW_UPS - sum(bead.meta(PROPOSED_BY) == source for bead in beads)
        filed: list[str] = []
        for follow_up in proposed:
            title = one_line(follow_up.title, 120)
            if not title or _gist(title) in titles or len(filed) >= room:
                continue
            titles.add(_gist(title))
            fields = {"title": title, "description": clipped(follow_up.description, 4000), "priority": 3}
            edit = Edit(fields, {PROPOSED_BY: source}, add_edges=(Edge(source, "discovered-from"),))
            with effect("store follow-up"):
                filed.append(store.create(edit, _ACTOR).id)
    return filed


def after_landing(services: StepServices, session: Session) -> list[str]:
    """Reopen the bead that a revert has taken back, and close an epic that is complete. Return remarks."""
    store = services.stores[session.substation]
    graph = store.graph()
    remarks = []
    reverted = reverted_by(session.order)
    if original := graph.get(reverted.bead) if reverted else None:
        _record_revert(services.ledger, session, original.id)
        for epic in filter(None, map(graph.get, _parents(original))):
            if epic.meta(PLANNED) and epic.closed:
                with effect("store reopen epic"):
                    store.update(epic.id, Edit({"status": "open"}), _ACTOR, if_status="closed")
        if original.closed:
            note = f"Reverted by {session.bead}. {session.order.description}"
            edit = Edit({"status": "open", "assignee": ""}, dict.fromkeys(STAMP_KEYS), append_note=note)
            with effect("store reopen"):
                store.update(original.id, edit, _ACTOR, if_status="closed")
            remarks.append(f"{original.id} is open again, and unapproved.")
    for epic in filter(None, map(graph.get, _parents(graph.get(session.bead)))):
        if epic.meta(PLANNED) and not epic.closed and all(child.closed for child in store.graph().children(epic.id)):
            with effect("store close epic"):
                store.update(epic.id, Edit({"status": "closed", "close_reason": "All its beads are closed."}), _ACTOR)
            remarks.append(f"That completes {epic.id}.")
    return remarks


def _record_revert(ledger: Ledger, revert: Session, bead: str) -> None:
    """Record that the bead's change has left the base, and why."""
    landed = ledger.latest_session(bead)
    if landed and landed.state.ending and landed.state.ending.result == "landed":
        record_objection(ledger, landed, "reverted", revert.order.description)
        ledger.mark_unlanded(landed.id)


def _parents(bead: Bead | None) -> list[str]:
    return [edge.depends_on_id for edge in bead.dependencies if edge.type == PARENT_CHILD] if bead else []


def _gist(title: str) -> frozenset[str]:
    """Return what stays the same when a title is reworded a little."""
    numbers = (word for word in title.split() if any(map(str.isdigit, word)))
    return frozenset({*stems_of(title), *numbers} - {"a", "an", "the"} or {title})
