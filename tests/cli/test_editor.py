import os
import pty
from shlex import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.site import until, wait_for

from gridstation.ops.filing.template import read_template, template

AWKWARD = "# Heading\n\n=== Plan ===\n === Design ===\n=======\nTitle: no\n\n    $(code) `x` é 🦘\t\n\nEnd"


@pytest.fixture
def site(make_site):
    return make_site('it\'s a "$site" 100%')


def editor(site, *replacements, then=""):
    """The variables for an editor that makes those replacements, and keeps what it was shown as `shown`."""
    script = f"SITE={quote(str(site.root))}\n" + 'cp "$1" "$SITE/shown"\n'
    for old, new in replacements:
        script += f'sed {quote(f"s/{old}/{new}/")} "$1" > "$SITE/next"; cp "$SITE/next" "$1"\n'
    (site.root / "editor.sh").write_text(script + then)
    return {"EDITOR": f"sh {quote(str(site.root / 'editor.sh'))}"}


def drafts(site):
    return list(site.repo.glob(".git/grid/control/drafts/*.md"))


def titles(site):
    return [bead["title"] for bead in site.json("bead", "list")]


def test_a_bead_is_written_in_the_editor_and_starts_from_the_options(site):
    site.load({"id": "app-1"}, {"id": "app-2"})
    env = editor(site, ("^Blocked by:", "Blocked by: app-1 app-2"), ("^Priority: 2", "priority: P1"))
    made = site.json("bead", "create", "Sum it", "-d", AWKWARD, "--notes", "Mine", "--plan", "true", "--edit", env=env)
    assert (made["title"], made["description"], made["priority"], made["notes"]) == ("Sum it", AWKWARD, 1, "Mine")
    assert [edge["depends_on_id"] for edge in made["dependencies"]] == ["app-1", "app-2"]
    assert (made["metadata"], drafts(site)) == ({"validation_plan": "true"}, [])


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (("^Priority: 2", "Priority: high"), "is no priority"),
        (("^Blocked by:", "Blocked by: app-gone"), "No bead"),
        (("^=== Design ===", "=== Desing ==="), "names no section"),
        (("^Labels:", "Title: Again"), "two lines named Title"),
    ],
)
def test_a_mistake_keeps_the_text_for_the_next_try(site, mistake, told):
    refused = site.grid("bead", "create", "--edit", env=editor(site, ("^Title:", "Title: Dear"), mistake), code=1).err
    [kept] = drafts(site)
    assert told in refused and str(kept) in refused and titles(site) == []
    mend = ("^" + mistake[1], mistake[0].removeprefix("^"))
    assert "options that you gave" in site.grid("bead", "create", "Other", "--edit", env=editor(site, mend)).err
    assert (titles(site), drafts(site)) == (["Dear"], [])


def test_an_editor_that_fails_files_nothing_and_only_what_was_written_is_kept(site):
    assert "none is set" in site.grid("bead", "create", "--edit", code=1).err
    for broken in ("false", "no-such-editor", "'unclosed"):
        assert "exit code" in site.grid("bead", "create", "Old", "--edit", env={"EDITOR": broken}, code=1).err
    assert drafts(site) == []
    site.grid("bead", "create", "--edit", env=editor(site, ("^Title:", "Title: Dear"), then="exit 1"), code=1)
    assert titles(site) == [] and "Dear" in drafts(site)[0].read_text()
    assert "emptied" in site.grid("bead", "create", "--edit", env=editor(site, then=': > "$1"'), code=1).err
    assert (titles(site), drafts(site)) == ([], [])


def test_a_template_that_is_left_as_it_was_files_nothing(site):
    bead = site.bead()
    for words in [("create",), ("create", "A title"), ("update", bead)]:
        assert "nothing was filed" in site.grid("bead", *words, "--edit", env=editor(site), code=1).err
    assert (titles(site), site.state(bead), drafts(site)) == (["Add a file"], "queued", [])


def test_what_an_editor_saves_after_it_has_returned_is_not_overwritten(site):
    site.grid("bead", "create", "--edit", env=editor(site), code=1)
    late = (site.root / "shown").read_text().replace("Title:", "Title: Late")
    (site.repo / ".git/grid/control/drafts/new.md").write_text(late)
    assert site.json("bead", "create", "--edit", env=editor(site))["title"] == "Late"


def test_an_update_touches_only_what_was_edited(site):
    text = f"\n{AWKWARD}\r\n  "
    site.load({"id": "app-1", "title": "Two  spaces", "description": text, "labels": ["a,b"]})
    site.grid("approve", "app-1")
    site.grid("bead", "update", "app-1", "--edit", env=editor(site, ("^Priority: 2", "Priority: 0")))
    [bead] = site.json("bead", "list")
    assert (bead["title"], bead["description"], bead["labels"], bead["priority"]) == ("Two  spaces", text, ["a,b"], 0)
    assert site.state("app-1") == "queued"
    told = site.grid("bead", "update", "app-1", "--edit", env=editor(site, ("^End", "Fin"))).out
    assert site.json("show", "app-1")["description"] == AWKWARD.replace("End", "Fin") and "withdrawn" in told


@given(st.lists(st.sampled_from(["===", " ", "Plan", "Other", "\n", "\t", "#", "=", "Title:"])).map("".join))
def test_any_text_comes_back_from_the_template(text):
    values = dict.fromkeys(("title", "issue_type", "priority", "labels", "blockers"), "x")
    values |= dict.fromkeys(("description", "acceptance_criteria", "design", "plan"), text.strip("\n").rstrip())
    assert read_template(template(values)) == values


@pytest.mark.long
def test_a_text_that_is_open_is_not_opened_twice(site):
    env = editor(site, ("^Title:", "Title: First"), then='touch "$SITE/open"\n' + wait_for("save"))
    first = site.spawn("bead", "create", "--edit", env=env)
    until((site.root / "open").exists)
    assert "Finish that one" in site.grid("bead", "create", "--edit", env={"EDITOR": "true"}, code=1).err
    site.signal("save")
    assert (first.wait(30), titles(site)) == (0, ["First"])


@pytest.mark.long
def test_in_a_terminal_a_mistake_is_edited_again(site):
    env = editor(site, ("^Type: bgu", "Type: bug"), ("^Type: task", "Type: bgu"))
    ours, theirs = pty.openpty()
    process = site.spawn("bead", "create", "Dear", "--edit", env=env, stdin=theirs)
    os.write(ours, b"y\n")
    assert process.wait(30) == 0 and site.json("bead", "list")[0]["issue_type"] == "bug"
    os.close(ours)
    os.close(theirs)
