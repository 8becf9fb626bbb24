"""Turns a pull request's auto-merge off, and remembers that it is to be turned on again."""

from msgspec import Struct

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.config import PullRequestConfig
from gridstation.engine.outcomes import Advance, Again, Wait
from gridstation.engine.session import Session
from gridstation.extension.forge import Forge, ForgeUnavailable, PullRequest
from gridstation.steps.facts import Fact
from gridstation.steps.project import Project
from gridstation.steps.pulls.model import belongs_to
from gridstation.steps.pulls.url import pull_request_url

BACKOFF_SECONDS = 15


class HeldMerge(Struct, frozen=True):
    pull: str
    method: str = ""
    """Set only where a person had turned it on. Otherwise the settings decide, as they are by then."""


HELD_MERGE = Fact("held_merge", HeldMerge)
"""The auto-merge that the station has turned off, and is to turn on again."""


def held_merge(session: Session, pull: PullRequest) -> HeldMerge | None:
    held = HELD_MERGE.of(session)
    return held if held and held.pull == pull.id else None


def merge_method(settings: PullRequestConfig, held: HeldMerge | None) -> str:
    """Return the method by which the pull request is to merge by itself, or an empty string if it is not to."""
    if settings.auto_merge != "off":
        return settings.auto_merge
    return held.method if held else ""


def hold_merge(forge: Forge, settings: PullRequestConfig, session: Session, pull: PullRequest) -> Again | None:
    """Turn auto-merge off, and leave the merge queue. The first call only returns `Again`, to record the intent."""
    by_settings = settings.auto_merge != "off"
    # A merge queue that ejects a pull request also turns its auto-merge off.
    if pull.auto_merge or (pull.ejection and by_settings):
        held = HeldMerge(pull.id, "" if by_settings else pull.auto_merge)
        if held != held_merge(session, pull):
            return Again(f"Auto-merge is to be turned off for {pull.url}", facts=HELD_MERGE.set(held))
    if pull.auto_merge:
        forge.cancel_merge(pull)
    return None


def suspend(project: Project, session: Session, branch: str) -> Advance | Again | Wait:
    """Keep the session's pull request from merging by itself."""
    try:
        forge = project.forge()
        pull = next(
            (found for found in forge.find(branch) if found.state == "open" and belongs_to(session, found)), None
        )
        if pull is None:
            return Advance()
        if again := hold_merge(forge, project.config.pr, session, pull):
            return again
        return Advance("Auto-merge is off for now." if held_merge(session, pull) else "")
    except GridError as error:
        failure = cancel_failure(project.config.pr, session, error)
        if failure is None:
            return Advance(left_as_is_remark(session, error))
        return Wait(failure.problem, failure.remedy, None, BACKOFF_SECONDS, needs_person=bool(failure.remedy))


def cancel_failure(settings: PullRequestConfig, session: Session, error: GridError) -> GridError | None:
    """Return the error to report when auto-merge could not be turned off, or None if no retry is worthwhile."""
    stop_if_disk_is_full(error)
    url = pull_request_url(session)
    is_temporary = isinstance(error, ForgeUnavailable) and not error.needs_person
    if settings.auto_merge == "off" and not (is_temporary and url):
        # Only a person can have turned it on, and a forge that is gone must not hold the bead for ever.
        return None
    by_hand = 'Or turn it off there yourself, and set pr.auto_merge = "off" in grid.toml.'
    problem = f"Auto-merge may still be on for {url or 'its pull request'}. {error.problem}"
    return GridError(problem, "" if is_temporary else f"{error.remedy}\n{by_hand}".strip())


def left_as_is_remark(session: Session, error: GridError) -> str:
    url = pull_request_url(session)
    return f"Its pull request, {url}, is left as it is. {error.problem}" if url else ""
