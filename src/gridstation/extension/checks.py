"""Refuses a wrong kind of argument where it is written, so that it does not surface in the middle of a bead."""

import re
from collections.abc import Mapping, Sequence
from types import UnionType

from gridstation.base.errors import GridError


class Misuse(GridError):
    """A mistake in a pack's code, which no second try mends."""


def check_kind(what: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise _refusal(what, value, wanted)


def check_list(what: str, value: object, kind: type | UnionType, kinds: str) -> None:
    """Text is a sequence too, and a type checker lets it pass for one of strings."""
    if isinstance(value, str) or not isinstance(value, Sequence) or not all(isinstance(one, kind) for one in value):
        raise _refusal(what, value, f"a list of {kinds}")


def check_name(kind: str, name: object) -> None:
    """A step's name with a dot is a path into a built-in circuit."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
        raise _refusal(f"The name of {kind}", name, "letters, digits, hyphens and underscores")


def check_texts(answer: object) -> None:
    for name, value in vars(answer).items():
        check_kind(f"The {name} of {type(answer).__name__}", value, str, "a string")


def check_settings(of: str, owner: object, settings: object) -> None:
    """A key that is also an argument would have two values."""
    check_kind(f"The settings {of}", settings, Mapping, "a dict")
    assert isinstance(settings, Mapping)
    for key in sorted(settings.keys() & vars(owner).keys()):
        raise Misuse(f"The settings {of} cannot hold {key}.", f"Give it as an argument: {key}=...")


def check_spelling(part: type, base: type) -> None:
    """Refuse a member whose name nearly is one of the base's optional ones, which would else be silently unused."""
    from difflib import get_close_matches

    own = {name for kind in part.__mro__ if not issubclass(base, kind) for name in vars(kind)}
    unused = [name for name in vars(base) if name not in own and not name.startswith("_")]
    for name in sorted(own - vars(base).keys()):
        meant = get_close_matches(name, unused, n=1, cutoff=0.75)
        if meant and not name.startswith("_"):
            raise Misuse(f'It has "{name}". Did you mean "{meant[0]}"? If not, start the name with an underscore.')


def _refusal(what: str, value: object, wanted: str) -> Misuse:
    return Misuse(f"{what} cannot be {value!r:.100}.", f"Give {wanted}.")
