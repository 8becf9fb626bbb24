"""One script that is to run on one commit, and how that went."""

from collections.abc import Generator
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import duration, listed
from gridstation.steps.plans.tally import Tally

T = TypeVar("T")


class ScriptRun(Struct, frozen=True):
    """A request to run `script` on a clean checkout of `commit`."""

    what: str
    """The subject of a sentence, such as "The plan"."""
    commit: str
    base: str
    script: str
    kind: Literal["plan", "hooks"] = "plan"
    alone: bool = False
    """No other plan of the substation runs meanwhile."""
    borrowed: tuple[str, ...] = ()
    """Ignored files that are copied in from the builder's worktree."""
    timeout: float | None = None
    """A time limit below the plan's own."""
    throwaway: bool = False
    """The script is a model's, so nothing in its checkout may serve a later run."""


class LikelyCause(Struct, frozen=True, omit_defaults=True):
    """Why a script probably could not run as it is set up."""

    problem: str
    remedy: str
    sure: bool = True
    """False if a commit that is simply wrong could fail in the same way."""
    program: str = ""
    """The program that is missing."""
    package: str = ""
    """The package that is missing."""
    offline: bool = False


class ScriptResult(Struct, frozen=True, omit_defaults=True):
    ending: Literal["passed", "failed", "timeout", "rewrote"]
    """`rewrote` is an exit of 0 from a script that changed tracked files."""
    code: int | None = None
    seconds: float = 0
    output: str = ""
    in_setup: bool = False
    """Whether this is the result of `setup`, so that the script never started."""
    cause: LikelyCause | None = None
    rewritten: tuple[str, ...] = ()
    tree: str = ""
    """The commit's tree with the script's rewrites."""
    message: str = ""
    """The commit's message, as the hooks left it."""
    lacked: tuple[str, ...] = ()
    """Ignored files that the builder's worktree has, and the clean checkout did not."""
    flaky: bool = False
    tally: Tally = Tally()
    setup_seconds: float = 0
    """What `setup` took, if it had to run first."""

    @property
    def passed(self) -> bool:
        return self.ending == "passed"

    @property
    def exited_well(self) -> bool:
        """Whether it exited 0, even if it rewrote files."""
        return self.ending in ("passed", "rewrote")

    def describe(self, what: str) -> str:
        """Say how the run ended, in a sentence about `what` that has no full stop."""
        how = {
            "passed": f"passed in {duration(self.seconds)}",
            "failed": f"failed with exit {self.code}",
            "timeout": f"reached its time limit of {duration(self.seconds)}",
            "rewrote": f"passed only after it rewrote {listed(list(self.rewritten))}",
        }
        return f"{'setup' if self.in_setup else what} {how[self.ending]}"


Procedure = Generator[ScriptRun, ScriptResult, T]
"""A generator that yields each run that it needs, and is sent the result.

It is replayed from its start after every job, so it must write nothing before its last run.
"""


def with_second_try(run: ScriptRun) -> Procedure[ScriptResult]:
    """Run the script, and if it fails, run it again with no other plan running: two may want one port or file."""
    first = yield run
    if first.passed:
        return first
    second = yield replace(run, alone=True)
    if second.passed:
        return replace(second, flaky=not first.in_setup)
    if first.ending == second.ending == "rewrote" and first.tree != second.tree:
        problem = (
            f"It rewrites {listed(list(second.rewritten))} differently each time, so no commit can pass unchanged."
        )
        return replace(second, cause=LikelyCause(problem, "Stop tracking that file, or have the plan leave it alone."))
    return second


def run_on_base(base: str, plan: str) -> Procedure[ScriptResult]:
    return with_second_try(ScriptRun("On the base, the plan", base, base, plan))
