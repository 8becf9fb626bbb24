"""Which steps `[compute.steps]` sends where."""

from collections.abc import Iterable

from gridstation.base.errors import nearest
from gridstation.config import LABEL, ComputeConfig, ConfigError
from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.runtime.jobs import LOCAL

ANY = "any"
"""The label that every worker has."""
_LOCAL_CAPABILITIES = (
    *("git.", "route.", "discovery.", "check.intake", "check.spec", "check.doc-paths", "check.protected"),
    *("check.hooks", "check.scan"),
)
"""Prefixes of the capabilities that start no job, or one that needs the station's worktree or the user's hooks."""
_WITH_THE_PLAN = ("check.base-tests", "check.untested", "check.findings", "route.code")
"""Capabilities whose jobs need what the plan needs, and so go where it goes unless they are placed themselves."""
_COMMAND = "compute.run"
_AGENT = "agent."


def label_for(config: ComputeConfig, step: StepNode) -> str | None:
    """Return the label of the slot that the step runs in, or None if the step takes no lease."""
    own = step.params.get("label") if step.capability == _COMMAND else None
    return next((config.steps[name] for name in _setting_names(step) if name in config.steps), own)


def label_of_plans(config: ComputeConfig, circuit: StepGraph) -> str | None:
    return label_for(config, circuit.steps["validation"])


def is_elsewhere(label: str | None) -> bool:
    return label not in (None, LOCAL)


def sends_agents(config: ComputeConfig, circuits: Iterable[StepGraph]) -> bool:
    steps = (step for circuit in circuits for step in circuit.steps.values() if step.capability.startswith(_AGENT))
    return any(is_elsewhere(label_for(config, step)) for step in steps)


def check_placement(config: ComputeConfig, circuits: Iterable[StepGraph]) -> None:
    """Raise ConfigError if `[compute.steps]` names an unknown step, or a label that cannot be used."""
    steps = (step for circuit in circuits for step in circuit.steps.values())
    known = {name for step in steps for name in _setting_names(step)} if config.steps else set()
    for name, label in config.steps.items():
        setting = f"compute.steps.{name}"
        if name not in known:
            raise ConfigError(setting, "is no step or role that can take a lease", nearest(name, known))
        if not LABEL.fullmatch(label):
            raise ConfigError(setting, f'cannot be "{label}"', f'Give a label, such as "{ANY}", "gpu" or "{LOCAL}".')
        if is_elsewhere(label) and not config.temporal:
            remedy = 'Add the server under [compute], such as: temporal = "localhost:7233"'
            raise ConfigError(setting, "needs workers, and compute.temporal is missing", remedy)


def _setting_names(step: StepNode) -> list[str]:
    """Return the step's keys in `[compute.steps]`, most specific first: its path, its last name, an agent's role."""
    names = [step.name, step.name.rpartition(".")[2]]
    if step.capability in _WITH_THE_PLAN:
        return [*names, "validation"]
    if step.capability.startswith(_LOCAL_CAPABILITIES):
        return []
    if step.capability.startswith(_AGENT):
        names.append(step.capability.removeprefix(_AGENT))
    return names
