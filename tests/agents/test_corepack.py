"""A job gets pnpm and yarn through corepack, where they are not installed."""

import os
import subprocess

import pytest

from gridstation.agents.job_path import job_path
from gridstation.agents.sandbox_policy import INHERITED, SandboxPolicy
from gridstation.base.home import Home
from gridstation.config import Config
from gridstation.runtime.local import inherited_variables

# Its `pnpm test` calls `pnpm lint`, as a project's script may.
COREPACK = """#!/bin/sh
[ "$2" = test ] && exec "$1" lint "two words"
echo "$1|$2|$3|$COREPACK_ENABLE_DOWNLOAD_PROMPT$COREPACK_ENABLE_AUTO_PIN$COREPACK_DEFAULT_TO_LATEST"
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def write(name, script):
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)

    return write


def path_in(folder):
    return os.pathsep.join(job_path(folder / "app", folder / "checkout", folder / "programs", ()))


def output(path, script):
    env = {"PATH": path, "COREPACK_ENABLE_AUTO_PIN": "1", "COREPACK_ENABLE_DOWNLOAD_PROMPT": "1"}
    return subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True).strip()


@pytest.mark.parametrize("manager", ["pnpm", "yarn"])
def test_a_missing_manager_runs_through_corepack_with_no_prompt_and_no_pin(tmp_path, install, manager):
    install("corepack", COREPACK)
    assert output(path_in(tmp_path), f"{manager} test") == f"{manager}|lint|two words|000"
    assert [path.name for path in (tmp_path / "bin").iterdir()] == ["corepack"]


def test_a_real_manager_wins_even_if_it_is_installed_later(tmp_path, install):
    install("corepack", COREPACK)
    before = path_in(tmp_path)
    install("pnpm", "#!/bin/sh\necho real")
    assert output(before, "pnpm test") == output(path_in(tmp_path), "pnpm test") == "real"


def test_there_are_no_shims_without_corepack(tmp_path, install):
    assert path_in(tmp_path) == str(tmp_path / "bin")


def test_jobs_inherit_corepacks_settings_and_not_its_credentials(monkeypatch):
    settings = {"COREPACK_INTEGRITY_KEYS", "COREPACK_HOME", "COREPACK_ENABLE_NETWORK"}
    credentials = {"COREPACK_NPM_TOKEN", "COREPACK_NPM_PASSWORD", "COREPACK_NPM_USERNAME"}
    for name in settings | credentials:
        monkeypatch.setenv(name, "")
    assert inherited_variables(INHERITED).keys() & (settings | credentials) == settings


def test_the_sandbox_lets_corepack_and_its_managers_fill_their_caches(tmp_path, install, monkeypatch):
    install("corepack", COREPACK)
    for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COREPACK_HOME", str(tmp_path / "managers"))
    policy = SandboxPolicy(Config(), Home(tmp_path / "home", tmp_path / "home/state"), {})
    mounts = policy.confinement([], tmp_path / "state/work", None, {}, network=True).mounts
    writable = {mount.path for mount in mounts if mount.access == "write" and mount.path.is_dir()}
    assert writable >= {tmp_path / name for name in ("managers", ".local/share/pnpm/store", ".yarn/berry")}
