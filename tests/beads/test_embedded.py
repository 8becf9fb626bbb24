import pytest
from support.beads import record
from support.store_contract import StoreContract

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit
from gridstation.beads.embedded import EmbeddedStore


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
