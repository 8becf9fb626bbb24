"""Intake: holds, at no cost, a bead that gives an agent nothing to go on."""

from gridstation.base.text import one_line
from gridstation.beads.model import DRIVEABLE_TYPES
from gridstation.extension.work import Advance, Escalate, Work
from gridstation.steps.screening.description import DESCRIBE_REMEDY, fault_of


def intake(work: Work) -> Advance | Escalate:
    """Holds a bead with no real description"""
    bead = work.bead
    if bead.type not in DRIVEABLE_TYPES:
        summary = f"Its type is {one_line(bead.type)}. The station builds only a task, bug, feature or chore."
        remedy = "If it is one of those: grid bead update {bead} --type task && grid approve {bead}"
        return Escalate(summary=summary, remedy=remedy)
    if fault := fault_of(bead.description):
        return Escalate(summary=fault, remedy=DESCRIBE_REMEDY)
    return Advance(summary=f"A {bead.type} with a description.")
