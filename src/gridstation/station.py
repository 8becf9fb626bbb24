"""A station as a Python value: composed in code or read from grid.toml, and readable with nothing running.

`grid --help` imports this for a pack's verbs, so what composes a station is imported only when one is made.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import click

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import printable
from gridstation.cli.options import BoundStation, current_grid, home_option, is_in_code, loader
from gridstation.cli.verbs import Verbs, bound_verb
from gridstation.extension.checks import check_kind, check_list, check_settings
from gridstation.extension.delivery import Delivery
from gridstation.extension.pack import Circuit, Pack
from gridstation.extension.work import Bead

if TYPE_CHECKING:
    from gridstation.packs.grid import Grid

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Substation:
    """One repository: `[substations.NAME]` of grid.toml. `settings` holds its other keys.

    `delivery` and `circuit` are each a name, or the part itself, which then needs no pack. `circuit` may also be a
    function that names the circuit of a bead. That is asked often, so it must be quick and pure.
    """

    name: str
    root: str | Path
    base: str | None = None
    remote: str | None = None
    delivery: str | Delivery = "branch"
    circuit: str | Circuit | Callable[[Bead], str] | None = None
    settings: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        of = f"of the substation {self.name}"
        if not callable(self.circuit):
            check_kind(
                f"The circuit {of}", self.circuit, str | Circuit | None, "a Circuit, its name, or a function to one"
            )
        check_kind(f"The delivery {of}", self.delivery, str | Delivery, "a Delivery, or its name")
        check_settings(of, self, self.settings)


@dataclass(frozen=True, kw_only=True)
class SourceControl:
    """Where one bead's change is made and where it goes, with all that was left to detection filled in."""

    substation: str
    root: Path
    base: str
    remote: str | None
    delivery: str
    branch: str


class Station:
    """Composing one checks every name and setting. It starts no process and writes nothing.

    `settings` holds the tables of grid.toml, but for `substations`. `command` is how people start the program that
    mounts `commands()`, which skills and `prime` then name.
    """

    def __init__(
        self,
        *,
        home: str | Path,
        substations: Sequence[Substation],
        packs: Sequence[Pack] = (),
        settings: Mapping[str, object] | None = None,
        command: str = "grid",
    ) -> None:
        from gridstation.base.home import home_at
        from gridstation.compose import compose_from

        check_list("The substations of a station", substations, Substation, "Substation values")
        check_list("The packs of a station", packs, Pack, "Pack values")
        check_kind("The settings of a station", settings, Mapping | None, "a dict of the tables of grid.toml")
        check_kind("The command of a station", command, str, "one string")
        if not command.strip():
            raise GridError("A station's command cannot be blank.", "Give what people type to start its program.")
        if not (folder := Path(home).expanduser().resolve()).is_dir():
            raise GridError(f"The grid home {folder} is not a folder.", "Create it, or correct the station's home.")
        resolvers = {one.name: one.circuit for one in substations if callable(one.circuit)}
        tables = _tables(settings or {}, substations)
        packs = (*packs, *_pack_of_parts(substations, packs))
        load = partial(compose_from, home_at(folder), tables, packs=packs, resolvers=resolvers, command=command)
        self._bound = BoundStation(load(), load, in_code=True)

    @classmethod
    def load(cls, *, home: str | Path | None = None) -> "Station":
        """The station that a grid.toml describes. The home is `home`, else GRID_HOME, else found upward."""
        from gridstation.base.home import find_home
        from gridstation.compose import load

        named = home or os.environ.get("GRID_HOME")
        anew = partial(load, find_home(Path(named).expanduser() if named else None))
        return cls._of(BoundStation(anew(), anew, in_code=False))

    @classmethod
    def _of(cls, bound: BoundStation) -> "Station":
        station = cls.__new__(cls)
        station._bound = bound
        return station

    @property
    def _grid(self) -> "Grid":
        return self._bound.grid

    @property
    def home(self) -> Path:
        return self._grid.station.home.path

    @property
    def roster(self) -> Mapping[str, Path]:
        """The root of each substation, by name."""
        return {name: project.repository.root for name, project in self._grid.projects.items()}

    @property
    def capabilities(self) -> Mapping[str, str]:
        """What the steps of its circuits can do, each with the name of its pack."""
        return {name: pack.name for pack in self._grid.packs for name in pack.capabilities}

    def source_control_of(self, bead_id: str, /) -> SourceControl:
        """That of the substation whose store has the bead."""
        from gridstation.git.worktree import Worktree

        substation, bead = self._grid.station.locate(bead_id)
        project = self._grid.projects[substation.name]
        return SourceControl(
            substation=project.name,
            root=project.repository.root,
            base=project.repository.base,
            remote=project.repository.remote,
            delivery=project.config.delivery,
            branch=Worktree(project.repository, self._grid.station.work_folder, bead.id).branch,
        )

    def command(self, name: str, /) -> click.Command:
        """Return one verb, working on this station, for a program that chooses which verbs it has."""
        verbs = self.commands()
        context = click.Context(verbs)
        command = verbs.get_command(context, name)
        if command is None:
            raise GridError(f'This station has no verb "{name}".', nearest(name, verbs.list_commands(context)))
        return bound_verb(command, self._bound)

    def commands(self) -> click.Group:
        """Every verb, working on this station. Call it as a program, or add it to a group of your own."""
        last_word = self._grid.assets.variables["grid"].split()[-1]
        return Verbs(Path(last_word.strip("'\"")).name, station=self._bound)


