"""What a bead says while its pull request waits."""

from gridstation.base.text import listed, one_line
from gridstation.engine.outcomes import PollSchedule, Review
from gridstation.extension.forge import PullRequest
from gridstation.git.target import Target
from gridstation.steps.pulls.body import COMMAND
from gridstation.steps.pulls.model import PullRequestState


def waiting_for_merge(target: Target, poll: PollSchedule, record: PullRequestState, pull: PullRequest) -> Review:
    failed = [one_line(check.name) for check in pull.failed_checks]
    beneath = target.foundation.listed_beads
    remarks = [f"{record.url} waits to be merged{f', after {beneath}' if beneath else ''}."]
    if failed:
        remarks.append(f"{listed(failed)} failed, and the builder's answer did not mend it.")
    if pull.ejection:
        remarks.append(f"It was removed from the merge queue: {one_line(pull.ejection)}.")
    if pull.auto_merge:
        remarks.append("It merges by itself once the forge's rules are met.")
    if pull.behind:
        who = "The station updates it in its turn, once it is approved." if pull.auto_merge else "Update it there."
        remarks.append(f"It is behind {one_line(pull.base)}. {who}")
    if pull.hides_checks:
        remarks.append("The station's login may not read all of its checks.")
    if record.merge_is_held and not pull.auto_merge:
        remarks.append("Auto-merge is off, as nothing was pushed for what was asked.")
    return Review(
        " ".join(filter(None, [*remarks, record.label_refusal, record.merge_refusal])),
        "Merge it there, or with grid merge. "
        f"To have it changed, review it or write a comment that starts with {COMMAND}",
        poll,
    )


def waiting_in_the_stack(target: Target, poll: PollSchedule, pull: PullRequest) -> Review:
    label = target.repository.base_label
    summary = f"{pull.url} was merged into {one_line(pull.base)}, and {label} does not hold the change."
    remedy = f"Merge what lies beneath it. If {label} then lacks the change, a new pull request is opened."
    return Review(summary, remedy, poll)
