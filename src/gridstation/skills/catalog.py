"""What can be vended, as plain values: assets, and the selectors that say where each applies."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError, nearest

SKILL_FOLDERS = (".claude/skills", ".agents/skills")
SKILL_FILE = "SKILL.md"
ROLE_FOLDER = ".claude/agents"


class Asset(Struct, frozen=True):
    """A skill, role or hook that can be vended. Each file is a Jinja template, filled with `variables`."""

    id: str
    kind: Literal["skill", "role", "hook"]
    files: Mapping[str, Path]
    """The source of each target. A target is a path from the home or worktree."""
    if_paths: Sequence[str] = ()
    """It applies where all of these exist. Each is a path from the root, or a glob if it holds `*` or `?`."""
    if_dependencies: Sequence[str] = ()
    """And where all of these packages are direct dependencies."""
    marker: str = ""
    """For a target that the user owns too, such as a settings file: text that shows that the asset is in it."""

    @property
    def placements(self) -> list["Placement"]:
        return [Placement(self, source, target) for target, source in self.files.items()]


class Placement(Struct, frozen=True):
    """One file of an asset, and the path that it goes to."""

    asset: Asset
    source: Path
    target: str


def skill(folder: Path) -> Asset:
    """Return the asset for a folder in the Agent Skills format. The skill has the folder's name."""
    if not (folder / SKILL_FILE).is_file():
        raise GridError(f"{folder} is no skill, for it has no {SKILL_FILE}.", "Correct the pack that declares it.")
    inside = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    wanted = [path for path in inside if not any(part.startswith((".", "__pycache__")) for part in path.parts)]
    files = {f"{tree}/{folder.name}/{path}": folder / path for tree in SKILL_FOLDERS for path in wanted}
    return Asset(folder.name, "skill", files)


def role(file: Path) -> Asset:
    """Return the asset for a seat's role, a Markdown file. The seat has the file's name."""
    if not file.is_file():
        raise GridError(f"{file} is no role, for there is no such file.", "Correct the pack that declares it.")
    return Asset(file.stem, "role", {f"{ROLE_FOLDER}/{file.name}": file})


class AssetCatalog(Struct, frozen=True):
    """Every asset of a station. It refuses two that clash, and any path that leaves the repository."""

    assets: tuple[Asset, ...] = ()
    variables: Mapping[str, str] = {}
    """The variables that the templates may name, with their values."""

    def __post_init__(self) -> None:
        if clash := _first_clash((asset.id, asset) for asset in self.assets):
            name, *namesakes = clash
            sources = " and ".join(str(next(iter(asset.files.values()), "")) for asset in namesakes)
            raise GridError(f"Two assets are named {name}: {sources}.", "Rename one, or leave out its pack.")
        targets = [(target, asset) for asset in self.assets for target in asset.files]
        if clash := _first_clash(targets):
            target, first, second = clash
            problem = f"The assets {first.id} and {second.id} both write {target}."
            raise GridError(problem, "Leave out one of their packs.")
        for target, asset in targets:
            path = PurePosixPath(target)
            if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
                raise GridError(f"The asset {asset.id} cannot write {target}.", "Give it a path inside the repository.")
        for asset in self.assets:
            _check_if_paths(asset)

    def find(self, asset_id: str) -> Asset:
        by_id = {asset.id: asset for asset in self.assets}
        if asset_id not in by_id:
            raise GridError(f'There is no asset named "{asset_id}".', nearest(asset_id, by_id))
        return by_id[asset_id]


def _check_if_paths(asset: Asset) -> None:
    for path in asset.if_paths:
        if path.startswith("/") or ".." in path.split("/") or "\0" in path:
            raise GridError(
                f'The if_paths of the asset {asset.id} cannot hold "{path}": it must stay inside the repository.',
                'In its pack, give a path from the repository\'s root with no "..", such as "packages/*/package.json".',
            )


def _first_clash(pairs: Iterable[tuple[str, Asset]]) -> tuple[str, Asset, Asset] | None:
    """Return the first key that two assets share, whatever its case, with both assets."""
    seen: dict[str, Asset] = {}
    for key, asset in pairs:
        if key.casefold() in seen:
            return key, seen[key.casefold()], asset
        seen[key.casefold()] = asset
    return None
