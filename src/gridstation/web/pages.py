"""The pages. Each gathers its values from the verbs' own functions, and hands them to a template."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta
from heapq import nsmallest
from math import ceil
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from gridstation.base.errors import GridError
from gridstation.beads.ready import urgency
from gridstation.engine.bead_status import BeadState
from gridstation.engine.budget import spent_today
from gridstation.ops.board import BOARD_ORDER, BoardRow, by_state, entries_of, unreadable_stores
from gridstation.ops.cost import cost_report
from gridstation.ops.search_sources import sources_of
from gridstation.search.finding import SearchResult, search
from gridstation.web.bead_page import bead_page
from gridstation.web.graph_view import graph_view
from gridstation.web.now_page import MOST_CARDS, now_page
from gridstation.web.rendering import render
from gridstation.web.request_view import RequestView

ROWS_A_STATE = 12
ROWS_A_PAGE = 100
MOST_HITS = 50

Words = Annotated[str, Meta(max_length=1000)]
Number = Annotated[int, Meta(ge=1, le=1_000_000)]


class NoQuery(Struct, frozen=True):
    pass


class BoardQuery(Struct, frozen=True):
    q: Words = ""
    state: BeadState | None = None
    substation: Words = ""
    page: Number = 1


class BeadQuery(Struct, frozen=True):
    id: Words
    attempt: Number | None = None


class GraphQuery(Struct, frozen=True):
    id: Words | None = None


class SpendQuery(Struct, frozen=True):
    days: Annotated[int, Meta(ge=1, le=366)] = 14


class BoardPage(NamedTuple):
    counts: dict[BeadState, int]
    groups: dict[BeadState | None, list[BoardRow]]
    """The rows to show. Those of a search for any state are under None."""
    found: SearchResult | None = None
    page: int = 1
    pages: int = 1


def refusal(error: GridError, root: str) -> str:
    return render("refusal", error=error, root=root, home="", unreadable=[])


def _now(request_view: RequestView, asked: NoQuery) -> str:
    return _page("now", request_view, now=now_page(request_view), most=MOST_CARDS)


def _board(request_view: RequestView, asked: BoardQuery) -> str:
    substations = list(request_view.station.substations)
    names = [request_view.station.substation(asked.substation).name] if asked.substation else substations
    shelves = _search(request_view, names, asked) if asked.q.strip() else _shelves(request_view, names, asked)
    return _page("board", request_view, asked=asked, substations=substations, **shelves._asdict())


def _shelves(request_view: RequestView, names: list[str], asked: BoardQuery) -> BoardPage:
    beads = by_state(request_view.snapshot, names)
    counts = {state: len(its) for state, its in beads.items()}
    size, pages = (ROWS_A_PAGE, ceil(counts.get(asked.state, 1) / ROWS_A_PAGE)) if asked.state else (ROWS_A_STATE, 1)
    # The page that was asked for may have emptied since.
    page = min(asked.page, pages)
    groups: dict[BeadState | None, list[BoardRow]] = {}
    for state, its in beads.items():
        if asked.state in (None, state):
            shown = nsmallest(page * size, its, key=lambda pair: urgency(pair[1]))[(page - 1) * size :]
            groups[state] = entries_of(request_view.snapshot, ((name, bead.id) for name, bead in shown))
    return BoardPage(counts, groups, page=page, pages=pages)


def _search(request_view: RequestView, names: list[str], asked: BoardQuery) -> BoardPage:
    found = search(sources_of(request_view.grid, names), asked.q, limit=MOST_HITS)
    entries = [entry for entry in request_view.board_rows(hit.id for hit in found.hits) if entry.substation in names]
    counts = Counter(entry.state for entry in entries)
    shown = [entry for entry in entries if asked.state in (None, entry.state)]
    ordered = {state: counts[state] for state in BOARD_ORDER if state in counts}
    return BoardPage(ordered, {asked.state: shown} if shown else {}, found)


def _bead(request_view: RequestView, asked: BeadQuery) -> str:
    return _page(
        "bead",
        request_view,
        page=bead_page(request_view, asked.id, asked.attempt),
        following=asked.attempt is None,
    )


def _graph(request_view: RequestView, asked: GraphQuery) -> str:
    return _page("graph", request_view, graph=graph_view(request_view, asked.id), focus=asked.id)


def _spend(request_view: RequestView, asked: SpendQuery) -> str:
    report, today = cost_report(request_view.station, asked.days), date.fromtimestamp(time.time())
    lines, limits = {line.name: line for line in report.by_day}, request_view.station.limits
    days = [today - timedelta(ago) for ago in reversed(range(asked.days))]
    return _page(
        "spend",
        request_view,
        report=report,
        days=[(day, lines.get(day.isoformat())) for day in days],
        ceiling=max(limits.day_usd, 0.01, *(line.cost_usd or 0 for line in report.by_day)),
        today=spent_today(request_view.station.ledger, request_view.snapshot.now),
        hold=request_view.snapshot.day_hold,
        limits=limits,
    )


def _page(template: str, request_view: RequestView, **values: object) -> str:
    home, unreadable = request_view.station.home.path.name, unreadable_stores(request_view.snapshot)
    return render(template, root="./", home=home, unreadable=unreadable, **values)


PAGES: dict[str, tuple[type[Struct], Callable[[RequestView, Any], str]]] = {
    "": (NoQuery, _now),
    "board": (BoardQuery, _board),
    "bead": (BeadQuery, _bead),
    "graph": (GraphQuery, _graph),
    "spend": (SpendQuery, _spend),
}
