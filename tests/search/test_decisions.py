from pathlib import Path

import pytest

from gridstation.beads.model import Bead
from gridstation.search.decisions import MAX_RECORD_BYTES, parse_record, read_register

NYGARD = "# 7. No ORM in the café\n\nDate: 2024-01-05\n\n## Status\n\nAccepted\n\n## Context\n\nRejected ideas.\n"
OTHER_WORDS_FOR_ACCEPTED = [
    *("Approved", "adopted", "AGREED", "Decided on 2024-01-05", "Ratified", "Implemented", "In effect", "Angenommen"),
    *("Active", "Final", "✅ Done", "Active since March", "Current (reviewed yearly)", "Accepted, not yet implemented"),
]
NOT_YET = ["Not approved", "To be decided", "Pending approval", "Under review", "Not yet been adopted"]


def register_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_register("app", root)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (NYGARD, "accepted"),
        ('---\nstatus: "accepted"\ndate: 2024-01-05\n---\n# T\n', "accepted"),
        ("---\n# optional\nStatus: superseded by ADR-0123\n---\n# T\n\nStatus: accepted\n", "superseded"),
        ("---\nstatus:\ndate: 2024-01-05\n---\n# T\n", ""),
        ("---\nstatus: '{proposed | rejected | accepted | superseded by ADR-0123}'\n---\n# T\n", "proposed"),
        ("# T\n\n* Status: accepted <!-- or superseded by -->\n* Date: 2024\n", "accepted"),
        ("# T\n\n**Status:** ✅ Accepted (2024-01-05)\n", "accepted"),
        ("# T\n\n- **Status**: _Proposed_\n", "proposed"),
        ("# T\n\n| Status | Deprecated |\n", "deprecated"),
        ("# T\n\n## Status: Rejected\n", "rejected"),
        ("T\n===\n\nStatus\n------\n\nACCEPTED.\n", "accepted"),
        ("# T\n\n## Status\n\nAccepted\n\nSuperceded by [9. New](0009-new.md)\n\n## Context\n", "superseded"),
        ("# T\n\n## Status\n\nAccepted\n\nSupersedes [2. Old](0002-old.md)\n", "accepted"),
        ("# T\n\n## Status\n\nAccepted\n\n## Context\n\nX was superseded by Y.\n", "accepted"),
        ("# T\n\n## Status\n\n~~Accepted~~ Deprecated\n", "deprecated"),
        ("# T\n\n## Status\n\nNot yet accepted\n", "proposed"),
        ("# T\n\n## Status\n\nOn hold\n", "on hold"),
        *((f"# T\n\nStatus: {word}\n", "accepted") for word in OTHER_WORDS_FOR_ACCEPTED),
        ("---\nstate: approved\n---\n# T\n", "accepted"),
        ("= T\n\n== Status\n\nAdopted\n\n== Context\n\nRejected ideas.\n", "accepted"),
        ("T\n===\n\n:Status: Approved\n", "accepted"),
        *((f"# T\n\nStatus: {words}\n", "proposed") for words in NOT_YET),
        ("# T\n\nStatus: Withdrawn, though once approved\n", "rejected"),
        ("# T\n\n## Status\n\nApproved\n\nReplaced by ADR-9\n", "superseded"),
        ("# T\n\nStatus: Final draft\n", "draft"),
        ("# T\n\nStatus: Active discussion\n", "active discussion"),
        ("# T\n\nStatus: Inactive\n", "inactive"),
        ("# T\n\nStatus: Unapproved\n", "unapproved"),
        ("# T\n\n## Status\n\n## Context\n\nAccepted wisdom.\n", ""),
        ("# T\n\n```yaml\nstatus: accepted\n```\n", ""),
    ],
)
def test_the_status_is_read_wherever_the_form_puts_it_and_only_accepted_binds(text, status):
    decision = parse_record("app", Path("docs/adr/0001-t.md"), text)
    assert (decision.status, decision.binds) == (status, status == "accepted")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_record_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    [decision] = register_of(tmp_path, {"doc/adr/0007-x.MD": NYGARD.replace("\n", newline).encode(encoding)}).decisions
    assert (decision.title, decision.status, decision.text) == ("7. No ORM in the café", "accepted", NYGARD)


