"""A path dependency on a neighbouring repository resolves, from every worktree, to that repository's base."""

import pytest
from support.scenes import builders, saved, shipped
from support.site import OWN_FILE


def library_at(site, way):
    library = (site.repo / way).resolve()
    library.mkdir(parents=True)
    (library / "api").write_text("1\n")
    for command in (("init", "-qb", "main"), ("add", "-A"), ("commit", "-qm", "Start")):
        site.git(*command, cwd=library)
    return library


@pytest.mark.long
@pytest.mark.parametrize("way", ["../library", "../../libs/core"])
def test_the_builder_setup_the_plan_and_check_see_its_base_and_not_its_checkout(make_site, way):
    reads = f"grep -qx 1 {way}/api"
    site = make_site("deep/site", app={"siblings": [way], "setup": reads, "validation_plan": reads})
    library = library_at(site, way)
    site.git("switch", "-qc", "draft", cwd=library)
    (library / "api").write_text("2\n")
    site.git("commit", "-qam", "A draft", cwd=library)
    site.grid("check")
    builders(site, {"app-1": f"{reads} && {OWN_FILE}"}, plan=None)
    site.drain()
    assert shipped(site, "app-1") == {"app-1.txt"} and (library / "api").read_text() == "2\n"


@pytest.mark.long
def test_an_edit_to_it_passes_no_plan_and_is_saved_there_and_its_new_base_is_followed(make_site):
    site = make_site(app={"siblings": ["../library"]}, station={"max_rounds": 1})
    library = library_at(site, "../library")
    builders(
        site, {"app-1": OWN_FILE + "echo 2 > ../library/api; touch ../library/new"}, plan="grep -qx 2 ../library/api"
    )
    site.drain()
    assert (site.state("app-1"), (library / "api").read_text()) == ("gated", "1\n")
    (library / "api").write_text("2\n")
    site.git("commit", "-qam", "Two", cwd=library)
    site.grid("gate", "resolve", "app-1")
    site.drain()
    ref = site.git("for-each-ref", "--format=%(refname)", "refs/grid", cwd=library)
    assert site.git("show", f"{ref}:api", cwd=library) == "2" and ref in site.round("app-1")["reason"]
    assert site.git("ls-tree", "--name-only", ref, cwd=library).split() == ["api", "new"]
    assert (site.state("app-1"), saved(site)) == ("landed", [])


@pytest.mark.parametrize(
    ("way", "said"), [("../absent", "no git repository"), ("inner", "cannot hold"), ("..", "cannot")]
)
def test_a_way_that_leads_to_no_neighbour_is_refused(make_site, way, said):
    assert said in make_site(app={"siblings": [way]}).grid("up", "--until-idle", code=1).err
