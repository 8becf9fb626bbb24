"""The scripted GitLab, as the host that `forge_contract` asks for."""

from urllib.parse import urlsplit

from support.forge_contract import Pull
from support.gitlab_server import PAGE_SIZE
from support.gitlab_state import FORK, NAMES, PROJECT, TOKEN, now


class GitLabHost:
    forge, token, page_size = "gitlab", TOKEN, PAGE_SIZE

    def __init__(self, site, lab, glab):
        self.site, self.lab, self.server = site, lab, urlsplit(lab.url).netloc
        (site.root / "bin").mkdir(exist_ok=True)
        (site.root / "bin/glab").symlink_to(glab)
        site.env |= {"PATH": f"{site.root / 'bin'}:{site.env['PATH']}", "API_PROTOCOL": "http"}
        site.env |= {"GITLAB_HOST": self.server, "GITLAB_TOKEN": TOKEN}
        site.git("remote", "set-url", "origin", self._clone_url(PROJECT))
        site.configure(app={"delivery": "pr", "pr": {"forge": "gitlab"}})

    def write_settings(self, text):
        """Replace the login in the environment with glab's own settings."""
        file = self.site.root / "user/.config/glab-cli/config.yml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o600)
        for name in ("GITLAB_HOST", "GITLAB_TOKEN"):
            self.site.env.pop(name, None)

    def log_out(self):
        del self.site.env["GITLAB_TOKEN"]

    def pull(self, branch):
        [request] = [one for one in self.lab.merge_requests if one.source_branch == branch]
        return self.lab.follow(request)

    def pulls(self):
        return [
            Pull(one.source_branch, one.target_branch, one.state.replace("opened", "open"), one.title, one.description)
            for one in self.lab.merge_requests
        ]

    def labels(self, branch):
        return self.pull(branch).labels

    def issue(self, title, body, labels, **more):
        number = len(self.lab.issues) + 1
        where = {"iid": number, "web_url": f"{self.lab.url}/{NAMES[PROJECT]}/-/work_items/{number}", "state": "opened"}
        what = {"title": title, "description": body or None, "labels": labels, "confidential": False, "links": {}}
        self.lab.issues.append(where | what | {"created_at": now()} | more)
        return f"{self.lab.url}/{NAMES[PROJECT]}/-/issues/{number}"

    def is_open(self, url):
        return self.lab.issues[int(url.rpartition("/")[2]) - 1]["state"] == "opened"

    def require_check(self, name):
        self.lab.settings["only_allow_merge_if_pipeline_succeeds"] = True

    def status(self, branch, name, state, description):
        with self.lab.lock:
            request = self.pull(branch)
            pipeline = request.pipeline if self.lab.pipeline_status(request) else self.lab.start_pipeline(request)
            self.lab.run(pipeline, name, state.replace("failure", "failed"), "external", description=description)
            if request.merge_when_pipeline_succeeds and self.lab.merge_status(request) == "mergeable":
                self.lab.merge(request)

    def comment(self, branch, who, text, **more):
        return self.lab.note(self.pull(branch), who, text, **more)

    def comment_on_line(self, branch, who, path, text, **more):
        position = {"position_type": "text", "old_path": path, "new_path": path, "old_line": None, "new_line": 1}
        return self.comment(branch, who, text, **{"type": "DiffNote", "position": position, "resolved": False} | more)

    def request_changes(self, branch, who, text):
        if text:
            self.comment(branch, who, text)
        self.comment(branch, who, "requested changes", system=True)

    def approve(self, branch, who):
        self.comment(branch, who, "approved this merge request", system=True)

    def merge(self, branch, *, squash=True):
        with self.lab.lock:
            self.pull(branch).squash = squash
            self.lab.merge(self.pull(branch))

    def close(self, branch):
        self.pull(branch).state = "closed"

    def fail_with(self, fault):
        self.lab.fault = fault

    def lose_the_answer_to_opening(self):
        self.lab.fault = "lost answer"

    def become_an_outsider_with_a_fork(self):
        self.lab.viewer, self.lab.repositories[FORK] = "reed", self.site.root / "fork.git"
        self.site.git("clone", "-q", "--bare", "--template=", str(self.site.origin), str(self.lab.repositories[FORK]))
        return self._clone_url(FORK)

    def _clone_url(self, project):
        url = f"{self.lab.url}/{NAMES[project]}.git"
        self.site.git("config", f"url.{self.lab.repositories[project]}.insteadOf", url)
        return url