@pytest.mark.parametrize(
    ("citation", "found"),
    [
        ("app#0007-no-orm", ["app#0007-no-orm"]),
        ("app#no-orm", ["app#0007-no-orm"]),
        ("ADR-0007", ["app#0007-no-orm"]),
        ("adr-7", ["app#0007-no-orm"]),
        ("ADR-0012", ["app#ADR-012-queues"]),
        ("app#use-utc", ["app#use-utc"]),
        ("app#one-log", ["app#one-log"]),
        ("ADR-2024", []),
        ("ADR-0070", []),
        ("app#orm", []),
        ("app#README", []),
        ("ADR-0000", []),
    ],
)
def test_a_citation_finds_a_record_by_slug_or_number(tmp_path, citation, found):
    names = ["adr/0007-no-orm", "adr/api/ADR-012-queues", "adr/README", "adr/0000-template"]
    names += ["decisions/2024-01-05-use-utc", "decisions/20240106-one-log"]
    register = register_of(tmp_path, {f"docs/{name}.md": NYGARD for name in names})
    assert [decision.id for decision in register.find(citation)] == found


@pytest.mark.parametrize(
    "name",
    [
        *("adr/1-x.md", "ADRs/1-x.md", "decisions/1-x.md", "doc/decisions/1-x.md", "Docs/ADR/1-x.md"),
        *("docs/architecture/decisions/1-x.md", "doc/architecture/decisions/1-x.md", "architecture/adr/1-x.md"),
        *("docs/architecture-decision-records/1-x.md", "docs/src/dev/decision_log/1-x.mdx", ".github/adr/1-x.md"),
        *("documentation/design-decisions/1-x.rst", "packages/shop/docs/architecture/adr/1-x.adoc"),
        *("docs/adr/decisions/1-x.md", "notes/why/1-x.md", "site/log/1-x.md"),
    ],
)
def test_a_record_in_any_usual_folder_or_in_one_that_a_tool_names_is_found_once_and_binds(tmp_path, name):
    named = {".adr-dir": "notes/why\n", ".log4brains.yml": "project:\n  adrFolder: './site/log' # here\n"}
    [decision] = register_of(tmp_path, {name: NYGARD, **named}).decisions
    assert (decision.path, decision.binds, decision.answers_to("ADR-1")) == (name, True, True)


def test_the_records_of_other_projects_are_not_ours(tmp_path):
    theirs = ("node_modules/lib/docs/adr", "vendor/adr", "tests/fixtures/docs/adr", "docs/_build/adr", "../outside")
    files = {f"{folder}/1-x.md": NYGARD for folder in theirs} | {".adr-dir": "../outside\n"}
    assert register_of(tmp_path / "app", files).decisions == []


def test_an_unreadable_record_is_named_and_the_others_are_read(tmp_path):
    files = {"1-good": NYGARD, "2-huge": "x" * (MAX_RECORD_BYTES + 1), "3-damaged": "é".encode() + b"\xff"}
    register = register_of(tmp_path, {f"docs/adr/{name}.md": content for name, content in files.items()})
    assert [decision.slug for decision in register.decisions] == ["1-good"]
    assert list(register.unreadable) == ["docs/adr/2-huge.md", "docs/adr/3-damaged.md"]


def test_a_linked_folder_is_read_once_and_one_that_cannot_be_listed_is_named(tmp_path):
    register_of(tmp_path, {"docs/decisions/1-good.md": NYGARD, "doc/notes.txt": ""})
    (tmp_path / "docs/adr").symlink_to("decisions")
    (tmp_path / "doc/adr").symlink_to("adr")
    register = read_register("app", tmp_path)
    assert ([one.slug for one in register.decisions], list(register.unreadable)) == (["1-good"], ["doc/adr"])


def test_a_decision_bead_binds_once_it_is_closed_unless_it_says_otherwise(tmp_path):
    beads = [
        Bead("app-1", "Open", issue_type="decision"),
        Bead("app-2", "Closed", "closed", issue_type="decision"),
        Bead("app-3", "Dropped", "closed", issue_type="decision", close_reason="Rejected: too slow"),
        Bead("app-4", "Stated", issue_type="decision", description="Status: accepted"),
        Bead("app-5", "A task", "closed"),
    ]
    register = read_register("app", tmp_path, beads)
    assert [one.status for one in register.decisions] == ["proposed", "accepted", "rejected", "accepted"]
    assert [one.title for one in register.find("app#app-2")] == ["Closed"]
