"""Puts back the backups of a damaged ledger or store, so that nothing is spent or landed twice.

A backup does not know what happened after it. So whatever it would let start is held until a person asks again.
"""

import sqlite3
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from gridstation.base.backups import Backup, Backups, check_integrity, draft_file, put_in_place, with_companions
from gridstation.base.crashpoints import effect
from gridstation.base.database import Database, DatabaseDamaged
from gridstation.base.errors import GridError
from gridstation.base.home import SESSION_PREFIX
from gridstation.beads.edits import Edit
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.model import epoch
from gridstation.engine import control, intents, resident, transitions
from gridstation.engine.ledger import Ledger
from gridstation.engine.ledger_cache import LedgerCache
from gridstation.engine.records import Event
from gridstation.engine.session import Session
from gridstation.engine.station import StationParts, work_folder
from gridstation.ops.storage_checks import databases, embedded_stores, forgotten_folders
from gridstation.runtime.local import stop_jobs_in

ACTOR = "grid restore"


class RestoredFile(Struct, frozen=True):
    path: str
    label: str
    backup_at: float | None
    """None if it starts empty, without a backup."""
    kept_in: str | None
    """The folder that holds what was taken out of use."""


class Restoration(Struct):
    files: list[RestoredFile] = []
    stopped_pid: int | None = None
    paused: list[str] = []
    unapproved: list[str] = []
    closed: list[str] = []
    """Beads that landed after their store's backup."""
    missing: list[str] = []
    """Beads that the ledger knows, and their restored store does not."""
    forgotten: list[str] = []
    """Folders of sessions that the ledger does not know."""


def restore(station: StationParts, *, without_backup: bool) -> Restoration:
    """Restore each file that is damaged or gone, and leave the others alone. It is safe to repeat."""
    report = Restoration()
    damaged = [database for database in databases(station) if not _is_sound(database) or database.deletion_warning()]
    if not damaged:
        return report
    chosen = {database: None if without_backup else _sound_backup(database) for database in damaged}
    holder = control.halt(station)
    report.stopped_pid = holder.pid if holder else None
    with resident.station_lock(station):
        if station.ledger.database in chosen:
            hold_all = partial(_hold_restored_ledger, station, report)
            report.files.append(_replace_database(station.ledger.database, chosen[station.ledger.database], hold_all))
        ledger = Ledger(station.ledger.database.path, backups=station.home.backups)
        folder = work_folder(station.home, ledger)
        stop_jobs_in(folder.glob(f"{SESSION_PREFIX}*"))
        for name, store in embedded_stores(station).items():
            if store.database in chosen:
                known = _hold(station, ledger, {name}, report)
                catch_up = partial(_catch_up_store, station, ledger, known, report)
                report.files.append(_replace_database(store.database, chosen[store.database], catch_up))
        report.forgotten = [str(path) for path in forgotten_folders(ledger, folder)]
    report.paused = _still_open(station, report.paused)
    report.unapproved = _still_open(station, report.unapproved)
    return report


def _sound_backup(database: Database) -> Backup:
    """Return the latest backup that is itself undamaged."""
    assert database.backups
    # A sound file here was begun after a loss, so its own backups do not hold what was lost.
    begun_anew = database.path.exists() and _is_sound(database)
    own_backups = [] if begun_anew else database.backups.listed()
    for backup in [*own_backups, *database.backups.lost.listed()]:
        with suppress(sqlite3.Error), closing(_open_backup(backup)) as copy:
            check_integrity(copy)
            if database.backups.progress_of(copy) == backup.progress:
                return backup
    raise GridError(
        f"The {database.label} at {database.path} is damaged, and has no sound backup.",
        "Keep it aside, and start an empty one, with: grid restore --without-backup",
    )


def _is_sound(database: Database) -> bool:
    try:
        database.verify()
    except DatabaseDamaged:
        return False
    return True


def _open_backup(backup: Backup) -> sqlite3.Connection:
    return sqlite3.connect(f"{backup.path.as_uri()}?immutable=1", uri=True)


def _replace_database(database: Database, backup: Backup | None, amend: Callable[[Path], None]) -> RestoredFile:
    """Put an amended copy of `backup` in the file's place. A crash on the way leaves a file that is known as lost."""
    assert database.backups
    path, backups = database.path, database.backups
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with draft_file(path.with_name(f".{path.name}.restored")) as draft:
        if backup:
            with (
                effect("restore copy"),
                closing(_open_backup(backup)) as source,
                closing(sqlite3.connect(draft)) as copy,
            ):
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = WAL")
            amend(draft)
        begun_anew = backup is None and path.exists() and _is_sound(database)
        out_of_use = (
            [backups.lost.folder] if begun_anew else [*with_companions(path), *_backups_to_set_aside(backups, backup)]
        )
        aside = _move_aside(backups, out_of_use)
        if backup:
            if backup.path.parent == backups.lost.folder:
                with effect("restore backups"):
                    backups.lost.folder.rename(backups.folder)
            with effect("restore replace"):
                put_in_place(draft, path)
    return RestoredFile(str(path), database.label, backup.at if backup else None, str(aside) if aside else None)


