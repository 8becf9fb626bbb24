"""Tells search where a station's substations keep their texts."""

from collections.abc import Iterable

from gridstation.packs.grid import Grid
from gridstation.search.corpora import Source


def sources_of(grid: Grid, names: Iterable[str] = ()) -> list[Source]:
    """Return a search source for each substation that is named, or for all of them if none is."""
    chosen = map(grid.station.substation, dict.fromkeys(names) or grid.station.substations)
    return [
        Source(substation.name, grid.projects[substation.name].repository.root, substation.store.full_text)
        for substation in chosen
    ]
