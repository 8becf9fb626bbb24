"""Makes text from beads and agents inert on a forge, where a few words notify people, close issues and skip checks."""

import re

from gridstation.base.text import fenced, printable

_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_ISSUE = (
    r"(?:[\w./-]{1,200})?[#!]\d|g[hl]-\d|issue:[\w./-]{0,200}\d"
    r"|(?:https?://|www\.)\S{1,300}?/(?:issues|pulls?|work_items|incident)/\d"
)
_CLOSING_WORD = r"clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?"
_GAP = r"(?:[^\w#!]|_|!(?!\d))*+"
# GitLab closes on "Fixes issue #12" too, so the word that goes between is "ticket".
_CLOSING = re.compile(
    rf"(?<![a-z])({_CLOSING_WORD})(?![a-z])(?: issues?(?= ))?(?={_GAP}(?:issues?{_GAP})?(?:{_ISSUE}))", re.IGNORECASE
)
# GitLab runs a line such as "/merge" as a command of whoever posts it.
_QUICK_ACTION = re.compile(r"^([ \t]*)(?=/\w+(?:\s|$))", re.MULTILINE)
_SKIPS_CHECKS = re.compile(r"\[(skip[ -](?:ci|actions)|(?:ci|actions)[ -]skip|no[ -]ci)\]", re.IGNORECASE)
_SKIP_TRAILER = re.compile(r"(skip-checks):", re.IGNORECASE)
# A plain code span is kept. Whatever else could hide text, load an image, link or spell a character is escaped.
_MARKUP = re.compile(r"((?<![`\\])`[^`\n<&\[|\\]+`(?!`))|[\\`<&\[~|]|(?<![^\s>])#(?!\d)")


def inert(text: str) -> str:
    """Return the text with its mentions, closing keywords and skip-CI marks disarmed.

    Code needs this too: a title or a body can become a commit message, in which a code block protects nothing.
    """
    text = _CLOSING.sub(r"\1 ticket", printable(text))
    text = _SKIP_TRAILER.sub(r"\1", _SKIPS_CHECKS.sub(r"(\1)", text))
    return _MENTION.sub("@\u200b", text)


def prose(text: str) -> str:
    """Return the text inert, and escaped for Markdown."""
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", _without_commands(text))


def code_block(text: str) -> str:
    return fenced(_without_commands(text), "text")


def _without_commands(text: str) -> str:
    return _QUICK_ACTION.sub("\\1\u200b", inert(text))
