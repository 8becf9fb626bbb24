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
        parts = []
        if self.checks:
            parts.append(f"{listed([one_line(check.name) for check in self.checks])} failed")
        if self.remarks:
            parts.append(f"{listed(sorted({remark.author for remark in self.remarks}))} asked for changes")
        return f"On its pull request, {' and '.join(parts)}."


def unanswered(poller: PullRequestPoller, pull: PullRequest, record: PullRequestState, session: Session) -> Feedback:
    """Return the failed checks, and the requests of people with write access, that no round has acted on."""
    answered = {item_id for item_id, sent_in in record.sent_back_in.items() if sent_in < session.state.round}
    # Remarks from before the session were about another change.
    recent = (remark for remark in poller.remarks(pull) if remark.at >= int(session.started_at))
    new = [remark for remark in recent if remark.id not in answered and _asks_for_a_change(remark)]
    writers = {author for author in {remark.author for remark in new} if poller.may_write(author)}
    checks = [check for check in pull.failed_checks if check.id not in answered]
    return Feedback(checks, [remark for remark in new if remark.author in writers])


def check_findings(forge: Forge, checks: list[FailedCheck]) -> tuple[Finding, ...]:
    findings = []
    for number, check in enumerate(checks):
        log = forge.log(check) if number < MOST_LOGS else ""
        if len(log) > LOG_CHARACTERS:
            log = f"[Its start is cut.]\n{log[-LOG_CHARACTERS:]}"
        heading = f"The check {check.name} failed on the pull request. {check.url}".strip()
        text = "\n\n".join(filter(None, [heading, clipped(check.report, REMARK_CHARACTERS), log]))
        findings.append(Finding("a check on the pull request", printable(text)))
    return tuple(findings)


def request_findings(remarks: list[Remark]) -> tuple[Finding, ...]:
    return tuple(Finding(f"the reviewer {remark.author}", printable(_request(remark))) for remark in remarks)


def _asks_for_a_change(remark: Remark) -> bool:
    """Return whether a remark is a request. Plain comments need the command, or a "thanks" would cost a round."""
    return not remark.text.startswith(MARK) and (remark.kind != "talk" or bool(_COMMANDED.match(remark.text)))


def _request(remark: Remark) -> str:
    command = _COMMANDED.match(remark.text)
    text = remark.text[command.end() :] if command else remark.text
    text = clipped(text.strip(), REMARK_CHARACTERS) or "Changes are requested."
    return f"At {remark.place}:\n{clipped(remark.excerpt, 2000)}\n\n{text}" if remark.place else text
