"""What can be vended, as plain values: assets, and the selectors that say where each applies."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from gridstation.base.errors import GridError, nearest

SKILL_FOLDERS = (".claude/skills", ".agents/skills")
SKILL_FILE = "SKILL.md"
ROLE_FOLDER = ".claude/agents"


class Always(Struct, frozen=True):
    def __str__(self) -> str:
        return "always"


class PathExists(Struct, frozen=True):
    path: str
    """From the substation's root."""

    def __str__(self) -> str:
        return f"{self.path} exists"


class DependsOn(Struct, frozen=True):
    package: str

    def __str__(self) -> str:
        return f"{self.package} is a dependency"


class AllOf(Struct, frozen=True):
    selectors: tuple["Selector", ...]

    def __str__(self) -> str:
        return " and ".join(map(str, self.selectors))


Selector = Always | PathExists | DependsOn | AllOf
ALWAYS = Always()


class Asset(Struct, frozen=True):
    """Each of its files is a Jinja template, with the registry's `holes`."""

    id: str
    kind: Literal["skill", "role", "hook"]
    files: Mapping[str, Path]
    """The source of each target. A target is a path from the home or worktree."""
    when: Selector = ALWAYS
    marker: str = ""
    """For a target that the user owns too, such as a settings file: text that shows that the asset is in it."""


def skill(folder: Path, when: Selector = ALWAYS) -> Asset:
    """A folder in the Agent Skills format. The skill has the folder's name."""
    if not (folder / SKILL_FILE).is_file():
        raise GridError(f"{folder} is no skill, for it has no {SKILL_FILE}.", "Correct the pack that declares it.")
    inside = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file()]
    wanted = [path for path in inside if not any(part.startswith((".", "__pycache__")) for part in path.parts)]
    files = {f"{tree}/{folder.name}/{path}": folder / path for tree in SKILL_FOLDERS for path in wanted}
    return Asset(folder.name, "skill", files, when)


def role(file: Path, when: Selector = ALWAYS) -> Asset:
    """A seat's role, in Markdown. The seat has the file's name."""
    if not file.is_file():
        raise GridError(f"{file} is no role, for there is no such file.", "Correct the pack that declares it.")
    return Asset(file.stem, "role", {f"{ROLE_FOLDER}/{file.name}": file}, when)


class AssetCatalog(Struct, frozen=True):
    assets: tuple[Asset, ...] = ()
    holes: Mapping[str, str] = {}
    """What the templates may name."""

    def __post_init__(self) -> None:
        for name, twice in _shared((asset.id, asset) for asset in self.assets):
            sources = " and ".join(str(next(iter(asset.files.values()), "")) for asset in twice)
            raise GridError(f"Two assets are named {name}: {sources}.", "Rename one, or leave out its pack.")
        targets = [(target, asset) for asset in self.assets for target in asset.files]
        for target, (one, other) in _shared(targets):
            raise GridError(f"The assets {one.id} and {other.id} both write {target}.", "Leave out one of their packs.")
        for target, asset in targets:
            path = PurePosixPath(target)
            if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
                raise GridError(f"The asset {asset.id} cannot write {target}.", "Give it a path inside the repository.")

    def find(self, asset_id: str) -> Asset:
        by_id = {asset.id: asset for asset in self.assets}
        if asset_id not in by_id:
            raise GridError(f'There is no asset named "{asset_id}".', nearest(asset_id, by_id))
        return by_id[asset_id]


def _shared(pairs: Iterable[tuple[str, Asset]]) -> Iterable[tuple[str, tuple[Asset, Asset]]]:
    seen: dict[str, Asset] = {}
    for key, asset in pairs:
        if key.casefold() in seen:
            yield key, (seen[key.casefold()], asset)
        seen[key.casefold()] = asset
