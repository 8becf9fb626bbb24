"""Runs tea, the client of Gitea and Forgejo. Its `api` command came with version 0.12."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from gridstation.base.crashpoints import effect
from gridstation.extension.forge import ForgeAddress, ForgeUnavailable
from gridstation.forge.client import ForgeClient, Json
from gridstation.runtime.programs import Completed


class Login(Struct, frozen=True):
    name: str
    url: str
    ssh_host: str = ""
    default: str = "false"


class Tea(ForgeClient):
    program = "tea"
    page_size: ClassVar = {"limit": 50}
    # With these two, tea would ignore the login that it is told to use.
    variables = dict.fromkeys(("GITEA_TOKEN", "GITEA_INSTANCE_URL"))

    def __init__(self, address: ForgeAddress) -> None:
        super().__init__(address.server)
        self._address = address
        self._login: Login | None = None

    @property
    def login_command(self) -> str:
        return f"tea login add --url https://{self.host}"

    def login(self) -> Login:
        """Return tea's login for the server. It knows the address of the API, which an SSH remote does not tell."""
        if self._login is None:
            listing = self._run(["login", "list", "--output", "json"])
            try:
                logins = msgspec.json.decode(listing.stdout, type=list[Login])
            except msgspec.DecodeError:
                raise self.logged_out(f"tea could not list its logins: {listing.complaint}.") from None
            fitting = [login for login in logins if self._is_for_the_server(login)]
            if not fitting:
                raise self.logged_out()
            self._login = max(fitting, key=lambda login: login.default == "true")
        return self._login

    def add_labels(self, repository: str, number: int, labels: Sequence[str]) -> None:
        """Add those labels that exist. `tea api` cannot send a list, so this uses the command for people."""
        where = ["--login", self.login().name, "--repo", repository]
        with TemporaryDirectory() as folder, effect("tea add labels"):
            self._run(["issues", "edit", *where, "--add-labels", ",".join(labels), str(number)], cwd=Path(folder))

    def logged_out(self, problem: str = "") -> ForgeUnavailable:
        self._login = None  # The next one may have another name.
        return super().logged_out(problem)

    def _is_for_the_server(self, login: Login) -> bool:
        url = urlsplit(login.url)
        if self._address.port:
            return (url.hostname, url.port) == (self._address.host, self._address.port)
        return self._address.host in (url.hostname, login.ssh_host.partition(":")[0].lower())

    def _exchange(self, method: str, path: str, body: Json | None) -> Completed:
        arguments = ["api", "--login", self.login().name, "--include", "--method", method]
        # In an empty folder, tea reads no repository's remotes.
        with TemporaryDirectory() as folder:
            for name, value in (body or {}).items():
                if isinstance(value, str):
                    # As an argument, text would be cut at its first comma. tea drops a file's last line break.
                    Path(folder, name).write_text(f"{value}\n", encoding="utf-8")
                    arguments += ["--Field", f"{name}=@{name}"]
                else:
                    arguments += ["--Field", f"{name}={msgspec.json.encode(value).decode()}"]
            done = self._run([*arguments, path], cwd=Path(folder))
        if b"does not exist" in done.stderr and done.code:
            raise self.logged_out()
        if done.code and (b"No help topic" in done.stderr or b"flag provided but not defined" in done.stderr):
            raise ForgeUnavailable("This tea has no api command.", "Install tea 0.12 or newer.", needs_person=True)
        # The status line and the headers come on stderr, and so does any notice before them.
        _, status_mark, head = done.stderr.partition(b"HTTP/")
        return done if done.code else done._replace(stdout=(status_mark + head).rstrip() + b"\n\n" + done.stdout)
