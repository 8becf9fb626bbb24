"""Words, ranking and snippets, on stores in memory."""

from functools import partial
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gridstation.beads.fulltext import document_of, in_memory
from gridstation.search import finding
from gridstation.search.corpora import Source
from gridstation.search.indexing import CHUNK_CHARACTERS, MOST_CHUNKS, chunks

NO_RECORDS = Path(__file__).parent


def bead(bead_id, title, description="", **fields):
    return document_of({"id": bead_id, "title": title, "description": description, **fields})


def stores(*contents):
    return [Source(f"s{at}", NO_RECORDS, partial(in_memory, beads)) for at, beads in enumerate(contents)]


def ids(found):
    return [hit.id for hit in found.hits]


def marked(hit):
    return [hit.snippet[low:high] for low, high in hit.highlights]


TEXTS = [
    bead("stem", "Caching", "The parser crashed while running."),
    bead("snake", "One", "Call load_basket() first."),
    bead("apart", "Two", "The basket is slow to load."),
    bead("camel", "Three", "See fetchUserToken and HTTPServer on GitHub."),
    bead("chinese", "四", "修复数据库连接超时的问题"),
    bead("japanese", "五", "ログイン画面でパスワードを確認する"),
    bead("thai", "หก", "แก้ไขฐานข้อมูลใหม่"),
    bead("korean", "일곱", "데이터베이스를 고칩니다"),
    bead("hindi", "आठ", "किताब खोजें"),
    bead("accent", "Nine", "Le cafe\u0301 de Zürich, ОШИБКА"),
    bead("emoji", "Ten", "⚠️Warning: ship it 🚀 a->b"),
    bead("operators", "Eleven", "AND OR NOT NEAR"),
    bead("extras", "Twelve", labels=["frontend"], comments=[{"text": "Seen on Safari"}, "odd", {"text": 3}]),
]


@pytest.mark.parametrize(
    ("query", "first", "field", "words"),
    [
        ("crashes runs", "stem", "description", ["crashed", "running"]),
        ("cache", "stem", "title", ["Caching"]),
        ("pars", "stem", "description", ["parser"]),
        ("load_basket", "snake", "description", ["load", "basket"]),
        ("loadBasket", "snake", "description", ["load", "basket"]),
        ("fetch_user_token", "camel", "description", ["fetchUserToken"]),
        ("http server", "camel", "description", ["HTTPServer"]),
        ("github", "camel", "description", ["GitHub"]),
        ("连接", "chinese", "description", ["连接"]),
        ("数据库超时", "chinese", "description", ["数据库", "超时"]),
        ("库", "chinese", "description", ["库"]),
        ("ﾊﾟｽﾜｰﾄﾞ", "japanese", "description", ["パスワード"]),
        ("ฐานข้อมูล", "thai", "description", ["ฐานข้อมูล"]),
        ("데이터베이스", "korean", "description", ["데이터베이스"]),
        ("किताब", "hindi", "description", ["किताब"]),
        ("CAFÉ zurich ошибка", "accent", "description", ["cafe\u0301", "Zürich", "ОШИБКА"]),
        ("warning", "emoji", "description", ["Warning"]),
        ("🚀", "emoji", "description", ["🚀"]),
        ("->", "emoji", "description", ["->"]),
        ("NOT NEAR(", "operators", "description", ["NOT", "NEAR"]),
        ("title:safari", "extras", "comments", ["Safari"]),
        ("frontend", "extras", "labels", ["frontend"]),
    ],
)
def test_a_query_finds_its_text_and_marks_the_words(query, first, field, words):
    hit = finding.search(stores(TEXTS), query).hits[0]
    assert (hit.id, hit.field) == (first, field)
    assert marked(hit) == words


def test_a_word_counts_for_more_in_the_title():
    beads = [bead("a", "Other thing", "The basket"), bead("b", "The basket", "Other thing")]
    assert ids(finding.search(stores(beads), "basket")) == ["b", "a"]


def test_words_side_by_side_come_before_the_same_words_apart():
    beads = [bead("a", "condition of race"), bead("b", "race condition of")]
    assert ids(finding.search(stores(beads), 'fix "race condition"')) == ["b", "a"]


