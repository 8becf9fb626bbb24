"""Options that many verbs share, and the station that they name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from gridstation.base.errors import GridError

if TYPE_CHECKING:
    from gridstation.base.home import Home
    from gridstation.packs.grid import Grid

Function = TypeVar("Function", bound=Callable[..., Any])


class BoundStation(NamedTuple):
    """The one station of a program that mounts the verbs."""

    grid: "Grid"
    load: "Callable[[], Grid]"
    in_code: bool
    """Whether it was composed in Python, and has no grid.toml."""


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        ctx.meta[f"grid.{parameter.name}"] = value


def _shared(*names: str, **settings: Any) -> Callable[[Function], Function]:
    return click.option(*names, expose_value=False, callback=_remember, **settings)


home_option = _shared("--home", metavar="FOLDER", help="The grid home. Default: GRID_HOME, else found upward.")
json_option = _shared("--json", is_flag=True, help="Print one JSON value.")


def report_options(function: Function) -> Function:
    """Add the options of a verb that finds its home and prints a result: `--home` and `--json`."""
    return home_option(json_option(function))


def action_options(function: Function) -> Function:
    """Add `report_options` and `--actor`, for a verb that changes something in a person's name."""
    return report_options(_shared("--actor", metavar="NAME", help="Who does this. Default: git's user.name.")(function))


def option_value(name: str) -> Any:
    """Return the value of a shared option, or None if it was not given."""
    return click.get_current_context().meta.get(f"grid.{name}")


def bound() -> BoundStation | None:
    """Return the station of the program that mounts the verbs, or None under `grid` itself."""
    station: BoundStation | None = option_value("bound")
    return station


def is_in_code() -> bool:
    station = bound()
    return station is not None and station.in_code


def named_home() -> Path | None:
    """Return the home that the program, `--home` or GRID_HOME names, if any does."""
    if bound():
        return current_home().path
    named = option_value("home") or os.environ.get("GRID_HOME")
    return Path(named) if named else None


def current_home(*, start_one: bool = False) -> "Home":
    from gridstation.base.home import find_home

    if not (station := bound()):
        return find_home(named_home(), start_one=start_one)
    home = station.grid.station.home
    if option_value("home") and Path(option_value("home")).resolve() != home.path:
        raise GridError(f"This program works only on the station at {home.path}.", "Leave out --home.")
    return home


def loader() -> "Callable[[Home], Grid]":
    """Return a function that composes the station anew. It works on any thread, and after the verb has returned."""
    from gridstation.compose import load

    station = bound()
    return (lambda _: station.load()) if station else load


def current_grid(*, start_one: bool = False) -> "Grid":
    """Compose the verb's station. With `start_one`, the home needs no grid.toml."""
    from gridstation.cli.warnings_and_backups import warn_and_back_up

    grid = loader()(current_home(start_one=start_one))
    warn_and_back_up(grid.station)
    return grid


def actor(grid: "Grid") -> str:
    from gridstation.ops.calls import Caller

    return Caller(grid, option_value("actor")).actor()
