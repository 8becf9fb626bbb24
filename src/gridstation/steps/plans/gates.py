"""The gates for a failure that is no bead's fault. Each holds the beads that would meet it, and lifts by itself."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gridstation.engine.outcomes import Again, Escalate, Finding, Wait
from gridstation.engine.remedies import Remedy
from gridstation.engine.turns import GOES_ALONE, GoesAlone
from gridstation.git.siblings import sibling_bases
from gridstation.runtime.programs import find_program
from gridstation.steps.code_step import or_wait
from gridstation.steps.deliveries.protocol import poll_schedule
from gridstation.steps.facts import CHANGE, Fact, Facts
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.plans.model import LikelyCause, ScriptResult
from gridstation.steps.project import Project
from gridstation.steps.stacks import gates as stack_gates
from gridstation.steps.step_workspace import StepWorkspace

PLAN, SUBSTATIONS_PLAN = "The plan", "The substation's plan"
MENDS_FAULT = Fact("mends_fault", bool)
"""Whether a person had the bead built although its plan could not run."""
LINE = Fact(GOES_ALONE, GoesAlone)
"""The line of sessions, which go one at a time, that this one has joined. The engine reads it."""
RETRY_MINUTES = (10, 30, 90, 240)
"""The waits after which a gate is tried again though nothing has changed: a server may have been down."""
_GOES_ON = "It then goes on by itself. Apply an edit of grid.toml to a running station with: grid reload"


class GateCause(Struct, frozen=True):
    """The code and the settings that a gate was opened on, kept so that `look` can tell when they change."""

    state: str
    settings: str
    at: float
    retries: int
    program: str
    """The missing program whose installation lifts the gate."""
    red: bool
    """Whether the plan ran on the base and failed, as against being unable to run."""
    lifted: bool = False
    """Whether the station lifted the gate. If the step runs again without that, a person has resolved it."""
    stack: tuple[str, ...] = ()
    """For a stacked change, the commits of the base and of the changes beneath."""


GATE_CAUSE = Fact("base_trouble", GateCause)


def state_of(project: Project, commit: str, *, fetch: bool = False) -> str:
    """Return a key for all the code that a plan sees on that commit: its tree, and the siblings' commits."""
    repository = project.repository
    tree = repository.tree_of(commit)
    siblings = [base[:12] for base in sibling_bases(repository, fetch=fetch)]
    return "-".join([tree, *siblings])[:200]


def set_up_fault(project: Project, plan: str, result: ScriptResult) -> LikelyCause | None:
    """Return what keeps the plan from running at all, or None if it is the commit that fails it."""
    if result.cause and (result.in_setup or result.cause.sure or not project.record.has_ever_passed(plan)):
        return result.cause
    if result.in_setup:
        return LikelyCause(
            "Its output says why.", f"Mend that, or `setup` under [substations.{project.name}] in grid.toml."
        )
    return None


def fault_gate(
    workspace: StepWorkspace, base: str, what: str, cause: LikelyCause, result: ScriptResult | None = None
) -> Escalate:
    """Return the gate for a script that cannot run as the substation is set up."""
    in_setup = bool(result and result.in_setup)
    if result and in_setup:
        failure = f"{result.describe(what)} on a clean checkout of {workspace.target.label}"
    else:
        failure = f"{what} cannot run"
    remedy: list[str | Remedy] = [cause.remedy, _GOES_ON, Remedy("Or try it now", "resolve")]
    if workspace.plans.own and what == PLAN and not in_setup:
        remedy.append("Or give it another plan: grid bead update {bead} --plan '...' && grid approve {bead}")
    if what in (PLAN, SUBSTATIONS_PLAN) and not in_setup:
        remedy.append(Remedy("If this bead is meant to mend it:", "rework"))
    return Escalate(
        "workspace" if in_setup else "plan",
        f"{failure}. {cause.problem}",
        tuple(remedy),
        (Finding("setup" if in_setup else what.lower(), result.output),) if result else (),
        poll_schedule(workspace.repository),
        holds_terms=_held_terms(workspace),
        facts=cause_facts(workspace, base, cause.program, red=False),
    )


