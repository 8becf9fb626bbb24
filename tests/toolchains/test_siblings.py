"""Which neighbouring repositories a project's path dependencies point into."""

import subprocess

import pytest

from gridstation.toolchains.siblings import siblings_of

DEPENDS = {
    "uv": ("pyproject.toml", '[tool.uv.sources]\na = {path = "../library", editable = true}'),
    "poetry": ("pyproject.toml", '[tool.poetry.group.dev.dependencies]\na = {path = "../library/python"}'),
    "pdm": ("pyproject.toml", '[tool.pdm.dev-dependencies]\ndev = ["-e file:///${PROJECT_ROOT}/../library#egg=a"]'),
    "hatch": ("pyproject.toml", '[project]\ndependencies = ["a @ {root:uri}/../library"]'),
    "requirements": ("requirements-dev.txt", "# -e ../other\n-e ../library[fast]"),
    "requirements folder": ("requirements/dev.txt", "-r ../requirements.txt\n../library"),
    "npm": ("package.json", '{"dependencies": {"a": "file:../library"}, "main": "../other"}'),
    "npm member": ("libs/a/package.json", '{"devDependencies": {"a": "link:../../../library", "b": "file:../b"}}'),
    "yarn": ("package.json", '{"resolutions": {"a": "portal:../library"}}'),
    "go.mod": ("go.mod", "replace (\n a => ../library\n // b => ../other\n)"),
    "go.work": ("go.work", "use (\n .\n ../library\n)"),
    "cargo member": ("a/Cargo.toml", '[target.x.dependencies]\nb = {path = "../../library/b"}'),
    "gradle": ("settings.gradle.kts", 'includeBuild("../library")\n// includeBuild("../other")'),
    "mix": ("mix.exs", '{:a, path: "../library"}'),
}


@pytest.fixture(scope="module")
def neighbours(tmp_path_factory):
    """A folder of repositories that is itself in one. `chain` depends on `other`, which depends on it."""
    top = tmp_path_factory.mktemp("neighbours")
    for name in (".", "library", "other", "chain"):
        subprocess.run(["git", "init", "-q", "--template=", name], cwd=top, check=True)
    (top / "plain").mkdir()
    for name, other in (("chain", "other"), ("other", "chain")):
        (top / name / "go.work").write_text(f"use ../{other}")
        subprocess.run(["git", "add", "go.work"], cwd=top / name, check=True)
    return top


@pytest.mark.parametrize(("path", "text"), DEPENDS.values(), ids=DEPENDS)
def test_a_path_dependency_names_the_top_of_its_repository(make_project, neighbours, path, text):
    assert siblings_of(make_project({path: text}, neighbours / "app")) == ("../library",)


def test_a_path_into_no_neighbouring_repository_is_left_out(make_project, neighbours):
    files = {"go.work": "use ../plain\nuse ../missing\nuse ../app/inner\nuse ../"}
    assert siblings_of(make_project(files, neighbours / "app")) == ()


def test_the_siblings_of_a_sibling_count(make_project, neighbours):
    assert siblings_of(make_project({"go.work": "use ../chain"}, neighbours / "app")) == ("../chain", "../other")
