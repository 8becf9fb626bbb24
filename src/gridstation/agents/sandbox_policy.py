"""What a job may inherit, write and see."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from string import Template

from gridstation.agents.harness import Harness
from gridstation.agents.job_path import is_available
from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.config import Config, ConfigError
from gridstation.runtime import sandbox
from gridstation.runtime.jobs import Confinement, Mount

INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ", "TMPDIR", "CI"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "GIT_CONFIG_GLOBAL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "JAVA_HOME", "SDKROOT", "DEVELOPER_DIR"),
    *("CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "GOFLAGS", "GEM_HOME", "ASDF_DATA_DIR"),
    # Where packages come from, and where they are cached.
    *("UV_INDEX", "UV_*_INDEX", "UV_*INDEX_URL", "UV_CACHE_DIR", "UV_HTTP_TIMEOUT", "UV_OFFLINE"),
    *("PIP_*INDEX_URL", "PIP_CERT", "NPM_CONFIG_REGISTRY", "npm_config_registry"),
    # Not COREPACK_*, which would take in a registry's user name, password and token.
    *("COREPACK_NPM_REGISTRY", "COREPACK_INTEGRITY_KEYS", "COREPACK_HOME", "COREPACK_ENABLE_*"),
    *("COREPACK_DEFAULT_TO_LATEST", "COREPACK_ENV_FILE"),
    *("GOPROXY", "GOPRIVATE", "GOCACHE", "GOMODCACHE", "GRADLE_USER_HOME"),
)
_GRADLE_CACHES = ("caches", "wrapper", "native", "daemon", "workers", "notifications", ".tmp")
FORGE_AND_TRACKER = (
    "GH_*TOKEN",
    "GITHUB_*TOKEN",
    "GITLAB_*TOKEN",
    "GITEA_*TOKEN",
    "OAUTH_TOKEN",
    "BEADS_*",
    "DOLT_*",
    "SSH_AUTH_SOCK",
)
CACHES = {
    "": ("~/.cache", "$XDG_CACHE_HOME", "$UV_CACHE_DIR", "~/.local/share/uv/python"),
    "npm": ("~/.npm",),
    "corepack": ("$COREPACK_HOME",),
    "pnpm": ("~/.local/share/pnpm/store", "~/.local/share/pnpm/.tools", "~/.local/state/pnpm"),
    "yarn": ("~/.yarn/berry",),
    "bun": ("~/.bun/install/cache",),
    "cargo": ("~/.cargo/registry", "~/.cargo/git", "$CARGO_HOME/registry", "$CARGO_HOME/git"),
    "go": ("~/go/pkg", "$GOCACHE", "$GOMODCACHE"),
    "java": (
        *("~/.m2/repository", "~/.m2/wrapper"),
        *(f"{home}/{name}" for home in ("~/.gradle", "$GRADLE_USER_HOME") for name in _GRADLE_CACHES),
    ),
}
"""Cache folders, by the program that fills them. Only what exists can be mounted, so an available one's are made."""
SECRETS = (
    *("~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "~/.config/git/credentials", "~/.cache/git/credential"),
    *("~/.git-credential-cache", "~/.config/gh", "$XDG_CONFIG_HOME/gh", "$GH_CONFIG_DIR", "~/.config/glab-cli"),
    *("$XDG_CONFIG_HOME/glab-cli", "$GLAB_CONFIG_DIR", "~/Library/Application Support/glab-cli"),
    *("~/.config/tea", "$XDG_CONFIG_HOME/tea", "~/.tea", "~/Library/Application Support/tea"),
    *("~/.config/hub", "~/.dolt", "~/.docker/config.json", "~/.kube", "~/.aws", "~/.config/gcloud", "~/.pypirc"),
    *("$SSH_AUTH_SOCK", "$XDG_RUNTIME_DIR", "/run/user", "/run/docker.sock", "/run/podman", "/run/dbus"),
)
BLANK_FILES = {".json": "{}\n", ".toml": "", ".md": "", ".env": "", ".gitignore": ""}


class SandboxPolicy:
    def __init__(self, config: Config, home: Home, harnesses: Mapping[str, Harness]) -> None:
        self._harnesses = harnesses
        self._config = config
        self._home = home
        self.plan_network = config.sandbox.plan_network
        self.also_inherited = config.station.inherit
        for name in config.station.inherit:
            if any(fnmatchcase(name, pattern) for pattern in FORGE_AND_TRACKER):
                problem = f"cannot hold {name}: no job gets a forge's or a tracker's credentials"
                raise ConfigError("station.inherit", problem, "Remove it.")

    @cached_property
    def missing(self) -> str | None:
        """Why jobs run unconfined, or None if they are confined."""
        return 'grid.toml says sandbox = "off"' if self._config.station.sandbox == "off" else sandbox.unavailable()

    def check(self) -> GridError | None:
        """Deal with a missing sandbox: raise under `required`, and return a warning under `auto`."""
        mode = self._config.station.sandbox
        if mode == "off" or not self.missing:
            return None
        remedy = 'Install bubblewrap, or accept the risk with sandbox = "off" under [station] in grid.toml.'
        if mode == "required":
            raise GridError(f"A sandbox is required, and {self.missing}.", remedy)
        return GridError(f"Agents and plans run with all of your access, because {self.missing}.", remedy)

    def inherited(self, harness: Harness | None) -> tuple[str, ...]:
        """Return the patterns for the variables that a job inherits. Those that start with "!" exclude."""
        allowed = (*INHERITED, *self._config.station.inherit, *(harness.credentials if harness else ()))
        return (*allowed, *(f"!{pattern}" for pattern in (*FORGE_AND_TRACKER, *self._config.station.notify_variables)))

    def confinement(
        self, mounts: list[Mount], work_folder: Path, harness: Harness | None, env: Mapping[str, str], *, network: bool
    ) -> Confinement:
        """Return the rules for every job, followed by the `mounts` that give it its repository and worktree."""
        own_state = self._paths(harness.state if harness else (), env)
        guarded = [
            path for folder in own_state for path in self._paths(harness.guarded if harness else (), env, folder)
        ]
        for path in (*own_state, *guarded):
            _create_blank(path)
        states = [name for other in self._harnesses.values() for name in other.state]
        envs = [{}, *(environment.env for environment in self._config.agents.environments.values())]
        others_state = dict.fromkeys(path for variables in envs for path in self._paths(states, variables))
        settings = self._config.sandbox
        hidden = self._paths((*settings.hidden, self._config.compute.tls_key or ""))
        rules = [
            *(Mount("write", path) for path in self._caches),
            *(Mount("hide", path) for path in (*self._paths(SECRETS), *others_state) if path not in own_state),
            *(Mount("write", path) for path in own_state),
            *(Mount("read", path) for path in dict.fromkeys(guarded)),
            Mount("read", self._home.path),
            *(Mount("write", path) for path in self._paths(settings.writable)),
            *(Mount("hide", path) for path in (*hidden, self._home.control, work_folder.parent)),
            Mount("hide", self._home.backups),
        ]
        return Confinement((*rules, *mounts), network)

    @cached_property
    def _caches(self) -> list[Path]:
        for program, names in CACHES.items():
            if program and not is_available(program):
                continue
            for path in self._paths(names):
                with suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
        return self._paths(name for names in CACHES.values() for name in names)

    def _paths(
        self, names: Iterable[str], env: Mapping[str, str] | None = None, start: Path | None = None
    ) -> list[Path]:
        """Expand `~` and variables in the names. Leave out a name that starts with a variable that is not set."""
        variables = {name: value for name, value in {**os.environ, **(env or {})}.items() if value}
        expanded = (Template(os.path.expanduser(name)).safe_substitute(variables) for name in names)  # noqa: PTH111
        return [(start or self._home.path) / name for name in expanded if name and not name.startswith("$")]


def _create_blank(path: Path) -> None:
    """Create the path if it is missing. Only what exists can be mounted, and a job could create it with a hook."""
    kind = path.suffix or path.name
    with suppress(OSError):
        if kind not in BLANK_FILES:
            path.mkdir(parents=True, exist_ok=True)
            return
        with path.open("x") as file:
            file.write(BLANK_FILES[kind])
