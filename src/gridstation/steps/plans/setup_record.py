"""Decides whether what `setup` left in a clean checkout may serve another run.

It always may for the same tree. For another tree it may only if `setup` does nothing but install packages, and no file
that says which has changed. Any other `setup` may build from the sources, so it starts again from nothing.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from gridstation.base.files import write_whole
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.git import GitError, nul_split
from gridstation.git.siblings import sibling_bases
from gridstation.steps.project import Project

PACKAGE_FOLDERS = re.compile(r"(?:^|/)(?:node_modules|\.venv|[^/]+\.egg-info|\.husky/_)/$")
_INSTALLS = re.compile(r"uv (?:venv|sync|pip install)\b|npm (?:ci|install)\b|(?:pnpm|yarn|bun) install\b")
# A path that is installed without -e is copied, and so goes stale.
_COPIES_SOURCES = re.compile(r"""--no-editable|--install-links|[|`]|\$\(|(?<! -e)(?<!editable) ['"]?\.(?:[/\['" ]|$)""")
_DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|[^/]*\.lock[b]?|uv\.toml|\.python-version|\.n(?:pm|vm)rc|\.yarnrc[^/]*"
    r"|package(?:-lock)?\.json|npm-shrinkwrap\.json|pnpm-[^/]+\.yaml|\.pnpmfile\.cjs|bunfig\.toml|binding\.gyp)$"
    r"|(?:^|/)(?:patches|\.yarn)/|(?:req|constraint|dep).*\.(?:txt|in|pip)$|\.(?:prisma|patch|whl|tgz|pyx|c|cc|cpp|h|rs)$"
)
_RECORD_FILE = ".installed"


class SetupRecord(Struct, frozen=True):
    """What `setup` left in a clean checkout, and the commit and settings that it ran with."""

    commit: str
    settings: str
    products: list[str]
    packages: str
    """A digest of what its package folders listed, which a plan may have added to since."""
    packages_only: bool


def still_good(project: Project, checkout: CleanCheckout, commit: str) -> list[str] | None:
    """Return the files that `setup` left and that may stay, or None if it has to run again."""
    record = _read(checkout)
    if record is None or record.settings != _settings_digest(project):
        return None
    present = all(os.path.lexists(checkout.path / path) for path in record.products)
    if not present or record.packages != _packages_digest(checkout.path, record.products):
        return None
    try:
        words = nul_split(project.repository.git("diff-tree", "-r", "-z", "--name-status", record.commit, commit))
    except GitError:
        return None  # No ref holds that commit.
    changes = list(zip(words[::2], words[1::2], strict=True))
    if changes and not record.packages_only:
        return None
    if any(_affects_setup(project.config.setup, status, path) for status, path in changes):
        return None
    return record.products


def note(project: Project, checkout: CleanCheckout, commit: str) -> None:
    """Record what `setup` left in the checkout, just after it has passed."""
    root = project.repository.root
    copied = [f"{match.relative_to(root)}/" for pattern in project.config.copy for match in root.glob(pattern)]
    left = [path for path in checkout.not_tracked() if not path.endswith("__pycache__/")]
    packages = [path for path in left if PACKAGE_FOLDERS.search(path)]
    built = [path for path in left if path not in packages and not _overlaps(f"{path.rstrip('/')}/", copied)]
    packages_only = only_installs(project.config.setup) and not (
        built or _has_copies(checkout.path) or checkout.submodules(commit)
    )
    products = packages if packages_only else left
    record = SetupRecord(
        commit, _settings_digest(project), products, _packages_digest(checkout.path, products), packages_only
    )
    write_whole(checkout.folder / _RECORD_FILE, msgspec.json.encode(record))


def forget(checkout: CleanCheckout, *, keeping_packages: bool = False) -> None:
    """Delete the record, so that `setup` runs again. `keeping_packages` spares one that lists only packages."""
    record = _read(checkout)
    if not (keeping_packages and record and record.packages_only):
        (checkout.folder / _RECORD_FILE).unlink(missing_ok=True)


def only_installs(setup: str) -> bool:
    """Return whether every command of `setup` installs packages, and copies none of the project's sources."""
    commands = [command.strip() for command in re.split(r"&&|;|\n", setup) if command.strip()]
    return all(_INSTALLS.match(command) and not _COPIES_SOURCES.search(command) for command in commands)


def _has_copies(root: Path) -> bool:
    """Return whether a path dependency was installed as a copy, which would not follow its sources."""
    origins = [path.read_bytes() for path in root.glob(".venv/lib/*/site-packages/*.dist-info/direct_url.json")]
    copied_by_python = any(
        b'"dir_info"' in content and not re.search(rb'"editable": ?true', content) for content in origins
    )
    locks = [path.read_bytes() for name in ("yarn.lock", "pnpm-lock.yaml", "bun.lock") for path in root.glob(name)]
    return copied_by_python or any(re.search(rb"[@ '\"]file:", content) for content in locks)


def outdate_builds(checkout: CleanCheckout) -> None:
    """Touch the Python manifests, because uv reuses a folder's build for as long as its manifest keeps its time."""
    for path in nul_split(checkout.git("ls-files", "-z", "*pyproject.toml", "*setup.py", "*setup.cfg")):
        os.utime(checkout.path / path, follow_symlinks=False)


def _affects_setup(setup: str, status: str, path: str) -> bool:
    # An editable install can list the packages that there were.
    new_package = status != "M" and path.endswith(".py") and (path.endswith("__init__.py") or "/" not in path)
    return bool(new_package or _DEPENDENCY_FILE.search(path) or path in setup)


def _overlaps(path: str, others: list[str]) -> bool:
    return any(path.startswith(other) or other.startswith(path) for other in others)


def _settings_digest(project: Project) -> str:
    """Return a digest of what `setup` may read beside the commit: settings, copied files and siblings."""
    repository = project.repository
    copied = sorted(match for pattern in project.config.copy for match in repository.root.glob(pattern))
    outside = [*(f"{path} {path.lstat().st_mtime_ns}" for path in copied), *sibling_bases(repository, fetch=False)]
    return project.record.settings_digest(ascii(outside))


def _packages_digest(root: Path, products: list[str]) -> str:
    folders = [root / path for path in products if PACKAGE_FOLDERS.search(path)]
    listed = (
        entry for folder in folders for name in ("[!._]*", "lib/*/site-packages/[!._]*") for entry in folder.glob(name)
    )
    return hashlib.sha256(b"\0".join(sorted(map(os.fsencode, listed)))).hexdigest()


def _read(checkout: CleanCheckout) -> SetupRecord | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode((checkout.folder / _RECORD_FILE).read_bytes(), type=SetupRecord)
    return None
