"""Turns a job's confinement into a bubblewrap command line."""

import os
import sys
from pathlib import Path

from gridstation.runtime.jobs import Job, Mount
from gridstation.runtime.programs import ProgramError, find_program, run_program

TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
# Without --cap-drop, a job that runs as root could mount everything writable again.
_BASE = (
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
)


def unavailable() -> str | None:
    """Return why jobs cannot be confined on this machine, or None if they can. It finds out by trying."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    if not find_program("bwrap"):
        return "bubblewrap (bwrap) is not installed"
    try:
        tried = run_program(["bwrap", *_BASE, "true"], timeout=10)
    except ProgramError as error:
        return error.problem.rstrip(".")
    return f"bubblewrap cannot run here ({tried.complaint})" if tried.code else None


def confined(job: Job, files: Path) -> tuple[str, ...]:
    """Return the job's command wrapped in bubblewrap, with its `files` folder writable."""
    assert job.confinement
    mounts = [*job.confinement.mounts, Mount("write", files)]
    mounts = [Mount(mount.access, Path(os.path.realpath(mount.path)), mount.source) for mount in mounts]
    mounts = [mount for mount in mounts if os.path.exists(mount.path)]  # noqa: PTH110 - Path.exists may raise
    temporary = [Mount("hide", path.resolve()) for path in (*TEMPORARY, *_own_temporary()) if path.is_dir()]
    mounts = [*temporary, *_needed_from(temporary, job, mounts), *mounts]
    arguments = [find_program("bwrap") or "bwrap", *_BASE]
    if not job.confinement.network:
        arguments.append("--unshare-net")
    # Outermost first, since each mount covers what lies below it.
    for mount in sorted(mounts, key=lambda mount: len(mount.path.parts)):
        arguments += _arguments(mount)
    return (*arguments, "--chdir", str(job.workdir), "--", *job.command)


def _own_temporary() -> list[Path]:
    folder = os.environ.get("TMPDIR", "")
    return [Path(folder)] if folder.startswith("/") else []


def _needed_from(temporary: list[Mount], job: Job, mounts: list[Mount]) -> list[Mount]:
    """Return read-only mounts for the repositories and programs that live in a temporary folder.

    Those folders otherwise start empty. The station's own Python and code count too, since a job may name them in a
    script without having them on its PATH.
    """
    named = [*job.command, *job.env.get("PATH", os.environ.get("PATH", "")).split(os.pathsep), str(Path.home())]
    named += [sys.executable, sys.prefix, sys.base_prefix, __file__]
    absolute = [name for name in named if name.startswith("/") and "\n" not in name]
    # Both ends of a link, as a virtual environment's Python is one.
    paths = [Path(form(name)) for name in absolute for form in (os.path.normpath, os.path.realpath)]
    paths += [mount.path for mount in mounts if mount.access != "hide"]
    tops = {
        folder.path / path.relative_to(folder.path).parts[0]
        for folder in temporary
        for path in paths
        if folder.path in path.parents
    }
    return [Mount("read", top) for top in sorted(tops - {folder.path for folder in temporary}) if top.exists()]


def _arguments(mount: Mount) -> list[str]:
    if mount.access != "hide":
        return ["--bind" if mount.access == "write" else "--ro-bind", str(mount.source or mount.path), str(mount.path)]
    return ["--tmpfs", str(mount.path)] if mount.path.is_dir() else ["--dev-bind", "/dev/null", str(mount.path)]