def pass_station(function: Callable[Concatenate[Station, P], R], /) -> Callable[P, R]:
    """Gives a Click command the station as its first argument, and the `--home` option that every verb has."""

    @wraps(function)
    def with_station(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            grid = current_grid()
            station = Station._of(BoundStation(grid, partial(loader(), grid.station.home), is_in_code()))
            return function(station, *arguments, **options)
        except GridError as error:
            # The command may be in a group that is not ours, and knows nothing of this error.
            click.echo(printable(str(error)), err=True)
            raise click.exceptions.Exit(1) from error

    return home_option(with_station)


def _tables(settings: Mapping[str, object], substations: Sequence[Substation]) -> dict[str, Any]:
    if "substations" in settings:
        raise GridError("A station's settings cannot hold substations.", "Give each as a Substation.")
    tables: dict[str, object] = {}
    for one in substations:
        if one.name in tables:
            raise GridError(f"Two substations are named {one.name}.", "Rename one.")
        keys: dict[str, object] = {"root": one.root, "base": one.base, "remote": one.remote}
        keys["delivery"] = _delivery_name(one)
        if not callable(one.circuit):
            keys["circuit"] = one.circuit.name if isinstance(one.circuit, Circuit) else one.circuit
        tables[one.name] = {key: value for key, value in keys.items() if value is not None} | dict(one.settings)
    return {**settings, "substations": tables}


def _delivery_name(substation: Substation) -> str:
    """Return the name of its delivery. One that is given as a value is named after the substation."""
    if isinstance(substation.delivery, str):
        return substation.delivery
    return f"{substation.name.replace('.', '-')}-delivery"


def _pack_of_parts(substations: Sequence[Substation], packs: Sequence[Pack]) -> list[Pack]:
    """Return a pack of the parts that the substations were given as values, if there are any."""
    circuits: list[Circuit] = []
    deliveries: dict[str, Delivery] = {}
    in_packs = [circuit for pack in packs for circuit in pack.circuits]
    for substation in substations:
        if isinstance(substation.circuit, Circuit) and substation.circuit not in (*in_packs, *circuits):
            circuits.append(substation.circuit)
        if isinstance(substation.delivery, Delivery):
            deliveries[_delivery_name(substation)] = substation.delivery
    return [Pack(name="substations", circuits=circuits, deliveries=deliveries)] if circuits or deliveries else []
