"""GitHub as a forge."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from gridstation.base.errors import GridError
from gridstation.beads.model import epoch
from gridstation.extension.forge import FailedCheck, Forge, ForgeAddress, Issue, PullRequest, Remark
from gridstation.forge import github_checks
from gridstation.forge import github_queries as queries
from gridstation.forge.address import GITHUB
from gridstation.forge.client import ForgeRefusal, Json
from gridstation.forge.gh import HIDDEN, Gh
from gridstation.forge.logs import readable_log

POLLED_AT_ONCE = 50
# The states in which auto-merge would merge, and in which GitHub refuses to turn it on.
_READY = ("CLEAN", "HAS_HOOKS", "UNSTABLE")


class GitHub(Forge):
    def __init__(self, address: ForgeAddress) -> None:
        super().__init__(address)
        self._gh = Gh(address.host)
        self._rest_path = f"repos/{address.owner}/{address.name}"

    @classmethod
    def serves(cls, address: ForgeAddress) -> bool:
        return address.host == GITHUB

    def check(self) -> str | GridError:
        pushed_to = self.address.fork or self.address
        found = self._query_repository(queries.REPOSITORY, pushed_to)
        login = found["viewer"]["login"]
        # An app's token has no permission of this kind.
        if found["repository"]["viewerPermission"] in ("READ", "TRIAGE"):
            raise self._gh.may_not_write(login, pushed_to)
        recent = self._query_repository(queries.RECENT_CHECKS)["repository"]
        commits = [commit for pull in recent["pullRequests"]["nodes"] for commit in _commits(pull)]
        if default_branch := recent["defaultBranchRef"]:
            commits.append(default_branch["target"])
        if any(map(_has_hidden_checks, commits)):
            return GridError(
                f"gh's token may not read the check runs of {self.address}, as no fine-grained token may. A failed "
                "check reaches the builder only if it ran on GitHub Actions and the token may read Actions.",
                "To have them all read, log in through the browser or with a classic token: gh auth login",
            )
        return f"gh is logged in to {self.address} as {login}."

    def find(self, branch: str) -> list[PullRequest]:
        nodes = self._query_repository(queries.FIND, branch=branch)["repository"]["pullRequests"]["nodes"]
        return [self._pull(node) for node in nodes if self._is_from_our_remote(node)]

    def poll(self, ids: Sequence[str]) -> list[PullRequest]:
        batches = (ids[start : start + POLLED_AT_ONCE] for start in range(0, len(ids), POLLED_AT_ONCE))
        answers = (self._gh.graphql(queries.POLL, missing_ok=True, ids=batch) for batch in batches)
        return [self._pull(node) for answer in answers for node in answer["nodes"] if node]

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        where = {"repositoryId": self._repository_id(), "headRefName": branch, "baseRefName": base}
        if fork := self.address.fork:
            where |= {"headRefName": f"{fork.owner}:{branch}", "headRepositoryId": self._repository_id(fork)}
        opened = self._gh.graphql(queries.OPEN, input=where | {"title": title, "body": body, "draft": draft})
        return self._pull(opened["done"]["pullRequest"])

    def edit(self, pull: PullRequest, body: str, *, title: str | None = None, base: str | None = None) -> None:
        changes = {name: value for name, value in {"body": body, "title": title, "baseRefName": base}.items() if value}
        self._gh.graphql(queries.EDIT, input={"pullRequestId": pull.id, **changes})

    def label(self, pull: PullRequest, labels: Sequence[str]) -> None:
        self._gh.send("POST", f"{self._rest_path}/issues/{pull.number}/labels", {"labels": labels})

    def merge_when_ready(self, pull: PullRequest, method: str) -> None:
        # Not as `gh pr merge --auto`, which merges at once when no check is required, before any has run.
        self._gh.graphql(queries.AUTO_MERGE, input={"pullRequestId": pull.id, "mergeMethod": method.upper()})

    def resume_merge(self, pull: PullRequest, method: str) -> None:
        found = self._gh.graphql(queries.MERGING, id=pull.id)["node"]
        if _merge_method(found):
            return
        this_head = {"pullRequestId": pull.id, "expectedHeadOid": pull.head}
        # GitHub lets an administrator merge past its rules, so this goes by what it says of them.
        if found["mergeStateStatus"] not in _READY or found["headRefOid"] != pull.head:
            self.merge_when_ready(pull, method)
        elif found["isMergeQueueEnabled"]:
            self._gh.graphql(queries.ENQUEUE, input=this_head)
        else:
            self._gh.graphql(queries.MERGE, input=this_head | {"mergeMethod": method.upper()})

    def cancel_merge(self, pull: PullRequest) -> None:
        found = self._gh.graphql(queries.MERGING, id=pull.id)["node"]
        if found["autoMergeRequest"]:
            self._gh.graphql(queries.NO_AUTO_MERGE, input={"pullRequestId": pull.id})
        if found["isInMergeQueue"]:
            self._gh.graphql(queries.DEQUEUE, input={"id": pull.id})

    def comment(self, pull: PullRequest, text: str) -> None:
        self._gh.graphql(queries.COMMENT, input={"subjectId": pull.id, "body": text})

    def remarks(self, pull: PullRequest) -> list[Remark]:
        comments = self._pages(queries.COMMENTS, pull.id)
        found = [_remark("talk", node) for node in comments if not node["isMinimized"]]
        found += _standing_reviews(list(self._pages(queries.REVIEWS, pull.id)))
        for thread in self._pages(queries.THREADS, pull.id):
            if not thread["isResolved"]:
                found += _thread_remarks(thread)
        return sorted(found, key=lambda remark: remark.at)

    def may_write(self, author: str) -> bool:
        # Not `authorAssociation`: a member or a collaborator may well have read access alone.
        try:
            return self._gh.permission(self._rest_path, author) in ("admin", "write")
        except ForgeRefusal:
            if not self.address.fork:
                raise
            # Only those who may write are told who else may. Anyone may see who can be assigned.
            users = self._pages(queries.ASSIGNABLE, self._repository_id(), login=author)
            return any(user["login"] == author for user in users)

    def log(self, check: FailedCheck) -> str:
        if not check.job:
            return ""
        try:
            text = readable_log(self._gh.download(f"{self._rest_path}/actions/jobs/{check.job}/logs"))
        except ForgeRefusal as error:
            return f"Its log could not be read. {error.problem}"
        # What follows the last error is the runner cleaning up.
        before, error_mark, after = text.rpartition("##[error]")
        return before + error_mark + after.partition("\n")[0] if error_mark else text

    def issues(self, labels: Sequence[str]) -> list[Issue]:
        found = []
        wanted = {label.casefold() for label in labels}
        # Given several labels, GitHub takes an issue that has any of them.
        for node in self._pages(queries.ISSUES, self._repository_id(), labels=labels[:1] or None):
            names = tuple(label["name"] for label in node["labels"]["nodes"])
            if wanted <= {label.casefold() for label in names}:
                fields = {name: node[name] for name in ("number", "url", "title", "body")}
                found.append(Issue(**fields, labels=names, created_at=node["createdAt"]))
        return found

    def closing(self, issue_url: str) -> str:
        pattern = rf"https://{re.escape(self.address.host)}/([\w.-]+/[\w.-]+)/issues/(\d+)"
        found = re.fullmatch(pattern, issue_url, re.ASCII)
        return f"Closes {found[1]}#{found[2]}" if found else ""

    def _is_from_our_remote(self, pull: Json) -> bool:
        """Return whether its branch is where the station pushes. Anybody's fork may have a branch of that name."""
        fork = self.address.fork
        if fork is None:
            return not pull["isCrossRepository"]
        source = (pull["headRepository"] or {}).get("nameWithOwner", "")
        return bool(source.lower() == f"{fork.owner}/{fork.name}".lower())

    def _repository_id(self, address: ForgeAddress | None = None) -> str:
        return str(self._query_repository(queries.REPOSITORY, address)["repository"]["id"])

    def _query_repository(self, document: str, address: ForgeAddress | None = None, **variables: Any) -> Any:
        address = address or self.address
        with self._gh.asking_about(address):
            return self._gh.graphql(document, owner=address.owner, name=address.name, **variables)

    def _pages(self, document: str, owner_id: str, after: str | None = None, **variables: Any) -> Iterator[Json]:
        while True:
            page = self._gh.graphql(document, id=owner_id, after=after, **variables)["node"]["page"]
            yield from filter(None, page["nodes"])
            if not (after := _next_cursor(page)):
                return

    def _pull(self, node: Json) -> PullRequest:
        counts = node["comments"]["totalCount"], node["reviews"]["totalCount"]
        pull = PullRequest(
            id=node["id"],
            number=node["number"],
            url=node["url"],
            state=node["state"].lower(),
            base=node["baseRefName"],
            head=node["headRefOid"],
            body=node["body"],
            merged_as=(node["mergeCommit"] or {}).get("oid"),
            conflicts=node["mergeable"] == "CONFLICTING",
            activity=f"{node['updatedAt']} {counts}" if any(counts) else "",
        )
        return self._with_progress(pull, node) if pull.state == "open" else pull

    def _with_progress(self, pull: PullRequest, node: Json) -> PullRequest:
        """Add what stands between an open pull request and its merge."""
        pull = replace(
            pull,
            auto_merge=_merge_method(node),
            queued=node["isInMergeQueue"],
            behind=node["mergeStateStatus"] == "BEHIND",
            ready=node["mergeStateStatus"] in _READY,
            awaits_review=node["reviewDecision"] in ("REVIEW_REQUIRED", "CHANGES_REQUESTED"),
        )
        if head := next((commit for commit in _commits(node) if commit["oid"] == pull.head), None):
            has_ended = (head["statusCheckRollup"] or {}).get("state") in ("SUCCESS", "FAILURE", "ERROR")
            since = None if has_ended else epoch(head["committedDate"])
            pull = replace(
                pull,
                failed_checks=self._failed_checks(head),
                checking_since=since,
                hides_checks=_has_hidden_checks(head),
            )
        removal = next(filter(None, node["timelineItems"]["nodes"]), None)
        if not removal or pull.auto_merge:
            return pull
        reason = (removal["reason"] or "no reason was given").lower().replace("_", " ")
        if reason in ("manual", "merged"):
            return pull
        # The queue ran its checks on a commit of its own.
        failed = self._failed_checks(removal["beforeCommit"]) if removal["beforeCommit"] else ()
        known = {check.id for check in pull.failed_checks}
        in_queue = (
            replace(check, name=f"{check.name} in the merge queue") for check in failed if check.id not in known
        )
        return replace(pull, ejection=reason, failed_checks=(*pull.failed_checks, *in_queue))

    def _failed_checks(self, commit: Json) -> tuple[FailedCheck, ...]:
        rollup = commit["statusCheckRollup"]
        nodes: list[Json] = []
        if rollup:
            nodes += filter(None, rollup["contexts"]["nodes"])
            if after := _next_cursor(rollup["contexts"]):
                nodes += self._pages(queries.CHECKS, rollup["id"], after)
        runs = [github_checks.run_of_context(node) for node in nodes]
        if _has_hidden_checks(commit) and rollup.get("state") != "SUCCESS":
            runs += self._actions_runs(commit["oid"])
        return github_checks.failed_checks(runs)

    def _actions_runs(self, commit: str) -> list[github_checks.CheckRun]:
        """Return the jobs of the commit's failed workflows. A token that may not read check runs may read these."""
        runs = []
        try:
            listing = self._gh.get(f"{self._rest_path}/actions/runs?head_sha={commit}&per_page=100")
            for run in github_checks.failed_workflow_runs(listing["workflow_runs"]):
                jobs = self._gh.get(f"{self._rest_path}/actions/runs/{run['id']}/jobs?per_page=100")["jobs"]
                runs += [github_checks.run_of_job(run, job) for job in jobs]
        except ForgeRefusal:
            return []
        return runs


