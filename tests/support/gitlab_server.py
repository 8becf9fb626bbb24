"""A scripted GitLab on loopback, which follows a site's bare remote.

Its routes, parameters, fields and status codes are those of GitLab's REST API v4. It takes no others.
"""

import json
import re
import threading
import traceback
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from support import github_server
from support.gitlab_state import ACCESS, NAMES, PROJECT, ROBOT, RUNNING, TOKEN, GitLab, Refusal

PAGE_SIZE = 3
ROUTES = []
_QUICK_ACTION = re.compile(r"^/[a-z_]+(?: .*)?$", re.MULTILINE)
_OWN_FIELDS = (
    *("iid", "source_project_id", "source_branch", "target_branch", "title", "description", "state", "sha", "squash"),
    *("merge_commit_sha", "squash_commit_sha", "merge_when_pipeline_succeeds", "updated_at", "labels"),
)


def route(method, path, *, paged=False):
    """The function takes the GitLab, then the path's parts, then as keywords the only parameters that are allowed."""

    def add(function):
        ROUTES.append((method, re.sub(r":\w+", "([^/]+)", path), paged, function))
        return function

    return add


def project_id(lab, name):
    found = [one for one in lab.repositories if name in (str(one), NAMES[one])]
    if not found:
        raise Refusal(404, "404 Project Not Found")
    return found[0]


def merge_request(lab, project, iid):
    if project_id(lab, project) != PROJECT or not 0 < int(iid) <= len(lab.merge_requests):
        raise Refusal(404, "404 Not found")
    return lab.follow(lab.merge_requests[int(iid) - 1])


def access(lab, project, who):
    return ACCESS[who] if project == PROJECT else 50 * (who == "reed")


def user(who):
    return {"id": list(ACCESS).index(who) + 1, "username": who, "state": "active"}


def without_commands(lab, text):
    lab.mistakes += [f"GitLab would run {command}" for command in _QUICK_ACTION.findall(text or "")]
    return text


def pipeline_view(lab, pipeline):
    fields = {name: getattr(pipeline, name) for name in ("id", "project_id", "sha", "ref", "status", "created_at")}
    return fields | {"web_url": f"{lab.url}/{NAMES[pipeline.project_id]}/-/pipelines/{pipeline.id}"}


def listed_view(lab, request):
    return {name: getattr(request, name) for name in _OWN_FIELDS} | {
        "web_url": f"{lab.url}/{NAMES[PROJECT]}/-/merge_requests/{request.iid}",
        "draft": request.title.startswith("Draft:"),
        "detailed_merge_status": lab.merge_status(request),
        "has_conflicts": request.has_conflicts,
        "user_notes_count": sum(not note["system"] for note in request.notes),
    }


def view(lab, request):
    pipeline = request.pipeline
    return listed_view(lab, request) | {
        "head_pipeline": pipeline and pipeline_view(lab, pipeline) | {"yaml_errors": pipeline.yaml_errors},
        "user": {"can_merge": ACCESS[lab.viewer] >= 40},
    }


def issue_view(issue):
    return {name: value for name, value in issue.items() if name != "links"}


@route("GET", "user")
def viewer(lab):
    return user(lab.viewer)


@route("GET", "users/:id")
def one_user(lab, number):
    who = list(ACCESS)[int(number) - 1]
    return user(who) | {"bot": who == ROBOT}


@route("GET", "projects/:id")
def one_project(lab, project):
    number = project_id(lab, project)
    where = {"id": number, "path_with_namespace": NAMES[number], "web_url": f"{lab.url}/{NAMES[number]}"}
    return where | lab.settings | {"can_create_merge_request_in": True, "builds_access_level": "enabled"}


@route("GET", "projects/:id/members/all", paged=True)
def members(lab, project, *, query=""):
    levels = {who: access(lab, project_id(lab, project), who) for who in sorted(ACCESS, reverse=True) if query in who}
    return [user(who) | {"access_level": level} for who, level in levels.items() if level]


@route("GET", "projects/:id/repository/branches/:branch")
def one_branch(lab, project, branch):
    if not (tip := lab.tip(project_id(lab, project), branch)):
        raise Refusal(404, "404 Branch Not Found")
    return {"name": branch, "commit": {"id": tip}}


@route("GET", "projects/:id/repository/commits/:sha")
def one_commit(lab, project, sha):
    parents = lab.site.git("rev-parse", f"{sha}^@", cwd=lab.repositories[project_id(lab, project)])
    return {"id": sha, "parent_ids": parents.split()}


