"""What the scripted GitHub holds, and what people do there."""

import itertools
import re
import threading
import time
from dataclasses import dataclass, field

from gridstation.beads.model import timestamp

REPOSITORY, FORK, TOKEN = "acme/demo", "reed/demo", "fake-token"
_CLOSES = re.compile(
    rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:(?:{REPOSITORY})?#|gh-|https://\S+/issues/)(\d+)", re.I
)
_REFUSES_QUEUED = """#!/bin/sh
while read -r _ _ ref; do
  [ -e "queued/$ref" ] || continue
  echo "error: GH006: Protected branch update failed for $ref."
  echo "error: A pull request for this branch has been added to a merge queue."
  exit 1
done
"""
_MENTIONS = re.compile(r"(?<![a-z0-9])@([a-z0-9][\w/-]*)", re.I)


def closed_by(text):
    return {int(number) for number in _CLOSES.findall(text)}


def mentioned_in(text):
    return set(_MENTIONS.findall(text))


class Refusal(Exception):
    def __init__(self, message, kind="UNPROCESSABLE"):
        self.message, self.kind = message, kind


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    title: str = ""
    body: str = ""
    draft: bool = False
    head: str = ""
    state: str = "OPEN"
    mergeable: str = "UNKNOWN"
    merged_as: str | None = None
    auto_merge: str | None = None
    queued: bool = False
    removal: dict | None = None
    """Its last event, if that is its removal from the merge queue."""
    review_decision: str | None = None
    from_fork: bool = False
    updated_at: str = "2026-01-01T00:00:00Z"
    labels: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    threads: list = field(default_factory=list)

    @property
    def id(self):
        return f"PR_{self.number}"

    @property
    def url(self):
        return f"https://github.com/{REPOSITORY}/pull/{self.number}"


