"""What the station's substations have on record: decisions and earlier beads."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.beads.model import Bead
from gridstation.beads.store import WorkReader
from gridstation.search.corpora import Source
from gridstation.search.decisions import Decision, Register, read_register
from gridstation.steps.project import Projects
from gridstation.steps.step_workspace import StepWorkspace


@dataclass(frozen=True)
class PriorWork:
    projects: Projects
    stores: Mapping[str, WorkReader]

    def decisions(self, substation: str, checkout: Path) -> "Decisions":
        """Return the decisions as `substation` sees them.

        Its own are read in `checkout`, since the user's checkout may be on any branch.
        """
        return Decisions(self, substation, checkout)

    def root(self, substation: str) -> Path:
        return self.projects[substation].repository.root

    def sources(self, substation: str, checkout: Path) -> list[Source]:
        return [
            Source(name, checkout if name == substation else self.root(name), store.full_text)
            for name, store in self.stores.items()
        ]

    def bead(self, substation: str, bead_id: str) -> Bead | None:
        """Return the bead, or None if there is none or its store does not answer."""
        try:
            return self.stores[substation].snapshot_around([bead_id]).get(bead_id)
        except GridError as error:
            stop_if_disk_is_full(error)
            return None


class Decisions:
    """The decisions as one substation cites them. Each register is read when it is first needed."""

    def __init__(self, prior_work: PriorWork, substation: str, checkout: Path) -> None:
        self._prior_work = prior_work
        self._substation = substation
        self._checkout = checkout
        self._registers: dict[str, Register] = {}

    @cached_property
    def own(self) -> Register:
        return self._register(self._substation)

    def find(self, citation: str) -> list[Decision]:
        """Return the decisions that a citation names: by any form of an id, which a title may follow, or by path."""
        citation = citation.strip().strip("`")
        return self._find(citation) or self._find(re.split(r"[:`]? ", citation, maxsplit=1)[0])

    def is_unrecorded(self, citation: str) -> bool:
        """Return whether the decision is surely not recorded, which needs the whole register to be readable."""
        return not self.find(citation) and not self._register_for(citation).unreadable

    def _find(self, citation: str) -> list[Decision]:
        register = self._register_for(citation)
        if by_id := register.find(citation):
            return by_id
        return [decision for decision in register.decisions if citation and decision.path == citation]

    def _register_for(self, citation: str) -> Register:
        name, mark, _ = citation.partition("#")
        if not (mark and name):
            return self.own
        return self._register(name) if name in self._prior_work.stores else Register([], {})

    def _register(self, name: str) -> Register:
        if name not in self._registers:
            root = self._checkout if name == self._substation else self._prior_work.root(name)
            try:
                register = read_register(name, root, self._prior_work.stores[name].snapshot().beads.values())
            except GridError as error:
                stop_if_disk_is_full(error)
                register = read_register(name, root)
                register.unreadable[f"the store of {name}"] = error.problem.rstrip(".")
            self._registers[name] = register
        return self._registers[name]


def prior_work_of(workspace: StepWorkspace) -> PriorWork:
    return PriorWork(workspace.services.projects, workspace.services.stores)
