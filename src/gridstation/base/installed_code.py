"""Keeps a long-lived process on the code that it started with, and tells when other code has been installed.

Much of this package is imported only when it is first used. An upgrade in between would give a running station a mix
of two versions, or a module that is gone. So the station reads every file of the package as it starts, which is much
cheaper than importing them, and imports from that copy.
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType

_PACKAGE = Path(__file__).parents[1]
_pinned: dict[str, bytes] = {}
"""The package's files as `pin` read them, by path."""


@cache
def pin() -> str:
    """Make this process import the package as it is now, whatever is installed later. Return its fingerprint."""
    stamp = _stamp()
    _pinned.update(_read_files())
    sys.meta_path.insert(0, _PinnedFinder())
    return f"{stamp}:{_digest(_pinned)}"


def is_pinned(path: Path) -> bool:
    return str(path) in _pinned


def read_package_file(path: Path) -> bytes:
    """Return a file of the package as it was pinned, or from the disk in a process that has pinned nothing."""
    return _pinned[str(path)] if is_pinned(path) else path.read_bytes()


def is_installed(fingerprint: str) -> bool:
    """Return whether the package on the disk is the one that `pin` gave this fingerprint for.

    Sizes and times settle the usual case. If they differ the contents decide, so that a reinstall is no upgrade.
    """
    stamp, _, digest = fingerprint.partition(":")
    return stamp == _stamp() or digest == _digest(_read_files())


class _PinnedFinder:
    """An import hook that finds the pinned modules, also those whose files are gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = f"{_PACKAGE.parent}/{name.replace('.', '/')}"
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in _pinned:
                return spec_from_file_location(name, file, loader=_PinnedLoader(name, file))
        return None


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        """Return the usual cached bytecode while the file is unchanged, and else compile the pinned source."""
        source = _pinned[self.path]
        with suppress(OSError, SyntaxError, ValueError):
            code = super().get_code(fullname)
            if self.get_data(self.path) == source:
                return code
        return compile(source, self.path, "exec", dont_inherit=True)


def _files(folder: str) -> Iterator[os.DirEntry[str]]:
    """Yield the files under a folder in a fixed order, without caches and hidden files."""
    with suppress(OSError):  # An upgrade may be removing it.
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            if entry.is_dir():
                yield from _files(entry.path)
            else:
                yield entry


def _stamp() -> str:
    """Return a hash of the files' paths, sizes and times."""
    stamp = hashlib.sha256()
    with suppress(OSError):
        for entry in _files(str(_PACKAGE)):
            status = entry.stat()
            stamp.update(os.fsencode(f"{entry.path} {status.st_size} {status.st_mtime_ns}\n"))
    return stamp.hexdigest()


def _read_files() -> dict[str, bytes]:
    contents = {}
    for entry in _files(str(_PACKAGE)):
        with suppress(OSError):
            contents[entry.path] = Path(entry.path).read_bytes()
    return contents


def _digest(contents: Mapping[str, bytes]) -> str:
    """Return a hash of the files' names and contents, which is the same wherever they are installed."""
    digest = hashlib.sha256()
    for path, data in contents.items():
        digest.update(os.fsencode(f"{path.removeprefix(str(_PACKAGE))} {len(data)}\n"))
        digest.update(data)
    return digest.hexdigest()
