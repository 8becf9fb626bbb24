"""A change as files and hunks, and commits that hold only part of one."""

import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from io import BytesIO

from msgspec import Struct

from gridstation.git.comparing import tree_diff
from gridstation.git.git import Git, nul_joined, nul_split
from gridstation.git.repository import Repository

LARGEST_TEXT_BYTES = 5_000_000
"""A larger file gets no hunks."""
_PLAIN_FILE = "100"
_ABSENT = "000000"
_BLOBS = re.compile(r"^index (\w+)\.\.(\w+)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", re.MULTILINE)
# With nothing left to vary, the same files give the same commit, so a restart knows it again.
_FIXED_AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in {"NAME": "gridstation", "EMAIL": "gridstation@localhost", "DATE": "946684800 +0000"}.items()
}


class Hunk(Struct, frozen=True):
    """Lines that were replaced. Each keeps its line end, and the starts count from 0."""

    old_start: int
    new_start: int
    removed: tuple[str, ...]
    added: tuple[str, ...]


class FileVersion(Struct, frozen=True):
    """A file in one commit."""

    mode: str
    blob: str

    @property
    def exists(self) -> bool:
        return self.mode != _ABSENT

    @property
    def is_plain(self) -> bool:
        """Whether it is a file with contents, and not absent, a link or a submodule."""
        return self.mode.startswith(_PLAIN_FILE)


class FileDiff(Struct, frozen=True):
    path: str
    old: FileVersion
    new: FileVersion
    old_bytes: int
    new_bytes: int
    hunks: tuple[Hunk, ...]
    """Empty for a file that is binary or very large, and for one whose mode alone has changed."""

    @property
    def added(self) -> list[tuple[int, str]]:
        """The number, from 1, and the text of each added line."""
        return [entry for hunk in self.hunks for entry in enumerate(hunk.added, hunk.new_start + 1)]

    @property
    def changed_lines(self) -> int:
        return sum(len(hunk.removed) + len(hunk.added) for hunk in self.hunks)


Edits = Mapping[str, FileVersion | tuple[str, str]]
"""By path, a version that git has already, or a mode and a new text."""


