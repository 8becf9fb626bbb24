"""Turns tokens into dollars, for a call that has not said what it cost."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

from gridstation.base.text import one_line
from gridstation.config import Price
from gridstation.engine.outcomes import Usage

# What an agent reports is checked like any other input: a negative cost would buy it more budget.
Amount = Annotated[int, Meta(ge=0, le=10**12)]
Cost = Annotated[float, Meta(ge=0, le=10**9)]
HOUR_CACHE_FACTOR = 2
"""What a write to Anthropic's one-hour cache costs, as a multiple of the price of input."""
NOTHING = Usage(cost_usd=0, input_tokens=0, output_tokens=0)


class Tokens(Struct, frozen=True):
    """Token counts. `input` is what neither came from the cache nor went into it. `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    for_an_hour: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""

    @property
    def read(self) -> int:
        return self.input + self.cache_read + self.cache_write


class ModelReply(Struct, frozen=True):
    """What a model used for one answer or several. `model` and `cost_usd` are set only if the program told them."""

    tokens: Tokens
    model: str | None = None
    cost_usd: float | None = None


def price_for(model: str, prices: Mapping[str, Price]) -> Price | None:
    """Return the entry with the model's name, else the first whose pattern matches it."""
    return prices.get(model) or next((price for pattern, price in prices.items() if fnmatchcase(model, pattern)), None)


def price_of(model: str, tokens: Tokens, prices: Mapping[str, Price]) -> float | None:
    price = price_for(model, prices)
    if price is None:
        return None
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    fresh = tokens.input * price.input + tokens.output * price.output
    hourly = min(tokens.for_an_hour, tokens.cache_write)
    written = (tokens.cache_write - hourly) * cache_write + hourly * max(HOUR_CACHE_FACTOR * price.input, cache_write)
    return (fresh + tokens.cache_read * cache_read + written) / 1_000_000


def usage_of(replies: Collection[ModelReply], asked: str, prices: Mapping[str, Price]) -> Usage:
    """Sum the replies. A model without a price is priced as the one `asked` for, since the budget must count it."""
    if not replies:
        return Usage()
    priced = (_cost_of(reply, asked, prices) for reply in replies)
    costs = [cost for cost in priced if cost is not None]
    return Usage(
        models=tuple(dict.fromkeys(one_line(reply.model, 100) for reply in replies if reply.model)),
        cost_usd=sum(costs) if costs else None,
        estimated=bool(costs) and any(reply.cost_usd is None for reply in replies),
        input_tokens=sum(reply.tokens.read for reply in replies),
        output_tokens=sum(reply.tokens.output for reply in replies),
    )


def _cost_of(reply: ModelReply, asked: str, prices: Mapping[str, Price]) -> float | None:
    candidates = reply.cost_usd, *(price_of(model, reply.tokens, prices) for model in (reply.model, asked) if model)
    return next((cost for cost in candidates if cost is not None), None)
