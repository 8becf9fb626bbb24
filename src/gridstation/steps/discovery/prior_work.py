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
        """A bead's own substation is read in `checkout`, since the user's may be on any branch."""
        return Decisions(self, substation, checkout)

    def root(self, substation: str) -> Path:
        return self.projects[substation].repository.root

    def sources(self, substation: str, checkout: Path) -> list[Source]:
        return [
            Source(name, checkout if name == substation else self.root(name), store.full_text)
            for name, store in self.stores.items()
        ]

    def bead(self, substation: str, bead_id: str) -> Bead | None:
        """None also if the store does not answer."""
        try:
            return self.stores[substation].snapshot().get(bead_id)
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
        """By any form of its id, which its title may follow, or by the path of its file."""
        citation = citation.strip().strip("`")
        return self._find(citation) or self._find(re.split(r"[:`]? ", citation, maxsplit=1)[0])

    def is_unrecorded(self, citation: str) -> bool:
        """Only when the whole register could be read."""
        return not self.find(citation) and not self._register_for(citation).unreadable

    def _find(self, citation: str) -> list[Decision]:
        register = self._register_for(citation)
        return register.find(citation) or [one for one in register.decisions if citation and one.path == citation]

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
