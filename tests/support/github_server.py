"""A scripted GitHub on a Unix socket, for one repository, which follows a site's bare remote.

It answers an operation by its name, with only the fields that the query names.
"""

import json
import re
import socketserver
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs

from support.github_state import FORK, REPOSITORY, TOKEN, GitHub, Refusal
from support.scenes import approved
from support.site import ROUND_FILE

PULL_REQUESTS = {"app": {"delivery": "pr"}}
"""The options of a site that delivers by pull request."""
FORBIDDEN, NOT_ACCESSIBLE = object(), "Resource not accessible by personal access token"


def page(nodes, after=None):
    end = int(after or 0) + 100
    return {"nodes": nodes[end - 100 : end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}


def asked_for(value, words):
    if isinstance(value, dict):
        return {key: asked_for(inner, words) for key, inner in value.items() if key in words}
    return [asked_for(inner, words) for inner in value] if isinstance(value, list) else value


def refusals(value, path=()):
    """Puts null in place of each field that the token may not read, and gives an error for each."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if inner is FORBIDDEN:
            value[key] = None
            yield {"type": "FORBIDDEN", "path": [*path, key], "message": NOT_ACCESSIBLE}
        elif isinstance(inner, dict | list):
            yield from refusals(inner, (*path, key))


def contexts(hub, commit, after=None):
    return page([FORBIDDEN if hub.hides and "checkSuite" in one else one for one in hub.checks[commit]], after)


def commit_view(hub, commit):
    rollup = None
    if commit in hub.checks:
        rollup = {"id": commit, "state": hub.checks_state(commit), "contexts": contexts(hub, commit)}
    rollup = FORBIDDEN if rollup and hub.hides == "rollup" else rollup
    return {"oid": commit, "committedDate": hub.started_at, "statusCheckRollup": rollup}


def view(hub, pull):
    merge_state, removal = hub.merge_state(pull), pull.removal
    removed = removal and {"reason": removal["reason"], "beforeCommit": commit_view(hub, removal["commit"])}
    return {
        "id": pull.id,
        "number": pull.number,
        "url": pull.url,
        "state": pull.state,
        "body": pull.body,
        "baseRefName": pull.base,
        "headRefOid": pull.head,
        "isCrossRepository": pull.from_fork,
        "headRepository": {"nameWithOwner": FORK if pull.from_fork else REPOSITORY},
        "mergeable": pull.mergeable,
        "updatedAt": pull.updated_at,
        "mergeCommit": pull.merged_as and {"oid": pull.merged_as},
        "comments": {"totalCount": len(pull.comments)},
        "reviews": {"totalCount": len(pull.reviews)},
        "commits": {"nodes": [{"commit": commit_view(hub, pull.head)}]},
        "mergeStateStatus": merge_state,
        "reviewDecision": pull.review_decision,
        "autoMergeRequest": pull.auto_merge and {"mergeMethod": pull.auto_merge},
        "isInMergeQueue": pull.queued,
        "isMergeQueueEnabled": hub.has_queue,
        "timelineItems": {"nodes": [removed or {}]},
    }


def graphql(hub, operation, variables):
    given, after = variables.get("input", {}), variables.get("after")
    pulls = {pull.id: pull for pull in hub.pulls}
    pull = pulls.get(variables.get("id") or given.get("pullRequestId") or given.get("subjectId", given.get("id")))
    repository = f"{variables['owner']}/{variables['name']}" if "owner" in variables else REPOSITORY
    if repository != REPOSITORY and not (hub.fork and repository == FORK):
        raise Refusal("Could not resolve to a Repository with that name.", "NOT_FOUND")
    if len(given.get("body", "")) > 65_536:
        raise Refusal("Body is too long (maximum is 65536 characters)")
    match operation:
        case "Repository":
            permission = "ADMIN" if repository == FORK else hub.access[hub.viewer].upper()
            return {"viewer": {"login": hub.viewer}, "repository": {"id": "R_1", "viewerPermission": permission}}
        case "RecentChecks":
            base = {"target": commit_view(hub, hub.tip("main"))}
            recent = {"nodes": [view(hub, one) for one in hub.pulls[-5:]]}
            return {"repository": {"defaultBranchRef": base, "pullRequests": recent}}
        case "Find":
            nodes = [view(hub, one) for one in reversed(hub.pulls) if one.branch == variables["branch"]]
            return {"repository": {"pullRequests": {"nodes": nodes}}}
        case "Poll":
            assert len(variables["ids"]) <= 100
            return {"nodes": [view(hub, pulls[one]) if one in pulls else None for one in variables["ids"]]}
        case "Issues":
            wanted = {label.lower() for label in variables["labels"] or ()}
            labelled = [
                one
                for one in hub.issues
                if not wanted or wanted & {label["name"].lower() for label in one["labels"]["nodes"]}
            ]
            return {"node": {"page": page([one for one in labelled if one["state"] == "OPEN"], after)}}
        case "Assignable":
            writers = [{"login": login} for login, access in hub.access.items() if access != "read"]
            return {"node": {"page": page([one for one in writers if variables["login"] in one["login"]], after)}}
        case "Checks":
            return {"node": {"page": contexts(hub, variables["id"], after)}}
        case "Comments" | "Reviews" | "Threads":
            return {"node": {"page": page(getattr(pull, operation.lower()), after)}}
        case "Merging":
            return {"node": view(hub, pull)}
        case "CreatePullRequest":
            opened = hub.open(given["headRefName"], given["baseRefName"], given["title"], given["body"], given["draft"])
            return {"done": {"pullRequest": view(hub, opened)}}
        case "UpdatePullRequest":
            pull.title, pull.body = given.get("title", pull.title), given["body"]
            pull.base = given.get("baseRefName", pull.base)
        case "AddComment":
            hub.comment(pull, hub.viewer, given["body"])
        case "EnablePullRequestAutoMerge":
            if hub.merge_state(pull) == "CLEAN" and not hub.has_queue:
                raise Refusal("Pull request Pull request is in clean status")
            pull.auto_merge = given["mergeMethod"]
        case "MergePullRequest" | "EnqueuePullRequest":
            # No rule stops an administrator.
            if given["expectedHeadOid"] != hub.follow(pull):
                raise Refusal("Head branch was modified. Review and try the merge again.")
            hub.merge(pull, given["mergeMethod"].lower()) if operation == "MergePullRequest" else hub.enqueue(pull)
        case "DisablePullRequestAutoMerge":
            if not pull.auto_merge:
                raise Refusal("Can't disable auto-merge for this pull request.")
            pull.auto_merge = None
        case "DequeuePullRequest":
            hub.dequeue(pull)
    return {"done": {"clientMutationId": None}}


def workflow_runs(hub, commit):
    """As the Actions API lists them, with one job in each."""
    for check in (one for one in hub.checks.get(commit, []) if "checkSuite" in one):
        run, conclusion = check["checkSuite"]["workflowRun"], check["conclusion"] and check["conclusion"].lower()
        same = {"id": check["databaseId"], "conclusion": conclusion}
        job = same | {"node_id": check["id"], "name": check["name"], "html_url": None}
        yield same | {"name": "CI", "workflow_id": run["workflow"]["id"], "event": run["event"], "jobs": [job]}


def rest(hub, path, body):
    path, _, query = path.partition("?")
    match path.removeprefix(f"/repos/{REPOSITORY}/").split("/"):
        case ["actions", *_] if hub.hides == "actions":
            return 403, {"message": NOT_ACCESSIBLE}
        case ["actions", "runs"]:
            return 200, {"workflow_runs": list(workflow_runs(hub, parse_qs(query)["head_sha"][0]))[::-1]}
        case ["actions", "runs", run, "jobs"]:
            runs = (one for commit in hub.checks for one in workflow_runs(hub, commit))
            return 200, {"jobs": next(one["jobs"] for one in runs if one["id"] == int(run))}
        case ["collaborators", _, "permission"] if hub.access[hub.viewer] == "read":
            return 403, {"message": "Must have push access to view collaborator permission."}
        case ["collaborators", login, "permission"] if login in hub.access:
            return 200, {"permission": hub.access[login]}
        case ["issues", number, "labels"]:
            next(one for one in hub.pulls if one.number == int(number)).labels += body["labels"]
            return 200, []
        case ["actions", "jobs", job, "logs"] if int(job) in hub.logs:
            return 200, hub.logs[int(job)]
    return 404, {"message": "Not Found"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub = self.server.hub
        body = json.loads(b"".join(self.pieces()) or "{}")
        words = re.findall(r"\w+", body.get("query", ""))
        operation = words[1] if words else self.path.partition("?")[0].rpartition("/")[2]
        with hub.lock:
            hub.requests.append((operation, body))
            fault = hub.faults.get(operation) or hub.faults.get("*")
            if self.headers["authorization"] != f"token {TOKEN}":
                return self.reply(401, {"message": "Bad credentials"})
            if fault and fault != "lost answer":
                return self.reply(*fault)
            try:
                data = graphql(hub, operation, body["variables"]) if words else None
                answer = (200, {"data": asked_for(data, set(words))}) if words else rest(hub, self.path, body)
                errors = list(refusals(answer[1]["data"])) if words else []
                if operation == "Poll" and None in data["nodes"]:
                    errors.append({"type": "NOT_FOUND", "message": "Could not resolve to a node."})
                if errors:
                    answer[1]["errors"] = errors
            except Refusal as refusal:
                answer = 200, {"data": None, "errors": [{"type": refusal.kind, "message": refusal.message}]}
        return None if fault else self.reply(*answer)

    do_GET = do_POST

    def pieces(self):
        """gh sends what it reads from its input in chunks."""
        yield self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers["transfer-encoding"] and (piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]):
            yield piece

    def reply(self, status, value, headers=()):
        data = value.encode() if isinstance(value, str) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if isinstance(value, str) else "application/json; charset=utf-8")
        for name, text in {"Content-Length": len(data), **dict(headers)}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def rate_limited(seconds):
    """As GraphQL tells of a spent hour: with status 200."""
    headers = {"X-Ratelimit-Remaining": 0, "X-Ratelimit-Reset": int(time.time() + seconds)}
    return 200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded for user ID 1."}]}, headers


def in_review(site, hub, script=ROUND_FILE):
    site.role("build", script)
    approved(site, "app-1")
    site.drain()
    return hub.pull_of("app-1")


def files_at(site, commit):
    names = site.on_base("ls-tree", "--name-only", commit).split()
    return {name: site.on_base("show", f"{commit}:{name}") for name in names if name not in ("README.md", "grid.toml")}


def lift_holds(site):
    """In place of waiting for a pause to pass."""
    with closing(sqlite3.connect(next((site.repo / ".git").rglob("ledger.db")))) as ledger, ledger:
        ledger.execute("DELETE FROM holds")


@contextmanager
def github(site, gh=None):
    """Puts the site's remote on a scripted GitHub. `gh` is the real program, from the `tool` fixture."""
    # A socket's path has to be short.
    with (
        tempfile.TemporaryDirectory(prefix="gh-", dir="/tmp") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/socket", Handler) as server,
    ):
        server.hub = GitHub(site)
        _connect(site, server.server_address, gh)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.hub
        finally:
            server.shutdown()


def _connect(site, socket, gh):
    url, config, program = f"https://github.com/{REPOSITORY}.git", site.root / "user/.config/gh", site.root / "bin/gh"
    site.git("config", f"url.{site.origin}.insteadOf", url)
    site.git("remote", "set-url", "origin", url)
    config.mkdir(parents=True)
    (config / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
    program.parent.mkdir(exist_ok=True)
    if gh:
        program.symlink_to(gh)
    else:
        program.write_text(
            f'#!/bin/sh\nexec "{sys.executable}" -SI "{Path(__file__).with_name("scripted_gh.py")}" "$@"\n'
        )
        program.chmod(0o755)
    quiet = {"GH_TELEMETRY": "false", "GH_NO_UPDATE_NOTIFIER": "1"}
    site.env |= {"PATH": f"{program.parent}:{site.env['PATH']}", "GH_TOKEN": TOKEN, **quiet}
