"""The files of one commit, to check paths against. Uncommitted files in a worktree do not count."""

import posixpath
import re
from functools import cached_property

from gridstation.base.text import printable
from gridstation.git.hunks import FileVersion, versions_in
from gridstation.git.repository import Repository
from gridstation.git.working_copy import LINK_MODE

_OUTSIDE_REPOSITORY = re.compile(r"[/~]|\$HOME\b|[A-Za-z]:/|[A-Za-z][A-Za-z0-9+.-]*://")
_WITHIN_A_FILE = re.compile(r"(?::L?(\d{1,9})(?:[-:,]L?\d+)*|#L(\d{1,9})(?:-L?\d+)?|(?:::|#|:(?=[A-Za-z_]))[^/]*)\Z")


class CommitTree:
    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._commit = commit

    @cached_property
    def _versions(self) -> dict[str, FileVersion]:
        return {printable(path): version for path, version in versions_in(self._repository, self._commit).items()}

    @cached_property
    def files(self) -> set[str]:
        return set(self._versions)

    @cached_property
    def folders(self) -> set[str]:
        return {folder for parent in set(map(posixpath.dirname, self.files)) for folder in _ancestry(parent)}

    def has(self, path: str) -> bool:
        return path in self.files or path in self.folders

    def is_opaque(self, path: str) -> bool:
        """Return whether `path` leads through a link or a submodule, whose contents this commit does not list."""
        return any(part in self._versions and not self._versions[part].is_plain for part in _ancestry(path))

    def text(self, path: str) -> str:
        """Return the file's contents, or an empty string if there is no such file."""
        version = self._versions.get(path)
        if version is None or version.mode == LINK_MODE:
            return ""
        return self._repository.git.checked("cat-file", "blob", version.blob).stdout.decode(errors="replace")


def path_in_repository(cited: str) -> str | None:
    """Return the path from the repository's root, or None if it leads outside or into git's own files."""
    cited = cited.strip().strip("`").replace("\\", "/")
    path = posixpath.normpath(cited)
    return None if _OUTSIDE_REPOSITORY.match(cited) or {"..", ".git"} & set(path.lower().split("/")) else path


def split_line_number(cited: str) -> tuple[str, int | None]:
    """Split `a.py:12`, `a.py#L12` or `a.py::name` into the file and the line, if one is given."""
    cited = cited.strip().strip("`")
    found = _WITHIN_A_FILE.search(cited[-300:])
    if not found:
        return cited, None
    line = found[1] or found[2]
    return cited.removesuffix(found[0]), int(line) if line else None


def _ancestry(path: str) -> list[str]:
    parts = path.split("/") if path else []
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]
