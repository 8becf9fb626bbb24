"""What has come back on a pull request that no builder has been told of."""

import re

from msgspec import Struct

from gridstation.base.text import listed, one_line, printable
from gridstation.engine.outcomes import Finding
from gridstation.engine.session import Session
from gridstation.extension.forge import FailedCheck, Forge, PullRequest, Remark
from gridstation.forge.poller import PullRequestPoller
from gridstation.steps.answers import clipped
from gridstation.steps.pulls.body import COMMAND
from gridstation.steps.pulls.model import MARK, PullRequestState

LOG_CHARACTERS = 16_000
REMARK_CHARACTERS = 8000
MOST_LOGS = 5
_COMMANDED = re.compile(rf"\s*{COMMAND}\b(?![/-])[\s:,]*", re.IGNORECASE)


class Feedback(Struct, frozen=True):
    checks: list[FailedCheck]
    remarks: list[Remark]

    def __bool__(self) -> bool:
        return bool(self.checks or self.remarks)

    @property
    def ids(self) -> tuple[str, ...]:
        return (*(check.id for check in self.checks), *(remark.id for remark in self.remarks))

    @property
    def summary(self) -> str:
        checks, people = [one_line(one.name) for one in self.checks], sorted({one.author for one in self.remarks})
        told = [f"{listed(checks)} failed"] * bool(checks) + [f"{listed(people)} asked for changes"] * bool(people)
        return f"On its pull request, {' and '.join(told)}."


def unanswered(watch: PullRequestPoller, pull: PullRequest, known: PullRequestState, session: Session) -> Feedback:
    """Remarks from before the session were about another change."""
    answered = {one for one, number in known.sent_back_in.items() if number < session.state.round}
    recent = (remark for remark in watch.remarks(pull) if remark.at >= int(session.started_at))
    new = [remark for remark in recent if remark.id not in answered and _asks(remark)]
    writers = {author for author in {one.author for one in new} if watch.may_write(author)}
    checks = [check for check in pull.failed_checks if check.id not in answered]
    return Feedback(checks, [remark for remark in new if remark.author in writers])


def check_findings(forge: Forge, checks: list[FailedCheck]) -> tuple[Finding, ...]:
    findings = []
    for number, check in enumerate(checks):
        log = forge.log(check) if number < MOST_LOGS else ""
        log = log if len(log) <= LOG_CHARACTERS else f"[Its start is cut.]\n{log[-LOG_CHARACTERS:]}"
        said = f"The check {check.name} failed on the pull request. {check.url}".strip()
        text = "\n\n".join(filter(None, [said, clipped(check.report, REMARK_CHARACTERS), log]))
        findings.append(Finding("a check on the pull request", printable(text)))
    return tuple(findings)


def request_findings(remarks: list[Remark]) -> tuple[Finding, ...]:
    return tuple(Finding(f"the reviewer {one.author}", printable(_request(one))) for one in remarks)


def _asks(remark: Remark) -> bool:
    """In the conversation people mostly talk to each other, and a "thanks" must not pay for a round."""
    return not remark.text.startswith(MARK) and (remark.kind != "talk" or bool(_COMMANDED.match(remark.text)))


def _request(remark: Remark) -> str:
    command = _COMMANDED.match(remark.text)
    text = (
        clipped(remark.text[command.end() if command else 0 :].strip(), REMARK_CHARACTERS) or "Changes are requested."
    )
    return f"At {remark.place}:\n{clipped(remark.excerpt, 2000)}\n\n{text}" if remark.place else text
