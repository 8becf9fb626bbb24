"""A folder of checked-out files in which jobs run: what a bead's worktree and a clean checkout have in common."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.git.git import Git, literal, nul_joined, nul_split
from gridstation.git.repository import Repository

LINK_MODE = "160000"
"""Of a submodule's entry in a tree."""
WHOLE_AND_EXACT = (
    *("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false", "core.untrackedCache=false"),
    *("core.autocrlf=false", "core.eol=lf", "core.fileMode=true", "core.symlinks=true", "core.ignoreStat=false"),
    *("core.trustctime=true", "core.checkStat=default", "core.bare=false"),
)
"""In place of the user's own settings, so that the files in a working copy are just what the commit holds."""
LITTER = re.compile(
    r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.DS_Store|\.idea|\.vscode|\.claude|\.agents|\.coverage"
    r"|[^/]*(?:\.py[co]|\.sw[op]|~))(?:/|$)"
)
"""What tools leave about, and no plan needs."""
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class WorkingCopyStatus(Struct, frozen=True):
    """Files that are kept out of commits do not appear."""

    head: str | None
    on_branch: bool
    edited: list[str]
    untracked: list[str]
    unstaged: list[str]
    """Those of `edited` that differ from the index."""
    unmerged: list[str]

    def is_at(self, commit: str) -> bool:
        return self.head == commit and not self.edited and not self.untracked


