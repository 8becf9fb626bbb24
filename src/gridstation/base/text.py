"""Small conversions between values and the text that people read and write."""

import codecs
import io
import re
import time
from typing import BinaryIO

# Control characters, lone surrogates and direction overrides: all can make a terminal show what is not there.
# Tag characters are an invisible copy of ASCII, which a model reads and the person who approves does not.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
_COLOUR = r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B|\]8;[^\x1b\x07]*(?:\x07|\x1b\\))"
_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([smh])\s*", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def printable(text: str) -> str:
    """Return `text` with every character that a terminal would act on spelled out."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def program_output(data: bytes) -> str:
    """Decode what a program printed, without its colours and safe to print."""
    return printable(re.sub(_COLOUR, "", data.decode(errors="replace")))


def one_line(text: str, width: int = 200) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def decode_file(data: bytes) -> str:
    """Decode a text file however an editor saved it."""
    return data.decode(encoding_of(io.BytesIO(data)))


def encoding_of(file: BinaryIO) -> str:
    """Return the encoding of a text file: that of its byte order mark, UTF-8, or the Windows code page."""
    start = file.read(4)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    file.seek(0)
    # A damaged UTF-8 file still holds some valid sequences; reading it as a code page would garble them.
    has_utf_8 = {not line.decode(errors="ignore").isascii() for line in file if not line.isascii()}
    return "cp1252" if has_utf_8 == {False} else "utf-8-sig"


def parse_duration(text: str) -> float | None:
    """Return the seconds in a text such as "90s", "5m" or "1.5h", or None if it is no duration."""
    found = _DURATION.fullmatch(text)
    return float(found[1]) * _SECONDS[found[2].lower()] if found else None


def duration(seconds: float) -> str:
    """Format seconds for a person, as in "2.5s" or "1h 5m"."""
    if seconds < 10:
        return f"{max(seconds, 0):.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 bead" or "2 beads"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 5) -> str:
    """Join up to `most` names with commas, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def dollars(amount: float) -> str:
    # Sums in another order differ in their last bits, which could tip half a cent either way.
    amount = round(amount, 8)
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.01 else f"${amount:.4f}"


def cost(priced_usd: float, calls: int, unpriced_calls: int) -> str:
    """Format a sum of spend, without ever passing an unknown cost off as zero."""
    if not unpriced_calls:
        return dollars(priced_usd)
    if unpriced_calls == calls:
        return f"unknown, at least {dollars(priced_usd)}" if priced_usd else "unknown"
    return f"{dollars(priced_usd)} + {counted(unpriced_calls, 'unpriced call')}"


def fenced(text: str, language: str = "") -> str:
    """Return the text in a Markdown code block that nothing in it can close."""
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    return f"{fence}{language}\n{text}\n{fence}"
