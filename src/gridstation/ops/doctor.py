"""`grid doctor`: checks everything that an unattended run depends on. It calls no model and changes nothing."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Literal

from msgspec import Struct

from gridstation.agents.environments import AgentEnvironment
from gridstation.agents.prices import price_for
from gridstation.base.errors import GridError
from gridstation.base.text import counted, listed
from gridstation.beads.bd import BdStore
from gridstation.beads.bd_program import FOLDER
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.graph import cycles
from gridstation.engine.station import SubstationParts
from gridstation.git.git import Git
from gridstation.git.repository import STAND_IN_IDENTITY
from gridstation.ops import storage_checks
from gridstation.ops.circuits import unread_overrides
from gridstation.ops.doctor_notify import check_notify
from gridstation.ops.remotes import remote_warning
from gridstation.packs.grid import Grid
from gridstation.runtime.local import inherited_variables
from gridstation.runtime.programs import find_program
from gridstation.skills.writer import check_templates
from gridstation.steps.compute.placement import ANY, is_elsewhere
from gridstation.steps.project import Project
from gridstation.workers.providers import check_workers
from gridstation.workers.tickets import queue_for

OLDEST_GIT = (2, 30)
REMOTE_SECONDS = 30


class DoctorCheck(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


CheckResult = str | GridError
"""Text for a pass and an error for a warning. A failure is raised."""


def doctor(grid: Grid) -> list[DoctorCheck]:
    return [_run(name, check) for name, check in _checks(grid)]


def _checks(grid: Grid) -> Iterator[tuple[str, Callable[[], CheckResult]]]:
    """Yield the name and the function of each check that applies to this station."""
    yield "git", partial(_git, grid)
    if len(grid.packs) > 1:
        yield "packs", partial(_packs, grid)
    for environment in grid.agents.in_use:
        yield f"agent {environment.name}", partial(_agent, grid, environment)
    yield "prompts", partial(_prompts, grid)
    yield "assets", partial(_assets, grid)
    yield "sandbox", partial(_sandbox, grid)
    if grid.config.compute.temporal:
        yield "temporal", partial(_temporal, grid)
    if grid.config.station.notify:
        yield "notify", partial(check_notify, grid.config.station.notify)
    yield "ledger", partial(_ledger, grid)
    yield "backups", partial(storage_checks.check_backups, grid.station)
    yield "disk", partial(storage_checks.check_disks, grid.station)
    if not grid.projects:
        yield "roster", lambda: grid.station.substation(None).name
    for name, project in grid.projects.items():
        yield f"{name} repository", partial(_repository, project)
        if _signs(project):
            yield f"{name} signing", partial(_signing, project)
        yield f"{name} store", partial(_store, grid.station.substations[name], project)
        yield f"{name} plan", partial(_plan, project)
        yield f"{name} delivery", partial(_delivery, project)
        if _uses_forge(project):
            yield f"{name} forge", partial(_forge, project)


def _run(name: str, check: Callable[[], CheckResult]) -> DoctorCheck:
    try:
        verdict = check()
    except GridError as error:
        return DoctorCheck(name, "failed", error.problem, error.remedy or "Mend that, then run grid doctor again.")
    if isinstance(verdict, str):
        return DoctorCheck(name, "ok", verdict)
    return DoctorCheck(name, "warning", verdict.problem, verdict.remedy)


def _packs(grid: Grid) -> CheckResult:
    grid.check_parts()
    return f"All that is used of these loads: {listed([pack.name for pack in grid.packs[1:]])}."


def _git(grid: Grid) -> CheckResult:
    remedy = "Install git {}.{} or newer.".format(*OLDEST_GIT)
    if not find_program("git"):
        raise GridError("git is not installed.", remedy)
    version = Git(grid.station.home.path)("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise GridError(f"{version} is too old.", remedy)
    return f"{version}."


def _agent(grid: Grid, environment: AgentEnvironment) -> CheckResult:
    try:
        environment.check_installed()
    except GridError as error:
        if not grid.sends_agents:
            raise
        return GridError(f"{error.problem} Only the steps that go to a worker can use it.", error.remedy)
    env = inherited_variables(grid.sandbox.inherited(environment.harness)) | dict(environment.env)
    models = list(dict.fromkeys(environment.models.values()))
    if warning := environment.harness.check_login(environment.command, env, models):
        return warning
    prices = grid.config.agents.prices
    unpriced = [] if environment.harness.states_cost else [model for model in models if not price_for(model, prices)]
    if unpriced:
        problem = (
            f"{environment.name} reports no cost and {listed(unpriced)} has no price, so only day_calls bounds it."
        )
        table = f'[agents.prices."{unpriced[0]}"]'
        return GridError(problem, f"Give `input` and `output`, in dollars for a million tokens, under {table}.")
    return f"{environment.command[0]} is installed{' and has a login' if environment.harness.command else ''}."


def _temporal(grid: Grid) -> CheckResult:
    config, home = grid.config.compute, grid.station.home.path
    check_workers(config, home, grid.projects.values())
    from gridstation.workers.temporal_client import TemporalClient

    server = TemporalClient(config, home)
    kinds = ["plan", "command", *(f"agent:{name}" for name in grid.agents.environments)]
    for name, label in product(grid.projects, dict.fromkeys([*filter(is_elsewhere, config.steps.values()), ANY])):
        if not any(server.is_served(queue_for(name, label, kind)) for kind in kinds):
            problem = f"It answers, and no worker for {name} has the label {label}."
            return GridError(problem, f"See how to start one, in a clone of {name}, with: grid worker --help")
    return f"{config.temporal} answers, and each label has a worker."


def _prompts(grid: Grid) -> CheckResult:
    grid.briefs.check()
    return next(iter(unread_overrides(grid).values()), "They compile.")


def _assets(grid: Grid) -> CheckResult:
    check_templates(grid.assets)
    return f"All {len(grid.assets.assets)} can be installed."


def _sandbox(grid: Grid) -> CheckResult:
    if warning := grid.sandbox.check():
        return warning
    return "Off, as grid.toml says." if grid.sandbox.missing else "bubblewrap works."


def _ledger(grid: Grid) -> CheckResult:
    station = grid.station
    live = station.ledger.live_sessions()
    for folder in (station.home.state, station.work_folder):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not os.access(existing, os.W_OK):
            raise GridError(f"{existing} is not writable.", "Correct its permissions.")
    embedded = {path.stem: path for path in station.home.state.glob("stores/*.db")}
    for name, config in grid.config.substations.items():
        if config.store != "bd" or name not in embedded:
            continue
        still_open = [
            bead.id for bead in EmbeddedStore(embedded[name], name).snapshot().beads.values() if not bead.closed
        ]
        if not_in_bd := sorted(set(still_open) - {record["id"] for record in station.stores[name].records(still_open)}):
            return GridError(
                f"{name} uses bd, and its embedded store still holds {listed(not_in_bd)}.",
                'To move them, run grid bead export with store = "embedded", then grid bead import with "bd".',
            )
    unlisted = sorted(embedded.keys() - station.substations.keys())
    if unlisted:
        return GridError(
            f"There is a backlog for {unlisted[0]}, which grid.toml does not list.", f"Add [substations.{unlisted[0]}]."
        )
    return f"{counted(len(live), 'live session')}."


def _repository(project: Project) -> CheckResult:
    repository = project.repository
    repository.check()
    if repository.author.items() & STAND_IN_IDENTITY.items():
        problem = "Git has no user.name or user.email here, so commits will be by gridstation."
        return GridError(problem, "Set them with: git config --global user.name ... (and user.email)")
    if missing := [pattern for pattern in project.config.copy if not any(repository.root.glob(pattern))]:
        return GridError(f"`copy` names {missing[0]}, which is not there.", "Create it, or correct grid.toml.")
    return f"{repository.root}, with the base {repository.base_label}."


def _signs(project: Project) -> bool:
    try:
        return project.repository.signs
    except GridError:
        return False  # The repository's own row says why.


def _signing(project: Project) -> CheckResult:
    if trouble := project.repository.signing_problem():
        raise GridError(
            f"Git's config asks for signed commits, and signing failed: {trouble}.",
            "Unlock the key, so that git signs without a terminal. Or turn it off: git config commit.gpgSign false",
        )
    return "Git signed a trial commit."


def _store(substation: SubstationParts, project: Project) -> CheckResult:
    store = substation.store
    setting = f"under [substations.{substation.name}] in grid.toml"
    snapshot = store.snapshot()
    if found := cycles(snapshot, snapshot.beads):
        problem = f"These beads depend on each other in a cycle: {listed(found[0], 8)}."
        return GridError(problem, "Break it with: grid bead dep remove ID BLOCKER")
    if not isinstance(store, BdStore):
        if not snapshot.beads and (project.repository.root / FOLDER).is_dir():
            remedy = f'Set store = "bd" {setting}, or copy it with: grid bead import {FOLDER}/issues.jsonl'
            return GridError(f"It is empty, and the repository has a backlog in {FOLDER}.", remedy)
        return f"{counted(len(snapshot.beads), 'bead')}."
    prefix = store.prefix()
    if prefix not in ("", substation.prefix):
        problem = f'bd starts its ids with "{prefix}", and the station expects "{substation.prefix}".'
        return GridError(problem, f'Set prefix = "{prefix}" {setting}.')
    return f"bd answers, with {counted(len(snapshot.beads), 'bead')}."


def _plan(project: Project) -> CheckResult:
    if unproven := project.unproven_warning():
        return unproven
    if project.config.validation_plan.strip():
        return f"The default is: {project.config.validation_plan}"
    return GridError("There is no default, so each bead needs its own --plan.", "Set validation_plan in grid.toml.")


def _uses_forge(project: Project) -> bool:
    with suppress(GridError):  # The check of the packs says why its delivery cannot be loaded.
        return project.delivery.uses_forge
    return False


def _forge(project: Project) -> CheckResult:
    repository = project.repository
    verdict = project.forge().check()
    if repository.fork:
        repository.remote_tip("grid/doctor")  # It raises if git cannot reach the fork.
    return verdict


def _delivery(project: Project) -> CheckResult:
    repository = project.repository
    summary = f"{project.config.delivery}, to {repository.base_label}."
    if not (remote := repository.remote):
        return remote_warning(repository) or summary
    listing = repository.git.attempt("ls-remote", remote, f"refs/heads/{repository.base}", timeout=REMOTE_SECONDS)
    if listing.code:
        raise GridError(
            f"{remote} cannot be reached: {listing.complaint}.", f"Make this work without a prompt: git fetch {remote}"
        )
    push = f"git push {remote} {repository.base}"
    if not listing.text:
        raise repository.renamed_default() or GridError(
            f"{remote} has no branch {repository.base}.", f"Push it with: {push}"
        )
    local = repository.resolve(f"refs/heads/{repository.base}")
    tracked = repository.resolve(repository.base_ref)
    if local and tracked and not repository.is_ancestor(local, tracked):
        problem = (
            f"Your {repository.base} has commits that {remote} lacks, and beads start from {repository.base_label}."
        )
        return GridError(problem, f"Push them with: {push}")
    return remote_warning(repository) or summary
