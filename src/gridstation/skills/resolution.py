"""Which assets apply. This is pure, and both the home and every worktree get their files from it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from gridstation.skills.catalog import AllOf, Asset, AssetCatalog, DependsOn, PathExists
from gridstation.skills.facts import RepositoryFacts, package_key


class Placement(Struct, frozen=True):
    """One file of an asset, and the path that it goes to."""

    asset: Asset
    source: Path
    target: str


def resolve(catalog: AssetCatalog, places: Sequence[RepositoryFacts]) -> list[Placement]:
    """Return the files of the selected assets: those whose whole selector holds in at least one place."""
    selected = (asset for asset in catalog.assets if any(holds(asset.when, facts) for facts in places))
    return [Placement(asset, source, target) for asset in selected for target, source in asset.files.items()]


def holds(when: AllOf, facts: RepositoryFacts) -> bool:
    paths = {selector.path for selector in when.selectors if isinstance(selector, PathExists)}
    packages = {package_key(selector.package) for selector in when.selectors if isinstance(selector, DependsOn)}
    return paths <= facts.paths and packages <= facts.packages
