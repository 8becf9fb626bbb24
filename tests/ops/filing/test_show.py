from support.scenes import approved


def test_a_long_bead_is_cut_and_the_named_command_prints_it_whole(site):
    description = "梨 \x1b[31m\n" * 3000
    site.load({"id": "app-1", "description": description, "notes": "A short note."})
    plain, shown = site.grid("show", "app-1").out, site.json("show", "app-1")
    assert len(plain.encode()) <= 8000 and "\x1b" not in plain and "A short note." in plain
    assert plain.endswith("bytes of description. Print it all with: grid show app-1 --full\n")
    assert site.json(*shown["withheld"]["command"].split()[1:])["description"] == description


def test_prose_is_left_out_only_for_the_beads_own_revision(site):
    site.load({"id": "app-0"})
    bead = site.bead("--blocked-by", "app-0")
    revision = site.json("show", bead)["revision"]
    same = site.json("show", bead, "--if-revision", revision)
    assert same["unchanged"] and "description" not in same
    assert same["approval"] and same["dependencies"][0]["depends_on_id"] == "app-0"
    assert "Add a text file" not in site.grid("show", bead, "--if-revision", revision).out
    site.grid("bead", "update", bead, "--notes", "New")
    assert site.json("show", bead, "--if-revision", revision)["notes"] == "New"


def test_sessions_and_gates_are_shown_by_their_ids_also_once_they_have_ended(make_site):
    site = make_site(station={"max_rounds": 1})
    approved(site, "app-1", plan="seq 100000; false")
    site.drain()
    session = site.round("app-1")["session"]
    shown = site.json("show", session)
    assert (shown["bead"], shown["status"], shown["gates"]) == ("app-1", "live", ["gate-1"])
    assert "validation" in site.grid("show", session).out
    told = site.grid("show", "gate-1").out
    assert len(told.encode()) <= 8000 and "grid gate resolve gate-1" in told and "grid show gate-1 --full" in told
    assert "100000" in site.grid("show", "gate-1", "--full").out
    site.grid("bead", "close", "app-1")
    assert [site.json("show", name)["status"] for name in (session, "gate-1")] == ["void", "closed"]
    assert "grid gate ls" in site.grid("show", "gate-" + "9" * 30, code=1).err
    assert session in site.grid("show", session[:-1], code=1).err
