"""Imports a forge's issues as beads."""

import hashlib
import io
import re
import time
from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import one_line, printable
from gridstation.beads.graph import PROVIDES
from gridstation.beads.importing import ImportReport
from gridstation.beads.jsonl import write_backlog
from gridstation.beads.model import MAX_TITLE_BYTES, Bead, Record, timestamp, to_bead
from gridstation.engine.station import StationParts, SubstationParts
from gridstation.extension.forge import Forge, Issue
from gridstation.forge.address import from_name
from gridstation.forge.github import GitHub
from gridstation.ops.filing.importing import import_backlog
from gridstation.steps.orders import ISSUE_TERM

IMPORTED_TEXT = "grid.imported"
"""A digest of the title and description as they came, which tells an edit made here from one made there."""
MAX_BODY_BYTES = 48_000
"""As JSON. Before 1.0.5, bd cannot update a bead whose JSON is over 65,535, and criteria are still to be added."""
_BYTES_IN_JSON = dict.fromkeys("<>&\u2028\u2029", 6) | dict.fromkeys('"\\\n\t', 2)
# A model can read these, and the person who approves the bead cannot see them. An emoji needs two joiners at most.
_JOINER = "[\u200c\u200d\ufe00-\ufe0f]"
_INVISIBLE = re.compile(f"[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e0fff]|(?<={_JOINER}{{2}}){_JOINER}")
TYPE_OF_LABEL = {"bug": "bug", "enhancement": "feature", "feature": "feature"}


def github_repository(name: str) -> Forge:
    if not (address := from_name(name)):
        raise GridError(f'"{one_line(name, 60)}" names no repository.', "Write it as OWNER/REPO.")
    return GitHub(address)


def import_issues(
    station: StationParts, substation: SubstationParts, forge: Forge, labels: Sequence[str]
) -> ImportReport:
    """Import the forge's open issues that have these labels.

    Repeating it adds new issues, and follows edits of those whose bead nobody has reworded, approved or closed.
    """
    issues = {issue.url: issue for issue in forge.issues(labels)}
    records = substation.store.export()
    by_url = {str(to_bead(record).meta(ISSUE_TERM) or record.get("external_ref")): record for record in records}
    taken = {record["id"] for record in records}
    id_start = f"{substation.prefix}-{'gh' if isinstance(forge, GitHub) else 'i'}"
    ids = {url: _new_id(id_start, issue, taken) for url, issue in issues.items()}
    ids |= {url: record["id"] for url, record in by_url.items()}
    approved = station.ledger.approvals()
    writes, unchanged, kept = [], [], []
    for url, issue in issues.items():
        record = by_url.get(url)
        if record is None:
            writes.append(_with_text(_new_record(issue, ids), issue))
            continue
        bead = to_bead(record)
        if bead.meta(IMPORTED_TEXT) == _digest(*_text(issue)):
            unchanged.append(bead.id)
        elif bead.closed or bead.id in approved or _was_reworded(bead):
            kept.append(bead.id)
        else:
            writes.append(_with_text(record, issue))
    report = import_backlog(station, substation, io.BytesIO(write_backlog(writes))) if writes else ImportReport()
    return replace(report, unchanged=report.unchanged + unchanged, kept_newer=report.kept_newer + kept)


def _new_id(start: str, issue: Issue, taken: set[str]) -> str:
    bead_id = f"{start}{issue.number}"
    # Another repository's issue may have the number.
    return f"{bead_id}x{_digest(issue.url)[:4]}" if bead_id in taken else bead_id


def _new_record(issue: Issue, ids: Mapping[str, str]) -> Record:
    """Return the issue as a bead, blocked by the beads of its blockers. `ids` has the bead for each issue's URL."""
    bead_id = ids[issue.url]
    blockers = [ids[url] for url in issue.blocked_by if url in ids]
    types = (TYPE_OF_LABEL.get(label.casefold()) for label in issue.labels)
    return {
        "id": bead_id,
        "status": "open",
        "priority": 2,
        "issue_type": next(filter(None, types), "task"),
        "labels": [one_line(label) for label in issue.labels if not label.startswith(PROVIDES)],
        "external_ref": issue.url,
        "created_at": issue.created_at,
        "dependencies": [{"issue_id": bead_id, "depends_on_id": blocker, "type": "blocks"} for blocker in blockers],
        "metadata": {ISSUE_TERM: issue.url},
    }


def _with_text(record: Record, issue: Issue) -> Record:
    title, description = _text(issue)
    metadata = record["metadata"] | {IMPORTED_TEXT: _digest(title, description)}
    return record | {
        "title": title,
        "description": description,
        "metadata": metadata,
        "updated_at": timestamp(time.time()),
    }


def _text(issue: Issue) -> tuple[str, str]:
    """Return the title and the description for the issue's bead."""
    title = one_line(_visible(issue.title), MAX_TITLE_BYTES).encode()[:MAX_TITLE_BYTES].decode(errors="ignore").strip()
    return title or f"Issue {issue.number}", _cut_to_fit(printable(_visible(issue.body)).strip())


def _visible(text: str) -> str:
    """Spell out the invisible characters as escapes."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _cut_to_fit(body: str) -> str:
    sizes = accumulate(_BYTES_IN_JSON.get(character) or len(character.encode()) for character in body)
    kept = bisect(list(sizes), MAX_BODY_BYTES)
    return body if kept == len(body) else f"{body[:kept]}\n\n[The issue is longer, and was cut here.]"


def _was_reworded(bead: Bead) -> bool:
    return bool(bead.meta(IMPORTED_TEXT) != _digest(bead.title, bead.description))


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
