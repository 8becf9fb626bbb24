"""grid init, grid doctor"""

import os
import sys
from pathlib import Path
from shlex import quote

import click
import msgspec

from gridstation.base.errors import GridError
from gridstation.base.home import Home, find_checkout, find_home
from gridstation.base.text import printable
from gridstation.built_in import BUILT_IN
from gridstation.cli.backlog import render_import
from gridstation.cli.check import run_check
from gridstation.cli.options import current_grid, named_home, option_value, report_options
from gridstation.cli.output import fields, indented, report, say, state, warn
from gridstation.compose import load
from gridstation.ops import detect
from gridstation.ops import doctor as doctors
from gridstation.ops.filing import importing
from gridstation.packs.parts import forges_of


@click.command()
@report_options
def init() -> None:
    """Write a grid.toml for this repository, with its base branch, store and test command."""
    start = named_home() or Path.cwd()
    checkout = find_checkout(start.resolve())
    home = find_home(checkout.top if checkout else start, start_one=True)
    found = detect.init(home, forges_of([BUILT_IN]))

    def render(_: object) -> None:
        say(f"Wrote {home.config_file}")
        render_detected(found)
        offer_import(home, found)

    report({"path": str(home.config_file), **msgspec.structs.asdict(found)}, render)
    try:
        for environment in load(home).agents.in_use:
            environment.check_installed()
    except GridError as error:
        warn(str(error))
    if not option_value("json"):
        _offer_check(home)


def _offer_check(home: Home) -> None:
    question = "Run setup and the plan on a clean checkout now? It calls no model."
    if _is_terminal() and click.confirm(question, default=True):
        if not run_check(load(home), None):
            say(f"Edit {home.config_file.name}, and try again with: grid check")
            return
    else:
        say("Prove setup and the plan, with no model: grid check")
    say('Check the rest with: grid doctor\nThen try: grid run "What you want changed"')


def _is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def render_detected(found: detect.Detected) -> None:
    store = f"{found.store}, not bd: {found.bd_trouble}" if found.bd_trouble else found.store
    fields(
        {
            "base": found.base,
            "remote": found.remote,
            "delivery": found.delivery,
            "forge": found.forge,
            "store": store,
            "plan": found.plan or "none found: set validation_plan",
            "setup": found.setup,
            "hooks": "on" if found.hooks else "",
            "siblings": ", ".join(found.siblings),
        }
    )
    for warning in found.warnings:
        warn(warning)


def offer_import(home: Home, found: detect.Detected) -> None:
    if not found.backlog:
        return
    shown = os.path.relpath(found.backlog)
    if _is_terminal() and click.confirm(f"Import {printable(shown)}?", default=True):
        station = load(home).station
        with importing.open_backlog(Path(found.backlog)) as backlog:
            render_import(importing.import_backlog(station, station.substation(found.name), backlog))
    else:
        say(f"Import its backlog with: grid bead import {quote(shown)} --substation {found.name}")


@click.command()
@report_options
def doctor() -> None:
    """Check git, agents and their logins, stores, sandbox and delivery. Exits 1 if a check fails."""
    try:
        checks = doctors.doctor(current_grid(start_one=True))
    except GridError as error:
        checks = [doctors.DoctorCheck("configuration", "failed", error.problem, error.remedy)]
    passed = all(check.status != "failed" for check in checks)

    def render(_: object) -> None:
        width = max(len(check.check) for check in checks) + 2
        for check in checks:
            say(
                msgspec.structs.replace(state(check.status), text=f"{check.status:<9}"),
                f"{check.check:<{width}}",
                check.detail,
            )
            indented(check.remedy, 9 + width, faint=True)

    report({"passed": passed, "checks": checks}, render)
    raise click.exceptions.Exit(0 if passed else 1)
