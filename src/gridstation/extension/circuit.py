"""A pack's circuit and its steps, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gridstation.extension.checks import check_kind, check_list, check_name


@dataclass(frozen=True, kw_only=True)
class Step:
    """One use of a capability. It runs alone, between the step `after` and all that followed that one."""

    name: str
    capability: str
    after: str
    params: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name("a step", self.name)
        of = f"of the step {self.name}"
        check_kind(f"The capability {of}", self.capability, str, "the name that it has in a pack's capabilities")
        check_kind(f"The `after` {of}", self.after, str, "the name of one step")
        check_kind(f"The params {of}", self.params, Mapping, "a dict of strings")
        for word in (*self.params, *self.params.values()):
            check_kind(f"A param {of}", word, str, "a string")


@dataclass(frozen=True, kw_only=True)
class Circuit:
    """Another circuit with more steps. It keeps that one's build, checks and landing, and follows its upgrades."""

    name: str
    extends: str
    steps: Sequence[Step]

    def __post_init__(self) -> None:
        check_name("a circuit", self.name)
        check_kind(f"What the circuit {self.name} extends", self.extends, str, "a circuit's name")
        check_list(f"The steps of the circuit {self.name}", self.steps, Step, "Step values")
