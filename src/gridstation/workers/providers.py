"""Chooses the lease provider for each label. Nothing of Temporal is imported until a job asks for a worker."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gridstation.base.errors import GridError
from gridstation.config import ComputeConfig
from gridstation.engine.lease import Provider
from gridstation.engine.slots import OwnSlots
from gridstation.runtime.jobs import LOCAL

if TYPE_CHECKING:
    from gridstation.steps.project import Project


def lease_providers(
    config: ComputeConfig, projects: Mapping[str, "Project"], home: Path, root: Callable[[], Path]
) -> Callable[[str], Provider]:
    """Return the function that gives a label's provider: this machine's own slots for `local`, else the workers."""
    lock = threading.Lock()

    @cache
    def workers() -> Provider:
        check_workers(config, home, ())
        from gridstation.workers.remote import Workers
        from gridstation.workers.temporal_client import TemporalClient

        return Workers(config, projects, TemporalClient(config, home))

    def provider(label: str) -> Provider:
        if label == LOCAL:
            return OwnSlots(root(), config.slots or os.cpu_count() or 1)
        with lock:  # Each lease has its own thread, and all must share one connection.
            return workers()

    return provider


def check_workers(config: ComputeConfig, home: Path, projects: Iterable["Project"]) -> None:
    """Refuse settings with which no job could reach a worker. This contacts no other machine."""
    from gridstation.workers.connection import api_key, pem, require_extra
    from gridstation.workers.transport import remote_of

    if not config.temporal:
        remedy = 'Add it under [compute] in grid.toml, such as: temporal = "localhost:7233"'
        raise GridError("Workers are reached through a Temporal server, and none is named.", remedy)
    for project in projects:
        remote_of(project.repository, config.remote)
    require_extra()
    api_key(config)
    for name in (config.tls_ca, config.tls_cert, config.tls_key):
        pem(home, name)
