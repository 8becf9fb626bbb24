import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.beads import FAR_OFF, record
from support.store_contract import StoreContract

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.embedded import EmbeddedStore
from gridstation.beads.ready import Readiness


@pytest.fixture
def store(tmp_path):
    return EmbeddedStore(tmp_path / "t.db", "t")


class TestEmbeddedStore(StoreContract):
    pass


def test_neither_a_read_nor_a_refused_bead_creates_the_file(store, tmp_path):
    assert (store.records(), store.get("t-a")) == ([], None)
    with pytest.raises(GridError, match="larger than"):
        store.create(Edit({"title": "Big", "notes": "x" * 4_000_001}), "ann")
    assert list(tmp_path.iterdir()) == []


def test_a_snapshot_shows_what_another_process_wrote(store, tmp_path):
    store.import_records([record("t-a"), record("t-b")])
    before = store.snapshot()
    EmbeddedStore(tmp_path / "t.db", "t").update("t-a", Edit({"title": "New"}), "bob")
    assert [bead.title for bead in store.snapshot().beads.values()] == ["New", "t-b"]
    assert before.get("t-a").title == "t-a"


def test_a_damaged_file_is_an_error_and_not_an_empty_store(store, tmp_path):
    (tmp_path / "t.db").write_text("Not a database. " * 100)
    with pytest.raises(GridError, match="could not be read"):
        store.snapshot()


def test_an_import_that_fails_after_its_first_thousand_beads_writes_none(store):
    store.import_records([record("t-a")])
    with pytest.raises(GridError, match="larger than"):
        store.import_records([*(record(f"t-{number}") for number in range(1500)), record("t-z", notes="x" * 4_000_001)])
    assert list(store.snapshot().beads) == ["t-a"]


NAMES = st.sampled_from("abcdefg")
OPTIONS = st.sampled_from(["{}", '{"gate":"any-children"}', '{"also_blocks":true}'])
EDGES = st.tuples(st.sampled_from(["blocks", "parent-child", "waits-for"]), NAMES, OPTIONS) | st.just("external:t:ui")
FIELDS = st.fixed_dictionaries(
    {"status": st.sampled_from(["open", "closed", "closed", "deferred"])},
    optional={"defer_until": st.just(FAR_OFF), "labels": st.just(["provides:ui"])},
)


@pytest.mark.long
@settings(max_examples=400)
@given(st.dictionaries(NAMES, st.tuples(st.lists(EDGES, max_size=3), FIELDS), min_size=4))
def test_a_part_of_the_store_says_of_its_beads_what_the_whole_does(tmp_path_factory, tangle):
    def verdict(graph, name):
        readiness, bead = Readiness(graph, {"t": graph}), graph.get(name)
        follows = readiness.prerequisites(bead)
        return readiness.blockers(bead), readiness.deferred_by(bead, 2e9), set(follows.open), set(follows.done)

    store = EmbeddedStore(tmp_path_factory.mktemp("store") / "t.db", "t")
    store.import_records([record(name, *edges, **fields) for name, (edges, fields) in tangle.items()])
    whole, unclosed = store.snapshot(), store.snapshot_around((), unclosed_too=True)
    assert not unclosed.is_whole
    for name, bead in whole.beads.items():
        assert verdict(store.snapshot_around([name]), name) == verdict(whole, name)
        assert bead.closed or verdict(unclosed, name) == verdict(whole, name)
