"""Checks what would stop every bead, before a station starts or reloads."""

from gridstation.base.errors import GridError
from gridstation.packs.grid import Grid
from gridstation.skills.writer import check_templates
from gridstation.workers.providers import check_workers


def preflight(grid: Grid) -> list[GridError]:
    """Raise what would stop every bead, and return the warnings. It writes nothing."""
    if not grid.projects:
        grid.station.substation(None)  # Raises the error for an empty roster.
    for project in grid.projects.values():
        project.repository.check()
    if grid.uses_workers:
        check_workers(grid.config.compute, grid.station.home.path, grid.projects.values())
    if not grid.sends_agents:
        for environment in grid.agents.in_use:
            environment.check_installed()
    grid.check_parts()
    grid.briefs.check()
    check_templates(grid.assets)
    warning = grid.sandbox.check()
    return [warning] if warning else []
