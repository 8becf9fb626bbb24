"""Turns each kind of part that the packs offer into what the station works with.

A pack's part keeps a small public interface, and gets an adapter. A built-in one may keep the station's own.
Every verb comes through here, so each adapter is imported only when a part needs it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from gridstation.agents.harness import Harness
from gridstation.base.errors import GridError
from gridstation.config import Config, ConfigError, EnvironmentConfig
from gridstation.config.reading import config_from
from gridstation.engine.circuit import StepGraph
from gridstation.extension.checks import Misuse, check_spelling
from gridstation.extension.pack import Environment, Pack, Role, Skill
from gridstation.packs.circuits import check_open, graph_of
from gridstation.packs.registry import BUILT_IN_PACK, by_name, table_of, taken
from gridstation.skills.built_in import HOOK
from gridstation.skills.catalog import Asset, AssetCatalog, role, skill
from gridstation.steps.circuits import built_in_circuits
from gridstation.steps.services import StepServices

if TYPE_CHECKING:
    from gridstation.extension.forge import ForgeMaker
    from gridstation.steps.code_step import CodeStep
    from gridstation.steps.deliveries.protocol import Delivery


def capabilities_of(packs: Sequence[Pack], services: StepServices) -> Mapping[str, "CodeStep"]:
    return table_of("capability", packs, lambda pack: pack.capabilities, partial(_step, services))


def harnesses_of(packs: Sequence[Pack]) -> Mapping[str, Harness]:
    return table_of("harness", packs, lambda pack: pack.harnesses, _harness)


def deliveries_of(packs: Sequence[Pack]) -> Mapping[str, "Delivery"]:
    return table_of("delivery", packs, lambda pack: pack.deliveries, _delivery)


def forges_of(packs: Sequence[Pack]) -> Mapping[str, "ForgeMaker"]:
    return table_of("forge", packs, lambda pack: pack.forges, _forge)


def filing_checks_of(packs: Sequence[Pack]) -> Mapping[str, Callable[..., Any]]:
    return table_of("filing check", packs, lambda pack: pack.filing_checks, _filing_check)


def circuits_of(packs: Sequence[Pack], max_rounds: int) -> dict[str, StepGraph]:
    """Return the built-in circuits and the packs'. Each of those extends another, so none can lack the plan."""
    graphs = built_in_circuits(max_rounds)
    declared = by_name("circuit", packs, lambda pack: ((circuit.name, circuit) for circuit in pack.circuits))
    for name, (pack, circuit) in declared.items():
        if name in graphs:
            raise taken("circuit", name, pack, BUILT_IN_PACK)
        graphs[name] = graph_of(circuit, graphs)
        check_open(circuit, packs[0].capabilities)
    return graphs


def assets_of(packs: Sequence[Pack], command: str) -> AssetCatalog:
    """Return all that can be vended. `command` is how people start this station, and templates call it `grid`."""
    assets = by_name("asset", packs, lambda pack: ((asset.id, asset) for asset in _assets(pack)))
    return AssetCatalog(tuple(asset for _, asset in assets.values()), {"grid": command})


def with_environments(packs: Sequence[Pack], config: Config) -> Config:
    """Add the packs' environments. The configuration has the last word on each key, so that it can choose the model."""
    declared = by_name("environment", packs, lambda pack: _environments(pack).items())
    environments = {name: settings for name, (_, settings) in declared.items()}
    for name, own in config.agents.environments.items():
        environments[name] = _overlaid(environments.get(name, EnvironmentConfig()), own)
    return replace(config, agents=replace(config.agents, environments=environments))


def _step(services: StepServices, name: str, part: Any) -> "CodeStep":
    from gridstation.extension.agent_step import AgentStep
    from gridstation.packs.agent_step import PackAgentStep
    from gridstation.packs.function_step import FunctionStep
    from gridstation.steps.code_step import CodeStep

    if _is_subclass(part, CodeStep):
        step: CodeStep = part(name, services)
        return step
    if isinstance(part, AgentStep) or _is_subclass(part, AgentStep):
        agent_step = _instance(part)
        check_spelling(type(agent_step), AgentStep)
        return PackAgentStep(name, services, agent_step)
    if not callable(part):
        raise Misuse("It is no function, and no AgentStep.")
    return FunctionStep(name, services, part)


def _harness(name: str, part: Any) -> Harness:
    harness = _instance(part)
    if isinstance(harness, Harness):
        return harness
    from gridstation.extension import harness as public
    from gridstation.packs.harness import PackHarness

    if not isinstance(harness, public.Harness):
        raise Misuse("It is no gridstation.Harness.")
    check_spelling(type(harness), public.Harness)
    return PackHarness(harness)


def _delivery(name: str, part: Any) -> "Delivery":
    from gridstation.steps.deliveries.protocol import Delivery

    delivery = _instance(part)
    if isinstance(delivery, Delivery):
        return delivery
    from gridstation.extension import delivery as public
    from gridstation.packs.delivery import PackDelivery

    if not isinstance(delivery, public.Delivery):
        raise Misuse("It is no gridstation.Delivery.")
    check_spelling(type(delivery), public.Delivery)
    return PackDelivery(name, delivery)


def _forge(name: str, part: Any) -> "ForgeMaker":
    from gridstation.extension.forge import Forge

    if not _is_subclass(part, Forge):
        raise Misuse("It is no subclass of gridstation.Forge.")
    if part.__abstractmethods__:
        raise Misuse(f"It lacks these methods: {', '.join(sorted(part.__abstractmethods__))}.")
    check_spelling(part, Forge)
    maker: ForgeMaker = part
    return maker


def _filing_check(name: str, part: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(part):
        raise Misuse("It is no function.")
    return part


def _is_subclass(part: object, kind: type) -> bool:
    return isinstance(part, type) and issubclass(part, kind)


def _instance(part: Any) -> Any:
    return part() if isinstance(part, type) else part


def _assets(pack: Pack) -> list[Asset]:
    assets = [_asset(vended) for vended in pack.assets]
    return [*assets, HOOK] if pack.name == BUILT_IN_PACK else assets


def _asset(vended: Skill | Role) -> Asset:
    make = skill if isinstance(vended, Skill) else role
    return replace(make(Path(vended.path)), if_paths=vended.if_paths, if_dependencies=vended.if_dependencies)


def _environments(pack: Pack) -> dict[str, EnvironmentConfig]:
    """Each harness comes with an environment of its own name, unless the pack has one."""
    declared = by_name("environment", [pack], lambda _: ((one.name, one) for one in pack.environments))
    own = {name: _environment(pack.name, environment) for name, (_, environment) in declared.items()}
    return {name: EnvironmentConfig(harness=name) for name in pack.harnesses} | own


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
