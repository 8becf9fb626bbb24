"""Each kind of part, gathered from all of a station's packs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from gridstation.base.errors import GridError
from gridstation.config import Config, ConfigError, EnvironmentConfig
from gridstation.config.reading import config_from
from gridstation.engine.circuit import StepGraph
from gridstation.extension.pack import Environment, Pack, Role, Skill
from gridstation.packs.circuits import graph_of
from gridstation.packs.names import by_name
from gridstation.skills.built_in import Hook
from gridstation.skills.catalog import (
    ALWAYS,
    AllOf,
    Asset,
    AssetCatalog,
    DependsOn,
    PathExists,
    Selector,
    role,
    skill,
)


def circuits_of(packs: Sequence[Pack]) -> dict[str, StepGraph]:
    graphs: dict[str, StepGraph] = {}
    declared = by_name("circuit", packs, lambda pack: ((one.name, one) for one in pack.circuits))
    for name, (_, circuit) in declared.items():
        graphs[name] = graph_of(circuit, graphs)
    return graphs


def assets_of(packs: Sequence[Pack], command: str) -> AssetCatalog:
    """`command` is how people start this station's program. The templates call it `grid`."""
    assets = by_name("asset", packs, lambda pack: ((asset.id, asset) for asset in map(_asset, pack.assets)))
    return AssetCatalog(tuple(asset for _, asset in assets.values()), {"grid": command})


def with_environments(packs: Sequence[Pack], config: Config) -> Config:
    """The configuration has the last word on each key of an environment, so that it can choose the model."""
    declared = by_name("environment", packs, lambda pack: ((one.name, one) for one in pack.environments))
    environments = {name: _environment(pack, one) for name, (pack, one) in declared.items()}
    for name, own in config.agents.environments.items():
        environments[name] = _overlaid(environments.get(name, EnvironmentConfig()), own)
    return replace(config, agents=replace(config.agents, environments=environments))


def _asset(vended: Skill | Role) -> Asset:
    if isinstance(vended, Hook):
        return vended.asset
    needs: tuple[Selector, ...] = (*map(PathExists, vended.if_paths), *map(DependsOn, vended.if_dependencies))
    return (skill if isinstance(vended, Skill) else role)(Path(vended.path), AllOf(needs) if needs else ALWAYS)


def _environment(pack: str, one: Environment) -> EnvironmentConfig:
    table: Mapping[str, object] = {"command": one.command, "harness": one.harness, "model": one.model}
    table = {key: value for key, value in table.items() if value} | dict(one.settings)
    try:
        return config_from({"agents": {"environments": {one.name: table}}}).agents.environments[one.name]
    except ConfigError as error:
        raise GridError(f"In the pack {pack}, {error.mistake}", error.remedy) from None


def _overlaid(declared: EnvironmentConfig, own: EnvironmentConfig) -> EnvironmentConfig:
    unset = asdict(EnvironmentConfig())
    changes = {key: value for key, value in asdict(own).items() if value != unset[key]}
    return replace(declared, **changes | {"env": declared.env | own.env})
