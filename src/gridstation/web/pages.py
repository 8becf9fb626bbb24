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
from gridstation.engine.budget import spent_today
from gridstation.engine.standing import State
from gridstation.ops.board import BOARD_ORDER, Entry, by_state, entries_of, unreadable_stores
from gridstation.ops.cost import cost_report
from gridstation.ops.search_sources import sources_of
from gridstation.search.finding import Found, search
from gridstation.web.atlas import atlas
from gridstation.web.morning import MOST_CARDS, morning
from gridstation.web.rendering import render
from gridstation.web.sight import Sight
from gridstation.web.story import story

ROWS_A_STATE = 12
ROWS_A_PAGE = 100
MOST_HITS = 50

Words = Annotated[str, Meta(max_length=1000)]
Number = Annotated[int, Meta(ge=1, le=1_000_000)]


class Nothing(Struct, frozen=True):
    pass


class BoardQuery(Struct, frozen=True):
    q: Words = ""
    state: State | None = None
    substation: Words = ""
    page: Number = 1


class BeadQuery(Struct, frozen=True):
    id: Words
    attempt: Number | None = None


class GraphQuery(Struct, frozen=True):
    id: Words | None = None


class SpendQuery(Struct, frozen=True):
    days: Annotated[int, Meta(ge=1, le=366)] = 14


class Shelves(NamedTuple):
    counts: dict[State, int]
    groups: dict[State | None, list[Entry]]
    """The rows to show. Those of a search for any state are under None."""
    found: Found | None = None
    page: int = 1
    pages: int = 1


def refusal(error: GridError, root: str) -> str:
    return render("refusal", error=error, root=root, home="", unreadable=[])


def _now(sight: Sight, asked: Nothing) -> str:
    return _page("now", sight, now=morning(sight), most=MOST_CARDS)


def _board(sight: Sight, asked: BoardQuery) -> str:
    substations = list(sight.station.substations)
    names = [sight.station.substation(asked.substation).name] if asked.substation else substations
    shelves = _search(sight, names, asked) if asked.q.strip() else _shelves(sight, names, asked)
    return _page("board", sight, asked=asked, substations=substations, **shelves._asdict())


def _shelves(sight: Sight, names: list[str], asked: BoardQuery) -> Shelves:
    beads = by_state(sight.outlook, names)
    counts = {state: len(its) for state, its in beads.items()}
    size, pages = (ROWS_A_PAGE, ceil(counts.get(asked.state, 1) / ROWS_A_PAGE)) if asked.state else (ROWS_A_STATE, 1)
    # The page that was asked for may have emptied since.
    page = min(asked.page, pages)
    groups: dict[State | None, list[Entry]] = {}
    for state, its in beads.items():
        if asked.state in (None, state):
            shown = nsmallest(page * size, its, key=lambda pair: urgency(pair[1]))[(page - 1) * size :]
            groups[state] = entries_of(sight.outlook, ((name, bead.id) for name, bead in shown))
    return Shelves(counts, groups, page=page, pages=pages)


def _search(sight: Sight, names: list[str], asked: BoardQuery) -> Shelves:
    found = search(sources_of(sight.grid, names), asked.q, limit=MOST_HITS)
    entries = [entry for entry in sight.entries(hit.id for hit in found.hits) if entry.substation in names]
    counts = Counter(entry.state for entry in entries)
    shown = [entry for entry in entries if asked.state in (None, entry.state)]
    ordered = {state: counts[state] for state in BOARD_ORDER if state in counts}
    return Shelves(ordered, {asked.state: shown} if shown else {}, found)


def _bead(sight: Sight, asked: BeadQuery) -> str:
    return _page("bead", sight, story=story(sight, asked.id, asked.attempt), following=asked.attempt is None)


def _graph(sight: Sight, asked: GraphQuery) -> str:
    return _page("graph", sight, atlas=atlas(sight, asked.id), focus=asked.id)


def _spend(sight: Sight, asked: SpendQuery) -> str:
    report, today = cost_report(sight.station, asked.days), date.fromtimestamp(time.time())
    lines, limits = {line.name: line for line in report.by_day}, sight.station.limits
    days = [today - timedelta(ago) for ago in reversed(range(asked.days))]
    return _page(
        "spend",
        sight,
        report=report,
        days=[(day, lines.get(day.isoformat())) for day in days],
        ceiling=max(limits.day_usd, 0.01, *(line.cost_usd or 0 for line in report.by_day)),
        today=spent_today(sight.station.ledger, sight.outlook.now),
        hold=sight.outlook.day_hold,
        limits=limits,
    )


def _page(template: str, sight: Sight, **values: object) -> str:
    home, unreadable = sight.station.home.path.name, unreadable_stores(sight.outlook)
    return render(template, root="./", home=home, unreadable=unreadable, **values)


PAGES: dict[str, tuple[type[Struct], Callable[[Sight, Any], str]]] = {
    "": (Nothing, _now),
    "board": (BoardQuery, _board),
    "bead": (BeadQuery, _bead),
    "graph": (GraphQuery, _graph),
    "spend": (SpendQuery, _spend),
}
