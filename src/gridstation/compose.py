"""Values become a station here. This is the one place that wires things together."""

import hashlib
import posixpath
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from shlex import quote

import msgspec

from gridstation.agents.environments import TIER_OF_ROLE, Agents
from gridstation.agents.sandbox_policy import SandboxPolicy
from gridstation.base.errors import GridError, nearest
from gridstation.base.home import Home
from gridstation.base.lazy import LazyTable
from gridstation.base.text import one_line
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.store import WorkStore
from gridstation.built_in import built_in_pack
from gridstation.config import Config, ConfigError
from gridstation.config.reading import config_from, digest_of, parse_config, read_config
from gridstation.engine.capability import Capability
from gridstation.engine.circuit import StepGraph
from gridstation.engine.lease import LeasingRunner
from gridstation.engine.ledger import Ledger
from gridstation.engine.session import Session
from gridstation.engine.station import Limits, StationParts, SubstationParts, work_folder
from gridstation.extension.pack import Pack
from gridstation.git.repository import Repository
from gridstation.ops.operations import verb_names
from gridstation.packs.circuits import Resolver, ask_resolver
from gridstation.packs.grid import Grid, job_limits
from gridstation.packs.installed import installed_packs
from gridstation.packs.names import check_packs, commands_of
from gridstation.packs.parts import assets_of, circuits_of, with_environments
from gridstation.runtime.doorbell import Doorbell
from gridstation.steps.briefs import Briefs
from gridstation.steps.circuits import AUTO, fitted_to, lanes_of, resolve_circuit
from gridstation.steps.compute.placement import check_placement
from gridstation.steps.earlier_plans import earlier_defaults
from gridstation.steps.orders import order_for
from gridstation.steps.plans.record import PlanRecord
from gridstation.steps.project import Project
from gridstation.workers.providers import Providers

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
        remedy = error.remedy.replace("grid.toml", "the station's settings")
        raise GridError(f"In the station's settings, {error.mistake}", remedy) from None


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
    packs = [built_in_pack(config.station.max_rounds), *installed_packs(config.station.packs), *packs]
    check_packs(packs)
    commands_of(packs, verb_names())
    config, assets, circuits = with_environments(packs, config), assets_of(packs, command), circuits_of(packs)
    agents, briefs, sandbox = Agents(config.agents, home.path), Briefs(home.path), SandboxPolicy(config, home)
    projects = {
        name: Project(name, one, repository, sandbox, home.path, assets, config.compute, PlanRecord(home, config, name))
        for (name, one), repository in zip(config.substations.items(), _repositories(home, config), strict=True)
    }
    substations = {
        name: _substation(home, config, project, circuits, (resolvers or {}).get(name))
        for name, project in projects.items()
    }
    ledger, doorbell, budget = Ledger(home.control / "ledger.db", backups=home.backups), Doorbell(), config.budget
    _check_names(config, circuits)
    check_placement(config.compute, circuits.values())
    jobs_folder = partial(work_folder, home, ledger)
    station = StationParts(
        home=home,
        ledger=ledger,
        substations=substations,
        capabilities=LazyTable(lambda: _capabilities(grid)),
        runner=LeasingRunner(
            jobs_folder, doorbell.ring, Providers(config.compute, projects, home.path, jobs_folder), job_limits(config)
        ),
        limits=Limits(
            config.station.max_sessions, config.station.max_in_review, budget.bead_usd, budget.day_usd, budget.day_calls
        ),
        doorbell=doorbell,
        config_digest=digest,
    )
    grid = Grid(station, config, projects, agents, briefs, sandbox, assets, circuits, packs, set(resolvers or ()))
    # The built-in pack cannot collide with itself, and alone it leaves the steps unloaded until one is needed.
    if any(pack.capabilities or pack.circuits for pack in packs[1:]):
        grid.check_steps()
    return grid


def _capabilities(grid: Grid) -> Mapping[str, Capability]:
    from gridstation.packs.steps import capabilities_of
    from gridstation.steps.capabilities import StepServices
    from gridstation.steps.discovery.prior_work import PriorWork
    from gridstation.steps.pulls.steps import PullRequests

    prior_work, pulls = PriorWork(grid.projects, grid.station.stores), PullRequests(grid.station.ledger)
    return capabilities_of(grid.packs, StepServices(grid.projects, grid.agents, grid.briefs, prior_work, pulls))


def _substation(
    home: Home, config: Config, project: Project, circuits: Mapping[str, StepGraph], resolver: Resolver | None
) -> SubstationParts:
    prefix = project.config.prefix or project.name
    circuits = {name: fitted_to([project.config], circuit) for name, circuit in circuits.items()}
    configured = partial(resolve_circuit, circuits, project.config.circuit or config.station.circuit)
    return SubstationParts(
        name=project.name,
        prefix=prefix,
        store=_store(home, project, prefix),
        order_for=partial(order_for, project.config.validation_plan),
        circuit_for=partial(ask_resolver, resolver, circuits) if resolver else configured,
        save_and_clean_up=partial(_save_and_clean_up, project),
        earlier_defaults=cache(partial(earlier_defaults, home, project.name, project.config.validation_plan)),
    )


def _save_and_clean_up(project: Project, session: Session, folder: Path) -> str:
    from gridstation.steps.clean_up import save_and_clean_up

    return save_and_clean_up(project, session, folder)


def _store(home: Home, project: Project, prefix: str) -> WorkStore:
    folder, config = home.state / "stores", project.config
    if config.store == "embedded":
        return EmbeddedStore(folder / f"{project.name}.db", prefix, home.backups)
    from gridstation.beads.bd import BdStore
    from gridstation.beads.bd_program import Bd

    bd = Bd(project.repository.root, config.store_timeout.seconds)
    return BdStore(bd, folder / f"{project.name}.written", config.store_poll.seconds)


def _repositories(home: Home, config: Config) -> list[Repository]:
    """A sibling that is on the roster has the base and the remote that are set there."""
    repositories = [Repository(_root(home, one.root), one.base, one.remote) for one in config.substations.values()]
    by_root = {repository.root: repository for repository in repositories}
    for repository, one in zip(repositories, config.substations.values(), strict=True):
        for way in map(posixpath.normpath, one.siblings):
            root = (repository.root / way).resolve()
            repository.siblings[way] = by_root.setdefault(root, Repository(root))
    return repositories


def _root(home: Home, root: str) -> Path:
    return (home.path / (Path.home() / root[2:] if root.startswith("~/") else root)).resolve()


def _check_names(config: Config, circuits: Mapping[str, StepGraph]) -> None:
    chosen = {f"substations.{name}.circuit": one.circuit for name, one in config.substations.items()}
    for setting, name in {"station.circuit": config.station.circuit, **chosen}.items():
        if name and name != AUTO and name not in circuits:
            raise ConfigError(setting, f'cannot be "{name}"', nearest(name, [*circuits, AUTO]))
    known = {*TIER_OF_ROLE, *(lane for circuit in circuits.values() for lane in lanes_of(circuit))}
    for key in config.agents.use.keys() - known:
        raise ConfigError(f"agents.use.{key}", "is neither a role nor a lane", nearest(key, known))
