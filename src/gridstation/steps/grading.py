"""What graded stages share: an agent that grades on one rubric, and a route over the grades."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from gridstation.base.text import one_line
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Outcome
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import clipped
from gridstation.steps.circuits import lane_of
from gridstation.steps.code_step import CodeStep
from gridstation.steps.facts import as_stored
from gridstation.steps.routes import Judgement, Verdict, judgement_of, readiness_route, spec_route
from gridstation.steps.step_workspace import StepWorkspace

MAX_RATIONALE_CHARACTERS = 8000


class Grader(AgentStep):
    """An agent that grades on the rubric which its step's `lane` names."""

    result: type[Verdict] = Verdict
    result_name = "verdict"

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        return super().material(workspace) | {"rubric": self.briefs.rubric(workspace.lane)}

    def conclude(self, workspace: StepWorkspace, verdict: Verdict) -> Outcome:
        verdict = replace(verdict, rationale=clipped(verdict.rationale, MAX_RATIONALE_CHARACTERS))
        return Advance(f"{verdict.grade}: {one_line(verdict.rationale)}", as_stored(verdict))


class Route(CodeStep):
    """A step that decides from the grades before it, once all the graders have ended."""

    access = "read"
    edited_by = "a critic or a person"
    decide: Callable[[Mapping[str, Judgement]], Outcome]

    def run(self, workspace: StepWorkspace) -> Outcome:
        outputs = outputs_before(workspace.context)
        return self.decide({lane: judgement_of(output) for lane, output in outputs.items() if output})


class ReadinessRoute(Route):
    """Holds it on a D or worse."""

    decide = staticmethod(readiness_route)


class SpecRoute(Route):
    """Goes on, sends it back or gates."""

    decide = staticmethod(spec_route)


def outputs_before(context: Context) -> dict[str, dict[str, Any]]:
    """Return the outputs of the steps that this one depends on, by lane."""
    session = context.session
    return {lane_of(session.circuit.steps[path]): session.state.steps[path].output for path in context.step.depends_on}
