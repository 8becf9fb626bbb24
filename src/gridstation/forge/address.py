"""Which repository a remote's URL, or a person, names."""

import re
from contextlib import suppress
from dataclasses import replace

from gridstation.extension.forge import ForgeAddress
from gridstation.runtime.programs import ProgramError, run_program

GITHUB = "github.com"
_PATH = r"(?P<owner>\w[\w.-]*(?:/\w[\w.-]*)*)/(?P<name>(?!\.+/?$)[\w.-]+?)(?:\.git)?/?"
_HOST = r"(?:[^/@]+@)?(?P<host>\w[\w.-]*)"
_PORT = r"(?::(?P<port>\d{1,5}))?"
_FORMS = (
    rf"https?://{_HOST}{_PORT}/{_PATH}",
    rf"(?:ssh|git|git\+ssh)://{_HOST}(?::\d+)?/{_PATH}",
    rf"{_HOST}:/?{_PATH}",
)
_WITH_HOST = rf"(?P<host>\w[\w.-]*){_PORT}/{_PATH}"
# GitHub's other names, and the usual way to name an SSH alias for a second account.
_GITHUB_ALIAS = re.compile(r"(www\.|ssh\.)?github\.com([-_]\w+)?")
_NOT_SSH = re.compile(r"\s*(https?|git)://")
_HOST_NAME = re.compile(r"^hostname ([\w.-]*[a-z][\w.-]*)$", re.MULTILINE | re.IGNORECASE)
_SSH_SECONDS = 10


def from_url(url: str) -> ForgeAddress | None:
    """Return the repository that a remote's URL names. An SSH alias is resolved, as gh does."""
    address = _parse(url, _FORMS)
    if address is None or address.host == GITHUB or _NOT_SSH.match(url):
        return address
    return replace(address, host=_canonical_host(_ssh_host(address.host)))


def from_name(name: str, server: str = GITHUB) -> ForgeAddress | None:
    """Return the repository that a URL or HOST/OWNER/REPO names, or that OWNER/REPO names on the `server`."""
    on_the_server = _parse(f"{server}/{name.strip()}", (_WITH_HOST,))
    # Where groups are nested, a first word with no dot is a group.
    if server != GITHUB and "." not in name.partition("/")[0] and on_the_server:
        return on_the_server
    return _parse(name, (_WITH_HOST, *_FORMS)) or on_the_server


def _parse(text: str, forms: tuple[str, ...]) -> ForgeAddress | None:
    for form in forms:
        if found := re.fullmatch(form, text.strip(), re.ASCII):
            port = found.groupdict().get("port")
            named_port = int(port) if port not in (None, "80", "443") else None
            host = _canonical_host(found["host"])
            return ForgeAddress(host=host, port=named_port, owner=found["owner"], name=found["name"])
    return None


def _canonical_host(host: str) -> str:
    return GITHUB if _GITHUB_ALIAS.fullmatch(host.lower()) else host.lower()


def _ssh_host(alias: str) -> str:
    """Return the host name that ssh would connect to. A numeric address is ignored, since no API answers there."""
    with suppress(ProgramError):
        if found := _HOST_NAME.search(run_program(["ssh", "-G", alias], timeout=_SSH_SECONDS).text):
            return found[1]
    return alias
