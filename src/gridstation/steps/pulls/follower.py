"""Pushes a change, opens or reuses its pull request, and follows that to its end.

`look` only notices. Whatever changes git, the forge or the session's memory is done by `deliver`, from what it finds.
"""

import dataclasses
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from shlex import quote

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.engine.outcomes import Again, Escalate, Failed, Finding, Outcome, PollSchedule, Review, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.extension.forge import ForgeUnavailable, PullRequest
from gridstation.forge.client import ForgeRefusal
from gridstation.forge.poller import PullRequestPoller
from gridstation.git import published
from gridstation.git.change import Change
from gridstation.git.changing import describe_conflicts, move_onto_pushed
from gridstation.git.target import Foundation, Target
from gridstation.steps.circuits import REBASE, REBUILD, RELAND
from gridstation.steps.deliveries.choice import is_to_be_merged
from gridstation.steps.deliveries.on_base import landed
from gridstation.steps.facts import CHANGE, Fact, Facts
from gridstation.steps.orders import ISSUE_TERM
from gridstation.steps.pulls import body, stacked
from gridstation.steps.pulls.auto_merge import HELD_MERGE, held_merge, hold_merge, merge_method
from gridstation.steps.pulls.feedback import Feedback, check_findings, request_findings, unanswered
from gridstation.steps.pulls.merged import final_outcome, landed_with_its_stack
from gridstation.steps.pulls.model import PULL_REQUEST, PullRequestState, belongs_to, pulls_from
from gridstation.steps.pulls.waiting import waiting_for_merge, waiting_in_the_stack
from gridstation.steps.receipt import Receipt, receipt_so_far
from gridstation.steps.step_workspace import StepWorkspace

_KEEPS_EARLIER = Fact("keeps_earlier_work", bool)
_NOT_ON = "Auto-merge is not on."
_AT_CAP = (Remedy("Or allow more", "rearm"), "Or finish and merge it yourself, and this goes on.")