@lru_cache(maxsize=8)
def file_diffs(repository: Repository, base: str, head: str) -> tuple[FileDiff, ...]:
    """Return what differs between two commits. A renamed file counts as one deleted and one added."""
    versions = {
        path: (FileVersion(old_mode, old_blob), FileVersion(new_mode, new_blob))
        for path, (old_mode, new_mode, old_blob, new_blob) in tree_diff(repository, base, head).entries.items()
    }
    sizes = _sizes(repository, [version for pair in versions.values() for version in pair])
    too_large = [
        path for path, pair in versions.items() if max(sizes[version] for version in pair) > LARGEST_TEXT_BYTES
    ]
    # As text, whatever .gitattributes says, so that no setting hides a file from the checks.
    options = ("-p", "-U0", "--text", "--full-index", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv")
    left_out = (f":(exclude,literal){path}" for path in too_large)
    patch = _decoded(repository.git.checked("diff-tree", *options, base, head, "--", *left_out).stdout)
    hunks = {}
    for section in re.split(r"(?m)^diff --git ", patch):
        blobs = _BLOBS.search(section)
        if blobs and "\0" not in section:
            hunks[blobs.groups()] = _hunks(section)
    return tuple(
        FileDiff(path, old, new, sizes[old], sizes[new], _hunks_between(hunks, old, new))
        for path, (old, new) in versions.items()
    )


def versions_in(repository: Repository, commit: str) -> dict[str, FileVersion]:
    """Return every file of the commit, by path."""
    rows = (row.partition("\t") for row in nul_split(repository.git("ls-tree", "-r", "-z", commit)))
    return {path: FileVersion(*entry.split()[::2]) for entry, _, path in rows}


def texts_of(repository: Repository, versions: Sequence[FileVersion]) -> list[str]:
    """Return the contents of each version. They are empty for one that is absent, binary or very large."""
    sizes = _sizes(repository, versions)
    wanted = [version for version, size in sizes.items() if 0 < size <= LARGEST_TEXT_BYTES]
    if not wanted:
        return [""] * len(versions)
    stream = BytesIO(repository.git.checked("cat-file", "--batch", stdin=_blob_list(wanted)).stdout)
    texts = {}
    for version in wanted:
        stream.readline()
        data = stream.read(sizes[version] + 1)[:-1]
        texts[version] = "" if b"\0" in data else _decoded(data)
    return [texts.get(version, "") for version in versions]


def lines_of(text: str) -> list[str]:
    """Split a text into lines as git does: at line feeds alone, which the lines keep."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def taken_back(text: str, hunks: Iterable[Hunk]) -> str:
    """Return the new text of a file with those of its hunks undone."""
    lines = lines_of(text)
    for hunk in sorted(hunks, key=lambda hunk: -hunk.new_start):
        lines[hunk.new_start : hunk.new_start + len(hunk.added)] = hunk.removed
    return "".join(lines)


def commit_with(repository: Repository, parent: str, edits: Edits) -> str:
    """Return a commit of `parent` with those edits. No ref holds it, and it never ships."""
    with tempfile.TemporaryDirectory(prefix="grid-trial-") as folder:
        git = Git(repository.root, {"GIT_INDEX_FILE": f"{folder}/index", **_FIXED_AUTHOR}, ("core.splitIndex=false",))
        rows = []
        for path, edit in edits.items():
            if not isinstance(edit, FileVersion):
                mode, text = edit
                edit = FileVersion(
                    mode, git("hash-object", "-w", "--stdin", stdin=text.encode(errors="surrogateescape"))
                )
            rows.append(f"{edit.mode} {edit.blob}\t{path}")
        git("read-tree", parent)
        git("update-index", "--replace", "-z", "--index-info", stdin=nul_joined(rows))
        return git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", "A trial", git("write-tree"))


def _hunks_between(
    hunks: Mapping[tuple[str, ...], tuple[Hunk, ...]], old: FileVersion, new: FileVersion
) -> tuple[Hunk, ...]:
    # Git shows a file that takes the place of a link or a submodule as a new one.
    before = old.blob if old.is_plain == new.is_plain or not new.exists else "0" * len(old.blob)
    return hunks.get((before, new.blob), ())


def _sizes(repository: Repository, versions: Sequence[FileVersion]) -> dict[FileVersion, int]:
    plain = [version for version in dict.fromkeys(versions) if version.is_plain]
    sizes = repository.git("cat-file", "--batch-check=%(objectsize)", stdin=_blob_list(plain)).split() if plain else []
    return dict.fromkeys(versions, 0) | dict(zip(plain, map(int, sizes), strict=True))


def _blob_list(versions: Sequence[FileVersion]) -> bytes:
    return "".join(f"{version.blob}\n" for version in versions).encode()


def _decoded(data: bytes) -> str:
    """Decode so that the very same bytes can be had again."""
    return data.decode(errors="surrogateescape")


def _hunks(section: str) -> tuple[Hunk, ...]:
    pieces = _HUNK_HEADER.split(section)[1:]
    hunks = []
    for index in range(0, len(pieces), 5):
        old_line, old_count, new_line, new_count, body = pieces[index : index + 5]
        sides: dict[str, list[str]] = {"-": [], "+": []}
        sign = "+"
        for line in lines_of(body):
            if line.startswith("\\"):  # "No newline at end of file"
                sides[sign][-1] = sides[sign][-1].removesuffix("\n")
            else:
                sign = line[0]
                sides[sign].append(line[1:])
        # For a side with no lines, git gives the line before.
        old_start = int(old_line) - (old_count != "0")
        new_start = int(new_line) - (new_count != "0")
        hunks.append(Hunk(old_start, new_start, tuple(sides["-"]), tuple(sides["+"])))
    return tuple(hunks)