def no_plan_gate(workspace: StepWorkspace, base: str) -> Escalate:
    remedy = f"Set `validation_plan` under [substations.{workspace.project.name}] in grid.toml."
    return fault_gate(workspace, base, PLAN, LikelyCause("The bead has none, nor has its substation.", remedy))


def red_base_gate(workspace: StepWorkspace, findings: tuple[Finding, ...], on_base: ScriptResult) -> Escalate:
    """Return the gate for a plan that fails on the base itself."""
    label, base = workspace.target.label, workspace.change.base
    proven = workspace.project.record.has_ever_passed(workspace.plans.first)
    doubt = "" if proven else " It has never passed here, so the set-up may be what is wrong."
    return Escalate(
        "red-base",
        f"{'Its' if workspace.plans.own else 'The default'} plan fails on {label} itself, at {base[:10]}.{doubt}",
        (
            f"Mend {label}, and this goes on by itself. See the failure with: grid check",
            Remedy("Or, if this bead is meant to mend it:", "resolve"),
        ),
        (*findings, Finding("the plan on the base", on_base.output)),
        poll_schedule(workspace.repository),
        holds_terms=_held_terms(workspace),
        facts=cause_facts(workspace, base, "", red=True),
    )


def is_meant_to_mend(workspace: StepWorkspace) -> bool:
    """Return whether a person has resolved a red-base gate on the base that the change still has."""
    cause = GATE_CAUSE.of(workspace.session)
    if cause is None:
        return False
    same_base = cause.state == state_of(workspace.project, workspace.change.base)
    return same_base and cause.red and not cause.lifted


def look(workspace: StepWorkspace) -> Again | None:
    """Lift the gate if its cause may have ended."""
    if stack_gates.is_open(workspace):
        return stack_gates.look(workspace)
    tip = or_wait(workspace.target.latest)
    cause = GATE_CAUSE.of(workspace.session)
    if isinstance(tip, Wait):
        return None
    state = or_wait(lambda: state_of(workspace.project, tip, fetch=True))
    stack = or_wait(lambda: _stack_state(workspace))
    if isinstance(state, Wait) or isinstance(stack, Wait):
        return None
    if cause is None:
        change = CHANGE.of(workspace.session)
        return Again(f"{workspace.target.label} has moved.") if change and change.base != tip else None
    retries = cause.retries
    minutes_waited = (time.time() - cause.at) / 60
    if (state, stack) != (cause.state, cause.stack):
        why = f"{workspace.target.label} has moved."
    elif _settings_digest(workspace) != cause.settings:
        why = "The settings have changed."
    elif cause.program and find_program(cause.program, workspace.project.config.env.get("PATH")):
        why = f"{cause.program} is installed now."
    elif retries < len(RETRY_MINUTES) and minutes_waited >= RETRY_MINUTES[retries]:
        why = "Its cause may have passed."
        retries += 1
    else:
        return None
    return Again(why, facts=GATE_CAUSE.set(replace(cause, retries=retries, lifted=True)))


def cause_facts(workspace: StepWorkspace, base: str, program: str, *, red: bool) -> Facts:
    """Return the facts that record what a gate was opened on."""
    before = GATE_CAUSE.of(workspace.session)
    path = workspace.project.config.env.get("PATH")
    # A program that the station can find and a job cannot would lift the gate at every look.
    awaited = "" if program and find_program(program, path) else program
    retries = before.retries if before else 0
    state = state_of(workspace.project, base)
    cause = GateCause(state, _settings_digest(workspace), time.time(), retries, awaited, red)
    return GATE_CAUSE.set(replace(cause, stack=_stack_state(workspace)))


def _stack_state(workspace: StepWorkspace) -> tuple[str, ...]:
    return tuple(stack_gates.commits_beneath(workspace)) if workspace.target.is_stacked else ()


def _held_terms(workspace: StepWorkspace) -> dict[str, str]:
    """Return the terms of the beads that would meet the same gate. None would, if the cause may be in a stack."""
    return {} if workspace.target.is_stacked else {PLAN_TERM: workspace.plans.first}


def _settings_digest(workspace: StepWorkspace) -> str:
    config = workspace.project.config
    others = config.hooks, config.setup_timeout.seconds, config.validation_timeout.seconds
    return workspace.project.record.settings_digest(f"{config.validation_plan} {others}")
