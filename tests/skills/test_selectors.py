"""Selectors in a monorepo, on real repositories."""

import pytest
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.git.git import Git
from gridstation.git.repository import Repository
from gridstation.git.worktree import Worktree
from gridstation.skills import facts
from gridstation.skills.catalog import Asset, AssetCatalog, skill
from gridstation.skills.in_worktree import place_skills, skills_in
from gridstation.skills.install import install, list_assets

MONOREPO = {
    ".gitignore": "node_modules/\nbuild/\n",
    "packages/mobile/pubspec.yaml": "",
    "packages/web/package.json": '{"dependencies": {"react": "19"}}',
    "packages/web/app/[id]/page.tsx": "",
    "crates/x/Cargo.toml": '[dependencies]\nserde = "1"',
    "crates/x/ffi.h": "",
    "services/api/pyproject.toml": '[project]\ndependencies = ["Django"]',
    "services/api/migrations/0001.py": "",
    "services/api/vendor/lib/go.mod": "require vendored v1.0.0\n",
    "services/api/tests/fixtures/package.json": "{",
    "main.tf": "",
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def asking(**selector):
    return AssetCatalog((Asset("tidy", "skill", {}, **selector),))


def matching(root, patterns):
    return facts.observe(Git(root), asking(if_paths=patterns)).paths


def dependencies(root):
    return facts.observe(Git(root), asking(if_dependencies=["react"]))


@pytest.fixture
def repo(site):
    site.commit(MONOREPO)
    ignored = {"node_modules/dep/package.json": '{"dependencies": {"no": "1"}}', "build/requirements.txt": "no"}
    return put(site.repo, ignored)


def test_globs_and_literal_paths_match_from_the_root(repo):
    hits = {
        *("packages/*/pubspec.yaml", "./packages/*/pubspec.yaml", "**/Cargo.toml", "**/main.tf", "*.tf", "crates/?"),
        *("services/*/migrations", "services/*/migrations/", "crates/**", "**/*.[ch]", "packages/*/app/[id]/*.tsx"),
        *("packages/web/app/[id]/page.tsx", "packages/web", "packages/web/", "node_modules"),
    }
    misses = {
        *("*/pubspec.yaml", "*.yaml", "Cargo.toml", "**/cargo.toml", "crates/[x]/Cargo.toml", "packages/*/app/[no]"),
        *("**/dep/package.json", "build/*", "packages/*/pubspec.yaml/", ":!*", "-*", "[*", "x" * 300),
    }
    assert matching(repo, hits | misses) == hits


def test_a_new_file_counts_and_a_deleted_one_does_not(repo):
    put(repo, {"tools/gen/go.mod": "require cobra v1.0.0\n"})
    (repo / "crates/x/Cargo.toml").unlink()
    assert matching(repo, ["**/go.mod", "tools/*/go.mod", "**/Cargo.toml"]) == {"**/go.mod", "tools/*/go.mod"}
    assert dependencies(repo) == facts.RepositoryFacts(packages=frozenset({"react", "django", "cobra"}))


def test_the_members_dependencies_count_but_not_those_of_ignored_or_vendored_code(repo):
    assert dependencies(repo) == facts.RepositoryFacts(packages=frozenset({"react", "serde", "django"}))


def test_only_the_shallowest_manifests_are_read_and_the_rest_are_reported(repo, monkeypatch):
    put(repo, {"requirements.txt": "root", "z/requirements.txt": "shallow"})
    monkeypatch.setattr(facts, "MAX_MANIFESTS", 2)
    found = dependencies(repo)
    assert found.packages == {"root", "shallow"}
    assert found.unreadable == (f"{repo}/crates/x/Cargo.toml (the first of 3 past the limit of 2 manifests)",)


def test_a_folder_outside_git_or_a_missing_one_matches_no_glob(repo, tmp_path):
    assert matching(put(tmp_path / "plain", {"a.tf": ""}), ["a.tf", "*.tf"]) == {"a.tf"}
    assert matching(repo / "gone", ["*"]) == set()


@pytest.mark.parametrize("pattern", ["/etc/*", "../other/*.toml", "packages/*/../../..", "a\0*"])
def test_a_pattern_that_leaves_the_repository_is_refused(pattern):
    with pytest.raises(GridError, match="The if_paths of the asset tidy cannot hold"):
        asking(if_paths=[pattern])


def test_the_home_and_a_worktree_each_get_what_their_own_files_select(site, repo, tmp_path):
    folder = put(tmp_path / "pack/tidy", {"SKILL.md": "---\nname: tidy\n---\nTidy up.\n"})
    catalog = AssetCatalog((replace(skill(folder), if_paths=["packages/*/pubspec.yaml"], if_dependencies=["serde"]),))
    assert list_assets(catalog, repo, {"app": repo})[0].selected_by == ["app"]
    assert [path.written for path in install(catalog, repo, {"app": repo}).paths] == [True, True]
    for number, (commit, names) in enumerate({"HEAD": ["tidy"], "HEAD~": []}.items()):
        base = site.git("rev-parse", commit)
        worktree = Worktree(Repository(repo), tmp_path / f"session-{number}", f"app-{number}")
        worktree.create(base)
        place_skills(worktree, catalog, base)
        assert [placed.name for placed in skills_in(worktree.path)] == names
