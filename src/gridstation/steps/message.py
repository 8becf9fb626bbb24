"""The message of a change's commit."""

import re
import textwrap
from collections.abc import Sequence

from gridstation.base.text import one_line, printable
from gridstation.engine.session import Order
from gridstation.forge.wording import inert

MAX_SUMMARY_CHARACTERS = 2000
WIDTH = 72
_BULLET = re.compile(r"(?:[-*]|\d+\.) ")


def commit_message(order: Order, subject: str, summary: str, drafts: Sequence[str], *, for_forge: bool) -> str:
    """Return the commit message.

    Without a `subject`, it uses the bead's title. `drafts` are the subjects of the builder's own commits.
    """
    parts = [one_line(subject or order.title, 500), printable(summary).strip()[:MAX_SUMMARY_CHARACTERS]]
    parts.append("\n".join(f"* {draft}" for draft in drafts))
    first, *body = [inert(part) if for_forge else part for part in parts]
    text = "\n\n".join([first, *map(_wrapped, filter(None, body))])
    # The trailer below must be the only one.
    return re.sub(r"(?im)^([* ]*Refs):", r"\1", text) + f"\n\nRefs: {order.id}\n"


def _wrapped(text: str) -> str:
    """Wrap the text, but break no indented line, which is code or a table, and no long word, which may be a URL."""
    lines = []
    for line in text.split("\n"):
        bullet = _BULLET.match(line)
        hanging = " " * bullet.end() if bullet else ""
        filled = textwrap.fill(line, WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False)
        lines.append(line if line.startswith((" ", "\t")) else filled)
    return "\n".join(lines)
