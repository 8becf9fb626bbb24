"""Credentials, stray files and conflict markers, which cost no call to find."""

import pytest
from support.screening import backlog, cases, gates_by_bead
from support.shop import write
from support.site import OWN_FILE, result

from gridstation.steps.checks.credentials import find_credentials

# Each is put together here, so that this file holds nothing that a scanner would take for a credential.
RANDOM = "q7Zr1x9Kd3" + "Wb8Lm2Vt5N" + "c4Hy6Jp0Fs" + "Gu9Ae3"
TOKEN = "gh" + "p_" + RANDOM
PASSWORD = "Tr0ub" + "4dor-77"
BEGIN, END = (f"-----{word} RSA PRIVATE " + "KEY-----" for word in ("BEGIN", "END"))
MARKERS = "<" * 7 + " HEAD\na\n" + "=" * 7 + "\nb\n" + ">" * 7 + " theirs\n"


def values_in(path, text):
    return [value for found in find_credentials(path, list(enumerate(text.split("\n"), 1))) for value in found.values]


@pytest.mark.parametrize(
    ("path", "text", "value"),
    [
        ("a.py", f'client = Client("{TOKEN}")', TOKEN),
        ("tests/test_a.py", f'TOKEN = "{TOKEN}"', TOKEN),
        ("a.min.js", "x;" * 5000 + f'f("{TOKEN}");', TOKEN),
        ("uv.lock", f'url = "https://ci:{PASSWORD}@example.org/simple"', PASSWORD),
        ("a.py", f'DB_PASSWORD = "{PASSWORD}"', PASSWORD),
        ("a.go", f'apiToken := "{RANDOM}"', RANDOM),
        (".env.production", f"SESSION_SECRET={RANDOM}", RANDOM),
        ("deploy.yml", f"  password: {PASSWORD}", PASSWORD),
        (".npmrc", "//example.org/:_auth" + f"Token=npm_{RANDOM}", f"npm_{RANDOM}"),
        ("id", f"{BEGIN}\n{RANDOM * 2}\n{END}", RANDOM * 2),
        ("account.json", f'"key": "{BEGIN}\\n{RANDOM * 2}\\n{END}\\n"', RANDOM * 2),
    ],
)
def test_a_credential_is_found(path, text, value):
    assert values_in(path, text) == [value]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("README.md", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("README.md", "export TOKEN=gh" + "p_" + "x" * 36),
        (".env.example", "API_KEY=your-key-here-1\nPASSWORD=changeme123\nSECRET=<secret1>"),
        ("a.py", 'password = os.environ["DB_PASSWORD_2"]\nSECRET_NAME = "APP_SECRET_V2"\ntoken = "identifier"'),
        ("a.py", 'tokenizer = "cl100k_base"\ntoken_type = "oauth2-bearer"\nSECRET_ALGORITHM = "aes-256-gcm"'),
        ("a.yml", "password: ${{ secrets.PASSWORD2 }}\nurl: postgres://app:${PASSWORD}@db/app"),
        ("a.py", f'if line == "{BEGIN}":\n    return True'),
        ("tests/test_login.py", f'password = "{PASSWORD}"'),
        ("package-lock.json", f'"integrity": "sha512-{RANDOM * 2}AC{"0a1b" * 8}=="\n"js-tokens": "{RANDOM}"'),
        ("a.py", f'DIGEST = "{"9f86d081884c7d65" * 4}"'),
    ],
)
def test_a_placeholder_or_a_hash_is_none(path, text):
    assert values_in(path, text) == []


def everything_kept(site, bead):
    """All that the station has printed, told an agent, stored or pushed."""
    printed = [site.grid(*verb).out for verb in (("gate", "ls"), ("bead", "round", bead, "--json"), ("logs", bead))]
    briefs = [call.brief for call in site.calls()]
    stored = [path.read_bytes().decode("latin-1") for path in site.repo.glob(".git/**/ledger.db*") if path.is_file()]
    assert stored
    return "\n".join([*printed, *briefs, *stored, site.on_base("log", "-p", "--all")])


def test_a_credential_goes_back_to_the_builder_and_is_repeated_nowhere(make_site):
    site = make_site(station={"circuit": "reviewed"})
    leak = f"echo 'DB_PASSWORD = \"{PASSWORD}\"' | tee db.py; git add -A; git commit -qm 'Use {PASSWORD}'\n"
    site.role(
        "build",
        OWN_FILE
        + cases({"1": leak}, "echo 'DB_PASSWORD = None' > db.py", on="$GRID_ROUND")
        + "\n"
        + result({"subject": f"Drop {PASSWORD}", "summary": f"It was {PASSWORD}, or {TOKEN}."}),
    )
    bead = site.bead(plan="cat db.py")
    site.drain()

    assert site.state(bead) == "landed" and {call.round for call in site.calls("critic")} == {2}
    assert "db.py:1 holds what looks like a credential" in site.calls("build")[1].brief
    assert "It was [credential], or [credential]." in site.on_base("log", "-1")
    assert PASSWORD not in everything_kept(site, bead) and TOKEN not in everything_kept(site, bead)


