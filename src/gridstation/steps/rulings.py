"""A person's rulings at a gate: a grade in a critic's place, or a waiver of a check's objections."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import printable
from gridstation.engine.circuit import StepNode
from gridstation.engine.records import Gate
from gridstation.engine.session import Session
from gridstation.steps.checks.objections import CheckWaiver, shown_by
from gridstation.steps.circuits import lane_of
from gridstation.steps.facts import as_stored
from gridstation.steps.routes import EFFECT_OF_GRADE


class Rulings(NamedTuple):
    """Both are by the path of the step that is overruled."""

    outputs: dict[str, dict[str, Any]]
    waivers: dict[str, dict[str, Any]]


def rulings(session: Session, gate: Gate, grades: Mapping[str, str], rationale: str, actor: str) -> Rulings:
    """Turn a person's grades, by lane or check, into rulings on the steps that the gate is about."""
    steps = session.circuit.steps
    candidates = [steps[path] for path in (gate.step, *steps[gate.step].depends_on) if "lane" in steps[path].params]
    objections = shown_by(steps[gate.step]).of(session) if gate.kind in ("cap", "finding") else None
    if objections:
        candidates = [steps[gate.step]]
    rationale = printable(rationale).strip()
    ruled = Rulings({}, {})
    for name, letter in grades.items():
        step, grade = _step_named(name, candidates, gate), letter.upper()
        if grade not in EFFECT_OF_GRADE:
            raise GridError(f'"{letter}" is no grade.', f"Write a letter from A to F: --grade {name}=A")
        if not objections:
            ruled.outputs[step.name] = _in_place_of(session.state.steps[step.name].output, grade, rationale, actor)
        elif EFFECT_OF_GRADE[grade] == "advance":
            ruled.waivers[step.name] = as_stored(CheckWaiver(lane_of(step), actor, rationale, objections))
        else:
            raise GridError(f"{name} is a check, and a ruling can only let the change pass it.", gate.remedy)
    return ruled


def _step_named(name: str, candidates: list[StepNode], gate: Gate) -> StepNode:
    if not candidates:
        problem = f"{gate.id} is about {gate.step}, and only a critic or a check's objection can be overruled."
        raise GridError(problem, gate.remedy)
    step = next((step for step in candidates if name in (step.name, lane_of(step))), None)
    if step is None:
        raise GridError(f'{gate.id} is not about a critic named "{name}".', nearest(name, map(lane_of, candidates)))
    return step


def _in_place_of(output: dict[str, Any], grade: str, rationale: str, actor: str) -> dict[str, Any]:
    # A lens's notes still serve the dossier. What a critic said goes with the grade that is overruled.
    kept = {key: value for key, value in output.items() if key not in ("owner", "findings", "kept_from")}
    return kept | {"grade": grade, "rationale": rationale, "ruled_by": actor}