class PullRequestFollower:
    """The work of one call of the delivery, on the session as it stood at that call."""

    def __init__(self, workspace: StepWorkspace, target: Target, poller: PullRequestPoller) -> None:
        self._workspace = workspace
        self._target = target
        self._poller = poller
        self._forge = poller.forge
        self._settings = workspace.project.config.pr
        self._session = workspace.session
        self._change = workspace.change
        self._repository = workspace.repository
        self._worktree = workspace.worktree
        self._record = PULL_REQUEST.of(workspace.session)
        self._aimed_at = self._record.foundation if self._record else Foundation()
        self._poll = PollSchedule(self._settings.poll.seconds)

    def deliver(self) -> Outcome:
        """Push the change and open or update its pull request, or act on any news. Merge it if a person has asked."""
        outcome = self._bring_up_to_date()
        return self._merge(outcome) if isinstance(outcome, Review) and is_to_be_merged(self._session) else outcome

    def _merge(self, waiting: Review) -> Outcome:
        """Have the forge merge it by its own rules: at once, through its queue, or when its checks have passed."""
        record = self._record
        if record is None or record.head != self._change.head or self._aimed_at != self._target.foundation:
            return Again("Its pull request is up to date.", facts=waiting.facts)
        pull = next(iter(self._forge.poll([record.id])), None)
        if pull is None or pull.state != "open":
            return waiting
        if pull.head != self._change.head:
            return replace(waiting, summary=f"{waiting.summary} It was not merged: its branch has other commits.")
        method = merge_method(self._settings, held_merge(self._session, pull)) or "squash"
        refusal = _refusal("It was not merged.", partial(self._forge.resume_merge, pull, method))
        [pull] = self._forge.poll([pull.id]) or [pull]
        self._poller.learn(pull)
        record = replace(record, merge_refusal=refusal, merge_is_held=False)
        still_waiting = waiting_for_merge(self._target, self._poll, record, pull)
        facts = waiting.facts | PULL_REQUEST.set(record) | HELD_MERGE.set(None)
        return final_outcome(self._workspace, pull) or replace(still_waiting, facts=facts)

    def _bring_up_to_date(self) -> Outcome:
        change, record = self._change, self._record
        pulls = pulls_from(self._forge, self._session, self._worktree.branch)
        ours = next(filter(self._is_ours, pulls), None)
        pull = next((other for other in pulls if other.state == "open"), None)
        end = final_outcome(self._workspace, ours) if ours else None
        if end:
            return end
        if change.is_empty or landed_with_its_stack(self._workspace):
            if pull:
                self._forge.cancel_merge(pull)
            done = landed(self._repository, change, change.head if change.is_empty else self._repository.latest_base())
            return replace(done, summary=f"{done.summary} {pull.url} can be closed.") if pull else done
        # Only `gate resolve` or `rework` gets past this gate, and either one asks for a new pull request.
        is_answered = ours and record and record.id == ours.id and record.is_closed
        if ours and not pull and ours.state == "merged":
            is_as_merged = record and record.head == change.head and self._aimed_at == self._target.foundation
            if is_as_merged and self._target.is_stacked:
                return waiting_in_the_stack(self._target, self._poll, ours)
        elif ours and not (pull or is_answered or stacked.was_closed_with_its_base(self._workspace, ours)):
            return self._closed_gate(ours)
        # It would merge into a blocker's branch, or land before a blocker in another repository.
        if pull and pull.auto_merge and self._target.is_stacked:
            if again := hold_merge(self._forge, self._settings, self._session, pull):
                return again
            pull = dataclasses.replace(pull, auto_merge="", queued=False)
        if refused := stacked.push_own_base(self._workspace, self._aimed_at):
            return refused

        tip = self._repository.remote_tip(self._worktree.branch)
        if pull and record and record.id == pull.id and tip and record.head == change.head:
            if self._aimed_at != self._target.foundation:
                return self._open_or_update(pull, tip)
            if record.reported_round != self._session.state.round:
                record = self._report_round(pull, record)
            return self._follow(pull, replace(record, is_closed=False), tip)
        tip_has_merged = any(other.state == "merged" and other.head == tip for other in pulls)
        if tip and not tip_has_merged and not published.can_push_over(self._worktree, change, tip):
            gate = None if record else self._earlier_work_gate(tip)
            if gate:
                return gate
            taken, facts = self._take_in(record, tip)
            return _conflict(taken, facts) or Rewind(RELAND, "Took in commits pushed to its branch.", facts=facts)
        # A branch in a merge queue takes no push, and GitLab drops auto-merge at one. Neither comes back by itself.
        if pull and (pull.auto_merge or pull.ejection):
            # The login may not be allowed to undo a maintainer's auto-merge. What is pushed has passed the plan.
            with suppress(ForgeRefusal):
                if again := hold_merge(self._forge, self._settings, self._session, pull):
                    return again
                pull = dataclasses.replace(pull, auto_merge="", queued=False)
        return self._push(tip) or self._open_or_update(pull, change.head)

    def look(self) -> Outcome | None:
        """Return the landing, `Again` if `deliver` has something to do, or what the pull request waits for."""
        if not (record := self._record):
            return Again("It is to be delivered by pull request now.")
        if not (pull := self._poller.latest(record.id)):
            return Again(f"{record.url} is gone.")
        if end := final_outcome(self._workspace, pull):
            return end
        if pull.state == "closed":
            return None if record.is_closed else Again(f"{pull.url} was closed.")
        if pull.state == "merged":
            return waiting_in_the_stack(self._target, self._poll, pull)
        if record.is_closed:
            return Again(f"{pull.url} was reopened.")
        if landed_with_its_stack(self._workspace):
            return Again(f"{self._repository.base_label} holds its change.")
        if self._session.state.paths_with("gated"):
            return None
        is_suspended = self._workspace.step_state.suspension is not None
        may_resume = pull.ready and not is_suspended and self._is_owed_auto_merge(pull, record)
        must_hold = pull.auto_merge and self._target.is_stacked
        if self._feedback(pull, record) or self._needs_latest_base(pull) or may_resume or must_hold:
            return Again(f"There is news on {pull.url}")
        return waiting_for_merge(self._target, self._poll, record, pull)

    def take_in_commits(self) -> Outcome | None:
        """Take in what people have pushed to the branch since the station last looked."""
        tip = self._repository.remote_tip(self._worktree.branch)
        if published.can_push_over(self._worktree, self._change, tip) or tip is None:
            return None
        if self._record and self._record.head == tip:
            return None
        self._workspace.ensure_worktree()
        taken, facts = self._take_in(self._record, tip)
        return _conflict(taken, facts) or Again("Took in commits pushed to its branch.", facts=facts)

    def _receipt(self) -> Receipt:
        return receipt_so_far(self._session, self._workspace.services.ledger.attempts(self._session.id))

    def _is_ours(self, pull: PullRequest) -> bool:
        return belongs_to(self._session, pull)

    def _record_for(self, pull: PullRequest) -> PullRequestState:
        """Return the session's record, or a new one, pointed at this pull request."""
        if self._record is None:
            return PullRequestState(pull.id, pull.url)
        return replace(self._record, id=pull.id, url=pull.url)

    def _closed_gate(self, pull: PullRequest) -> Escalate:
        record = replace(self._record_for(pull), is_closed=True)
        return Escalate(
            "pr-closed",
            f"{pull.url} was closed without being merged.",
            (
                Remedy("Reopen it, and this goes on by itself. Or open a new one", "resolve"),
                Remedy("Have it changed first", "rework"),
                'Or turn it down with: grid reject {bead} --reason "..."',
            ),
            poll=self._poll,
            facts=PULL_REQUEST.set(record),
        )

    def _earlier_work_gate(self, tip: str) -> Escalate | None:
        """Return a gate if the remote's branch holds an earlier session's work that cannot be taken out.

        Only that session's first push can be taken out. The rest would ship as if people had pushed it.
        """
        repository, branch = self._repository, self._worktree.branch
        settled = filter(None, [self._change.head, self._target.latest(), self._first_push(tip)])
        beads = repository.beads_named(tip, *settled)
        if _KEEPS_EARLIER.of(self._session) or self._session.bead not in beads:
            return None
        return Escalate(
            "delivery",
            f"The remote's {branch} holds work from before the bead was last approved, which the station cannot "
            "safely take out.",
            (
                Remedy("Ship all of that with this change:", "resolve"),
                "Or first drop the branch, people's commits included: "
                f"git push {quote(repository.remote_of(branch))} --delete {quote(branch)}",
            ),
            facts=_KEEPS_EARLIER.set(True),
        )

    def _first_push(self, tip: str) -> str | None:
        pushed = self._repository.resolve(self._worktree.pushed_ref)
        return pushed if pushed and self._repository.is_ancestor(pushed, tip) else None

    def _push(self, tip: str | None) -> Outcome | None:
        branch = self._worktree.branch
        if not (complaint := published.publish(self._worktree, self._change, tip)):
            return None
        if self._repository.remote_tip(branch) != tip:
            return Rewind(RELAND, f"{branch} moved on the remote during the push.")
        return Failed(f"The push of {branch} was refused: {complaint}.", "delivery")

    def _open_or_update(self, pull: PullRequest | None, tip: str) -> Review:
        """Open or update the pull request for a change that has just been pushed, or has a new target."""
        change, record = self._change, self._record
        opened = pull is None
        if pull is None:
            title = body.title_of(self._session)
            text = self._body("")
            pull = self._forge.open(self._worktree.branch, self._target.branch, title, text, draft=self._settings.draft)
        is_new = not record or record.id != pull.id
        record = self._record_for(pull)
        if opened:
            record = replace(record, reported_round=self._session.state.round, owes_answer=False)
        else:
            record = self._report_round(pull, record)
            pull = dataclasses.replace(pull, base=self._new_base(pull) or pull.base)
        stacked.delete_own_base(self._workspace, self._aimed_at)
        # Auto-merge comes after the update, so that nothing merges with an earlier change's title or base.
        facts: Facts = {}
        if is_new or self._aimed_at.changes or record.merge_is_held or held_merge(self._session, pull):
            label_refusal = self._label(pull) if is_new else ""
            pull, refusal = self._turn_on_auto_merge(pull)
            record = replace(record, label_refusal=label_refusal, merge_refusal=refusal, merge_is_held=False)
            # A forge refuses it while nothing holds a merge up. What was on before is then still owed.
            facts = HELD_MERGE.set(None) if pull.auto_merge else {}
        record = replace(record, head=change.head, is_closed=False, reworks=len(self._session.state.notes))
        record = replace(record, foundation=self._target.foundation)
        pull = _moved_to(pull, tip)
        self._poller.learn(pull)
        pinned = replace(change, parents=(change.head,)) if change.parents else change
        review = waiting_for_merge(self._target, self._poll, record, pull)
        return replace(review, facts=facts | PULL_REQUEST.set(record) | CHANGE.set(pinned))

    def _report_round(self, pull: PullRequest, record: PullRequestState) -> PullRequestState:
        """Bring the body up to date, and answer the feedback that sent the last round back."""
        session, head = self._session, self._change.head
        title = None if self._is_ours(pull) else body.title_of(session)
        self._forge.edit(pull, self._body(pull.body), title=title, base=self._new_base(pull))
        if record.owes_answer:
            mark = body.answer_mark(session)
            if not any(remark.text.startswith(mark) for remark in self._poller.remarks(pull)):
                answer = body.answer_comment(session, self._receipt(), head, changed=head != record.head)
                self._forge.comment(pull, answer)
        reworks = len(session.state.notes)
        is_held = record.merge_is_held or (reworks > record.reworks and held_merge(session, pull) is not None)
        record = replace(record, reported_round=session.state.round, owes_answer=False)
        return replace(record, reworks=reworks, merge_is_held=is_held)

    def _new_base(self, pull: PullRequest) -> str | None:
        """Return the branch to retarget it to, if any. A person's choice stands until the stack changes."""
        has_new_target = not self._is_ours(pull) or self._aimed_at.branch != self._target.foundation.branch
        return self._target.branch if has_new_target and pull.base != self._target.branch else None

    def _body(self, present: str) -> str:
        closing = self._forge.closing(str(self._session.order.terms.get(ISSUE_TERM, "")))
        return body.body_of(self._session, self._receipt(), closing, present)

    def _label(self, pull: PullRequest) -> str:
        """Set the configured labels. Return the forge's refusal, if any."""
        if not self._settings.labels:
            return ""
        return _refusal("Its labels are not set.", partial(self._forge.label, pull, self._settings.labels))

    def _turn_on_auto_merge(self, pull: PullRequest) -> tuple[PullRequest, str]:
        """Turn it on if it is due. Return the pull request as it is then, and the forge's refusal, if any."""
        method = merge_method(self._settings, held_merge(self._session, pull))
        if not method or pull.auto_merge or self._target.is_stacked:
            return pull, ""
        if refusal := _refusal(_NOT_ON, partial(self._forge.merge_when_ready, pull, method)):
            return pull, refusal
        return dataclasses.replace(pull, auto_merge=method), ""

    def _is_owed_auto_merge(self, pull: PullRequest, record: PullRequestState) -> bool:
        return held_merge(self._session, pull) is not None and not (record.merge_is_held or self._target.is_stacked)

    def _resume_merge(self, pull: PullRequest, record: PullRequestState) -> Again:
        method = merge_method(self._settings, held_merge(self._session, pull))
        refused = ""
        if method and not pull.auto_merge:
            # The station itself merges only a commit that has passed the plan.
            turn_on = self._forge.resume_merge if pull.head == self._change.head else self._forge.merge_when_ready
            refused = _refusal(_NOT_ON, partial(turn_on, pull, method))
        # Release 0.1 kept both refusals in one text.
        label_refusal = record.label_refusal.partition(_NOT_ON)[0].strip()
        record = replace(record, label_refusal=label_refusal, merge_refusal=refused)
        summary = refused or ("Auto-merge is on again." if method else "Auto-merge stays off, as grid.toml says.")
        return Again(summary, facts=HELD_MERGE.set(None) | PULL_REQUEST.set(record))

    def _follow(self, pull: PullRequest, record: PullRequestState, tip: str) -> Outcome:
        """Act on a pull request that has the change: send it back, resume auto-merge, or go on waiting."""
        if pull.head != tip:
            pull = _moved_to(pull, tip)
        self._poller.learn(pull)
        feedback = self._feedback(pull, record)
        if not (feedback or self._needs_latest_base(pull)):
            if self._is_owed_auto_merge(pull, record):
                return self._resume_merge(pull, record)
            return replace(waiting_for_merge(self._target, self._poll, record, pull), facts=PULL_REQUEST.set(record))
        requests = request_findings(feedback.remarks)
        findings = check_findings(self._forge, feedback.checks) + requests
        if feedback:
            rounds = record.sent_back_in | dict.fromkeys(feedback.ids, self._session.state.round)
            asked = tuple(dict.fromkeys(record.requests + requests))
            record = replace(record, sent_back_in=rounds, requests=asked, owes_answer=True)
        # A comment blocks no merge, so what it objects to would land after a rebuild that changes nothing.
        if requests and (pull.auto_merge or held_merge(self._session, pull)):
            record = replace(record, merge_is_held=True)
        facts = PULL_REQUEST.set(record) if tip == self._change.head else self._take_in(record, tip)[1]
        if feedback:
            return Rewind(REBUILD, feedback.summary, findings, _AT_CAP, self._poll, facts=facts)
        how = "conflicts with" if pull.conflicts else "is behind"
        summary = f"Its pull request {how} {self._target.label}."
        return Rewind(RELAND, summary, (), _AT_CAP, self._poll, facts=facts)

    def _feedback(self, pull: PullRequest, record: PullRequestState) -> Feedback:
        return unanswered(self._poller, pull, record, self._session)

    def _needs_latest_base(self, pull: PullRequest) -> bool:
        """Return whether it conflicts, or is behind and has its turn. Auto-merge never updates a branch."""
        repository = self._repository
        if pull.base != self._target.branch or not (pull.conflicts or self._poller.is_next_to_update(pull)):
            return False
        # A branch that holds the latest base does neither, whatever the forge has yet to work out.
        return not (repository.resolve(pull.head) and repository.is_ancestor(self._target.latest(), pull.head))

    def _take_in(self, record: PullRequestState | None, tip: str) -> tuple[Change, Facts]:
        """Merge what people pushed to the branch into the change. Return that change, and the facts that pin it."""
        self._workspace.save_and_reset("a person")
        accounted_for = record.head if record and record.head else self._first_push(tip)
        taken = move_onto_pushed(self._worktree, self._change, tip, accounted_for)
        facts = CHANGE.set(taken)
        if record:
            facts |= PULL_REQUEST.set(replace(record, head=tip))
        return taken, facts


def _moved_to(pull: PullRequest, head: str) -> PullRequest:
    """Return the pull request at a new head, without the forge's verdicts on the old one. The forge lags behind."""
    unjudged = dataclasses.replace(pull, failed_checks=(), conflicts=False, behind=False, ready=False, ejection="")
    return dataclasses.replace(unjudged, head=head, checking_since=time.time())


def _refusal(consequence: str, request: Callable[[], None]) -> str:
    """Make an optional request of the forge. Return its refusal in words, or an empty string if it agreed."""
    try:
        request()
    except ForgeUnavailable:
        raise
    except GridError as error:
        return f"{consequence} {error.problem}"
    return ""


def _conflict(taken: Change, facts: Facts) -> Rewind | None:
    if not taken.conflicts:
        return None
    summary = f"The change conflicts with commits pushed to its branch, in {listed(list(taken.conflicts))}."
    evidence = "People pushed to the branch. Keep their work.\n"
    return Rewind(REBASE, summary, (Finding("rebase", evidence + describe_conflicts(taken)),), facts=facts)
