"""The examples, as a user has them: the pack built and installed, and the station run as its own program."""

import json
import shutil
import subprocess
import sys

import pytest
from support.packs import EXAMPLES, install_example
from support.site import OWN_FILE

CHANGELOG = "# Changes\n\n## Unreleased\n\n## 1.0\n\n- First.\n"
ENTRY = r"printf '# Changes\n\n## Unreleased\n\n- Baskets add up.\n\n## 1.0\n\n- First.\n' > CHANGELOG.md"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_example("changelog-pack", tmp_path_factory.mktemp("installed"))


def test_the_changelog_pack_sends_back_a_fix_without_an_entry_and_lands_it_with_one(site, installed):
    sys.path.insert(0, str(installed))  # The site puts the path back.
    site.env["PYTHONPATH"] = str(installed)
    site.configure(station={"packs": ["changelog"], "circuit": "quick-changelog"})
    site.commit({"CHANGELOG.md": CHANGELOG}, push=True)
    site.role("build", f'{OWN_FILE}cp .claude/skills/changelog/SKILL.md "$SITE"; [ $GRID_ROUND = 1 ] || {ENTRY}')
    bead = json.loads(site.run("run", "Fix the sum", "--type", "bug", "--plan", "true", "--json").out)["id"]

    assert site.state(bead) == "landed" and site.landed() == {"CHANGELOG.md", f"{bead}.txt"}
    first, second = site.calls()
    assert ".claude/skills/changelog" in first.brief and "CHANGELOG.md has no new entry." in second.brief
    assert "`grid changelog` lists" in (site.root / "SKILL.md").read_text()
    site.git("pull", "-q", "origin", "main")
    assert site.grid("changelog").out == "app: Baskets add up.\n"
    for words in (["--help"], ["prime"]):
        assert "List the entries that wait for a release." in site.grid(*words).out
    assert "Asks a feature or a fix for a changelog entry" in site.grid("circuit", "show", "quick-changelog").out


@pytest.mark.long
def test_the_station_composed_in_python_lands_a_bead_by_its_own_resolver_and_environment(site, installed):
    """`claude` is a script here, which records its arguments and makes the change."""
    shutil.copy(EXAMPLES / "space.py", site.root)
    site.git("clone", "-q", str(site.origin), str(site.root / "site"))
    (claude := site.root / "packages/claude").write_text(
        f'#!/bin/sh\necho "$@" >> "{site.root}/arguments"\n'
        '[ "$GRID_ROUND" = 1 ] && echo "untidy " > note.txt || echo tidy > note.txt\n'
        """echo '{"type": "result", "subtype": "success", "is_error": false, "result": "Done."}'\n"""
    )
    claude.chmod(0o755)
    # A bubblewrap on this machine would keep the script from writing its record.
    (bubblewrap := claude.with_name("bwrap")).write_text("#!/bin/sh\nexit 1\n")
    bubblewrap.chmod(0o755)
    env = site.env | {"PYTHONPATH": str(installed), "PATH": f"{claude.parent}:{site.env['PATH']}"}

    def space(*words):
        done = subprocess.run([sys.executable, "space.py", *words], cwd=site.root, env=env, capture_output=True)
        assert done.returncode == 0, done
        return done.stdout.decode()

    options = ["--substation", "app", "--type", "chore", "--plan", "true"]
    bead = json.loads(space("run", "Add a note", *options, "--json"))["id"]
    assert site.on_base("show", "main:note.txt") == "tidy"
    assert (site.root / "arguments").read_text().count("--model=sonnet") == 2
    assert space("where", bead) == f"grid/{bead} in {site.repo}, to main by merge\n"
    assert not (site.root / "grid.toml").exists()