def test_a_ruling_allows_what_was_shown_and_nothing_that_comes_later(make_site):
    site = make_site(station={"circuit": "reviewed", "max_rounds": 1}, app={"delivery": "branch"})
    site.role("build", OWN_FILE + write("key.py", f'KEY = "{TOKEN}"\n') + '[ "$GRID_ROUND" = 1 ] || echo > a.orig')
    bead = site.bead()
    site.drain()
    [gate] = site.gates()
    assert "--grade scan=A" in gate["remedy"] and not site.calls("critic")
    refusal = site.grid("gate", "resolve", bead, "--grade", "scan=D", "--rationale", "No.", code=1)
    assert "can only let the change pass" in refusal.err

    site.grid("gate", "resolve", bead, "--grade", "scan=A", "--rationale", "It was revoked.")
    site.drain()
    [waiver] = site.round(bead)["receipt"]["waivers"]
    assert (waiver["check"], waiver["rationale"]) == ("scan", "It was revoked.")
    assert all("It was revoked." in call.brief and TOKEN not in call.brief for call in site.calls("critic"))

    site.grid("rework", bead, "--note", "Again.")
    site.drain()
    [gate] = site.gates()
    assert "a.orig" in gate["reason"] and "key.py" not in str(gate["evidence"])


def test_a_person_can_take_a_stray_file_out_by_hand(make_site):
    site = make_site(station={"max_rounds": 1})
    site.role("build", OWN_FILE + "echo > debug.log")
    bead = site.bead()
    site.drain()
    (site.worktree(bead) / "debug.log").unlink()
    site.grid("gate", "resolve", bead)
    site.drain()
    assert site.landed() == {f"{bead}.txt"} and len(site.calls()) == 1


def test_stray_files_and_markers_are_stopped_unless_they_belong(make_site):
    files = {"logs/kept.log": "a\n", "old/key.py": f'KEY = "{TOKEN}"\n', "old/big.bin": "x" * 600_000}
    site = make_site(station={"max_rounds": 1, "max_in_review": 50}, files=files, app={"delivery": "branch"})
    large = "head -c 12000000 /dev/zero > sample.bin"
    table = {
        "large": ("Add a file.", large, "sample.bin adds 12.0 MB"),
        "many": (
            "Add a file.",
            "for n in 1 2 3 4 5 6; do head -c 40000$n /dev/zero > $n.bin; done",
            "6 files add 2.4 MB",
        ),
        "folder": (
            "Add a file.",
            write("node_modules/a/b.js", "1") + write("node_modules/c.js", "2"),
            "node_modules/ is",
        ),
        "ignored": ("Have git ignore run.log.", write("run.log", "1"), "run.log is a log"),
        "marker": ("Add a file.", write("NOTES.md", MARKERS), "NOTES.md:1 is a conflict marker"),
        "asked": ("Add sample.bin, for the decoder.", large, None),
        "habit": ("Add a file.", write("logs/new.log", "b"), None),
        "fixture": ("Parse logs.", write("tests/fixtures/app.log", "b"), None),
        "moved": ("Tidy up.", "git mv old new", None),
        "example": ("Explain conflicts.", write("NOTES.md", MARKERS), None),
        "heading": ("Add a file.", write("NOTES.rst", "Heading\n" + "=" * 7 + "\n"), None),
    }
    site.role("build", cases({name: script for name, (_, script, _) in table.items()}, ":"))
    backlog(site, **{name: {"description": description} for name, (description, *_) in table.items()})
    site.drain()
    reasons = {name: gate["reason"] for name, gate in gates_by_bead(site).items()}
    assert reasons.keys() == {name for name, (*_, said) in table.items() if said}
    assert all(table[name][2] in reason and "more objection" not in reason for name, reason in reasons.items()), reasons


@pytest.mark.parametrize("ending", [result({"question": f"May I keep {PASSWORD}?"}), "exit 1"])
def test_a_builder_that_asks_or_fails_leaks_nothing(site, ending):
    leak = f"echo 'DB_PASSWORD = \"{PASSWORD}\"' | tee db.py\n"
    site.role("build", leak + ending)
    bead = site.bead()
    site.drain()
    assert PASSWORD not in everything_kept(site, bead)
    site.role("build", "rm db.py\n" + OWN_FILE + result({"summary": f"Took {PASSWORD} out."}))
    site.grid("gate", "resolve", bead)
    site.drain()
    assert site.state(bead) == "landed" and PASSWORD not in everything_kept(site, bead)


def test_a_credential_that_a_change_removes_is_not_repeated_either(make_site):
    site = make_site(station={"circuit": "reviewed"}, files={"db.py": f'DB_PASSWORD = "{PASSWORD}"\n'})
    site.role("build", "rm db.py\n" + OWN_FILE + result({"summary": f"Removed {PASSWORD}."}))
    site.bead()
    site.drain()
    assert "Removed [credential]." in site.on_base("log", "-1", "--format=%B")
    assert not any(PASSWORD in call.brief for call in site.calls())


def test_edits_by_hand_and_a_file_in_the_place_of_a_link_are_scanned(make_site):
    site = make_site(station={"max_rounds": 1})
    (site.repo / "link").symlink_to("README.md")
    site.commit({}, push=True)
    bead = site.bead(plan="test ! -L link")
    site.drain()
    (site.worktree(bead) / "link").unlink()
    (site.worktree(bead) / "link").write_text(f"{TOKEN}\n")
    site.grid("gate", "resolve", bead)
    site.drain()
    assert "link:1 holds what looks like a credential" in site.gates()[0]["reason"]


def test_every_credential_of_a_line_is_found():
    second = "gh" + "p_" + RANDOM[::-1]
    assert values_in("a.js", f'["gh{"p_" + "x" * 36}", "{TOKEN}", "{second}"]') == [TOKEN, second]
    assert values_in("a.js", '"https://a.example/b",' * 20_000 + f'"{TOKEN}"') == [TOKEN]
    assert values_in("a.ini", f'# caf\udce9\npassword = "{PASSWORD}" \udce9') == [PASSWORD]
