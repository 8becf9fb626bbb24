"""Reads a change's code as text: which definitions it edits, and which values it brings in. It parses no language."""

import posixpath
import re
from collections.abc import Sequence

from msgspec import Struct

from gridstation.git.hunks import Hunk, lines_of
from gridstation.steps.checks.changed_tests import indentation
from gridstation.steps.checks.file_kinds import is_lock, is_manifest, is_prose
from gridstation.steps.checks.trial import ChangedFile, enclosing_lines, first_test_line

_DEFINES = re.compile(
    r"\b(?:def|fn|func|function|fun|sub|class|struct|enum|const|static|let|var)\s+(?:\([^)]*\)\s*|mut\s+)?(\w+)\s*[^\w\s]"
    r"|^\s*#\s*define\s+(\w+)"
    r"|^(?:\w[\w:<>]*[\s*&]+)*(\w+)\s*(?:\(|(?:\[\w*\]\s*|:[^=]+)?=(?!=))"  # At the margin, as in C.
    r"|^\s+(?:\w+\s+)*(\w+)\(.*\)\s*\{\s*$"  # A method.
)
_KEYWORDS = ("if", "for", "while", "switch", "catch", "match", "return")
_STARTS_A_METHOD = re.compile(r"\s*(?:pub |async )*(?:def\b|fn\b|@|#\[)")
_LITERAL = re.compile(r""""((?:[^"\\\n]|\\.)+)"|'((?:[^'\\\n]|\\.)+)'|(?<![\w.])(\d[\d_]*(?:\.\d+)?)""")
_COMMENT = re.compile(r"\s*(?:$|#(?:\s|$)|//|/\*|\*(?:\s|/|$)|--\s)")
_IMPORT = re.compile(r"\s*(?:import|from|(?:pub )?(?:use|mod)|export \{|module\.exports|#include)\b|.*\brequire\(")
_LONGEST_LINE = 1000


class CodeEdit(Struct, frozen=True):
    """An edit to code that was there, which can therefore change existing behaviour."""

    path: str
    names: frozenset[str]
    """The functions or constants that it lies in or removes. If none is found, the name of its file."""
    values: frozenset[str]
    """The strings and numbers that it brings in."""
    deletes: bool


def code_edits(file: ChangedFile) -> list[CodeEdit]:
    if not file.diff.old.exists or is_prose(file.path) or is_manifest(file.path) or is_lock(file.path):
        return []
    lines = lines_of(file.old)
    edits = []
    for hunk in file.diff.hunks:
        removed, added = code_lines(hunk.removed), code_lines(hunk.added)
        adds_inside = added and indentation(added[0]) and not _STARTS_A_METHOD.match(added[0])
        if not (removed or adds_inside) or hunk.old_start >= first_test_line(file.old):
            continue
        around = enclosing_lines(lines, hunk.old_start, indentation((removed or added)[0]))
        own = filter(None, map(_defined_name, removed))
        innermost = next(filter(None, map(_defined_name, around)), None)
        names = {*own, *filter(None, [innermost])} or {posixpath.basename(file.path).partition(".")[0]}
        edits.append(CodeEdit(file.path, frozenset(names), frozenset(new_literals(hunk)), not added))
    return edits


def code_lines(lines: Sequence[str]) -> list[str]:
    """Return the lines that are not blank, a comment or an import."""
    return [line for line in lines if not (_COMMENT.match(line) or _IMPORT.match(line[:_LONGEST_LINE]))]


def literals_of(lines: Sequence[str]) -> set[str]:
    """Return the strings and numbers in lines of code."""
    found = (found for line in code_lines(lines) for found in _LITERAL.finditer(line[:_LONGEST_LINE]))
    return {literal[literal.lastindex or 0] for literal in found}


def new_literals(hunk: Hunk) -> set[str]:
    return literals_of(hunk.added) - literals_of(hunk.removed)


def _defined_name(line: str) -> str | None:
    """Return the name that the line defines. A local variable is not one."""
    found = _DEFINES.search(line[:300])
    is_local = re.match(r"\s+(?:const|let|var)\b", line)
    name = found[found.lastindex or 0] if found and not is_local else None
    return None if name in _KEYWORDS else name