class GitHub:
    """`faults` maps an operation, or "*", to a status, body and headers, or to "lost answer"."""

    def __init__(self, site):
        self.site, self.lock = site, threading.RLock()
        self.viewer, self.access = "owner", {"owner": "admin", "wanda": "write", "reed": "read"}
        self.pulls, self.issues, self.requests = [], [], []
        self.checks, self.logs, self.faults = {}, {}, {}
        self.requires_checks = self.requires_up_to_date = self.has_queue = False
        self.started_at = timestamp(time.time())
        self.fork = None
        """The bare repository of reed's fork, once there is one."""
        self.hides = None
        """What a fine-grained token may not read: "check runs", the "rollup", or "actions" besides check runs."""
        self._numbers, self._ids = itertools.count(1), itertools.count(1)

    def tip(self, branch, *, from_fork=False):
        if from_fork:
            if not self.fork:
                return None
            self.site.on_base("fetch", "-q", str(self.fork), f"+{branch}:refs/pull/{branch}")
            return self.site.on_base("rev-parse", f"refs/pull/{branch}")
        loose = self.site.origin / "refs/heads" / branch
        return loose.read_text().strip() if loose.is_file() else None

    def follow(self, pull):
        if pull.state == "OPEN" and (tip := self.tip(pull.branch, from_fork=pull.from_fork)) not in (None, pull.head):
            pull.head, pull.mergeable, pull.removal = tip, "UNKNOWN", None
        return pull.head

    def checks_state(self, commit):
        ends = {one.get("conclusion", one.get("state")) for one in self.checks.get(commit, [])}
        return (
            "FAILURE"
            if ends & {"FAILURE", "ERROR"}
            else "PENDING"
            if ends & {None, "PENDING"} or not ends
            else "SUCCESS"
        )

    def merge_state(self, pull):
        head = self.follow(pull)
        if self.requires_up_to_date and head and self.site.on_base("rev-list", "-1", f"{head}..{pull.base}"):
            return "BEHIND"
        unchecked = self.requires_checks and self.checks_state(head) != "SUCCESS"
        return "BLOCKED" if unchecked or pull.review_decision == "REVIEW_REQUIRED" else "CLEAN"

    def merge_what_is_ready(self):
        """What auto-merge does. It never updates a branch."""
        for pull in self.pulls:
            if pull.state == "OPEN" and pull.auto_merge and self.merge_state(pull) == "CLEAN":
                self.enqueue(pull) if self.has_queue else self.merge(pull, pull.auto_merge.lower())

    def enqueue(self, pull):
        pull.queued, pull.auto_merge, pull.removal = True, None, None
        marker, hook = self.site.origin / "queued/refs/heads" / pull.branch, self.site.origin / "hooks/pre-receive"
        for path, text in ((marker, ""), (hook, _REFUSES_QUEUED)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        hook.chmod(0o755)

    def dequeue(self, pull, reason="manual", log=None):
        """The queue runs its checks on a commit of its own, so those of the pull request stay green."""
        group = f"group-{next(self._ids)}"
        if log:
            self.check(pull, log=log, event="merge_group", commit=group)
        pull.queued, pull.removal = False, {"reason": reason, "commit": group}
        (self.site.origin / "queued/refs/heads" / pull.branch).unlink(missing_ok=True)

    def pull_of(self, bead):
        [pull] = [one for one in self.pulls if one.branch == f"grid/{bead}" and not one.from_fork]
        self.follow(pull)
        return pull

    def count(self, operation):
        return sum(name == operation for name, _ in self.requests)

    def add_pull(self, branch, base="main", **fields):
        self.pulls.append(Pull(next(self._numbers), branch, base, **fields))
        return self.pulls[-1]

    def open(self, branch, base, title, body, draft):
        owner, _, branch = branch.rpartition(":")
        from_fork = owner == "reed"
        if any((one.branch, one.state, one.from_fork) == (branch, "OPEN", from_fork) for one in self.pulls):
            raise Refusal(f"A pull request already exists for acme:{branch}.")
        if not self.tip(branch, from_fork=from_fork) or not title.strip() or len(title) > 256:
            raise Refusal("Head sha can't be blank, or the title is blank or too long")
        if not self.site.on_base("branch", "--list", base):
            raise Refusal("Base ref must be a branch")
        return self.add_pull(branch, base, title=title, body=body, draft=draft, from_fork=from_fork)

    # What people do

    def issue(self, title, body="", labels=()):
        number = next(self._numbers)
        where = {"number": number, "url": f"https://github.com/{REPOSITORY}/issues/{number}", "state": "OPEN"}
        what = {"title": title, "body": body, "labels": {"nodes": [{"name": name} for name in labels]}}
        self.issues.append(where | what | {"createdAt": "2026-01-01T00:00:00Z"})
        return self.issues[-1]

    def check(self, pull, conclusion="FAILURE", log=None, name="test", *, event="pull_request", file=1, commit=None):
        job = next(self._ids)
        workflow_run = {"event": event, "workflow": {"id": f"W_{file}", "name": "CI"}}
        suite = {"app": {"slug": "github-actions"}, "workflowRun": workflow_run}
        run = {"id": f"CR_{job}", "databaseId": job, "name": name, "conclusion": conclusion, "checkSuite": suite}
        self.logs |= {job: log} if log else {}
        run |= dict.fromkeys(("detailsUrl", "title", "summary"))
        self.checks.setdefault(commit or self.follow(pull), []).append(run)

    def status(self, pull, state, description, name="buildkite"):
        said = {"context": name, "state": state, "description": description, "targetUrl": "https://ci.example"}
        commit = self.follow(pull)
        others = [one for one in self.checks.get(commit, []) if one.get("context") != name]
        self.checks[commit] = [*others, {"id": f"SC_{next(self._ids)}", "createdAt": timestamp(time.time()), **said}]

    def comment(self, pull, author, text, **more):
        pull.comments.append(self._said(author, text) | more)

    def review(self, pull, author, state, text=""):
        pull.reviews.append(self._said(author, text) | {"state": state})

    def comment_on_line(self, pull, author, text, *, resolved=False, state="SUBMITTED", path="app.txt"):
        said = self._said(author, text) | {"state": state, "diffHunk": "@@ -0,0 +1 @@\n+the line"}
        place = {"path": path, "line": None, "originalLine": 1, "isResolved": resolved}
        with self.lock:
            self.review(pull, author, "PENDING" if state == "PENDING" else "COMMENTED")
            pull.threads.append(place | {"comments": {"nodes": [said]}})

    def push(self, branch, files, message="A person's commit"):
        clone = self._clone(branch)
        for name, text in files.items():
            (clone / name).write_text(text)
        for command in (("add", "-A"), ("commit", "-qm", message), ("push", "-q")):
            self.site.git(*command, cwd=clone)
        return self.tip(branch)

    def merge(self, pull, method="squash"):
        clone, head = self._clone(pull.base), self.follow(pull)
        messages = self.site.git("log", "--reverse", "--format=%B", f"HEAD..{head}", cwd=clone)
        title = f"{pull.title} (#{pull.number})"
        commands = {
            "squash": [("merge", "--squash", head), ("commit", "-m", title, "-m", messages)],
            "merge": [("merge", "--no-ff", "-m", title, head)],
            "rebase": [("-c", "user.name=GitHub", "cherry-pick", f"HEAD..{head}")],
        }
        for command in (*commands[method], ("push", "-q")):
            self.site.git(*command, cwd=clone)
        with self.lock:
            pull.state, pull.merged_as = "MERGED", self.tip(pull.base)
            pull.auto_merge, pull.queued = None, False
        for issue in self.issues:
            if issue["number"] in closed_by(f"{title}\n{pull.body}\n{messages}"):
                issue["state"] = "CLOSED"

    def delete_branch(self, branch):
        """As through the API, which closes the pull requests that target it."""
        self.site.on_base("branch", "-D", branch)
        for pull in self.pulls:
            if (pull.state, pull.base) == ("OPEN", branch):
                pull.state = "CLOSED"

    def _clone(self, branch):
        clone = self.site.root / f"clone-{next(self._ids)}"
        self.site.git("clone", "-q", "--shared", "--template=", "-b", branch, str(self.site.origin), str(clone))
        return clone

    def _said(self, author, text):
        who = author and {
            "__typename": "Bot" if author.endswith("[bot]") else "User",
            "login": author.partition("[")[0],
        }
        when = timestamp(time.time())
        return {"id": f"C_{next(self._ids)}", "author": who, "body": text, "publishedAt": when, "isMinimized": False}