@route("GET", "projects/:id/merge_requests", paged=True)
def merge_requests(lab, project, *, source_branch, state="all"):
    assert project_id(lab, project) == PROJECT and state in ("all", "opened", "closed", "locked", "merged")
    found = [one for one in reversed(lab.merge_requests) if one.source_branch == source_branch]
    return [listed_view(lab, lab.follow(one)) for one in found if state in ("all", one.state)]


@route("POST", "projects/:id/merge_requests")
def create(lab, project, *, source_branch, target_branch, title, description=None, target_project_id=None):
    source = project_id(lab, project)
    assert (target_project_id or source) == PROJECT
    if access(lab, source, lab.viewer) < 30:
        raise Refusal(403, "403 Forbidden")
    return view(lab, lab.open(source, source_branch, target_branch, title, without_commands(lab, description)))


@route("GET", "projects/:id/merge_requests/:iid")
def one_merge_request(lab, project, iid):
    request = merge_request(lab, project, iid)
    answer = view(lab, request)
    if request.stale_looks:
        request.stale_looks -= 1
    elif request.checking_looks:
        request.checking_looks -= 1
    return answer


@route("PUT", "projects/:id/merge_requests/:iid")
def update(lab, project, iid, *, add_labels="", **changes):
    request = merge_request(lab, project, iid)
    assert (changes or add_labels) and changes.keys() <= {"title", "description", "target_branch", "squash"}
    without_commands(lab, changes.get("description"))
    vars(request).update(changes)
    if add_labels and ACCESS[lab.viewer] >= 30:
        request.labels += add_labels.split(",")
    return view(lab, request)


def request_to_merge(lab, project, iid, sha, squash):
    request = merge_request(lab, project, iid)
    if ACCESS[lab.viewer] < 40:
        raise Refusal(401, "401 Unauthorized")
    if sha not in (None, request.sha):
        raise Refusal(409, f"SHA does not match HEAD of source branch: {request.sha}")
    request.squash |= squash
    return request, lab.merge_status(request) != "mergeable" or lab.pipeline_status(request) in RUNNING


@route("PUT", "projects/:id/merge_requests/:iid/merge")
def merge(lab, project, iid, *, sha=None, squash=False, auto_merge=False, merge_when_pipeline_succeeds=False):
    assert not lab.settings["merge_trains_enabled"], "This call may merge past the train."
    request, must_wait = request_to_merge(lab, project, iid, sha, squash)
    is_automatic = auto_merge or merge_when_pipeline_succeeds
    if must_wait and is_automatic and lab.merge_status(request) not in ("not_open", "need_rebase"):
        request.merge_when_pipeline_succeeds = True
    elif lab.merge_status(request) != "mergeable" or (is_automatic and lab.pipeline_status(request) == "failed"):
        raise Refusal(405, "405 Method Not Allowed")
    else:
        lab.merge(request)
    return view(lab, request)


@route("POST", "projects/:id/merge_trains/merge_requests/:iid")
def add_to_train(lab, project, iid, *, sha=None, squash=False, auto_merge=False, when_pipeline_succeeds=False):
    request, must_wait = request_to_merge(lab, project, iid, sha, squash)
    if must_wait != (auto_merge or when_pipeline_succeeds):
        raise Refusal(400, "Failed to merge")
    request.merge_when_pipeline_succeeds = True
    if not must_wait:
        lab.board_train(request)
    return []


@route("POST", "projects/:id/merge_requests/:iid/cancel_merge_when_pipeline_succeeds")
def cancel(lab, project, iid):
    request = merge_request(lab, project, iid)
    if not request.merge_when_pipeline_succeeds:
        return {"status": "error", "message": "Can't cancel the automatic merge", "http_status": 406}
    request.merge_when_pipeline_succeeds = False
    return {"status": "success"}


@route("GET", "projects/:id/merge_requests/:iid/notes", paged=True)
def notes(lab, project, iid, *, order_by="created_at", sort="desc"):
    assert order_by in ("created_at", "updated_at") and sort in ("asc", "desc")
    return sorted(merge_request(lab, project, iid).notes, key=lambda note: note[order_by], reverse=sort == "desc")


@route("POST", "projects/:id/merge_requests/:iid/notes")
def add_note(lab, project, iid, *, body):
    return lab.note(merge_request(lab, project, iid), lab.viewer, without_commands(lab, body))


def pipelines_of(lab, project):
    if lab.hides_jobs:
        raise Refusal(403, "403 Forbidden")
    return [one for one in lab.pipelines.values() if one.project_id == project_id(lab, project)]


