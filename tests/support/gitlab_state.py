"""What the scripted GitLab holds: one project in a subgroup, its fork, and the rules by which GitLab merges."""

import itertools
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime

PROJECT, FORK, TOKEN = 7, 8, "fake-gitlab-token"
NAMES = {PROJECT: "acme/tools/demo", FORK: "reed/demo"}
ROBOT = "project_7_bot_4ffc"
ACCESS = {"owner": 50, "wanda": 30, "wanda2": 10, "reed": 20, ROBOT: 40}
"""Everyone is a member through a group, and nobody directly."""
RUNNING = ("pending", "running")
_ISSUE = rf"(?:(?:{NAMES[PROJECT]})?#|\S+/{NAMES[PROJECT]}/-/(?:issues|work_items)/)(\d+)"
_WORD = r"clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?"
_CLOSES = re.compile(rf"\b(?:{_WORD}):? +((?:(?:issues? +)?{_ISSUE}[ ,]*(?:and +)?)+)", re.IGNORECASE)


def now():
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def closed_by(text):
    return {int(number) for found in _CLOSES.finditer(text) for number in re.findall(_ISSUE, found[1])}


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Pipeline:
    id: int
    project_id: int
    sha: str
    ref: str
    source_sha: str
    yaml_errors: str | None = None
    created_at: str = field(default_factory=now)
    jobs: dict = field(default_factory=dict)
    """The last run of each, by name. Its `kind` is "jobs", "bridges" or "external"."""

    @property
    def status(self):
        ends = {job["status"] for job in self.jobs.values() if not job["allow_failure"]}
        if self.yaml_errors:
            return "failed"
        return "running" if ends & set(RUNNING) or not ends else "failed" if "failed" in ends else "success"


@dataclass
class MergeRequest:
    iid: int
    source_project_id: int
    source_branch: str
    target_branch: str
    title: str
    description: str | None = None
    state: str = "opened"
    sha: str | None = None
    squash: bool = False
    has_conflicts: bool = False
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    merge_when_pipeline_succeeds: bool = False
    updated_at: str = field(default_factory=now)
    """It never moves, as on GitLab it need not for a note."""
    labels: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    pipeline: Pipeline | None = None
    stale_looks: int = 0
    """For how many more answers it shows what it was before the last push."""
    checking_looks: int = 0
    """For how many more answers its status is "checking"."""


