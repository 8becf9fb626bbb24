"""One name has one owner. No pack replaces or shadows a part of another."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

import click

from gridstation.base.errors import GridError
from gridstation.extension.pack import Pack

T = TypeVar("T")


class Owned(NamedTuple, Generic[T]):
    pack: str
    part: T


def by_name(kind: str, packs: Sequence[Pack], parts: Callable[[Pack], Iterable[tuple[str, T]]]) -> dict[str, Owned[T]]:
    found: dict[str, Owned[T]] = {}
    for pack in packs:
        for name, part in parts(pack):
            if name in found:
                problem = f"The {kind} {name} of the pack {pack.name} is already in the pack {found[name].pack}."
                raise GridError(problem, f"Rename it, or leave {pack.name} out.")
            found[name] = Owned(pack.name, part)
    return found


def commands_of(packs: Sequence[Pack]) -> dict[str, Owned[click.Command]]:
    return by_name("command", packs, lambda pack: ((str(one.name), one) for one in pack.commands))


def check_packs(packs: Sequence[Pack]) -> None:
    """The names that composing does not otherwise look at."""
    names = [pack.name for pack in packs]
    for name in (name for name in names if names.count(name) > 1):
        raise GridError(f"This station has more than one pack named {name}.", "Give it each pack once.")
    commands_of(packs)
