import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.files import contents

from gridstation.base.errors import GridError
from gridstation.git.git import Git
from gridstation.skills import stamp
from gridstation.skills.catalog import Asset, AssetCatalog, skill
from gridstation.skills.facts import RepositoryFacts, observe
from gridstation.skills.install import install, list_assets
from gridstation.skills.resolution import resolve

CLAUDE, AGENTS = ".claude/skills/tidy/SKILL.md", ".agents/skills/tidy/SKILL.md"


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def home(tmp_path):
    return put(tmp_path / "home", {"grid.toml": ""})


@pytest.fixture
def tidy(tmp_path):
    """A registry of one skill, with this text and these further files."""

    def make(text="Run {{ grid }} gc.", files=None, **selector):
        folder = put(tmp_path / "pack/tidy", {"SKILL.md": f"---\nname: tidy\n---\n{text}\n", **(files or {})})
        return AssetCatalog((replace(skill(folder), **selector),), {"grid": "grid"})

    return make


def states(registry, home):
    before = contents(home)
    checked = install(registry, home, {}, check=True)
    assert contents(home) == before
    assert checked.ok == all(one.state == "IN SYNC" for one in checked.paths)
    return {one.path: one.state for one in checked.paths}


def test_install_prints_a_diff_commits_nothing_and_is_then_in_sync(site):
    checked = site.grid("assets", "install", "--check", code=1).out
    assert checked.count("MISSING") == 12 and not (site.repo / ".claude").exists()
    assert "+++ b/.claude/skills/discover/SKILL.md" in site.grid("assets", "install").out
    assert site.git("status", "--porcelain").split() == ["??", ".agents/", "??", ".claude/"]
    assert site.grid("assets", "install", "--check").out.count("IN SYNC") == 12
    assert site.grid("assets", "install").out == "Everything is in sync.\n"
    [start] = json.loads((site.repo / ".claude/settings.json").read_text())["hooks"]["SessionStart"]
    assert start["hooks"] == [{"type": "command", "command": "grid prime --hook-json"}]


def test_assets_are_listed_and_shown(site):
    listed = {one["id"]: one for one in site.json("assets", "list")}
    assert (listed["governor"]["kind"], listed["handoff"]["selected_by"]) == ("role", ["app"])
    assert all(one["description"] for one in listed.values())
    assert site.grid("assets", "show", "handoff").out.startswith("---\nname: handoff\n")
    assert 'Did you mean "handoff"?' in site.grid("assets", "show", "handof", code=1).err


def test_settings_that_exist_are_left_alone_with_the_hook_to_add(site):
    settings = put(site.repo, {".claude/settings.json": '{"model": "opus"}'}) / ".claude/settings.json"
    assert '"command": "grid prime --hook-json"' in site.grid("assets", "install").out.partition("Add this to it")[2]
    assert settings.read_text() == '{"model": "opus"}'
    site.grid("assets", "install", "--check", code=1)
    settings.write_text('{"hooks": {"SessionStart": [{"hooks": [{"command": "uv run grid prime --hook-json"}]}]}}')
    site.grid("assets", "install", "--check")


def test_a_new_source_replaces_an_untouched_file_and_never_an_edited_one(home, tidy):
    install(tidy(), home, {})
    edited = (home / AGENTS).read_text().replace("grid gc", "grid gc --dry-run")
    (home / AGENTS).write_text(edited)
    newer = tidy("Run {{ grid }} doctor.")
    assert states(newer, home) == {CLAUDE: "DRIFTED", AGENTS: "HAND-EDITED"}

    done = install(newer, home, {})

    assert not done.ok and "-Run grid gc.\n" in done.paths[0].diff and "+Run grid doctor.\n" in done.paths[0].diff
    assert states(newer, home) == {CLAUDE: "IN SYNC", AGENTS: "HAND-EDITED"}
    assert (home / AGENTS).read_text() == edited


