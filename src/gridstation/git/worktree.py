"""One session's worktree and branch."""

import copy
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.base.home import SESSION_PREFIX, plain_name
from gridstation.git.git import Git, GitError, literal, nul_joined, nul_split
from gridstation.git.repository import Repository
from gridstation.git.siblings import siblings_of
from gridstation.git.working_copy import LINK_MODE, LITTER, WorkingCopy, WorkingCopyStatus, remove_tree

PINNED = "commit (grid)"
"""The station's reflog message for a sealed change. It starts as git's own messages for new commits do."""
MOVED = "grid: move"
"""The station's reflog message for a move to a commit that holds nobody's new work."""
_NESTED_REPOSITORIES = "nested-repositories"
_ORPHANED = "orphaned-worktree-"
_EXCLUSIONS = "never-committed"
_NESTING = "nesting"


class Worktree(WorkingCopy):
    """A session's working copy, on the bead's branch, with the refs under which its work is saved."""

    branch: str

    def __init__(self, repository: Repository, session_folder: Path, bead: str) -> None:
        folder_name = f"{plain_name(bead)}-{session_folder.name.rpartition('-')[2]}"
        path = session_folder / _nesting(repository, session_folder) / folder_name
        super().__init__(repository, session_folder, path, repository.git_dir / "worktrees" / folder_name)
        self.bead = bead
        name = repository.ref_name(bead)
        self.branch = repository.branch_of(bead)
        self.branch_ref = f"refs/heads/{self.branch}"
        self.saved_ref = f"refs/grid/saved/{name}/{session_folder.name}"
        self.drafts_ref = f"refs/grid/drafts/{session_folder.name}"
        self.pushed_ref = f"refs/grid/pushed/{name}"
        self.merged_ref = f"refs/grid/merged/{session_folder.name}"
        """Keeps the latest merge that was made for the session and that no branch holds, here or in a sibling."""
        self._exclusions_file = session_folder / _EXCLUSIONS

    @property
    def exists(self) -> bool:
        """Return whether the worktree is complete. The list of exclusions is written last, so it tells."""
        return self._exclusions_file.exists() and self.path.is_dir() and self.admin.is_dir()

    @property
    def unsavable(self) -> list[Path]:
        """Return the folders of work that git could not put under a ref. Only a person deletes them."""
        return sorted([*self.folder.glob(f"{_ORPHANED}*"), *self.folder.glob(_NESTED_REPOSITORIES)])

    def create(self, commit: str, *, detach: bool = False) -> str:
        """Check `commit` out on the bead's branch. Return a remark if an earlier branch of that name was saved.

        With `detach`, the branch is left as it is.
        """
        repository = self.repository
        remark = ""
        self.remove()
        earlier = repository.resolve(self.branch_ref)
        if earlier and not detach and not repository.is_ancestor(earlier, commit):
            repository.keep(self.saved_ref, f"{earlier}^{{tree}}", [earlier], f"What {self.branch} held before")
            remark = f"What {self.branch} held before is saved as {self.saved_ref}."
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        if self.path.parent != self.folder:
            (self.folder / _NESTING).write_text(str(self.path.parent.relative_to(self.folder)))
        try:
            with repository.structure:
                self._detach_forgotten_worktrees(earlier or commit)
                settings = ("core.logAllRefUpdates=true", "core.sparseCheckout=false", *repository.identity)
                git = Git(repository.root, settings=settings)
                options = ("--detach",) if detach else ("-B", self.branch)
                git("worktree", "add", "--quiet", "--no-checkout", *options, str(self.path), commit)
            self.repair()
            self.share_keys(self.admin)
            self.git("reset", "--quiet", "--hard")
            self.update_submodules()
        except GitError:
            self.remove()
            if not earlier:
                repository.git.attempt("update-ref", "-d", self.branch_ref, commit)
            raise
        with effect("worktree ready"):
            self._exclusions_file.write_bytes(b"")
        return remark

    def _detach_forgotten_worktrees(self, tip: str) -> None:
        """Free the branch from worktrees that no session knows, as after a lost ledger. Their files stay."""
        for head in self.admin.parent.glob("*/HEAD"):
            with suppress(FileNotFoundError):
                holds_it = head.read_text().strip() == f"ref: {self.branch_ref}"
                if holds_it and f"/{SESSION_PREFIX}" in (head.parent / "gitdir").read_text():
                    with effect("forgotten worktree detach"):
                        head.write_text(f"{tip}\n")

    def repair(self) -> None:
        """Also lock the worktree, or `git worktree prune` would drop it wherever its folder cannot be seen."""
        super().repair()
        if self.admin.is_dir() and not (self.admin / "locked").exists():
            (self.admin / "locked").write_text(f"gridstation is working on {self.branch} here\n")

    def personally_ignored(self) -> list[str]:
        """Return the new paths, other than litter, that only the user's own ignore rules keep out of a commit."""
        if not self.repository.has_personal_ignore_rules:
            return []
        others = self.not_tracked("--no-empty-directory", "--exclude-per-directory=.gitignore")
        placed = {f"{folder}/" for path in self.exclusions for folder in Path(path).parents} | self.exclusions
        return [path for path in others if path not in placed and not LITTER.search(path)]

    def remove(self) -> None:
        """Delete the worktree and its siblings. The caller must have saved one that `exists`.

        A worktree that git has forgotten cannot be saved, so its folder is set aside.
        """
        with effect("worktree retire"):
            if self._exclusions_file.exists() and self.path.is_dir() and not self.admin.is_dir():
                self.path.rename(self.folder / f"{_ORPHANED}{len(self.unsavable) + 1}")
            self._exclusions_file.unlink(missing_ok=True)
        vars(self).pop("exclusions", None)
        with effect("worktree remove"):
            with self.repository.structure:
                remove_tree(self.admin)
            remove_tree(self.path)
        for sibling in siblings_of(self):
            sibling.remove()

    @cached_property
    def exclusions(self) -> set[str]:
        """Return the files that were copied in or left by `setup`."""
        return set(nul_split(os.fsdecode(self._exclusions_file.read_bytes())))

    def exclude(self, paths: Iterable[str]) -> None:
        if added := sorted(set(paths) - self.exclusions):
            with effect("worktree exclude"), self._exclusions_file.open("ab") as file:
                file.write(nul_joined(added))
            self.exclusions.update(added)

    def was_only_moved(self, status: WorkingCopyStatus) -> bool:
        """Return whether the station moved HEAD last, perhaps in a rebase, and nobody has worked here since."""
        if status.untracked or status.unstaged != status.unmerged or (status.edited and status.on_branch):
            return False
        return self.git("reflog", "-1", "--no-show-signature", "--format=%gs", "HEAD") == MOVED

    def stage(self, status: WorkingCopyStatus, base: str) -> str:
        """Put every change in the index, less the exclusions, and return the tree."""
        if self._unstage_unshippable(base):
            status = self.status()
        while nested := [path for path in status.untracked if path.endswith("/")]:
            for path in nested:
                self.set_repository_aside(path)
            status = self.status()
        return self.tree_with(status.unstaged + status.untracked)

    def pin(self, commit: str, *, on_branch: bool) -> None:
        """Move the bead's branch to `commit`, which holds what is staged, and put HEAD on the branch."""
        self.git("update-ref", "-m", PINNED, self.branch_ref, commit)
        if not on_branch:
            self.git("symbolic-ref", "-m", PINNED, "HEAD", self.branch_ref)

    def force_to(self, commit: str, *, detach: bool = False) -> None:
        """Check `commit` out over any edits. The bead's branch moves to it, unless `detach` is set."""
        git = replace(self.git, env={**self.git.env, "GIT_REFLOG_ACTION": MOVED})
        options = ("--detach",) if detach else ("-B", self.branch)
        git("checkout", "--quiet", "--force", *options, commit)

    def discard(self, status: WorkingCopyStatus, commit: str) -> None:
        """Put the worktree back to `commit`. The caller must have saved whatever is worth keeping."""
        for path in status.untracked:
            with effect("worktree discard"):
                remove_tree(self.path / path)
            with suppress(OSError):
                os.removedirs((self.path / path).parent)
        if status.edited or status.head != commit or not status.on_branch:
            self._unstage_unshippable(commit)
            self.force_to(commit)

    def save(self, status: WorkingCopyStatus, base: str, *also: str | None, why: str) -> None:
        """Keep commits, edits and untracked files under the saved ref. The index stays as it is."""
        tip = self.repository.resolve(self.branch_ref)
        # A clean worktree at the base is one in which the station was trying something there.
        tree = f"{tip}^{{tree}}" if tip and status.is_at(base) else self._with_spare_index().stage(status, base)
        self.repository.keep(self.saved_ref, tree, [status.head, tip, *also], why)

    def edited_submodules(self, base: str) -> list[str]:
        """Return the submodules with changes. Those belong to other repositories, and can neither ship nor be saved."""
        if not (paths := self.submodules(base)):
            return []
        options = ("--name-only", "-z", "--no-ext-diff", "--ignore-submodules=none")
        edited = nul_split(self.git("diff", *options, "--", *literal(paths)))
        return [path for path in paths if path in edited or self._has_unpublished_commits(path, base)]

    def _has_unpublished_commits(self, submodule: str, base: str) -> bool:
        if not (self.path / submodule / ".git").exists():
            return False
        published = ("--remotes", self.git("rev-parse", f"{base}:{submodule}"))
        command = ("rev-list", "-1", "--ignore-missing", "HEAD", "--branches", "--not", *published)
        return bool(Git(self.path / submodule)(*command))

    def _with_spare_index(self) -> "Worktree":
        """Return a view of this worktree that stages into a copy of the index."""
        twin = copy.copy(self)
        index = self.admin / "spare-index"
        index.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self.admin / "index", index)
        twin.git = replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": str(index)})
        return twin

    def _unstage_unshippable(self, base: str) -> bool:
        """Unstage what must not ship, and return whether there was any.

        That is exclusions, untouched files, links that work only on this machine, and repositories that a job made.
        """
        words = nul_split(self.git("diff-index", "--cached", "-z", "--ignore-submodules=none", base))
        rows = {path: row[1:].split() for row, path in zip(words[::2], words[1::2], strict=True)}
        paths = [*self.exclusions & rows.keys()]
        new_rules = any(path.endswith(".gitattributes") for path in rows)
        for path, (old_mode, mode, old_blob, _, _) in rows.items():
            new_link = mode == LINK_MODE and old_mode != LINK_MODE and ".gitmodules" not in rows
            untouched = mode == old_mode and not new_rules and self.holds_blob(path, old_blob)
            if untouched or self.is_machine_local_link(path) or new_link:
                paths.append(path)
        if paths:
            options = ("--quiet", "--pathspec-from-file=-", "--pathspec-file-nul")
            self.git("reset", *options, base, stdin=nul_joined(literal(paths)))
        return bool(paths)

    def set_repository_aside(self, path: str) -> None:
        """Move a nested repository's .git out of the worktree, or git would commit the folder as an empty link.

        A second worktree is a copy of the project, and no part of the change, so all of it is moved.
        """
        kept = self.folder / _NESTED_REPOSITORIES
        kept.mkdir(exist_ok=True)
        inner = self.path / path
        name = f"{plain_name(path)}-{len(list(kept.iterdir()))}"
        with effect("nested repository move"):
            if (inner / ".git").is_file():
                inner.rename(kept / name)
            else:
                (inner / ".git").rename(kept / f"{name}.git")


def _nesting(repository: Repository, session_folder: Path) -> str:
    """Return the folders that the worktree is nested in. One that exists stays put if `siblings` changes."""
    if (session_folder / _NESTING).exists():
        return (session_folder / _NESTING).read_text()
    return "" if (session_folder / _EXCLUSIONS).exists() else repository.nesting
