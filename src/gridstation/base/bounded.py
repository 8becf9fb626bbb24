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
    """Return the most of `answer` that is within the limit, and how much was cut.

    `size` measures an answer as printed, with its notice of the cuts. The fields named in `first` are cut one after
    another: a text loses its end, a list whole items. If that is not enough, the longest texts and lists anywhere in
    the answer are cut together, so that short ones stay whole.
    """
    kept: tuple[BoundedValue, Withheld] = (answer, {})
    if _may_fit(answer) and size(*kept) <= LIMIT_BYTES:
        return kept
    cuts: list[Callable[..., tuple[BoundedValue, Withheld]]] = [partial(_cut_field, name) for name in first]
    for cut in (*cuts, _cut_all):
        start = kept
        kept = cut(*start, 0)
        if size(*kept) > LIMIT_BYTES:
            continue
        # This cut is enough. Search for the most room that it can leave.
        low, high = 0, LIMIT_BYTES
        while low < high:
            middle = (low + high + 1) // 2
            tried = cut(*start, middle)
            if size(*tried) <= LIMIT_BYTES:
                kept = tried
                low = middle
            else:
                high = middle - 1
        break
    return kept


def notice(withheld: Withheld, command: str) -> str:
    """Return the line that says what was cut and which command prints it all. It is empty if nothing was cut."""
    cuts = ", ".join(f"{count:,} bytes of {name.replace('_', ' ')}" for name, count in withheld.items())
    return f"Withheld: {cuts}. Print it all with: {one_line(command, 300)}" if withheld else ""


def as_json(answer: Struct, withheld: Withheld, command: str) -> bytes:
    """Encode an answer, with a `withheld` key if anything was cut."""
    cuts = {"withheld": {"bytes": withheld, "command": one_line(command, 300)}} if withheld else {}
    fields = {name: value for name, value in asdict(answer).items() if value is not msgspec.UNSET}
    return msgspec.json.encode(fields | cuts)


def _may_fit(answer: Struct) -> bool:
    """Return False if a text is plainly too long, which spares rendering a megabyte only to measure it."""
    return all(len(value) <= 4 * LIMIT_BYTES for value in asdict(answer).values() if isinstance(value, str))


def _cut_field(name: str, answer: BoundedValue, withheld: Withheld, room: int) -> tuple[BoundedValue, Withheld]:
    whole = getattr(answer, name)
    kept, lost = _cut_text(whole, room) if isinstance(whole, str) else (whole[:room], _bytes(whole[room:]))
    return replace(answer, **{name: kept}), dict(Counter(withheld) + Counter({name: lost}))


def _cut_all(answer: BoundedValue, withheld: Withheld, room: int) -> tuple[BoundedValue, Withheld]:
    # A list's share grows as the square root of a text's, because each of its items may hold texts.
    items = room // 8
    text_bytes = min(max(room * room // 256, _SHORTEST_CUT), LIMIT_BYTES)
    cuts = {name: _cut(value, items, text_bytes, 0) for name, value in asdict(answer).items()}
    lost = Counter({name: count for name, (_, count) in cuts.items()})
    return replace(answer, **{name: kept for name, (kept, _) in cuts.items()}), dict(Counter(withheld) + lost)


def _cut(value: Any, items: int, text_bytes: int, depth: int) -> tuple[Any, int]:
    """Cut every list and dict to `items` and every text to `text_bytes`. Return the result and the bytes lost."""
    inner = partial(_cut, items=items if depth < _DEEPEST else 0, text_bytes=text_bytes, depth=depth + 1)
    if isinstance(value, str):
        return _cut_text(value, text_bytes)
    if isinstance(value, Struct):
        cuts = {name: inner(part) for name, part in asdict(value).items()}
        return replace(value, **{name: part for name, (part, _) in cuts.items()}), sum(n for _, n in cuts.values())
    if isinstance(value, dict):
        cuts = {key: inner(part) for key, part in islice(value.items(), items) if len(str(key)) <= text_bytes}
        rest = {key: part for key, part in value.items() if key not in cuts}
        return {key: part for key, (part, _) in cuts.items()}, sum(n for _, n in cuts.values()) + _bytes(rest)
    if isinstance(value, list | tuple):
        heads = [inner(part) for part in value[:items]]
        return type(value)(part for part, _ in heads), sum(n for _, n in heads) + _bytes(value[items:])
    return value, 0


def _cut_text(text: str, room: int) -> tuple[str, int]:
    encoded = text.encode(errors="surrogatepass")
    if len(encoded) <= room:
        return text, 0
    kept = encoded[:room].decode(errors="ignore")
    return kept + CUT_MARK if kept else "", len(encoded) - len(kept.encode())


def _bytes(items: Any) -> int:
    return len(msgspec.json.encode(items)) if items else 0
