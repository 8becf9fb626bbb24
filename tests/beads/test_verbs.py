"""grid bead ..., grid substation ... and grid watch, on embedded stores."""

import json
import signal
import subprocess

import pytest
from support.beads import record, under


def ids(site, *verb):
    return [one["id"] for one in site.json("bead", *verb)]


def lines(*records):
    return "".join(json.dumps(one) + "\n" for one in records)


@pytest.fixture
def site(make_site):
    return make_site(remote=False)


@pytest.fixture
def roster(site):
    """Its second substation's prefix starts with the first's."""
    site.configure(substations={"web": {"root": "../web", "prefix": "app-web"}})
    return site


def test_a_bead_is_created_edited_closed_and_reopened(site):
    site.load(record("app-top"), record("app-other"))
    options = ["-t", "bug", "-p", "P1", "-l", "x", "--parent", "app-top", "--set", "n=5", "--plan", "true"]
    made = site.json("bead", "create", "First", *options)
    bead = made["id"]
    assert (made["issue_type"], made["priority"], made["created_by"]) == ("bug", 1, "Tester")
    assert made["metadata"] == {"n": 5, "validation_plan": "true"}

    options = ["--title", "Second", "--parent", "app-other", "--remove-label", "x", "--set", "n="]
    edited = site.json("bead", "update", bead, *options)
    assert (edited["title"], edited["metadata"], "labels" in edited) == ("Second", {"validation_plan": "true"}, False)
    assert [edge["depends_on_id"] for edge in edited["dependencies"]] == ["app-other"]

    assert site.json("bead", "close", bead, "--reason", "Done")["close_reason"] == "Done"
    assert (ids(site, "list"), ids(site, "list", "--all")[0]) == (["app-other", "app-top"], bead)
    assert site.json("bead", "reopen", bead)["status"] == "open"
    assert "is not closed" in site.grid("bead", "reopen", bead, code=1).err


