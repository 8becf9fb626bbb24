import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridstation.steps import scanners
from gridstation.steps.prose import acceptance_section

SCANNERS = {
    "paths": scanners.absolute_paths,
    "files": scanners.file_anchors,
    "symbols": scanners.symbol_anchors,
    "ids": lambda text: scanners.bead_ids(text, ["app", "my-lib"]),
    "versions": scanners.exact_versions,
    "decisions": lambda text: scanners.decision_citations(text, ["app"]),
}
FOUND = {
    "paths": {
        "**/home/ada/a.py** and (/srv/b.md:3:7), /opt/c.rs#L4.": ["/home/ada/a.py", "/srv/b.md", "/opt/c.rs"],
        "Run /home/ada/test_a.py::test_b": ["/home/ada/test_a.py"],
        "Serve /openapi.json, /static/app.js and POST /users/1.json": [],
        "404 on /en/index.html, /admin/login.php, /blog/feed.xml and /_next/static/main.js": [],
        "Edit /Users/ada/site/index.html and /ada/main.go": ["/Users/ada/site/index.html", "/ada/main.go"],
        "src/**/a.py, lib/*/b/c.py, /path/to/d.py, /home/<you>/e.py, /etc/{name}.toml": [],
        "~~~\n/home/a/b.py\n~~~\n- ```\n  /home/a/c.py\n  ```\n/home/a/d.py": ["/home/a/d.py"],
        "````\n```\n/home/a/b.py\n```\n````": [],
        "```inline``` /home/a/b.py": ["/home/a/b.py"],
        "```py\r\n/home/a/b.py\r\n```\r\n/home/a/c.py\r\n": ["/home/a/c.py"],
    },
    "files": {
        "See `lib/a.py:12`, **README.md** and (docs/b.md).": ["lib/a.py", "README.md", "docs/b.md"],
        "/etc/a.toml https://example.org/b.md ../c.py src/*.py e.g. 1.2": [],
    },
    "symbols": {"`Basket.total`, `load(path)`, `a::b`, `a.py` and `two words`": ["Basket.total", "load", "a::b"]},
    "ids": {
        "After app-7k2, `my-lib-16` and (app-9zz.3.1).": ["app-7k2", "my-lib-16", "app-9zz.3.1"],
        "The app-server, app-v2, app-e2e, app-arm64, app-oauth2, app-2024, app-1.2.3 and app-7k2-fix": [],
        "app-01, app-404, app-5xx, app-v1beta1, app-jdk17, app-pg16, app-eu1, app-q3, app-10mb, app-20240101": [],
        "webapp-7k2, logs/app-7k2, app-7k2.log, app-1:8080": [],
        "Ids such as app-7k2. Or app-abc123. Run `grid show app-8k2`\n  bd show app-9k2\n[deleted:app-6k2]": [],
        "Accept hash IDs (app-7k2, app-8k2) and 1-4 digits (app-16). Part of app-9z9": ["app-9z9"],
        "New ID app-7k2 for app-16 is no hash. Canonical ID: app-8k2\nBoth forms show app-8k2": [],
        "Fix the ID parser (app-7k2). Issue ID: app-8k2": ["app-7k2", "app-8k2"],
        'It prints "See app-7k2 for details", as "app-8k2" asks': ["app-8k2"],
        "They run app-16, and so on to app-17... and app-7k2 → #1, but app-8k2 -> done": ["app-16", "app-8k2"],
        "| Bead | Example |\n|---|---|\n| app-7k2 | `app-8k2` |\n\n| A | B |\n| a | app-9z9 |": ["app-7k2", "app-9z9"],
        "## Steps to reproduce\nImport app-7k2 twice.\n## Examples of past bugs\napp-8k2": ["app-8k2"],
    },
    "versions": {
        "Ships pear-2.3.0 and 1.0.0rc1, then 1.0.0 -> 2.0.0": ["2.3.0", "1.0.0rc1", "1.0.0", "2.0.0"],
        "2.3.0+, 2.3.0 or later, at least 2.3.0, ~=2.3.0, !=2.3.1, 1.0.0 - 1.4.0, between 1.0.0 and 2.0.0": [],
        "By 31.12.2027, see §4.2.1, WCAG 1.4.3, https://example.org/1.2.3/ and 10.0.0.1:80; 1.000.000 rows": [],
        "As of 1.2.3, prior to 1.2.3, upgrading from v1.4.2, node 18.17.0 minimum, minimum version of 1.2.3": [],
        "Prints a version (e.g. 1.2.3), such as `v0.4.1`. Valid OpenAPI 3.1.0, WCAG 2.1 AA 1.4.3": [],
        "Reports version 1.2.3 and 2.0.0. See https://example.org 3.0.0": ["1.2.3", "2.0.0", "3.0.0"],
        "1.2.1 The list is sorted\n1.2.2. It is stable": [],
    },
    "decisions": {
        "By ADR-0007 and app#no-orm. Also app#0003-logs.": ["ADR-0007", "app#no-orm", "app#0003-logs"],
        "app#12, ada/app#intro, README.md#install, other#no-orm, ADR-nnnn, docs/ADR-0007.md": [],
    },
}


