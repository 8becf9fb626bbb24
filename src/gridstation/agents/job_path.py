"""The PATH and the Python of a job: its own checkout's, and never the user's active environment."""

import hashlib
import os
import re
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from gridstation.runtime.programs import ProgramError, find_program, run_program

ENVIRONMENT = ".venv"
PROGRAMS = "programs"
"""Under the work folder: folders of links and shims that stand on a job's PATH."""
ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
COREPACK_PROGRAMS = ("pnpm", "pnpx", "yarn", "yarnpkg")
"""What corepack can fetch and run, in the version that a project pins."""
# Corepack would otherwise ask before it downloads, add a pin to package.json, and move the user's default version.
_COREPACK_SHIM = """#!/bin/sh
export COREPACK_ENABLE_DOWNLOAD_PROMPT=0 COREPACK_ENABLE_AUTO_PIN=0 COREPACK_DEFAULT_TO_LATEST=0
exec corepack {program} "$@"
"""
_PYTHON = r"(python|pypy|pip)[\d.]*w?(-config)?"
_SITE_FOLDERS = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"
_TIMEOUT_SECONDS = 20
# Sessions start together. With these, one of them finds an answer out and the others have it from the cache.
_UV_LOCK, _PYTHON_LOCK = threading.Lock(), threading.Lock()


def job_path(root: Path, checkout: Path, programs: Path, kept: Collection[str]) -> list[str]:
    """Return a job's PATH: the station's, less the user's Python environments, with the checkout in place of `root`.

    `kept` names the variables that the user lets jobs inherit. An environment that one of them names stays.
    Corepack's shims come last, so that they never hide a real program.
    """
    active = {os.environ[name] for name in ACTIVE if os.environ.get(name) and name not in kept}
    if os.environ.get("CONDA_DEFAULT_ENV") == "base":
        # That one is the machine's Python, and no project's.
        active.discard(os.environ.get("CONDA_PREFIX", ""))
    environments = {Path(prefix).resolve() for prefix in active}
    folders = []
    for entry, folder, inside in _entries_of(os.environ.get("PATH", os.defpath), root, Path.home()):
        is_environment = inside and (folder.parent / "pyvenv.cfg").exists() and "VIRTUAL_ENV" not in kept
        if (is_environment or folder.parent in environments) and folder.is_dir():
            folders.append(str(_without_python(folder, programs)))
        else:
            folders.append(str(checkout / folder.relative_to(root)) if inside else entry)
    return [*folders, *_corepack_shims(os.pathsep.join(folders), programs)]


def is_available(program: str) -> bool:
    """Say whether the program is on the station's PATH, or corepack is there to stand in for it."""
    return bool(find_program(program) or (program in COREPACK_PROGRAMS and find_program("corepack")))


def own_programs(programs: Path) -> Path:
    """Return a folder with links to uv, which comes with gridstation."""
    # It asks sysconfig, whose first use is not safe on several threads at once.
    with _UV_LOCK:
        uv = _uv()
    return _folder_of_links(programs, [uv, uv.with_name("uvx")])


def python_path(root: Path, checkout: Path, path: str, *, has_environment: bool) -> list[str]:
    """Return the checkout's folders for what the job's Python would import from `root` by an editable install.

    That Python is the one on `path`, unless the checkout has an environment, which `copy` may have taken from the user.
    """
    if has_environment:
        folders = _editable_folders(checkout.glob(f"{ENVIRONMENT}/lib/*/site-packages"), root)
    else:
        python = find_program("python3", path) or find_program("python", path)
        with _PYTHON_LOCK:
            folders = _editable_folders_of(python, root) if python else []
    # The work folder may itself lie under a repository in the user's home.
    return [
        str(checkout / folder.relative_to(root)) for folder in folders if not folder.is_relative_to(checkout.parent)
    ]


@cache
def _entries_of(path: str, root: Path, home: Path) -> list[tuple[str, Path, bool]]:
    """Return each entry of a PATH, its real folder, and whether that is part of the project at `root`."""
    entries = [
        (entry, Path(entry).resolve() if entry.startswith("/") else Path(entry)) for entry in path.split(os.pathsep)
    ]
    return [(entry, folder, folder.is_relative_to(root) and root != home) for entry, folder in entries]


@cache
def _uv() -> Path:
    from uv import find_uv_bin

    return Path(find_uv_bin())


@cache
def _editable_folders_of(python: str, root: Path) -> list[Path]:
    try:
        sites = run_program([python, "-c", _SITE_FOLDERS], cwd=Path("/"), timeout=_TIMEOUT_SECONDS).text.splitlines()
    except ProgramError:
        return []
    return _editable_folders(map(Path, sites), root)


def _editable_folders(sites: Iterable[Path], root: Path) -> list[Path]:
    found = []
    for file in (file for site in sites for name in ("*.pth", "_*editable*.py") for file in site.glob(name)):
        # A .pth file lists folders to import from. A finder maps each package to its own folder or file.
        for named in re.findall(r"""(?m)(?:^|['"])(/[^'"\n]+)""", file.read_text(errors="replace")):
            found.append(Path(named).resolve() if file.suffix == ".pth" else Path(named).resolve().parent)
    return [folder for folder in dict.fromkeys(found) if folder.is_relative_to(root)]


def _corepack_shims(path: str, programs: Path) -> list[str]:
    """Return a folder of shims for the package managers that `path` lacks, or none if it also lacks corepack."""
    if not find_program("corepack", path):
        return []
    shims = {name: _COREPACK_SHIM.format(program=name) for name in COREPACK_PROGRAMS if not find_program(name, path)}
    return [str(_folder_of(programs, shims))] if shims else []


def _without_python(folder: Path, programs: Path) -> Path:
    """Return a folder of links to an environment's other programs. Jobs still need conda's node, git or compiler."""
    return _folder_of_links(programs, _other_programs(folder, folder.stat().st_mtime_ns))


@cache
def _other_programs(folder: Path, changed_at: int) -> list[Path]:
    """Return the folder's programs that do not run Python, and `grid`. `changed_at` only keys the cache."""
    others = []
    for program in sorted(folder.iterdir()):
        with suppress(OSError), program.open("rb") as file:
            start = file.read(400)
            runs_python = re.fullmatch(_PYTHON, program.name) or (start.startswith(b"#!") and b"/python" in start)
            if program.name == "grid" or not runs_python:
                others.append(program)
    return others


def _folder_of_links(programs: Path, targets: list[Path]) -> Path:
    return _folder_of(programs, {target.name: target for target in targets})


def _folder_of(programs: Path, entries: Mapping[str, Path | str]) -> Path:
    """Return a folder that is named by its entries. Each is a link's target or a script's text."""
    folder = programs / hashlib.sha256(b"\0".join(map(os.fsencode, entries.values()))).hexdigest()[:12]
    if not folder.is_dir():
        programs.mkdir(parents=True, exist_ok=True)
        import tempfile  # It loads every compressor, and each verb loads this module.

        with tempfile.TemporaryDirectory(dir=programs) as scratch:
            draft = Path(scratch, "links")
            draft.mkdir()
            for name, entry in entries.items():
                if isinstance(entry, Path):
                    (draft / name).symlink_to(entry)
                else:
                    (draft / name).write_text(entry)
                    (draft / name).chmod(0o755)
            with suppress(OSError):  # Another job has just made it.
                draft.rename(folder)
    return folder
