"""The parts of a station that its steps share."""

from collections.abc import Mapping

from msgspec import Struct

from gridstation.agents.environments import Agents
from gridstation.beads.store import WorkStore
from gridstation.engine.ledger import Ledger
from gridstation.runtime.jobs import Runner
from gridstation.steps.briefs import Briefs
from gridstation.steps.project import Projects


class StepServices(Struct, frozen=True):
    projects: Projects
    agents: Agents
    briefs: Briefs
    stores: Mapping[str, WorkStore]
    """Only `backlog_edits.py` writes to them."""
    ledger: Ledger
    """A step only reads it."""
    runner: Runner
