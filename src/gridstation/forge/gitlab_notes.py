"""Reads what people said and did on a merge request from its notes.

A system note is GitLab's own record of an event. Its text is in English, whatever the user's language.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from gridstation.beads.model import epoch
from gridstation.extension.forge import Remark
from gridstation.forge.client import Json

_REQUESTED_CHANGES, _APPROVED = "requested changes", "approved this merge request"
_PUSHED = re.compile(r"added \d+ commit")
_TRAIN = re.compile(r"(started a|(added|removed) this merge request (to|from) the|.* automatic add to) merge train")
_DROPPED = re.compile(r"removed this merge request from the merge train because (.+?)[. ]*(\[Learn more\].*)?")


def remarks_in(notes: Iterable[Json]) -> list[Remark]:
    """Return the remarks among the notes, which come oldest first.

    A request for changes has no text on GitLab. It is given what its author has said since the last push.
    """
    found: list[Remark] = []
    said: defaultdict[str, list[str]] = defaultdict(list)
    for note in notes:
        author, text = note["author"]["username"], note["body"]
        if not note["system"]:
            # An internal note is left out, since the builder's answer to it would be published.
            if note.get("resolved") or note.get("internal") or note.get("confidential"):
                continue
            kind: Literal["line", "talk"] = "line" if note.get("position") else "talk"
            found.append(_remark(kind, note, text))
            # The station may share a reviewer's login. Its own comments start with a hidden mark.
            if kind == "talk" and not text.startswith("<!--"):
                said[author].append(text)
        elif text == _REQUESTED_CHANGES:
            found.append(_remark("review", note, "\n\n".join(said.pop(author, []))))
        elif text == _APPROVED:
            found = [remark for remark in found if (remark.kind, remark.author) != ("review", author)]
        elif _PUSHED.match(text):
            said.clear()
    return found


def ejection_in(notes: Iterable[Json]) -> str:
    """Return why the merge train dropped the merge request, unless it has been pushed to or put back since."""
    events = [note for note in notes if note["system"] and (_TRAIN.match(note["body"]) or _PUSHED.match(note["body"]))]
    dropped = _DROPPED.fullmatch(max(events, key=lambda note: note["id"])["body"]) if events else None
    return dropped[1] if dropped and "source branch was updated" not in dropped[1] else ""


def _remark(kind: Literal["review", "line", "talk"], note: Json, text: str) -> Remark:
    position = note.get("position") or {}
    side = "old" if position.get("old_line") and not position.get("new_line") else "new"
    place = ":".join(str(part) for part in (position.get(f"{side}_path"), position.get(f"{side}_line")) if part)
    author, at = note["author"]["username"], epoch(note["created_at"])
    return Remark(id=f"note {note['id']}", kind=kind, author=author, text=text, at=at, place=place)
