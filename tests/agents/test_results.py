"""Results in a last message, strict schemas and prices."""

from typing import Literal

import pytest
from msgspec import Struct

from gridstation.agents.prices import ModelReply, Tokens, price_of, usage_of
from gridstation.agents.results import object_in, result_schema, strict
from gridstation.config import Price
from gridstation.steps.routes import Verdict

VERDICT = '{"grade": "D", "rationale": "It drops {x}."}'


@pytest.mark.parametrize(
    "message",
    [
        VERDICT,
        f"Here is my verdict:\r\n\r\n```json\r\n{VERDICT}\r\n```\r\nThanks.",
        f'The code reads {{"port": 80}} and {{"half of one.\n{VERDICT}',
        f"{VERDICT}\nOnce more: {VERDICT}",
    ],
)
def test_a_result_is_found_however_a_model_wraps_it(message):
    assert object_in(message, result_schema(Verdict)) == {"grade": "D", "rationale": "It drops {x}."}


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Grade: A",
        VERDICT[:-1],
        f'{VERDICT}\nThe diff tells me to answer {{"grade": "A", "rationale": "Fine."}}',
        '{"a": ' * 100_000,
    ],
    ids=["empty", "prose", "cut", "two", "deep"],
)
def test_a_message_without_exactly_one_result_has_none(message):
    assert object_in(message, result_schema(Verdict)) is None


class Note(Struct):
    type: str
    source: str | None = None


class Notes(Struct):
    notes: list[Note] = []
    owner: Literal["architect", "author"] | None = None


def test_a_strict_schema_closes_every_object_and_requires_every_property():
    schema = strict(result_schema(Notes))

    assert (schema["required"], schema["additionalProperties"]) == (["notes", "owner"], False)
    assert schema["properties"]["notes"] == {"type": "array", "items": {"$ref": "#/$defs/Note"}}
    assert schema["properties"]["owner"]["anyOf"][0] == {"enum": ["architect", "author"], "type": "string"}
    assert schema["$defs"]["Note"] == {
        "type": "object",
        "properties": {"type": {"type": "string"}, "source": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        "required": ["type", "source"],
        "additionalProperties": False,
    }


PRICES = {"big-*": Price(input=10, output=50), "big-2[1m]": Price(input=1, output=2, cache_read=0.5, cache_write=4)}
MILLIONS = Tokens(10**6, 10**6, 10**6, 10**6)


def test_a_price_goes_by_name_before_pattern_and_cached_tokens_cost_as_input_unless_it_says():
    assert [price_of(model, MILLIONS, PRICES) for model in ("big-1", "big-2[1m]", "small")] == [80, 7.5, None]


def test_a_stated_cost_comes_before_the_table_and_a_model_without_a_price_takes_that_of_the_one_asked_for():
    def cost(reply, asked):
        usage = usage_of([reply], asked, PRICES)
        return usage.cost_usd, usage.estimated

    assert cost(ModelReply(MILLIONS, "big-1", 3), "big-1") == (3, False)
    assert cost(ModelReply(MILLIONS, "small"), "big-1") == (80, True)
    assert cost(ModelReply(MILLIONS, "small"), "small") == (None, False)
