"""The gates for a failure that is no bead's fault. Each holds the beads that would meet it, and lifts by itself."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gridstation.engine.outcomes import Again, Escalate, Finding, Wait
from gridstation.git.siblings import sibling_bases
from gridstation.runtime.programs import find_program
from gridstation.steps.base_step import or_wait
from gridstation.steps.bench import Bench, pinned_change
from gridstation.steps.delivery import base_lookout
from gridstation.steps.handover import fact, plain
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.plans.model import Cause, Ran
from gridstation.steps.project import Project

PLAN, SUBSTATIONS_PLAN = "The plan", "The substation's plan"
TROUBLE = "base_trouble"
MENDS_FAULT = "mends_fault"
"""The fact that a person had the bead built although its plan could not run."""
RETRY_MINUTES = (10, 30, 90, 240)
"""After which a gate is tried again though nothing has moved, for the cause may be a server that is down."""
_GOES_ON = "It then goes on by itself. Apply an edit of grid.toml to a running station with: grid reload"


class Trouble(Struct, frozen=True):
    """What a gate was opened on."""

    state: str
    settings: str
    at: float
    retries: int
    program: str
    red: bool
    lifted: bool = False
    """By the station. If the step runs again without that, a person has resolved the gate."""


def state_of(project: Project, commit: str, *, fetch: bool = False) -> str:
    """Names all the code that a plan sees on that commit."""
    repository = project.repository
    return "-".join([repository.tree_of(commit), *(one[:12] for one in sibling_bases(repository, fetch=fetch))])[:200]


def set_up_fault(project: Project, plan: str, ran: Ran) -> Cause | None:
    """What keeps the plan from running at all. None if it is the commit that fails it."""
    if ran.cause and (ran.in_setup or ran.cause.sure or not project.record.has_ever_passed(plan)):
        return ran.cause
    if ran.in_setup:
        return Cause("Its output says why.", f"Mend that, or `setup` under [substations.{project.name}] in grid.toml.")
    return None


def fault_gate(bench: Bench, base: str, what: str, cause: Cause, ran: Ran | None = None) -> Escalate:
    in_setup = bool(ran and ran.in_setup)
    told = f"{ran.told(what)} on a clean checkout of {bench.repository.base_label}" if ran and in_setup else ""
    remedy = [cause.remedy, _GOES_ON, "Or try it now with: grid gate resolve {gate}"]
    if bench.plans.own and what == PLAN and not in_setup:
        remedy.append("Or give it another plan: grid bead update {bead} --plan '...' && grid approve {bead}")
    if what in (PLAN, SUBSTATIONS_PLAN) and not in_setup:
        remedy.append('If this bead is meant to mend it: grid rework {bead} --note "..."')
    return Escalate(
        "workspace" if in_setup else "plan",
        f"{told or f'{what} cannot run'}. {cause.problem}",
        "\n".join(remedy),
        (Finding("setup" if in_setup else what.lower(), ran.output),) if ran else (),
        base_lookout(bench.repository),
        holds_terms={PLAN_TERM: bench.plans.first},
        facts=_remembering(bench, base, cause.program, red=False),
    )


def no_plan_gate(bench: Bench, base: str) -> Escalate:
    remedy = f"Set `validation_plan` under [substations.{bench.project.name}] in grid.toml."
    return fault_gate(bench, base, PLAN, Cause("The bead has none, nor has its substation.", remedy))


def red_base_gate(bench: Bench, findings: tuple[Finding, ...], on_base: Ran) -> Escalate:
    label, base = bench.repository.base_label, bench.change.base
    proven = bench.project.record.has_ever_passed(bench.plans.first)
    doubt = "" if proven else " It has never passed here, so the set-up may be what is wrong."
    return Escalate(
        "red-base",
        f"{'Its' if bench.plans.own else 'The default'} plan fails on {label} itself, at {base[:10]}.{doubt}",
        f"Mend {label}, and this goes on by itself. See the failure with: grid check\n"
        "Or, if this bead is meant to mend it: grid gate resolve {gate}",
        (*findings, Finding("the plan on the base", on_base.output)),
        base_lookout(bench.repository),
        holds_terms={PLAN_TERM: bench.plans.first},
        facts=_remembering(bench, base, "", red=True),
    )


def trouble_of(bench: Bench) -> Trouble | None:
    return fact(bench.session, TROUBLE, Trouble)


def is_meant_to_mend(bench: Bench) -> bool:
    """Whether a person has resolved a red-base gate on the base that the change still has."""
    trouble = trouble_of(bench)
    same_base = trouble and trouble.state == state_of(bench.project, bench.change.base)
    return bool(trouble and same_base and trouble.red and not trouble.lifted)


def look(bench: Bench) -> Again | None:
    """Lifts the gate if its cause may have ended."""
    tip, trouble = or_wait(bench.repository.latest_base), trouble_of(bench)
    state = tip if isinstance(tip, Wait) else or_wait(lambda: state_of(bench.project, tip, fetch=True))
    if isinstance(state, Wait):
        return None
    if trouble is None:
        change = pinned_change(bench.session)
        return Again(f"{bench.repository.base_label} has moved.") if change and change.base != tip else None
    retries, waited = trouble.retries, (time.time() - trouble.at) / 60
    if state != trouble.state:
        why = f"{bench.repository.base_label} has moved."
    elif _settings(bench) != trouble.settings:
        why = "The settings have changed."
    elif trouble.program and find_program(trouble.program, bench.project.config.env.get("PATH")):
        why = f"{trouble.program} is installed now."
    elif retries < len(RETRY_MINUTES) and waited >= RETRY_MINUTES[retries]:
        why, retries = "Its cause may have passed.", retries + 1
    else:
        return None
    return Again(why, facts={TROUBLE: plain(replace(trouble, retries=retries, lifted=True))})


def _remembering(bench: Bench, base: str, program: str, *, red: bool) -> dict[str, object]:
    before, path = trouble_of(bench), bench.project.config.env.get("PATH")
    # One that the station can find and a job cannot would lift the gate at every look.
    awaited = "" if program and find_program(program, path) else program
    retries = before.retries if before else 0
    return {
        TROUBLE: plain(Trouble(state_of(bench.project, base), _settings(bench), time.time(), retries, awaited, red))
    }


def _settings(bench: Bench) -> str:
    config = bench.project.config
    others = config.hooks, config.setup_timeout.seconds, config.validation_timeout.seconds
    return bench.project.record.settings(f"{config.validation_plan} {others}")
