"""Values become a station here. This is the one place that wires things together."""

import hashlib
import posixpath
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from shlex import quote

import msgspec

from gridstation.agents.environments import DRAFT_ROLE, PLAN_ROLE, Agents, role_of
from gridstation.agents.sandbox_policy import SandboxPolicy
from gridstation.base.errors import GridError, nearest
from gridstation.base.home import Home
from gridstation.base.lazy import LazyTable
from gridstation.base.text import one_line
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.store import WorkStore
from gridstation.built_in import BUILT_IN
from gridstation.config import Config, ConfigError
from gridstation.config.reading import config_from, digest_of, parse_config, read_config
from gridstation.engine.circuit import StepGraph
from gridstation.engine.lease import LeasingRunner
from gridstation.engine.ledger import Ledger
from gridstation.engine.session import CleanUp, Session
from gridstation.engine.station import Limits, StationParts, SubstationParts, work_folder
from gridstation.extension.pack import Pack
from gridstation.git.repository import Repository
from gridstation.ops.operations import reserved_verbs
from gridstation.packs.circuits import Resolver, ask_resolver
from gridstation.packs.grid import Grid, job_limits
from gridstation.packs.installed import installed_packs
from gridstation.packs.parts import (
    assets_of,
    capabilities_of,
    circuits_of,
    deliveries_of,
    filing_checks_of,
    forges_of,
    harnesses_of,
    with_environments,
)
from gridstation.packs.registry import check_packs, commands_of
from gridstation.runtime.doorbell import Doorbell
from gridstation.skills.catalog import AssetCatalog
from gridstation.steps.briefs import Briefs
from gridstation.steps.circuits import AUTO, lanes_of, resolve_circuit, with_configured_steps
from gridstation.steps.compute.placement import check_placement, is_elsewhere
from gridstation.steps.earlier_plans import earlier_defaults
from gridstation.steps.orders import order_for
from gridstation.steps.plans.record import PlanRecord
from gridstation.steps.project import Project, Projects
from gridstation.steps.services import StepServices
from gridstation.workers.providers import lease_providers

Resolvers = Mapping[str, Resolver]


def load(home: Home) -> Grid:
    """The home's station as its grid.toml says, or as `grid init` would have it if there is none."""
    if home.config_file.exists():
        text = read_config(home.config_file)
    elif home.program_note.exists():
        raise GridError(
            f"The station at {home.path} is composed by a program of its own.",
            f"In place of grid, run: {one_line(home.program_note.read_text(), 1000)}\n"
            "Or go over to a grid.toml with: grid init",
        )
    elif home.last_config.exists():
        raise GridError(
            f"{home.config_file} is missing, and this station has been run with one.",
            f"Put back the last one used with: cp {quote(str(home.last_config))} {quote(str(home.config_file))}\n"
            "Or write a new one with: grid init",
        )
    else:
        from gridstation.ops.detect import config_text, detect_home

        text = config_text(detect_home(home))
    return compose(home, parse_config(text), digest_of(text))


def compose_from(
    home: Home, tables: Mapping[str, object], *, packs: Sequence[Pack], resolvers: Resolvers, command: str
) -> Grid:
    """The station of a program, which gives the tables of a grid.toml."""
    try:
        config = config_from(tables)
        described = msgspec.json.encode([config, [pack.name for pack in packs]], enc_hook=vars, order="sorted")
        digest = hashlib.sha256(described).hexdigest()
        return compose(home, config, digest, packs=packs, resolvers=resolvers, command=command)
    except ConfigError as error:
        raise GridError(f"In the station's settings, {error.mistake}", error.remedy) from None


def compose(
    home: Home,
    config: Config,
    digest: str = "",
    *,
    packs: Sequence[Pack] = (),
    resolvers: Resolvers | None = None,
    command: str = "grid",
) -> Grid:
    """Checks the names that the configuration and the packs use. It starts no process and writes nothing."""
    packs = [BUILT_IN, *installed_packs(config.station.packs), *packs]
    check_packs(packs)
    commands_of(packs, reserved_verbs())
    config = with_environments(packs, config)
    circuits = circuits_of(packs, config.station.max_rounds)
    assets = assets_of(packs, command)
    harnesses = harnesses_of(packs)
    agents = Agents(config.agents, home.path, harnesses)
    sandbox = SandboxPolicy(config, home, harnesses)
    projects = _projects(home, config, packs, sandbox, assets)

    ledger = Ledger(home.control / "ledger.db", backups=home.backups)
    doorbell = Doorbell()
    jobs_folder = partial(work_folder, home, ledger)
    providers = lease_providers(config.compute, projects, home.path, jobs_folder)
    runner = LeasingRunner(jobs_folder, doorbell.ring, providers, job_limits(config))
    stores = {name: _store(home, project) for name, project in projects.items()}
    services = StepServices(projects, agents, Briefs(home.path), stores, ledger, runner)
    steps = capabilities_of(packs, services)
    resolvers = resolvers or {}
    substations = {
        name: _substation(home, services, config, project, stores[name], circuits, resolvers.get(name))
        for name, project in projects.items()
    }
    station = StationParts(
        home=home,
        ledger=ledger,
        substations=substations,
        capabilities=steps,
        runner=runner,
        limits=_limits(config),
        doorbell=doorbell,
        config_digest=digest,
    )
    grid = Grid(
        station=station,
        config=config,
        projects=projects,
        agents=agents,
        briefs=services.briefs,
        sandbox=sandbox,
        assets=assets,
        circuits=circuits,
        steps=steps,
        filing_checks=filing_checks_of(packs),
        packs=packs,
        with_resolver=set(resolvers),
    )
    _check(grid)
    return grid


