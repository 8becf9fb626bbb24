"""The served forms of the verbs that look one thing up. The command line has more options for each."""

from typing import Annotated

from msgspec import Meta

from gridstation.beads.fulltext import Filter
from gridstation.ops.calls import Arguments, Caller, Name, OneBead
from gridstation.ops.filing import mount as mounts
from gridstation.ops.filing import requirements
from gridstation.ops.filing import show as shows
from gridstation.ops.search_sources import sources_of
from gridstation.search import finding


class Search(Arguments, frozen=True):
    query: Annotated[Name, Meta(description="Plain words with no operators, or an id.")]
    status: Annotated[tuple[Name, ...], Meta(description="Only these statuses, such as open or closed.")] = ()
    substation: tuple[Name, ...] = ()
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


def search(caller: Caller, arguments: Search) -> finding.SearchResult:
    sources = sources_of(caller.grid, arguments.substation)
    return finding.search(sources, arguments.query, Filter(arguments.status), arguments.limit)


def show(caller: Caller, arguments: OneBead) -> shows.Shown:
    return shows.show(caller.grid.station, arguments.id)


def filing(caller: Caller, arguments: OneBead) -> requirements.FilingReport:
    return requirements.filing(caller.grid, arguments.id)


def mount(caller: Caller, arguments: OneBead) -> mounts.MountReport:
    return mounts.mount(caller.grid, arguments.id)
