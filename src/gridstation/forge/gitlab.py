"""GitLab as a forge, through its REST API. GitLab calls a pull request a merge request, and a repository a project."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Literal
from urllib.parse import quote

from gridstation.base.errors import GridError
from gridstation.base.text import listed
from gridstation.beads.model import epoch
from gridstation.extension.forge import FailedCheck, Forge, ForgeAddress, ForgeUnavailable, Issue, PullRequest, Remark
from gridstation.forge import gitlab_checks
from gridstation.forge.client import ForgeRefusal, Json, NotFound
from gridstation.forge.gitlab_notes import ejection_in, remarks_in
from gridstation.forge.glab import Glab
from gridstation.forge.glab_servers import known_server

DRAFT = "Draft: "
TITLE_CHARACTERS = 255
DEVELOPER = 30
"""The lowest access level that may push."""
CHECKING_SECONDS = 15
"""How long to wait while GitLab takes in a push and works out whether it can merge, which it does in the background."""
# A merge request is locked while it is being merged.
_STATES: dict[str, Literal["open", "merged", "closed"]] = {
    "opened": "open",
    "locked": "open",
    "merged": "merged",
    "closed": "closed",
}
_UNDECIDED = ("preparing", "unchecked", "checking", "approvals_syncing")
_UNREVIEWED = ("not_approved", "approvals_syncing", "requested_changes")
_ENDED = ("success", "failed", "canceled", "skipped", "manual")


class GitLab(Forge):
    """A pull request's id is its number in the project.

    Each open one is read by itself, since GitLab's lists are cached and have no pipelines.
    """

    def __init__(self, address: ForgeAddress) -> None:
        super().__init__(address)
        self._glab = Glab(address)
        self._projects: dict[ForgeAddress, Json] = {}
        self._parents = lru_cache(maxsize=256)(self._read_parents)

    @classmethod
    def serves(cls, address: ForgeAddress) -> bool:
        return "gitlab" in address.host.split(".") or known_server(address) is not None

    def check(self) -> str | GridError:
        user = self._glab.get("user")
        pushed_to = self.address.fork or self.address
        if not (user.get("is_admin") or self._writer(self._read_project(pushed_to), user["username"])):
            raise self._glab.may_not_write(user["username"], pushed_to)
        if not self._read_project(self.address)["can_create_merge_request_in"]:
            problem = f"{self.address} takes no merge requests from {user['username']}."
            raise GridError(problem, "See that it is not archived, and turn them on in its settings.")
        return f"glab is logged in to {self.address} as {user['username']}."

    def find(self, branch: str) -> list[PullRequest]:
        source = self._project(self.address.fork or self.address)["id"]
        with self._glab.asking_about(self.address):
            nodes = list(self._glab.pages(f"{self._path}/merge_requests", source_branch=branch, state="all"))
        # Anybody's fork may have a branch of that name.
        numbers = {node["iid"] for node in nodes if node["source_project_id"] == source}
        return self.poll([str(number) for number in sorted(numbers, reverse=True)])

    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        found = []
        for number in filter(str.isdecimal, ids):
            try:
                node = self._glab.get(self._path_of(int(number)))
                found.append(self._with_progress(node) if _STATES[node["state"]] == "open" else _pull(node))
            except NotFound:
                self._read_project(self.address)  # It raises if the whole project is out of sight.
        return found

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        source, target = self._project(self.address.fork or self.address), self._project(self.address)
        fields = {"source_branch": branch, "target_branch": base, "target_project_id": target["id"]}
        fields |= {"title": _title(title, draft), "description": body}
        return _pull(self._glab.send("POST", f"projects/{source['id']}/merge_requests", fields))

    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None:
        path = self._path_of(pull.number)
        title = title and _title(title, self._glab.get(path)["draft"])
        changes = {"description": body, "title": title, "target_branch": base}
        self._glab.send("PUT", path, {name: value for name, value in changes.items() if value})

    def label(self, pull: PullRequest, labels: Sequence[str]) -> None:
        # GitLab makes a label that it lacks, and silently ignores a login that may not set any.
        present = self._glab.send("PUT", self._path_of(pull.number), {"add_labels": ",".join(labels)})["labels"]
        if missing := [label for label in labels if label not in present]:
            raise GridError(f"The login may not set the label {listed(missing)} on {self.address}.")

    def merge_when_ready(self, pull: PullRequest, method: str) -> None:
        node = self._settled(pull)
        pipeline = self._pipeline(node)
        # GitLab would merge at once, perhaps before any check has run.
        if _status(node) == "mergeable" and not (pipeline and pipeline["status"] not in _ENDED):
            raise GridError(f"No rule of {self.address} and no running pipeline makes the merge wait.")
        self._merge(node, node["sha"], method)

    def resume_merge(self, pull: PullRequest, method: str) -> None:
        node = self._settled(pull)
        if self._lacks_its_pipeline(node):
            raise GridError(f"No pipeline has started for the last commit of {pull.url}")
        self._merge(node, pull.head, method)

    def cancel_merge(self, pull: PullRequest) -> None:
        path = self._path_of(pull.number)
        if not _auto_merge(self._glab.get(path)):
            return
        # This also takes it off a merge train. A refusal may come with a status that means success.
        self._glab.send("POST", f"{path}/cancel_merge_when_pipeline_succeeds")
        if _auto_merge(self._glab.get(path)):
            raise ForgeUnavailable(f"{self._glab.host} has not turned auto-merge off for {pull.url}")

    def comment(self, pull: PullRequest, text: str) -> None:
        self._glab.send("POST", f"{self._path_of(pull.number)}/notes", {"body": text})

    def remarks(self, pull: PullRequest) -> list[Remark]:
        return remarks_in(self._glab.pages(f"{self._path_of(pull.number)}/notes", order_by="created_at", sort="asc"))

    def may_write(self, author: str) -> bool:
        member = self._writer(self._project(self.address), author) if author else None
        # An access token or a service account is a member like any other.
        return member is not None and not self._glab.get(f"users/{member['id']}").get("bot")

    def log(self, check: FailedCheck) -> str:
        try:
            return gitlab_checks.job_log(self._glab, check.job) if check.job else ""
        except ForgeRefusal as error:
            return f"Its log could not be read. {error.problem}"

    def issues(self, labels: Sequence[str]) -> list[Issue]:
        """Return none that is confidential, since a merge request would publish its text."""
        self._read_project(self.address)
        having = {"labels": ",".join(labels)} if labels else {}
        nodes = self._glab.pages(f"{self._path}/issues", state="opened", confidential="false", sort="asc", **having)
        # To the filter, "None" and "Any" are not names.
        return [self._issue(node) for node in nodes if set(labels) <= set(node["labels"])]

    def closing(self, issue_url: str) -> str:
        if not issue_url:
            return ""
        project = self._project(self.address)
        root = re.escape(project["web_url"].removesuffix(project["path_with_namespace"]))
        pattern = rf"{root}(?!groups/)([\w./-]+?)(?:/-)?/(?:issues|work_items)/(\d+)"
        found = re.fullmatch(pattern, issue_url, re.ASCII | re.IGNORECASE)
        return f"Closes {found[1]}#{found[2]}" if found else ""

    @property
    def _path(self) -> str:
        """The project's path in the API. It goes by id, since a project that has moved takes no changes by name."""
        return f"projects/{self._project(self.address)['id']}"

    def _path_of(self, number: int) -> str:
        return f"{self._path}/merge_requests/{number}"

    def _project(self, address: ForgeAddress) -> Json:
        """Return the project as it was last read."""
        return self._projects.get(address) or self._read_project(address)

    def _read_project(self, address: ForgeAddress) -> Json:
        name = f"{address.owner}/{address.name}".removeprefix(f"{self._glab.server.folder}/")
        with self._glab.asking_about(address):
            self._projects[address] = self._glab.get(f"projects/{quote(name, safe='')}")
        return self._projects[address]

    def _read_parents(self, project: int, commit: str) -> list[str]:
        with suppress(ForgeRefusal):
            return list(self._glab.get(f"projects/{project}/repository/commits/{commit}")["parent_ids"])
        return []

    def _writer(self, project: Json, login: str) -> Json | None:
        """Return the member of that name, if they may push. Those of its groups and of invited groups count."""
        members = self._glab.pages(f"projects/{project['id']}/members/all", query=login)
        member = next((member for member in members if member["username"] == login), None)
        return member if member and member["state"] == "active" and member["access_level"] >= DEVELOPER else None

    def _issue(self, node: Json) -> Issue:
        links = self._glab.get(f"{self._path}/issues/{node['iid']}/links")
        blockers = (link for link in links if (link["link_type"], link["state"]) == ("is_blocked_by", "opened"))
        return Issue(
            number=node["iid"],
            url=_issue_url(node),
            title=node["title"],
            body=node["description"] or "",
            created_at=node["created_at"],
            labels=tuple(node["labels"]),
            blocked_by=tuple(map(_issue_url, blockers)),
        )

    def _with_progress(self, node: Json) -> PullRequest:
        """Return an open pull request with what stands between it and its merge."""
        # The merge request's own time moves at most once a minute for notes, so it could hide one.
        notes = self._glab.get(f"{self._path_of(node['iid'])}/notes", order_by="updated_at", sort="desc")
        newest = f"{notes[0]['id']} {notes[0]['updated_at']}" if notes else ""
        auto_merge, status, failed = _auto_merge(node), _status(node), None
        ejection = "" if auto_merge else ejection_in(notes)
        on_train = bool(auto_merge or ejection) and _has_train_pipeline(node)
        pipeline = node["head_pipeline"] if on_train else self._pipeline(node)
        with suppress(ForgeRefusal):  # Only members may be allowed to see jobs.
            failed = gitlab_checks.failed_checks(self._glab, pipeline) if pipeline else ()
        has_ci = self._project(self.address).get("builds_access_level") != "disabled"
        has_ended = pipeline and pipeline["status"] in _ENDED
        return replace(
            _pull(node),
            conflicts=node["has_conflicts"],
            failed_checks=failed or (),
            activity=f"{node['user_notes_count']} {newest}" if newest or node["user_notes_count"] else "",
            auto_merge=auto_merge,
            queued=on_train and bool(auto_merge),
            ejection=ejection,
            behind=status == "need_rebase",
            ready=self._is_ready(node),
            awaits_review=status in _UNREVIEWED,
            checking_since=None if has_ended else epoch(pipeline["created_at"] if pipeline else node["updated_at"]),
            hides_checks=failed is None or (has_ci and "head_pipeline" not in node),
        )

    def _pipeline(self, node: Json) -> Json | None:
        """Return the pipeline of its last commit. `head_pipeline` is that of an earlier one until a new one starts."""
        pipeline: Json | None = node.get("head_pipeline")
        if not pipeline or pipeline["sha"] == node["sha"]:
            return pipeline
        # A pipeline for merged results runs on a merge of the commit and the base.
        is_merge = pipeline["ref"] == f"refs/merge-requests/{node['iid']}/merge"
        return pipeline if is_merge and node["sha"] in self._parents(pipeline["project_id"], pipeline["sha"]) else None

    def _lacks_its_pipeline(self, node: Json) -> bool:
        """Return whether GitLab would merge it now, though it had a pipeline and has none yet for its last commit."""
        had_one = bool(node.get("head_pipeline")) and not _has_train_pipeline(node)
        return _status(node) == "mergeable" and had_one and not self._pipeline(node)

    def _is_ready(self, node: Json) -> bool:
        """Return whether auto-merge would merge it now. That waits for a pipeline even where no rule asks for one."""
        if _status(node) != "mergeable" or self._lacks_its_pipeline(node):
            return False
        pipeline = self._pipeline(node)
        return pipeline is None or pipeline["status"] == "success"

    def _settled(self, pull: PullRequest) -> Json:
        """Return the merge request once GitLab has judged its branch's tip. Until then it would merge the last one."""
        deadline = time.monotonic() + CHECKING_SECONDS
        while True:
            node: Json = self._glab.get(self._path_of(pull.number))
            if node["state"] != "opened":
                return node
            branch = f"projects/{node['source_project_id']}/repository/branches/{quote(node['source_branch'], safe='')}"
            is_judged = _status(node) not in _UNDECIDED and node["sha"] == self._glab.get(branch)["commit"]["id"]
            is_late = time.monotonic() >= deadline
            if is_judged and (is_late or not self._lacks_its_pipeline(node)):
                return node
            if is_late:
                raise ForgeUnavailable(f"{self._glab.host} is still checking whether {pull.url} can be merged.")
            time.sleep(0.5)

    def _merge(self, node: Json, commit: str, method: str) -> None:
        """Have GitLab merge that commit as soon as it may. The project's settings choose how, apart from squashing."""
        if node["state"] in ("locked", "merged") or _auto_merge(node):
            return
        if not node["user"]["can_merge"]:  # GitLab would answer as it does to a bad token.
            raise GridError(f"glab's login may not merge into {node['target_branch']}.")
        path, squash = self._path_of(node["iid"]), method == "squash"
        if node["squash"] and not squash:  # The merge call can only turn it on.
            self._glab.send("PUT", path, {"squash": False})
        # Each call has the option under two names. Servers before 17.11 know only the longer one.
        options: Json = {"sha": commit, "squash": squash}
        try:
            if self._read_project(self.address).get("merge_trains_enabled"):
                options |= dict.fromkeys(("auto_merge", "when_pipeline_succeeds"), not self._is_ready(node))
                self._glab.send("POST", f"{self._path}/merge_trains/merge_requests/{node['iid']}", options)
            else:
                options |= dict.fromkeys(("auto_merge", "merge_when_pipeline_succeeds"), True)
                self._glab.send("PUT", f"{path}/merge", options)
        except ForgeRefusal as refusal:
            if refusal.status not in (405, 422):
                raise
            # These say no more than that it cannot be merged.
            why = "its pipeline has not passed" if _status(node) == "mergeable" else f"its status is {_status(node)}"
            raise ForgeRefusal(self._glab.host, f"{refusal.message} ({why})", refusal.status) from None


