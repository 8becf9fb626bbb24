"""Consumes a handoff: commits it, checks that git has it intact, and only then deletes it."""

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import folder_lock
from gridstation.base.home import find_checkout
from gridstation.git.git import Git, literal, nul_split
from gridstation.git.repository import Repository
from gridstation.seats.disc import Disc, Handoff


class Succession(Struct, frozen=True):
    """A handoff that has been archived in git."""

    handoff: Handoff
    note: str
    commit: str
    """The commit that holds the note."""
    deleted: bool


def archive_handoff(disc: Disc, *, delete: bool = True) -> Succession | None:
    """Commit the waiting handoff and, with `delete`, take it off the disc. Return None if none is waiting."""
    if not disc.folder.is_dir():
        return None
    with folder_lock(disc.folder):
        handoff = disc.handoff()
        if handoff is None:
            return None
        note = disc.read(handoff)
        disc.index_without(handoff.file)  # An index that cannot be edited is refused before anything is committed.
        git = _git_for_archive(disc, handoff.file)
        _commit_disc(git, disc, handoff)
        commit = git("rev-parse", "HEAD")
        if disc.read(handoff) != note or not _commit_holds(git, commit, disc, handoff):
            raise _cannot_archive(
                disc,
                "what git has for it is not the note as it was written",
                f"Look for a commit hook or filter that changes {handoff.path}",
            )
        if delete:
            disc.remove(handoff)
        return Succession(handoff, note, commit, delete)


def _git_for_archive(disc: Disc, file: str) -> Git:
    """Return the git to commit the note with. Refuse if the home has no repository or branch, or git ignores it."""
    checkout = find_checkout(disc.home)
    if checkout is None:
        raise _cannot_archive(disc, f"{disc.home} is not in a git repository", "Make it one with: git init")
    git = Git(disc.home, settings=Repository(checkout.top).identity)
    path = f"{disc.path}/{file}"
    if git.answer("check-ignore", "--", path):
        rule = git("check-ignore", "--verbose", "--", path).partition("\t")[0]
        raise _cannot_archive(disc, f"git ignores {path} ({rule})", "Narrow that rule so that it leaves .grid/seats in")
    if not git.answer("symbolic-ref", "--quiet", "HEAD"):
        cause = "no branch is checked out, so a commit could be lost"
        raise _cannot_archive(disc, cause, "Finish the rebase or switch to one")
    return git


def _commit_disc(git: Git, disc: Disc, handoff: Handoff) -> None:
    folder = literal([disc.path])
    if not git("status", "--porcelain", "--untracked-files=all", "--", *folder):
        return
    # `commit --only` takes just the files that the index knows of, and leaves the index as it was if it fails.
    new = literal(nul_split(git("ls-files", "-z", "--others", "--exclude-standard", "--", *folder)))
    if new:
        git("add", "--intent-to-add", "--", *new)
    message = f"chore: archive the {disc.seat} seat's handoff"
    done = git.attempt("commit", "--quiet", "--only", "--message", message, "--", *folder, hooks=True)
    if done.code:
        if new:
            git("rm", "--quiet", "--cached", "--force", "--ignore-unmatch", "--", *new)
        cause = f"git commit, or a commit hook, refused {handoff.path}: {done.complaint}"
        raise _cannot_archive(disc, cause, "Mend that")


def _commit_holds(git: Git, commit: str, disc: Disc, handoff: Handoff) -> bool:
    """Say whether a checkout of `commit` would give the note back. A git filter may keep less than it was given."""
    kept = git.attempt("cat-file", "--filters", f"{commit}:./{handoff.path}")
    on_disk = (disc.home / handoff.path).read_bytes()
    return not kept.code and kept.stdout.replace(b"\r\n", b"\n") == on_disk.replace(b"\r\n", b"\n")


def _cannot_archive(disc: Disc, cause: str, remedy: str) -> GridError:
    return GridError(
        f"A handoff of {disc.seat} cannot be archived, so it stays on the disc: {cause}.",
        f"{remedy}\nThen run: grid succession {disc.seat}",
    )
