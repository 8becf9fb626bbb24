"""Pushes a change, opens or reuses its pull request, and follows that to its end.

`look` only notices. Whatever changes git, the forge or the session's memory is done by `deliver`, from what it finds.
"""

import dataclasses
import time
from collections.abc import Callable
from functools import partial
from shlex import quote
from typing import Any

from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.text import listed, one_line
from gridstation.engine.outcomes import Advance, Again, Escalate, Failed, Finding, Outcome, PollSchedule, Review, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.extension.forge import ForgeUnavailable, PullRequest
from gridstation.forge.poller import PullRequestPoller
from gridstation.git import published
from gridstation.git.change import Change, take_in, told_conflicts
from gridstation.git.target import Target
from gridstation.steps.circuits import REBASE, REBUILD, RELAND
from gridstation.steps.deliveries.protocol import landed
from gridstation.steps.facts import CHANGE, Fact
from gridstation.steps.orders import ISSUE_TERM
from gridstation.steps.pulls import body
from gridstation.steps.pulls.auto_merge import HELD_MERGE, held_merge, hold_merge, merge_method
from gridstation.steps.pulls.feedback import Feedback, check_findings, request_findings, unanswered
from gridstation.steps.pulls.model import MERGED_WITHOUT_IT, PULL_REQUEST, PullRequestState, is_of
from gridstation.steps.receipt import Receipt, receipt_so_far
from gridstation.steps.step_workspace import StepWorkspace

_KEEPS_EARLIER = Fact("keeps_earlier_work", bool)
_NOT_ON = "Auto-merge is not on."
_AT_CAP = (Remedy("Or allow more", "rearm"), "Or finish and merge it yourself, and this goes on.")


