"""A repository's conventions, for a builder's brief: its recent commit subjects and its instruction files."""

from msgspec import Struct

from gridstation.base.text import one_line, program_output
from gridstation.git.git import literal, nul_split
from gridstation.git.repository import Repository

RECENT_SUBJECTS = 10
INSTRUCTION_FILES = (
    *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".cursorrules"),
    *(f"{folder}CONTRIBUTING{ending}" for folder in ("", ".github/", "docs/") for ending in (".md", ".rst", "")),
)
_MOST_BYTES = 200_000


class Instructions(Struct, frozen=True):
    path: str
    text: str


def recent_subjects(repository: Repository, base: str) -> list[str]:
    options = (f"-{RECENT_SUBJECTS}", "--no-merges", "--no-show-signature", "--format=%s")
    return [one_line(subject) for subject in repository.git("log", *options, base, "--").splitlines()]


def instructions(repository: Repository, base: str) -> list[Instructions]:
    """Return the instruction files as the base has them. A link, or a copy of another, is left out."""
    rows = nul_split(repository.git("ls-tree", "-z", base, "--", *literal(list(INSTRUCTION_FILES))))
    entries = {path: entry.split() for entry, _, path in (row.partition("\t") for row in rows)}
    paths: dict[str, str] = {}
    for path in INSTRUCTION_FILES:
        if path in entries and entries[path][0].startswith("100"):
            paths.setdefault(entries[path][2], path)
    return [
        Instructions(path, program_output(repository.git.checked("cat-file", "blob", blob).stdout[:_MOST_BYTES]))
        for blob, path in paths.items()
    ]
