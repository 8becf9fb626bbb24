"""The engine's only writes to a work store: claim, release and close. Each looks first, so it is safe to repeat."""

from gridstation.base.crashpoints import effect
from gridstation.beads.edits import Edit
from gridstation.beads.store import WorkStore
from gridstation.engine.session import Session

CLAIMED = "in_progress"


def claim(store: WorkStore, session: Session, claimant: str) -> bool:
    """Claim the bead, and return whether this station holds it."""
    with effect("store claim"):
        bead = store.update(session.bead, Edit({"status": CLAIMED, "assignee": claimant}), claimant, if_status="open")
    bead = bead or store.graph().get(session.bead)
    # A claim from before a crash stands whatever status the bead has been given since, as a recorded one would.
    return bead is not None and bead.assignee == claimant and not bead.closed


def release(store: WorkStore, session: Session, claimant: str) -> None:
    """Give a bead that this station holds back to its earlier assignee, and reopen it if it is in progress."""
    bead = store.graph().get(session.bead)
    if bead and bead.assignee == claimant:
        status = {"status": "open"} if bead.status == CLAIMED else {}
        with effect("store release"):
            store.update(bead.id, Edit({**status, "assignee": session.assignee}), claimant, if_status=bead.status)


def close(store: WorkStore, session: Session, claimant: str, reason: str) -> None:
    bead = store.graph().get(session.bead)
    if bead and not bead.closed:
        with effect("store close"):
            store.update(bead.id, Edit({"status": "closed", "close_reason": reason}), claimant)
