"""A checkout of exactly one commit, which is kept and reused so that moving it to the next costs little."""

from pathlib import Path

from msgspec.structs import replace

from gridstation.base.crashpoints import effect
from gridstation.git.comparing import changed_paths
from gridstation.git.git import GitError
from gridstation.git.repository import Repository
from gridstation.git.working_copy import WorkingCopy, remove_tree


class CleanCheckout(WorkingCopy):
    """A worktree that git does not list, because its git folder lies beside it and not in the user's repository."""

    def __init__(self, repository: Repository, folder: Path, path: Path, admin: Path) -> None:
        super().__init__(repository, folder, path, admin)
        self.git = replace(self.git, settings=(*repository.conditional_includes, *self.git.settings))

    @classmethod
    def inside(cls, folder: Path, repository: Repository) -> "CleanCheckout":
        return cls(repository, folder, folder / repository.nesting / repository.root.name, folder / ".admin")

    def move_to(self, commit: str, base: str | None = None) -> None:
        """Make every tracked file as `commit` has it.

        Submodules are fetched as `base` says, or else as `commit` does.
        """
        try:
            # New attributes can change how any file is written, and git rewrites only those that differ.
            changed_attributes = ("diff-index", "--cached", "--name-only", commit, "--", "*.gitattributes")
            if (self.admin / "index").exists() and self.path.is_dir() and self.git(*changed_attributes):
                self.remove()
            self._move_to(commit, base or commit)
        except GitError:
            # No ref holds the commit that was last checked out, so `git gc` may have deleted it.
            self.remove()
            self._move_to(commit, base or commit)

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            with effect("checkout clean"):
                remove_tree(self.path / path)

    def remove(self) -> None:
        with effect("checkout remove"):
            remove_tree(self.admin)
            remove_tree(self.path)

    def _move_to(self, commit: str, base: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.admin.mkdir(exist_ok=True)
        (self.admin / "commondir").write_text(f"{self.repository.git_dir}\n")
        if not (self.admin / "HEAD").exists():
            (self.admin / "HEAD").write_text(f"{commit}\n")
        if "extensions.refstorage" in self.repository.settings:
            (self.admin / "reftable").mkdir(exist_ok=True)
        self.share_keys(self.admin)
        self.repair()
        self.drop_stale_locks()
        self._check_out(commit)
        if self.submodules(commit):
            self._clean_submodules(commit, base)

    def _check_out(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)

    def _clean_submodules(self, commit: str, base: str) -> None:
        inside_each = ("submodule", "--quiet", "foreach", "--recursive")
        self._check_out(base)
        self.update_submodules("--force")
        if commit != base:
            if set(self.submodules(base)) & set(changed_paths(self.repository, base, commit)):
                self.git(*inside_each, "git fetch --quiet")
            self._check_out(commit)
            self.update_submodules("--force", "--no-fetch")
        self.git(*inside_each, "git clean -xdffq")
