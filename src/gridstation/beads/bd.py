"""The work store that bd keeps, reached through the bd program alone."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads import bd_edits
from gridstation.beads.bd_import import for_bd, lost_fields, missing_edges
from gridstation.beads.bd_output import check_success, records_of
from gridstation.beads.bd_reader import BdReader, FetchedGraph
from gridstation.beads.edits import Edit, check_edit, check_new, with_note
from gridstation.beads.importing import ImportReport, plan_import
from gridstation.beads.jsonl import write_backlog
from gridstation.beads.model import Bead, Edge, Record, to_bead

_IMPORT_SECONDS = 3600


class BdStore(BdReader):
    """The `WorkStore` of bd. Edges take calls of their own, so a write that fails half way is undone."""

    def create(self, edit: Edit, actor: str) -> Bead:
        bd_edits.check_fits(edit)
        with self._writing(relinks=False) as undo:
            check_new(FetchedGraph(self), edit)
            later: Record = {name: edit.fields[name] for name in ("status", "close_reason") if name in edit.fields}
            first = {name: value for name, value in edit.fields.items() if name not in later}
            metadata = {key: value for key, value in edit.metadata.items() if value is not None}
            arguments, stdin = bd_edits.field_arguments(first)
            arguments += bd_edits.label_arguments("--labels", edit.add_labels)
            arguments += bd_edits.metadata_arguments(metadata)
            made = self._bd.call("create", ["--json", f"--actor={actor}", *arguments], records_of, stdin=stdin)[0]
            undo.callback(self._try_write, "delete", actor, ["--force"], made["id"])
            # Not --deps: bd turns a `blocks` edge given there around, and only warns of one that it refuses.
            rest = Edit(later, add_edges=edit.add_edges, append_note=edit.append_note)
            return self._apply(to_bead(made), rest, actor, undo)

    def update(self, bead_id: str, edit: Edit, actor: str, *, if_status: str | None = None) -> Bead | None:
        bd_edits.check_fits(edit)
        relinks = any((edit.add_edges, edit.remove_edges, edit.add_labels, edit.remove_labels))
        try:
            with self._writing(relinks=relinks) as undo:
                record = self._read_fresh(bead_id)
                if record is None or if_status not in (None, record["status"]):
                    return None
                check_edit(FetchedGraph(self, to_bead(record)), bead_id, edit)
                return self._apply(to_bead(record), edit, actor, undo, guarded=if_status is not None)
        except _StatusChanged:
            return None

    def import_records(self, records: Iterable[Record]) -> ImportReport:
        with self._writing(relinks=True):
            before = {record["id"]: record for record in self._list()}
            wanted = [for_bd(record) for record in records]
            report = ImportReport()
            writes = plan_import(report, wanted, before.values(), lambda new, held: not lost_fields(new, held))
            after = self._import(writes) if writes else before
        for record in writes:
            for name in lost_fields(record, after.get(record["id"], {})):
                report.not_kept.setdefault(name, []).append(record["id"])
        # A bead that differs only in what bd cannot hold is written again, to no effect.
        same = {bead_id: None for bead_id in report.updated if before[bead_id] == after.get(bead_id)}
        updated = [bead_id for bead_id in report.updated if bead_id not in same]
        return replace(report, updated=updated, unchanged=[*report.unchanged, *same])

    def _import(self, records: list[Record]) -> dict[str, Record]:
        """Run `bd import`, and return every record that the store then holds, by id."""
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.write(write_backlog(records))
            file.flush()
            self._bd.call("import", [file.name], check_success, timeout=_IMPORT_SECONDS)
        held = {record["id"]: record for record in self._list()}
        # bd's import drops external edges, which its `dep add` takes.
        dropped = [(record["id"], edge) for record in records for edge in missing_edges(record, held)]
        for bead_id, edge in dropped:
            self._try_write("dep add", "grid", [f"--type={edge.type}"], bead_id, edge.depends_on_id)
        return {record["id"]: record for record in self._list()} if dropped else held

    @contextmanager
    def _writing(self, *, relinks: bool) -> Iterator[ExitStack]:
        """Hold the store's lock for a read and the write that follows it, and yield a stack of undo steps.

        The steps run only if the write fails. `relinks` marks a write that `updated_at` does not show.
        """
        with self._bd.locked():
            self._cache = {}
            try:
                with ExitStack() as undo:
                    yield undo
                    undo.pop_all()
            finally:
                self._cache = {}
                self._stamp.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                if relinks:
                    self._relinked.touch()
                self._stamp.touch()

    def _apply(self, bead: Bead, edit: Edit, actor: str, undo: ExitStack, *, guarded: bool = False) -> Bead:
        """Make the edit and return the bead as read back. With `guarded`, only if its status is still the same."""
        self._change_edges(bead, edit, actor, undo)
        fields = dict(edit.fields)
        closes = fields.get("status") == "closed"
        if closes:
            del fields["status"]
        elif fields.get("defer_until"):
            # Left to itself a newer bd also sets the status to deferred, which outlasts the date.
            fields.setdefault("status", bead.status)
        self._change_fields(bead, replace(edit, fields=fields), actor, guarded=guarded)
        if closes:
            reason = [f"--reason={fields['close_reason']}"] if fields.get("close_reason") else []
            self._write("close", actor, ["--force", *reason], bead.id)
        if removals := bd_edits.removal_arguments(edit.metadata):
            self._try_write("update", actor, removals, bead.id)
        record = self._read_fresh(bead.id)
        # bd exits 0 after some failures.
        if record is None or record["status"] != edit.fields.get("status", record["status"]):
            raise GridError(f"bd reported no error, but did not write {bead.id} to this store.", self._bd.remedy)
        return to_bead(record)

    def _change_edges(self, bead: Bead, edit: Edit, actor: str, undo: ExitStack) -> None:
        edges = {edge.depends_on_id: edge for edge in bead.dependencies}

        def typed(edge: Edge) -> list[str]:
            return [f"--type={edge.type}"]

        for target in edit.remove_edges:
            self._write("dep remove", actor, [], bead.id, target)
            undo.callback(self._try_write, "dep add", actor, typed(edges.pop(target)), bead.id, target)
        for edge in edit.add_edges:
            target = edge.depends_on_id
            if target not in edges:
                self._write("dep add", actor, typed(edge), bead.id, target)
                undo.callback(self._try_write, "dep remove", actor, [], bead.id, target)
                edges[target] = edge

    def _change_fields(self, bead: Bead, edit: Edit, actor: str, *, guarded: bool) -> None:
        fields: dict[str, Any] = edit.fields
        guard = self._bd.supported_flags("update", f"--if-status={bead.status}") if guarded else []
        if guarded and not guard and not bead.assignee and fields == {"status": "in_progress", "assignee": actor}:
            guard = ["--claim"]  # An older bd's only guarded write. It sets both fields itself.
            fields = {}
        arguments, stdin = bd_edits.field_arguments({name: value for name, value in fields.items() if name != "notes"})
        arguments += self._notes_arguments(bead, edit)
        arguments += bd_edits.label_arguments("--add-label", edit.add_labels)
        arguments += bd_edits.label_arguments("--remove-label", edit.remove_labels)
        arguments += bd_edits.metadata_arguments(edit.metadata)
        if not arguments and guard != ["--claim"]:
            return
        try:
            self._bd.call("update", _command(actor, [*arguments, *guard], bead.id), records_of, stdin=stdin)
        except GridError:
            if guard and (self._read_fresh(bead.id) or {}).get("status") != bead.status:
                raise _StatusChanged from None
            raise

    def _notes_arguments(self, bead: Bead, edit: Edit) -> list[str]:
        """Return the arguments of `bd update` that change the notes, if the edit does."""
        notes = edit.fields.get("notes", bead.notes) or ""
        if edit.append_note:
            notes = with_note(notes, edit.append_note)
        if notes == bead.notes:
            return []
        bd_edits.check_fits(Edit({"notes": notes}))
        # Appending also keeps what someone else has added since the bead was read.
        append = f"--append-notes={edit.append_note}"
        if "notes" not in edit.fields and self._bd.supported_flags("update", append):
            return [append]
        # A newer bd refuses to replace notes unless it is told that this is meant.
        consent = self._bd.supported_flags("update", "--replace-notes", "--force")[:1] if bead.notes else []
        return [f"--notes={notes}", *consent]

    def _write(self, verb: str, actor: str, options: list[str], *ids: str) -> None:
        self._bd.call(verb, _command(actor, options, *ids), check_success)

    def _try_write(self, verb: str, actor: str, options: list[str], *ids: str) -> None:
        with suppress(GridError):
            self._write(verb, actor, options, *ids)


class _StatusChanged(Exception):
    """Someone outside grid changed the bead's status between the look and the write."""


def _command(actor: str, options: list[str], *ids: str) -> list[str]:
    return ["--json", f"--actor={actor}", *options, "--", *ids]
