"""The checks that need no model: intake, the spec's form, and what a diff does to tests."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from support.screening import SPEC

from gridstation import Bead, Escalate
from gridstation.steps.checks.changed_tests import changed_tests
from gridstation.steps.checks.file_kinds import is_test
from gridstation.steps.screening.intake import intake
from gridstation.steps.spec.model import Spec, faults, with_criteria


def work_on(description, **fields):
    return SimpleNamespace(bead=Bead(id="a", title="A", description=description, **fields))


@pytest.mark.parametrize(
    "description",
    [
        *("", " \r\n\t", "\ufeff\u200b", "TBD", "todo", "TODO: fill in later", "...", "-", "n/a", "???", "See title."),
        *("_No description provided._", "<describe the change>", "{{ description }}", "Lorem ipsum dolor sit amet"),
        "## Description\r\n<!-- What is wrong? -->\r\n\r\n## Steps to reproduce\r\n1.\r\n2.\r\n- [ ] TBD",
    ],
)
def test_intake_holds_a_placeholder(description):
    assert isinstance(intake(work_on(description)), Escalate)


@pytest.mark.parametrize(
    "description",
    [
        *("Remove the TODO in cart.py", "TODO: reject ports over 65535", "Fix typo", "ポートを検証する", "Bump to 3"),
        *("## Description\n\nThe total is negative.", "<b>Totals</b> are wrong", "Contexts leak", "Whatever leaks"),
    ],
)
def test_intake_passes_a_real_brief_however_short(description):
    assert not isinstance(intake(work_on(description)), Escalate)


def test_intake_holds_a_type_that_is_not_built():
    assert "epic" in intake(work_on("A real description.", type="epic")).summary


def faults_of(criteria="", **changes):
    spec = replace(Spec(**SPEC), **changes)
    return list(faults(spec, lambda path: path == "link/x", lambda name: name != "ADR-1", criteria))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"summary": ""}, "`summary` is empty"),
        ({"acceptance": []}, "`acceptance` is empty"),
        ({"steps": [""]}, "`steps` is empty"),
        *(
            ({"steps": ["Do it", text]}, "placeholder")
            for text in ("...", "TBD", "Use port TBD", "TODO: errors", "<step>")
        ),
        ({"summary": "The format is to be decided."}, "placeholder"),
        *(({"tests": [text]}, "placeholder") for text in ("N/A", "none", "...", "")),
        *(
            ({name: [path]}, "not inside the repository")
            for name in ("touches", "tests")
            for path in (
                "/etc/app.conf",
                "../other/a.py",
                "a/../../b",
                "~/a",
                "C:\\a.py",
                "..\\a",
                ".git/config",
                "link/x",
            )
        ),
        ({"tests": ["tests/*.py"]}, "one file"),
        ({"tests": ["tests/test_a.py (new)"]}, "one file"),
        ({"decisions": ["ADR-2"]}, "not recorded"),
    ],
)
def test_a_spec_is_faulted_by_name(changes, said):
    [fault] = faults_of(**changes)
    assert said in fault


def test_a_spec_may_mention_placeholders_and_name_new_files():
    steps = ["Remove the TODO comment in a.py", "Print `TBD` when the date is missing", 'Show "???" for a lost name']
    paths = ["./src/new.py", "a/../b.py", "tests/test_a.py::test_b", "docs/My Notes.md", "app/[id]/page.tsx", "notes"]
    assert faults_of(steps=steps, touches=paths, tests=paths[:3], decisions=["ADR-1"]) == []


def test_a_criterion_that_the_architect_had_to_copy_is_no_placeholder_of_its_own():
    criteria = "- No row shows TBD as its owner.\n- A lost name is not printed as ???"
    copied = ["No row shows TBD as its owner", "A lost name is not printed as ???"]
    assert faults_of(criteria, acceptance=copied) == []
    [fault] = faults_of(criteria, acceptance=[*copied, "The format is TBD."])
    assert '"The format is TBD".' in fault and "backticks" in fault


def test_a_spec_cannot_drop_or_reword_a_criterion():
    criteria = "- [ ] The file exists\r\n- It holds the\r\n  bead's id.\r\n- The limit is 10"
    spec = with_criteria(replace(Spec(**SPEC), acceptance=["the file exists.", "The limit is 100"]), criteria)
    assert spec.acceptance == ["It holds the bead's id.", "The limit is 10", "the file exists.", "The limit is 100"]


@pytest.mark.parametrize(
    "path",
    [
        *("tests/a.py", "test_a.py", "pkg/a_test.go", "src/a.test.tsx", "a.spec.ts"),
        *("spec/a_spec.rb", "src/test/java/A.java", "ATests.cs", "App.Tests/A.cs", "conftest.py"),
        *("app/tests.py", "__tests__/a.js", "pkg/testdata/in.json", "test/a_test.dart", "a_unittest.cc"),
        *("t/a.t", "tests/golden/out.md"),
    ],
)
def test_a_test_is_known_by_its_path(path):
    assert is_test(path)


@pytest.mark.parametrize(
    "path",
    [
        "src/latest.py",
        "contest/a.py",
        "spec/design.md",
        "api.spec.yaml",
        "tests/README.md",
        "Latest.java",
        "testing.py",
    ],
)
def test_other_files_are_no_tests(path):
    assert not is_test(path)


def diff(path, lines):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n{lines}\n"


@pytest.mark.parametrize(
    ("path", "lines", "name"),
    [
        ("test_a.py", "-    async def test_total(self):", "test_total"),
        ("a_test.go", "-func TestTotal(t *testing.T) {", "TestTotal"),
        ("a.test.js", "-  it('adds up', () => {", "adds up"),
        ("a_spec.rb", '-  it "adds up" do', "adds up"),
        ("src/lib.rs", "-    #[test]\n-    fn adds_up() {", "adds_up"),
        ("ATest.java", "-  @Test\n-  public void addsUp() {", "addsUp"),
        ("a_test.cc", "-TEST_F(Cart, AddsUp) {", "Cart, AddsUp"),
    ],
)
def test_a_deleted_test_is_listed_unless_it_only_moved(path, lines, name):
    assert changed_tests(diff(path, lines)).deleted == [f"{path}: {name}"]
    moved = diff(path, lines) + diff(f"tests/{path}", lines.replace("-", "+"))
    assert changed_tests(moved).deleted == []


@pytest.mark.parametrize(
    "line",
    [
        *("@pytest.mark.skip(reason='x')", "pytest.xfail('x')", "@unittest.skipIf(True, 'x')", "it.skip('a', () => {"),
        *("describe.only('a', () => {", "xit('a', () => {", 't.Skip("x")', "#[ignore]", "@Disabled", "GTEST_SKIP();"),
    ],
)
def test_a_new_skip_is_listed_and_a_removed_one_is_not(line):
    assert changed_tests(diff("tests/a", f"+    {line}")).skipped == [f"tests/a: {line}"]
    assert changed_tests(diff("tests/a", f"-    {line}") + diff("src/a", f"+{line}")).skipped == []
