"""The vended files in the grid home: install, check, list and show."""

from collections.abc import Mapping
from difflib import unified_diff
from pathlib import Path

from msgspec import Struct

from gridstation.base.files import folder_lock, front_matter_value, split_front_matter
from gridstation.git.git import Git
from gridstation.skills.catalog import ROLE_FOLDER, SKILL_FOLDERS, Asset, AssetCatalog
from gridstation.skills.facts import RepositoryFacts, observe
from gridstation.skills.resolution import Placement, holds, resolve
from gridstation.skills.writer import FileState, VendedFile, rendered, stale, survey, write


class PathReport(Struct, frozen=True):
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


def install(registry: AssetCatalog, home: Path, roots: Mapping[str, Path], *, check: bool = False) -> Installation:
    """The home gets what any of the substations, whose `roots` these are, selects."""
    places = list(_observe(registry, home, roots).values())
    placements = resolve(registry, places)
    with folder_lock(home):
        entries = survey(home, placements, registry.holes) + stale(home, _unselected(registry, home, placements))
        if not check:
            write(home, entries)
    # A stale file, or settings that the user has yet to add to, is no failure to install.
    refused = any(one.obstacle and one.state != "STALE" and not one.shared for one in entries)
    return Installation(
        all(one.state == "IN SYNC" for one in entries) if check else not refused,
        [_report(one, written=one.is_to_write and not check) for one in entries],
        sorted({manifest for facts in places for manifest in facts.unreadable}),
    )


def list_assets(registry: AssetCatalog, home: Path, roots: Mapping[str, Path]) -> list[ListedAsset]:
    places = _observe(registry, home, roots)
    return [
        ListedAsset(
            asset.id,
            asset.kind,
            _description(asset, registry),
            str(asset.when),
            [name for name, facts in places.items() if holds(asset.when, facts)],
            list(asset.files),
        )
        for asset in registry.assets
    ]


def show_asset(registry: AssetCatalog, asset_id: str) -> ShownAsset:
    asset, files = registry.find(asset_id), dict[Path, Placement]()
    for target, source in asset.files.items():
        files.setdefault(source, Placement(asset, source, target))
    return ShownAsset(asset.id, {one.target: rendered(one, registry.holes) for one in files.values()})


def _observe(registry: AssetCatalog, home: Path, roots: Mapping[str, Path]) -> dict[str, RepositoryFacts]:
    return {name: observe(Git(root), registry) for name, root in (roots or {"home": home}).items()}


def _unselected(registry: AssetCatalog, home: Path, placements: list[Placement]) -> list[Path]:
    # The folders too, for a pack that has been taken out no longer names its targets.
    found = {path for folder in (*SKILL_FOLDERS, ROLE_FOLDER) for path in (home / folder).rglob("*")}
    found |= {home / target for asset in registry.assets for target in asset.files}
    return sorted(found - {home / one.target for one in placements})


def _report(entry: VendedFile, *, written: bool) -> PathReport:
    before, after = entry.found.splitlines(keepends=True), entry.wanted.splitlines(keepends=True)
    changes = unified_diff(before, after, f"a/{entry.path}" if before else "/dev/null", f"b/{entry.path}")
    diff = "".join(changes) if entry.is_to_write else ""
    to_add = entry.wanted if entry.shared else ""
    return PathReport(entry.path, entry.asset, entry.state, written, entry.obstacle, diff, to_add)


def _description(asset: Asset, registry: AssetCatalog) -> str:
    texts = show_asset(registry, asset.id).files.values()
    described = (front_matter_value(split_front_matter(text)[0], "description") for text in texts)
    return next(filter(None, described), f"Runs {asset.marker} when a session starts." if asset.kind == "hook" else "")
