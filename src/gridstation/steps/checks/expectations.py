"""Changes to what tests expect or show, and who stands behind each: the bead, the builder or nobody."""

import posixpath
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import printable
from gridstation.engine.session import Session
from gridstation.steps.checks.objections import MOST_SHOWN, CheckObjection
from gridstation.steps.facts import DeclaredTestChange, Output

DECLARE_ADVICE = (
    'If the task cannot be done without this, declare it in your result, as "changes_tests": [{"path": "the test '
    'file", "reason": "..."}]. A critic then judges that reason, and a person is shown it.'
)


class ExpectationChange(Struct, frozen=True, omit_defaults=True):
    key: str
    text: str
    paths: list[str] = []
    """A declaration about any of these files covers it. With none, any declaration does."""
    asked: bool = False
    reason: str = ""
    """The builder's, if it declared the change and the bead did not ask for it."""

    def __str__(self) -> str:
        if self.reason:
            return f"{self.text} The builder declares: {self.reason}"
        return f"{self.text} {'The bead asks for that.' if self.asked else 'A person has allowed that.'}"


class ExpectationChanges(Struct, frozen=True):
    changes: list[ExpectationChange] = []
    output: str = ""
    """What the base's tests printed on the changed code."""


BASE_TESTS = Output("changed tests", "check.base-tests", ExpectationChanges)
_IN_THE_PROOF = Output("proof", "check.proof", ExpectationChanges)


def expectation_changes(session: Session) -> list[ExpectationChange]:
    """Return what this round's checks found. Those that the builder declared come first."""
    outputs = (output.of(session) for output in (BASE_TESTS, _IN_THE_PROOF))
    return sorted((change for found in outputs if found for change in found.changes), key=lambda one: not one.reason)


def sorted_out(
    changes: Iterable[ExpectationChange], declarations: Sequence[DeclaredTestChange]
) -> tuple[list[ExpectationChange], list[CheckObjection]]:
    """Return the changes with the builder's reasons, and an objection to each that nobody stands behind."""
    unique: dict[str, ExpectationChange] = {}
    for change in changes:
        reasons = (declared.reason for declared in declarations if _covers(declared.path, change.paths))
        reason = "" if change.asked else next(reasons, "")
        unique.setdefault(change.key, replace(change, reason=reason, paths=list(map(printable, change.paths[:10]))))
    objections = [
        CheckObjection(key, change.text) for key, change in unique.items() if not (change.asked or change.reason)
    ]
    return sorted(unique.values(), key=lambda change: change.asked)[:MOST_SHOWN], objections


def _covers(declared: str, paths: Sequence[str]) -> bool:
    """Return whether a declared path, which may be a folder or end in a test's name, is one of those files."""
    name = posixpath.normpath(declared.partition(":")[0].strip("` "))
    return not paths or any(path == name or path.startswith(f"{name}/") or path.endswith(f"/{name}") for path in paths)
