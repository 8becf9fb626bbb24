"""What a capability is given, and what it can answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gridstation.extension.checks import Misuse, check_list, check_texts


@dataclass(frozen=True, kw_only=True)
class Bead:
    """A bead as it was approved. What may change after that, such as its labels, is left out."""

    id: str
    title: str
    type: str = "task"
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""


class Work(Protocol):
    """One bead's change, as it stands at a step."""

    @property
    def bead(self) -> Bead: ...

    @property
    def substation(self) -> str: ...

    @property
    def params(self) -> Mapping[str, str]:
        """Those of the step."""

    @property
    def worktree(self) -> Path:
        """A checkout of `head`, to read. An edit to it never ships."""

    @property
    def base(self) -> str:
        """The commit that the change starts from."""

    @property
    def head(self) -> str:
        """The commit that holds the change. Before the build it is `base`."""

    @property
    def changed_files(self) -> Sequence[str]:
        """Each path that the change adds, edits or deletes, from the repository's root."""

    @property
    def gate_resolved(self) -> bool:
        """Whether this step escalated on this very change, and a person has resolved that gate."""

    def read(self, path: str | Path, /, *, at_base: bool = False) -> str | None:
        """A file's committed text, by its path from the root, or None if there is none. It follows no link."""


class _Texts:
    def __post_init__(self) -> None:
        check_texts(self)


@dataclass(frozen=True, kw_only=True)
class Advance(_Texts):
    """The change goes on to the next step."""

    summary: str = ""


@dataclass(frozen=True, kw_only=True)
class Rewind(_Texts):
    """The change is wrong. The builder is told both texts and tries again, which spends a round."""

    summary: str
    evidence: str = ""


@dataclass(frozen=True, kw_only=True)
class Escalate(_Texts):
    """A person must look. Resolving the gate runs the step again. `remedy` may hold `{gate}` and `{bead}`."""

    summary: str
    evidence: str = ""
    remedy: str = ""


@dataclass(frozen=True, kw_only=True)
class Finished:
    """A job that came to its own end. A long `output` is cut in the middle."""

    exit_code: int
    output: str


@dataclass(frozen=True, kw_only=True)
class Run:
    """Runs a command in the worktree and in the sandbox. Nothing that it writes is kept.

    The job outlives the station, so once it has ended the capability is called again, for the same `Run` and its
    `then`. Without one, exit 0 advances, and any other rewinds with the output.
    """

    command: Sequence[str | Path]
    timeout_seconds: float = 600
    network: bool = False
    then: Callable[[Finished], Advance | Rewind | Escalate] | None = None

    def __post_init__(self) -> None:
        check_list("The command of a Run", self.command, str | Path, "strings: the program, then its arguments")
        if not (self.command and self.timeout_seconds > 0):
            raise Misuse("A Run needs a command, and a timeout above 0.")


Answer = Advance | Rewind | Escalate | Run
CapabilityFunction = Callable[[Work], Answer]
