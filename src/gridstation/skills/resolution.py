"""Which assets apply. This is pure, and both the home and every worktree get their files from it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from gridstation.skills.catalog import AllOf, Always, Asset, AssetCatalog, DependsOn, PathExists, Selector
from gridstation.skills.facts import RepositoryFacts, package_key


class Placement(Struct, frozen=True):
    asset: Asset
    source: Path
    target: str


def resolve(registry: AssetCatalog, places: Sequence[RepositoryFacts]) -> list[Placement]:
    """An asset is selected if the facts of any one place meet its whole selector."""
    selected = (asset for asset in registry.assets if any(holds(asset.when, facts) for facts in places))
    return [Placement(asset, source, target) for asset in selected for target, source in asset.files.items()]


def holds(selector: Selector, facts: RepositoryFacts) -> bool:
    match selector:
        case Always():
            return True
        case PathExists(path):
            return path in facts.paths
        case DependsOn(package):
            return package_key(package) in facts.packages
        case AllOf(selectors):
            return all(holds(one, facts) for one in selectors)
