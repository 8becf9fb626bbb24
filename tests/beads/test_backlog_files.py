import io
import json
from contextlib import closing

import pytest
from support.beads import record

from gridstation.base.errors import GridError
from gridstation.beads import jsonl
from gridstation.beads.jsonl import read_backlog

BEADS = [record("a-1", title="Café “menu”"), record("a-2", "a-1", description="Two\nlines")]
LINES = [json.dumps(one, ensure_ascii=False) for one in BEADS]
CLEAN = "\n".join(LINES) + "\n"
FORMS = {
    "clean": CLEAN.encode(),
    "no last newline": CLEAN.strip().encode(),
    "Windows line ends": CLEAN.replace("\n", "\r\n").encode(),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "  \n\n")).encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "two marked files joined": b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "Windows code page": CLEAN.encode("cp1252"),
    "header": b'{"_schema":"beads-jsonl/1"}\n' + CLEAN.encode(),
    "typed by hand": CLEAN.replace('"open"', '"Open "').replace('"priority": 2', '"priority": "2"').encode(),
    "through a data frame": CLEAN.replace('"priority": 2', '"priority": 2.0').encode(),
    "indented by jq": "\n".join(json.dumps(one, indent=2) for one in BEADS).encode(),
    "bd list": json.dumps(BEADS, indent=2).encode(),
    "bd list in its envelope": json.dumps({"data": BEADS, "schema_version": 1}, indent=2).encode(),
    "br list": json.dumps({"issues": BEADS, "total": 2, "has_more": False}).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_backlog_reads_the_same_however_it_was_saved(form):
    assert read_backlog(FORMS[form]) == BEADS


def test_older_forms_of_a_record_get_the_meaning_that_bd_gives_them():
    far_end = {"id": "a-1", "title": "Whole", "dependency_type": "blocks"}
    old = {"id": "a-2", "title": "Old\u2028line", "wisp": True, "labels": None, "status": "", "dependencies": [far_end]}
    [read] = read_backlog(json.dumps(old, ensure_ascii=False).encode())
    assert (read["status"], read["issue_type"], read["priority"], read["ephemeral"]) == ("open", "task", 0, True)
    assert read["title"] == "Old\u2028line"
    assert read["dependencies"] == [{"issue_id": "a-2", "depends_on_id": "a-1", "type": "blocks"}]


def test_lines_that_add_no_bead_are_counted_and_of_twins_the_newer_is_kept():
    newer = record("a-1", title="Newer", updated_at="2021-01-01T00:00:00Z")
    lines = [newer, record("a-1"), record("a-2", status="tombstone"), {"_type": "memory", "key": "k", "value": "v"}]
    with closing(jsonl.Backlog(io.BytesIO("\n".join(map(json.dumps, lines)).encode()))) as backlog:
        assert (list(backlog), backlog.skipped) == ([newer], {"duplicate": 1, "tombstone": 1, "memory": 1})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"id": "a-3", "tit', "not closed"),
        (b'{"id": "a-3", "title": "Cut",', "ends too soon"),
        (b"<<<<<<< HEAD", "merge conflict"),
        (b"Exported 2 issues", "not valid JSON"),
        (b'"text"', "not a JSON object"),
        (b'{"title": "No id"}', "`id`"),
        (b'{"id": "a 3", "title": "Space"}', "no space"),
        (b'{"id": "a-3", "title": "T", "priority": "high"}', "priority"),
        (b'{"id": "a-3", "title": "T", "dependencies": [{}]}', "depends_on_id"),
        (b'{"id": "a-3", "title": "T", "metadata": NaN}', "NaN"),
        (b'{"id": "a-3", "title": "\\ud800"}', "UTF-8"),
        (b'{"id": "a-3", "title": "\xff"}', "not valid text"),
        pytest.param(b"[" * 100_000, "cannot be read", id="nested too deep"),
        pytest.param(b'{"id": "a-3", "title": "T", "notes": "%s"}' % (b"x" * 4_000_000), "4,000,000", id="too long"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, words):
    with pytest.raises(GridError, match=rf"(?s)(?=.*line 2\b)(?=.*{words}).*Nothing was imported"):
        read_backlog(b"\n".join([LINES[0].encode(), line, LINES[1].encode()]))


def test_a_bad_line_is_named_rightly_after_many_that_span_lines():
    text = "".join(json.dumps(record(f"a-{number}"), indent=2) + "\n" for number in range(500))
    with pytest.raises(GridError, match=f"merge conflict at line {len(text.splitlines()) + 3}"):
        read_backlog(f'{text}{{\n  "id": "b",\n<<<<<<< HEAD\n{text}'.encode())


def test_a_listing_that_says_it_was_cut_is_refused():
    with pytest.raises(GridError, match="--limit 0"):
        read_backlog(json.dumps({"data": BEADS, "pagination": {"truncated": True}}).encode())


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_FILE_BYTES", 10)
    with pytest.raises(GridError, match="larger than 10 bytes"):
        read_backlog(CLEAN.encode())


def test_a_deferral_that_cannot_be_read_is_refused_and_a_bead_with_an_odd_type_tag_is_kept():
    with pytest.raises(GridError, match=r"line 1.*31/01/2030"):
        read_backlog(b'{"id": "a", "title": "A", "defer_until": "31/01/2030"}')
    assert len(read_backlog(b'{"_type": "Issue", "id": "a", "title": "A"}')) == 1
