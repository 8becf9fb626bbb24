"""The commit that the proof runs on: the base, with a change's tests and none of its code."""

import tempfile

from gridstation.git.change import Change
from gridstation.git.git import Git, nul_joined, nul_split
from gridstation.git.repository import Repository
from gridstation.steps.checks.changed_tests import is_test

# With nothing left to vary, the same change gives the same commit, so a restart knows it again.
_FIXED = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in {"NAME": "gridstation", "EMAIL": "gridstation@localhost", "DATE": "946684800 +0000"}.items()
}


def trial_commit(repository: Repository, change: Change) -> str | None:
    """Return a commit of the base plus the change's tests.

    That is None if the change adds or edits no test, and the change's own commit if it holds nothing else.
    """
    words = nul_split(repository.git("diff-tree", "-r", "-z", "--no-renames", change.base, change.head))
    entries = {path: row.split() for row, path in zip(words[::2], words[1::2], strict=True)}
    tests = {path: entry for path, entry in entries.items() if is_test(path)}
    if all(status == "D" for *_, status in tests.values()):
        return None
    if len(tests) == len(entries):
        return change.head
    with tempfile.TemporaryDirectory(prefix="grid-trial-") as folder:
        git = Git(repository.root, {"GIT_INDEX_FILE": f"{folder}/index", **_FIXED}, ("core.splitIndex=false",))
        git("read-tree", change.base)
        rows = [f"{mode} {name}\t{path}" for path, (_, mode, _, name, _) in tests.items()]
        git("update-index", "--replace", "-z", "--index-info", stdin=nul_joined(rows))
        return git("commit-tree", "--no-gpg-sign", "-p", change.base, "-m", "Tests without code", git("write-tree"))
