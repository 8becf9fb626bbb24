"""Gives a job a git repository of its own, so that nothing it does with git reaches the user's.

It borrows the user's objects, and has copies of their branches and tags. It has no stash of theirs, no hooks, and no
way to push. Afterwards the station takes in a builder's commits and nothing else. It never runs git on that
repository's settings, which the job could have written.
"""

import hashlib
import os
import re
import shutil
from pathlib import Path

from gridstation.git.git import Git
from gridstation.git.repository import Repository
from gridstation.git.working_copy import WHOLE_AND_EXACT, WorkingCopy, remove_tree
from gridstation.git.worktree import Worktree
from gridstation.runtime.jobs import Mount

# What would lead a job's git back to the user's repository, give it their credentials, or let it push.
_WITHHELD_SETTINGS = re.compile(
    r"(include|includeif|credential|gpg|maintenance)\..*|extensions\.(?!objectformat|partialclone).*"
    r"|core\.(worktree|hookspath|sshcommand|askpass|sharedrepository)|http\..*(extraheader|cookiefile)"
    r"|remote\..*\.(pushurl|push|mirror)|url\..*\.pushinsteadof|url\.https?://[^/]*@.*"
)
_NO_PUSH = "a-job-may-not-push://"
_OWN_SETTINGS = (
    *WHOLE_AND_EXACT,
    *("core.logAllRefUpdates=true", "core.fsmonitor=false", "commit.gpgSign=false", "tag.gpgSign=false"),
    *("gc.auto=0", "maintenance.auto=false", f"url.{_NO_PUSH}.pushInsteadOf="),
)
_FROM_THE_REPOSITORY = ("shallow", "info/exclude", "info/attributes")
_STATE_FILES = (
    *("index", "logs/HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
    *("rebase-merge/orig-head", "rebase-apply/orig-head"),
)
_TAKEN_SUFFIX = "-taken"
_OBJECT_NAME = re.compile(r"\b[0-9a-f]{40,64}\b")


def make_job_repository(copy: WorkingCopy, folder: Path, base: str) -> list[Mount]:
    """Make the job's repository in `folder` and point the copy at it. Return the mounts that a sandbox needs."""
    repository = copy.repository
    remove_tree(folder)
    for inner in ("objects/info", "refs", "hooks"):
        (folder / inner).mkdir(parents=True)
    (folder / "objects/info/alternates").write_text(f"{repository.git_dir / 'objects'}\n")
    (folder / "config").write_bytes(os.fsencode(_config(repository, folder)))
    refs = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    (folder / "packed-refs").write_bytes(repository.git.checked("for-each-ref", *refs).stdout)
    (folder / "HEAD").write_text(_head_of(copy))
    for source, names in ((repository.git_dir, _FROM_THE_REPOSITORY), (copy.admin, _STATE_FILES)):
        for name in names:
            if (source / name).is_file():
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copy2(source / name, folder / name)
    copy.share_keys(folder)
    if (copy.admin / "modules").is_dir():
        (folder / "modules").symlink_to(copy.admin / "modules")
    copy.point_at(folder)
    return [
        *(Mount("read", path) for path in (repository.root, repository.git_dir)),
        *(Mount("write", path) for path in (copy.path, folder)),
        *(Mount("read", path) for path in (copy.path / ".git", copy.admin / "modules")),
        *(Mount("read", copy.path / path) for path in copy.submodules(base)),
    ]


def import_job_repository(worktree: Worktree, folder: Path) -> None:
    """Bring a builder's commits and git state from its repository in `folder` into the worktree, then delete that.

    The worktree is left as if the builder had worked in the user's repository, but had moved only its own branch.
    """
    if not folder.is_dir():
        return
    repository = worktree.repository
    new_objects = _take_objects(repository, folder)
    _take_large_files(repository, folder)
    # A job that release 0.1 started has its state in a folder of its own.
    state = folder / "admin" if (folder / "admin").is_dir() else folder
    jobs_head = _read_text(state, "HEAD").strip()
    # Most builders only edit files, and then there is no commit to look up.
    if new_objects or jobs_head != _head_of(worktree).strip() or any(folder.glob("refs/heads/*")):
        _take_commits(worktree, folder, jobs_head, new_objects)
    _take_state(worktree, state)
    for record in folder.glob("worktrees/*/gitdir"):
        other_worktree = Path(_read_text(record.parent, "gitdir").strip()).parent.resolve()
        if worktree.path.resolve() in other_worktree.parents and (other_worktree / ".git").is_file():
            worktree.set_repository_aside(str(other_worktree.relative_to(worktree.path.resolve())))
    # Rename it first, so that a half-deleted folder is never taken in again.
    taken = folder.with_name(folder.name + _TAKEN_SUFFIX)
    folder.rename(taken)
    remove_tree(taken)


def holds_commits(folder: Path) -> bool:
    """Return whether a job has made objects in `folder` that have not been taken in."""
    return not folder.name.endswith(_TAKEN_SUFFIX) and any(folder.glob("objects/[0-9a-fp]*/*"))


def _take_commits(worktree: Worktree, folder: Path, jobs_head: str, new_objects: set[str]) -> None:
    """Move the bead's branch and HEAD as the job did, and save its other commits. `jobs_head` is its HEAD file."""
    repository = worktree.repository
    refs = _refs_in(folder)
    head = _resolve_commit(repository, refs.get(jobs_head.removeprefix("ref: "), jobs_head))
    tip = _resolve_commit(repository, refs.get(worktree.branch_ref, ""))
    if tip and tip != repository.resolve(worktree.branch_ref):
        repository.git("update-ref", worktree.branch_ref, tip)
    if tip and jobs_head == f"ref: {worktree.branch_ref}":
        if _head_of(worktree).strip() != jobs_head:
            worktree.git("symbolic-ref", "HEAD", worktree.branch_ref)
    elif head:
        worktree.git("update-ref", "--no-deref", "HEAD", head)
    branches = [commit for name, commit in refs.items() if name.startswith("refs/heads/")]
    stashes = _OBJECT_NAME.findall(_read_text(folder, "logs/refs/stash"))
    others = ({*branches, *stashes} & new_objects) - {head, tip}
    left_behind = [
        name
        for name in sorted(others)
        if _resolve_commit(repository, name) and not repository.is_ancestor(name, head or name)
    ]
    if left_behind:
        why = "Left by a builder in a stash or on another branch; not shipped"
        repository.keep(worktree.saved_ref, f"{left_behind[0]}^{{tree}}", [*left_behind], why)


def _config(repository: Repository, folder: Path) -> str:
    """Return the job's git config: the user's settings, less those that are withheld, plus the station's own."""
    inherited = [(key, value) for key, value in repository.listed_settings if not _WITHHELD_SETTINGS.fullmatch(key)]
    own = [setting.partition("=")[::2] for setting in _OWN_SETTINGS]
    own += [(f"remote.{name}.pushurl", _NO_PUSH) for name in repository.remotes]
    # Only against a setting of the user's, since hook managers refuse to install where there is one.
    if "core.hookspath" in repository.settings:
        own.append(("core.hooksPath", str(folder / "hooks")))
    # Git LFS would write where the user keeps their files.
    settings = [*inherited, *repository.author.items(), *own, ("lfs.storage", "lfs")]
    lines = []
    for key, value in settings:
        section, _, name = key.rpartition(".")
        section, _, subsection = section.partition(".")
        header = f"{section} {_quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _head_of(copy: WorkingCopy) -> str:
    if not (copy.admin / "reftable").exists():
        return (copy.admin / "HEAD").read_text()
    branch = copy.git.answer("symbolic-ref", "--quiet", "HEAD")
    return f"ref: {branch}\n" if branch else copy.git("rev-parse", "HEAD") + "\n"


def _take_objects(repository: Repository, folder: Path) -> set[str]:
    """Copy the job's objects and return their names. They go through a pack, so git computes each name itself."""
    if (folder / "objects").is_symlink():
        return set()
    remove_tree(folder / "objects/info")
    if not any(files for _, _, files in os.walk(folder / "objects")):
        return set()
    private = Git(repository.root, {"GIT_OBJECT_DIRECTORY": str(folder / "objects")})
    names = private.checked("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").stdout
    pack = private.checked("pack-objects", "-q", "--stdout", stdin=names).stdout
    repository.git("unpack-objects", "-q", stdin=pack)
    return set(names.decode().split())


def _take_large_files(repository: Repository, folder: Path) -> None:
    """Copy the files that the builder added with Git LFS, each under the digest of its content."""
    for source in folder.glob("lfs/objects/*/*/*"):
        if not _is_plain_file(source, folder):
            continue
        with source.open("rb") as content:
            name = hashlib.file_digest(content, "sha256").hexdigest()
        target = repository.large_files / name[:2] / name[2:4] / name
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_whole(target, source)


def _take_state(worktree: Worktree, state: Path) -> None:
    for name in _STATE_FILES:
        target = worktree.admin / name
        if _is_plain_file(state / name, state):
            target.parent.mkdir(exist_ok=True)
            _copy_whole(target, state / name)
        elif name.endswith(("_HEAD", "orig-head")):
            remove_tree(worktree.admin / name.partition("/")[0])


def _copy_whole(target: Path, source: Path) -> None:
    incoming = target.with_name("incoming")
    shutil.copy2(source, incoming)
    incoming.replace(target)


def _refs_in(folder: Path) -> dict[str, str]:
    packed = (line.partition(" ") for line in _read_text(folder, "packed-refs").splitlines())
    loose = (str(path.relative_to(folder)) for path in folder.glob("refs/heads/**/*") if path.is_file())
    return {name: commit for commit, _, name in packed} | {name: _read_text(folder, name).strip() for name in loose}


def _read_text(folder: Path, name: str) -> str:
    return os.fsdecode((folder / name).read_bytes()) if _is_plain_file(folder / name, folder) else ""


def _resolve_commit(repository: Repository, text: str) -> str | None:
    return repository.resolve(text) if _OBJECT_NAME.fullmatch(text) else None


def _is_plain_file(path: Path, folder: Path) -> bool:
    return path.is_file() and path.resolve().is_relative_to(folder.resolve()) and not path.is_symlink()
