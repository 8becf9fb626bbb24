"""A real Gitea on loopback, behind a proxy that can fail on purpose."""

import http.client
import json
import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

from support import github_server
from support.site import until

PEOPLE = ("owner", "wanda", "reed")
PASSWORD = "not-a-secret-1"
PAGE_SIZE = 3
SETTINGS = """
WORK_PATH = {folder}
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[api]
MAX_RESPONSE_ITEMS = {page_size}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Proxy(github_server.Handler):
    """Passes requests on. `fault` is an answer to give to API calls instead, or a path whose POST gets no answer."""

    def do_POST(self):
        gitea, body = self.server.gitea, b"".join(self.pieces())
        if isinstance(gitea.fault, tuple) and self.path.startswith("/api/v1/"):
            return self.reply(*gitea.fault)
        headers = {name: value for name, value in self.headers.items() if name.lower() != "transfer-encoding"}
        path = self.path
        if gitea.always_pages and "/timeline" in path and "page=" not in path:
            path += "&page=1" if "?" in path else "?page=1"
        status, headers, data = gitea.exchange(self.command, path, body, headers)
        if self.command == "POST" and self.path == gitea.fault:
            return None
        self.send_response(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "content-length", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
        return None

    do_GET = do_PATCH = do_DELETE = do_PUT = do_POST


class GiteaServer:
    def __init__(self, folder, port, url):
        self.folder, self.port, self.url = folder, port, url
        self.fault, self.tokens = None, {}
        self.always_pages = False
        """Whether a timeline comes in pages unasked, as it does from a later Gitea."""

    def exchange(self, method, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheaders(), answer.read()
        finally:
            connection.close()

    def attempt(self, method, path, body=None, who="root"):
        headers = {"Authorization": f"token {self.tokens[who]}", "Content-Type": "application/json"}
        status, _, data = self.exchange(method, f"/api/v1/{path}", body and json.dumps(body), headers)
        return status, json.loads(data or "null")

    def api(self, method, path, body=None, who="root"):
        status, answer = self.attempt(method, path, body, who)
        assert status < 300, (method, path, status, answer)
        return answer

    def is_up(self):
        with suppress(OSError):
            return self.attempt("GET", "version")[0] == 200


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def gitea_server(program):
    # Gitea refuses to run as root, and nobody else may read root's folders. So it gets a folder and a copy of its own.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with (
        tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp") as name,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        folder = Path(name)
        gitea = proxy.gitea = GiteaServer(folder, free_port(), f"http://127.0.0.1:{proxy.server_port}")
        values = {"folder": folder, "user": user.pw_name, "port": gitea.port, "url": gitea.url, "page_size": PAGE_SIZE}
        (folder / "app.ini").write_text(SETTINGS.format(**values))
        shutil.copy(program, folder / "gitea")
        for path in (folder, folder / "app.ini"):
            os.chown(path, user.pw_uid, user.pw_gid)
        command = [folder / "gitea", "--config", folder / "app.ini"]
        env = {"PATH": os.environ["PATH"], "HOME": name, "USER": user.pw_name}
        as_user = {"user": user.pw_uid, "group": user.pw_gid, "env": env, "cwd": folder}
        subprocess.run([*command, "migrate"], check=True, capture_output=True, **as_user)
        for login in ("root", *PEOPLE):
            options = [f"--username={login}", f"--email={login}@example.org", f"--password={PASSWORD}"]
            options += ["--access-token", "--must-change-password=false", f"--admin={login == 'root'}"]
            made = subprocess.check_output([*command, "admin", "user", "create", *options], text=True, **as_user)
            gitea.tokens[login] = re.search(r"\b[0-9a-f]{40}\b", made)[0]
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        with subprocess.Popen([*command, "web"], **as_user) as process:
            try:
                until(lambda: process.poll() is not None or gitea.is_up())
                gitea.api("POST", "orgs", {"username": "acme"})
                yield gitea
            finally:
                process.kill()
                proxy.shutdown()
