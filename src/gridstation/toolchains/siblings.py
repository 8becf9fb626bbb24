"""Finds the neighbouring repositories that a project's path dependencies point into."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gridstation.base.errors import GridError
from gridstation.base.home import find_checkout
from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.table import TOOLCHAINS


def siblings_of(project: ProjectFiles) -> tuple[str, ...]:
    """Return the relative path of each repository that the project depends on, directly or through another."""
    tops = {project.root}
    projects = [project]  # Grows during the loop.
    for dependant in projects:
        for target in _targets_outside(dependant):
            # A neighbour that cannot be read is still a sibling, with none of its own.
            with suppress(GridError, OSError, ValueError):
                checkout = find_checkout(target)
                if checkout and checkout.top not in tops and _is_beside(checkout.top, project.root):
                    tops.add(checkout.top)
                    projects.append(ProjectFiles.tracked(checkout.top))
    return tuple(sorted(os.path.relpath(top, project.root) for top in tops - {project.root}))


def _targets_outside(project: ProjectFiles) -> Iterator[Path]:
    readers = {pattern: read for toolchain in TOOLCHAINS for pattern, read in toolchain.paths.items()}
    for pattern, read in readers.items():
        for file in project.matching(pattern, f"*/{pattern}"):
            if ".." not in project.text(file):
                continue
            for path in read(project, file):
                # Links are not resolved, since the sibling must be at the path that the file names.
                target = Path(os.path.normpath((project.root / file).parent / path))
                if path.isprintable() and not path.startswith("/") and not target.is_relative_to(project.root):
                    yield target


def _is_beside(top: Path, root: Path) -> bool:
    return not (root.is_relative_to(top) or top.is_relative_to(root))