@route("GET", "projects/:id/pipelines/:pipeline_id/(jobs|bridges)", paged=True)
def jobs(lab, project, number, kind, *, scope):
    [pipeline] = [one for one in pipelines_of(lab, project) if one.id == int(number)]
    found = []
    for job in (job for job in pipeline.jobs.values() if (job["kind"], job["status"]) == (kind, scope)):
        shown = {name: job[name] for name in ("id", "name", "status", "allow_failure", "failure_reason")}
        if kind == "bridges":
            shown["downstream_pipeline"] = job.get("child") and pipeline_view(lab, job["child"])
        found.append(shown | {"web_url": f"{lab.url}/{NAMES[pipeline.project_id]}/-/jobs/{job['id']}"})
    return found


@route("GET", "projects/:id/repository/commits/:sha/statuses", paged=True)
def statuses(lab, project, sha, *, pipeline_id):
    fields = ("id", "name", "status", "allow_failure", "description", "target_url")
    pipelines = [one for one in pipelines_of(lab, project) if (one.sha, one.id) == (sha, int(pipeline_id))]
    return [{name: job.get(name) for name in fields} for one in pipelines for job in one.jobs.values()]


@route("GET", "projects/:id/jobs/:job_id/trace")
def trace(lab, project, number):
    for job in (job for one in pipelines_of(lab, project) for job in one.jobs.values()):
        if (job["id"], job["kind"]) == (int(number), "jobs"):
            return job.get("log", "")
    raise Refusal(404, "404 Not found")


@route("GET", "projects/:id/issues", paged=True)
def issues(lab, project, *, state, labels="", confidential=None, sort="desc"):
    assert project_id(lab, project) == PROJECT and confidential in (None, "true", "false")
    wanted = set(filter(None, labels.split(",")))
    found = [one for one in lab.issues if one["state"] == state and wanted <= set(one["labels"])]
    found = [issue_view(one) for one in found if confidential in (None, json.dumps(one["confidential"]))]
    return found if sort == "asc" else found[::-1]


@route("GET", "projects/:id/issues/:iid/links")
def links(lab, project, iid):
    linked = lab.issues[int(iid) - 1]["links"].items()
    return [issue_view(lab.issues[number - 1]) | {"link_type": kind} for number, kind in linked]


def answer(lab, method, path, given):
    for its_method, pattern, paged, function in ROUTES:
        if its_method == method and (found := re.fullmatch(pattern, path)):
            page, size = (int(given.pop("page", 1)), int(given.pop("per_page", 20))) if paged else (0, 0)
            value = function(lab, *map(unquote, found.groups()), **given)
            if not paged:
                return 201 if method == "POST" else 200, value
            size = min(size, PAGE_SIZE)
            # What the login may not read is taken out of a page after it is cut.
            shown = [item for item in value[(page - 1) * size : page * size] if not item.get("unreadable")]
            return 200, shown, {"X-Page": page, "X-Next-Page": page + 1 if page * size < len(value) else ""}
    raise LookupError("no such route")


class Handler(github_server.Handler):
    def do_POST(self):
        lab, body = self.server.lab, b"".join(self.pieces())
        path, _, query = self.path.removeprefix(f"{self.server.folder}/api/v4/").partition("?")
        with lab.lock:
            lab.requests.append((self.command, path, self.headers["private-token"]))
            if isinstance(lab.fault, tuple):
                return self.reply(*lab.fault)
            if self.headers["private-token"] != TOKEN:
                return self.reply(401, {"message": "401 Unauthorized"})
            try:
                assert not body or self.headers.get_content_type() == "application/json"
                reply = answer(lab, self.command, path, dict(parse_qsl(query)) | json.loads(body or "{}"))
            except Refusal as refusal:
                reply = refusal.status, {"message": refusal.message}
            except Exception:
                lab.mistakes.append(f"{self.command} {self.path}\n{traceback.format_exc()}")
                reply = 400, {"error": "The scripted GitLab does not take this request."}
        is_lost = lab.fault and self.command == "POST" and path.endswith("/merge_requests")
        return None if is_lost else self.reply(*reply)

    do_GET = do_PUT = do_DELETE = do_POST


@contextmanager
def gitlab_server(site, folder=""):
    """Yield a GitLab that is served from `folder`, such as "/apps/gitlab"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.lab, server.folder = GitLab(site, f"http://127.0.0.1:{server.server_port}{folder}"), folder
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.lab
        finally:
            server.shutdown()
    assert not server.lab.mistakes, "\n".join(server.lab.mistakes)
