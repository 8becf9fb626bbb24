"""What graded stages share: an agent that grades on one rubric, a route over the grades, and a person's ruling."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import one_line, printable
from gridstation.engine.capability import Context
from gridstation.engine.circuit import StepNode
from gridstation.engine.outcomes import Advance, Failed, Outcome
from gridstation.engine.records import Gate
from gridstation.engine.session import Session
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.answers import answer_as, clipped
from gridstation.steps.code_step import CodeStep
from gridstation.steps.facts import as_stored
from gridstation.steps.routes import EFFECT_OF_GRADE, SpecVerdict, Verdict, code_route, readiness_route, spec_route
from gridstation.steps.step_workspace import StepWorkspace

MAX_RATIONALE_CHARACTERS = 8000


class Grader(AgentStep):
    """An agent that grades on the rubric which its step's `lane` names."""

    result: type[Verdict] = Verdict

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        return super().material(workspace) | {"rubric": self.briefs.rubric(workspace.context.step.params["lane"])}

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        verdict = answer_as(self.result, result, "verdict")
        if isinstance(verdict, Failed):
            return verdict
        verdict = replace(verdict, rationale=clipped(verdict.rationale, MAX_RATIONALE_CHARACTERS))
        return Advance(f"{verdict.grade}: {one_line(verdict.rationale)}", as_stored(verdict))


class Route(CodeStep):
    """A step that decides from the grades before it, once all the graders have ended."""

    access = "read"
    edited_by = "a critic or a person"
    decide: Callable[[Mapping[str, SpecVerdict]], Outcome]

    def run(self, workspace: StepWorkspace) -> Outcome:
        graded = {lane: output for lane, output in outputs_before(workspace.context).items() if output}
        return self.decide(msgspec.convert(graded, dict[str, SpecVerdict]))


class ReadinessRoute(Route):
    """Holds it on a D or worse."""

    decide = staticmethod(readiness_route)


class SpecRoute(Route):
    """Goes on, sends it back or gates."""

    decide = staticmethod(spec_route)


class CodeRoute(Route):
    """Goes on, sends it back or gates."""

    decide = staticmethod(code_route)


def outputs_before(context: Context) -> dict[str, dict[str, Any]]:
    """Return the outputs of the steps that this one depends on, by lane."""
    session = context.session
    return {lane_of(session.circuit.steps[path]): session.state.steps[path].output for path in context.step.depends_on}


def lane_of(step: StepNode) -> str:
    return step.params.get("lane", step.name)


def rulings(
    session: Session, gate: Gate, grades: Sequence[str], rationale: str, actor: str
) -> dict[str, dict[str, Any]]:
    """Turn a person's grades, each written LANE=A, into outputs for the steps that the gate is about."""
    steps = session.circuit.steps
    graders = [steps[path] for path in (gate.step, *steps[gate.step].depends_on) if "lane" in steps[path].params]
    ruled = {}
    for name, _, grade in (text.partition("=") for text in grades):
        if not graders:
            raise GridError(f"{gate.id} is about {gate.step}, and only a critic can be overruled.", gate.remedy)
        step = next((step for step in graders if name in (step.name, lane_of(step))), None)
        if step is None:
            raise GridError(f'{gate.id} is not about a critic named "{name}".', nearest(name, map(lane_of, graders)))
        if grade.upper() not in EFFECT_OF_GRADE:
            raise GridError(f'"{grade}" is no grade.', f"Write a letter from A to F: --grade {name}=A")
        # A lens's notes still serve the dossier. The owner of the fault goes with the overruled grade.
        kept = {key: value for key, value in session.state.steps[step.name].output.items() if key != "owner"}
        ruled[step.name] = kept | {"grade": grade.upper(), "rationale": printable(rationale).strip(), "ruled_by": actor}
    return ruled
