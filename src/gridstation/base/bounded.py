"""Cuts a verb's answer down to what a reader can take in, and keeps count of what it cut."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from gridstation.base.text import one_line

LIMIT_BYTES = 8000
CUT_MARK = "…"
_SHORTEST_CUT = 32
"""Ids, states and times are shorter than this, and so stay whole."""
_DEEPEST = 12

BoundedValue = TypeVar("BoundedValue", bound=Struct)
Withheld = dict[str, int]
"""The bytes that were cut, by the answer's field."""


def fit(
    answer: BoundedValue, size: Callable[[BoundedValue, Withheld], int], first: Sequence[str] = ()
) -> tuple[BoundedValue, Withheld]:
    """The most of `answer` that is within the limit, when `size` measures it as printed, with its notice of the cuts.

    The fields named in `first` give way one after another: a text loses its end, a list whole items. If that is not
    enough, the longest texts and lists anywhere in the answer give way together, so that short ones stay whole.
    """
    kept: tuple[BoundedValue, Withheld] = (answer, {})
    if _may_fit(answer) and size(*kept) <= LIMIT_BYTES:
        return kept
    cuts: list[Callable[..., tuple[BoundedValue, Withheld]]] = [partial(_cut_field, name) for name in first]
    for cut in (*cuts, _cut_all):
        start, low, high = kept, 0, LIMIT_BYTES
        kept = cut(*start, 0)
        if size(*kept) > LIMIT_BYTES:
            continue
        while low < high:
            middle = (low + high + 1) // 2
            if size(*(tried := cut(*start, middle))) <= LIMIT_BYTES:
                kept, low = tried, middle
            else:
                high = middle - 1
        break
    return kept


def notice(withheld: Withheld, command: str) -> str:
    cuts = ", ".join(f"{count:,} bytes of {name.replace('_', ' ')}" for name, count in withheld.items())
    return f"Withheld: {cuts}. Print it all with: {one_line(command, 300)}" if withheld else ""


def as_json(answer: Struct, withheld: Withheld, command: str) -> bytes:
    cuts = {"withheld": {"bytes": withheld, "command": one_line(command, 300)}} if withheld else {}
    return msgspec.json.encode({name: one for name, one in asdict(answer).items() if one is not msgspec.UNSET} | cuts)


def _may_fit(answer: Struct) -> bool:
    """Spares rendering a megabyte only to measure it."""
    return all(len(value) <= 4 * LIMIT_BYTES for value in asdict(answer).values() if isinstance(value, str))


def _cut_field(name: str, answer: BoundedValue, withheld: Withheld, room: int) -> tuple[BoundedValue, Withheld]:
    whole = getattr(answer, name)
    kept, lost = _cut_text(whole, room) if isinstance(whole, str) else (whole[:room], _bytes(whole[room:]))
    return replace(answer, **{name: kept}), dict(Counter(withheld) + Counter({name: lost}))


def _cut_all(answer: BoundedValue, withheld: Withheld, room: int) -> tuple[BoundedValue, Withheld]:
    # A list's share grows with the root of a text's, for each of its items may hold texts.
    items, text_bytes = room // 8, min(max(room * room // 256, _SHORTEST_CUT), LIMIT_BYTES)
    cuts = {name: _cut(value, items, text_bytes, 0) for name, value in asdict(answer).items()}
    lost = Counter({name: count for name, (_, count) in cuts.items()})
    return replace(answer, **{name: kept for name, (kept, _) in cuts.items()}), dict(Counter(withheld) + lost)


def _cut(value: Any, items: int, text_bytes: int, depth: int) -> tuple[Any, int]:
    inner = partial(_cut, items=items if depth < _DEEPEST else 0, text_bytes=text_bytes, depth=depth + 1)
    if isinstance(value, str):
        return _cut_text(value, text_bytes)
    if isinstance(value, Struct):
        cuts = {name: inner(one) for name, one in asdict(value).items()}
        return replace(value, **{name: one for name, (one, _) in cuts.items()}), sum(n for _, n in cuts.values())
    if isinstance(value, dict):
        cuts = {key: inner(one) for key, one in islice(value.items(), items) if len(str(key)) <= text_bytes}
        rest = {key: one for key, one in value.items() if key not in cuts}
        return {key: one for key, (one, _) in cuts.items()}, sum(n for _, n in cuts.values()) + _bytes(rest)
    if isinstance(value, list | tuple):
        heads = [inner(one) for one in value[:items]]
        return type(value)(one for one, _ in heads), sum(n for _, n in heads) + _bytes(value[items:])
    return value, 0


def _cut_text(text: str, room: int) -> tuple[str, int]:
    encoded = text.encode(errors="surrogatepass")
    if len(encoded) <= room:
        return text, 0
    kept = encoded[:room].decode(errors="ignore")
    return kept + CUT_MARK if kept else "", len(encoded) - len(kept.encode())


def _bytes(items: Any) -> int:
    return len(msgspec.json.encode(items)) if items else 0
