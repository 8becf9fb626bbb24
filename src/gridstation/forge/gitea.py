"""Gitea as a forge, and Forgejo, which has the same API."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Literal
from urllib.parse import quote, urljoin

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.beads.model import epoch
from gridstation.extension.forge import FailedCheck, Forge, ForgeAddress, ForgeUnavailable, Issue, PullRequest, Remark
from gridstation.forge.client import ForgeRefusal, Json, NotFound
from gridstation.forge.logs import readable_log
from gridstation.forge.tea import Tea

DRAFT = "WIP: "
CHECKING_SECONDS = 15
"""How long to wait while Gitea looks for conflicts, as it does after each push. It takes no merge meanwhile."""
_KNOWN_HOST = re.compile(r"codeberg\.org|(.*\.)?(gitea|forgejo)\..*")
_SCHEDULED, _UNSCHEDULED = "pull_scheduled_merge", "pull_cancel_scheduled_merge"
_FAILED = ("failure", "error")
# Each way to merge, and the repository's setting that allows it.
_ALLOWED_BY = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commits",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
    "fast-forward-only": "allow_fast_forward_only_merge",
}


class Gitea(Forge):
    """A pull request's id is its number.

    `conflicts` is never set: Gitea says the same of a conflict, a draft and a check that it has not finished. The
    station finds a conflict itself, when it tries the change on a base that has moved.
    """

    def __init__(self, address: ForgeAddress) -> None:
        super().__init__(address)
        self._tea = Tea(address)
        self._names: dict[ForgeAddress, str] = {}

    @classmethod
    def serves(cls, address: ForgeAddress) -> bool:
        with suppress(GridError):
            return bool(_KNOWN_HOST.fullmatch(address.host) or Tea(address).login())
        return False

    def check(self) -> str | GridError:
        login = self._tea.get("user")["login"]
        pushed_to = self.address.fork or self.address
        if not self._repository(pushed_to)["permissions"]["push"]:
            raise self._tea.may_not_write(login, pushed_to)
        repository = self._repository(self.address)
        if not repository["has_pull_requests"]:
            raise GridError(f"{self.address} takes no pull requests.", "Turn them on in its settings.")
        if repository["permissions"]["admin"]:
            return f"tea is logged in to {self.address} as {login}."
        return GridError(
            f"tea is logged in as {login}, and only an administrator of {self.address} is told who may write to it. "
            "So remarks count from everyone who can be assigned there, which includes teams that may only read.",
            "To have only writers count, log in as an administrator of the repository.",
        )

    def find(self, branch: str) -> list[PullRequest]:
        # A delivery starts here, so this is where a new name is noticed.
        repository = self._repository(self.address)
        source = (self._repository(self.address.fork) if self.address.fork else repository)["full_name"].lower()
        # There is no search by branch, so this reads all that are open, and the last page of those that have ended.
        with self._tea.asking_about(self.address):
            nodes = list(self._tea.pages(f"{self._path}/pulls", state="open"))
            nodes += self._tea.get(f"{self._path}/pulls", state="closed", sort="recentupdate", **self._tea.page_size)
        ours = {node["number"]: node for node in nodes if _source(node) == (source, branch)}
        return [self._pull(ours[number]) for number in sorted(ours, reverse=True)]

    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        found = []
        for number in filter(str.isdecimal, ids):
            try:
                found.append(self._pull(self._tea.get(f"{self._path}/pulls/{number}")))
            except NotFound:
                self._repository(self.address)  # It raises if the whole repository is out of sight.
        return found

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        fork = self.address.fork
        head = f"{self._name(fork).partition('/')[0]}:{branch}" if fork else branch
        fields = {"head": head, "base": base, "title": DRAFT + title if draft else title, "body": body}
        return self._pull(self._tea.send("POST", f"{self._path}/pulls", fields))

    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None:
        if title and self._tea.get(f"{self._path}/pulls/{pull.number}")["draft"]:
            title = DRAFT + title
        changes = {name: value for name, value in {"body": body, "title": title, "base": base}.items() if value}
        self._tea.send("PATCH", f"{self._path}/pulls/{pull.number}", changes)

    def label(self, pull: PullRequest, labels: Sequence[str]) -> None:
        self._tea.add_labels(self._name(self.address), pull.number, labels)
        present = {label["name"] for label in self._tea.get(f"{self._path}/issues/{pull.number}/labels")}
        if missing := [label for label in labels if label not in present]:
            raise GridError(f"{self.address} has no label {listed(missing)}, or the login may not set it.")

    def merge_when_ready(self, pull: PullRequest, method: str) -> None:
        rules = self._branch(pull.base)
        # Gitea would merge at once, before any check has run.
        if not (rules["enable_status_check"] or rules["required_approvals"]):
            raise GridError(f"No rule of {pull.base} makes a merge wait for a check or an approval.")
        self._schedule_merge(pull, method)

    def resume_merge(self, pull: PullRequest, method: str) -> None:
        try:
            # Without `force_merge`, the branch's rules bind an administrator too.
            self._merge(pull, {"Do": method, "head_commit_id": pull.head})
        except ForgeRefusal as refusal:
            if refusal.status != 405:
                raise
            self._schedule_merge(pull, method)

    def cancel_merge(self, pull: PullRequest) -> None:
        with suppress(NotFound):
            self._tea.send("DELETE", f"{self._path}/pulls/{pull.number}/merge")

    def comment(self, pull: PullRequest, text: str) -> None:
        self._tea.send("POST", f"{self._path}/issues/{pull.number}/comments", {"body": text})

    def remarks(self, pull: PullRequest) -> list[Remark]:
        # Comments come whole, whatever page is asked for.
        found = [_remark("talk", node) for node in self._tea.get(f"{self._path}/issues/{pull.number}/comments")]
        reviews = self._reviews(pull)
        approved = {_author(review): review["id"] for review in reviews if review["state"] == "APPROVED"}
        for review in reviews:
            asks = review["state"] == "REQUEST_CHANGES" or (review["state"] == "COMMENT" and review["body"].strip())
            if asks and not review["dismissed"] and review["id"] > approved.get(_author(review), 0):
                found.append(_remark("review", review))
        found += self._line_remarks(pull, reviews)
        return sorted(found, key=lambda remark: remark.at)

    def may_write(self, author: str) -> bool:
        try:
            return self._tea.permission(self._path, author) in ("write", "admin", "owner")
        except ForgeRefusal:  # Only an administrator may ask. `check` warns of what this answer includes.
            return any(user["login"] == author for user in self._tea.get(f"{self._path}/assignees"))

    def log(self, check: FailedCheck) -> str:
        """Return the log of a job of Gitea Actions. Its status links to the job's page, and does not give its id."""
        if not check.job:
            return ""
        try:
            for run in self._tea.get(f"{self._path}/actions/runs", head_sha=check.job)["workflow_runs"]:
                for job in self._tea.get(f"{self._path}/actions/runs/{run['id']}/jobs", status="failure")["jobs"]:
                    if job["html_url"] == check.url:
                        log = self._tea.download(f"{self._path}/actions/jobs/{job['id']}/logs")
                        return readable_log(log)
        except ForgeRefusal as error:
            return f"Its log could not be read. {error.problem}"
        return ""

    def issues(self, labels: Sequence[str]) -> list[Issue]:
        repository = self._repository(self.address)
        if not repository["has_issues"] or repository.get("external_tracker"):
            raise GridError(f"{self.address} keeps no issues of its own.", "Turn them on in its settings.")
        wanted = {label.casefold() for label in labels}
        found = []
        # Gitea's own filter ignores a label that it does not know, and would then give every issue.
        for node in self._tea.pages(f"{self._path}/issues", state="open", type="issues"):
            names = tuple(label["name"] for label in node["labels"])
            if wanted <= {name.casefold() for name in names}:
                fields = {name: node[name] for name in ("number", "title", "body", "created_at")}
                found.append(Issue(**fields, url=node["html_url"], labels=names, blocked_by=self._blockers(node)))
        return found

    def closing(self, issue_url: str) -> str:
        if not issue_url:
            return ""
        repository = self._repository(self.address)
        pattern = (
            rf"{re.escape(repository['html_url'].removesuffix(repository['full_name']))}([\w.-]+/[\w.-]+)/issues/(\d+)"
        )
        found = re.fullmatch(pattern, issue_url, re.ASCII | re.IGNORECASE)
        return f"Closes {found[1]}#{found[2]}" if found else ""

    @property
    def _path(self) -> str:
        return f"repos/{self._name(self.address)}"

    def _name(self, address: ForgeAddress) -> str:
        """Return OWNER/REPO as it was last read. An old name redirects, and tea then turns a change into a GET."""
        return self._names.get(address) or str(self._repository(address)["full_name"])

    def _repository(self, address: ForgeAddress) -> Json:
        # What a URL has before the owner is the folder that the server is served from.
        owner = address.owner.rpartition("/")[2]
        with self._tea.asking_about(address):
            repository: Json = self._tea.get(f"repos/{owner}/{address.name}")
        self._names[address] = repository["full_name"]
        return repository

    def _branch(self, name: str) -> Json:
        return dict(self._tea.get(f"{self._path}/branches/{quote(name, safe='')}"))

    def _blockers(self, issue: Json) -> tuple[str, ...]:
        with suppress(NotFound):  # Dependencies can be turned off.
            blockers = self._tea.pages(f"{self._path}/issues/{issue['number']}/dependencies")
            return tuple(blocker["html_url"] for blocker in blockers if blocker["state"] == "open")
        return ()

    def _schedule_merge(self, pull: PullRequest, method: str) -> None:
        # Gitea would accept it, and then never merge.
        if method not in (allowed := _merge_methods(self._repository(self.address))):
            raise GridError(
                f"{self.address} does not allow the method {method}. It allows {listed(allowed) or 'none'}."
            )
        try:
            self._merge(pull, {"Do": method, "merge_when_checks_succeed": True})
        except ForgeRefusal as refusal:
            if "already scheduled" not in refusal.message:
                raise

    def _merge(self, pull: PullRequest, options: Json) -> None:
        deadline = time.monotonic() + CHECKING_SECONDS
        while time.monotonic() < deadline:
            try:
                self._tea.send("POST", f"{self._path}/pulls/{pull.number}/merge", options)
                return
            except ForgeRefusal as refusal:
                if "try again later" not in refusal.message:
                    raise
            time.sleep(0.5)
        raise ForgeUnavailable(f"{self._tea.host} is still checking {pull.url} for conflicts.")

    def _reviews(self, pull: PullRequest) -> list[Json]:
        """Return the reviews that have been sent."""
        reviews = self._tea.pages(f"{self._path}/pulls/{pull.number}/reviews")
        return [review for review in reviews if review["state"] not in ("PENDING", "REQUEST_REVIEW")]

    def _line_remarks(self, pull: PullRequest, reviews: list[Json]) -> Iterator[Remark]:
        """Yield the comments on the diff, but not those of a resolved conversation, which only its first one shows."""
        path = f"{self._path}/pulls/{pull.number}/reviews"
        commented = (review for review in reviews if review["comments_count"])
        comments = [node for review in commented for node in self._tea.get(f"{path}/{review['id']}/comments")]
        resolved = {_conversation(node) for node in comments if node["resolver"]}
        for node in comments:
            if _conversation(node) not in resolved:
                excerpt = "\n".join(node["diff_hunk"].splitlines()[-8:])
                place = f"{node['path']}:{node['position'] or node['original_position']}"
                yield replace(_remark("line", node), place=place, excerpt=excerpt)

    def _pull(self, node: Json) -> PullRequest:
        pull = PullRequest(
            id=str(node["number"]),
            number=node["number"],
            url=node["html_url"],
            state="merged" if node["merged"] else node["state"],
            base=node["base"]["label"],
            head=node["head"]["sha"],
            body=node["body"],
            merged_as=node["merge_commit_sha"],
        )
        return self._with_progress(pull, node) if pull.state == "open" else pull

    def _with_progress(self, pull: PullRequest, node: Json) -> PullRequest:
        """Add what stands between an open pull request and its merge."""
        statuses = self._statuses(pull.head)
        has_ended = bool(statuses) and all(status["status"] != "pending" for status in statuses)
        failed = tuple(_failed_check(status, pull) for status in statuses if _has_failed(status))
        is_green = (has_ended or not statuses) and not failed
        events = self._timeline(pull)  # Nothing else shows auto-merge.
        said = [event["id"] for event in events if event["type"] in ("comment", "review", "dismiss_review")]
        scheduling = [event["type"] for event in events if event["type"] in (_SCHEDULED, _UNSCHEDULED)]
        counts = node["comments"], node.get("review_comments")
        pull = replace(
            pull,
            failed_checks=failed,
            checking_since=None if has_ended else epoch(node["updated_at"]),
            activity=f"{node['updated_at']} {said[-1:]} {counts}" if said or any(counts) else "",
            ready=node["mergeable"] and is_green,
        )
        if scheduling[-1:] != [_SCHEDULED]:
            return pull
        rules = self._branch(pull.base)
        approvals = [review for review in self._reviews(pull) if review["state"] == "APPROVED" and review["official"]]
        awaits_review = sum(not review["dismissed"] for review in approvals) < rules["required_approvals"]
        is_checked = is_green and (has_ended or not rules["enable_status_check"])
        # Only an administrator may read whether branches must be up to date. If nothing else holds it back, they must.
        behind = is_checked and not awaits_review and node["merge_base"] != node["base"]["sha"]
        # Gitea does not say which method was chosen.
        method = next(iter(_merge_methods(node["base"]["repo"])), "merge")
        ready = pull.ready and is_checked and not (awaits_review or behind)
        return replace(pull, auto_merge=method, awaits_review=awaits_review, behind=behind, ready=ready)

    def _timeline(self, pull: PullRequest) -> list[Json]:
        """Return its events, oldest first. The count that comes with a page of them is only that page's."""
        path = f"{self._path}/issues/{pull.number}/timeline"
        # Asked for no page, Gitea 1.25 gives them all, and a later one gives the first page.
        events = {event["id"]: event for event in self._tea.get(path, **self._tea.page_size) or []}
        for page in count(2):
            found = self._tea.get(path, **self._tea.page_size, page=page) or []
            if all(event["id"] in events for event in found):
                break
            events |= {event["id"]: event for event in found}
        return list(events.values())

    def _statuses(self, commit: str) -> list[Json]:
        """Return the last status of each check on the commit."""
        statuses = sorted(self._tea.pages(f"{self._path}/commits/{commit}/statuses"), key=lambda status: status["id"])
        return list({status["context"]: status for status in statuses}.values())


