"""Imports the installed packs that the configuration names, and no other."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import one_line
from gridstation.extension.pack import Pack

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "gridstation.packs"


def installed_packs(names: Sequence[str]) -> list[Pack]:
    if not names:
        return []
    from importlib import invalidate_caches, metadata

    # A running station may be told to reload just after a pack was installed.
    invalidate_caches()
    offered = list(metadata.entry_points(group=GROUP))
    return [_imported(_entry_point(name, offered)) for name in dict.fromkeys(names)]


def _entry_point(name: str, offered: Sequence["EntryPoint"]) -> "EntryPoint":
    found = [one for one in offered if one.name == name]
    if not found:
        near = f"{nearest(name, {one.name for one in offered})}\n" if offered else ""
        remedy = f"{near}Install it for {sys.executable}, or take it out of station.packs."
        raise GridError(f'No installed package offers the pack "{one_line(name)}".', remedy)
    if len(found) > 1:
        raise GridError(
            f"The pack {name} is offered by {' and '.join(sorted(map(_package, found)))}.", "Uninstall one."
        )
    return found[0]


def _imported(entry: "EntryPoint") -> Pack:
    which = f"The pack {entry.name}, from {_package(entry)},"
    remedy = "Mend or upgrade it, or take it out of station.packs."
    try:
        # What it prints must not end up in a verb's JSON.
        with redirect_stdout(sys.stderr):
            pack = entry.load()
    except (Exception, SystemExit) as error:
        raise GridError(f"{which} cannot be imported: {what_broke(error)}", remedy) from error
    if not isinstance(pack, Pack):
        raise GridError(f"{which} points at {entry.value}, which is no gridstation.Pack.", remedy)
    return pack


def what_broke(error: BaseException) -> str:
    """In place of a traceback: the error, and the last line on its way that is not ours or Python's."""
    import traceback

    frames = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in {"gridstation", *sys.stdlib_module_names}
        and not frame.f_code.co_filename.startswith("<")
    ]
    cause = str(error) if isinstance(error, GridError) else f"{type(error).__name__}: {error}"
    return f"{one_line(cause, 500).rstrip('.')}{''.join(frames[-1:])}."


def _package(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
