"""A substation's repository: its base, its remote and its refs. Nothing here touches the user's files."""

import copy
import os
import re
import threading
import time
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError, Outage, RemoteError
from gridstation.base.home import find_checkout
from gridstation.base.text import printable, program_output
from gridstation.git.git import NETWORK_SECONDS, Git
from gridstation.git.names import ref_component
from gridstation.runtime.programs import Completed, ProgramError, find_program

USUAL_BASES = ("main", "master", "trunk")
STAND_IN_IDENTITY = {"user.name": "gridstation", "user.email": "gridstation@localhost"}
SIGNING_SECONDS = 30
ASKING_SECONDS = 30
REFUSAL_CHARACTERS = 2000
_MOST_REMEMBERED_COMMITS = 1000
_OUT_OF_ORDER = (
    r"(?i)no space left|disk quota exceeded|could not resolve host|connection (?:refused|reset|timed out)"
    r"|returned error: 5\d\d|internal server error"
)


class BaseUnavailable(Outage):
    """The base branch's latest commit cannot be found out at the moment."""


class BaseMissing(BaseUnavailable):
    pass


class RemoteUnavailable(BaseUnavailable, RemoteError):
    """The remote is out of order for now."""


class _OwnCommit(Struct, frozen=True):
    """A commit that this process made, and so need not ask git about."""

    first_parent: str
    message: str


