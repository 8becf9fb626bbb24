"""What the function of a served operation is given: who calls it, and with what arguments."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta, Struct

from gridstation.packs.grid import Grid

if TYPE_CHECKING:
    from gridstation.engine.workgraph import WorkGraph

Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Note = Annotated[str, Meta(max_length=20_000)]


class Caller(NamedTuple):
    """The station that an operation works on, and who asks."""

    grid: Grid
    given_name: str | None = None
    graph: "WorkGraph | None" = None
    """The running station's graph. Only the exploration host gives it."""
    is_agent: bool = False
    """Whether a model asks, which must not learn how to decide in a person's name."""

    def actor(self) -> str:
        """Return the name under which a decision is recorded: the given one, or else git's `user.name`."""
        from gridstation.git.person import person_at

        return self.given_name or person_at(self.grid.station.home.path)


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of an operation.

    Rules go in `__post_init__`, where they hold on every surface. The bounds in a field's `Meta` limit what a client
    may send, and do not apply to the command line. A verb with options that clients do not get has a second class,
    which the operation's function also takes.
    """


class InvalidArguments(ValueError):
    """A broken rule of some `Arguments`. A field is named in backticks, and the command line shows its option."""


class OneBead(Arguments, frozen=True):
    id: Name
