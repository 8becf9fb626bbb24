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
from gridstation.steps.step_workspace import StepWorkspace

PLAN, SUBSTATIONS_PLAN = "The plan", "The substation's plan"
MENDS_FAULT = Fact("mends_fault", bool)
"""A person had the bead built although its plan could not run."""
LINE = Fact(GOES_ALONE, GoesAlone)
"""The line of sessions, which go one at a time, that this one has joined. The engine reads it."""
RETRY_MINUTES = (10, 30, 90, 240)
"""After which a gate is tried again though nothing has moved, for the cause may be a server that is down."""
_GOES_ON = "It then goes on by itself. Apply an edit of grid.toml to a running station with: grid reload"


class GateCause(Struct, frozen=True):
    """What a gate was opened on."""

    state: str
    settings: str
    at: float
    retries: int
    program: str
    red: bool
    lifted: bool = False
    """By the station. If the step runs again without that, a person has resolved the gate."""


GATE_CAUSE = Fact("base_trouble", GateCause)


def state_of(project: Project, commit: str, *, fetch: bool = False) -> str:
    """Names all the code that a plan sees on that commit."""
    repository = project.repository
    return "-".join([repository.tree_of(commit), *(one[:12] for one in sibling_bases(repository, fetch=fetch))])[:200]


def set_up_fault(project: Project, plan: str, ran: ScriptResult) -> LikelyCause | None:
    """What keeps the plan from running at all. None if it is the commit that fails it."""
    if ran.cause and (ran.in_setup or ran.cause.sure or not project.record.has_ever_passed(plan)):
        return ran.cause
    if ran.in_setup:
        return LikelyCause(
            "Its output says why.", f"Mend that, or `setup` under [substations.{project.name}] in grid.toml."
        )
    return None


def fault_gate(
    workspace: StepWorkspace, base: str, what: str, cause: LikelyCause, ran: ScriptResult | None = None
) -> Escalate:
    in_setup = bool(ran and ran.in_setup)
    told = f"{ran.told(what)} on a clean checkout of {workspace.target.label}" if ran and in_setup else ""
    remedy: list[str | Remedy] = [cause.remedy, _GOES_ON, Remedy("Or try it now", "resolve")]
    if workspace.plans.own and what == PLAN and not in_setup:
        remedy.append("Or give it another plan: grid bead update {bead} --plan '...' && grid approve {bead}")
    if what in (PLAN, SUBSTATIONS_PLAN) and not in_setup:
        remedy.append(Remedy("If this bead is meant to mend it:", "rework"))
    return Escalate(
        "workspace" if in_setup else "plan",
        f"{told or f'{what} cannot run'}. {cause.problem}",
        tuple(remedy),
        (Finding("setup" if in_setup else what.lower(), ran.output),) if ran else (),
        poll_schedule(workspace.target),
        holds_terms={PLAN_TERM: workspace.plans.first},
        facts=_remembering(workspace, base, cause.program, red=False),
    )


def no_plan_gate(workspace: StepWorkspace, base: str) -> Escalate:
    remedy = f"Set `validation_plan` under [substations.{workspace.project.name}] in grid.toml."
    return fault_gate(workspace, base, PLAN, LikelyCause("The bead has none, nor has its substation.", remedy))


def red_base_gate(workspace: StepWorkspace, findings: tuple[Finding, ...], on_base: ScriptResult) -> Escalate:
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
        poll_schedule(workspace.target),
        holds_terms={PLAN_TERM: workspace.plans.first},
        facts=_remembering(workspace, base, "", red=True),
    )


def is_meant_to_mend(workspace: StepWorkspace) -> bool:
    """Whether a person has resolved a red-base gate on the base that the change still has."""
    trouble = GATE_CAUSE.of(workspace.session)
    same_base = trouble and trouble.state == state_of(workspace.project, workspace.change.base)
    return bool(trouble and same_base and trouble.red and not trouble.lifted)


def look(workspace: StepWorkspace) -> Again | None:
    """Lifts the gate if its cause may have ended."""
    tip, trouble = or_wait(workspace.target.latest), GATE_CAUSE.of(workspace.session)
    state = tip if isinstance(tip, Wait) else or_wait(lambda: state_of(workspace.project, tip, fetch=True))
    if isinstance(state, Wait):
        return None
    if trouble is None:
        change = CHANGE.of(workspace.session)
        return Again(f"{workspace.target.label} has moved.") if change and change.base != tip else None
    retries, waited = trouble.retries, (time.time() - trouble.at) / 60
    if state != trouble.state:
        why = f"{workspace.target.label} has moved."
    elif _settings(workspace) != trouble.settings:
        why = "The settings have changed."
    elif trouble.program and find_program(trouble.program, workspace.project.config.env.get("PATH")):
        why = f"{trouble.program} is installed now."
    elif retries < len(RETRY_MINUTES) and waited >= RETRY_MINUTES[retries]:
        why, retries = "Its cause may have passed.", retries + 1
    else:
        return None
    return Again(why, facts=GATE_CAUSE.set(replace(trouble, retries=retries, lifted=True)))


def _remembering(workspace: StepWorkspace, base: str, program: str, *, red: bool) -> Facts:
    before, path = GATE_CAUSE.of(workspace.session), workspace.project.config.env.get("PATH")
    # One that the station can find and a job cannot would lift the gate at every look.
    awaited = "" if program and find_program(program, path) else program
    retries = before.retries if before else 0
    state = state_of(workspace.project, base)
    return GATE_CAUSE.set(GateCause(state, _settings(workspace), time.time(), retries, awaited, red))


def _settings(workspace: StepWorkspace) -> str:
    config = workspace.project.config
    others = config.hooks, config.setup_timeout.seconds, config.validation_timeout.seconds
    return workspace.project.record.settings(f"{config.validation_plan} {others}")
