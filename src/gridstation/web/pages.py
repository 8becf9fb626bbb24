"""The pages. Each gathers values from the verbs' own functions, and hands them to a template."""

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
from gridstation.engine.budget import spent_today, start_of_day
from gridstation.ops.board import BOARD_ORDER, BoardRow, board_rows, by_state, unreadable_stores
from gridstation.ops.cost import cost_since
from gridstation.ops.morning.report import start_of_last_night
from gridstation.ops.search_sources import sources_of
from gridstation.search.finding import SearchResult, search
from gridstation.web.bead_page import bead_page
from gridstation.web.graph_view import graph_view
from gridstation.web.rendering import render
from gridstation.web.report_page import MOST_CARDS, report_page
from gridstation.web.request_view import RequestView

ROWS_PER_STATE = 12
ROWS_PER_PAGE = 100
MOST_HITS = 50

ShortText = Annotated[str, Meta(max_length=1000)]
Number = Annotated[int, Meta(ge=1, le=1_000_000)]


class NoQuery(Struct, frozen=True):
    pass


class BoardQuery(Struct, frozen=True):
    q: ShortText = ""
    state: BeadState | None = None
    substation: ShortText = ""
    page: Number = 1


class BeadQuery(Struct, frozen=True):
    id: ShortText
    attempt: Number | None = None


class GraphQuery(Struct, frozen=True):
    id: ShortText | None = None


class SpendQuery(Struct, frozen=True):
    days: Annotated[int, Meta(ge=1, le=366)] = 14
    night: bool = False
    """Last night, in the place of `days`."""


class BoardPage(NamedTuple):
    counts: dict[BeadState, int]
    groups: dict[BeadState | None, list[BoardRow]]
    """The rows to show. Those of a search for any state are under None."""
    found: SearchResult | None = None
    page: int = 1
    pages: int = 1


def refusal(error: GridError, root: str) -> str:
    """Render the page that says why an address cannot be shown."""
    return render("refusal", error=error, root=root, home="", unreadable=[])


def _report(request_view: RequestView, query: NoQuery) -> str:
    substations = list(request_view.station.substations)
    return _page("report", request_view, page=report_page(request_view), most=MOST_CARDS, substations=substations)


def _board(request_view: RequestView, query: BoardQuery) -> str:
    substations = list(request_view.station.substations)
    names = [request_view.station.substation(query.substation).name] if query.substation else substations
    board = _search(request_view, names, query) if query.q.strip() else _browse(request_view, names, query)
    return _page("board", request_view, query=query, substations=substations, **board._asdict())


def _browse(request_view: RequestView, names: list[str], query: BoardQuery) -> BoardPage:
    """Return the first few rows of each state, or one page of the state that the query names."""
    beads = by_state(request_view.snapshot, names)
    counts = {state: len(members) for state, members in beads.items()}
    size, pages = ROWS_PER_STATE, 1
    if query.state:
        size = ROWS_PER_PAGE
        pages = ceil(counts.get(query.state, 1) / size)
    # The page that was asked for may have emptied since.
    page = min(query.page, pages)
    groups: dict[BeadState | None, list[BoardRow]] = {}
    for state, members in beads.items():
        if query.state in (None, state):
            shown = nsmallest(page * size, members, key=lambda pair: urgency(pair[1]))[(page - 1) * size :]
            groups[state] = board_rows(request_view.snapshot, ((name, bead.id) for name, bead in shown))
    return BoardPage(counts, groups, page=page, pages=pages)


def _search(request_view: RequestView, names: list[str], query: BoardQuery) -> BoardPage:
    found = search(sources_of(request_view.grid, names), query.q, limit=MOST_HITS)
    rows = [row for row in request_view.board_rows(hit.id for hit in found.hits) if row.substation in names]
    counts = Counter(row.state for row in rows)
    shown = [row for row in rows if query.state in (None, row.state)]
    ordered = {state: counts[state] for state in BOARD_ORDER if state in counts}
    return BoardPage(ordered, {query.state: shown} if shown else {}, found)


def _bead(request_view: RequestView, query: BeadQuery) -> str:
    return _page(
        "bead",
        request_view,
        page=bead_page(request_view, query.id, query.attempt),
        following=query.attempt is None,
    )


def _graph(request_view: RequestView, query: GraphQuery) -> str:
    return _page("graph", request_view, graph=graph_view(request_view, query.id), focus=query.id)


def _spend(request_view: RequestView, query: SpendQuery) -> str:
    now = request_view.snapshot.now
    since = start_of_last_night(now) if query.night else start_of_day(now, 1 - query.days)
    report = cost_since(request_view.station, since)
    today = date.fromtimestamp(now)
    lines = {line.name: line for line in report.by_day}
    limits = request_view.station.limits
    days = [today - timedelta(ago) for ago in reversed(range((today - date.fromtimestamp(since)).days + 1))]
    return _page(
        "spend",
        request_view,
        report=report,
        night=query.night,
        days=[(day, lines.get(day.isoformat())) for day in days],
        ceiling=max(limits.day_usd, 0.01, *(line.cost_usd or 0 for line in report.by_day)),
        today=spent_today(request_view.station.ledger, request_view.snapshot.now),
        hold=request_view.snapshot.day_hold,
        limits=limits,
    )


def _page(template: str, request_view: RequestView, **values: object) -> str:
    home = request_view.station.home.path.name
    unreadable = unreadable_stores(request_view.snapshot)
    return render(template, root="./", home=home, unreadable=unreadable, **values)


PAGES: dict[str, tuple[type[Struct], Callable[[RequestView, Any], str]]] = {
    "": (NoQuery, _report),
    "board": (BoardQuery, _board),
    "bead": (BeadQuery, _bead),
    "graph": (GraphQuery, _graph),
    "spend": (SpendQuery, _spend),
}
