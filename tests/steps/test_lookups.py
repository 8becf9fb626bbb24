"""Anchors, precedents, cited paths and protected paths, in a real repository."""

from unittest import mock

import pytest
from support.screening import DECISIONS
from support.site import Site

from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.beads.embedded import EmbeddedStore
from gridstation.compose import load
from gridstation.config import SubstationConfig
from gridstation.engine.session import Order
from gridstation.git.change import Change
from gridstation.git.repository import Repository
from gridstation.steps.checks.doc_paths import newly_broken
from gridstation.steps.checks.protected import protected_paths
from gridstation.steps.commit_tree import CommitTree
from gridstation.steps.discovery.anchors import files_of, is_definition, symbols_of
from gridstation.steps.discovery.lenses import file_precedent
from gridstation.steps.discovery.prior_work import PriorWork
from gridstation.steps.spec.model import Spec, absent_tests

FILES = {
    "src/cart.py": "class Cart:\n    def add_item(self):\n        pass\n",
    "src/shop.py": "from cart import Cart\nCart().add_item()\nCart().add_items_later()\n",
    "web/cart.py": "",
    "docs/guide.md": "def add_item(): is how it is written\n",
    "docs/My Notes.md": "",
    "tests/test_cart.py": "def test_empty(): pass\n",
    "sub/GRID.TOML": "",
    ".github/workflows/deep/ci.yml": "",
    ".github/CODEOWNERS": "",
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lookups"), remote=False)
    site.commit(FILES)
    (site.repo / "untracked.py").write_text("def add_item(): pass\n")
    return Repository(site.repo)


@pytest.fixture(scope="module")
def tree(repository):
    return CommitTree(repository, "HEAD")


def test_files_are_found_from_the_root_or_by_their_ending(tree):
    anchors, coverage = files_of(Order("a", "Fix src/shop.py:2", "See `cart.py`, src/new.py and untracked.py."), tree)
    assert {one.cited: one.paths for one in anchors} == {
        "src/shop.py": ["src/shop.py"],
        "cart.py": ["src/cart.py", "web/cart.py"],
        "src/new.py": [],
        "untracked.py": [],
    }
    assert coverage.state == "complete"


def test_symbols_are_found_with_their_definitions_and_users(repository):
    order = Order("a", "Make `Cart.add_item()` call checkStock", "It touches file(s) in src/my_module.py.")
    (found, new), _ = symbols_of(order, repository.git)
    assert found.definitions == ["src/cart.py:2: def add_item(self):"]
    assert found.files == ["docs/guide.md", "src/cart.py", "src/shop.py"]
    assert (new.name, new.files) == ("checkStock", [])


def test_anchors_beyond_twelve_of_each_kind_are_declared(repository, tree):
    order = Order("a", "A", " ".join(f"src/f{n}.py `name_{n}`" for n in range(5000)))
    for anchors, coverage in (files_of(order, tree), symbols_of(order, repository.git)):
        assert (len(anchors), coverage.state, coverage.detail) == (12, "truncated", "12 of 5,000 are listed")


@pytest.mark.parametrize(
    "line",
    [
        *("async def total(x):", "total = 3", "total: int = 3", "func (c *Cart) total() int {", "pub(crate) fn total("),
        *("export const total = () => {", "export default function total() {", "  async total(a): Promise<T> {"),
        *("  public static int total(int a) {", "static int *total(void)", "  Future<int> total() async {"),
        *("  def self.total", "  defp total(a) do", "fun <T> List<T>.total(): Int", "total() {", "#define total 3"),
        *(
            "total :: [Int] -> Int",
            "total <- function(x) {",
            "(defn total [x]",
            "CREATE TABLE total (",
            "type total struct {",
        ),
    ],
)
def test_a_definition_is_known_in_the_common_languages(line):
    assert is_definition("total", line)


@pytest.mark.parametrize(
    "line",
    [
        "    return total(x)",
        "x = total(1)",
        "  total(x);",
        "if total(x):",
        "# def total():",
        "from a import total",
        "def totals():",
    ],
)
def test_a_use_is_no_definition(line):
    assert not is_definition("total", line)


@pytest.mark.parametrize(
    ("cited", "exists"),
    [
        *((one, True) for one in ("src/cart.py", "./src/cart.py:3", "src/cart.py:1-2", "`src/cart.py#L2`", "src/")),
        *((one, True) for one in ("src/cart.py::Cart", "src/cart.py:Cart.add_item()")),
        *((one, False) for one in ("src/cart.py:4", "src/cart.py:0", "src/cart.py::Basket", "untracked.py", "cart.py")),
        *((one, False) for one in (".", "/", "../app/src/cart.py", ".git/config", "house style", "src/*.py")),
    ],
)
def test_a_precedent_must_be_in_the_base(tree, cited, exists):
    assert bool(file_precedent(cited, tree)) is exists


def test_an_absolute_path_is_no_precedent_though_it_exists(repository, tree):
    assert file_precedent(str(repository.root / "src/cart.py"), tree) == []


def test_a_promised_test_is_absent_by_file_or_by_name(tree):
    there = ["tests/test_cart.py", "./tests/test_cart.py::test_empty[a]", "tests"]
    absent = ["tests/test_shop.py", "tests/test_cart.py::test_full", "untracked.py"]
    assert absent_tests(Spec("", [], [], tests=there + absent), tree) == absent


@pytest.mark.parametrize(
    "text",
    [
        *("[a](gone.md)", "![a](../img/gone.png 'A')", "[a](<gone too.md>)", "[a]: gone.md", "See `src/gone.py:12`."),
        *(
            ".. include:: gone.rst",
            "`A <gone.rst>`_",
            "See ``src/gone.py``",
            "include::gone.adoc[]",
            "[`a`](gone.md#b)",
        ),
    ],
)
def test_docs_may_not_newly_cite_a_missing_path(tree, text):
    assert len(newly_broken("docs/new.md", "", text, tree)) == 1
    assert newly_broken("docs/new.md", text, f"More.\n\n{text}", tree) == []


def test_docs_may_cite_what_exists_and_what_is_no_path(tree):
    text = """
[a](guide.md#top) [b](../src/cart.py) [c](src/) [d](My%20Notes.md) [e](guide) [f](guide.html) [g](#here) [h](/site/page)
[i](https://example.org/a.md) [j](mailto:a@example.org) [k](../../../issues) `src/cart.py:2` `text/html` `origin/main`
`src/*.py` `src/<name>.py` `docs/adr/` `config.yml` `src/cart.py --help` `a[0](x)` `tests/test_cart.py::test_empty`

[^1]: Footnote
```
[l](gone.md) `src/gone.py`
```
"""
    assert newly_broken("docs/new.md", "", text, tree) == []


@pytest.mark.parametrize(
    ("patterns", "touched"),
    [
        (SubstationConfig(".").protected, [".github/workflows/deep/ci.yml", "sub/GRID.TOML"]),
        (["cart.py"], ["src/cart.py", "web/cart.py"]),
        (["/cart.py", "src/s*"], ["src/shop.py"]),
        (["./web/", "tests"], ["tests/test_cart.py", "web/cart.py"]),
        (["*.yml"], [".github/workflows/deep/ci.yml"]),
        ([], []),
    ],
)
def test_protected_patterns_match_as_in_gitignore_for_additions_and_deletions(repository, patterns, touched):
    for change in (Change("HEAD~", "HEAD"), Change("HEAD", "HEAD~")):
        assert protected_paths(repository, change, patterns) == touched


class Down:
    """A store that does not answer."""

    def snapshot(self):
        raise GridError("The store is down.")

    full_text = snapshot


def test_a_store_that_does_not_answer_is_unavailable_and_refutes_no_citation(site):
    site.configure(station={"circuit": "full"})
    bead = site.bead(approve=False)
    with mock.patch.multiple(EmbeddedStore, snapshot=Down.snapshot, full_text=Down.full_text):
        brief = site.grid("brief", bead, "specify").out
    assert "decisions is unavailable" in brief and "prior art is unavailable" in brief and "The store is down" in brief
    assert not PriorWork({}, {"app": Down()}, "app", site.repo).is_unrecorded("app-law")


def test_a_decision_is_cited_by_id_number_or_path_in_its_own_substation(make_site):
    site = make_site(files=DECISIONS)
    grid = load(home_at(site.repo))
    decisions = PriorWork(grid.projects, {"app": grid.station.substations["app"].store}, "app", site.repo)
    for citation in (
        "app#0002-tabs",
        "ADR-0002",
        "`ADR-2`",
        "ADR-0002: Tabs",
        "app#tabs (Tabs)",
        "docs/adr/0002-tabs.md",
    ):
        assert [one.id for one in decisions.find(citation)] == ["app#0002-tabs"], citation
    assert all(map(decisions.is_unrecorded, ("lib#0002-tabs", "ADR-3", "", "#", "../app/docs/adr/0002-tabs.md")))
