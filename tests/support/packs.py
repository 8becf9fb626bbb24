"""Packs as installed distributions, in a folder that only one site has on its import path."""

import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def site_with_packs(site):
    """For a fixture: verbs that run in this process find the site's packs too, and the next test does not."""
    (site.root / "packages").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site.root / "packages")
        yield site
    for name in [name for name in sys.modules if name.startswith(("pack_", "grid_changelog", "grid_sampler"))]:
        del sys.modules[name]


def install_example(name, folder):
    """Builds and installs one of the example packs, and returns the folder to import it from."""
    return install(shutil.copytree(EXAMPLES / name, folder / "source"), folder)


def install(source, folder):
    """Builds and installs the project at `source`, and returns the folder to import it from."""
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "--isolated", "install", *offline, "--target", folder / "packages", source]
    subprocess.run(command, check=True, capture_output=True)
    return folder / "packages"


def offer(site, name, source, *, package=None):
    """Writes what an installer would, for a pack whose whole source is one module that defines PACK."""
    folder, package = site.root / "packages", package or f"pack_{name}"
    (info := folder / f"{package}-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[gridstation.packs]\n{name} = {package}:PACK\n")
    (folder / f"{package}.py").write_text(dedent(source))
    site.env["PYTHONPATH"] = str(folder)


# What the step does depends on the bead, so that one station carries them all.
TRIAL = """
    import asyncio, json, pathlib, sys
    from gridstation import Advance, Circuit, Escalate, GridError, Pack, Rewind, Run, Step

    def looks(work):
        (work.worktree / "stray.txt").write_text("x")
        files = [work.read(name) for name in ("./app-looks.txt", pathlib.Path("link"), "none")]
        seen = [work.substation, dict(work.params), work.changed_files, files, work.read("app-looks.txt", at_base=True)]
        return Advance(summary=json.dumps(seen))

    def asks(work):
        return Advance() if work.gate_resolved else Escalate(summary="Look {first}.", evidence="Odd\\x1b[2J")

    def judged(job):
        return Escalate(summary=f"Exit {job.exit_code}: {job.output}")

    def stumbles(work):
        print("Trying")
        if (tried := pathlib.Path(__file__).with_name("tried")).exists():
            return Advance()
        tried.touch()
        (work.worktree / "half-done.txt").write_text("x")
        raise GridError("The linter's server is down.")

    def cancelled(work):
        raise asyncio.CancelledError

    STEPS = {
        "stumbles": stumbles,
        "cancelled": cancelled,
        "mistypes": lambda work: Rewind(summary="No.", evidence=["a"]),
        "strays": lambda work: work.read(work.worktree / "README.md"),
        "looks": looks,
        "asks": asks,
        "runs": lambda work: Run(command=["sh", "-c", "touch litter.txt; echo walrus; [ $GRID_ROUND = 2 ]"]),
        "judges": lambda work: Run(command=["sh", "-c", "cat $0; exit 3", pathlib.Path("app-judges.txt")], then=judged),
        "lacks": lambda work: Run(command=["no-such-linter"]),
        "breaks": lambda work: 1 / 0,
        "exits": lambda work: sys.exit(0),
        "forgets": lambda work: None,
    }
    PACK = Pack(
        name="trial",
        capabilities={"trial.check": lambda work: STEPS[work.bead.id.removeprefix("app-")](work)},
        circuits=[Circuit(name="tried", extends="quick", steps=[
            Step(name="trial", capability="trial.check", after="build", params={"level": "high"})
        ])],
    )
"""


def begin_trial(site, *names, after="build"):
    offer(site, "trial", TRIAL.replace('after="build"', f'after="{after}"'))
    site.configure(station={"packs": ["trial"], "circuit": "tried", "max_sessions": 12})
    site.load(*({"id": f"app-{name}"} for name in names))
    site.grid("approve", "--ready")
