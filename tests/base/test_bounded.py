import json
from typing import Any

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from gridstation.base.bounded import CUT_MARK, LIMIT_BYTES
from gridstation.cli.bounded import report_bounded
from gridstation.cli.options import json_option
from gridstation.cli.output import indented


class Page(Struct, frozen=True):
    title: str = "A title"
    body: str = ""
    tail: str = ""
    lines: list[str] = []
    extra: Any = None


def render(page):
    for text in (page.title, page.body, page.tail, *page.lines):
        indented(text)


def printed(page, *flags, **options):
    @click.command()
    @json_option
    def verb():
        report_bounded(page, render, "grid page --full", **options)

    return CliRunner().invoke(verb, flags, catch_exceptions=False).stdout


texts = st.builds(lambda text, times: text * times, st.text(max_size=12), st.sampled_from([1, 40, 700, 1500]))


@settings(max_examples=25)
@given(texts, texts, st.lists(texts, max_size=3))
def test_any_text_stays_within_the_bound_and_every_cut_byte_is_counted(title, body, lines):
    page = Page(title, body, lines=lines)
    plain, encoded = printed(page), printed(page, "--json")
    assert max(len(plain.encode()), len(encoded.encode())) <= LIMIT_BYTES
    assert plain == printed(page, full=True) or plain.endswith("Print it all with: grid page --full\n")
    shown = json.loads(encoded)
    for name, whole in (("title", title), ("body", body)):
        lost = shown.get("withheld", {"bytes": {}})["bytes"].get(name, 0)
        kept = shown[name].removesuffix(CUT_MARK) if lost else shown[name]
        assert whole.startswith(kept)
        assert len(kept.encode()) + lost == len(whole.encode())


def test_short_fields_stay_whole_and_the_room_is_used():
    output = printed(Page(body="梨" * 9000, tail="The end."), "--json")
    shown = json.loads(output)
    assert (shown["title"], shown["tail"]) == ("A title", "The end.")
    assert shown["withheld"]["command"] == "grid page --full --json"
    assert len(output.encode()) > LIMIT_BYTES - 100


def test_named_fields_give_way_in_their_order_and_lists_lose_whole_items():
    lines = [f"line {number} " + "x" * 90 for number in range(100)]
    order = {"first": ("tail", "body", "lines")}
    some = json.loads(printed(Page(body="b" * 3000, tail="t" * 9000, lines=lines[:10]), "--json", **order))
    assert list(some["withheld"]["bytes"]) == ["tail"]
    most = json.loads(printed(Page(body="b" * 3000, tail="t" * 9000, lines=lines), "--json", **order))
    assert (most["tail"], most["body"], list(most["withheld"]["bytes"])) == ("", "", ["tail", "body", "lines"])
    assert most["lines"] == lines[: len(most["lines"])] and len(most["lines"]) > 70


@pytest.mark.parametrize(
    "extra",
    [{str(n): n for n in range(3000)}, {"k" * 9000: 1}, json.loads("[" * 200 + json.dumps("x" * 9000) + "]" * 200)],
    ids=["many keys", "a long key", "deep nesting"],
)
def test_free_form_values_are_bounded_too(extra):
    output = printed(Page(extra=extra), "--json")
    assert len(output.encode()) <= LIMIT_BYTES and list(json.loads(output)["withheld"]["bytes"]) == ["extra"]
