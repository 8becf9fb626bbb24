"""Detection warns of a package manager that no job could run."""

import json
import shutil

import pytest

from gridstation.ops.detect import detect


@pytest.mark.parametrize(
    ("manager", "installed", "warning"),
    [
        ("pnpm", "node", "setup needs pnpm, and neither it nor corepack is on PATH. Install one of them."),
        ("pnpm", "pnpm", ""),
        ("yarn", "corepack", ""),
        ("bun", "corepack", "setup needs bun, which is not on PATH. Install it."),
    ],
)
def test_a_manager_is_missing_unless_it_or_corepack_is_there(site, tmp_path, monkeypatch, manager, installed, warning):
    site.commit({"package.json": json.dumps({"packageManager": f"{manager}@4.0.0", "scripts": {"test": "jest"}})})
    folder = tmp_path / "programs"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    (folder / installed).touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    assert "".join(detect(site.repo).warnings) == warning
