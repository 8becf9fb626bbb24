"""The built-in circuits, and the choice of one for a bead."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.engine.circuit import Nested, Rewinding, StepGraph, StepNode
from gridstation.engine.session import Order
from gridstation.steps.project import Project
from gridstation.steps.sizing import CIRCUIT_BY_BEAD, SIZED, SMALL

CIRCUIT_TERM = "grid.circuit"
REVERT_TERM = "grid.reverts"
AUTO = "auto"
RELAND = "reland"
REBUILD = "rebuild"
REBASE = "rebase"
RESPEC = "respec"
REHOOK = "rehook"
RESCAN = "rescan"
SCAN_STEP = "evidence.scan"
HOOKS_STEP = "commit-hooks"
LENSES = ("explore-code", "explore-decision", "explore-prior-art")
SPEC_LANES = ("coherence", "decision-alignment", "acceptance-testability", "plan-completeness")
CODE_LANES = ("spec-adherence", "regression-risk", "test-coverage")
LEAD_LANE = CODE_LANES[0]
"""The critic that no first round goes without. It owns the question whether the code is correct."""
CHANGED_TESTS_LANE = "changed-tests"
_CRITICS = {**{lane: lane for lane in CODE_LANES}, f"evidence.{CHANGED_TESTS_LANE}": CHANGED_TESTS_LANE}
"""The lanes by their steps. The prefix `evidence.` leaves plain names such as `scan` free for the steps of packs."""
_LEFT_OUT_WHEN_SMALL = ("readiness", "readiness.route", "discovery.explore-code", "discovery.explore-prior-art")

# fmt: off
DISCOVERY = StepGraph("discovery", [
    StepNode("anchors", "discovery.gather"),
    *[StepNode(lane, "agent.lens", depends_on=["anchors"], params={"lane": lane}) for lane in LENSES],
    StepNode("route", "route.discovery", depends_on=LENSES),
], [Rewinding("rediscovery", to="anchors", limit=0)])  # With a limit of 0, only `grid rework` rewinds to it.

SPEC_COMMITTEE = StepGraph("spec-committee", [
    StepNode("validation", "check.spec"),
    *[StepNode(lane, "agent.spec-critic", depends_on=["validation"], params={"lane": lane}) for lane in SPEC_LANES],
    StepNode("route", "route.spec", depends_on=SPEC_LANES),
])

LANDING = StepGraph("landing", [
    StepNode("rebase", "git.rebase", queue="landing"),
    StepNode("protected", "check.protected", depends_on=["rebase"], queue="landing"),
    StepNode("validation", "check.plan", depends_on=["protected"], params={"rewinding": REBASE}, queue="landing"),
    StepNode("deliver", "git.deliver", depends_on=["validation"], queue="landing"),
], [Rewinding(RELAND, to="rebase", limit=10, new_round=False)])

SCREENING: list[StepNode | Nested] = [
    StepNode("intake", "check.intake"),
    StepNode("workspace", "git.workspace", depends_on=["intake"]),
    StepNode("readiness", "agent.readiness", depends_on=["workspace"], params={"lane": "bead-readiness"}),
    StepNode("readiness.route", "route.readiness", depends_on=["readiness"]),
    Nested("discovery", DISCOVERY, depends_on=["readiness.route"]),
]


def reviewed_build(after: str) -> list[StepNode | Nested]:
    """Return the steps from the build to the landing, with the critics between them."""
    return [
        StepNode("build", "agent.build", depends_on=[after]),
        StepNode(SCAN_STEP, "check.scan", depends_on=["build"]),
        StepNode("validation", "check.plan", depends_on=[SCAN_STEP]),
        StepNode("doc-paths", "check.doc-paths", depends_on=["validation"]),
        StepNode("evidence.findings", "check.findings", depends_on=["doc-paths"]),
        StepNode("evidence.base-tests", "check.base-tests", depends_on=["evidence.findings"]),
        StepNode("proof", "check.proof", depends_on=["evidence.base-tests"]),
        StepNode("evidence.untested", "check.untested", depends_on=["proof"]),
        *[StepNode(name, "agent.critic", ["evidence.untested"], {"lane": lane}) for name, lane in _CRITICS.items()],
        StepNode("route", "route.code", depends_on=list(_CRITICS)),
        Nested("land", LANDING, depends_on=["route"]),
    ]


def built_in_circuits(max_rounds: int) -> dict[str, StepGraph]:
    to_build = [Rewinding(REBUILD, to="build", limit=max_rounds - 1), Rewinding(REBASE, to="build", limit=3)]
    to_build.append(Rewinding(RESCAN, to=SCAN_STEP, limit=10, new_round=False))
    to_readiness = Rewinding("regrade", to="readiness", limit=0)

    quick = StepGraph("quick", [
        StepNode("workspace", "git.workspace"),
        StepNode("build", "agent.build", depends_on=["workspace"]),
        StepNode(SCAN_STEP, "check.scan", depends_on=["build"]),
        StepNode("validation", "check.plan", depends_on=[SCAN_STEP]),
        Nested("land", LANDING, depends_on=["validation"]),
    ], to_build)

    reviewed = StepGraph("reviewed", [
        StepNode("workspace", "git.workspace"),
        *reviewed_build(after="workspace"),
    ], to_build)

    screened = StepGraph("screened", [*SCREENING, *reviewed_build(after="discovery")], [to_readiness, *to_build])

    full = StepGraph("full", [
        *SCREENING,
        StepNode("specify", "agent.specify", depends_on=["discovery"]),
        Nested("spec", SPEC_COMMITTEE, depends_on=["specify"]),
        *reviewed_build(after="spec"),
    ], [to_readiness, Rewinding(RESPEC, to="specify", limit=2), *to_build])

    return {circuit.name: circuit for circuit in (quick, reviewed, screened, full)}
# fmt: on


def with_configured_steps(projects: Collection[Project], circuit: StepGraph) -> StepGraph:
    """Return the circuit with the steps that the settings of any of those substations add."""
    if any(project.config.hooks for project in projects):
        rehook = Rewinding(REHOOK, to=HOOKS_STEP, limit=10, new_round=False)
        circuit = _with_step_before(circuit, "validation", HOOKS_STEP, "check.hooks", rehook)
    if any(project.delivery.uses_forge for project in projects):
        circuit = _with_step_before(circuit, "land.rebase", "describe", "agent.describe")
    return circuit


def _with_step_before(circuit: StepGraph, path: str, name: str, capability: str, *rewindings: Rewinding) -> StepGraph:
    steps = list(circuit.steps.values())
    later = circuit.steps[path]
    index = steps.index(later)
    steps[index : index + 1] = [StepNode(name, capability, later.depends_on), replace(later, depends_on=[name])]
    return StepGraph(circuit.name, steps, [*circuit.rewindings.values(), *rewindings])


def resolve_circuit(circuits: Mapping[str, StepGraph], configured: str, order: Order) -> StepGraph:
    """Return the circuit that the bead names, or else the configured one. `auto` chooses by the bead's size."""
    if REVERT_TERM in order.terms:
        return _revert_circuit(circuits["quick"])
    name = str(order.terms.get(CIRCUIT_TERM) or configured)
    if name == AUTO:
        return sized_circuit(circuits, next(row.circuit for row in CIRCUIT_BY_BEAD if row.applies(order)))
    return circuit_named(circuits, name)