def test_a_name_itself_comes_before_prose_with_its_parts():
    beads = [bead("a", "Import from JSONL", "Imported from JSONL."), bead("b", "Slow", "It calls importFromJSONL.")]
    assert ids(finding.search(stores([*beads, *TEXTS]), "importFromJSONL"))[:2] == ["b", "a"]


def test_an_exact_id_comes_before_the_beads_that_mention_it():
    beads = [bead("app-1", "Follow up APP-2", "app-2 app-2"), bead("app-2", "Unrelated")]
    assert [(hit.id, hit.via) for hit in finding.search(stores(beads), " App-2 ").hits] == [
        ("app-2", ["id"]),
        ("app-1", ["words"]),
    ]


def test_beads_rank_the_same_however_they_are_spread_over_stores():
    titles = ["rare common", "rare other", *["common other"] * 6, "other other"]
    beads = [bead(f"b{at}", title) for at, title in enumerate(titles)]
    together = ids(finding.search(stores(beads), "common rare"))
    assert together == [f"b{at}" for at in range(8)]
    for cut in range(1, len(beads)):
        assert ids(finding.search(stores(beads[:cut], beads[cut:]), "common rare")) == together


def test_equal_scores_are_ordered_by_id_whatever_the_order_of_filing():
    beads = [bead(name, "Same") for name in "cadb"]
    found = finding.search(stores(beads), "same", limit=3)
    assert (ids(found), found.more) == (["a", "b", "c"], True)


def test_the_snippet_is_the_passage_that_holds_most_of_the_words():
    filler = "Nothing to see here. " * 30
    [hit] = finding.search(stores([bead("a", "T", f"alpha {filler} alpha\nand omega {filler}")]), "omega alpha").hits
    assert marked(hit) == ["alpha", "omega"]
    assert hit.snippet[0] == hit.snippet[-1] == "…"
    assert len(hit.snippet) < 170


@settings(max_examples=60)
@example("\u00b4")
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from('"*():^-+{}, ORaA库'), max_size=20))
def test_any_text_is_a_query_and_any_text_finds_itself(text):
    stored = text.encode(errors="replace").decode()
    found = finding.search(stores([bead("it", "T", f"x {stored} needle")]), f"{text} needle")
    assert ids(found) == ["it"]
    assert not found.failures


def test_a_very_long_query_is_answered_from_its_start():
    query = "basket " + " ".join(f"w{number}" for number in range(200_000))
    assert set(ids(finding.search(stores(TEXTS), query))) == {"snake", "apart"}


def test_prior_art_goes_by_a_beads_text_too_and_leaves_that_bead_out():
    own = bead("own", "Speed up checkout", "It is load_basket that takes the time.")
    found = finding.prior_art(stores([own, *TEXTS]), own.title, own.body, leave_out="own")
    assert ids(found)[:2] == ["snake", "apart"]
    assert "own" not in ids(found)


def test_fusion_favours_what_both_rankings_hold():
    assert finding.fused({"words": 9, "both": 8}, {"meaning": 0.7, "both": 0.6, "far": 0.1}, 100)[0] == "both"


def test_fusion_follows_the_ranking_that_is_sure():
    unsure = {"a": 0.52, "b": 0.51, "c": 0.50, "far": 0.1}
    assert finding.fused({"rare name": 20, "a": 1}, unsure, 100)[:2] == ["rare name", "a"]
    assert finding.fused({"a": 2.1, "b": 2, "c": 2}, {"same sense": 0.9, "c": 0.2, "far": 0.1}, 100)[0] == "same sense"


@given(st.lists(st.sampled_from(["word ", "\n\n", "x" * 700, "End. "]), max_size=30).map("".join))
def test_chunks_cover_the_body_each_under_the_title(body):
    pieces = chunks(bead("a", "Title", body))
    assert all(text.startswith("Title") and len(text) <= CHUNK_CHARACTERS + 1 for text in pieces.values())
    assert len(pieces) <= MOST_CHUNKS
    assert "".join("".join(text[5:].split()) for text in pieces.values()) == "".join(body.split())
