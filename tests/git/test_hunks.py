"""A change as hunks, on real git."""

import random

from gridstation.git.hunks import commit_with, file_diffs, taken_back, texts_of, versions_in
from gridstation.git.repository import Repository


def commit(site, files):
    for name, data in files.items():
        (site.repo / name).write_bytes(data)
    site.git("add", "-A")
    site.git("commit", "-qm", "Next")
    return site.git("rev-parse", "HEAD")


def test_taking_every_hunk_back_gives_the_old_bytes(site):
    chance = random.Random(7)
    pieces = [
        b"a\n",
        b"b\r\n",
        b"\n",
        b"\xff\xfe\n",
        b"@@ -1 +1 @@\n",
        b"diff --git a b\n",
        b"\\ x\n",
        b"-- a\r",
        b"\x0c",
    ]
    names = [f'f{number} é"\t.txt' for number in range(60)]
    sides = [{name: b"".join(chance.choices(pieces, k=chance.randrange(9))) for name in names} for _ in range(2)]
    base, head = (commit(site, side | {".gitattributes": b"* -diff -text\n"}) for side in sides)
    repository = Repository(site.repo)

    files = file_diffs(repository, base, head)
    texts = texts_of(repository, [file.new for file in files])
    edits = {file.path: (file.new.mode, taken_back(text, file.hunks)) for file, text in zip(files, texts, strict=True)}

    assert len(files) > 50
    assert repository.tree_of(commit_with(repository, head, edits)) == repository.tree_of(base)


def test_a_binary_or_very_large_file_has_a_size_and_no_hunks(site):
    base = site.git("rev-parse", "HEAD")
    head = commit(site, {"binary": b"a\0b\n", "large": b"line\n" * 1_100_000, "text": b"one\ntwo\n"})
    repository = Repository(site.repo)
    files = file_diffs(repository, base, head)
    assert [(file.new_bytes, file.added) for file in files] == [
        (4, []),
        (5_500_000, []),
        (8, [(1, "one\n"), (2, "two\n")]),
    ]
    undone = commit_with(repository, head, {file.path: file.old for file in files})
    assert versions_in(repository, undone) == versions_in(repository, base)
