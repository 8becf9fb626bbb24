"""Reads grid.toml, and refuses settings that cannot work."""

import hashlib
import posixpath
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import msgspec

from gridstation.base.errors import GridError
from gridstation.base.text import decode_file
from gridstation.config import ADDRESS, LABEL, SHORTEST_EXPIRY_SECONDS, ComputeConfig, Config, ConfigError, SearchConfig
from gridstation.config.mistakes import first_mistake, syntax_mistake

MAX_BYTES = 1_000_000


def read_config(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise GridError(f"{path} is larger than {MAX_BYTES:,} bytes.", "Check that it is the right file.")
        return decode_file(path.read_bytes())
    except (OSError, UnicodeError) as error:
        raise GridError(f"{path} cannot be read: {error}.", "Save it as a readable UTF-8 file.") from error


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def parse_config(text: str) -> Config:
    text = re.sub(r"\r\n?", "\n", text)
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise syntax_mistake(text, error) from error
    return _checked(table)


def config_from(tables: Mapping[str, object]) -> Config:
    """Return the settings for tables that a program wrote, which may hold tuples, paths and any kind of mapping."""
    import json

    return _checked(json.loads(json.dumps(tables, default=_plain)))


def _plain(value: object) -> object:
    if not isinstance(value, Mapping | PurePath):
        raise ConfigError("a setting", f"cannot be {value!r:.100}", "Give a value that TOML has, or a Path.")
    return dict(value) if isinstance(value, Mapping) else str(value)


def _checked(table: dict[str, Any]) -> Config:
    try:
        config = msgspec.convert(table, Config, dec_hook=lambda kind, value: kind(value))
    except msgspec.ValidationError as error:
        raise first_mistake(table) or GridError(f"grid.toml: {error}.") from None
    _check_substations(config)
    _check_search(config.search)
    _check_compute(config.compute)
    return config


def _check_substations(config: Config) -> None:
    for name, substation in config.substations.items():
        setting = f"substations.{name}"
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ConfigError(setting, "has an unusable name", "Use letters, digits, dots, hyphens and underscores.")
        if not re.fullmatch(r"\w[\w.-]*", substation.prefix or name):
            raise ConfigError(f"{setting}.prefix", "is unusable", "Use letters, digits, dots, hyphens and underscores.")
        for key, value in {"base": substation.base, "remote": substation.remote, "pr.fork": substation.pr.fork}.items():
            if value and re.search(r"^-|[\s~^:?*\[\\]|\.\.", value):
                raise ConfigError(f"{setting}.{key}", f'cannot be "{value}"', "Use a name that git accepts.")
        if substation.pr.draft and substation.pr.auto_merge != "off":
            raise ConfigError(f"{setting}.pr.auto_merge", "cannot be on for a draft", "Remove it, or remove `draft`.")
        for pattern in substation.protected:
            if not PurePosixPath(pattern.strip("/")).parts or ".." in pattern.split("/") or re.match("!|.*\0", pattern):
                remedy = 'Give a pattern inside the repository, such as "deploy/**". It cannot start with "!".'
                raise ConfigError(f"{setting}.protected", f'cannot hold "{pattern}"', remedy)
        for path in map(PurePosixPath, substation.copy):
            if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
                raise ConfigError(f"{setting}.copy", f'cannot hold "{path}"', "Name files inside the repository.")
        for sibling in substation.siblings:
            if not re.fullmatch(r"(\.\./)+(?!\.\.?(/|$))[^\0]+", posixpath.normpath(sibling)):
                remedy = 'Give the way to a repository from this one, such as "../library".'
                raise ConfigError(f"{setting}.siblings", f'cannot hold "{sibling}"', remedy)


def _check_compute(compute: ComputeConfig) -> None:
    if compute.temporal and not ADDRESS.fullmatch(compute.temporal):
        raise ConfigError("compute.temporal", "is no host and port", 'Write it like "localhost:7233".')
    if compute.key_env and not re.fullmatch(r"[A-Za-z_]\w*", compute.key_env):
        raise ConfigError("compute.key_env", "is no variable's name", "Name the variable that holds the key.")
    if bool(compute.tls_cert) != bool(compute.tls_key):
        raise ConfigError("compute.tls_cert", "and compute.tls_key go together", "Give both, or neither.")
    if compute.tls is False and (compute.tls_ca or compute.tls_cert):
        raise ConfigError("compute.tls", "is false beside a certificate", "Remove one of them.")
    if compute.remote and not LABEL.fullmatch(compute.remote):
        raise ConfigError("compute.remote", "is no remote's name", "Give one that git remote lists.")
    if compute.expiry.seconds < SHORTEST_EXPIRY_SECONDS:
        remedy = f'A worker is heard from once a second. Give it "{SHORTEST_EXPIRY_SECONDS}s" or more.'
        raise ConfigError("compute.expiry", "is too short", remedy)


def _check_search(search: SearchConfig) -> None:
    if search.provider == "local":
        if search.url or search.key_env:
            raise ConfigError("search.provider", "is local, which takes no url or key_env", 'Set it to "openai".')
    elif not (search.url and search.model):
        raise ConfigError("search.model" if search.url else "search.url", "is missing", "Add it under [search].")
    elif not re.fullmatch(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[!-~]*)?", search.url, re.A | re.I):
        raise ConfigError("search.url", "is no web address", 'Write it like "http://localhost:11434/v1".')
    elif search.key_env and not re.fullmatch(r"[A-Za-z_]\w*", search.key_env):
        raise ConfigError("search.key_env", "is no variable's name", "Name the variable that holds the key.")
