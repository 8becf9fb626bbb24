"""The one writer of vended files. It replaces only what it generated and nobody has edited, and it deletes nothing."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import first_symlink, front_matter_value, read_text, split_front_matter, write_whole
from gridstation.skills.catalog import SKILL_FILE, AssetCatalog, Placement
from gridstation.skills.stamp import read_stamp, stamped

MAX_FILE_BYTES = 1_000_000
FileState = Literal["IN SYNC", "DRIFTED", "HAND-EDITED", "MISSING", "STALE"]


class VendedFile(Struct, frozen=True):
    """One target path: what is there, and what the asset would put there."""

    path: str
    asset: str
    state: FileState
    obstacle: str = ""
    """Why the writer leaves it alone, and what a person can do."""
    found: str = ""
    wanted: str = ""
    shared: bool = False
    """The file is the user's own, and only they add the asset to it."""

    @property
    def is_to_write(self) -> bool:
        return self.state in ("MISSING", "DRIFTED") and not self.obstacle


def rendered(placement: Placement, variables: Mapping[str, str]) -> str:
    """Return the text of a placement's template, with its variables filled in."""
    import jinja2

    try:
        return _render(read_text(placement.source, MAX_FILE_BYTES), tuple(variables.items()))
    except jinja2.TemplateError as error:
        raise GridError(
            f"The asset {placement.asset.id} cannot be installed: in {placement.source}, {error}.",
            f"A template may name only: {', '.join(variables) or 'nothing'}. Put other braces inside {{% raw %}}.",
        ) from error


def check_templates(catalog: AssetCatalog) -> None:
    """Raise for an asset that cannot be installed, so that a station refuses once in place of gating each bead."""
    for asset in catalog.assets:
        for placement in asset.placements:
            text, source = rendered(placement, catalog.variables), placement.source
            stamped(text, asset.id, placement.target)
            if source.name == SKILL_FILE and not front_matter_value(split_front_matter(text)[0], "description"):
                problem = f"The skill {asset.id} has no description, so no agent would know when to use it."
                raise GridError(problem, f"Start {source} with front matter that has `name` and `description`.")


def survey(root: Path, placements: Sequence[Placement], variables: Mapping[str, str]) -> list[VendedFile]:
    """Compare each placement with what is under `root`.

    Every template is rendered, so that a broken one is refused before any file is written.
    """
    real_root = root.resolve()
    sources = {real_root / placement.target: placement.source for placement in placements}
    entries = []
    for placement in placements:
        path = root / placement.target
        link = first_symlink(root, path)
        # Many repositories link one skill folder to the other, and then one copy serves both.
        real = Path(os.path.realpath(path)) if link else real_root / placement.target
        if real == real_root / placement.target or sources.get(real) != placement.source:
            entries.append(_entry(root, placement, rendered(placement, variables), link))
    return entries


def write(root: Path, entries: Iterable[VendedFile]) -> None:
    """Write the entries that are missing or drifted and have no obstacle. A script is made executable."""
    for entry in entries:
        if entry.is_to_write:
            write_whole(root / entry.path, entry.wanted.encode(), 0o755 if entry.wanted.startswith("#!") else None)


def stale(root: Path, candidates: Iterable[Path]) -> list[VendedFile]:
    """Return an entry for each generated file among `candidates`, the paths that nothing selects."""
    entries = []
    for path in candidates:
        try:
            stamp = None if first_symlink(root, path) else read_stamp(read_text(path, MAX_FILE_BYTES))
        except GridError:
            continue
        if stamp:
            edited = "" if stamp.intact else ", and it has been edited"
            obstacle = f"Nothing selects it any more{edited}. Delete it, or delete its stamp line to keep it."
            entries.append(VendedFile(path.relative_to(root).as_posix(), stamp.asset, "STALE", obstacle))
    return entries


def _entry(root: Path, placement: Placement, body: str, link: Path | None) -> VendedFile:
    path = root / placement.target
    asset = placement.asset
    wanted = stamped(body, asset.id, placement.target)

    def entry(state: FileState, obstacle: str = "", found: str = "", *, shared: bool = False) -> VendedFile:
        return VendedFile(placement.target, asset.id, state, obstacle, found, body if shared else wanted, shared)

    if link and not (asset.marker and path.is_file()):
        return entry("HAND-EDITED", f"{link.relative_to(root)} is a symbolic link, and nothing is written through one.")
    if not os.path.lexists(path):
        above = next(folder for folder in path.parents if folder.exists())
        return entry("MISSING", "" if above.is_dir() else f"{above.relative_to(root)} is a file. Move it away.")
    try:
        found = read_text(path, MAX_FILE_BYTES)
    except GridError as error:
        return entry("HAND-EDITED", f"{error.problem} {error.remedy}")
    stamp = read_stamp(found)
    if stamp and stamp.intact and not link:
        return entry("IN SYNC" if stamp.body.rstrip("\n") == body.rstrip("\n") else "DRIFTED", found=found)
    if asset.marker and asset.marker in found:
        return entry("IN SYNC")
    if asset.marker:
        return entry("MISSING", "This file is yours. Add this to it:", shared=True)
    cause = "It was edited after it was generated" if stamp else "It was not generated by gridstation"
    return entry("HAND-EDITED", f"{cause}. To take the vended one, move yours away and install again.", found)


@lru_cache(maxsize=256)
def _render(source: str, variables: tuple[tuple[str, str], ...]) -> str:
    import jinja2

    # Shell scripts and Markdown use `{#`, so it starts no comment here.
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, comment_start_string="{##")
    return environment.from_string(source).render(dict(variables)).rstrip("\n") + "\n"