def _projects(
    home: Home, config: Config, packs: Sequence[Pack], sandbox: SandboxPolicy, assets: AssetCatalog
) -> dict[str, Project]:
    deliveries = deliveries_of(packs)
    forges = forges_of(packs)
    projects = {}
    for (name, settings), repository in zip(config.substations.items(), _repositories(home, config), strict=True):
        _check_choice(f"substations.{name}.delivery", settings.delivery, deliveries)
        _check_choice(f"substations.{name}.pr.forge", settings.pr.forge, forges)
        record = PlanRecord(home, config, name)
        projects[name] = Project(
            name, settings, repository, sandbox, home.path, assets, config.compute, record, deliveries, forges
        )
    return projects


def _limits(config: Config) -> Limits:
    station, budget = config.station, config.budget
    return Limits(station.max_sessions, station.max_in_review, budget.bead_usd, budget.day_usd, budget.day_calls)


def _substation(
    home: Home,
    services: StepServices,
    config: Config,
    project: Project,
    store: WorkStore,
    circuits: Mapping[str, StepGraph],
    resolver: Resolver | None,
) -> SubstationParts:
    fitted = LazyTable(circuits, lambda name: with_configured_steps([project], circuits[name]))
    configured = partial(resolve_circuit, fitted, project.config.circuit or config.station.circuit)
    plan = project.config.validation_plan
    return SubstationParts(
        name=project.name,
        prefix=project.prefix,
        store=store,
        order_for=partial(order_for, plan),
        circuit_for=partial(ask_resolver, resolver, fitted) if resolver else configured,
        save_and_clean_up=partial(_save_and_clean_up, services),
        earlier_defaults=cache(partial(earlier_defaults, home, project.name, plan)),
        stacks_on=_stacks_on(project, services.projects),
        max_stack=project.config.max_stack,
        is_up_to_date=_is_up_to_date,
    )


def _is_up_to_date(session: Session, below: Sequence[Session]) -> bool:
    from gridstation.steps.stacks.model import is_up_to_date

    return is_up_to_date(session, below)


def _stacks_on(project: Project, projects: Projects) -> frozenset[str]:
    """Return the substations whose unmerged changes a job here can see. A worker fetches only a sibling's base."""
    if not project.config.stack:
        return frozenset()
    uses_workers = any(map(is_elsewhere, project.compute.steps.values()))
    siblings = [] if uses_workers else project.repository.siblings.values()
    return frozenset([project.name, *(name for name, other in projects.items() if other.repository in siblings)])


def _save_and_clean_up(services: StepServices, session: Session, folder: Path) -> CleanUp:
    from gridstation.steps.clean_up import save_and_clean_up

    return save_and_clean_up(services, session, folder)


def _store(home: Home, project: Project) -> WorkStore:
    folder, config = home.state / "stores", project.config
    if config.store == "embedded":
        return EmbeddedStore(folder / f"{project.name}.db", project.prefix, home.backups)
    from gridstation.beads.bd import BdStore
    from gridstation.beads.bd_program import Bd

    bd = Bd(project.repository.root, config.store_timeout.seconds)
    return BdStore(bd, folder / f"{project.name}.written", config.store_poll.seconds)


def _repositories(home: Home, config: Config) -> list[Repository]:
    """A sibling that is on the roster has the base and the remote that are set there."""
    repositories = [
        Repository(_root(home, one.root), one.base, one.remote, one.pr.fork) for one in config.substations.values()
    ]
    by_root = {repository.root: repository for repository in repositories}
    for repository, one in zip(repositories, config.substations.values(), strict=True):
        for way in map(posixpath.normpath, one.siblings):
            root = (repository.root / way).resolve()
            repository.siblings[way] = by_root.setdefault(root, Repository(root))
    return repositories


def _root(home: Home, root: str) -> Path:
    return (home.path / (Path.home() / root[2:] if root.startswith("~/") else root)).resolve()


def _check(grid: Grid) -> None:
    """Refuse a setting that names nothing. With the built-in pack alone, this leaves the steps unloaded."""
    config, circuits = grid.config, grid.circuits
    _check_choice("station.circuit", config.station.circuit, [*circuits, AUTO])
    for name, settings in config.substations.items():
        _check_choice(f"substations.{name}.circuit", settings.circuit or AUTO, [*circuits, AUTO])
    check_placement(config.compute, circuits.values())

    roles = {role_of(name) for name in grid.steps if name.startswith("agent.")}
    if any(pack.capabilities or pack.circuits for pack in grid.packs[1:]):
        grid.check_steps()
        roles = set(grid.tier_of_role())
    lanes = {lane for circuit in circuits.values() for lane in lanes_of(circuit)}
    known = {*roles, DRAFT_ROLE, PLAN_ROLE, *lanes}
    unknown = sorted(config.agents.use.keys() - known)
    if unknown:
        raise ConfigError(f"agents.use.{unknown[0]}", "is neither a role nor a lane", nearest(unknown[0], known))
    grid.agents.check_models(grid.tier_of_role)


def _check_choice(setting: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ConfigError(setting, f'cannot be "{one_line(value, 60)}"', nearest(value, choices))
