"""Looks at a repository once, for just what the selectors ask about."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import read_text
from gridstation.skills.catalog import AllOf, AssetCatalog, DependsOn, PathExists, Selector

MAX_MANIFEST_BYTES = 1_000_000


class RepositoryFacts(Struct, frozen=True):
    paths: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    """Direct dependencies, each as `package_key` gives it."""
    unreadable: tuple[str, ...] = ()
    """Manifests that did not answer: a package that is not listed may still be a dependency."""


def observe(root: Path, registry: AssetCatalog) -> RepositoryFacts:
    asked = list(_leaves(asset.when for asset in registry.assets))
    paths = frozenset(one.path for one in asked if isinstance(one, PathExists) and (root / one.path).exists())
    if not any(isinstance(one, DependsOn) for one in asked):
        return RepositoryFacts(paths)
    packages, unreadable = set[str](), list[str]()
    for pattern, names_in in _MANIFESTS.items():
        for manifest in sorted(root.glob(pattern)):
            try:
                packages.update(map(package_key, names_in(read_text(manifest, MAX_MANIFEST_BYTES))))
            except (GridError, ValueError, TypeError, AttributeError, RecursionError):
                unreadable.append(str(manifest))
    return RepositoryFacts(paths, frozenset(packages), tuple(unreadable))


def package_key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _leaves(selectors: Iterable[Selector]) -> Iterator[Selector]:
    for selector in selectors:
        yield from _leaves(selector.selectors) if isinstance(selector, AllOf) else [selector]


def _at(table: Any, *paths: str) -> list[Any]:
    """The entries of the tables or lists at these dotted paths, in which `*` is any key."""
    entries = []
    for path in paths:
        found = [table]
        for key in path.split("."):
            found = [value for one in found for name, value in one.items() if key in (name, "*")]
        entries += [entry for one in found for entry in one]
    return entries


def _requirements(lines: Iterable[Any]) -> list[str]:
    starts = (re.match(r"\s*(\w[\w.-]*)\s*(?:[][<>=!~;@(#\\]|$)", line) for line in lines if isinstance(line, str))
    return [start[1] for start in starts if start]


def _pyproject(text: str) -> list[str]:
    standard = ("project.dependencies", "project.optional-dependencies.*", "dependency-groups.*")
    poetry = ("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies")
    return _requirements(_at(tomllib.loads(text), *standard, *poetry))


def _package_json(text: str) -> list[str]:
    return _at(json.loads(text), "dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def _cargo(text: str) -> list[str]:
    tables = ("dependencies", "dev-dependencies", "build-dependencies", "workspace.dependencies")
    return _at(tomllib.loads(text), *tables, "target.*.dependencies")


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
