"""What the station's substations have on record: decisions and earlier beads."""

import re
from collections.abc import Mapping
from pathlib import Path

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.lazy import LazyTable
from gridstation.beads.model import Bead
from gridstation.beads.store import WorkReader
from gridstation.search.corpora import Source
from gridstation.search.decisions import Decision, Register, read_register
from gridstation.steps.project import Projects
from gridstation.steps.step_workspace import StepWorkspace


class PriorWork:
    """The records as one substation sees them. Each register of decisions is read when it is first needed.

    Its own files are read in `checkout`, since the user's checkout may be on any branch.
    """

    def __init__(self, projects: Projects, stores: Mapping[str, WorkReader], substation: str, checkout: Path) -> None:
        self._stores = stores
        self._substation = substation
        self._roots = {name: project.repository.root for name, project in projects.items()} | {substation: checkout}
        self._registers = LazyTable(stores, self._read_register)

    @property
    def own(self) -> Register:
        return self._registers[self._substation]

    def sources(self) -> list[Source]:
        return [Source(name, self._roots[name], store.full_text) for name, store in self._stores.items()]

    def bead(self, bead_id: str) -> Bead | None:
        """Return the substation's bead, or None if there is none or its store does not answer."""
        try:
            return self._stores[self._substation].snapshot_around([bead_id]).get(bead_id)
        except GridError as error:
            stop_if_disk_is_full(error)
            return None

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
        return self._registers[name] if name in self._registers else Register([], {})

    def _read_register(self, name: str) -> Register:
        try:
            return read_register(name, self._roots[name], self._stores[name].snapshot().beads.values())
        except GridError as error:
            stop_if_disk_is_full(error)
            register = read_register(name, self._roots[name])
            register.unreadable[f"the store of {name}"] = error.problem.rstrip(".")
            return register


def prior_work_of(workspace: StepWorkspace) -> PriorWork:
    services = workspace.services
    return PriorWork(services.projects, services.stores, workspace.session.substation, workspace.checkout)
