"""Makes text from beads and agents inert on a forge, where a few words notify people, close issues and skip checks."""

import re

from gridstation.base.text import fenced, printable

_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\w)")
_ISSUE = r"(?:[\w.-]{1,100}/)?[\w.-]{0,100}#\d|gh-\d|(?:https?://|www\.)\S{1,300}?/(?:issues|pull)/\d"
_CLOSING = re.compile(
    rf"(?<![a-z])(close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?![a-z])(?=(?:[^\w#]|_)*+(?:{_ISSUE}))", re.IGNORECASE
)
_SKIPS_CHECKS = re.compile(r"\[(skip[ -](?:ci|actions)|(?:ci|actions)[ -]skip|no[ -]ci)\]", re.IGNORECASE)
_SKIP_TRAILER = re.compile(r"(skip-checks):", re.IGNORECASE)
# A plain code span is kept. Whatever else could hide text, load an image, link or spell a character is escaped.
_MARKUP = re.compile(r"((?<![`\\])`[^`\n<&\[|\\]+`(?!`))|[\\`<&\[~|]|(?<![^\s>])#(?!\d)")


def inert(text: str) -> str:
    """Return the text with its mentions, closing keywords and skip-CI marks disarmed.

    Code needs this too: a title or a body can become a commit message, in which a code block protects nothing.
    """
    text = _CLOSING.sub(r"\1 issue", printable(text))
    text = _SKIP_TRAILER.sub(r"\1", _SKIPS_CHECKS.sub(r"(\1)", text))
    return _MENTION.sub("@\u200b", text)


def prose(text: str) -> str:
    """Return the text inert, and escaped for Markdown."""
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", inert(text))


def code_block(text: str) -> str:
    return fenced(inert(text), "text")