def _backups_to_set_aside(backups: Backups, chosen: Backup | None) -> list[Path]:
    """Return the backups that are ahead of the chosen one. Beside them, the new file would seem to have lost data."""
    if chosen is None:
        return [backups.folder, backups.lost.folder]
    if chosen.path.parent == backups.lost.folder:
        return [backups.folder, *(backup.path for backup in backups.lost.listed() if backup > chosen)]
    return [backup.path for backup in backups.listed() if backup > chosen]


def _move_aside(backups: Backups, paths: list[Path]) -> Path | None:
    existing = [path for path in paths if path.exists()]
    if not existing:
        return None
    aside = backups.new_folder_aside()
    for path in existing:
        with effect("restore set aside"):
            path.rename(aside / path.name)
    return aside


def _hold_restored_ledger(station: StationParts, report: Restoration, draft: Path) -> None:
    """Stop a restored ledger from starting anything. This runs on the draft, so no crash can leave an unsafe ledger."""
    ledger = Ledger(draft)
    with closing(ledger.database), ledger.atomically("restore"):
        for number, _ in intents.unanswered(ledger):
            intents.answer(
                ledger, number, intents.IntentReply(True, "The ledger was restored before this was applied.")
            )
        folder = work_folder(station.home, ledger)
        for session in ledger.live_sessions():
            if not session.state.ending and _has_moved_on(session, folder / session.id):
                reason = "It went on after the backup from which the ledger was restored."
                state = transitions.end(session.circuit, session.state, "void", reason)
                ledger.transition(session, state, Event("voiding", reason), time.time())
        _hold(station, ledger, {approval.substation for approval in ledger.approvals().values()}, report)
        ledger.record(Event("restored", "The ledger was restored from a backup."), time.time())


def _has_moved_on(session: Session, folder: Path) -> bool:
    """Return whether the session started a job that its state does not know of. A new job would be confused with it."""
    numbers = (job.name.partition("-")[0] for job in folder.glob("[0-9]*-*"))
    return not folder.is_dir() or any(int(number) > session.state.attempts for number in numbers if number.isdecimal())


def _hold(station: StationParts, ledger: Ledger, substations: Collection[str], report: Restoration) -> list[str]:
    """Pause the sessions of these substations, and withdraw their other approvals. Return the ids of those beads."""
    with ledger.atomically("restore"):
        cache = LedgerCache(ledger, time.time)
        approvals = [approval for approval in ledger.approvals().values() if approval.substation in substations]
        for approval in approvals:
            session = cache.sessions.get(approval.bead)
            if session and not session.state.ending:
                intents.apply(station, cache, intents.Pause(approval.bead, ACTOR))
                report.paused.append(approval.bead)
            else:
                ledger.revoke(approval, f"Withdrawn by {ACTOR}.", time.time())
                report.unapproved.append(approval.bead)
    return [approval.bead for approval in approvals]


def _catch_up_store(station: StationParts, ledger: Ledger, known: list[str], report: Restoration, draft: Path) -> None:
    """Close the beads that have landed since the store's backup, so that nobody approves one of them again."""
    store = EmbeddedStore(draft, "")
    claimant = f"grid:{work_folder(station.home, ledger).name}"
    with closing(store.database):
        last_ends = {bead: (result, at) for _, bead, result, at in ledger.ended_sessions()}
        for bead_id, (result, at) in last_ends.items():
            bead = store.get(bead_id)
            # One that was written after its landing, and is open, was reopened by a person.
            if bead and result == "landed" and not bead.closed and epoch(bead.updated_at) < at:
                reason = "It landed after the backup from which its store was restored."
                store.update(bead_id, Edit({"status": "closed", "close_reason": reason, "assignee": claimant}), ACTOR)
                report.closed.append(bead_id)
        report.missing += [bead_id for bead_id in known if store.get(bead_id) is None]


def _still_open(station: StationParts, beads: list[str]) -> list[str]:
    """Return those of the beads that are not closed or gone. If a store does not answer, return them all."""
    try:
        records = [record for store in station.stores.values() for record in store.records(beads)]
    except GridError:
        return sorted(set(beads))
    return sorted(set(beads) & {record["id"] for record in records if record["status"] != "closed"})
