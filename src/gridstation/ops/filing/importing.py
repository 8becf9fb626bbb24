"""Imports a backlog file into a store."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.beads.graph import cycles
from gridstation.beads.importing import ImportReport
from gridstation.beads.jsonl import MAX_FILE_BYTES, Backlog
from gridstation.beads.model import BUILT_IN_STATUSES
from gridstation.engine import control
from gridstation.engine.station import StationParts, SubstationParts


def import_backlog(station: StationParts, substation: SubstationParts, file: BinaryIO) -> ImportReport:
    """Import a JSONL backlog into the substation's store, and revoke the approvals of the beads that it closes."""
    with closing(Backlog(file)) as backlog:
        for other in station.substations.values():
            if other is substation:
                continue
            if duplicates := [record["id"] for record in other.store.records(list(backlog.ids()))]:
                raise GridError(
                    f"{other.name} already holds {listed(duplicates)}, and an id may be in one store only.",
                    f"Nothing was imported. To update those, import with: --substation {other.name}",
                )
        report = substation.store.import_records(backlog)
        graph = substation.store.graph()
        approvals = station.ledger.approvals()
        for bead in map(graph.get, approvals.keys() & report.updated):
            if bead and bead.closed:
                station.ledger.revoke(approvals[bead.id], "Closed by an import.", time.time())
        control.wake(station)
        control.await_suspensions(station)
        custom: dict[str, list[str]] = {}
        for record in backlog:
            if record["status"] not in BUILT_IN_STATUSES:
                custom.setdefault(record["status"], []).append(record["id"])
        found = cycles(graph, (record["id"] for record in backlog if record.get("dependencies")))
        return replace(report, skipped=dict(backlog.skipped), cycles=found, custom_statuses=custom)


def open_backlog(path: Path) -> BinaryIO:
    """Open the file, or stdin for `-`. A backlog is read more than once, so what comes from a pipe is copied first."""
    try:
        source = sys.stdin.buffer if str(path) == "-" else path.open("rb")
        if str(path) != "-" and path.is_file():
            return source
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
        while copy.tell() <= MAX_FILE_BYTES and (piece := source.read(1_000_000)):
            copy.write(piece)
        return copy
    except OSError as error:
        raise GridError(f"{path} cannot be read: {error.strerror}.", "Name a backlog file, or - for stdin.") from error