def test_dependencies_and_deferral_decide_what_is_ready(site):
    site.load(record("app-a"), record("app-b"), record("app-c"))
    site.grid("bead", "dep", "add", "app-b", "app-a")
    site.grid("bead", "update", "app-c", "--defer", "2099-01-01")
    assert ids(site, "ready") == ["app-a"]
    assert "cycle through app-b, app-a" in site.grid("bead", "dep", "add", "app-a", "app-b", code=1).err
    site.grid("bead", "dep", "remove", "app-b", "app-a")
    site.grid("bead", "update", "app-c", "--defer", "")
    assert ids(site, "ready") == ["app-a", "app-b", "app-c"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["create", " "], 1, "A title needs"),
        (["create", "T", "-p", "9"], 2, "0 (most urgent) to 4"),
        (["create", "T", "--defer", "soon"], 2, "write a date"),
        (["create", "T", "--set", "key"], 2, "KEY=VALUE"),
        (["create", "T", "--blocked-by", "app-none"], 1, "app-none"),
        (["create", "T", "--substation", "ap"], 1, 'Did you mean "app"'),
        (["update", "app-none"], 2, "at least one option"),
        (["import", "absent.jsonl"], 1, "absent.jsonl cannot be read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(site, arguments, code, words):
    assert words in site.grid("bead", *arguments, code=code).err
    assert ids(site, "list", "--all") == []


def test_an_export_gives_back_all_that_was_imported_even_after_an_edit(site):
    comments = [{"id": 7, "author": "ann", "text": "Hi", "created_at": "0001-01-01T00:00:00Z"}]
    odd = {
        "issue_type": "convoy",
        "status": "review",
        "invented": {"deep": [1, None]},
        "metadata": [1],
        "labels": ["l"],
    }
    records = [record("far.x_y-1", "absent", "external:a:b", comments=comments, **odd), record("app-1")]
    site.grid("bead", "import", "-", stdin=lines(*records))
    assert list(map(json.loads, site.grid("bead", "export").out.splitlines())) == records
    edited = site.json("bead", "update", "far.x_y-1", "--title", "New")
    assert edited == records[0] | {"title": "New", "updated_at": edited["updated_at"]}


def test_an_import_says_what_it_did(site):
    site.grid("bead", "import", "-", stdin=lines(record("a"), record("b"), record("c", comments=[{"text": "Hi"}])))
    site.grid("bead", "update", "a", "--title", "Mine")
    listed = record("c", "d", comment_count=1)
    done = site.grid(
        "bead",
        "import",
        "-",
        stdin=lines(
            record("a"), record("b"), listed, record("d", "c", status="closed."), record("e", status="tombstone")
        ),
    )
    assert done.out.splitlines() == [
        "Imported 1 new bead; 1 updated, 1 unchanged.",
        "Kept the store's newer copy of a.",
        "Skipped 1 tombstone line.",
    ]
    assert "in a cycle: c, d." in done.err
    assert '"closed." is no built-in status, so it is neither ready nor closed: d.' in done.err
    held = {one["id"]: one for one in site.json("bead", "list")}
    assert (held["a"]["title"], held["c"]["comments"]) == ("Mine", [{"text": "Hi"}])


def test_a_broken_line_imports_nothing(site):
    assert "line 2" in site.grid("bead", "import", "-", stdin=lines(record("a")) + "{\n", code=1).err
    assert ids(site, "list", "--all") == []


def test_a_capability_is_shipped_by_a_closed_bead_and_releases_another_substation(roster):
    api = roster.json("bead", "create", "API", "--substation", "web")["id"]
    assert "Name one" in roster.grid("bead", "create", "Page", code=1).err
    refused = roster.grid("bead", "create", "Page", "--substation", "app", "--blocked-by", api, code=1)
    assert "external:web:NAME" in refused.err
    page = roster.json("bead", "create", "Page", "--substation", "app", "--blocked-by", "external:web:api")["id"]
    assert "not closed" in roster.grid("bead", "ship", api, "api", code=1).err
    roster.grid("bead", "close", api)
    assert "cannot name an export" in roster.grid("bead", "ship", api, "two words", code=1).err
    assert ids(roster, "ready") == []
    assert roster.json("bead", "ship", api, "api")["releases"] == "external:web:api"
    assert ids(roster, "ready") == ids(roster, "ready", "--substation", "app") == [page]
    assert roster.grid("bead", "board", "--all").out.split()[:3] == ["unapproved", "app", page]


def test_an_id_is_found_in_any_store_and_refused_in_two(roster):
    roster.grid("bead", "import", "-", "--substation", "web", stdin=lines(record("app-1")))
    assert roster.json("show", "app-1")["substation"] == "web"
    refused = roster.grid("bead", "import", "-", "--substation", "app", stdin=lines(record("app-1")), code=1)
    assert "web already holds app-1" in refused.err

    roster.configure(substations={"web": None})
    roster.load(record("app-1"))
    roster.configure(substations={"web": {"root": "../web"}})
    assert "in more than one store: app, web" in roster.grid("bead", "close", "app-1", code=1).err


def test_of_stores_that_do_not_answer_the_one_with_the_longest_prefix_is_named(roster):
    roster.configure(app={"store": "bd"}, substations={"web": {"store": "bd"}})
    assert "The store of web did not answer" in roster.grid("bead", "close", "app-web-1", code=1).err
    assert "The store of app did not answer" in roster.grid("bead", "close", "app-website", code=1).err


def test_a_repository_joins_the_roster_and_the_file_stays_as_it_was_written(site, make_site):
    other = make_site("site/My Repo's é", remote=False, files={"go.mod": ""})
    before = b"# Mine\r\n" + (site.repo / "grid.toml").read_bytes().replace(b"\n", b"\r\n").rstrip()
    (site.repo / "grid.toml").write_bytes(before)
    assert "--name" in site.grid("substation", "add", str(other.repo), code=1).err
    assert "There is no folder" in site.grid("substation", "add", "../absent", code=1).err
    assert site.json("substation", "add", str(other.repo), "--name", "api")["plan"] == "go test ./..."
    assert "already on the roster, as api" in site.grid("substation", "add", str(other.repo), code=1).err
    assert (site.repo / "grid.toml").read_bytes().startswith(before + b"\r\n\r\n[substations.api]\r\n")
    assert [one["root"] for one in site.json("substation", "list")] == [str(site.repo), str(other.repo)]


def test_a_plain_folder_becomes_a_home_with_its_first_substation(site):
    (home := site.root / "home").mkdir()
    site.grid("substation", "add", "../app", cwd=home)
    assert 'root = "../app"' in (home / "grid.toml").read_text()
    assert site.json("bead", "create", "First", cwd=home)["id"].startswith("app-")


def test_the_graph_shows_what_each_bead_needs_across_substations(roster):
    app = [record("epic", priority=1), record("a", under("epic"), "base", "done"), record("b", under("epic"), "base")]
    app += [record("base", "external:web:api", "absent"), record("done", status="closed")]
    app += [record("x", "y", title='"]<b>%%\x1b[2J'), record("y", "x")]
    roster.grid("bead", "import", "-", "--substation", "app", stdin=lines(*app))
    roster.grid("bead", "import", "-", "--substation", "web", stdin=lines(record("w", labels=["provides:api"])))
    assert roster.grid("bead", "graph").out.splitlines() == [
        "epic  ready  epic",
        "├─ a  blocked  a  (child)",
        "│  └─ base  blocked  base",
        "│     ├─ external:web:api  unshipped",
        "│     │  └─ w  ready  w  (provides it)",
        "│     └─ absent  missing",
        "└─ b  blocked  b  (child)",
        "   └─ base  blocked  base  (see above)",
        'x  blocked  "]<b>%%\\x1b[2J',
        "└─ y  blocked  y",
        '   └─ x  blocked  "]<b>%%\\x1b[2J  (see above)',
    ]
    assert "done" in [one["id"] for one in roster.json("bead", "graph", "a", "--all")["nodes"]]
    assert roster.grid("bead", "graph", "x", "--mermaid").out.splitlines() == [
        "flowchart LR",
        '  n0["x (blocked)<br>#34;#93;#60;b#62;#37;#37;#92;x1b#91;2J"]',
        '  n1["y (blocked)<br>y"]',
        "  n1 --> n0",
        "  n0 --> n1",
    ]


def test_a_deep_chain_is_drawn_whole_in_short_lines(site):
    site.load(*(record(f"n{number}", f"n{number + 1}") for number in range(1100)))
    drawn = site.grid("bead", "graph").out.splitlines()
    assert drawn[-1].endswith("n1100  missing")
    assert max(map(len, drawn)) < 100


def test_watch_prints_changes_with_the_station_down_until_it_is_interrupted(site):
    site.load(record("app-a"))
    watch = site.spawn("watch", stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert "watching  1 bead, 1 ready" in watch.stdout.readline()
    site.grid("bead", "close", "app-a")
    closed, ready = watch.stdout.readline().split(), watch.stdout.readline().split()
    assert (closed[1:3], closed[-1], ready[1:4]) == (["app-a", "closed"], "ms)", ["app", "ready", "-app-a"])
    site.load({"id": "app-b"})
    site.grid("approve", "app-b")
    assert any(line.split()[1:] == ["app-b", "approved", "by", "Tester."] for line in watch.stdout)
    watch.send_signal(signal.SIGINT)
    watch.communicate()
    assert watch.returncode == 0


def test_a_bead_that_imports_close_and_reopen_is_no_longer_approved(site):
    site.load({"id": "app-a"})
    site.grid("approve", "app-a")
    site.load({"id": "app-a", "status": "closed", "updated_at": "2998-01-01T00:00:00Z"})
    site.load({"id": "app-a", "status": "open", "updated_at": "2999-01-01T00:00:00Z"})
    assert site.state("app-a") == "unapproved"


def test_a_slip_in_an_edges_type_is_refused_for_it_would_block_nothing(site):
    site.load({"id": "app-a"}, {"id": "app-b"})
    assert 'Did you mean "blocks"' in site.grid("bead", "dep", "add", "app-a", "app-b", "--type", "block", code=2).err
    site.grid("bead", "dep", "add", "app-a", "app-b", "--type", "related")
