import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from support.files import contents
from support.scenes import hook
from support.seats import DISC, hand_off, note

from gridstation.base.errors import GridError
from gridstation.base.home import find_home
from gridstation.compose import load
from gridstation.ops.run import unseen_work_warning
from gridstation.seats.disc import Disc


def test_a_handoff_is_archived_with_the_disc_alone_and_then_deleted_with_its_index_line(site):
    disc = site.repo / DISC
    disc.mkdir(parents=True)
    others = b"# Notes\r\n- [Ports](ports.md): see also [next](one.md)\r\n- [Done](done-one.md)"
    (disc / "MEMORY.md").write_bytes(others)
    (disc / "ports.md").write_text("---\nkind: fact\n---\nkind: handoff\n")
    hand_off(site)
    assert (disc / "MEMORY.md").read_bytes() == others + b"\r\n- [Next steps](one.md)\r\n"
    (site.repo / "mine.txt").write_text("staged\n")
    (site.repo / "README.md").write_text("edited\n")
    site.git("add", "mine.txt")

    done = site.grid("succession", "governor")

    assert "A handoff has been waiting for" in done.out and "git show" in done.out
    assert site.git("show", f"HEAD:{DISC}/one.md") == note().strip()
    committed = site.git("show", "--format=", "--name-only").split()
    assert committed == [f"{DISC}/MEMORY.md", f"{DISC}/one.md", f"{DISC}/ports.md"]
    assert sorted(path.name for path in disc.iterdir()) == ["MEMORY.md", "ports.md"]
    assert (disc / "MEMORY.md").read_bytes() == others + b"\r\n"
    assert site.git("diff", "--cached", "--name-only") == "mine.txt"
    assert "README.md" in site.git("diff", "--name-only")
    assert site.json("succession", "governor") == {"handoff": None, "deleted": False}


def test_no_destructive_stops_after_the_proof_and_a_rerun_commits_nothing_more(site):
    hand_off(site)
    proved = site.json("succession", "governor", "--no-destructive")
    assert not proved["deleted"] and (site.repo / DISC / "one.md").exists()
    consumed = site.json("succession", "governor")
    assert (consumed["deleted"], consumed["commit"]) == (True, proved["commit"])


def test_a_home_in_a_folder_of_its_repository_needs_no_git_identity(make_site):
    site = make_site("My Repo's é", remote=False, files={"ops/grid.toml": '[substations.app]\nroot = ".."\n'})
    (site.root / "user/.gitconfig").write_text("[user]\nuseConfigOnly = true\n[core]\nautocrlf = true\n")
    hand_off(site, cwd=site.repo / "ops")
    site.grid("succession", "governor", cwd=site.repo / "ops")
    assert "walrus" in site.git("show", f"HEAD:ops/{DISC}/one.md")


def ignored(site):
    (site.repo / ".gitignore").write_text(".grid/\n")


def no_repository(site):
    shutil.rmtree(site.repo / ".git")


def failing_hook(site):
    hook(site.repo / ".git", "pre-commit", "echo no commits on Fridays; exit 1")


def detached(site):
    site.git("checkout", "-q", "--detach")


def second_handoff(site):
    (site.repo / DISC / "two.md").write_text(note())


def linked_note(site):
    (site.repo / DISC / "one.md").rename(site.root / "elsewhere.md")
    (site.repo / DISC / "one.md").symlink_to(site.root / "elsewhere.md")


@pytest.mark.parametrize(
    ("trouble", "named"),
    [
        (ignored, ".gitignore:1:.grid/"),
        (no_repository, "is not in a git repository"),
        (failing_hook, "no commits on Fridays"),
        (detached, "no branch is checked out"),
        (second_handoff, "holds 2 handoffs"),
        (linked_note, "one.md is a symbolic link"),
    ],
)
def test_a_handoff_that_git_cannot_keep_is_refused_by_name_and_stays(site, trouble, named):
    hand_off(site)
    trouble(site)
    before = contents(site.repo / DISC)
    assert named in site.grid("succession", "governor", code=1).err
    assert contents(site.repo / DISC) == before
    if trouble is not no_repository:
        assert site.git("ls-files", DISC) == "" and site.git("rev-list", "--count", "HEAD") == "1"