def _pull(node: Json) -> PullRequest:
    # A fast-forward makes no merge commit.
    merged_as = node["merge_commit_sha"] or node["squash_commit_sha"] or node["sha"]
    return PullRequest(
        id=str(node["iid"]),
        number=node["iid"],
        url=node["web_url"],
        state=_STATES[node["state"]],
        base=node["target_branch"],
        head=node["sha"] or "",
        body=node["description"] or "",
        merged_as=merged_as if node["state"] == "merged" else None,
    )


def _status(node: Json) -> str:
    """Return the first thing that keeps it from merging, or "mergeable". A server before 15.6 does not tell."""
    return str(node.get("detailed_merge_status", "mergeable"))


def _auto_merge(node: Json) -> str:
    """Return the method by which it will merge by itself. The field stays set after the merge."""
    is_on = node["merge_when_pipeline_succeeds"] and node["state"] == "opened"
    return ("squash" if node["squash"] else "merge") if is_on else ""


def _has_train_pipeline(node: Json) -> bool:
    return bool((node.get("head_pipeline") or {}).get("ref") == f"refs/merge-requests/{node['iid']}/train")


def _title(title: str, draft: bool) -> str:
    return (DRAFT + title if draft else title)[:TITLE_CHARACTERS]


def _issue_url(issue: Json) -> str:
    """Return one URL for an issue, though newer servers call it a work item. An import knows an issue by its URL."""
    return str(issue["web_url"]).replace("/-/work_items/", "/-/issues/")
