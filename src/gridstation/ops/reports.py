"""The served operations that report on the station and its beads."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gridstation.engine.records import Gate
from gridstation.engine.session import Order
from gridstation.ops import board as boards
from gridstation.ops.calls import Arguments, Caller, OneBead
from gridstation.ops.operations import is_inside_a_job

if TYPE_CHECKING:
    from gridstation.ops.rounds import RoundReport


class BoardOptions(Arguments, frozen=True):
    """The command line's arguments of `board`."""

    everything: bool


class OrderRevision(Struct, frozen=True):
    revision: str
    order: Order


def status(caller: Caller, _: Arguments) -> boards.StationStatus:
    current = boards.status(caller.grid.station)
    # Whoever has these addresses can decide in a person's name.
    is_agent = caller.is_agent or is_inside_a_job()
    return replace(current, dashboard_url=None, vm_service_uri=None) if is_agent else current


def board(caller: Caller, arguments: Arguments | BoardOptions) -> boards.Board:
    everything = isinstance(arguments, BoardOptions) and arguments.everything
    return boards.board(caller.grid.station, everything=everything)


def gates(caller: Caller, _: Arguments) -> list[Gate]:
    return caller.grid.station.ledger.open_gates()


def bead_round(caller: Caller, arguments: OneBead) -> "RoundReport":
    from gridstation.ops.rounds import round_report  # Here, so that `grid status` does not load it.

    return round_report(caller.grid, arguments.id)


def order(caller: Caller, arguments: OneBead) -> OrderRevision:
    substation, bead = caller.grid.station.locate(arguments.id)
    current = substation.order_for(bead)
    return OrderRevision(current.revision(), current)