def test_a_commit_that_holds_less_than_the_note_is_no_proof(site):
    hand_off(site)
    site.git("config", "filter.lossy.clean", "grep -v walrus")
    (site.repo / ".gitattributes").write_text("one.md filter=lossy\n")
    assert "not the note as it was written" in site.grid("succession", "governor", code=1).err
    assert (site.repo / DISC / "one.md").read_text() == note()


def test_a_second_handoff_is_refused_with_the_age_of_the_first(site):
    hand_off(site)
    before = contents(site.repo / DISC)
    for file in ("one.md", "two.md"):
        assert f"s: {DISC}/one.md" in hand_off(site, note("Other."), file, code=1).err
    assert contents(site.repo / DISC) == before


def test_of_many_writers_at_once_exactly_one_succeeds(tmp_path):
    start = Barrier(8)

    def write(number):
        start.wait()
        try:
            return Disc(tmp_path, "governor").write_handoff(f"{number}.md", note().encode()).file
        except GridError as error:
            assert "has a handoff already" in error.problem

    with ThreadPoolExecutor(8) as pool:
        [winner] = filter(None, pool.map(write, range(8)))
    assert sorted(path.name for path in (tmp_path / DISC).iterdir()) == [winner, "MEMORY.md"]
    assert (tmp_path / DISC / "MEMORY.md").read_text() == f"- [Next steps]({winner})\n"


def test_bad_names_and_notes_are_refused_and_nothing_is_written(site):
    (site.repo / DISC).mkdir(parents=True)
    (site.repo / DISC / "ports.md").write_text("A lasting fact.\n")
    (site.root / "outside").mkdir()
    (site.repo / ".grid/seats/linked").symlink_to(site.root / "outside")
    before = contents(site.root)
    for seat in ("..", "../other", "a/b", "", ".git", "x" * 61):
        assert "cannot name a seat" in site.grid("succession", seat, "--write-handoff", "a.md", code=1).err
    assert "linked is a symbolic link" in site.grid("succession", "linked", "--write-handoff", "a.md", code=1).err
    assert 'Did you mean "governor"?' in site.grid("succession", "govenor", code=1).err
    for file in ("../a.md", str(site.root / "a.md"), "inner/a.md", "memory.md", "a.txt", ""):
        assert "cannot name a handoff" in hand_off(site, file=file, code=1).err
    assert "ports.md exists already" in hand_off(site, file="ports.md", code=1).err
    notes = {
        "": "is empty",
        "---\nkind: handoff\n---\n": "is empty",
        "No front matter.": "kind: handoff",
        "---\nkind: handoff-draft\n---\nText": "kind: handoff",
        note("a\0b"): "NUL",
        note("x" * 40_000): "larger than 32,000 bytes",
    }
    for text, named in notes.items():
        assert named in hand_off(site, text, code=1).err
    assert "own jobs" in hand_off(site, env={"GRID_SESSION_ID": "session-1"}, code=1).err
    assert contents(site.root) == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_handoff_is_found_however_an_editor_saved_it(tmp_path, encoding):
    text = '---\ntitle: Next: the café\nKind: "handoff" # once\n---\n' + "é" * 9000 + "\n"
    (tmp_path / DISC).mkdir(parents=True)
    (tmp_path / DISC / "by hand.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    disc = Disc(tmp_path, "governor")
    assert disc.read(disc.handoff()) == text


def test_a_handoff_under_a_misspelt_seat_says_who_will_not_see_it(site):
    assert hand_off(site).err == ""
    written = site.grid("succession", "govenor", "--write-handoff", "one.md", stdin=note())
    assert "new seat. An occupant of governor will not see" in written.err


def test_an_archived_handoff_is_no_work_that_a_bead_would_lack(make_site):
    site = make_site()
    hand_off(site)
    site.grid("succession", "governor")
    grid = load(find_home(site.repo))
    assert unseen_work_warning(grid, "app") is None
    site.commit({"mine.txt": ""})
    assert "without the 1 commit in" in str(unseen_work_warning(grid, "app"))