def test_neither_a_new_version_nor_how_a_file_was_saved_is_a_difference(home, tidy, monkeypatch):
    install(tidy(), home, {})
    assert f"gridstation {stamp.__version__} from tidy" in (home / CLAUDE).read_text()
    (home / CLAUDE).write_bytes((home / CLAUDE).read_text().rstrip().replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setattr(stamp, "__version__", "99.0")
    assert set(states(tidy(), home).values()) == {"IN SYNC"}


def test_a_file_that_is_no_longer_selected_is_stale_and_is_kept(home, tidy):
    put(home, {"Makefile": "", ".claude/skills/own/SKILL.md": "Mine.\n"})
    registry = tidy(if_paths=["Makefile"])
    install(registry, home, {})
    (home / "Makefile").unlink()
    for without in (registry, AssetCatalog()):
        assert states(without, home) == {CLAUDE: "STALE", AGENTS: "STALE"}
        assert install(without, home, {}).ok and (home / CLAUDE).exists()


OBSTACLES = {
    "not generated": lambda home, out: put(home, {CLAUDE: "My own skill.\n"}),
    "SKILL.md is a symbolic link": lambda home, out: (
        (home / CLAUDE).parent.mkdir(parents=True),
        (home / CLAUDE).symlink_to(out / "absent.md"),
    ),
    ".claude is a symbolic link": lambda home, out: (home / ".claude").symlink_to(out),
    ".claude/skills is a file": lambda home, out: put(home, {".claude/skills": "A file.\n"}),
    "is not a plain file": lambda home, out: (home / CLAUDE).mkdir(parents=True),
}


@pytest.mark.parametrize("named", OBSTACLES)
def test_what_is_in_the_way_is_named_and_untouched_while_the_rest_is_written(home, tidy, tmp_path, named):
    registry = tidy()
    OBSTACLES[named](home, put(tmp_path / "outside", {"keep": ""}))
    before = contents(tmp_path)
    done = install(registry, home, {})
    assert not done.ok and named in done.paths[0].note
    assert contents(tmp_path) == before | {home / AGENTS: (home / AGENTS).read_bytes()}


def test_one_skill_folder_may_be_a_link_to_the_other(home, tidy):
    (home / ".claude").mkdir()
    (home / ".claude/skills").symlink_to("../.agents/skills")
    assert install(tidy(), home, {}).ok
    assert states(tidy(), home) == {AGENTS: "IN SYNC"} and (home / CLAUDE).is_file()


def test_a_skills_other_files_are_stamped_where_they_still_work(home, tidy):
    files = {"scripts/run.sh": '#!/bin/sh\necho "${#1}"\n', "data.json": '{\n  "a": 1\n}\n', ".DS_Store": ""}
    install(tidy(files=files), home, {})
    folder = (home / CLAUDE).parent
    assert (folder / "SKILL.md").read_text().startswith("---\nname: tidy\n---\n<!-- Generated by")
    assert (folder / "scripts/run.sh").read_text().splitlines()[::2] == ["#!/bin/sh", 'echo "${#1}"']
    assert (folder / "scripts/run.sh").stat().st_mode & 0o100
    assert json.loads((folder / "data.json").read_text())["a"] == 1
    assert list(states(tidy(), home).values()) == ["IN SYNC"] * 6


@pytest.mark.parametrize(
    ("files", "named"), [({"z.md": "{{ station_name }}"}, "'station_name' is undefined"), ({"z.csv": ""}, "no place")]
)
def test_an_unbound_hole_or_a_file_that_takes_no_stamp_is_refused_before_anything_is_written(home, tidy, files, named):
    with pytest.raises(GridError, match=named):
        install(tidy(files=files), home, {})
    assert [path.name for path in home.iterdir()] == ["grid.toml"]


def test_a_registry_refuses_a_collision_and_a_target_outside_the_repository(tidy):
    for asset, named in [
        (Asset("tidy", "role", {"other.md": Path("a")}), "Two assets are named tidy"),
        (Asset("other", "skill", {CLAUDE: Path("a")}), "tidy and other both write"),
        (Asset("other", "role", {"../a.md": Path("a")}), "cannot write ../a.md"),
    ]:
        with pytest.raises(GridError, match=named):
            AssetCatalog((*tidy().assets, asset))


def test_the_home_gets_an_asset_when_one_substation_meets_its_whole_selector(home, tidy, tmp_path):
    registry = tidy(if_paths=["manage.py"], if_dependencies=["Django"])
    path_only, package_only = (
        RepositoryFacts(paths=frozenset({"manage.py"})),
        RepositoryFacts(packages=frozenset({"django"})),
    )
    assert resolve(registry, [path_only, package_only]) == []
    roots = {
        "web": put(tmp_path / "web", {"manage.py": "", "requirements.txt": "django>=5\n"}),
        "broken": put(tmp_path / "broken", {"manage.py": "", "package.json": "{"}),
    }
    done = install(registry, home, roots)
    assert [one.path for one in done.paths if one.written] == [CLAUDE, AGENTS]
    assert done.unreadable == [str(tmp_path / "broken/package.json")]
    [listed] = list_assets(registry, home, roots)
    assert (listed.when, listed.selected_by) == ("manage.py exists and Django is a dependency", ["web"])


@pytest.mark.parametrize(
    ("manifest", "text"),
    [
        ("pyproject.toml", '[project]\nname = "no"\ndependencies = ["One[x]>=1"]\n[dependency-groups]\ndev = ["t_wo"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\none = "1"\n[tool.poetry.group.dev.dependencies]\n"t.wo" = "1"'),
        (
            "requirements-dev.txt",
            "\ufeffone==1 \\\r\n  --hash=sha256:0\r\n# no\r\n-r no.txt\r\nt-wo # why\r\ngit+ssh://no",
        ),
        ("package.json", '{"name": "no", "dependencies": {"one": "1"}, "devDependencies": {"t-wo": "1"}}'),
        ("Cargo.toml", '[dependencies]\none = "1"\n[target."cfg(unix)".dependencies]\nt_wo = { version = "1" }'),
        ("go.mod", "module no\nrequire one v1.0.0\nrequire (\n\tt.wo v1.2.3\n\tno/pe v1.0.0 // indirect\n)\n"),
    ],
)
def test_direct_dependencies_are_read_from_each_kind_of_manifest(home, tidy, manifest, text):
    assert observe(Git(put(home, {manifest: text})), tidy(if_dependencies=["one"])).packages == {"one", "t-wo"}
