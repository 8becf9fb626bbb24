"""The check that intake makes of a description. Approval makes it too, to warn beforehand."""

from gridstation.base.text import one_line
from gridstation.engine.circuit import StepGraph
from gridstation.engine.session import Order
from gridstation.steps.placeholders import is_placeholder
from gridstation.steps.routes import EDIT_REMEDY

DESCRIBE_REMEDY = (
    f"Say what should change and why: {EDIT_REMEDY}\n"
    "Or, if the title says it all: grid bead update {bead} --set grid.circuit=reviewed && grid approve {bead}"
)


def fault_of(description: str) -> str:
    """Return a sentence saying that the description is blank or a placeholder, or "" if it is a real one."""
    if not is_placeholder(description):
        return ""
    what = f'only a placeholder: "{one_line(description, 80)}"' if description.strip() else "blank"
    return f"Its description is {what}."


def intake_fault(circuit: StepGraph, order: Order) -> str:
    """Return why this circuit would hold a bead that has passed filing, or "" if it would not."""
    has_intake = any(step.capability == "check.intake" for step in circuit.steps.values())
    return fault_of(order.description) if has_intake else ""
