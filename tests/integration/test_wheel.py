"""Installed into a new environment, from a wheel or from git, it works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from gridstation import __version__

PROJECT = Path(__file__).parents[2]


def newest_python():
    """On the path, or installed by pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for name in (f"python3.{minor}" for minor in range(20, sys.version_info.minor, -1)):
        for python in filter(None, [shutil.which(name), *pyenv.glob(f"versions/*/bin/{name}")]):
            if subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode == 0:
                return python
    return sys.executable


@pytest.fixture
def wheel(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True)
    return next(tmp_path.glob("*.whl"))


def test_the_wheel_holds_every_prompt_skill_and_page(wheel):
    source = PROJECT / "src"
    files = {path for path in (source / "gridstation").rglob("*") if path.is_file() and path.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as archive:
        assert files == {source / name for name in archive.namelist() if name.startswith("gridstation/")}


@pytest.fixture
def repository(site):
    """What a commit of the checkout would hold, so that an ignored file cannot stand in for a missing one."""
    folder = site.root / "gridstation"
    shutil.copytree(PROJECT / "src", folder / "src")
    for name in (".gitignore", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, folder)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Release"]):
        site.git(*command, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("source", "find_python"),
    [("repository", lambda: sys.executable), ("wheel", newest_python)],
    ids=["from git on this python", "the wheel on the newest"],
)
def test_an_installation_does_the_main_job_without_extras_and_with_them(request, site, source, find_python):
    environment, source = site.root / "environment", request.getfixturevalue(source)
    subprocess.run([find_python(), "-m", "venv", "--without-pip", environment], check=True)

    def install(extras=""):
        requirement = f"gridstation{extras} @ {source.as_uri() if isinstance(source, Path) else source}"
        options = ["--quiet", "--python", environment / "bin/python", "--constraint", PROJECT / "constraints.txt"]
        subprocess.run([find_uv_bin(), "pip", "install", *options, requirement], cwd=site.root, check=True)

    def grid(*arguments, **env):
        argv = [environment / "bin/grid", *arguments]
        return subprocess.run(argv, cwd=site.repo, env=site.env | env, input="", capture_output=True, text=True)

    install()
    demo = grid("demo")
    assert demo.returncode == 0 and "beads landed" in demo.stdout, demo.stderr
    assert __version__ in grid("--version").stdout
    assert grid(_GRID_COMPLETE="bash_complete", COMP_WORDS="grid bead ro", COMP_CWORD="2").stdout == "plain,round\n"
    bead = site.bead()
    assert "[semantic]" in grid("index").stderr and "[mcp]" in grid("mcp").stderr

    install("[mcp,notify,otel,semantic,cluster]")
    assert grid("mcp").returncode == 0 and grid("up", "--until-idle").returncode == 0
    assert site.state(bead) == "landed"
