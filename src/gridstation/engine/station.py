"""A composed station: the parts that the loop and the verbs work with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.base.home import Home
from gridstation.base.text import listed, one_line
from gridstation.beads.model import Bead, to_bead
from gridstation.beads.store import WorkStore
from gridstation.engine.capability import Capability, Demand
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.engine.ledger import Ledger
from gridstation.engine.session import CleanUp, Order, Session
from gridstation.engine.turns import Turn
from gridstation.runtime.doorbell import Doorbell
from gridstation.runtime.jobs import Runner

WORK_FOLDER = "work_folder"
DUPLICATE_CHECK_SECONDS = 2
"""How long a store may take to say whether it also holds a bead that has been found in another."""


class Limits(Struct, frozen=True):
    max_sessions: int
    max_in_review: int
    bead_usd: float
    day_usd: float
    day_calls: int


class SubstationParts(Struct, frozen=True):
    name: str
    prefix: str
    store: WorkStore
    order_for: Callable[[Bead], Order]
    circuit_for: Callable[[Order], StepGraph]
    save_and_clean_up: Callable[[Session, Path], CleanUp]
    """Saves what an ending session has not landed, frees its workspace, and says where things went. Safe to repeat."""
    earlier_defaults: Callable[[], Iterable[dict[str, Any]]] = tuple
    """The default terms that it may have had under release 0.1, whose approvals covered those too."""
    stacks_on: frozenset[str] = frozenset()
    """The substations, itself included, on whose unmerged changes its beads may be built."""
    max_stack: int = 1
    is_up_to_date: Callable[[Session, Sequence[Session]], bool] = lambda session, below: True
    """Says whether a session's work stands on the present work of the sessions beneath it. It is pure and quick."""

    def covers(self, revision: str, order: Order) -> bool:
        """Return whether an approval or a session of that revision is for this order."""
        if revision == order.revision():
            return True
        earlier = self.earlier_defaults() if order.defaults else ()
        return any(revision == replace(order, terms=order.terms | terms, defaults=()).revision() for terms in earlier)


class StationParts(Struct, frozen=True):
    home: Home
    ledger: Ledger
    substations: Mapping[str, SubstationParts]
    capabilities: Mapping[str, Capability]
    runner: Runner
    limits: Limits
    doorbell: Doorbell
    config_digest: str = ""

    @property
    def stores(self) -> dict[str, WorkStore]:
        return {name: substation.store for name, substation in self.substations.items()}

    @property
    def work_folder(self) -> Path:
        return work_folder(self.home, self.ledger)

    @property
    def claimant(self) -> str:
        """The assignee that marks a bead as this station's."""
        return f"grid:{self.work_folder.name}"

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand | None:
        try:
            return self.capabilities[step.capability].demand(substation, order, step)
        except (GridError, KeyError):
            return None  # Starting the step meets the same error, and gates that bead alone.

    def demand_of(self, session: Session, path: str) -> Demand:
        """Return the step's demand. A step that names no resource gets one of its own."""
        named = self.demand(session.substation, session.order, session.circuit.steps[path])
        return named or Demand(f"step:{session.id}/{path}")

    def turn_of(self, session: Session, path: str) -> Turn | None:
        step = session.circuit.steps[path]
        return self.capabilities[step.capability].turn(session, step) if step.capability in self.capabilities else None

    def train_length(self, session: Session, path: str) -> int:
        capability = self.capabilities.get(session.circuit.steps[path].capability)
        length = capability.train_length(session) if capability else 0
        return min(length, self.limits.max_sessions)

    def substation(self, name: str | None) -> SubstationParts:
        """Return the substation of that name, or the only one if no name is given."""
        if name is None and len(self.substations) == 1:
            return next(iter(self.substations.values()))
        if not self.substations:
            raise GridError("grid.toml has no substation.", 'Add one: [substations.app] with root = "."')
        if name is None:
            raise GridError("This station has several substations.", f"Name one: --substation {min(self.substations)}")
        if name not in self.substations:
            raise GridError(f'No substation is named "{name}".', nearest(name, self.substations))
        return self.substations[name]

    def owners(self, bead_id: str) -> list[SubstationParts]:
        """Return the substations with the longest prefix that the id starts with. An imported id may be elsewhere."""
        matching = [owner for owner in self.substations.values() if bead_id.startswith(f"{owner.prefix}-")]
        longest = max((len(owner.prefix) for owner in matching), default=0)
        return [owner for owner in matching if len(owner.prefix) == longest]

    def locate(self, bead_id: str) -> tuple[SubstationParts, Bead]:
        """Find a bead and its substation, asking the id's owner first.

        A store that does not answer matters only if no other store has the bead.
        """
        owners = self.owners(bead_id)
        others = [other for other in self.substations.values() if other not in owners]
        found: list[tuple[SubstationParts, Bead]] = []
        troubles = []
        for substation in owners + others:
            try:
                if record := substation.store.record(bead_id, patience=DUPLICATE_CHECK_SECONDS if found else None):
                    found.append((substation, to_bead(record)))
            except GridError as error:
                troubles.append(unanswered(substation.name, error))
        if len(found) > 1:
            raise GridError(
                f"The id {bead_id} is in more than one store: {listed([owner.name for owner, _ in found])}.",
                "Rename one of the beads with bd rename, or take one of those substations out of grid.toml.",
            )
        if found:
            return found[0]
        if troubles:
            raise troubles[0]
        near = self._near_ids(bead_id)
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise GridError(f"No bead has the id {one_line(bead_id)}.{hint}", "See the ids with: grid bead list --all")

    def _near_ids(self, wanted: str) -> list[str]:
        """Return up to three ids that are one typo away. Ids share a prefix, so overall likeness would match all."""
        ids: list[str] = []
        for substation in self.substations.values():
            with suppress(GridError):
                ids += substation.store.snapshot().beads
        typed = wanted.strip().casefold()
        same = [known for known in ids if known.casefold() == typed or known.casefold().endswith(f"-{typed}")]
        return sorted(same or (known for known in ids if _one_typo_apart(typed, known.casefold())))[:3]


def _one_typo_apart(typed: str, known: str) -> bool:
    """Return whether one character is wrong, missing or extra, or two neighbours are swapped."""
    if abs(len(typed) - len(known)) > 1:
        return False
    common = next((n for n in range(len(typed)) if typed[n] != known[n : n + 1]), len(typed))
    ours, theirs = typed[common:], known[common:]
    return ours[1:] in (theirs[1:], theirs) or theirs == ours[:2][::-1] + ours[2:] or ours == theirs[1:]


def unanswered(substation: str, error: GridError) -> GridError:
    return GridError(f"The store of {substation} did not answer. {error.problem}", error.remedy)


def work_folder(home: Home, ledger: Ledger) -> Path:
    """Return the work folder. The ledger keeps it, so a moved home or another XDG_STATE_HOME still finds the jobs."""
    remembered = ledger.setting(WORK_FOLDER)
    return Path(remembered) if remembered else home.default_work_folder()
