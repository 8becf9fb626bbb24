"""Named ways to start an agent, and the choice of one, with its model, for a step."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from gridstation.agents.claude import ClaudeHarness
from gridstation.agents.codex import CodexHarness
from gridstation.agents.command import CommandHarness
from gridstation.agents.gemini import GeminiHarness
from gridstation.agents.harness import Harness
from gridstation.agents.opencode import OpencodeHarness
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError, nearest
from gridstation.config import AgentsConfig, ConfigError, EnvironmentConfig, Tier, TiersConfig
from gridstation.engine.session import Order
from gridstation.runtime.programs import find_program

AGENT_TERM = "grid.agent"
BUILT_IN: dict[str, Harness] = {
    "claude": ClaudeHarness(),
    "codex": CodexHarness(),
    "opencode": OpencodeHarness(),
    "gemini": GeminiHarness(),
}
ANY_COMMAND = CommandHarness()
TIER_OF_ROLE: dict[str, Tier] = {
    "readiness": "cheap",
    "lens": "cheap",
    "specify": "frontier",
    "spec-critic": "mid",
    "build": "frontier",
    "critic": "mid",
    "describe": "cheap",
    "draft": "cheap",
}


class AgentEnvironment(Struct, frozen=True):
    name: str
    harness: Harness
    command: tuple[str, ...]
    env: Mapping[str, str]
    models: Mapping[Tier, str]
    """Its own model, else the station's for the tier, else the program's default. A tier may have none."""
    seat_options: SeatOptions

    @property
    def program(self) -> str | None:
        """The built-in harness's name, or None for any other command."""
        return next((name for name, harness in BUILT_IN.items() if harness is self.harness), None)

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
    def __init__(self, config: AgentsConfig, home: Path) -> None:
        self.config = config
        self.environments = {
            name: _environment(name, one, config.tiers, home) for name, one in config.environments.items()
        }
        named = {"agents.environment": config.environment} | {
            f"agents.use.{key}": name for key, name in config.use.items()
        }
        for setting, name in named.items():
            if name not in self.environments:
                raise ConfigError(setting, f'names "{name}", which is no environment', nearest(name, self.environments))
        self.in_use = [self.environments[name] for name in dict.fromkeys(named.values())]
        self._check_models()

    def choose(self, order: Order, role: str, lane: str, tier: Tier) -> tuple[AgentEnvironment, str]:
        """The bead's own wish comes first. After it, an environment is looked up by lane, then by role."""
        wish = _agent_choice(order.terms.get(AGENT_TERM))
        name = wish.env or self.config.use.get(lane) or self.config.use.get(role) or self.config.environment
        if name not in self.environments:
            raise GridError(
                f'The bead\'s {AGENT_TERM} names "{name}", which is no environment.', nearest(name, self.environments)
            )
        environment = self.environments[name]
        if not (model := wish.params.model or environment.models.get(tier)):
            raise GridError(f"The agent {name} has no model for {tier} steps.", _model_remedy(name))
        return environment, model

    def _check_models(self) -> None:
        for role, tier in TIER_OF_ROLE.items():
            name = self.config.use.get(role) or self.config.environment
            if tier not in self.environments[name].models:
                raise ConfigError(f"agents.environments.{name}", f"has no model for {tier} steps", _model_remedy(name))
        for name in (environment.name for environment in self.in_use if not environment.models):
            raise ConfigError(f"agents.environments.{name}", "has no model", _model_remedy(name))


def _model_remedy(name: str) -> str:
    return f'The default models are claude\'s. Add model = "..." under [agents.environments.{name}] in grid.toml.'


def _environment(name: str, config: EnvironmentConfig, tiers: TiersConfig, home: Path) -> AgentEnvironment:
    setting = f"agents.environments.{name}"
    if config.harness and config.harness not in BUILT_IN:
        raise ConfigError(f"{setting}.harness", f'cannot be "{config.harness}"', nearest(config.harness, BUILT_IN))
    harness = BUILT_IN[config.harness] if config.harness else ANY_COMMAND
    program, *arguments = config.command or harness.command or ("",)
    if not program:
        raise ConfigError(
            f"{setting}.command", "is missing", 'Give the program and its arguments: ["my-agent", "--flag"]'
        )
    if os.sep in program:
        program = str(home / os.path.expanduser(program))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    own = TiersConfig(*[config.model] * 3) if isinstance(config.model, str) else config.model or TiersConfig()
    models = {
        tier: model
        for tier in get_args(Tier)
        if (model := getattr(own, tier) or getattr(tiers, tier) or harness.models.get(tier))
    }
    seat_options = harness.seat_options.configured(config, setting)
    return AgentEnvironment(name, harness, (program, *arguments), {**harness.env, **config.env}, models, seat_options)


def _agent_choice(value: Any) -> AgentChoice:
    from difflib import get_close_matches

    try:
        value = msgspec.json.decode(value) if isinstance(value, str) else value
        if isinstance(value, dict) and "payload" in value:
            value = value["payload"]
        envelope = msgspec.convert({} if value is None else value, AgentChoice)
        # Other tools may add keys of their own, but a misplaced or misspelt model must not become the default one.
        if value and ("model" in value or not value.keys() & {"env", "params"}):
            raise msgspec.ValidationError("it needs `env` or `params`, with the model inside `params`")
        if value and (typos := get_close_matches("model", value.get("params", {}).keys() - {"model"}, cutoff=0.8)):
            raise msgspec.ValidationError(f"`params` has `{typos[0]}`")
    except (msgspec.DecodeError, RecursionError) as error:
        example = '{"env": "claude", "params": {"model": "opus"}}'
        raise GridError(f"The bead's {AGENT_TERM} is malformed: {error}.", f"It should look like {example}.") from error
    return envelope
