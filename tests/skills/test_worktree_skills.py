import pytest
from support.scenes import builders, colleague, shipped

from gridstation.skills.built_in import SKILLS
from gridstation.skills.in_worktree import skills_in

OWN = "---\nname: discover\ndescription: >\n  Our own way.\n---\nNever use an ORM.\n"
SKILL = ".agents/skills/gate-medicine/SKILL.md"
CLEAN_WITHOUT_SKILLS = f'test -z "$(git status --porcelain)" && test ! -e {SKILL}'


@pytest.mark.long
def test_skills_are_there_for_the_builder_alone_and_never_ship(make_site):
    site = make_site(files={".claude/skills/discover/SKILL.md": OWN, ".claude/skills/handoff/SKILL.md": "Old.\n"})
    look = 'cp -R .claude .agents "$SITE/seen/"; git status --porcelain > "$SITE/status"'
    (site.root / "seen").mkdir()
    scripts = {
        "app-forced": f"{look}; echo more >> .agents/skills/handoff/SKILL.md; touch a; git add -Af; git commit -qm All",
        "app-cleaned": "git clean -xdfq; git rm -rq .claude/skills/handoff",
        "app-beside": "echo mine > .agents/skills/discover/extra.md",
    }
    builders(site, {"app-forced": scripts.pop("app-forced")}, plan=CLEAN_WITHOUT_SKILLS)
    site.drain()
    builders(site, scripts, plan=CLEAN_WITHOUT_SKILLS)
    site.drain()

    assert shipped(site, "app-forced") == {"a"}
    assert shipped(site, "app-cleaned") == {".claude/skills/handoff/SKILL.md"}
    assert shipped(site, "app-beside") == {".agents/skills/discover/extra.md"}
    seen = site.root / "seen"
    assert (site.root / "status").read_text() == ""
    assert [path.name for path in (seen / ".claude").iterdir()] == ["skills"]
    assert [path.read_text() for path in (seen / ".claude/skills/discover").iterdir()] == [OWN]
    skills = {one.name: one for one in skills_in(seen)}
    assert skills.keys() == set(SKILLS)
    assert (skills["discover"].text, skills["discover"].description) == (OWN, "Our own way.")
    assert {name for name, one in skills.items() if not one.vended} == {"discover", "handoff"}


def test_a_skill_that_the_base_gains_meanwhile_is_the_one_that_the_plan_sees_and_that_stays(make_site):
    site = make_site()
    theirs = colleague(site, "mkdir -p .claude/skills/discover && echo theirs > .claude/skills/discover/SKILL.md")
    builders(site, {"app-1": theirs + "touch a"}, plan=f'cp .claude/skills/discover/SKILL.md "{site.root}/last"; :')
    site.drain()
    assert shipped(site, "app-1") == {"a"} and (site.root / "last").read_text() == "theirs\n"
    assert site.on_base("show", "main:.claude/skills/discover/SKILL.md") == "theirs"


def test_nothing_is_placed_or_read_through_a_link_that_leaves_the_worktree(site):
    (site.root / "outside/skills/private").mkdir(parents=True)
    (site.root / "outside/skills/private/SKILL.md").write_text("Not the repository's.\n")
    (site.repo / ".claude").symlink_to(site.root / "outside")
    site.commit({})
    builders(site, {"app-1": f"test -f {SKILL} && touch a"}, plan=CLEAN_WITHOUT_SKILLS)
    site.drain()
    assert shipped(site, "app-1") == {"a"}
    assert [path.name for path in (site.root / "outside/skills").iterdir()] == ["private"]
    assert skills_in(site.repo) == []