class GitLab:
    def __init__(self, site, url):
        self.site, self.url, self.lock = site, url, threading.RLock()
        self.viewer, self.repositories = "owner", {PROJECT: site.origin}
        self.merge_requests, self.issues, self.pipelines, self.requests = [], [], {}, []
        self.settings = {
            "only_allow_merge_if_pipeline_succeeds": False,
            "merge_trains_enabled": False,
            "merge_method": "merge",
        }
        self.fault = None
        """An answer to give to every request, or "lost answer" to open a merge request and say nothing."""
        self.hides_jobs = False
        self.mistakes = []
        """Requests that GitLab would not know, or would take in a way that nobody meant. Any fails the test."""
        self.ids = itertools.count(100)

    def tip(self, project, branch):
        loose = self.repositories[project] / "refs/heads" / branch
        if loose.is_file():
            return loose.read_text().strip()
        listing = ("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
        return self.site.git(*listing, cwd=self.repositories[project]) or None

    def follow(self, request):
        """Take in a push, which ends auto-merge and leaves the last pipeline in place."""
        tip = request.state == "opened" and self.tip(request.source_project_id, request.source_branch)
        if tip and tip != request.sha and not request.stale_looks:
            if request.source_project_id == FORK:
                refspec = f"+{request.source_branch}:refs/merge-requests/{request.iid}/head"
                self.site.on_base("fetch", "-q", str(self.repositories[FORK]), refspec)
            if request.sha:
                self.note(request, self.viewer, f"added 1 commit\n\n<ul><li>{tip[:8]}</li></ul>", system=True)
            request.sha, request.merge_when_pipeline_succeeds = tip, False
        return request

    def pipeline_status(self, request):
        pipeline = request.pipeline
        return pipeline.status if pipeline and pipeline.source_sha == request.sha else None

    def merge_status(self, request):
        if request.state != "opened":
            return "not_open"
        if request.checking_looks:
            return "checking"
        if request.title.startswith("Draft:"):
            return "draft_status"
        missing = ("rev-list", "-1", f"{request.sha}..{request.target_branch}")
        if self.settings["merge_method"] == "ff" and self.site.on_base(*missing):
            return "need_rebase"
        status = self.pipeline_status(request)
        is_required = self.settings["only_allow_merge_if_pipeline_succeeds"] or request.merge_when_pipeline_succeeds
        if is_required and status != "success":
            return "ci_still_running" if status in RUNNING else "ci_must_pass"
        return "mergeable"

    def open(self, project, source_branch, target_branch, title, description=None):
        same = (project, source_branch, target_branch, "opened")
        for one in self.merge_requests:
            if (one.source_project_id, one.source_branch, one.target_branch, one.state) == same:
                raise Refusal(409, [f"Another open merge request already exists for this source branch: !{one.iid}"])
        if not (self.tip(project, source_branch) and self.tip(PROJECT, target_branch) and 0 < len(title) <= 255):
            raise Refusal(400, {"base": ["A branch does not exist, or the title is blank or too long"]})
        number = len(self.merge_requests) + 1
        self.merge_requests.append(MergeRequest(number, project, source_branch, target_branch, title, description))
        return self.follow(self.merge_requests[-1])

    def note(self, request, who, body, **more):
        note = {"id": next(self.ids), "type": None, "body": body, "author": {"username": who}, "system": False}
        request.notes.append(note | {"created_at": now(), "updated_at": now(), "internal": False} | more)
        return request.notes[-1]

    def start_pipeline(self, request, kind="branch"):
        """Start one for the branch, for the "merge" result or the "train", or a "child" of another."""
        head = self.follow(request).sha
        project, sha, ref = request.source_project_id, head, request.source_branch
        if kind in ("merge", "train"):
            parents = ("-p", request.target_branch, *(("-p", head) if kind == "merge" else ()))
            sha = self.site.on_base("commit-tree", f"{head}^{{tree}}", *parents, "-m", kind)
            project, ref = PROJECT, f"refs/merge-requests/{request.iid}/{kind}"
        pipeline = Pipeline(next(self.ids), project, sha, ref, head)
        self.pipelines[pipeline.id] = pipeline
        if kind != "child":
            request.pipeline = pipeline
        return pipeline

    def run(self, pipeline, name, status, kind="jobs", **more):
        job = {"id": next(self.ids), "name": name, "status": status, "kind": kind, "allow_failure": False}
        pipeline.jobs[name] = job | ({"failure_reason": "script_failure"} if status == "failed" else {}) | more

    def board_train(self, request):
        request.merge_when_pipeline_succeeds = True
        self.note(request, self.viewer, "started a merge train", system=True)
        self.start_pipeline(request, "train")

    def merge(self, request):
        """Merge by the project's method, and close the issues that its texts name."""
        git, branch = self.site.on_base, request.target_branch
        base, head = git("rev-parse", branch), self.follow(request).sha
        texts = f"{request.title}\n{request.description}\n{git('log', '--format=%B', f'{base}..{head}')}"
        if request.squash:
            start = git("merge-base", base, head)
            head = request.squash_commit_sha = git("commit-tree", f"{head}^{{tree}}", "-p", start, "-m", request.title)
        if self.settings["merge_method"] != "ff":
            tree = git("merge-tree", "--write-tree", base, head)
            head = request.merge_commit_sha = git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge branch")
        git("update-ref", f"refs/heads/{branch}", head, base)
        request.state = "merged"
        for issue in self.issues:
            if branch == "main" and issue["iid"] in closed_by(texts):
                issue["state"] = "closed"
