"""Carries a job to a worker and its reply back, as commits under refs/grid/jobs/ on a git remote.

Such a commit is called a parcel. Its tree holds a note (the recipe or the reply) and some files. Its parents are the
commits that its reader needs. The direction "in" goes to the worker, and "out" comes back.
"""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

from gridstation.base.errors import GridError, RemoteError
from gridstation.git.git import NETWORK_SECONDS, nul_split
from gridstation.git.names import ref_component
from gridstation.git.repository import Repository
from gridstation.git.worktree import Worktree
from gridstation.runtime.programs import Completed, ProgramError

NOTE = "note.json"
FILES = "files/"
MAX_BYTES = 100_000_000
OPTIONAL_EXCHANGE_SECONDS = 15
"""The timeout of a push or fetch that a job can do without, so that a hung remote cannot hold up metering or a stop."""
LOG = re.compile(r"log\.\d{1,18}")
_ENTRY_NAME = re.compile(rf"{re.escape(NOTE)}|{LOG.pattern}|{FILES}\w[\w.-]*")
Direction = Literal["in", "out"]
TransportEnd = Literal["station", "worker"]


class TransportUnavailable(RemoteError):
    """A push or fetch failed. The cause may pass, so it is worth trying again."""


def remote_of(repository: Repository, named: str | None) -> str:
    """Return the remote that carries jobs: the one `named`, or else the repository's own. Refuse if it is missing."""
    remote = named or repository.remote
    if remote and f"remote.{remote}.url" in repository.settings:
        return remote
    none = f"none named {named}" if named else "none"
    raise GridError(
        f"Jobs reach a worker through a git remote, and {repository.root} has {none}.",
        f"Add one that every machine can push to: git remote add {named or 'origin'} URL",
    )


class JobTransport:
    """One end of the exchange of one job's parcels."""

    def __init__(self, repository: Repository, remote: str | None, job_id: str, end: TransportEnd) -> None:
        self._repository = repository
        self._end = end
        self._remote = remote_of(repository, remote)
        self.name = ref_component(job_id.replace("/", "-"), ignore_case=True)

    def ref(self, direction: Direction) -> str:
        return f"refs/grid/jobs/{self.name}/{direction}"

    def _own_ref(self, direction: Direction) -> str:
        """Return this end's local ref. Each end has its own, since a worker may run in the station's clone."""
        return f"{self.ref(direction)}-{self._end}"

    def pack(self, direction: Direction, entries: Mapping[str, bytes], parents: Iterable[str | None]) -> str:
        """Commit the entries as a parcel in this clone, and return its id."""
        parent_lines = ""
        for parent in dict.fromkeys(filter(None, parents)):
            keyword = "merge" if parent_lines else "from"
            parent_lines += f"{keyword} {parent}\n"
        ref = self._own_ref(direction)
        head = f"commit {ref}\nmark :1\ncommitter gridstation <gridstation@localhost> now\ndata 0\n"
        stream = [(head + parent_lines + "deleteall\n").encode()]
        for name, content in entries.items():
            stream += [f"M 100644 inline {name}\ndata {len(content)}\n".encode(), content, b"\n"]
        options = ("--quiet", "--force", "--date-format=now")
        return self._repository.git("fast-import", *options, stdin=b"".join([*stream, b"\nget-mark :1\n"]))

    def unpack(self, parcel: str) -> dict[str, bytes]:
        """Return a parcel's files by name. Another machine wrote it, so only plain files with expected names count."""
        git = self._repository.git
        files = []
        for row in nul_split(git("ls-tree", "-r", "-l", "-z", parcel)):
            match row.split(None, 4):
                case ["100644", _, blob, size, name] if _ENTRY_NAME.fullmatch(name):
                    files.append((name, blob, int(size)))
        if sum(length for _, _, length in files) > MAX_BYTES:
            raise GridError(f"The job's files are larger than {MAX_BYTES:,} bytes.")
        request = "".join(f"{blob}\n" for _, blob, _ in files)
        batch = io.BytesIO(git.checked("cat-file", "--batch", stdin=request.encode()).stdout)
        entries = {}
        for name, _, length in files:
            # Each blob comes after a header line, and is followed by a newline.
            batch.readline()
            entries[name] = batch.read(length + 1)[:-1]
        return entries

    def send(self, commit: str, ref: str, seconds: float = NETWORK_SECONDS) -> None:
        done = self._push(seconds, f"+{commit}:{ref}")
        if done.code:
            raise self._unavailable("pushed to", done.complaint)

    def fetch(self, direction: Direction, seconds: float = NETWORK_SECONDS) -> str | None:
        """Fetch a parcel and return its id, or None if the remote has no such parcel."""
        own = self._own_ref(direction)
        options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        done = self._run_git(seconds, "fetch", *options, "--", self._remote, f"+{self.ref(direction)}:{own}")
        if done.code and "couldn't find remote ref" not in done.complaint:
            raise self._unavailable("fetched from", done.complaint)
        return None if done.code else self._repository.resolve(own)

    def delete_remote_refs(self, *directions: Direction) -> None:
        """Delete the parcels from the remote if it can be reached. A ref that is left behind does no harm."""
        with suppress(TransportUnavailable):
            self._push(OPTIONAL_EXCHANGE_SECONDS, *(f":{self.ref(direction)}" for direction in directions))

    def delete_local_refs(self, *also: str) -> None:
        lines = "".join(f"delete {ref}\n" for ref in (self._own_ref("in"), self._own_ref("out"), *also))
        self._repository.git("update-ref", "--stdin", stdin=lines.encode())

    def _push(self, seconds: float, *refspecs: str) -> Completed:
        return self._run_git(
            seconds, "push", "--no-follow-tags", "--recurse-submodules=no", "--", self._remote, *refspecs
        )

    def _run_git(self, seconds: float, verb: str, *arguments: str) -> Completed:
        try:
            return self._repository.git.attempt(verb, "--quiet", *arguments, timeout=seconds)
        except ProgramError as error:
            raise self._unavailable("exchanged with", error.problem.rstrip(".")) from error

    def _unavailable(self, how: str, complaint: str) -> TransportUnavailable:
        problem = f"The job's commits could not be {how} {self._remote}: {complaint}."
        return TransportUnavailable(problem, f"It goes on by itself once this works: git ls-remote {self._remote}")


def stage_all(worktree: Worktree, base: str) -> str:
    """Stage all that the worktree holds, committed or not, and return that tree."""
    return worktree.stage(worktree.status(), base)


def check_out_tree(worktree: Worktree, tree: str) -> None:
    """Replace what is staged with `tree`. It stays staged, or a file added despite .gitignore would be lost."""
    worktree.git("read-tree", "-u", "--reset", tree)
