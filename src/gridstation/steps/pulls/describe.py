"""A cheap agent writes the pull request's title and summary. If it fails, the commit's subject is used."""

from typing import Any

from msgspec import Struct

from gridstation.base.text import one_line
from gridstation.engine.outcomes import Advance, Escalate, Failed, Outcome
from gridstation.engine.session import Session
from gridstation.runtime.jobs import Exit, Job
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import clipped
from gridstation.steps.facts import BUILT, CHANGE, Built, Fact
from gridstation.steps.message import MAX_SUMMARY_CHARACTERS
from gridstation.steps.pulls.model import PULL_REQUEST
from gridstation.steps.step_workspace import StepWorkspace

TITLE_CHARACTERS = 120


class Description(Struct, frozen=True):
    title: str
    summary: str


DESCRIPTION = Fact("description", Description)


class Describe(AgentStep):
    """Writes the pull request's title and summary."""

    tier = "cheap"
    reads = (CHANGE, BUILT)
    result = Description
    result_name = "description"

    def skip(self, workspace: StepWorkspace) -> str | None:
        return "Its pull request has a title already." if PULL_REQUEST.of(workspace.session) else None

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        started = super().run(workspace)
        return started if isinstance(started, Job) else _advance_anyway(started)

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        return _advance_anyway(super().collect(workspace, ended))

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        subjects = workspace.repository.git("log", "-10", "--no-show-signature", "--format=%s", workspace.change.base)
        return super().material(workspace) | {
            "summary": workspace.built.summary,
            "subjects": subjects,
            "diff": workspace.diff(),
        }

    def conclude(self, workspace: StepWorkspace, answer: Description) -> Outcome:
        if not (title := one_line(answer.title, TITLE_CHARACTERS)):
            return Failed("The agent's title is empty.")
        summary = clipped(answer.summary, MAX_SUMMARY_CHARACTERS)
        return Advance(title, facts=DESCRIPTION.set(Description(title, summary)))


def description_of(session: Session) -> Description:
    """Return the agent's description, or else the builder's subject or the bead's title."""
    subject = (BUILT.of(session) or Built()).subject
    return DESCRIPTION.of(session) or Description(one_line(subject or session.order.title, TITLE_CHARACTERS), "")


def _advance_anyway(outcome: Outcome) -> Outcome:
    if not isinstance(outcome, Failed | Escalate):
        return outcome
    summary = f"The commit's subject is used. {outcome.summary}"
    return Advance(summary, facts=outcome.facts | DESCRIPTION.set(None), usage=outcome.usage)
