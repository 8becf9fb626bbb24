"""Lists the station's repositories, and puts another in grid.toml."""

import os
import stat
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.home import Home
from gridstation.config.reading import parse_config, read_config
from gridstation.ops.detect import Detected, config_text, detect, substation_text, with_hooks_and_store
from gridstation.packs.grid import Grid


class RosterEntry(Struct, frozen=True):
    name: str
    prefix: str
    root: str
    store: str
    delivery: str
    open_beads: int | None
    """None if the store did not answer."""
    trouble: str


def members(grid: Grid) -> list[RosterEntry]:
    """Return each substation on the roster, with the number of its open beads."""
    entries = []
    for name, substation in grid.station.substations.items():
        count, trouble = None, ""
        try:
            count = sum(not bead.closed for bead in substation.store.snapshot().beads.values())
        except GridError as error:
            trouble = error.problem
        config, root = grid.projects[name].config, str(grid.projects[name].repository.root)
        entries.append(RosterEntry(name, substation.prefix, root, config.store, config.delivery, count, trouble))
    return entries


def add(home: Home, roots: dict[str, Path], root: Path, name: str | None) -> Detected:
    """Add a substation's table to grid.toml, and leave the rest of the file as its author wrote it.

    `roots` has the folders of the substations that are already there.
    """
    if same := [other for other, other_root in roots.items() if other_root == root]:
        raise GridError(f"{root} is already on the roster, as {same[0]}.", "See the roster with: grid substation list")
    found = with_hooks_and_store(detect(root), root)
    found = replace(found, name=name or found.name)
    if found.name in roots:
        raise GridError(f"A substation is already named {found.name}.", "Give this one another name with: --name NAME")
    # A neighbour's path is relative, so that the folders can move together.
    path = os.path.relpath(root, home.path) if root.is_relative_to(home.path.parent) else str(root)
    if home.config_file.exists():
        before = read_config(home.config_file)
        gap = "\n" if before.endswith("\n") else "\n\n"
        table = gap + substation_text(found, path)
        text = before + (table.replace("\n", "\r\n") if "\r\n" in before else table)
    else:
        text = config_text(found, path)
    parse_config(text)
    file = home.config_file.resolve()
    write_whole(file, text.encode(), stat.S_IMODE(file.stat().st_mode) if file.exists() else None, make_folders=False)
    return found
