"""The parts that a station's packs offer, by kind and name. The built-in parts come the same way, as the first pack.

A pack may name a part as "module:attribute". That module is imported when the part is first used, and never to list it.
One name has one owner, so no pack replaces or shadows a part of another.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from importlib import import_module
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import click

from gridstation.base.errors import GridError
from gridstation.base.lazy import LazyTable
from gridstation.extension.pack import Pack
from gridstation.packs.installed import what_broke

T = TypeVar("T")
BUILT_IN_PACK = "gridstation"


class Owned(NamedTuple, Generic[T]):
    pack: str
    part: T


def by_name(kind: str, packs: Sequence[Pack], parts: Callable[[Pack], Iterable[tuple[str, T]]]) -> dict[str, Owned[T]]:
    """Gather one kind of part from all the packs, and refuse a name that two of them use."""
    found: dict[str, Owned[T]] = {}
    for pack in packs:
        for name, part in parts(pack):
            if name in found:
                raise taken(kind, name, pack.name, found[name].pack)
            found[name] = Owned(pack.name, part)
    return found


def table_of(
    kind: str, packs: Sequence[Pack], parts: Callable[[Pack], Mapping[str, object]], make: Callable[[str, Any], T]
) -> Mapping[str, T]:
    """Return one kind of part by name. On first use each is imported, and `make` adapts it for the station."""
    offered = by_name(kind, packs, lambda pack: parts(pack).items())

    def load(name: str) -> T:
        pack, part = offered[name]
        try:
            return make(name, _imported(part) if isinstance(part, str) else part)
        except (Exception, SystemExit) as error:
            problem = f"The {kind} {name} of the pack {pack} cannot be used: {what_broke(error)}"
            raise GridError(problem, "Mend or upgrade that pack, or leave it out.") from error

    return LazyTable(offered, load)


def commands_of(packs: Sequence[Pack], built_in: Collection[str]) -> dict[str, Owned[click.Command]]:
    """Return the packs' own verbs. None may have one of the `built_in` names."""
    commands = by_name("command", packs, lambda pack: ((str(command.name), command) for command in pack.commands))
    for name, (pack, _) in commands.items():
        if name in built_in:
            raise taken("command", name, pack, BUILT_IN_PACK)
    return commands


def check_packs(packs: Sequence[Pack]) -> None:
    """Refuse two packs with one name."""
    names = [pack.name for pack in packs]
    for name in names:
        if names.count(name) > 1:
            raise GridError(f"This station has more than one pack named {name}.", "Give it each pack once.")


def _imported(reference: str) -> object:
    module, _, attribute = reference.partition(":")
    return attrgetter(attribute)(import_module(module))


def taken(kind: str, name: str, pack: str, owner: str) -> GridError:
    problem = f"The {kind} {name} of the pack {pack} is already in the pack {owner}."
    return GridError(problem, f"Rename it, or leave {pack} out.")
