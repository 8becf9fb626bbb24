"""The work store that bd keeps, reached through the bd program alone."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.beads import bd_edits
from gridstation.beads.bd_import import for_bd, lost_fields, missing_edges
from gridstation.beads.bd_output import check_success, records_of
from gridstation.beads.bd_reader import BdReader, FetchedGraph
from gridstation.beads.edits import Edit, check_edit, check_new, noted
from gridstation.beads.importing import ImportReport, plan_import
from gridstation.beads.jsonl import write_backlog
from gridstation.beads.model import Bead, Edge, Record, to_bead

_IMPORT_SECONDS = 3600


class BdStore(BdReader):
    """bd takes a bead's edges in calls of their own, so a write that fails half way is undone."""

    def create(self, edit: Edit, actor: str) -> Bead:
        bd_edits.check_fits(edit)
        with self._writing(relinks=False) as undo:
            check_new(FetchedGraph(self), edit)
            later: Record = {name: edit.fields[name] for name in ("status", "close_reason") if name in edit.fields}
            arguments, stdin = bd_edits.field_arguments({k: v for k, v in edit.fields.items() if k not in later})
            arguments += bd_edits.label_arguments("--labels", edit.add_labels)
            arguments += bd_edits.metadata_arguments({k: v for k, v in edit.metadata.items() if v is not None})
            made = self._bd.call("create", ["--json", f"--actor={actor}", *arguments], records_of, stdin=stdin)[0]
            undo.callback(self._try, "delete", actor, ["--force"], made["id"])
            # Not --deps: bd turns a `blocks` edge given there around, and only warns of one that it refuses.
            rest = Edit(later, add_edges=edit.add_edges, append_note=edit.append_note)
            return self._apply(to_bead(made), rest, actor, undo)

    def update(self, bead_id: str, edit: Edit, actor: str, *, if_status: str | None = None) -> Bead | None:
        bd_edits.check_fits(edit)
        relinks = any((edit.add_edges, edit.remove_edges, edit.add_labels, edit.remove_labels))
        try:
            with self._writing(relinks=relinks) as undo:
                record = self._fresh(bead_id)
                if record is None or if_status not in (None, record["status"]):
                    return None
                check_edit(FetchedGraph(self, to_bead(record)), bead_id, edit)
                return self._apply(to_bead(record), edit, actor, undo, guarded=if_status is not None)
        except _Overtaken:
            return None

    def import_records(self, records: Sequence[Record]) -> ImportReport:
        with self._writing(relinks=True):
            before = {record["id"]: record for record in self._list()}
            wanted = [for_bd(record) for record in records]
            writes, report = plan_import(wanted, before.values(), lambda one, held: not lost_fields(one, held))
            after = self._import(writes) if writes else before
        for record in writes:
            for name in lost_fields(record, after.get(record["id"], {})):
                report.not_kept.setdefault(name, []).append(record["id"])
        # A bead that differs only in what bd cannot hold is written again, to no effect.
        same = {bead_id: None for bead_id in report.updated if before[bead_id] == after.get(bead_id)}
        updated = [bead_id for bead_id in report.updated if bead_id not in same]
        return replace(report, updated=updated, unchanged=[*report.unchanged, *same])

    def _import(self, records: list[Record]) -> dict[str, Record]:
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.write(write_backlog(records))
            file.flush()
            self._bd.call("import", [file.name], check_success, patience=_IMPORT_SECONDS)
        held = {record["id"]: record for record in self._list()}
        # bd's import drops external edges, which its `dep add` takes.
        dropped = [(one["id"], edge) for one in records for edge in missing_edges(one, held)]
        for bead_id, edge in dropped:
            self._try("dep add", "grid", [f"--type={edge.type}"], bead_id, edge.depends_on_id)
        return {record["id"]: record for record in self._list()} if dropped else held

    @contextmanager
    def _writing(self, *, relinks: bool) -> Iterator[ExitStack]:
        """One turn for the look and the write. What is pushed on the stack runs only if the write fails."""
        with self._bd.turn():
            self._recent = {}
            try:
                with ExitStack() as undo:
                    yield undo
                    undo.pop_all()
            finally:
                self._recent = {}
                self._stamp.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                if relinks:
                    self._relinked.touch()
                self._stamp.touch()

    def _apply(self, bead: Bead, edit: Edit, actor: str, undo: ExitStack, *, guarded: bool = False) -> Bead:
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
            self._try("update", actor, removals, bead.id)
        record = self._fresh(bead.id)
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
            undo.callback(self._try, "dep add", actor, typed(edges.pop(target)), bead.id, target)
        for edge in edit.add_edges:
            if (target := edge.depends_on_id) not in edges:
                self._write("dep add", actor, typed(edge), bead.id, target)
                undo.callback(self._try, "dep remove", actor, [], bead.id, target)
                edges[target] = edge

    def _change_fields(self, bead: Bead, edit: Edit, actor: str, *, guarded: bool) -> None:
        fields: dict[str, Any] = edit.fields
        guard = self._bd.offered("update", f"--if-status={bead.status}") if guarded else []
        if guarded and not guard and not bead.assignee and fields == {"status": "in_progress", "assignee": actor}:
            fields, guard = {}, ["--claim"]  # An older bd's only guarded write.
        arguments, stdin = bd_edits.field_arguments({name: one for name, one in fields.items() if name != "notes"})
        arguments += self._notes_arguments(bead, edit)
        arguments += bd_edits.label_arguments("--add-label", edit.add_labels)
        arguments += bd_edits.label_arguments("--remove-label", edit.remove_labels)
        arguments += bd_edits.metadata_arguments(edit.metadata)
        if not arguments and guard != ["--claim"]:
            return
        try:
            self._bd.call("update", _command(actor, [*arguments, *guard], bead.id), records_of, stdin=stdin)
        except GridError:
            if guard and (self._fresh(bead.id) or {}).get("status") != bead.status:
                raise _Overtaken from None
            raise

    def _notes_arguments(self, bead: Bead, edit: Edit) -> list[str]:
        """A newer bd refuses to replace notes unless it is told that this is meant."""
        notes = edit.fields.get("notes", bead.notes) or ""
        notes = noted(notes, edit.append_note) if edit.append_note else notes
        if notes == bead.notes:
            return []
        bd_edits.check_fits(Edit({"notes": notes}))
        # Appending also keeps what someone else has added since the bead was read.
        if "notes" not in edit.fields and (append := self._bd.offered("update", f"--append-notes={edit.append_note}")):
            return append
        consent = self._bd.offered("update", "--replace-notes", "--force")[:1] if bead.notes else []
        return [f"--notes={notes}", *consent]

    def _write(self, verb: str, actor: str, options: list[str], *ids: str) -> None:
        self._bd.call(verb, _command(actor, options, *ids), check_success)

    def _try(self, verb: str, actor: str, options: list[str], *ids: str) -> None:
        with suppress(GridError):
            self._write(verb, actor, options, *ids)


class _Overtaken(Exception):
    """Someone outside grid changed the bead's status between the look and the write."""


def _command(actor: str, options: list[str], *ids: str) -> list[str]:
    return ["--json", f"--actor={actor}", *options, "--", *ids]
