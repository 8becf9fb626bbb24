"""What the station writes on a pull request."""

import re

from gridstation.engine.session import Session
from gridstation.forge.wording import code_block, inert, prose
from gridstation.steps.answers import clipped
from gridstation.steps.facts import FOUNDATION
from gridstation.steps.pulls.describe import description_of
from gridstation.steps.pulls.model import MARK, mark
from gridstation.steps.receipt import Receipt, receipt_sections

MAX_BODY_BYTES = 65_000
RATIONALE_CHARACTERS = 1000
COMMAND = "/grid"
_AS_CODE = ("Files", "Plan", "Proof", "Protected", "Untested")
_END = f"{MARK} end -->"
_OUR_PART = re.compile(rf"{MARK} \S+ receipt -->.*?{_END}", re.DOTALL)
_FOOTER = (
    "<sub>Opened by gridstation. Failed checks go back to its builder, and so do reviews, comments on the diff and "
    f"comments that start with `{COMMAND}`, from people with write access.</sub>"
)


def title_of(session: Session) -> str:
    return inert(description_of(session).title)


def body_of(session: Session, receipt: Receipt, closing: str, present: str = "") -> str:
    """Return the pull request's body, keeping what people wrote around the station's part of the `present` one.

    Long sections are cut until it fits. If it never does, the present body is returned.
    """
    if ours := _OUR_PART.search(present):
        before, after = present[: ours.start()], present[ours.end() :]
    else:
        before = f"{present}\n\n" if present else ""
        after = ""
    opening = prose(description_of(session).summary)
    sections = receipt_sections(receipt)
    sections["Review"] = "\n".join(
        f"- {grade.grade}, {grade.graded_by}: " + clipped(grade.text, RATIONALE_CHARACTERS).replace("\n", "\n  ")
        for grade in receipt.grades
    )
    stack = _stack_section(session)
    for most in (MAX_BODY_BYTES >> halvings for halvings in range(12)):
        shown = [_section(heading, clipped(text, most)) for heading, text in sections.items() if text]
        # A reviewer has to know before anything else that the tests no longer say what they did.
        first = 1 if receipt.changed_tests else 0
        parts = [mark(session, "receipt"), *shown[:first], opening, stack, *shown[first:]]
        parts += [f"Bead: {prose(session.bead)}", closing, _FOOTER, _END]
        body = before + "\n\n".join(filter(None, parts)) + after
        if len(body.encode()) <= MAX_BODY_BYTES:
            return body
    return present


def answer_comment(session: Session, receipt: Receipt, head: str, *, changed: bool) -> str:
    """Return the comment that tells reviewers what the latest round did."""
    done = f"pushed {head[:10]}" if changed else "changed nothing"
    return f"{answer_mark(session)}\nRound {receipt.rounds} {done}.\n\n{prose(receipt.summary)}".strip()


def withdrawal_comment(session: Session) -> str:
    """Return the comment for a session that has ended. It omits the reason for parking, which may be private."""
    ending = session.state.ending
    why = prose(ending.reason) if ending and not ending.parked else "The bead was parked."
    return (
        f"{mark(session, 'withdrawn')}\n{why} So gridstation no longer follows this pull request, and auto-merge is "
        "off. If the bead is approved again, its new change comes here. Otherwise this can be closed."
    )


def answer_mark(session: Session) -> str:
    return mark(session, f"round {session.state.round}")


def _stack_section(session: Session) -> str:
    foundation = FOUNDATION.of(session)
    if not (foundation and foundation.changes):
        return ""
    lower = [f"{change.url or prose(change.branch)} ({prose(change.bead)})" for change in foundation.changes]
    lines = [f"{number}. {line}" for number, line in enumerate([*lower, "This pull request"], 1)]
    advice = "Merge these in order. gridstation moves and retargets each one when those before it have merged."
    return "\n".join(["### Stack", "", advice, "", *lines])


def _section(heading: str, text: str) -> str:
    markdown = code_block(text) if heading in _AS_CODE else prose(text)
    return f"### {heading}\n\n{markdown}"
