"""The branch that one session's change is built on and delivered to."""

from typing import NamedTuple

from gridstation.git.repository import BaseMissing, Repository


class Target(NamedTuple):
    """The repository's base, unless `other` names a branch that has yet to land on the base."""

    repository: Repository
    other: str | None = None

    @property
    def is_base(self) -> bool:
        return self.other is None

    @property
    def branch(self) -> str:
        return self.other or self.repository.base

    @property
    def label(self) -> str:
        """Return the branch as people name it, such as origin/main."""
        remote = self.repository.remote
        return f"{remote}/{self.branch}" if remote else self.branch

    @property
    def ref(self) -> str:
        return f"refs/remotes/{self.label}" if self.repository.remote else f"refs/heads/{self.branch}"

    def latest(self, *, within: float = 0) -> str:
        """Return the branch's latest commit. For the base, one fetched up to `within` seconds ago will do."""
        repository = self.repository
        if self.other is None:
            return repository.latest_base(within=within)
        tip = repository.remote_tip(self.other) if repository.remote else repository.resolve(self.ref)
        if tip is None:
            raise BaseMissing(f"There is no branch {self.label}, which the change is built on.", "Put it back.")
        return tip
