"""Carries a job to a worker and its reply back, as commits under refs/grid/jobs/ on a git remote.

A parcel's tree holds a note and some files. Its parents are the commits that its reader needs.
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
GLIMPSE_SECONDS = 15
"""For an exchange that can be done without. A remote that hangs must not keep a job from being metered or stopped."""
LOG = re.compile(r"log\.\d{1,18}")
_ENTRY = re.compile(rf"{re.escape(NOTE)}|{LOG.pattern}|{FILES}\w[\w.-]*")
Direction = Literal["in", "out"]
TransportEnd = Literal["station", "worker"]


class RemoteTrouble(RemoteError):
    """It may pass, so it is worth asking again."""


def remote_of(repository: Repository, named: str | None) -> str:
    if (remote := named or repository.remote) and f"remote.{remote}.url" in repository.settings:
        return remote
    none = f"none named {named}" if named else "none"
    raise GridError(
        f"Jobs reach a worker through a git remote, and {repository.root} has {none}.",
        f"Add one that every machine can push to: git remote add {named or 'origin'} URL",
    )


class JobTransport:
    def __init__(self, repository: Repository, remote: str | None, job_id: str, end: TransportEnd) -> None:
        self._repository = repository
        self._end = end
        self._remote = remote_of(repository, remote)
        self.name = ref_component(job_id.replace("/", "-"), ignore_case=True)

    def ref(self, direction: Direction) -> str:
        return f"refs/grid/jobs/{self.name}/{direction}"

    def _own_ref(self, direction: Direction) -> str:
        """A worker may run in the station's own clone, where neither must delete what the other is reading."""
        return f"{self.ref(direction)}-{self._end}"

    def pack(self, direction: Direction, entries: Mapping[str, bytes], parents: Iterable[str | None]) -> str:
        lineage = [f"{'merge' if n else 'from'} {one}\n" for n, one in enumerate(dict.fromkeys(filter(None, parents)))]
        ref = self._own_ref(direction)
        head = f"commit {ref}\nmark :1\ncommitter gridstation <gridstation@localhost> now\ndata 0\n"
        stream = [(head + "".join(lineage) + "deleteall\n").encode()]
        for name, content in entries.items():
            stream += [f"M 100644 inline {name}\ndata {len(content)}\n".encode(), content, b"\n"]
        options = ("--quiet", "--force", "--date-format=now")
        return self._repository.git("fast-import", *options, stdin=b"".join([*stream, b"\nget-mark :1\n"]))

    def unpack(self, parcel: str) -> dict[str, bytes]:
        """Another machine wrote it, so it gives only plain files with names that a parcel may hold."""
        git = self._repository.git
        rows = [row.split(None, 4) for row in nul_split(git("ls-tree", "-r", "-l", "-z", parcel))]
        rows = [row for row in rows if row[0] == "100644" and _ENTRY.fullmatch(row[4])]
        if sum(int(row[3]) for row in rows) > MAX_BYTES:
            raise GridError(f"The job's files are larger than {MAX_BYTES:,} bytes.")
        batch = io.BytesIO(
            git.checked("cat-file", "--batch", stdin="".join(f"{row[2]}\n" for row in rows).encode()).stdout
        )
        entries = {}
        for *_, size, name in rows:
            batch.readline()
            entries[name] = batch.read(int(size) + 1)[:-1]
        return entries

    def send(self, commit: str, ref: str, seconds: float = NETWORK_SECONDS) -> None:
        if (done := self._push(seconds, f"+{commit}:{ref}")).code:
            raise self._trouble("pushed to", done.complaint)

    def fetch(self, direction: Direction, seconds: float = NETWORK_SECONDS) -> str | None:
        """None if the remote has no such parcel."""
        own, options = self._own_ref(direction), ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        done = self._ask(seconds, "fetch", *options, "--", self._remote, f"+{self.ref(direction)}:{own}")
        if done.code and "couldn't find remote ref" not in done.complaint:
            raise self._trouble("fetched from", done.complaint)
        return None if done.code else self._repository.resolve(own)

    def withdraw(self, *directions: Direction) -> None:
        """A ref that is left behind does no harm, so a remote that is down holds nothing up."""
        with suppress(RemoteTrouble):
            self._push(GLIMPSE_SECONDS, *(f":{self.ref(one)}" for one in directions))

    def forget(self, *also: str) -> None:
        lines = "".join(f"delete {ref}\n" for ref in (self._own_ref("in"), self._own_ref("out"), *also))
        self._repository.git("update-ref", "--stdin", stdin=lines.encode())

    def _push(self, seconds: float, *refspecs: str) -> Completed:
        return self._ask(seconds, "push", "--no-follow-tags", "--recurse-submodules=no", "--", self._remote, *refspecs)

    def _ask(self, seconds: float, verb: str, *arguments: str) -> Completed:
        try:
            return self._repository.git.attempt(verb, "--quiet", *arguments, timeout=seconds)
        except ProgramError as error:
            raise self._trouble("exchanged with", error.problem.rstrip(".")) from error

    def _trouble(self, how: str, complaint: str) -> RemoteTrouble:
        problem = f"The job's commits could not be {how} {self._remote}: {complaint}."
        return RemoteTrouble(problem, f"It goes on by itself once this works: git ls-remote {self._remote}")


def contents(worktree: Worktree, base: str) -> str:
    """The tree of all that the worktree holds, committed or not. It is left staged."""
    return worktree.stage(worktree.status(), base)


def lay_out(worktree: Worktree, tree: str) -> None:
    """Replaces what is staged with `tree`. It stays staged, or a file that was added despite .gitignore would go."""
    worktree.git("read-tree", "-u", "--reset", tree)
