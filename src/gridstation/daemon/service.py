"""Has the system keep a station up: a systemd user unit on Linux, and a launchd agent on macOS."""

import hashlib
import os
import plistlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.home import Home
from gridstation.daemon.background import StartCommand
from gridstation.runtime.programs import find_program, run_program

# What decides where programs, settings and state are found. No variable that may hold a secret is among them.
_KEPT_VARIABLES = (
    *("PATH", "LANG", "LC_ALL", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GH_CONFIG_DIR", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME", "SSL_CERT_FILE"),
)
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


def definition(home: Home, start: StartCommand, platform: str = sys.platform) -> ServiceFile:
    """Return the file that describes this home's station, with the present PATH. Nothing is written."""
    name = f"gridstation-{re.sub(r'[^A-Za-z0-9]+', '-', home.path.name).strip('-')[:40]}"
    name += "-" + hashlib.sha256(os.fsencode(home.path)).hexdigest()[:8]
    command = [sys.executable, *start.arguments]
    variables = {key: os.environ[key] for key in _KEPT_VARIABLES if os.environ.get(key)}
    if not all(text.isprintable() for text in (str(start.folder), *command, *variables.values())):
        raise GridError("The home's path or a variable such as PATH holds a control character.", "Take it out.")
    if platform == "darwin":
        path = Path.home() / "Library/LaunchAgents" / f"{name}.plist"
        return ServiceFile(name, str(path), _launch_agent(home, name, command, start.folder, variables))
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    text = _UNIT.format(
        description=_literal(f"gridstation in {home.path}"),
        command=" ".join(_quoted(word).replace("$", "$$") for word in command),
        folder=_literal(str(start.folder)),
        environment="\n".join(f"Environment={_quoted(f'{key}={value}')}" for key, value in variables.items()),
        secrets=_literal(str(secrets_file(home))),
    )
    return ServiceFile(f"{name}.service", str(folder / f"{name}.service"), text)


def secrets_file(home: Home) -> Path:
    """Return the file from which a systemd unit takes more variables, such as API keys."""
    return home.control / "service.env"


def install(service: ServiceFile) -> list[str]:
    """Write the file and start the service. Return warnings. If it cannot be started, the file is as it was."""
    path = Path(service.path)
    earlier = path.read_bytes() if path.exists() else None
    write_whole(path, service.text.encode())
    try:
        if path.suffix == ".plist":
            _run(["launchctl", "bootout", f"gui/{os.getuid()}/{service.name}"], may_fail=True)
            _run(["launchctl", "bootstrap", f"gui/{os.getuid()}", service.path])
            return ["macOS runs it only while you are logged in, since agents need your keychain."]
        for verb in (["daemon-reload"], ["enable", service.name], ["restart", service.name]):
            _run(["systemctl", "--user", *verb])
    except GridError:
        if earlier is None:
            path.unlink()
        else:
            write_whole(path, earlier)
        raise
    if _run(["loginctl", "enable-linger"], may_fail=True):
        return []
    return ['It will stop when you log out. Have an administrator run: loginctl enable-linger "$USER"']


def uninstall(service: ServiceFile) -> bool:
    """Stop the service and delete its file. Return whether there was one."""
    path = Path(service.path)
    if not path.exists():
        return False
    if path.suffix == ".plist":
        _run(["launchctl", "bootout", f"gui/{os.getuid()}/{service.name}"], may_fail=True)
        path.unlink()
    else:
        _run(["systemctl", "--user", "disable", "--now", service.name])
        path.unlink()
        _run(["systemctl", "--user", "daemon-reload"])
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


def _run(command: Sequence[str], *, may_fail: bool = False) -> bool:
    done = run_program(command, cwd=Path.home(), timeout=_SECONDS) if find_program(command[0]) else None
    if may_fail or (done and done.code == 0):
        return bool(done and done.code == 0)
    problem = f"{' '.join(command)} failed: {done.complaint}." if done else f"{command[0]} is not installed."
    raise GridError(problem, "Without a service manager, start the station with: grid up --detach")


def _literal(text: str) -> str:
    return text.replace("%", "%%")


def _quoted(word: str) -> str:
    return '"' + _literal(word).replace("\\", "\\\\").replace('"', '\\"') + '"'
