"""With `hooks`, the repository's commit hooks judge each change."""

import pytest
from support.scenes import approved, builders, colleague, debris, hook, in_round, shipped, users_own
from support.site import OWN_FILE, result

from gridstation.engine.session import Order
from gridstation.steps.message import commit_message

NO_DRAFTS = "! git diff --cached | grep '^+draft' || { echo 'drafts are' refused; exit 1; }"
DRAFT_THEN_DONE = in_round(1, "echo draft > new.txt") + in_round(2, "echo done > new.txt")


@pytest.fixture
def hooked(make_site):
    return make_site(app={"hooks": True})


@pytest.mark.long
@pytest.mark.parametrize("kind", ["plain", "hooks-path", "husky"])
def test_a_refusal_goes_to_the_builder(hooked, kind):
    site = hooked
    if kind == "husky":
        site.commit({".husky/pre-commit": NO_DRAFTS}, push=True)
        site.configure(app={"setup": "git config core.hooksPath .husky/_"})
    else:
        hook(site.repo / ".git" if kind == "plain" else site.repo, "pre-commit", NO_DRAFTS)
    if kind == "hooks-path":
        site.commit({}, push=True)
        site.git("config", "core.hooksPath", "hooks")
        (site.repo / "hooks/pre-commit").write_text("exit 0")
    before = users_own(site)
    builders(site, {"app-1": DRAFT_THEN_DONE})
    site.drain()
    assert "drafts are refused" in site.calls()[1].brief and site.on_base("show", "main:new.txt") == "done"
    assert (users_own(site), debris(site)) == (before, [])


@pytest.mark.long
@pytest.mark.parametrize("ending", ["exit 1", "git add new.txt"])
def test_a_formatters_edits_to_the_change_are_taken_and_checked_for_no_call(hooked, ending):
    formatter = f"grep -q DONE new.txt && exit; echo DONE | tee new.txt README.md; {ending}"
    hook(hooked.repo / ".git", "pre-commit", formatter)
    builders(hooked, {"app-1": "echo done > new.txt"}, plan="grep DONE new.txt")
    hooked.drain()
    assert (shipped(hooked, "app-1"), hooked.on_base("show", "main:new.txt")) == ({"new.txt"}, "DONE")
    assert len(hooked.calls()) == 1


@pytest.mark.long
def test_a_hook_that_never_settles_is_capped(hooked):
    hooked.configure(station={"max_rounds": 1})
    hook(hooked.repo / ".git", "pre-commit", "echo more >> new.txt")
    builders(hooked, {"app-1": "touch new.txt"})
    hooked.drain()
    assert "rewrite it every time" in hooked.gates()[0]["reason"]


@pytest.mark.long
def test_the_builder_sees_the_conventions_and_its_subject_and_a_hooks_trailer_land(hooked):
    hooked.commit({"AGENTS.md": "Prefer small functions.\n"}, "docs: tell agents", push=True)
    hook(hooked.repo / ".git", "commit-msg", """grep -q '^feat: ' "$1" && echo 'Change-Id: I1' >> "$1" """)
    builders(hooked, {"app-1": OWN_FILE + in_round(2, result({"subject": "feat: add\na file"}))})
    hooked.drain()
    assert all(said in hooked.calls()[0].brief for said in ("Prefer small functions.", "docs: tell agents\nStart"))
    assert hooked.on_base("log", "-1", "--format=%B", "main") == "feat: add a file\n\nRefs: app-1\nChange-Id: I1"


@pytest.mark.long
def test_a_fix_by_hand_at_a_gate_meets_the_hooks_too(hooked):
    hooked.configure(station={"max_rounds": 1})
    hook(hooked.repo / ".git", "pre-commit", NO_DRAFTS)
    approved(hooked, "app-1", plan="test -f fix")
    hooked.drain()
    (hooked.worktree("app-1") / "fix").write_text("draft\n")
    hooked.grid("gate", "resolve", "app-1")
    hooked.drain()
    assert hooked.landed() == set() and "hooks refused it" in hooked.gates()[0]["reason"]


@pytest.mark.long
def test_a_hook_that_cannot_start_costs_no_call_and_one_that_is_only_declared_is_left_out(hooked):
    hook(hooked.repo / ".git", "pre-commit", "absent-linter")
    approved(hooked, "app-1")
    hooked.drain()
    assert "absent-linter" in hooked.gates()[0]["reason"] and hooked.calls() == []
    (hooked.repo / ".git/hooks/pre-commit").unlink()
    hooked.commit({".husky/pre-commit": "absent-linter"}, push=True)
    hooked.drain()
    assert "not installed in your checkout" in hooked.round("app-1")["receipt"]["hooks"]
    assert "will be left out" in hooked.grid("check").out


@pytest.mark.long
def test_a_change_to_the_hooks_own_settings_stops_for_a_person(hooked):
    hooked.commit({".husky/pre-commit": NO_DRAFTS}, push=True)
    builders(hooked, {"app-1": "echo draft > new.txt; echo true > .husky/pre-commit"})
    hooked.drain()
    assert [gate["kind"] for gate in hooked.gates()] == ["protected"]


def test_a_body_is_wrapped_but_for_code_and_long_words():
    address, code = "https://example.org/" + "x" * 80, "    " + "code " * 20 + "end"
    summary = f"{'word ' * 20}Refs: other\n- {'item ' * 20}\n{code}\n{address}"
    lines = commit_message(Order("app-1", "Title"), "", summary, [], for_forge=False).splitlines()
    assert [line for line in lines if len(line) > 72] == [code, address]
    assert lines[0] == "Title" and lines[5].startswith("  item") and lines[-1] == "Refs: app-1"


@pytest.mark.long
def test_a_hook_that_lacks_a_program_only_for_some_files_is_one_gate_though_the_base_has_moved(hooked):
    hook(hooked.repo / ".git", "pre-commit", "git diff --cached --quiet || absent-linter")
    builders(hooked, {"app-1": OWN_FILE + colleague(hooked, "touch theirs")})
    hooked.drain()
    [gate] = hooked.gates()
    assert "absent-linter" in gate["reason"] and "rework" not in gate["remedy"] and len(hooked.calls()) == 1


@pytest.mark.long
def test_a_formatter_may_take_a_file_back_to_the_bases_content(hooked):
    hook(hooked.repo / ".git", "pre-commit", "echo app > README.md; git add README.md")
    builders(hooked, {"app-1": OWN_FILE + "echo 'app  ' > README.md"})
    hooked.drain()
    assert shipped(hooked, "app-1") == {"app-1.txt"}
