"""One repository on the real Gitea, as the host that `forge_contract` asks for."""

import json
import sqlite3
import subprocess
import uuid
from contextlib import closing

from support.forge_contract import Pull
from support.gitea_server import PAGE_SIZE
from support.site import until


class GiteaHost:
    forge, page_size = "gitea", PAGE_SIZE

    def __init__(self, site, gitea, tea):
        self.site, self.gitea, self.tea, self.name = site, gitea, tea, f"demo-{uuid.uuid4().hex[:8]}"
        self.path = f"repos/acme/{self.name}"
        gitea.fault = None
        gitea.api("POST", "orgs/acme/repos", {"name": self.name, "private": True, "default_branch": "main"})
        for who, permission in {"owner": "admin", "wanda": "write", "reed": "read"}.items():
            self.api("PUT", f"collaborators/{who}", {"permission": permission})
        labels = (self.api("POST", "labels", {"name": name, "color": "#ffffff"}) for name in ("agent", "bug"))
        self._label_ids = {label["name"]: label["id"] for label in labels}
        site.origin = gitea.folder / f"data/gitea-repositories/acme/{self.name}.git"
        site.git("config", "--global", "safe.directory", str(site.origin))
        site.git("config", "--global", "credential.helper", "store")
        site.git("remote", "set-url", "origin", f"{gitea.url}/acme/{self.name}.git")
        site.configure(app={"delivery": "pr", "pr": {"forge": "gitea"}})
        self.log_in("owner")
        site.git("push", "-q", "origin", "main")
        until(lambda: not gitea.api("GET", self.path)["empty"])

    def api(self, method, path, body=None, who="root"):
        return self.gitea.api(method, f"{self.path}/{path}", body, who)

    def log_in(self, who):
        self.log_out()
        self.token = self.gitea.tokens[who]
        (self.site.root / "user/.git-credentials").write_text(
            self.gitea.url.replace("//", f"//{who}:{self.token}@") + "\n"
        )
        command = [self.tea, "login", "add", "--name", "ours", "--url", self.gitea.url, "--token", self.token]
        subprocess.run(command, env=self.site.env, cwd=self.site.root, check=True, capture_output=True)

    def log_out(self):
        (self.site.root / "user/.config/tea/config.yml").unlink(missing_ok=True)

    def pulls(self):
        return [
            Pull(
                one["head"]["label"],
                one["base"]["label"],
                "merged" if one["merged"] else one["state"],
                one["title"],
                one["body"],
            )
            for one in self._pulls()
        ]

    def pull(self, branch):
        """Return the branch's last pull request, once Gitea has caught up with the last push to it."""

        def caught_up():
            pull = [one for one in self._pulls() if one["head"]["label"] == branch][-1]
            if pull["state"] != "open":
                return pull
            source = pull["head"]["repo"]["full_name"]
            tip = (self.gitea.folder / f"data/gitea-repositories/{source}.git/refs/heads/{branch}").read_text()
            return pull if pull["head"]["sha"] == tip.strip() else None

        return until(caught_up)

    def labels(self, branch):
        return [label["name"] for label in self.pull(branch)["labels"]]

    def issue(self, title, body, labels, blocked_by=()):
        fields = {"title": title, "body": body, "labels": [self._label_ids[name] for name in labels]}
        issue = self.api("POST", "issues", fields)
        for url in blocked_by:
            blocker = {"owner": "acme", "repo": self.name, "index": int(url.rpartition("/")[2])}
            self.api("POST", f"issues/{issue['number']}/dependencies", blocker)
        return issue["html_url"]

    def is_open(self, url):
        return self.api("GET", f"issues/{url.rpartition('/')[2]}")["state"] == "open"

    def require_check(self, name, **more):
        rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": [name]}
        self.api("POST", "branch_protections", rule | more)

    def status(self, branch, name, state, description):
        said = {"context": name, "state": state, "description": description}
        self.api("POST", f"statuses/{self.pull(branch)['head']['sha']}", said)

    def comment(self, branch, who, text):
        self.api("POST", f"issues/{self.pull(branch)['number']}/comments", {"body": text}, who)

    def comment_on_line(self, branch, who, path, text):
        self._review(branch, who, event="COMMENT", comments=[{"path": path, "body": text, "new_position": 1}])

    def resolve_conversation(self, text):
        """Only Gitea's web pages can do that."""
        with closing(sqlite3.connect(self.gitea.folder / "data/gitea.db", timeout=20)) as database, database:
            database.execute("UPDATE comment SET resolve_doer_id = poster_id WHERE content = ?", [text])

    def request_changes(self, branch, who, text):
        self._review(branch, who, event="REQUEST_CHANGES", body=text)

    def approve(self, branch, who):
        self._review(branch, who, event="APPROVED")

    def merge(self, branch):
        """Squash it and delete its branch, as the button does."""
        path = f"{self.path}/pulls/{self.pull(branch)['number']}/merge"

        def answered():
            status, answer = self.gitea.attempt("POST", path, {"Do": "squash", "delete_branch_after_merge": True})
            assert status == 200 or "try again later" in answer["message"], answer
            return status == 200

        until(answered)

    def is_known_to_be_behind(self, branch):
        """Gitea works that out a moment after the base moves, and its API does not show it."""
        with closing(sqlite3.connect(f"file:{self.gitea.folder}/data/gitea.db?mode=ro", uri=True)) as database:
            query = "SELECT commits_behind FROM pull_request WHERE id = ?"
            return database.execute(query, [self.pull(branch)["id"]]).fetchone()[0]

    def close(self, branch):
        self.api("PATCH", f"pulls/{self.pull(branch)['number']}", {"state": "closed"})

    def fail_with(self, fault):
        self.gitea.fault = fault

    def lose_the_answer_to_opening(self):
        self.gitea.fault = f"/api/v1/{self.path}/pulls"

    def become_an_outsider_with_a_fork(self):
        self.log_in("reed")
        return self.api("POST", "forks", {"name": self.name}, "reed")["clone_url"]

    def run_action(self, lines, result):
        """Do what a runner of Gitea Actions does with the next job: take it, send its log, and end it."""

        def call(name, body, login=()):
            path, headers = f"/api/actions/runner.v1.RunnerService/{name}", {"Content-Type": "application/json"}
            status, _, data = self.gitea.exchange("POST", path, json.dumps(body), headers | dict(login))
            assert status == 200, data
            return json.loads(data)

        token = self.api("POST", "actions/runners/registration-token")["token"]
        runner = call("Register", {"name": "test", "token": token, "labels": ["linux"]})["runner"]
        login = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = until(lambda: call("FetchTask", {}, login).get("task"))["id"]
        rows = [{"time": "2026-01-01T00:00:00Z", "content": line} for line in lines]
        call("UpdateLog", {"taskId": task, "index": 0, "rows": rows, "noMore": True}, login)
        call("UpdateTask", {"state": {"id": task, "result": result, "stoppedAt": "2036-01-01T00:00:00Z"}}, login)

    def _review(self, branch, who, **fields):
        self.api("POST", f"pulls/{self.pull(branch)['number']}/reviews", fields, who)

    def _pulls(self):
        pulls = []
        while page := self.api("GET", f"pulls?state=all&limit={PAGE_SIZE}&page={len(pulls) // PAGE_SIZE + 1}"):
            pulls += page
            if len(page) < PAGE_SIZE:
                break
        return sorted(pulls, key=lambda one: one["number"])