@pytest.mark.parametrize("kind", FOUND)
def test_a_scanner_finds_what_is_meant_and_leaves_prose_alone(kind):
    assert {text: [one.text for one in SCANNERS[kind](text)] for text in FOUND[kind]} == FOUND[kind]


pieces = st.sampled_from([*"/.`*#:- \n梨", "```\n", "/home/a/b.py", "app-7k2", "1.2.3", "ADR-7", "app#x", "`a.b`"])


@settings(max_examples=60)
@given(st.lists(pieces, max_size=20).map("".join))
def test_an_offset_points_at_the_quoted_text(text):
    for found in (one for scanner in SCANNERS.values() for one in scanner(text)):
        assert text.startswith(found.text, found.offset)


@pytest.mark.parametrize("unit", ["/", ".", "/.", "a.", "`", "app-", "#", '"', "|", "ID app-7k2 "])
def test_a_megabyte_of_one_thing_is_scanned_to_its_end(unit):
    text = unit * (1_000_000 // len(unit)) + "\n```\n```\n/home/a/b.py"
    found = {kind: [one.text for one in scanner(text)] for kind, scanner in SCANNERS.items()}
    assert found == {kind: [] for kind in SCANNERS} | {"paths": [] if unit == "`" else ["/home/a/b.py"]}


def test_an_acceptance_section_is_found_however_it_is_headed():
    sections = {
        "Why\n\n## Acceptance Criteria\n- a\n### More\n- b\n## Notes\nc": "- a\n### More\n- b",
        "**Acceptance criteria:**\r\n- a\r\n\r\n**Notes:**\r\nb": "- a",
        "Acceptance: it works": "it works",
        "Acceptance\n----------\na": "a",
        "### ✅ 3. Success criteria (all of them)\na": "a",
        "## Acceptance\n```\nmake check\n```": "```\nmake check\n```",
        "## Acceptance criteria\n\n## Notes\na": None,
        "Acceptance criteria:\n- [ ] ": None,
        "Sort the list. Acceptance criteria: it is stable": "it is stable",
        "## Acceptance Criteria & Tests\na": "a",
        "h2. Acceptance\xa0Criteria\n* a": "* a",
        "Acceptance criteria - it works": "it works",
        "Done when:\n- a": "- a",
        "AC:\n- TODO lists load": "- TODO lists load",
        "## Acceptance criteria\n<!-- What must be true? -->\n- [ ] TBD\n## Notes\na": None,
        "### Acceptance criteria\n\n_No response_\n": None,
        "AC power is lost": None,
        "Acceptance of the terms is logged.": None,
        "```\n## Acceptance\na\n```": None,
    }
    assert {text: (found := acceptance_section(text)) and found.text.strip() for text in sections} == sections
