"""Has the system keep a station up: a systemd user unit on Linux, and a launchd agent on macOS."""

import hashlib
import os
import plistlib
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.home import Home
from gridstation.daemon.background import StartCommand
from gridstation.engine.lock import Holder, running_station
from gridstation.runtime.programs import find_program, run_program

# What decides where programs, settings and state are found. No variable that may hold a secret is among them.
_KEPT_VARIABLES = (
    *("PATH", "LANG", "LC_ALL", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GH_CONFIG_DIR", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME", "SSL_CERT_FILE"),
    *("LANGUAGE", "LC_CTYPE", "TZ", "GIT_CONFIG_GLOBAL", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "PIP_CERT", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "ASDF_DATA_DIR", "GEM_HOME"),
    *("GOPATH", "GOROOT", "GOCACHE", "GOMODCACHE", "GRADLE_USER_HOME", "UV_CACHE_DIR", "COREPACK_HOME"),
    *("SDKROOT", "DEVELOPER_DIR", "PYTHONPATH", "GLAB_CONFIG_DIR"),
)
# The service manager sets these itself, or they describe only this terminal.
_NOT_MISSED = re.compile(r"HOME|USER|LOGNAME|SHELL|TMPDIR|CI|LC_\w+")
START_SECONDS = 20
_SECONDS = 120
_UNIT = """\
[Unit]
Description={description}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
WorkingDirectory={folder}
{environment}
EnvironmentFile=-{secrets}
# grid down is a clean exit, and leaves it down until the next login or boot.
Restart=on-failure
RestartSec=30
# Agents outlive a station that crashes, and the next one adopts them.
KillMode=process
TimeoutStopSec=90

[Install]
WantedBy=default.target
"""


class ServiceFile(Struct, frozen=True):
    name: str
    path: str
    text: str


def location(home: Home, platform: str = sys.platform) -> ServiceFile:
    """Return the name and the path of this home's service, without its text."""
    name = f"gridstation-{re.sub(r'[^A-Za-z0-9]+', '-', home.path.name).strip('-')[:40]}"
    name += "-" + hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]
    if platform == "darwin":
        return ServiceFile(name, str(Path.home() / "Library/LaunchAgents" / f"{name}.plist"), "")
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    return ServiceFile(f"{name}.service", str(folder / f"{name}.service"), "")


def definition(home: Home, start: StartCommand, platform: str = sys.platform) -> ServiceFile:
    """Return the file that describes this home's station, with the present PATH. Nothing is written."""
    place = location(home, platform)
    command = [sys.executable, *start.arguments]
    variables = {key: os.environ[key] for key in _KEPT_VARIABLES if os.environ.get(key)}
    if not all(text.isprintable() for text in (str(start.folder), *command, *variables.values())):
        raise GridError("The home's path or a variable such as PATH holds a control character.", "Take it out.")
    if platform == "darwin":
        return replace(place, text=_launch_agent(home, place.name, command, start.folder, variables))
    if re.search(r"""[$"'\\]""", sys.executable):  # systemd takes these in an argument, but not in a program's path.
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
    text = _UNIT.format(
        description=_literal(f"gridstation in {home.path}/"),
        command=" ".join(_quoted(word).replace("$", "$$") for word in command),
        # Without the slash, a name that ends in a space would lose it, and one that ends in a backslash join two lines.
        folder=_literal(f"{start.folder}/"),
        environment="\n".join(f"Environment={_quoted(f'{key}={value}')}" for key, value in variables.items()),
        # systemd reads this path as a glob.
        secrets=_literal(re.sub(r"([][*?\\])", r"\\\1", str(secrets_file(home)))),
    )
    return replace(place, text=text)


def left_out(home: Home, wanted: Iterable[str]) -> list[str]:
    """Return those of the variables that the service will lack. Any may hold a secret, so none is written for it."""
    given: list[str] = []
    with suppress(OSError):
        given = re.findall(r"(?m)^\s*(\w+)\s*=", secrets_file(home).read_text(errors="replace"))
    return sorted(name for name in {*wanted} - {*_KEPT_VARIABLES, *given} if not _NOT_MISSED.fullmatch(name))


def secrets_file(home: Home) -> Path:
    """Return the file from which a systemd unit takes more variables, such as API keys."""
    return home.control / "service.env"


def install(service: ServiceFile) -> list[str]:
    """Write the file and start the service. Return warnings. If it cannot be started, the file is as it was."""
    path = Path(service.path)
    is_systemd = path.suffix != ".plist"
    earlier = path.read_bytes() if path.exists() else None
    write_whole(path, service.text.encode())
    try:
        if not is_systemd:
            _succeeds("launchctl", "bootout", f"gui/{os.getuid()}/{service.name}")
            _run("launchctl", "bootstrap", f"gui/{os.getuid()}", service.path)
            return ["macOS runs it only while you are logged in, since agents need your keychain."]
        for verb in (["daemon-reload"], ["enable", service.name], ["restart", service.name]):
            _run("systemctl", "--user", *verb)
    except GridError:
        if earlier is not None:
            write_whole(path, earlier)
        else:
            if is_systemd:
                _succeeds("systemctl", "--user", "disable", service.name)
            path.unlink()
        if is_systemd:
            _succeeds("systemctl", "--user", "daemon-reload")
        raise
    if _succeeds("loginctl", "enable-linger"):
        return []
    return ['It will stop when you log out. Have an administrator run: loginctl enable-linger "$USER"']


def await_station(home: Home, earlier: Holder | None) -> bool:
    """Return whether a station other than the `earlier` one serves soon. A manager reports success before that."""
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        holder = running_station(home)
        if holder and not (earlier and earlier.pid == holder.pid):
            return True
        time.sleep(0.05)
    return False


def uninstall(service: ServiceFile) -> bool:
    """Stop the service and delete its file. Return whether there was one."""
    path = Path(service.path)
    if not path.exists():
        return False
    if path.suffix == ".plist":
        _succeeds("launchctl", "bootout", f"gui/{os.getuid()}/{service.name}")
        path.unlink()
    else:
        _run("systemctl", "--user", "disable", "--now", service.name, remedy=f"Mend that, or delete {path}")
        path.unlink()
        _succeeds("systemctl", "--user", "daemon-reload")
    return True


def _launch_agent(home: Home, name: str, command: list[str], folder: Path, variables: dict[str, str]) -> str:
    log = str(home.control / "station.log")
    agent = {
        "Label": name,
        "ProgramArguments": command,
        "WorkingDirectory": str(folder),
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": 30,
        "AbandonProcessGroup": True,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    return plistlib.dumps(agent).decode()


def _run(*command: str, remedy: str = "Without a service manager, start the station with: grid up --detach") -> None:
    if not find_program(command[0]):
        raise GridError(f"{command[0]} is not installed.", remedy)
    done = run_program(command, cwd=Path.home(), timeout=_SECONDS)
    if done.code:
        raise GridError(f"{' '.join(command)} failed: {done.complaint}.", remedy)


def _succeeds(*command: str) -> bool:
    return bool(find_program(command[0])) and not run_program(command, cwd=Path.home(), timeout=_SECONDS).code


def _literal(text: str) -> str:
    return text.replace("%", "%%")


def _quoted(word: str) -> str:
    return '"' + _literal(word).replace("\\", "\\\\").replace('"', '\\"') + '"'
