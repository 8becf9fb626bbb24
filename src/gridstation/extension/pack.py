"""A pack and its parts, as plain values. Making one does no I/O, for `grid --help` imports packs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridstation.extension.checks import check_kind, check_list, check_name, check_settings

if TYPE_CHECKING:
    from gridstation.extension.agent_step import AgentStep
    from gridstation.extension.delivery import Delivery
    from gridstation.extension.forge import Forge
    from gridstation.extension.harness import Harness
    from gridstation.extension.work import Answer, Bead, Work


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


@dataclass(frozen=True, kw_only=True)
class Environment:
    """A way to start an agent: `[agents.environments.NAME]` of grid.toml. `settings` holds its other keys."""

    name: str
    command: Sequence[str | Path] = ()
    harness: str | None = None
    model: str | Mapping[str, str] | None = None
    settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name("an environment", self.name)
        check_settings(f"of the environment {self.name}", self, self.settings)


@dataclass(frozen=True, kw_only=True)
class _Vended:
    path: str | Path
    if_paths: Sequence[str] = ()
    if_dependencies: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_kind(f"The path of a {type(self).__name__}", self.path, str | Path, "one path")
        check_list(f"The if_paths of {self.path}", self.if_paths, str, "paths, as strings")
        check_list(f"The if_dependencies of {self.path}", self.if_dependencies, str, "package names")


class Skill(_Vended):
    """A folder in the Agent Skills format, for each repository that has all `if_paths` and `if_dependencies`.

    A path may be a glob, such as "packages/*/pubspec.yaml".
    """


class Role(_Vended):
    """A seat's role, as a Markdown file with the seat's name. It is selected as a skill is."""


@dataclass(frozen=True, kw_only=True)
class Pack:
    """All that one package adds to a station.

    In each dict, a part may be given as "module:attribute", and is then imported only when it is first used.
    """

    name: str
    capabilities: Mapping[str, "Callable[[Work], Answer] | type[AgentStep] | AgentStep | str"] = field(
        default_factory=dict
    )
    circuits: Sequence[Circuit] = ()
    environments: Sequence[Environment] = ()
    assets: Sequence[Skill | Role] = ()
    commands: Sequence[click.Command] = ()
    harnesses: Mapping[str, "type[Harness] | Harness | str"] = field(default_factory=dict)
    deliveries: Mapping[str, "type[Delivery] | Delivery | str"] = field(default_factory=dict)
    forges: Mapping[str, "type[Forge] | str"] = field(default_factory=dict)
    filing_checks: Mapping[str, "Callable[[Bead], str | None] | str"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name("a pack", self.name)
        of = f"of the pack {self.name}"
        check_kind(f"The capabilities {of}", self.capabilities, Mapping, 'a dict: {"name": function}')
        for kind in ("harnesses", "deliveries", "forges", "filing_checks"):
            check_kind(f"The {kind} {of}", getattr(self, kind), Mapping, 'a dict: {"name": part}')
            for name in getattr(self, kind):
                check_name(f"one of the {kind} {of}", name)
        check_list(f"The circuits {of}", self.circuits, Circuit, "Circuit values")
        check_list(f"The environments {of}", self.environments, Environment, "Environment values")
        check_list(f"The assets {of}", self.assets, _Vended, "Skill and Role values")
        check_list(f"The commands {of}", self.commands, click.Command, "Click commands")
