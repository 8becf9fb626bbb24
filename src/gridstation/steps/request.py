"""What people have asked of a session, in their own words. Checks read it to tell what is wanted from what is not."""

import re
from collections.abc import Iterable

from gridstation.engine.session import Session
from gridstation.steps.pulls.model import reviewers_requests

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n\s*\n|\n\s*(?:[-*]|\d+[.)])\s")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ings?|ies|ied|ed|es|e|(?<!s)s|y)$")


def request_texts(session: Session) -> list[str]:
    """Return the bead's fields, then the later notes and the requests of its pull request's reviewers."""
    order = session.order
    later = (note.text for note in (*session.state.notes, *reviewers_requests(session)))
    return [order.title, order.description, order.design, order.acceptance_criteria, *later]


def sentences_of(texts: Iterable[str]) -> list[str]:
    sentences = (" ".join(sentence.split()) for text in texts for sentence in _SENTENCE_END.split(text))
    return [sentence for sentence in sentences if sentence]


def stems_of(text: str) -> set[str]:
    """Return the words without their endings, so that "rounds totals" and `roundedTotal` have the same."""
    return {_ENDING.sub("", word.lower()) for word in _WORD.findall(text)}


def mentions(text: str, name: str) -> bool:
    """Return whether the text holds the name or path as a whole, in any case."""
    return bool(name and re.search(rf"(?i)(?<![\w-]){re.escape(name)}(?![\w-])", text))
