"""The vended files in the grid home: install, check, list and show."""

from collections.abc import Mapping
from difflib import unified_diff
from pathlib import Path

from msgspec import Struct

from gridstation.base.files import folder_lock, front_matter_value, split_front_matter
from gridstation.git.git import Git
from gridstation.skills.catalog import ROLE_FOLDER, SKILL_FOLDERS, Asset, AssetCatalog, Placement
from gridstation.skills.facts import RepositoryFacts, observe
from gridstation.skills.resolution import applies, resolve
from gridstation.skills.writer import FileState, VendedFile, rendered, stale, survey, write


class PathReport(Struct, frozen=True):
    """What `install` found at one path, and what it did there."""

    path: str
    asset: str
    state: FileState
    """As it was found, before anything was written."""
    written: bool
    note: str
    diff: str
    """What was written, or would be."""
    to_add: str
    """What to add to a file that is the user's own."""


class Installation(Struct, frozen=True):
    ok: bool
    paths: list[PathReport]
    unreadable: list[str]
    """Manifests that could not be read, so an asset that depends on one may be left out."""


class ListedAsset(Struct, frozen=True):
    id: str
    kind: str
    description: str
    when: str
    selected_by: list[str]
    targets: list[str]


class ShownAsset(Struct, frozen=True):
    id: str
    files: dict[str, str]
    """The text of each file, by its first target."""


def install(catalog: AssetCatalog, home: Path, roots: Mapping[str, Path], *, check: bool = False) -> Installation:
    """Write into the home the assets that any substation selects. With `check`, only report.

    `roots` has each substation's root, by name.
    """
    places = list(_observe(catalog, home, roots).values())
    placements = resolve(catalog, places)
    with folder_lock(home):
        entries = survey(home, placements, catalog.variables) + stale(home, _unselected(catalog, home, placements))
        if not check:
            write(home, entries)
    # A stale file, or settings that the user has yet to add to, is no failure to install.
    refused = any(entry.obstacle and entry.state != "STALE" and not entry.shared for entry in entries)
    in_sync = all(entry.state == "IN SYNC" for entry in entries)
    return Installation(
        in_sync if check else not refused,
        [_report(entry, written=entry.is_to_write and not check) for entry in entries],
        sorted({manifest for facts in places for manifest in facts.unreadable}),
    )


def list_assets(catalog: AssetCatalog, home: Path, roots: Mapping[str, Path]) -> list[ListedAsset]:
    """Describe every asset, with the names of the substations that select it."""
    places = _observe(catalog, home, roots)
    return [
        ListedAsset(
            asset.id,
            asset.kind,
            _description(asset, catalog),
            _condition(asset),
            [name for name, facts in places.items() if applies(asset, facts)],
            list(asset.files),
        )
        for asset in catalog.assets
    ]


def show_asset(catalog: AssetCatalog, asset_id: str) -> ShownAsset:
    """Return an asset's files as they would be installed, less their stamps."""
    asset = catalog.find(asset_id)
    files: dict[Path, Placement] = {}
    for placement in asset.placements:
        files.setdefault(placement.source, placement)
    return ShownAsset(asset.id, {file.target: rendered(file, catalog.variables) for file in files.values()})


def _observe(catalog: AssetCatalog, home: Path, roots: Mapping[str, Path]) -> dict[str, RepositoryFacts]:
    return {name: observe(Git(root), catalog) for name, root in (roots or {"home": home}).items()}


def _unselected(catalog: AssetCatalog, home: Path, placements: list[Placement]) -> list[Path]:
    # The folders are searched too, because the catalog lacks the targets of a pack that has been taken out.
    found = {path for folder in (*SKILL_FOLDERS, ROLE_FOLDER) for path in (home / folder).rglob("*")}
    found |= {home / target for asset in catalog.assets for target in asset.files}
    return sorted(found - {home / placement.target for placement in placements})


def _report(entry: VendedFile, *, written: bool) -> PathReport:
    before = entry.found.splitlines(keepends=True)
    after = entry.wanted.splitlines(keepends=True)
    changes = unified_diff(before, after, f"a/{entry.path}" if before else "/dev/null", f"b/{entry.path}")
    diff = "".join(changes) if entry.is_to_write else ""
    to_add = entry.wanted if entry.shared else ""
    return PathReport(entry.path, entry.asset, entry.state, written, entry.obstacle, diff, to_add)


def _condition(asset: Asset) -> str:
    paths = [f"{path} exists" for path in asset.if_paths]
    packages = [f"{package} is a dependency" for package in asset.if_dependencies]
    return " and ".join(paths + packages) or "always"


def _description(asset: Asset, catalog: AssetCatalog) -> str:
    for text in show_asset(catalog, asset.id).files.values():
        if description := front_matter_value(split_front_matter(text)[0], "description"):
            return description
    return f"Runs {asset.marker} when a session starts." if asset.kind == "hook" else ""