class Repository:
    """The user's git repository. `base` and `remote` are found on first use if the configuration omits them."""

    def __init__(self, root: Path, base: str | None = None, remote: str | None = None, fork: str | None = None) -> None:
        self.root = root
        self.git = Git(root)
        # Adding or removing a worktree leaves git's own list of them unreadable for a moment.
        self.structure = threading.Lock()
        self._base = base
        self._remote = remote
        self._fork = fork
        self.names_its_remote = remote is not None
        self._fetched: tuple[float, str] | None = None
        self._trees: dict[str, str] = {}
        self._own_commits: dict[str, _OwnCommit] = {}
        self.siblings: dict[str, Repository] = {}
        """The repositories that its path dependencies point at, by the relative path to each."""
        self.sibling_commits: dict[Path, str] = {}
        """By its root, the commit at which a sibling is placed, where that is not its base."""

    def with_siblings_at(self, commits: dict[Path, str]) -> "Repository":
        """Return a view of this repository in which those siblings are at other commits than their bases."""
        view = copy.copy(self)
        view.sibling_commits = commits
        return view

    @property
    def nesting(self) -> str:
        """Return the folders to nest a working copy in, so that no path to a sibling leaves the copy's own folder."""
        depth = max((relative_path.split("/").count("..") for relative_path in self.siblings), default=1)
        padded = ["_"] * depth + [*self.root.parts[1:]]
        return "/".join(padded[-depth:-1])

    @cached_property
    def git_dir(self) -> Path:
        if not self.root.is_dir():
            remedy = "Put the repository there, or correct the path. In grid.toml, that is the substation's `root`."
            raise GridError(f"There is no folder {self.root}.", remedy)
        checkout = find_checkout(self.root)
        if checkout is None or checkout.top != self.root:
            remedy = f"Its repository starts at {checkout.top}: use that." if checkout else "Make it one with: git init"
            raise GridError(f"{self.root} is not a git repository.", remedy)
        return checkout.git_dir

    @cached_property
    def _settings_by_origin(self) -> list[tuple[str, str, str]]:
        assert self.git_dir
        words = self.git.checked("config", "--list", "--show-origin", "-z", hooks=True).text.split("\0")
        entries = ((origin, *entry.partition("\n")) for origin, entry in zip(words[::2], words[1::2], strict=False))
        return [(origin, key, value if has_value else "true") for origin, key, has_value, value in entries]

    @property
    def listed_settings(self) -> list[tuple[str, str]]:
        """Return git's settings in the order that it reads them. A key may come more than once."""
        return [(key, value) for _, key, value in self._settings_by_origin]

    @cached_property
    def settings(self) -> dict[str, str]:
        return dict(self.listed_settings)

    @cached_property
    def conditional_includes(self) -> tuple[str, ...]:
        """Return settings that include the files which an `includeIf` includes here, for a git folder elsewhere."""
        return tuple(
            f"include.path={self.root / origin.removeprefix('file:')}"
            for (_, key, path), (origin, _, _) in pairwise(self._settings_by_origin)
            if key.startswith("includeif.") and Path(origin).name == Path(path).name
        )

    @property
    def remotes(self) -> list[str]:
        matches = (re.fullmatch(r"remote\.(.+)\.url", key) for key in self.settings)
        return [match[1] for match in matches if match]

    @cached_property
    def remote(self) -> str | None:
        if self._remote is None:
            return "origin" if "remote.origin.url" in self.settings else None
        if self._remote and f"remote.{self._remote}.url" not in self.settings:
            raise GridError(f'{self.root} has no remote named "{self._remote}".', "Correct `remote` in grid.toml.")
        return self._remote or None

    @property
    def fork(self) -> str | None:
        """The remote that takes the beads' branches, if the base's own remote does not."""
        if self._fork and self._fork not in self.remotes:
            remedy = f"Add it with: git remote add {self._fork} URL\nOr correct pr.fork in grid.toml."
            raise GridError(f'{self.root} has no remote named "{self._fork}".', remedy)
        return self._fork

    def remote_of(self, branch: str) -> str:
        """Return the remote that holds a branch, which may be given as a full ref."""
        is_base = branch.removeprefix("refs/heads/") == self.base
        return str(self.remote if is_base else self.fork or self.remote)

    def url_of(self, remote: str | None) -> str:
        """Return a remote's URL as the user wrote it, before any `insteadOf`."""
        return self.settings.get(f"remote.{remote}.url", "")

    @property
    def remote_url(self) -> str:
        return self.url_of(self.remote)

    @property
    def may_push_elsewhere(self) -> bool:
        """Return whether pushes may go to another URL than fetches come from, as they often do for a fork."""
        return any(key == f"remote.{self.remote}.pushurl" or key.endswith(".pushinsteadof") for key in self.settings)

    @cached_property
    def base(self) -> str:
        """Return the base branch: the configured one, else the remote's default, else the likeliest local one."""
        if self._base:
            return self._base
        if self.remote:
            prefix = f"refs/remotes/{self.remote}/"
            if default := self.git.answer("symbolic-ref", "--quiet", prefix + "HEAD"):
                return default.removeprefix(prefix)
        current = (self.git.answer("symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")
        if current.startswith("grid/"):
            # A bead's own branch, checked out to try it. As the base, it would hold the change, and close the bead.
            latest = self.git("for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2)", "refs/heads")
            current = next((name for name in latest.splitlines() if not name.startswith("grid/")), "")
        if current in USUAL_BASES:
            return current
        usual = (name for name in USUAL_BASES if self.resolve(f"refs/heads/{name}"))
        return next(usual, current or USUAL_BASES[0])

    @property
    def base_ref(self) -> str:
        return f"refs/remotes/{self.remote}/{self.base}" if self.remote else f"refs/heads/{self.base}"

    @property
    def base_label(self) -> str:
        return f"{self.remote}/{self.base}" if self.remote else self.base

    @cached_property
    def author(self) -> dict[str, str]:
        """Return the author of commits: the user, as git's settings or variables name them, or else a stand-in."""
        name = os.environ.get("GIT_AUTHOR_NAME") or self.settings.get("user.name")
        email = os.environ.get("GIT_AUTHOR_EMAIL") or self.settings.get("user.email") or os.environ.get("EMAIL")
        known = {"user.name": name, "user.email": email}
        return STAND_IN_IDENTITY | {key: value for key, value in known.items() if value}

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """Return the settings that name the author, for those that the user's own settings lack."""
        return tuple(f"{key}={value}" for key, value in self.author.items() if not self.settings.get(key))

    @cached_property
    def has_personal_ignore_rules(self) -> bool:
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
        files = Path(self.settings.get("core.excludesfile") or usual).expanduser(), self.git_dir / "info/exclude"
        return any(file.is_file() and re.search(rb"(?m)^[^#\s]", file.read_bytes()) for file in files)

    @property
    def signs(self) -> bool:
        return self.settings.get("commit.gpgsign", "").lower() in ("true", "yes", "on", "1")

    def signing_problem(self) -> str | None:
        """Return why a commit cannot be signed, or None if it can.

        It signs one as a delivery would, with no terminal, into a folder that is then deleted.
        """
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as objects:
            git = Git(self.root, {"GIT_OBJECT_DIRECTORY": objects}, self.identity)
            try:
                done = git.attempt("commit-tree", "-S", "-m", "Trial", git("mktree"), timeout=SIGNING_SECONDS)
            except ProgramError as error:
                return error.problem.rstrip(".")
        return done.complaint if done.code else None

    def check(self) -> None:
        """Raise if no bead could start in this repository. It asks no remote."""
        assert self.git_dir
        if not self.git("rev-list", "--max-count=1", "--all"):
            raise GridError(f"{self.root} has no commit yet.", 'Make one with: git commit --allow-empty -m "Start"')
        if self.resolve("refs/heads/grid"):
            problem = f"{self.root} has a branch named grid, so git cannot make grid/<bead id> there."
            raise GridError(problem, "Rename it with: git branch -m grid NEW-NAME")
        if not (self.resolve(self.base_ref) or self.remote):
            raise self._no_base()
        for relative_path, sibling in self.siblings.items():
            checkout = find_checkout(sibling.root)
            if checkout is None or checkout.top != sibling.root:
                problem = f"`siblings` names {relative_path}, and no git repository starts at {sibling.root}."
                raise GridError(problem, "Clone it there, or correct `siblings` in grid.toml.")

    def ref_name(self, bead: str) -> str:
        return ref_component(bead, ignore_case=self.settings.get("core.ignorecase") == "true")

    def branch_of(self, bead: str) -> str:
        return f"grid/{self.ref_name(bead)}"

    def resolve(self, name: str) -> str | None:
        """Return the commit that `name` stands for, or None if there is none."""
        return self.git.answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def tips(self, *refs: str) -> list[str | None]:
        """Return what each full ref name points at, with one call of git."""
        found = dict(
            line.split() for line in self.git("for-each-ref", "--format=%(refname) %(objectname)", *refs).splitlines()
        )
        return [found.get(ref) for ref in refs]

    def tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self.git("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    def message_of(self, commit: str) -> str:
        if own := self._own_commits.get(commit):
            return own.message
        return self.git("cat-file", "commit", commit).partition("\n\n")[2] + "\n"

    def is_ancestor(self, commit: str, of: str) -> bool:
        own = self._own_commits.get(of)
        while own:
            if own.first_parent == commit:
                return True
            own = self._own_commits.get(own.first_parent)
        return self.git.answer("merge-base", "--is-ancestor", commit, of) is not None

    def fork_point(self, one: str, other: str) -> str | None:
        return self.git.answer("merge-base", one, other)

    def base_beneath(self, commit: str) -> str | None:
        """Return the latest commit of the base that `commit` holds, even one that has since been taken off the base."""
        # The reflog may not have the commit.
        in_reflog = self.git.answer("merge-base", "--fork-point", self.base_ref, commit)
        return in_reflog or self.fork_point(commit, self.base_ref)

    def beads_named(self, commit: str, *but_not: str) -> list[str]:
        """Return the beads in the `Refs` trailers of the commits that `commit` holds, and the others do not."""
        trailers = "--format=%(trailers:key=Refs,valueonly)"
        return self.git("log", "--no-show-signature", trailers, commit, "--not", *but_not, "--").splitlines()

    def independent(self, commits: list[str]) -> list[str]:
        """Return those of the commits that no other one holds, in their order."""
        found = self.git("merge-base", "--independent", *commits).split()
        return [commit for commit in dict.fromkeys(commits) if commit in found]

    def latest_base(self, *, within: float = 0) -> str:
        """Return the base's latest commit, fetched at most `within` seconds ago. Concurrent callers share a fetch."""
        asked_at = time.monotonic() - within
        with self.structure:
            if self._fetched is None or self._fetched[0] < asked_at:
                began_at = time.monotonic()
                if self.remote and not self._fetch(self.base):
                    remedy = f"Push it with: git push {self.remote} {self.base}\nOr correct `base` in grid.toml."
                    missing = BaseMissing(f"The remote {self.remote} has no branch {self.base}.", remedy)
                    raise self.renamed_default() or missing
                # A base that no setting names stands for the remote's default, so that is asked once.
                if self._fetched is None and self.remote and not self._base:
                    renamed = self.renamed_default()
                    if renamed:
                        raise renamed
                tip = self.resolve(self.base_ref)
                if tip is None:
                    raise self._no_base()
                self._fetched = began_at, tip
            return self._fetched[1]

    def renamed_default(self) -> BaseMissing | None:
        """Ask the remote for its default branch, and return an error if another has taken the base's place."""
        head = f"refs/remotes/{self.remote}/HEAD"
        was_default = self.git.answer("symbolic-ref", "--quiet", head) == self.base_ref
        command = ("ls-remote", "--symref", str(self.remote), "HEAD", f"refs/heads/{self.base}")
        listing = self.git.attempt(*command, timeout=ASKING_SECONDS).text
        default = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", listing)
        if not default or default[1] == self.base or (f"\trefs/heads/{self.base}" in listing and not was_default):
            return None
        name = printable(default[1])
        return BaseMissing(
            f"The default branch of {self.remote} is {name}, and beads here start from {self.base}.",
            f'Say which you mean in grid.toml: base = "{name}", or base = "{self.base}". Then: grid reload\n'
            f"Your clone learns of it with: git fetch {self.remote} && git remote set-head {self.remote} --auto",
        )

    def commit(self, tree: str, parents: list[str], message: str, *, to_ship: bool = False) -> str:
        """Make a commit and move no ref. One that is `to_ship` is signed if the user's settings ask for that."""
        signed = to_ship and self.signs
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        if signed:
            options.append("-S")
        commit = Git(self.root, settings=self.identity)("commit-tree", *options, tree, stdin=message.encode())
        if to_ship:
            # It is likely to be moved, and to be the next change's base.
            self._trees[commit] = tree
            if len(self._own_commits) >= _MOST_REMEMBERED_COMMITS:
                self._own_commits.clear()
            self._own_commits[commit] = _OwnCommit(parents[0], message.removesuffix("\n") + "\n")
        return commit

    def keep(self, ref: str, tree: str, commits: list[str | None], message: str) -> None:
        """Point `ref` at a new commit of `tree`, whose parents are `commits` and whatever the ref already kept."""
        parents = [commit for commit in (*commits, self.resolve(ref)) if commit]
        self.git("update-ref", ref, self.commit(tree, parents, message))

    def checkouts_of(self, branch: str) -> list[Path]:
        found = []
        folder = ""
        for line in self.git("worktree", "list", "--porcelain").splitlines():
            if line.startswith("worktree "):
                folder = line.removeprefix("worktree ")
            elif line == f"branch refs/heads/{branch}":
                found.append(Path(folder))
        return found

    def remote_tip(self, branch: str) -> str | None:
        """Fetch the remote's branch and return its commit, or None if the remote has no such branch."""
        with self.structure:
            return self.resolve(f"refs/remotes/{self.remote_of(branch)}/{branch}") if self._fetch(branch) else None

    def push(self, commit: str, ref: str, expected: str | None) -> str | None:
        """Move the remote's `ref` to `commit`, only if it is at `expected`. Return the complaint if that is refused.

        No hook runs here, where it would see the user's uncommitted files. The pre-push hook has run as a job.
        """
        remote = self.remote_of(ref)
        done = self._push_large_files(commit, ref, expected)
        if done is None or done.code == 0:
            options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
            lease = f"--force-with-lease={ref}:{expected or ''}"
            done = self.git.attempt("push", *options, lease, remote, f"{commit}:{ref}", timeout=NETWORK_SECONDS)
        if done.code == 0:
            return None
        # A refusal's reason comes last.
        complaint = " ".join(program_output(done.stdout + done.stderr).split())[-REFUSAL_CHARACTERS:].rstrip(".")
        if re.search(_OUT_OF_ORDER, complaint):
            remedy = "It is tried again by itself. If it lasts, tell whoever runs that remote."
            raise RemoteUnavailable(f"{remote} could not take the push.", remedy, detail=complaint)
        return complaint

    def delete_on_remote(self, branch: str, expected: str) -> None:
        """Delete the remote's branch if it is still at `expected`, and if the remote allows that."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{expected}"
        self.git.attempt("push", "--quiet", lease, self.remote_of(ref), f":{ref}", timeout=NETWORK_SECONDS)

    def pre_push_input(self, commit: str, ref: str, expected: str | None) -> tuple[list[str], str]:
        """Return the arguments and the input line that git gives a pre-push hook."""
        remote = self.remote_of(ref)
        url = self.git("remote", "get-url", "--push", remote)
        return [remote, url], f"{ref} {commit} {ref} {expected or '0' * len(commit)}\n"

    def _push_large_files(self, commit: str, ref: str, expected: str | None) -> Completed | None:
        """Do what Git LFS does in its own pre-push hook. Return None if it is not installed or stores no file."""
        if not (any(self.large_files.glob("*")) and find_program("git-lfs")):
            return None
        arguments, line = self.pre_push_input(commit, ref, expected)
        return self.git.attempt("lfs", "pre-push", *arguments, stdin=line.encode(), timeout=NETWORK_SECONDS)

    @property
    def large_files(self) -> Path:
        """Return the folder in which Git LFS keeps its files."""
        return self.git_dir / self.settings.get("lfs.storage", "lfs") / "objects"

    def _fetch(self, branch: str) -> bool:
        """Fetch the branch, and return whether the remote has it."""
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        remote = self.remote_of(branch)
        refspec = f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"
        try:
            done = self.git.attempt("fetch", *options, remote, refspec, timeout=NETWORK_SECONDS)
            complaint = done.complaint if done.code else None
        except ProgramError as error:
            complaint = error.problem.rstrip(".")
        if complaint and "couldn't find remote ref" not in complaint:
            kind = RemoteUnavailable if re.search(r"remote(?: error)?:", complaint) else BaseUnavailable
            raise kind(f"{remote}/{branch} could not be fetched.", f"Try: git fetch {remote}", detail=complaint)
        return complaint is None

    def _no_base(self) -> BaseMissing:
        return BaseMissing(f"{self.root} has no branch {self.base}.", "Create it, or correct `base` in grid.toml.")
