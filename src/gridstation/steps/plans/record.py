"""What this station has seen of each substation's plans, as small files. Losing them costs a run, and nothing else."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from gridstation.base.files import write_whole
from gridstation.base.home import Home
from gridstation.config import Config

if TYPE_CHECKING:
    from gridstation.steps.plans.model import ScriptResult
    from gridstation.steps.plans.tally import Tally

FAILURE_SECONDS = 3600
"""How long a recorded failure is trusted, since its cause may lie outside the commit."""
FLAKES_SECONDS = 7 * 24 * 3600


class Flakes(Struct, frozen=True):
    substation: str
    beads: list[str]
    """Those whose plan failed and then passed on the same tree, in the last week."""


class PlanRecord:
    """Which scripts passed or failed on which `state`: a tree and the siblings' commits, as `state_of` names them."""

    def __init__(self, home: Home, config: Config, substation: str) -> None:
        self._folder = _folder(home, substation)
        own, station = config.substations[substation], config.station
        self._settings = own.setup, own.copy, own.env, own.siblings, station.sandbox, station.inherit, config.sandbox

    def settings_digest(self, script: str) -> str:
        """Return a digest of the script and of everything in grid.toml that affects how it runs."""
        return hashlib.sha256(msgspec.json.encode([script, *self._settings], order="sorted")).hexdigest()[:16]

    def has_ever_passed(self, script: str) -> bool:
        return (self._folder / self.settings_digest(script) / "passed").exists()

    def has_passed(self, script: str, state: str) -> bool:
        return (self._folder / self.settings_digest(script) / "passed" / state).exists()

    def failure(self, script: str, state: str) -> str | None:
        """Return what the script printed if it recently failed on that state, else None."""
        path = self._folder / self.settings_digest(script) / "failed" / state
        with suppress(FileNotFoundError):
            if 0 <= time.time() - path.stat().st_mtime < FAILURE_SECONDS:
                return path.read_text()
        return None

    def tally(self, script: str, state: str) -> "Tally | None":
        """Return what the script said of its tests when it passed on that state, if that is known."""
        from gridstation.steps.plans.tally import Tally

        with suppress(FileNotFoundError, msgspec.DecodeError):
            path = self._folder / self.settings_digest(script) / "passed" / state
            return msgspec.json.decode(path.read_bytes(), type=Tally)
        return None

    def note(self, script: str, state: str, result: "ScriptResult") -> None:
        """Record that the script passed on that state, with its tally, or that it failed, with its output."""
        outcome, opposite = ("passed", "failed") if result.passed else ("failed", "passed")
        contents = msgspec.json.encode(result.tally) if result.passed else result.output.encode()
        write_whole(self._folder / self.settings_digest(script) / outcome / state, contents)
        (self._folder / self.settings_digest(script) / opposite / state).unlink(missing_ok=True)

    def note_flake(self, session: str, bead: str) -> None:
        write_whole(self._folder / "flaky" / session, bead.encode())


def recent_flakes(home: Home, substation: str) -> Flakes:
    files = sorted((path.stat().st_mtime, path) for path in (_folder(home, substation) / "flaky").glob("[!.]*"))
    return Flakes(substation, [path.read_text() for at, path in files if at > time.time() - FLAKES_SECONDS])


def _folder(home: Home, substation: str) -> Path:
    return home.control / "plans" / substation
