"""Version 1 of the JSON API. Each route calls the function of a verb, and answers what its `--json` prints."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gridstation.engine.records import Gate
from gridstation.engine.session import Order
from gridstation.git.person import person_at
from gridstation.ops import decide
from gridstation.ops.board import board, status
from gridstation.ops.cost import cost_report
from gridstation.ops.filing.approve import Approvals, approve
from gridstation.ops.rounds import RoundReport, round_report
from gridstation.packs.grid import Grid
from gridstation.web.sight import Sight

Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Note = Annotated[str, Meta(max_length=20_000)]


class Asked(Struct, frozen=True, forbid_unknown_fields=True):
    """The fields of a query or a body."""


class OneBead(Asked, frozen=True):
    id: Name


class Period(Asked, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3660)] | None = None


class Approve(OneBead, frozen=True):
    revision: Name


class Rework(OneBead, frozen=True):
    note: Note

    def __post_init__(self) -> None:
        if not self.note.strip():
            raise ValueError("`note` is blank")


class Answer(OneBead, frozen=True):
    text: Note

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("`text` is blank")


class Resolve(Asked, frozen=True):
    gate: Name
    grades: dict[Name, Name] = {}
    rationale: Note = ""

    def __post_init__(self) -> None:
        if self.grades and not self.rationale.strip():
            raise ValueError("`grades` need a `rationale`")


class Proposal(Struct, frozen=True):
    revision: str
    order: Order


def _order(sight: Sight, asked: OneBead) -> Proposal:
    substation, bead = sight.station.locate(asked.id)
    order = substation.order_for(bead)
    return Proposal(order.revision(), order)


def _approve(grid: Grid, asked: Approve) -> Approvals:
    return approve(grid, [asked.id], _actor(grid), seen=[asked.revision])


def _resolve(grid: Grid, asked: Resolve) -> list[Gate]:
    grades = [f"{lane}={grade}" for lane, grade in asked.grades.items()]
    return decide.resolve(grid.station, [asked.gate], None, grades, asked.rationale, _actor(grid))


def _retry(verb: Literal["rework", "rearm", "resume"], grid: Grid, asked: OneBead) -> RoundReport:
    decide.retry(grid.station, asked.id, verb, _actor(grid), asked.note if isinstance(asked, Rework) else "")
    return round_report(grid, asked.id)


def _answer(grid: Grid, asked: Answer) -> RoundReport:
    return round_report(grid, decide.answer(grid.station, asked.id, asked.text, _actor(grid)))


def _pause(grid: Grid, asked: OneBead) -> RoundReport:
    decide.pause(grid.station, asked.id, _actor(grid))
    return round_report(grid, asked.id)


def _actor(grid: Grid) -> str:
    return person_at(grid.station.home.path)


REPORTS: dict[str, tuple[type[Asked], Callable[[Sight, Any], object]]] = {
    "status": (Asked, lambda sight, _: status(sight.station)),
    "board": (Asked, lambda sight, _: board(sight.station, everything=False)),
    "gates": (Asked, lambda sight, _: sight.station.ledger.open_gates()),
    "cost": (Period, lambda sight, asked: cost_report(sight.station, asked.days)),
    "round": (OneBead, lambda sight, asked: round_report(sight.grid, asked.id)),
    "order": (OneBead, _order),
}
ACTIONS: dict[str, tuple[type[Asked], Callable[[Grid, Any], object]]] = {
    "approve": (Approve, _approve),
    "resolve": (Resolve, _resolve),
    "answer": (Answer, _answer),
    "rework": (Rework, partial(_retry, "rework")),
    "rearm": (OneBead, partial(_retry, "rearm")),
    "pause": (OneBead, _pause),
    "resume": (OneBead, partial(_retry, "resume")),
}
