"""What the station and the verbs ask of a work store."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from gridstation.beads.edits import Edit
from gridstation.beads.fulltext import FullText
from gridstation.beads.graph import Graph, StoreSnapshot
from gridstation.beads.importing import ImportReport
from gridstation.beads.model import Bead, Record


class OpenBeads(NamedTuple):
    """A count of open beads, and the ids of some."""

    total: int
    exact: bool
    """False if there may be more."""
    ids: list[str]


def open_among(beads: Iterable[Bead], leaving_out: Collection[str], most: int) -> OpenBeads:
    """Answer `WorkReader.open_beads` from beads that have been read already."""
    work = (bead for bead in beads if bead.status == "open" and bead.issue_type != "epic")
    ids = [bead.id for bead in work if bead.id not in leaving_out]
    return OpenBeads(len(ids), True, ids[:most])


class WorkReader(Protocol):
    """The interface that reads one substation's beads, from any thread. Ids are exact.

    A store that cannot answer raises GridError. It never answers with less than it holds, so None and an empty
    snapshot are facts.
    """

    @property
    def touched(self) -> Sequence[Path]:
        """Files that a write is apt to touch."""

    @property
    def poll_seconds(self) -> float | None:
        """How often to reread it for writes that `version` misses. None if every writer wakes the station."""

    def version(self) -> Hashable:
        """Return a value that differs once the beads may have changed. The loop asks on every tick, so be quick."""

    def snapshot(self) -> StoreSnapshot: ...

    def snapshot_around(
        self, ids: Collection[str], *, unclosed_too: bool = False, whole_up_to: int = 0
    ) -> StoreSnapshot:
        """Return at least these beads, and all that decides whether they are ready.

        A store of up to `whole_up_to` beads is read whole, and so is one for which that costs no more.
        """

    def catch_up(self, held: StoreSnapshot, since: float, around: Collection[str] = ()) -> StoreSnapshot:
        """Return `held`, which was read at `since`, updated with the writes that `version` has noticed.

        It may be quicker than a snapshot. What decides whether the beads in `around` are ready is always read again.
        """

    def closed_since(self, bead_id: str, moment: float) -> bool:
        """Return at once whether another tool is known to have closed the bead, though it may be open again."""

    def graph(self) -> Graph:
        """Return a graph that is cheap for following the edges around a few beads."""

    def get(self, bead_id: str) -> Bead | None: ...

    def record(self, bead_id: str, *, patience: float | None = None) -> Record | None:
        """Return one bead's record, or None. `patience` shortens the wait for a slow store to that many seconds."""

    def records(self, ids: Collection[str] | None = None) -> list[Record]:
        """Return the records of those `ids` that the store holds, or all records. Comments may be left out."""

    def open_beads(self, leaving_out: Collection[str], most: int) -> OpenBeads:
        """Count the open beads that are no epic, and name up to `most`. It is quick however many there are."""

    def export(self) -> list[Record]:
        """Return every record, with its comments."""

    def full_text(self) -> AbstractContextManager[FullText | None]:
        """Open the store's words for searching. The view is None if the store does not exist yet."""


class WorkStore(WorkReader, Protocol):
    """The interface that also writes beads. A refused write changes nothing."""

    def create(self, edit: Edit, actor: str) -> Bead: ...

    def update(self, bead_id: str, edit: Edit, actor: str, *, if_status: str | None = None) -> Bead | None:
        """Apply `edit`. Return None, and do nothing, if the bead is gone or its status is not `if_status`."""

    def import_records(self, records: Iterable[Record]) -> ImportReport: ...
