"""A session that ends without landing leaves its pull request open, and that must then not merge by itself."""

from gridstation.base.errors import GridError
from gridstation.engine.session import Session
from gridstation.extension.forge import Forge
from gridstation.steps.project import Project
from gridstation.steps.pulls.auto_merge import left_alone, still_on
from gridstation.steps.pulls.body import farewell_of
from gridstation.steps.pulls.model import is_of


def withdraw(project: Project, session: Session, branch: str) -> str:
    """Answers with what became of it. To raise keeps the session from ending, so that this is tried again."""
    try:
        return _withdraw(project.forge(), session, branch)
    except GridError as error:
        if trouble := still_on(project.config.pr, session, error):
            raise trouble from error
        return left_alone(session, error)


def _withdraw(forge: Forge, session: Session, branch: str) -> str:
    pull = next((one for one in forge.find(branch) if is_of(session, one)), None)
    if pull is None:
        return ""
    if pull.state != "open":
        return f"Its pull request, {pull.url}, is {pull.state}."
    forge.cancel_merge(pull)
    done, farewell = f"Its pull request, {pull.url}, stays open, with auto-merge off.", farewell_of(session)
    try:
        if not any(remark.text.startswith(farewell.partition("\n")[0]) for remark in forge.remarks(pull)):
            forge.comment(pull, farewell)
    except GridError as error:
        return f"{done} The comment that says so may be missing. {error.problem}"
    return done
