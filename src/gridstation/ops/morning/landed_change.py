"""Finds a landed change on the base, whose commit there may be a squash or a rebase of the one that was delivered."""

from gridstation.git.change import Change
from gridstation.git.repository import Repository


def as_landed(repository: Repository, bead: str, change: Change, tip: str) -> tuple[str, str] | None:
    """Return the commits before and after it: the base's one commit that names the bead alone, or else as delivered."""
    is_kept = repository.resolve(change.head) is not None
    since = [f"^{change.base}"] if repository.resolve(change.base) else []
    search = "--no-show-signature", "--fixed-strings", f"--grep=Refs: {bead}", "--format=%H %P"
    rows = [line.split() for line in repository.git("log", *search, tip, *since).splitlines()]
    own = [row for row in rows if len(row) == 2 and set(filter(None, repository.beads_named(*row))) == {bead}]
    if len(own) == 1 and not (change.parents and is_kept):
        return own[0][1], own[0][0]
    return (change.base, change.head) if is_kept else None
