"""Named ways to start an agent, and the choice of one, with its model, for a step."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from gridstation.agents.command import CommandHarness
from gridstation.agents.harness import Harness
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError, nearest
from gridstation.base.lazy import LazyTable
from gridstation.config import AgentsConfig, ConfigError, EnvironmentConfig, Tier, TiersConfig
from gridstation.engine.session import Order
from gridstation.runtime.programs import find_program

AGENT_TERM = "grid.agent"
DRAFT_ROLE = "draft"
PLAN_ROLE = "plan"
"""The roles that no step has: `grid bead draft` and `grid plan` call them outside any session."""
DRAFT_TIER: Tier = "cheap"
_TIERS = get_args(Tier)


def role_of(capability: str) -> str:
    """Return the part that the agent of that capability plays, as `[agents.use]` and GRID_ROLE name it."""
    return capability.removeprefix("agent.")


class AgentEnvironment(Struct, frozen=True):
    """A named way to start an agent: its harness, command, variables and models."""

    name: str
    harness: Harness
    command: tuple[str, ...]
    env: Mapping[str, str]
    models: Mapping[Tier, str]
    """Its own model, else the station's for the tier, else the program's default. A tier may have none."""
    seat_options: SeatOptions
    program: str | None
    """The name of its harness, or None for any other command."""

    def check_installed(self) -> None:
        if not find_program(self.command[0], path=self.env.get("PATH")):
            raise GridError(
                f"The agent {self.name} needs {self.command[0]}, which is not installed.", self.harness.install
            )


class AgentParameters(Struct, frozen=True):
    model: Annotated[str, Meta(pattern=r"^[^\s\x00]{1,200}\Z")] | None = None


class AgentChoice(Struct, frozen=True):
    env: str | None = None
    params: AgentParameters = AgentParameters()


class Agents:
    """A station's environments. Making it refuses settings that cannot work, and loads no harness that is not used."""

    def __init__(self, config: AgentsConfig, home: Path, harnesses: Mapping[str, Harness]) -> None:
        self.config = config
        self.harnesses = harnesses
        self._home = home
        self.environments = LazyTable(config.environments, self._environment)
        for name, settings in config.environments.items():
            if settings != EnvironmentConfig(harness=name) or name not in harnesses:
                self.environments.get(name)  # Making it checks it.
        named = {"agents.environment": config.environment} | {
            f"agents.use.{key}": name for key, name in config.use.items()
        }
        for setting, name in named.items():
            if name not in self.environments:
                raise ConfigError(setting, f'names "{name}", which is no environment', nearest(name, self.environments))
        self.in_use = [self.environments[name] for name in dict.fromkeys(named.values())]

    def harness_named(self, name: str | None) -> Harness:
        return self.harnesses.get(name or "") or CommandHarness()

    def choose(self, order: Order, role: str, lane: str, tier: Tier) -> tuple[AgentEnvironment, str]:
        """Return the environment and the model for a step: the bead's own choice, else the lane's, else the role's."""
        choice = _agent_choice(order.terms.get(AGENT_TERM))
        name = choice.env or self.config.use.get(lane) or self.config.use.get(role) or self.config.environment
        if name not in self.environments:
            raise GridError(
                f'The bead\'s {AGENT_TERM} names "{name}", which is no environment.', nearest(name, self.environments)
            )
        environment = self.environments[name]
        if not (model := choice.params.model or environment.models.get(tier)):
            raise GridError(f"The agent {name} has no model for {tier} steps.", _model_remedy(name))
        return environment, model

    def check_models(self, tier_of_role: Callable[[], Mapping[str, Tier]]) -> None:
        """Refuse an environment that lacks the model for a role which it serves.

        `tier_of_role` imports every step, so it is called only if some model is missing.
        """
        if all(len(environment.models) == len(_TIERS) for environment in self.in_use):
            return
        for role, tier in {**tier_of_role(), DRAFT_ROLE: DRAFT_TIER}.items():
            name = self.config.use.get(role) or self.config.environment
            if tier not in self.environments[name].models:
                raise ConfigError(f"agents.environments.{name}", f"has no model for {tier} steps", _model_remedy(name))
        for environment in self.in_use:
            if not environment.models:
                name = environment.name
                raise ConfigError(f"agents.environments.{name}", "has no model", _model_remedy(name))

    def _environment(self, name: str) -> AgentEnvironment:
        config = self.config.environments[name]
        setting = f"agents.environments.{name}"
        if config.harness and config.harness not in self.harnesses:
            remedy = nearest(config.harness, self.harnesses)
            raise ConfigError(f"{setting}.harness", f'cannot be "{config.harness}"', remedy)
        harness = self.harness_named(config.harness)
        program, *arguments = config.command or harness.command or ("",)
        if not program:
            remedy = 'Give the program and its arguments: ["my-agent", "--flag"]'
            raise ConfigError(f"{setting}.command", "is missing", remedy)
        if os.sep in program:
            # Path.expanduser would raise for an unknown user.
            program = str(self._home / os.path.expanduser(program))  # noqa: PTH111
        return AgentEnvironment(
            name,
            harness,
            (program, *arguments),
            {**harness.env, **config.env},
            _models(config, self.config.tiers, harness),
            harness.seat_options.configured(config, setting),
            config.harness,
        )


def _model_remedy(name: str) -> str:
    return f'The default models are claude\'s. Add model = "..." under [agents.environments.{name}].'


def _models(config: EnvironmentConfig, station: TiersConfig, harness: Harness) -> dict[Tier, str]:
    if isinstance(config.model, str):
        return dict.fromkeys(_TIERS, config.model)
    own = config.model or TiersConfig()
    chosen = {tier: getattr(own, tier) or getattr(station, tier) or harness.models.get(tier) for tier in _TIERS}
    return {tier: model for tier, model in chosen.items() if model}


def _agent_choice(value: Any) -> AgentChoice:
    from difflib import get_close_matches

    try:
        value = msgspec.json.decode(value) if isinstance(value, str) else value
        if isinstance(value, dict) and "payload" in value:
            value = value["payload"]
        choice = msgspec.convert({} if value is None else value, AgentChoice)
        # Other tools may add keys of their own, but a misplaced or misspelt model must not become the default one.
        if value and ("model" in value or not value.keys() & {"env", "params"}):
            raise msgspec.ValidationError("it needs `env` or `params`, with the model inside `params`")
        params = value.get("params", {}) if value else {}
        if typos := get_close_matches("model", params.keys() - {"model"}, cutoff=0.8):
            raise msgspec.ValidationError(f"`params` has `{typos[0]}`")
    except (msgspec.DecodeError, RecursionError) as error:
        example = '{"env": "claude", "params": {"model": "opus"}}'
        raise GridError(f"The bead's {AGENT_TERM} is malformed: {error}.", f"It should look like {example}.") from error
    return choice