def _next_cursor(page: Json) -> str | None:
    return page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None


def _commits(pull: Json) -> Iterator[Json]:
    return (node["commit"] for node in pull["commits"]["nodes"])


def _has_hidden_checks(commit: Json) -> bool:
    """Return whether the commit has checks that the login may not read."""
    rollup = commit["statusCheckRollup"]
    return rollup is HIDDEN or bool(rollup and any(node is HIDDEN for node in rollup["contexts"]["nodes"]))


def _merge_method(pull: Json) -> str:
    """Return the auto-merge method, or an empty string if it is off. A merge queue ignores the one it is given."""
    if request := pull["autoMergeRequest"]:
        return str(request["mergeMethod"]).lower()
    return "merge" if pull["isInMergeQueue"] else ""


def _standing_reviews(nodes: list[Json]) -> Iterator[Remark]:
    """Yield the reviews that ask for something. An approval withdraws its author's earlier requests."""
    approved_at = {_author(node): number for number, node in enumerate(nodes) if node["state"] == "APPROVED"}
    for number, node in enumerate(nodes):
        asks = node["state"] == "CHANGES_REQUESTED" or (node["state"] == "COMMENTED" and node["body"].strip())
        if asks and number > approved_at.get(_author(node), -1):
            yield _remark("review", node)


def _thread_remarks(thread: Json) -> Iterator[Remark]:
    line = thread["line"] or thread["originalLine"]
    place = ":".join(str(part) for part in (thread["path"], line) if part)
    for node in thread["comments"]["nodes"]:
        if node["state"] != "PENDING" and not node["isMinimized"]:
            yield _remark("line", node, place, "\n".join(node["diffHunk"].splitlines()[-8:]))


def _remark(kind: Literal["review", "line", "talk"], node: Json, place: str = "", excerpt: str = "") -> Remark:
    return Remark(
        id=node["id"],
        kind=kind,
        author=_author(node),
        text=node["body"],
        at=epoch(node["publishedAt"] or ""),
        place=place,
        excerpt=excerpt,
    )


def _author(node: Json) -> str:
    """Return the login, or an empty string for a deleted account or an app. An app may share a person's login."""
    author = node["author"] or {}
    return author["login"] if author.get("__typename") == "User" else ""
