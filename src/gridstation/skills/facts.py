"""Looks at a repository once, for just what the selectors ask about."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import read_text
from gridstation.base.home import find_checkout
from gridstation.git.git import Git, nul_split
from gridstation.skills.catalog import AssetCatalog

MAX_MANIFEST_BYTES = 1_000_000
MAX_MANIFESTS = 500
_NOT_MEMBERS = frozenset({"node_modules", "vendor", "third_party", "testdata", "fixtures"})
"""Folders whose manifests describe other people's code or test data, even when they are committed."""
_TRACKED = ("--cached",)
_UNTRACKED = ("--others", "--exclude-standard")


class RepositoryFacts(Struct, frozen=True):
    """What one repository has, of the things that selectors ask about."""

    paths: frozenset[str] = frozenset()
    """The paths and globs that match, as the selectors spell them."""
    packages: frozenset[str] = frozenset()
    """Direct dependencies, each as `package_key` gives it."""
    unreadable: tuple[str, ...] = ()
    """Manifests that were not read, so a package that is not listed may still be a dependency."""


def observe(git: Git, catalog: AssetCatalog) -> RepositoryFacts:
    """Gather the facts that the catalog's selectors ask about, from the folder that `git` runs in."""
    paths = _matching(git, {path for asset in catalog.assets for path in asset.if_paths})
    if not any(asset.if_dependencies for asset in catalog.assets):
        return RepositoryFacts(paths)
    packages: set[str] = set()
    unreadable = []
    manifests = _manifests(git)
    for manifest in manifests[:MAX_MANIFESTS]:
        names_in = next(reader for name, reader in _MANIFESTS.items() if fnmatchcase(manifest.name, name))
        try:
            packages.update(map(package_key, names_in(read_text(manifest, MAX_MANIFEST_BYTES))))
        except (GridError, ValueError, TypeError, AttributeError, RecursionError):
            unreadable.append(str(manifest))
    if beyond := manifests[MAX_MANIFESTS:]:
        unreadable.append(f"{beyond[0]} (the first of {len(beyond):,} past the limit of {MAX_MANIFESTS} manifests)")
    return RepositoryFacts(paths, frozenset(packages), tuple(unreadable))


def package_key(name: str) -> str:
    """Return a package's name in a form that ignores case and the choice of `-`, `_` or `.`."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _matching(git: Git, patterns: set[str]) -> frozenset[str]:
    """Return the patterns that name a file or folder, literally or as a glob."""
    found = {pattern for pattern in patterns if os.path.exists(git.folder / pattern)}  # noqa: PTH110 - never raises
    globs = [pattern for pattern in patterns - found if "*" in pattern or "?" in pattern]
    # Looking for untracked files walks the tree. One walk usually shows that the index can answer for every glob.
    kinds = _TRACKED + _UNTRACKED if _files(git, _UNTRACKED, globs) else _TRACKED
    for glob in globs:
        # The index also lists a file that has been deleted.
        if any(os.path.lexists(git.folder / path) for path in _files(git, kinds, [glob])):
            found.add(glob)
    return frozenset(found)


def _manifests(git: Git) -> list[Path]:
    """Return the manifests of the root and of every member package, the shallowest first."""
    at_root = [path for name in _MANIFESTS for path in sorted(git.folder.glob(name))]
    listed = set(_files(git, _TRACKED + _UNTRACKED, [f"*/**/{name}" for name in _MANIFESTS], folders=False))
    members = [path for path in listed if _NOT_MEMBERS.isdisjoint(path.split("/"))]
    members.sort(key=lambda path: (path.count("/"), path))
    return at_root + [git.folder / path for path in members if os.path.lexists(git.folder / path)]


def _files(git: Git, kinds: tuple[str, ...], globs: list[str], *, folders: bool = True) -> list[str]:
    """List the files that match a glob or, with `folders`, lie in a folder that does. Git skips ignored folders."""
    if not (globs and git.folder.is_dir() and find_checkout(git.folder)):
        return []
    if folders:
        globs = globs + [f"{glob.rstrip('/')}/**" for glob in globs]
    # Brackets are a set of characters in `*.[ch]`, and part of a name in `*/app/[id]`, so both readings are tried.
    readings = {*globs, *(glob.replace("[", r"\[") for glob in globs)}
    return nul_split(git("ls-files", "-z", *kinds, "--", *(f":(glob){glob}" for glob in readings)))


def _entries_at(table: Any, *paths: str) -> list[Any]:
    """Return the entries of the tables or lists at these dotted paths, in which `*` is any key."""
    entries = []
    for path in paths:
        found = [table]
        for key in path.split("."):
            found = [value for inner in found for name, value in inner.items() if key in (name, "*")]
        entries += [entry for inner in found for entry in inner]
    return entries


def _requirements(lines: Iterable[Any]) -> list[str]:
    starts = (re.match(r"\s*(\w[\w.-]*)\s*(?:[][<>=!~;@(#\\]|$)", line) for line in lines if isinstance(line, str))
    return [start[1] for start in starts if start]


def _pyproject(text: str) -> list[str]:
    standard = ("project.dependencies", "project.optional-dependencies.*", "dependency-groups.*")
    poetry = ("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies")
    return _requirements(_entries_at(tomllib.loads(text), *standard, *poetry))


def _package_json(text: str) -> list[str]:
    return _entries_at(json.loads(text), "dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def _cargo(text: str) -> list[str]:
    tables = ("dependencies", "dev-dependencies", "build-dependencies", "workspace.dependencies")
    return _entries_at(tomllib.loads(text), *tables, "target.*.dependencies")


def _go_mod(text: str) -> list[str]:
    required = "\n".join(re.findall(r"^require\s*(\([^)]*\)|.*)", text, re.M))
    return re.findall(r"^[ \t]*([\w./~-]+)[ \t]+v\S+(?!.*// indirect)", required, re.M)


_MANIFESTS: dict[str, Callable[[str], list[str]]] = {
    "pyproject.toml": _pyproject,
    "requirements*.txt": lambda text: _requirements(text.splitlines()),
    "package.json": _package_json,
    "Cargo.toml": _cargo,
    "go.mod": _go_mod,
}
