"""A change is moved to another base with all of its edits and nothing else, whichever way git does it."""

import pytest

from gridstation.git.change import Change
from gridstation.git.changing import is_whole, rebase
from gridstation.git.repository import Repository
from gridstation.git.worktree import Worktree

LINES = "".join(f"{number}\n" for number in range(20))


@pytest.fixture
def moved(site, monkeypatch):
    """Makes a change to `mine` on the base, and returns a function that moves it to the user's HEAD."""
    for name, value in site.env.items():
        monkeypatch.setenv(name, value)
    site.commit({"mine": LINES})
    site.commit({"secret": "leaked\n"})
    site.commit({"mine": LINES + "last\n"}, "Add a line")
    before = Change(*site.git("rev-parse", "HEAD~", "HEAD", "HEAD^{tree}").split())
    site.git("reset", "-q", "--hard", before.base)
    worktree = Worktree(Repository(site.repo), site.root / "session-1", "app-1")
    worktree.create(before.head)

    def move():
        base = site.git("rev-parse", "HEAD")
        change = rebase(worktree, before, base, "main")
        assert site.git("log", "-1", "--format=%P %T %s", change.head) == f"{base} {change.tree} Add a line"
        assert site.git("diff", "--numstat", base, change.head) == "1\t0\tmine"
        assert worktree.status().is_at(change.head) and worktree.status().on_branch
        assert is_whole(worktree, change, before)
        return worktree.path

    return move


def test_onto_a_base_that_changed_other_files(site, moved):
    site.commit({"theirs": "new\n"})
    assert (moved() / "theirs").exists()


def test_onto_a_base_that_changed_other_lines_of_its_file(site, moved):
    site.commit({"mine": "first\n" + LINES})
    assert (moved() / "mine").read_text() == f"first\n{LINES}last\n"


def test_onto_a_base_that_was_rewound(site, moved):
    site.git("reset", "-q", "--hard", "HEAD~")
    site.commit({"theirs": "new\n"})
    assert not (moved() / "secret").exists()


def test_onto_a_base_that_gained_its_first_submodule(site, moved):
    site.git("config", "--global", "protocol.file.allow", "always")
    site.git("submodule", "-q", "add", str(site.origin), "lib")
    site.commit({})
    assert (moved() / "lib/README.md").exists()