def _merge_methods(repository: Json) -> list[str]:
    """Return the methods that the repository allows, its default first. The default need not be allowed."""
    allowed = (method for method, setting in _ALLOWED_BY.items() if repository.get(setting))
    return sorted(allowed, key=lambda method: method != repository["default_merge_style"])


def _source(pull: Json) -> tuple[str, str]:
    """Return the repository and the branch that it is from. `ref` loses the branch's name when that is deleted."""
    return (pull["head"]["repo"] or {}).get("full_name", "").lower(), pull["head"]["label"]


def _has_failed(status: Json) -> bool:
    # Actions reports a cancelled job as a failure, though it says nothing about the change.
    return status["status"] in _FAILED and status["description"] != "Has been cancelled"


def _failed_check(status: Json, pull: PullRequest) -> FailedCheck:
    # Actions gives a link without the server.
    url = urljoin(pull.url, status["target_url"]) if status["target_url"] else ""
    job = pull.head if "/actions/runs/" in url else ""
    # Statuses are numbered anew for each commit.
    return FailedCheck(
        id=f"{pull.head} {status['id']}", name=status["context"], url=url, report=status["description"], job=job
    )


def _conversation(comment: Json) -> tuple[object, ...]:
    """Return what the comments of one conversation share. A reply joins the review of the comment that it answers."""
    return comment["pull_request_review_id"], comment["path"], comment["position"], comment["original_position"]


def _remark(kind: Literal["review", "line", "talk"], node: Json) -> Remark:
    at = epoch(node.get("submitted_at") or node["created_at"])
    return Remark(id=f"{kind} {node['id']}", kind=kind, author=_author(node), text=node["body"], at=at)


def _author(node: Json) -> str:
    """Return the login, or an empty string for a deleted account and for Actions, which have negative ids."""
    user = node["user"] or {}
    return str(user["login"]) if user.get("id", 0) > 0 else ""
