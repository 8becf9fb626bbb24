"""A pack's way to start an agent, as a plain value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gridstation.extension.checks import check_name, check_settings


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
