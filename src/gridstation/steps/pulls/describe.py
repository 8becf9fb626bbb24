"""A cheap agent writes the pull request's title and summary. Nothing depends on its getting there."""

from typing import Any

from msgspec import Struct

from gridstation.base.text import one_line
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Escalate, Failed, Outcome
from gridstation.engine.session import Session
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.checkout import remarked, restore
from gridstation.steps.facts import answer_as, clipped, fact, plain
from gridstation.steps.grading import ReadOnlyAgent
from gridstation.steps.message import MAX_SUMMARY_CHARACTERS
from gridstation.steps.pulls.model import pull_request_state
from gridstation.steps.step_workspace import StepWorkspace

TITLE_CHARACTERS = 120
_FACT = "description"


class Description(Struct, frozen=True):
    title: str
    summary: str


class Describe(ReadOnlyAgent):
    role = "describe"
    tier = "cheap"
    result = Description

    def start(self, context: Context) -> Job | Outcome:
        if pull_request_state(context.session):
            return Advance("Its pull request has a title already.")
        started = super().start(context)
        return started if isinstance(started, Job) else _never_stopping(started)

    def finish(self, context: Context, ended: Exit) -> Outcome:
        outcome = _never_stopping(super().finish(context, ended))
        return remarked(outcome, restore(self.workspace(context), "the describe step"))

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        change = workspace.change
        return super().material(workspace) | {
            "summary": workspace.facts.get("built", {}).get("summary", ""),
            "subjects": workspace.repository.git("log", "-10", "--no-show-signature", "--format=%s", change.base),
            "diff": workspace.repository.diff(change.base, change.head, "--find-renames").decode(errors="replace"),
        }

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        said = answer_as(Description, result, "description")
        if isinstance(said, Failed):
            return said
        if not (title := one_line(said.title, TITLE_CHARACTERS)):
            return Failed("The agent's title is empty.")
        return Advance(title, facts={_FACT: plain(Description(title, clipped(said.summary, MAX_SUMMARY_CHARACTERS)))})


def description_of(session: Session) -> Description:
    return fact(session, _FACT, Description) or Description(one_line(session.order.title, TITLE_CHARACTERS), "")


def _never_stopping(outcome: Outcome) -> Outcome:
    if not isinstance(outcome, Failed | Escalate):
        return outcome
    summary = f"The bead's own title is used. {outcome.summary}"
    return Advance(summary, facts=outcome.facts | {_FACT: None}, usage=outcome.usage)
