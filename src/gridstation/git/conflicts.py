"""Says what git did with each conflict that it could not mark in a file."""

import re
from collections import defaultdict

from msgspec import Struct

from gridstation.base.text import printable
from gridstation.git.git import nul_split
from gridstation.git.working_copy import LINK_MODE, WorkingCopy

_MARKER = re.compile(rb"^<{7,}( |\r?$)", re.MULTILINE)
_ANCESTOR, _BASE, _CHANGE = "1", "2", "3"
_KIND_OF_MODE = {"120000": "a link", LINK_MODE: "a submodule"}


class Conflict(Struct, frozen=True):
    path: str
    unmarked: str
    """What was not applied, for the builder. Empty if markers in the file say it all."""
    deleted_on_base: bool = False


def conflicts_in(copy: WorkingCopy, commit: str) -> list[Conflict]:
    """Return the conflicts in the index of `copy`, in which `commit` has just failed to apply."""
    modes: dict[str, dict[str, str]] = defaultdict(dict)
    for row in nul_split(copy.git("ls-files", "--unmerged", "-z")):
        entry, _, path = row.partition("\t")
        mode, _, stage = entry.split()
        modes[path][stage] = mode
    return [
        Conflict(path, _unmarked(copy, commit, path, sides), sides.keys() == {_ANCESTOR, _CHANGE})
        for path, sides in sorted(modes.items())
    ]


def _unmarked(copy: WorkingCopy, commit: str, path: str, sides: dict[str, str]) -> str:
    """Say what was not applied to `path`, or "" if markers show it. `sides` has the file's mode by index stage."""
    if sides.keys() >= {_BASE, _CHANGE}:
        if explanation := _changed_by_both(copy, path, sides):
            return f"{printable(path)}: {explanation} Yours is in: git show {commit[:12]}:{printable(path)}"
        return ""
    explanation = {
        (_ANCESTOR, _BASE): "You deleted or moved it, and the base changed it. The base's version is still there.",
        (_ANCESTOR, _CHANGE): "You changed it, and the base deleted or moved it. Your edit was applied nowhere else.",
        (_ANCESTOR,): "You and the base both moved or deleted it.",
        (_BASE,): "The base put it here, where you moved it elsewhere or have something else.",
        (_CHANGE,): "You put it here, where the base moved it or its folder elsewhere, or has something else.",
    }[tuple(sorted(sides))]
    return f"{printable(path)}: {explanation}"


def _changed_by_both(copy: WorkingCopy, path: str, sides: dict[str, str]) -> str:
    file = copy.path / path
    if kind := _KIND_OF_MODE.get(sides[_CHANGE]):
        return f"It is {kind}, and both changed it. The base's version is kept, and yours was not applied."
    if _ANCESTOR not in sides and sides[_BASE] != sides[_CHANGE]:
        return f"Both added it, you with the mode {sides[_CHANGE]}. That was not applied: it has {sides[_BASE]}."
    if file.is_file() and _MARKER.search(file.read_bytes()):
        return ""
    return "Git takes it as binary, and both changed it. The base's version is kept, and yours was not applied."
