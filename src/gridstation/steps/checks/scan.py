"""The checks that only read the change: credentials, stray files and conflict markers."""

from functools import cache

from gridstation.base.text import printable
from gridstation.engine.outcomes import Advance, Outcome
from gridstation.git.hunks import versions_in
from gridstation.steps.checks.objections import CheckObjection, send_back
from gridstation.steps.checks.stray_files import conflict_markers, unasked_files
from gridstation.steps.code_step import CodeStep
from gridstation.steps.request import request_texts
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import UNSCANNED, take_hand_edits

_ADVICE = (
    "Take each out of the change. Read a credential from the environment or from a file that git ignores, and never "
    "repeat its value. In a test or an example, use a placeholder that says so, such as EXAMPLE. If one of these has "
    "to stay, say why in a question: only a person can allow it."
)


class Scan(CodeStep):
    """Looks for credentials, stray files and conflict markers.

    It comes before the plan and the hooks, which could print a credential.
    """

    def run(self, workspace: StepWorkspace) -> Outcome:
        objections = _objections(workspace)
        rewind = send_back(workspace, objections, _ADVICE)
        if rewind is None:
            return Advance(
                "A person has allowed what it found." if objections else "It found nothing.", facts=UNSCANNED.set(None)
            )
        if workspace.worktree.exists and not workspace.has_left_its_branch() and workspace.has_edits():
            return take_hand_edits(workspace)
        return rewind


def _objections(workspace: StepWorkspace) -> list[CheckObjection]:
    request = "\n".join(request_texts(workspace.session))
    on_base = cache(lambda: versions_in(workspace.repository, workspace.change.base))
    credentials = [
        CheckObjection(
            f"credential {printable(found.path)} {found.digest}",
            f"{printable(found.path)}:{found.line} holds what looks like a credential ({found.kind}).",
        )
        for found in workspace.credentials
    ]
    return [
        *credentials,
        *conflict_markers(workspace.files, request),
        *unasked_files(workspace.files, request, on_base),
    ]
