"""Connects to the Temporal server that `[compute]` names."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from gridstation.base.errors import GridError, extra_remedy
from gridstation.base.text import one_line
from gridstation.config import ComputeConfig

if TYPE_CHECKING:
    from temporalio.client import Client

CONNECT_SECONDS = 10


def require_extra() -> None:
    if find_spec("temporalio") is None:
        raise GridError(
            "Workers need the cluster extra, and temporalio is not installed.",
            extra_remedy("cluster"),
        )


def api_key(config: ComputeConfig) -> str | None:
    if config.key_env and not os.environ.get(config.key_env):
        raise GridError(f"{config.key_env} is not set, and compute.key_env names it.", "Set it to Temporal's API key.")
    return os.environ[config.key_env] if config.key_env else None


def pem(home: Path, name: str | None) -> bytes | None:
    """Read a certificate or key file that the settings name, relative to the home. Return None if they name none."""
    try:
        return (home / Path(name).expanduser()).read_bytes() if name else None
    except (OSError, RuntimeError) as error:
        raise GridError(f"{name} cannot be read: {error}.", "Correct it under [compute] in grid.toml.") from error


def unreachable(config: ComputeConfig, error: BaseException) -> GridError:
    """Return the error to raise when the Temporal server cannot be reached."""
    cause = one_line(str(error) or "it did not answer", 300).rstrip(".")
    if "refused" in cause.lower() or "tcp connect" in cause:
        cause = "the connection was refused"
    problem = f"The Temporal server at {config.temporal} cannot be reached: {cause}."
    return GridError(problem, "Start it, or correct [compute] in grid.toml.")


async def connect(config: ComputeConfig, home: Path, identity: str) -> "Client":
    import asyncio

    from temporalio.client import Client, TLSConfig

    assert config.temporal
    authority, certificate, key = (pem(home, name) for name in (config.tls_ca, config.tls_cert, config.tls_key))
    secure = bool(config.key_env or authority or certificate) if config.tls is None else config.tls
    tls = TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key) if secure else False
    connecting = Client.connect(
        config.temporal, namespace=config.namespace, api_key=api_key(config), tls=tls, identity=identity
    )
    try:
        return await asyncio.wait_for(connecting, CONNECT_SECONDS)
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise unreachable(config, error) from error
