"""A folder of checked-out files in which jobs run: what a bead's worktree and a clean checkout have in common."""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.git.git import Git, literal, nul_joined, nul_split
from gridstation.git.repository import Repository

LINK_MODE = "160000"
"""The mode of a submodule's entry in a tree."""
WHOLE_AND_EXACT = (
    *("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false", "core.untrackedCache=false"),
    *("core.autocrlf=false", "core.eol=lf", "core.fileMode=true", "core.symlinks=true", "core.ignoreStat=false"),
    *("core.trustctime=true", "core.checkStat=default", "core.bare=false"),
)
"""Settings that override the user's, so that the files in a working copy are just what the commit holds."""
LITTER = re.compile(
    r"(?:^|/)(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|\.DS_Store|\.idea|\.vscode|\.claude|\.agents|\.coverage"
    r"|[^/]*(?:\.py[co]|\.sw[op]|~))(?:/|$)"
)
"""Caches and editor files, which tools leave behind and no plan needs."""
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class WorkingCopyStatus(Struct, frozen=True):
    """What `git status` says of a working copy, less the files that are kept out of commits."""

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
    """Checked-out files. `path` holds them, `admin` the station's index and HEAD, and `folder` its notes on them."""

    branch: str | None = None

    def __init__(self, repository: Repository, folder: Path, path: Path, admin: Path) -> None:
        self.repository = repository
        self.folder = folder
        self.path = path
        self.admin = admin
        # Named outright, so that a job that rewrites the .git file redirects nothing.
        env = {"GIT_DIR": str(admin), "GIT_WORK_TREE": str(path)}
        self.git = Git(path, env, (*WHOLE_AND_EXACT, *repository.identity))

    @property
    def exclusions(self) -> set[str]:
        """Return the files that no commit may hold."""
        return set()

    def exclude(self, paths: Iterable[str]) -> None:
        """Keep these files out of commits. It does nothing in a copy from which no commits are made."""

    def point_at(self, git_dir: Path) -> None:
        """Write the .git file, so that a program that runs git here finds `git_dir`."""
        link = self.path / ".git"
        text = f"gitdir: {git_dir}\n"
        if link.is_symlink() or not link.is_file() or link.read_text(errors="replace") != text:
            remove_tree(link)
            link.write_text(text)

    def repair(self) -> None:
        """Point the .git file back at the station's git folder. The repository may have moved."""
        self.point_at(self.admin)

    def share_keys(self, git_dir: Path) -> None:
        """Link git-crypt's keys into `git_dir`, since it does not look in the git folder that worktrees share."""
        keys = self.repository.git_dir / "git-crypt"
        link = git_dir / "git-crypt"
        if keys.is_dir() and not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(keys)

    def drop_stale_locks(self) -> None:
        """Delete git's lock files. Call it only when a job has just ended, so that none of its gits is running."""
        for lock in self.admin.glob("*.lock"):
            lock.unlink(missing_ok=True)

    def copy_in(self, patterns: Iterable[str]) -> None:
        """Copy the files of the user's checkout that match `patterns` and are missing here, such as `.env`."""
        root = self.repository.root
        self.copy_from(root, [str(match.relative_to(root)) for pattern in patterns for match in root.glob(pattern)])

    def copy_from(self, source: Path, names: Iterable[str]) -> None:
        """Copy the named files and folders of `source` that are missing here.

        A link that stays inside its copied folder, as pnpm's do, stays a link. Any other would lead a job into
        `source`, so the file behind it is copied.
        """
        wanted = {}
        for top in (source / name for name in names):
            paths = top.rglob("*") if top.is_dir() else [top]
            for found in paths:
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
        exclusions = self.exclusions
        headers = {}
        entries = []
        for entry in nul_split(self.git("status", *options, "--no-ahead-behind", "--ignore-submodules=all")):
            if entry.startswith("# "):
                headers[entry.split()[1]] = entry.split(" ", 2)[2]
                continue
            *fields, path = entry.split(" ", _FIELDS_BEFORE_PATH[entry[0]])
            # Fields 4 and 5 are the modes in the index and on disk, and field 7 is the blob in the index.
            untouched = entry.startswith("1 .M") and fields[4] == fields[5] and self.holds_blob(path, fields[7])
            if path not in exclusions and not untouched and not self.is_machine_local_link(path):
                entries.append((entry, path))
        return WorkingCopyStatus(
            head=None if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
            on_branch=headers["branch.head"] == self.branch,
            edited=[path for entry, path in entries if entry[0] != "?"],
            untracked=[path for entry, path in entries if entry[0] == "?"],
            unstaged=[path for entry, path in entries if entry[0] != "?" and entry[3] != "."],
            unmerged=[path for entry, path in entries if entry[0] == "u"],
        )

    def is_machine_local_link(self, path: str) -> bool:
        """Return whether `path` links into the user's checkout or the station's folders, which others do not have."""
        link = self.path / path
        if not link.is_symlink():
            return False
        target = Path(os.path.realpath(link))
        if link.readlink().is_absolute() and target.is_relative_to(self.folder.parent):
            return True
        return target.is_relative_to(self.repository.root) and not target.is_relative_to(self.folder)

    def holds_blob(self, path: str, blob: str) -> bool:
        """Return whether the file has just the blob's bytes.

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
        """Stage those files, and return the index's tree."""
        if paths:
            self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_joined(paths))
        return self.git("write-tree")

    def tree_as_it_is(self) -> str:
        """Return a tree of the files as they are now, with the edited and the new ones. The index is left alone."""
        status = self.status()
        paths = [path for path in (*status.edited, *status.untracked) if not (self.path / path).is_dir()]
        with tempfile.TemporaryDirectory(prefix="grid-draft-") as folder:
            git = replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": f"{folder}/index"})
            git("read-tree", status.head or "--empty")
            git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_joined(paths))
            return git("write-tree")

    def not_tracked(self, *options: str) -> list[str]:
        """Return the untracked paths. A whole folder ends in a slash.

        Ignored paths are included, unless the `options` for `git ls-files` say otherwise.
        """
        return nul_split(self.git("ls-files", "--others", "--directory", "-z", *options))

    def submodules(self, commit: str) -> list[str]:
        if not (self.path / ".gitmodules").exists():
            return []
        entries = nul_split(self.git("ls-tree", "-r", "-z", commit))
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(LINK_MODE)]

    def update_submodules(self, *options: str) -> None:
        """Check out the submodules. HEAD must be a commit of the base, since only the base may say what is fetched."""
        # In place of --init, which would write to the user's git config.
        git = Git(self.path, self.git.env, (*self.git.settings, "submodule.active=."))
        for path in self.submodules("HEAD"):
            # The user may do without one, because it is huge or closed to them.
            in_use = (self.repository.root / path / ".git").exists()
            if in_use or not self._is_never_updated(path):
                update = ("submodule", "--quiet", "update", "--checkout", "--recursive", *options)
                run = git.checked if in_use else git.attempt
                run(*update, "--", *literal([path]))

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
    if link == folder or target.is_absolute():
        return False
    return folder in Path(os.path.normpath(link.parent / target)).parents


def remove_tree(path: Path) -> None:
    """Remove a file or folder, even one with the read-only folders that some package managers make."""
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
