"""Reads a repository's tracked files. A file that is missing, huge or malformed reads as empty."""

import ast
import configparser
import json
import re
import tomllib
import warnings
from collections.abc import Iterable
from fnmatch import translate
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import read_text
from gridstation.git.git import Git, nul_split

MOST_BYTES = 1_000_000
# Some projects commit what they installed.
_INSTALLED = re.compile(r"(^|/)(node_modules|\.?venv|site-packages|\.tox|\.yarn|vendor)/")


class Commands(Struct, frozen=True):
    """What a toolchain found. Any part may be empty."""

    plan: str = ""
    setup: str = ""
    python_path: str = ""


class ProjectFiles:
    """The files that a worktree will have. Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self.root = root
        self.files = dict.fromkeys(sorted(path for path in files if path.isprintable() and not _INSTALLED.search(path)))
        self.malformed: dict[str, str] = {}
        """The parser's complaint about each file that `data` could not parse."""
        self._texts: dict[str, str] = {}
        self._tables: dict[str, dict[str, Any]] = {}

    @classmethod
    def tracked(cls, root: Path) -> Self:
        return cls(root, nul_split(Git(root)("ls-files", "-z")))

    def has(self, *paths: str) -> bool:
        """Say whether any of these files is tracked."""
        return any(path in self.files for path in paths)

    def has_folder(self, folder: str) -> bool:
        prefix = folder.rstrip("/") + "/"
        return any(path.startswith(prefix) for path in self.files)

    def matching(self, *patterns: str) -> list[str]:
        """List the files that match any of the shell patterns, in which `*` also matches a slash."""
        return list(filter(re.compile("|".join(map(translate, patterns))).match, self.files))

    def named(self, *names: str) -> list[str]:
        """List the files with any of these names, in any folder."""
        endings = tuple(f"/{name}" for name in names)
        return [path for path in self.files if path in names or path.endswith(endings)]

    def text(self, path: str) -> str:
        """Return a tracked file's text, or "" if it is not tracked or cannot be read."""
        if path not in self._texts:
            try:
                self._texts[path] = read_text(self.root / path, MOST_BYTES) if path in self.files else ""
            except GridError:
                self._texts[path] = ""
        return self._texts[path]

    def data(self, path: str) -> dict[str, Any]:
        """Parse a JSON or TOML file."""
        if path not in self._tables:
            parse = json.loads if path.endswith(".json") else tomllib.loads
            try:
                self._tables[path] = table(parse(self.text(path))) if self.has(path) else {}
            except (ValueError, RecursionError) as error:
                self._tables[path] = {}
                self.malformed[path] = str(error)
        return self._tables[path]

    def syntax(self, path: str) -> ast.Module:
        """Parse a Python file without running it."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text(path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError):  # It raises the second for some continuation lines with no key.
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def dig(value: object, *keys: str) -> object:
    """Follow the keys through nested tables. Return None if one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: object, *keys: str) -> dict[str, Any]:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def array(value: object, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def string(value: object, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def strings(value: object, *keys: str) -> list[str]:
    """Return the strings of an array, or a lone string as a list of one."""
    found = dig(value, *keys)
    items = found if isinstance(found, list) else [found]
    return [item for item in items if isinstance(item, str)]


def assignments(module: ast.Module) -> dict[str, ast.expr]:
    """Return what a Python file assigns to each name at its top level."""
    return {
        target.id: node.value
        for node in module.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
