"""One name has one owner. No pack replaces or shadows a part of another."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import click

from gridstation.base.errors import GridError
from gridstation.extension.pack import Pack

T = TypeVar("T")
BUILT_IN_PACK = "gridstation"


class Owned(NamedTuple, Generic[T]):
    pack: str
    part: T


def by_name(kind: str, packs: Sequence[Pack], parts: Callable[[Pack], Iterable[tuple[str, T]]]) -> dict[str, Owned[T]]:
    found: dict[str, Owned[T]] = {}
    for pack in packs:
        for name, part in parts(pack):
            if name in found:
                raise _taken(kind, name, pack.name, found[name].pack)
            found[name] = Owned(pack.name, part)
    return found


def commands_of(packs: Sequence[Pack], built_in: Collection[str]) -> dict[str, Owned[click.Command]]:
    """Return the packs' own verbs. None may have one of the `built_in` names."""
    commands = by_name("command", packs, lambda pack: ((str(one.name), one) for one in pack.commands))
    for name, (pack, _) in commands.items():
        if name in built_in:
            raise _taken("command", name, pack, BUILT_IN_PACK)
    return commands


def check_packs(packs: Sequence[Pack]) -> None:
    """The names that composing does not otherwise look at."""
    names = [pack.name for pack in packs]
    for name in (name for name in names if names.count(name) > 1):
        raise GridError(f"This station has more than one pack named {name}.", "Give it each pack once.")


def _taken(kind: str, name: str, pack: str, owner: str) -> GridError:
    problem = f"The {kind} {name} of the pack {pack} is already in the pack {owner}."
    return GridError(problem, f"Rename it, or leave {pack} out.")
