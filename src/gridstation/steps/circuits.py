"""The built-in circuits, and the choice of one for a bead."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from gridstation.base.errors import GridError, nearest
from gridstation.config import SubstationConfig
from gridstation.engine.circuit import Circuit, Nested, Rewinding, Step
from gridstation.engine.session import Order
from gridstation.git.names import RELAND

CIRCUIT_TERM = "grid.circuit"
AUTO = "auto"
CHOSEN_BY_AUTO = ("screened", "full")
REBUILD = "rebuild"
REBASE = "rebase"
RESPEC = "respec"
REHOOK = "rehook"
HOOKS_STEP = "commit-hooks"
LENSES = ("explore-code", "explore-decision", "explore-prior-art")
SPEC_LANES = ("coherence", "decision-alignment", "acceptance-testability", "plan-completeness")
CODE_LANES = ("spec-adherence", "regression-risk", "test-coverage")
DOCS_LANES = ("spec-adherence",)

# fmt: off
DISCOVERY = Circuit("discovery", [
    Step("anchors", "discovery.gather"),
    *[Step(lane, "agent.lens", depends_on=["anchors"], params={"lane": lane}) for lane in LENSES],
    Step("route", "route.discovery", depends_on=LENSES),
], [Rewinding("rediscovery", to="anchors", limit=0)])  # No step takes a way back whose limit is 0. `grid rework` does.

SPEC_COMMITTEE = Circuit("spec-committee", [
    Step("validation", "check.spec"),
    *[Step(lane, "agent.spec-critic", depends_on=["validation"], params={"lane": lane}) for lane in SPEC_LANES],
    Step("route", "route.spec", depends_on=SPEC_LANES),
])

LANDING = Circuit("landing", [
    Step("rebase", "git.rebase", queue="landing"),
    Step("protected", "check.protected", depends_on=["rebase"], queue="landing"),
    Step("validation", "check.plan", depends_on=["protected"], params={"rewinding": REBASE}, queue="landing"),
    Step("deliver", "git.deliver", depends_on=["validation"], queue="landing"),
], [Rewinding(RELAND, to="rebase", limit=10, new_round=False)])

SCREENING: list[Step | Nested] = [
    Step("intake", "check.intake"),
    Step("workspace", "git.workspace", depends_on=["intake"]),
    Step("readiness", "agent.readiness", depends_on=["workspace"], params={"lane": "bead-readiness"}),
    Step("readiness.route", "route.readiness", depends_on=["readiness"]),
    Nested("discovery", DISCOVERY, depends_on=["readiness.route"]),
]


def reviewed_build(after: str) -> list[Step | Nested]:
    return [
        Step("build", "agent.build", depends_on=[after]),
        Step("validation", "check.plan", depends_on=["build"]),
        Step("doc-paths", "check.doc-paths", depends_on=["validation"]),
        Step("proof", "check.proof", depends_on=["doc-paths"]),
        *[Step(lane, "agent.critic", depends_on=["proof"], params={"lane": lane}) for lane in CODE_LANES],
        Step("route", "route.code", depends_on=CODE_LANES),
        Nested("land", LANDING, depends_on=["route"]),
    ]


def built_in_circuits(max_rounds: int) -> dict[str, Circuit]:
    to_build = [Rewinding(REBUILD, to="build", limit=max_rounds - 1), Rewinding(REBASE, to="build", limit=3)]
    to_readiness = Rewinding("regrade", to="readiness", limit=0)

    quick = Circuit("quick", [
        Step("workspace", "git.workspace"),
        Step("build", "agent.build", depends_on=["workspace"]),
        Step("validation", "check.plan", depends_on=["build"]),
        Nested("land", LANDING, depends_on=["validation"]),
    ], to_build)

    reviewed = Circuit("reviewed", [Step("workspace", "git.workspace"), *reviewed_build(after="workspace")], to_build)

    screened = Circuit("screened", [*SCREENING, *reviewed_build(after="discovery")], [to_readiness, *to_build])

    full = Circuit("full", [
        *SCREENING,
        Step("specify", "agent.specify", depends_on=["discovery"]),
        Nested("spec", SPEC_COMMITTEE, depends_on=["specify"]),
        *reviewed_build(after="spec"),
    ], [to_readiness, Rewinding(RESPEC, to="specify", limit=2), *to_build])

    return {circuit.name: circuit for circuit in (quick, reviewed, screened, full)}
# fmt: on


def fitted_to(substations: Collection[SubstationConfig], circuit: Circuit) -> Circuit:
    """With the steps that the settings of any of those substations add."""
    if any(one.hooks for one in substations):
        circuit = hooked(circuit)
    return described(circuit) if any(one.delivery == "pr" for one in substations) else circuit


def hooked(circuit: Circuit) -> Circuit:
    """The same circuit, with the commit hooks just before its validation."""
    steps, validation = list(circuit.steps.values()), circuit.steps["validation"]
    added = [Step(HOOKS_STEP, "check.hooks", validation.depends_on), replace(validation, depends_on=[HOOKS_STEP])]
    steps[steps.index(validation) : steps.index(validation) + 1] = added
    back = Rewinding(REHOOK, to=HOOKS_STEP, limit=10, new_round=False)
    return Circuit(circuit.name, steps, [*circuit.rewindings.values(), back])


def described(circuit: Circuit) -> Circuit:
    """The same circuit, with a `describe` step just before its landing."""
    steps = list(circuit.steps.values())
    first = next((step for step in steps if step.queue), None)
    if first is None or "describe" in circuit.steps:
        return circuit
    added = [Step("describe", "agent.describe", first.depends_on), replace(first, depends_on=["describe"])]
    steps[steps.index(first) : steps.index(first) + 1] = added
    return Circuit(circuit.name, steps, list(circuit.rewindings.values()))


def resolve_circuit(circuits: Mapping[str, Circuit], configured: str, order: Order) -> Circuit:
    name = str(order.terms.get(CIRCUIT_TERM) or configured)
    if name == AUTO:
        name = CHOSEN_BY_AUTO[order.issue_type == "feature"]
    return circuit_named(circuits, name)


def circuit_named(circuits: Mapping[str, Circuit], name: str) -> Circuit:
    if name not in circuits:
        raise GridError(f'No circuit is named "{name}".', nearest(name, [*circuits, AUTO]))
    return circuits[name]


def lanes_of(circuit: Circuit, capability: str | None = None) -> list[str]:
    steps = (step for step in circuit.steps.values() if capability in (None, step.capability))
    return [step.params["lane"] for step in steps if "lane" in step.params]