class WorkingCopy:
    """`path` holds the files, `admin` the station's index and HEAD for them, and `folder` both and their notes."""

    branch: str | None = None

    def __init__(self, repository: Repository, folder: Path, path: Path, admin: Path) -> None:
        self.repository = repository
        self.folder = folder
        self.path = path
        self.admin = admin
        # Named outright, so that a job that rewrites the .git file redirects nothing.
        where = {"GIT_DIR": str(admin), "GIT_WORK_TREE": str(path)}
        self.git = Git(path, where, (*WHOLE_AND_EXACT, *repository.identity))

    @property
    def exclusions(self) -> set[str]:
        """Files that no commit may hold."""
        return set()

    def exclude(self, paths: Iterable[str]) -> None:
        """Only a copy from which commits are made has to remember them."""

    def point_at(self, git_dir: Path) -> None:
        """Says which git folder a program finds that runs git here."""
        link, text = self.path / ".git", f"gitdir: {git_dir}\n"
        if link.is_symlink() or not link.is_file() or link.read_text(errors="replace") != text:
            remove_tree(link)
            link.write_text(text)

    def repair(self) -> None:
        """Points it back at its repository, which may have moved."""
        self.point_at(self.admin)

    def share_keys(self, git_dir: Path) -> None:
        """git-crypt looks for its keys in each git folder, and not in the one that worktrees share."""
        keys, link = self.repository.git_dir / "git-crypt", git_dir / "git-crypt"
        if keys.is_dir() and not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(keys)

    def drop_stale_locks(self) -> None:
        """For when a job has just ended, so that no git of its own can be running."""
        for lock in self.admin.glob("*.lock"):
            lock.unlink(missing_ok=True)

    def copy_in(self, patterns: Iterable[str]) -> None:
        """Copies the user's own files that it lacks, such as `.env`."""
        root = self.repository.root
        self.copy_from(root, [str(match.relative_to(root)) for pattern in patterns for match in root.glob(pattern)])

    def copy_from(self, source: Path, names: Iterable[str]) -> None:
        """Copies those files and folders of `source` that it lacks.

        A link that stays inside its copied folder, as pnpm's do, stays a link. Any other would lead a job into
        `source`, so the file behind it is copied.
        """
        wanted = {}
        for top in (source / name for name in names):
            for found in top.rglob("*") if top.is_dir() else [top]:
                name = found.relative_to(source)
                as_link = found.is_symlink() and _leads_within(found, top)
                if (as_link or found.is_file()) and ".git" not in name.parts and not os.path.lexists(self.path / name):
                    wanted[str(name)] = as_link
        self.exclude(wanted)
        for relative, as_link in wanted.items():
            target = self.path / relative
            if target.parent.resolve().is_relative_to(self.path.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                # Whole or not at all, since a file that is there is not copied again.
                with effect("worktree copy"):
                    (self.folder / "copying").unlink(missing_ok=True)
                    shutil.copy2(source / relative, self.folder / "copying", follow_symlinks=not as_link)
                    (self.folder / "copying").replace(target)

    def status(self) -> WorkingCopyStatus:
        options = ("--porcelain=v2", "-z", "--branch", "--untracked-files=all", "--no-renames")
        headers, entries, exclusions = {}, [], self.exclusions
        for entry in nul_split(self.git("status", *options, "--no-ahead-behind", "--ignore-submodules=all")):
            if entry.startswith("# "):
                headers[entry.split()[1]] = entry.split(" ", 2)[2]
                continue
            *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])
            untouched = entry.startswith("1 .M") and fields[4] == fields[5] and self.holds_blob(path, fields[7])
            if path not in exclusions and not untouched and not self.leads_away(path):
                entries.append((entry, path))
        return WorkingCopyStatus(
            head=None if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
            on_branch=headers["branch.head"] == self.branch,
            edited=[path for entry, path in entries if entry[0] != "?"],
            untracked=[path for entry, path in entries if entry[0] == "?"],
            unstaged=[path for entry, path in entries if entry[0] != "?" and entry[3] != "."],
            unmerged=[path for entry, path in entries if entry[0] == "u"],
        )

    def leads_away(self, path: str) -> bool:
        """Whether it is a link into the user's checkout or the station's folders, which leads nowhere for others."""
        link = self.path / path
        if not link.is_symlink():
            return False
        target = Path(os.path.realpath(link))
        if link.readlink().is_absolute() and target.is_relative_to(self.folder.parent):
            return True
        return target.is_relative_to(self.repository.root) and not target.is_relative_to(self.folder)

    def holds_blob(self, path: str, blob: str) -> bool:
        """Whether the file has just the blob's bytes.

        Git calls such a file changed if it was committed before a rule on line ends, or a filter, applied to it.
        """
        file = self.path / path
        if file.is_symlink() or not file.is_file():
            return False
        header = b"blob %d\0" % file.stat().st_size
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, lambda: hashlib.new("sha1" if len(blob) == 40 else "sha256", header))
        return digest.hexdigest() == blob

    def tree_with(self, paths: list[str]) -> str:
        """Stages those files, and answers with the index's tree."""
        if paths:
            self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_joined(paths))
        return self.git("write-tree")

    def not_tracked(self, *options: str) -> list[str]:
        """Ignored files too, unless the options of `git ls-files` say otherwise. A whole folder ends in a slash."""
        return nul_split(self.git("ls-files", "--others", "--directory", "-z", *options))

    def submodules(self, commit: str) -> list[str]:
        if not (self.path / ".gitmodules").exists():
            return []
        entries = nul_split(self.git("ls-tree", "-r", "-z", commit))
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(LINK_MODE)]

    def update_submodules(self, *options: str) -> None:
        """For a copy whose HEAD is a commit of the base: only the base says what is fetched."""
        # In place of --init, which would write to the user's git config.
        git = Git(self.path, self.git.env, (*self.git.settings, "submodule.active=."))
        for path in self.submodules("HEAD"):
            # The user may do without one, because it is huge or closed to them.
            in_use = (self.repository.root / path / ".git").exists()
            if in_use or not self._is_never_updated(path):
                update = ("submodule", "--quiet", "update", "--checkout", "--recursive", *options)
                (git.checked if in_use else git.attempt)(*update, "--", *literal([path]))

    def _is_never_updated(self, path: str) -> bool:
        entries = nul_split(self.git("config", "--file", ".gitmodules", "--list", "-z"))
        settings = dict(entry.partition("\n")[::2] for entry in entries) | self.repository.settings
        names = [
            key.removesuffix(".path") for key, value in settings.items() if key.endswith(".path") and value == path
        ]
        return any(
            settings.get(f"{name}.update") == "none" or settings.get(f"{name}.active") == "false" for name in names
        )


def _leads_within(link: Path, folder: Path) -> bool:
    target = link.readlink()
    return (
        link != folder and not target.is_absolute() and folder in Path(os.path.normpath(link.parent / target)).parents
    )


def remove_tree(path: Path) -> None:
    """Removes a file or folder, with the read-only folders that some package managers make."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for folder, inner, _ in os.walk(path):
            for child in (Path(folder, name) for name in inner):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
