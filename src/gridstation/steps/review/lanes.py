"""Which critics are asked: by the risk of the diff, and in a later round by what has changed since."""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from gridstation.base.text import printable
from gridstation.git.hunks import FileDiff, file_diffs
from gridstation.steps.checks.doc_paths import is_docs_alone
from gridstation.steps.checks.expectations import expectation_changes
from gridstation.steps.checks.file_kinds import is_lock, is_manifest, is_prose, is_runner, is_test
from gridstation.steps.checks.protected import protected_paths
from gridstation.steps.circuits import CHANGED_TESTS_LANE, CODE_LANES, LEAD_LANE
from gridstation.steps.pulls.model import reviewers_requests
from gridstation.steps.review.model import PAST_REVIEWS, PastReview
from gridstation.steps.sizing import LARGE_FILES, LARGE_LINES, SIZED, SMALL_MEND_LINES
from gridstation.steps.step_workspace import StepWorkspace

_MOST_COMPARED = 4000
_SENSITIVE = re.compile(
    r"(?i)(?:^|[/_.-])(?:o?auth(?:n|z|entic\w+|ori[sz]\w+)?|login|passwords?|secrets?|security|crypto\w*|permissions?|acl"
    r"|payments?|billing|migrations?|migrate|schema|dockerfile|sql|tf)(?:$|[/_.-])"
)


def risk_of(workspace: StepWorkspace) -> str:
    """Return why the change is large or risky, or "" if it is neither."""
    files = [file for file in workspace.files if not (is_prose(file.path) or is_lock(file.path))]
    code = [file for file in files if not is_test(file.path)]
    protected = protected_paths(workspace.repository, workspace.change, workspace.project.config.protected)
    risky = {
        "is protected": protected,
        "has a sensitive name": [file.path for file in code if _SENSITIVE.search(file.path)],
        "says how the project is built or tested": [
            one.path for one in files if is_manifest(one.path) or is_runner(one.path)
        ],
        "is deleted": [file.path for file in code if not file.new.exists],
    }
    for why, paths in risky.items():
        if paths:
            return f"{printable(paths[0])} {why}"
    if sum(file.changed_lines for file in code) > LARGE_LINES or len(code) > LARGE_FILES:
        return "it is large"
    return ""


def why_not_needed(workspace: StepWorkspace, lane: str) -> str | None:
    """Return why this change does not call for the lane, or None if it does. A pack's lane is always called for."""
    if lane == CHANGED_TESTS_LANE:
        is_declared = any(change.reason for change in expectation_changes(workspace.session))
        return None if is_declared else "Not needed: the builder declares no change to tests."
    past = (PAST_REVIEWS.of(workspace.session) or {}).get(lane)
    if lane == LEAD_LANE or lane not in CODE_LANES or (past and not past.verdict.passes):
        return None
    if is_docs_alone(workspace):
        return "Not needed for a change of docs alone."
    if SIZED in workspace.context.step.params and not risk_of(workspace):
        return "Not needed for a small change."
    return None


def verdict_to_keep(workspace: StepWorkspace, lane: str) -> PastReview | None:
    """Return the lane's earlier pass, if the change has only been mended a little since.

    Some critic reads every round: those that objected, or else the lead.
    """
    reviews = PAST_REVIEWS.of(workspace.session) or {}
    past = reviews.get(lane)
    if lane not in CODE_LANES or past is None or not past.verdict.passes or past.requests != request_count(workspace):
        return None
    has_objector = any(not review.verdict.passes for name, review in reviews.items() if name in CODE_LANES)
    if (lane == LEAD_LANE and not has_objector) or not workspace.repository.resolve(past.head):
        return None
    return past if is_small_mend(file_diffs(workspace.repository, past.base, past.head), workspace.files) else None


def lanes_asked(workspace: StepWorkspace) -> list[str]:
    """Return those of the built-in lanes that are asked in this round."""
    lanes = [lane for lane in CODE_LANES if lane in workspace.session.circuit.steps]
    return [lane for lane in lanes if not (why_not_needed(workspace, lane) or verdict_to_keep(workspace, lane))]


def request_count(workspace: StepWorkspace) -> int:
    return len(workspace.session.state.notes) + len(reviewers_requests(workspace.session))


def is_small_mend(before: Sequence[FileDiff], after: Sequence[FileDiff]) -> bool:
    """Return whether two versions of a change differ by a few lines, in code that the first one touched too.

    It compares their patches and not their trees, so that a move to a later base makes no difference.
    """
    if {file.path for file in after if not (is_test(file.path) or is_prose(file.path))} - {
        file.path for file in before
    }:
        return False
    earlier, later = ({file.path: file for file in files} for files in (before, after))
    mended = sum(_lines_apart(earlier.get(path), later.get(path), path) for path in earlier.keys() | later.keys())
    return mended <= SMALL_MEND_LINES


def _lines_apart(old: FileDiff | None, new: FileDiff | None, path: str) -> float:
    """Return in how many lines two patches of one file differ. What cannot be read in lines counts as too many."""
    if old and new and (old.old, old.new) == (new.old, new.new):
        return 0
    before, after = _patch_lines(old), _patch_lines(new)
    if any(file and not file.hunks for file in (old, new)) or len(before) + len(after) > _MOST_COMPARED:
        return 0 if is_test(path) and old is None else math.inf
    edits = [edit for edit in SequenceMatcher(None, before, after, autojunk=False).get_opcodes() if edit[0] != "equal"]
    lost = [line for _, start, end, _, _ in edits for line in before[start:end]]
    gained = [line for *_, start, end in edits for line in after[start:end]]
    # New tests can only help.
    return len(lost) + sum(not (is_test(path) and line[0] == "+") for line in gained)


def _patch_lines(file: FileDiff | None) -> list[str]:
    hunks = file.hunks if file else ()
    return [sign + line for hunk in hunks for sign, lines in (("-", hunk.removed), ("+", hunk.added)) for line in lines]
