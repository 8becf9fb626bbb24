"""Which assets apply. This is pure, and both the home and every worktree get their files from it."""

from collections.abc import Sequence

from gridstation.skills.catalog import Asset, AssetCatalog, Placement
from gridstation.skills.facts import RepositoryFacts, package_key


def resolve(catalog: AssetCatalog, places: Sequence[RepositoryFacts]) -> list[Placement]:
    """Return the files of the selected assets: those whose whole selector holds in at least one place."""
    selected = (asset for asset in catalog.assets if any(applies(asset, facts) for facts in places))
    return [placement for asset in selected for placement in asset.placements]


def applies(asset: Asset, facts: RepositoryFacts) -> bool:
    return facts.paths.issuperset(asset.if_paths) and facts.packages.issuperset(map(package_key, asset.if_dependencies))
