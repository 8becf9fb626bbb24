"""A session that ends without landing leaves its pull request open, and that must then not merge by itself."""

from gridstation.base.errors import GridError
from gridstation.engine.session import Session
from gridstation.extension.forge import Forge
from gridstation.steps.project import Project
from gridstation.steps.pulls.auto_merge import cancel_failure, left_as_is_remark
from gridstation.steps.pulls.body import withdrawal_comment
from gridstation.steps.pulls.model import PULL_REQUEST, belongs_to, mark, pulls_from


def withdraw(project: Project, session: Session, branch: str) -> str:
    """Turn auto-merge off, say so in a comment, and return a remark on the pull request.

    An error keeps the session from ending, so that this is tried again.
    """
    try:
        return _withdraw(project.forge(), session, branch)
    except GridError as error:
        if failure := cancel_failure(project.config.pr, session, error):
            raise failure from error
        return left_as_is_remark(session, error)


def _withdraw(forge: Forge, session: Session, branch: str) -> str:
    pull = next((found for found in pulls_from(forge, session, branch) if belongs_to(session, found)), None)
    if pull is None:
        return ""
    # On Gitea a closed one keeps its auto-merge, and would merge if someone reopened it.
    if pull.state != "merged":
        forge.cancel_merge(pull)
    if pull.state != "open":
        return f"Its pull request, {pull.url}, is {pull.state}."
    done = f"Its pull request, {pull.url}, stays open, with auto-merge off."
    record = PULL_REQUEST.of(session)
    if record and record.foundation.has_own_branch:
        done += f" The branch that it targets, {record.foundation.branch}, is kept."
    comment = withdrawal_comment(session)
    try:
        if not any(remark.text.startswith(mark(session, "withdrawn")) for remark in forge.remarks(pull)):
            forge.comment(pull, comment)
    except GridError as error:
        return f"{done} The comment that says so may be missing. {error.problem}"
    return done
