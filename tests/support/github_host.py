"""The scripted GitHub, as the host that `forge_contract` asks for."""

from support.forge_contract import Pull
from support.github_state import FORK, TOKEN


class GitHubHost:
    forge, token, page_size = "github", TOKEN, 100

    def __init__(self, site, hub):
        self.site, self.hub = site, hub

    def pulls(self):
        return [Pull(one.branch, one.base, one.state.lower(), one.title, one.body) for one in self.hub.pulls]

    def labels(self, branch):
        return self._pull(branch).labels

    def issue(self, title, body, labels):
        return self.hub.issue(title, body, labels)["url"]

    def is_open(self, url):
        return any(one["url"] == url and one["state"] == "OPEN" for one in self.hub.issues)

    def require_check(self, name):
        self.hub.requires_checks = True

    def status(self, branch, name, state, description):
        self.hub.status(self._pull(branch), state.upper(), description, name)
        self.hub.merge_what_is_ready()

    def comment(self, branch, who, text):
        self.hub.comment(self._pull(branch), who, text)

    def comment_on_line(self, branch, who, path, text):
        self.hub.comment_on_line(self._pull(branch), who, text, path=path)

    def request_changes(self, branch, who, text):
        self.hub.review(self._pull(branch), who, "CHANGES_REQUESTED", text)

    def approve(self, branch, who):
        self.hub.review(self._pull(branch), who, "APPROVED")

    def merge(self, branch):
        self.hub.merge(self._pull(branch))

    def close(self, branch):
        self._pull(branch).state = "CLOSED"

    def fail_with(self, fault):
        self.hub.faults = {"*": fault}

    def lose_the_answer_to_opening(self):
        self.hub.faults = {"CreatePullRequest": "lost answer"}

    def log_out(self):
        del self.site.env["GH_TOKEN"]

    def become_an_outsider_with_a_fork(self):
        url = f"https://github.com/{FORK}.git"
        self.hub.viewer, self.hub.fork = "reed", self.site.root / "fork.git"
        self.site.git("clone", "-q", "--bare", "--template=", str(self.site.origin), str(self.hub.fork))
        self.site.git("config", f"url.{self.hub.fork}.insteadOf", url)
        return url

    def _pull(self, branch):
        [pull] = [one for one in self.hub.pulls if one.branch == branch]
        return pull
