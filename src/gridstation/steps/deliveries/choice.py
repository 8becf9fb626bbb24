"""Which delivery serves a session. The setting decides, unless it was changed after the session had delivered."""

from gridstation.engine.session import Session
from gridstation.steps.deliveries.branch import BranchDelivery
from gridstation.steps.deliveries.protocol import Delivery
from gridstation.steps.facts import BRANCH_HANDED_OVER, CHANGE, FOUNDATION, MERGE_ASKED_IN, Fact
from gridstation.steps.project import Project
from gridstation.steps.pulls.model import PULL_REQUEST

PUBLISHED_BY = Fact("published_by", str)
"""The delivery that has shown the change to others. For a pull request, its own record says so."""
MERGE_ASKED_WITH = Fact("merge_asked_with", dict[str, int])
"""By session, the rounds of the changes beneath it when its merge was asked for. The request holds only for those."""


def is_to_be_merged(session: Session) -> bool:
    """Return whether a person has asked for this round's change to be merged, and nothing beneath it has yet to be."""
    foundation = FOUNDATION.of(session)
    return MERGE_ASKED_IN.of(session) == session.state.round and not (foundation and foundation.changes)


def delivery_of(project: Project, session: Session) -> Delivery:
    """Return the delivery that has published the change, or else the configured one.

    A change that a person has said to merge is pushed to the base, unless it has a pull request to be merged by.
    """
    if is_to_be_merged(session) and not PULL_REQUEST.of(session):
        return project.deliveries["merge"]
    name = "pr" if PULL_REQUEST.of(session) else PUBLISHED_BY.of(session)
    if name:
        # If its pack has gone, the branch is what is left to offer.
        return project.deliveries.get(name) or BranchDelivery()
    if BRANCH_HANDED_OVER.of(session):
        # The station merges only single commits that passed, so a branch with people's commits stays theirs to merge.
        change = CHANGE.of(session)
        if project.delivery.publishes or (change and change.parents):
            return BranchDelivery()
    return project.delivery
