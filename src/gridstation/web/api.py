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
from gridstation.web.request_view import RequestView

Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Note = Annotated[str, Meta(max_length=20_000)]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The fields of a query or a body."""


class OneBead(Arguments, frozen=True):
    id: Name


class Period(Arguments, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3660)] | None = None


class Approve(OneBead, frozen=True):
    revision: Name


class Rework(OneBead, frozen=True):
    note: Note

    def __post_init__(self) -> None:
        if not self.note.strip():
            raise ValueError("`note` is blank")


class AnswerQuestion(OneBead, frozen=True):
    text: Note

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("`text` is blank")


class Resolve(Arguments, frozen=True):
    gate: Name
    grades: dict[Name, Name] = {}
    rationale: Note = ""

    def __post_init__(self) -> None:
        if self.grades and not self.rationale.strip():
            raise ValueError("`grades` need a `rationale`")


class OrderRevision(Struct, frozen=True):
    revision: str
    order: Order


def _order(request_view: RequestView, asked: OneBead) -> OrderRevision:
    substation, bead = request_view.station.locate(asked.id)
    order = substation.order_for(bead)
    return OrderRevision(order.revision(), order)


def _approve(grid: Grid, asked: Approve) -> Approvals:
    return approve(grid, [asked.id], _actor(grid), seen=[asked.revision])


def _resolve(grid: Grid, asked: Resolve) -> list[Gate]:
    grades = [f"{lane}={grade}" for lane, grade in asked.grades.items()]
    return decide.resolve(grid.station, [asked.gate], None, grades, asked.rationale, _actor(grid))


def _retry(verb: Literal["rework", "rearm", "resume"], grid: Grid, asked: OneBead) -> RoundReport:
    decide.retry(grid.station, asked.id, verb, _actor(grid), asked.note if isinstance(asked, Rework) else "")
    return round_report(grid, asked.id)


def _answer(grid: Grid, asked: AnswerQuestion) -> RoundReport:
    return round_report(grid, decide.answer(grid.station, asked.id, asked.text, _actor(grid)))


def _pause(grid: Grid, asked: OneBead) -> RoundReport:
    decide.pause(grid.station, asked.id, _actor(grid))
    return round_report(grid, asked.id)


def _actor(grid: Grid) -> str:
    return person_at(grid.station.home.path)


REPORTS: dict[str, tuple[type[Arguments], Callable[[RequestView, Any], object]]] = {
    "status": (Arguments, lambda request_view, _: status(request_view.station)),
    "board": (Arguments, lambda request_view, _: board(request_view.station, everything=False)),
    "gates": (Arguments, lambda request_view, _: request_view.station.ledger.open_gates()),
    "cost": (Period, lambda request_view, asked: cost_report(request_view.station, asked.days)),
    "round": (OneBead, lambda request_view, asked: round_report(request_view.grid, asked.id)),
    "order": (OneBead, _order),
}
ACTIONS: dict[str, tuple[type[Arguments], Callable[[Grid, Any], object]]] = {
    "approve": (Approve, _approve),
    "resolve": (Resolve, _resolve),
    "answer": (AnswerQuestion, _answer),
    "rework": (Rework, partial(_retry, "rework")),
    "rearm": (OneBead, partial(_retry, "rearm")),
    "pause": (OneBead, _pause),
    "resume": (OneBead, partial(_retry, "resume")),
}
