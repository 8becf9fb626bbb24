"""Tells search where a station's substations keep their texts."""

from collections.abc import Iterable

from gridstation.packs.grid import Grid
from gridstation.search.corpora import Source


def sources_of(grid: Grid, names: Iterable[str] = ()) -> list[Source]:
    """The substations named, or all of them."""
    chosen = map(grid.station.substation, dict.fromkeys(names) or grid.station.substations)
    return [Source(one.name, grid.projects[one.name].repository.root, one.store.full_text) for one in chosen]