def sized_circuit(circuits: Mapping[str, StepGraph], name: str) -> StepGraph:
    """Return one of the circuits that `auto` chooses between. Its review follows the size of the diff."""
    return _sized(circuits["screened" if name == SMALL else name], name)


@lru_cache(maxsize=64)
def _sized(circuit: StepGraph, name: str) -> StepGraph:
    # The builder's own subject and summary serve a small change's pull request.
    left_out = (*_LEFT_OUT_WHEN_SMALL, "describe") if name == SMALL else ()
    steps = [
        replace(step, params=step.params | {SIZED: "yes"}) if step.name in CODE_LANES else step
        for step in _without(circuit, left_out)
    ]
    return StepGraph(name, steps, [back for back in circuit.rewindings.values() if back.to not in left_out])


@lru_cache(maxsize=64)
def _revert_circuit(quick: StepGraph) -> StepGraph:
    """Return the circuit that takes a landed change back. It calls no model, and git does its building."""
    steps = [
        replace(step, capability="git.revert") if step.name == "build" else step
        for step in _without(quick, ("workspace", SCAN_STEP, "describe"))
    ]
    # To do the same again would mend nothing.
    rewindings = [
        replace(back, limit=0) if back.to == "build" else back
        for back in quick.rewindings.values()
        if back.name != RESCAN
    ]
    return StepGraph("revert", steps, rewindings)


def _without(circuit: StepGraph, left_out: Collection[str]) -> list[StepNode]:
    """Return the circuit's other steps. One that waited for a step that is left out waits for what that did."""
    stand_ins: dict[str, list[str]] = {}
    steps = []
    for step in circuit.steps.values():
        earlier = [kept for path in step.depends_on for kept in stand_ins.get(path, [path])]
        if step.name in left_out:
            stand_ins[step.name] = earlier if circuit.runs_alone(step.name) else []
        else:
            steps.append(replace(step, depends_on=earlier))
    return steps


def circuit_named(circuits: Mapping[str, StepGraph], name: str) -> StepGraph:
    if name not in circuits:
        raise GridError(f'No circuit is named "{name}".', nearest(name, [*circuits, AUTO]))
    return circuits[name]


def is_usually_run(step: StepNode) -> bool:
    """Return whether the step counts among a circuit's calls. The critic of changed tests is rarely asked."""
    return step.params.get("lane") != CHANGED_TESTS_LANE


def lane_of(step: StepNode) -> str:
    """Return the name by which a person rules on the step: its lane, or else the end of its path."""
    return step.params.get("lane", step.name.rpartition(".")[2])


def lanes_of(circuit: StepGraph, capability: str | None = None) -> list[str]:
    """Return the lanes of the circuit's steps, or of those with one capability."""
    steps = (step for step in circuit.steps.values() if capability in (None, step.capability))
    return [step.params["lane"] for step in steps if "lane" in step.params]