class PullRequestFollower:
    """Serves one call of the delivery, with the session as it stood then."""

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
        self._known = PULL_REQUEST.of(workspace.session)
        self._poll = PollSchedule(self._settings.poll.seconds)

    def deliver(self) -> Outcome:
        change, known = self._change, self._known
        pulls = self._forge.find(self._worktree.branch)
        ours = next(filter(self._is_ours, pulls), None)
        pull = next((one for one in pulls if one.state == "open"), None)
        if ours and (end := self._end(ours)):
            return end
        if change.is_empty and self._target.is_base:
            if pull:
                self._forge.cancel_merge(pull)
            done = landed(self._repository, change, change.head)
            return replace(done, summary=f"{done.summary} {pull.url} can be closed.") if pull else done
        # Only `gate resolve` or `rework` gets past this gate, which is a person's word for a new pull request.
        if ours and not pull and not (known and known.id == ours.id and known.is_closed):
            return self._closed(ours)

        tip = self._repository.remote_tip(self._worktree.branch)
        if pull and known and known.id == pull.id and tip and known.head == change.head:
            known = known if known.told == self._session.state.round else self._tell(pull, known)
            return self._follow(pull, replace(known, is_closed=False), tip)
        spent = any(one.state == "merged" and one.head == tip for one in pulls)
        if tip and not spent and not published.is_safe_over(self._worktree, change, tip):
            if not known and (gate := self._earlier_work_gate(tip)):
                return gate
            taken, facts = self._take_in(known, tip)
            return _conflict(taken, facts) or Rewind(RELAND, "Took in commits pushed to its branch.", facts=facts)
        # A branch in a merge queue takes no push, and one that was ejected does not return by itself.
        if pull and (pull.queued or pull.ejection):
            if again := hold_merge(self._forge, self._settings, self._session, pull):
                return again
            pull = dataclasses.replace(pull, auto_merge="", queued=False)
        return self._push(tip) or self._present(pull)

    def look(self) -> Outcome | None:
        if not (known := self._known):
            return Again("It is to be delivered by pull request now.")
        if (pull := self._poller.latest(known.id)) is None:
            return Again(f"{known.url} is gone.")
        if end := self._end(pull):
            return end
        if pull.state == "closed":
            return None if known.is_closed else Again(f"{pull.url} was closed.")
        if known.is_closed:
            return Again(f"{pull.url} was reopened.")
        if self._session.state.having("gated"):
            return None
        is_suspended = self._workspace.step_state.suspension is not None
        may_resume = pull.ready and not is_suspended and self._is_owed_auto_merge(pull, known)
        if self._feedback(pull, known) or self._needs_latest_base(pull) or may_resume:
            return Again(f"There is news on {pull.url}")
        return self._review(known, pull)

    def is_merged(self) -> bool:
        return any(pull.state == "merged" for pull in filter(self._is_ours, self._forge.find(self._worktree.branch)))

    def _receipt(self) -> Receipt:
        return receipt_so_far(self._session, self._workspace.services.ledger.attempts(self._session.id))

    def _is_ours(self, pull: PullRequest) -> bool:
        return is_of(self._session, pull)

    def _end(self, pull: PullRequest) -> Outcome | None:
        """None unless it has merged, or was closed because someone landed the change by hand."""
        repository, change = self._repository, self._change
        if pull.state == "open" or (pull.state == "closed" and self._known and self._known.is_closed):
            return None
        tip = repository.latest_base()
        commit = repository.resolve(pull.merged_as) if pull.merged_as else None
        facts = PULL_REQUEST.set(self._known or PullRequestState(pull.id, pull.url))
        if not (commit and repository.is_ancestor(commit, tip)):
            if not repository.holds(tip, change.base, change.head):
                return self._not_on_base(pull) if pull.state == "merged" else None
            commit = tip
        elif change.head not in (pull.head, self._known.head if self._known else None) and not change.is_empty:
            facts |= MERGED_WITHOUT_IT.set(True)
        summary = f"Landed on {repository.base_label} as {commit[:10]}, by {pull.url}"
        return Advance(summary, {"commit": commit}, facts=facts)

    def _not_on_base(self, pull: PullRequest) -> Escalate:
        label = self._repository.base_label
        return Escalate(
            "delivery",
            f"{pull.url} was merged into {one_line(pull.base)}, and {label} does not hold the change.",
            f"Once {label} holds it, this goes on by itself.\nOr end it with: grid bead close {{bead}}",
            poll=self._poll,
            facts=PULL_REQUEST.set(self._known or PullRequestState(pull.id, pull.url)),
        )

    def _closed(self, pull: PullRequest) -> Escalate:
        known = replace(self._known or PullRequestState("", ""), id=pull.id, url=pull.url, is_closed=True)
        return Escalate(
            "pr-closed",
            f"{pull.url} was closed without being merged.",
            (
                Remedy("Reopen it, and this goes on by itself. Or open a new one", "resolve"),
                Remedy("Have it changed first", "rework"),
                "Or drop it with: grid bead close {bead}",
            ),
            poll=self._poll,
            facts=PULL_REQUEST.set(known),
        )

    def _earlier_work_gate(self, tip: str) -> Escalate | None:
        """Of what an earlier session pushed, only a first commit is taken out. The rest would ship as people's."""
        repository, branch = self._repository, self._worktree.branch
        settled = filter(None, [self._change.head, self._target.latest(), self._first_push(tip)])
        trailers = "--format=%(trailers:key=Refs,valueonly)"
        beads = repository.git("log", "--no-show-signature", trailers, tip, "--not", *settled, "--").splitlines()
        if _KEEPS_EARLIER.of(self._session) or self._session.bead not in beads:
            return None
        return Escalate(
            "delivery",
            f"The remote's {branch} holds work from before the bead was last approved, which the station cannot "
            "safely take out.",
            (
                Remedy("Ship all of that with this change:", "resolve"),
                "Or first drop the branch, people's commits included: "
                f"git push {quote(repository.remote or '')} --delete {quote(branch)}",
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

    def _present(self, pull: PullRequest | None) -> Review:
        """For a change that has just been pushed."""
        change, known, opened = self._change, self._known, pull is None
        if pull is None:
            title, text = body.title_of(self._session), self._body("")
            pull = self._forge.open(self._worktree.branch, self._target.branch, title, text, draft=self._settings.draft)
        is_new = not known or known.id != pull.id
        known = replace(known or PullRequestState("", ""), id=pull.id, url=pull.url)
        known = replace(known, told=self._session.state.round, owes_answer=False) if opened else self._tell(pull, known)
        # After the telling, so that it cannot merge with an earlier change's title, or into its base.
        facts: dict[str, Any] = {}
        if is_new or known.merge_is_held or held_merge(self._session, pull):
            notes = self._label(pull) if is_new else ""
            pull, refusal = self._turn_on_auto_merge(pull)
            known = replace(known, notes=notes, merge_refusal=refusal, merge_is_held=False)
            # GitHub refuses it while nothing holds a merge up. What was on before is then still owed.
            facts = HELD_MERGE.set(None) if pull.auto_merge else {}
        known = replace(known, head=change.head, is_closed=False, reworks=len(self._session.state.notes))
        self._poller.learn(pull := _moved_to(pull, change.head))
        pinned = replace(change, parents=(change.head,)) if change.parents else change
        return replace(self._review(known, pull), facts=facts | PULL_REQUEST.set(known) | CHANGE.set(pinned))

    def _tell(self, pull: PullRequest, known: PullRequestState) -> PullRequestState:
        """Brings the body up to date, and answers what the last round was sent back for."""
        session, head = self._session, self._change.head
        if self._is_ours(pull):
            self._forge.edit(pull, self._body(pull.body))
        else:
            base = None if pull.base == self._target.branch else self._target.branch
            self._forge.edit(pull, self._body(pull.body), title=body.title_of(session), base=base)
        said = (remark.text for remark in self._poller.remarks(pull)) if known.owes_answer else None
        if said and not any(text.startswith(body.answer_mark(session)) for text in said):
            self._forge.comment(pull, body.answer_of(session, self._receipt(), head, changed=head != known.head))
        reworks = len(session.state.notes)
        is_held = known.merge_is_held or (reworks > known.reworks and held_merge(session, pull) is not None)
        return replace(known, told=session.state.round, owes_answer=False, reworks=reworks, merge_is_held=is_held)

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
        if not method or pull.auto_merge:
            return pull, ""
        if refusal := _refusal(_NOT_ON, partial(self._forge.merge_when_ready, pull, method)):
            return pull, refusal
        return dataclasses.replace(pull, auto_merge=method), ""

    def _is_owed_auto_merge(self, pull: PullRequest, known: PullRequestState) -> bool:
        return held_merge(self._session, pull) is not None and not known.merge_is_held

    def _resume_merge(self, pull: PullRequest, known: PullRequestState) -> Again:
        method, refused = merge_method(self._settings, held_merge(self._session, pull)), ""
        if method and not pull.auto_merge:
            # The station itself merges only a commit that has passed the plan.
            turn_on = self._forge.resume_merge if pull.head == self._change.head else self._forge.merge_when_ready
            refused = _refusal(_NOT_ON, partial(turn_on, pull, method))
        known = replace(known, merge_refusal=refused)
        summary = refused or ("Auto-merge is on again." if method else "Auto-merge stays off, as grid.toml says.")
        return Again(summary, facts=HELD_MERGE.set(None) | PULL_REQUEST.set(known))

    def _follow(self, pull: PullRequest, known: PullRequestState, tip: str) -> Outcome:
        if pull.head != tip:
            pull = _moved_to(pull, tip)
        self._poller.learn(pull)
        feedback = self._feedback(pull, known)
        if not (feedback or self._needs_latest_base(pull)):
            if self._is_owed_auto_merge(pull, known):
                return self._resume_merge(pull, known)
            return replace(self._review(known, pull), facts=PULL_REQUEST.set(known))
        requests = request_findings(feedback.remarks)
        findings = check_findings(self._forge, feedback.checks) + requests
        if feedback:
            rounds = known.sent_back_in | dict.fromkeys(feedback.ids, self._session.state.round)
            asked = tuple(dict.fromkeys(known.requests + requests))
            known = replace(known, sent_back_in=rounds, requests=asked, owes_answer=True)
        # A comment blocks no merge, so what it objects to would land after a rebuild that changes nothing.
        if requests and (pull.auto_merge or held_merge(self._session, pull)):
            known = replace(known, merge_is_held=True)
        facts = PULL_REQUEST.set(known) if tip == self._change.head else self._take_in(known, tip)[1]
        if feedback:
            return Rewind(REBUILD, feedback.summary, findings, _AT_CAP, self._poll, facts=facts)
        how = "conflicts with" if pull.conflicts else "is behind"
        summary = f"Its pull request {how} {self._target.label}."
        return Rewind(RELAND, summary, (), _AT_CAP, self._poll, facts=facts)

    def _feedback(self, pull: PullRequest, known: PullRequestState) -> Feedback:
        return unanswered(self._poller, pull, known, self._session)

    def _needs_latest_base(self, pull: PullRequest) -> bool:
        """Whether it conflicts, or is behind and has its turn. Auto-merge never updates a branch."""
        repository = self._repository
        if pull.base != self._target.branch or not (pull.conflicts or self._poller.is_next_to_update(pull)):
            return False
        # A branch that holds the latest base does neither, whatever the forge has yet to work out.
        return not (repository.resolve(pull.head) and repository.is_ancestor(self._target.latest(), pull.head))

    def _take_in(self, known: PullRequestState | None, tip: str) -> tuple[Change, dict[str, Any]]:
        self._workspace.save_and_reset("a person")
        taken = take_in(
            self._worktree, self._change, self._target, tip, (known and known.head) or self._first_push(tip)
        )
        return taken, CHANGE.set(taken) | (PULL_REQUEST.set(replace(known, head=tip)) if known else {})

    def _review(self, known: PullRequestState, pull: PullRequest) -> Review:
        red = [one_line(check.name) for check in pull.failed_checks]
        updated = "The station updates it in its turn, once it is approved." if pull.auto_merge else "Update it there."
        remarks = {
            f"{listed(red)} failed, and the builder's answer did not mend it.": bool(red),
            f"It was removed from the merge queue: {one_line(pull.ejection)}.": bool(pull.ejection),
            f"It is behind {one_line(pull.base)}. {updated}": pull.behind,
            "gh's login may not read all of its checks.": pull.hides_checks,
            "Auto-merge is off, as nothing was pushed for what was asked.": known.merge_is_held and not pull.auto_merge,
            known.notes: bool(known.notes),
            known.merge_refusal: bool(known.merge_refusal),
        }
        return Review(
            " ".join([f"{known.url} waits to be merged.", *(text for text, applies in remarks.items() if applies)]),
            f"Merge it there. To have it changed, review it or write a comment that starts with {body.COMMAND}",
            self._poll,
        )


def _moved_to(pull: PullRequest, head: str) -> PullRequest:
    """Drops what the forge said of the commit before, for it lags behind the branch."""
    unjudged = dataclasses.replace(pull, failed_checks=(), conflicts=False, behind=False, ready=False, ejection="")
    return dataclasses.replace(unjudged, head=head, checking_since=time.time())


def _refusal(otherwise: str, wish: Callable[[], None]) -> str:
    """Empty if the wish was granted. The pull request serves without it, so a refusal is only told."""
    try:
        wish()
    except ForgeUnavailable:
        raise
    except GridError as error:
        return f"{otherwise} {error.problem}"
    return ""


def _conflict(taken: Change, facts: dict[str, Any]) -> Rewind | None:
    if not taken.conflicts:
        return None
    summary = f"The change conflicts with commits pushed to its branch, in {listed(list(taken.conflicts))}."
    evidence = "People pushed to the branch. Keep their work.\n"
    return Rewind(REBASE, summary, (Finding("rebase", evidence + told_conflicts(taken)),), facts=facts)
