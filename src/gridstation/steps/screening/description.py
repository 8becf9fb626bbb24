"""What intake asks of a description, which approval can tell beforehand."""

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
    """Empty for a real one."""
    if not is_placeholder(description):
        return ""
    what = f'only a placeholder: "{one_line(description, 80)}"' if description.strip() else "blank"
    return f"Its description is {what}."


def held_at_intake(circuit: StepGraph, order: Order) -> str:
    """Why this circuit would hold a bead that has passed filing, or empty."""
    has_intake = any(step.capability == "check.intake" for step in circuit.steps.values())
    return fault_of(order.description) if has_intake else ""
