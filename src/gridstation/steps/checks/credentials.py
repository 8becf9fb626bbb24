"""Finds the credentials that a change adds, with the patterns of detect-secrets, and keeps them out of other text."""

import hashlib
import re
from collections.abc import Collection, Iterator
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from gridstation.base.text import printable
from gridstation.git.hunks import file_diffs
from gridstation.git.repository import Repository
from gridstation.steps.checks.file_kinds import is_lock, is_prose, is_test

HIDDEN = "[credential]"
_PRIVATE_KEY = "Private Key"
# An address is no credential, and these patterns match ordinary hashes and names in capitals.
_UNUSED_DETECTORS = ("Public IP (ipv4)", "Artifactory Credentials")
_LONGEST_LINE = 2000
_LONGEST_PIECE = 600
_LIKELY = re.compile(r"(?<![\w-])(?=[A-Za-z_-]{0,60}(?:\d|[A-Z]{3}))[\w-]{20,}|BEGIN |://[^\s/@]{1,200}@|AccountKey=")
"""No pattern matches without a long word that is no plain name, a header in capitals, or a URL with a login."""
_KEYWORD = re.compile(
    r"""(?i)(?:key|pass(?:word|wd)?|pwd|secret|token)_?(?:\d|base|value)*["'\]\s]*(?::\s*&?\w+\s*)?[:=]"""
)
"""A name that ends in such a word. One that goes on, as `token_type` does, says something about a secret."""
# detect-secrets has no keyword for these, so they are read as one that it has.
_OTHER_KEYWORDS = re.compile(r"(?i)token|(?:access|signing|encryption|license|master)[-_]?key|api-key")
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/=]{40,}")
_PLACEHOLDER = re.compile(
    r"(?i)example|sample|dummy|fake|mock|placeholder|change[-_ ]?(?:me|this)|replace|your|redacted|todo|insert|\.\.\."
    r"|(?<![a-z0-9])(?:test(?:ing)?|demo|dev|not|here)(?![a-z])|(.)\1{5}|xxxx|12345|abcdef|[<>{}]|\$\(|^[$%]|^pass(?:word)?$"
)
_NAME_OR_PATH = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[\w.]+\(.*|(?:\.*/|~|\w+://|\w+::).*|(?:\w+\.)+[A-Za-z_]\w*")


class Credential(Struct, frozen=True):
    path: str
    line: int
    kind: str
    values: tuple[str, ...]
    """The secret itself, a key in several lines. It is never stored or shown."""

    @property
    def digest(self) -> str:
        """Tells one credential from another. It is too short to check a guess against."""
        return hashlib.sha256(ascii(self.values).encode()).hexdigest()[:4]


@lru_cache(maxsize=8)
def credentials_in(repository: Repository, base: str, head: str) -> tuple[Credential, ...]:
    """Return the credentials in the lines that the change adds. One that the base holds already is not its doing."""
    found = [
        credential
        for file in file_diffs(repository, base, head)
        for credential in find_credentials(file.path, file.added)
    ]
    if not found:
        return ()
    wanted = "\n".join(credential.values[0] for credential in found).encode(errors="surrogateescape")
    known = repository.git.attempt("grep", "--no-line-number", "--no-column", "-hoIF", "-f-", base, stdin=wanted).text
    return tuple(credential for credential in found if credential.values[0] not in known.split("\n"))


@lru_cache(maxsize=8)
def credentials_shown(repository: Repository, base: str, head: str) -> list[Credential]:
    """Return every credential that the change's patch shows, those that it removes included."""
    found = []
    for file in file_diffs(repository, base, head):
        removed = [line for hunk in file.hunks for line in hunk.removed]
        found += find_credentials(file.path, list(enumerate(removed)))
    return [*credentials_in(repository, base, head), *found]


def find_credentials(path: str, lines: list[tuple[int, str]]) -> list[Credential]:
    """Return the credentials in those numbered lines of a file."""
    found: dict[tuple[int, str], Credential] = {}
    for credential in (*_by_their_form(path, lines), *_by_their_name(path, lines)):
        found.setdefault((credential.line, credential.values[0]), credential)
    return sorted(found.values(), key=lambda credential: credential.line)


def without_credentials(text: str, known: Collection[Credential]) -> str:
    """Return the text with those credentials hidden, and any other that is found in it."""
    return hide(text, [*known, *find_credentials("", list(enumerate(text.split("\n"))))])


def hide(text: str, credentials: Collection[Credential]) -> str:
    for value in _values(credentials):
        text = text.replace(value, HIDDEN)
    return text


def hide_in_file(path: Path, credentials: Collection[Credential]) -> None:
    """Overwrite the credentials in a file. It keeps its length, since the readers of a log hold positions in it."""
    data = hidden = path.read_bytes()
    for value in _values(credentials):
        secret = value.encode(errors="surrogateescape")
        hidden = hidden.replace(secret, b"*" * len(secret))
    if hidden != data:
        path.write_bytes(hidden)


def _values(credentials: Collection[Credential]) -> list[str]:
    return sorted({value for credential in credentials for value in credential.values}, key=len, reverse=True)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    """Return detect-secrets' patterns, each with its kind. Its own scan would read files, and could ask the network."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    return [
        (kind, pattern)
        for kind, detector in detectors.items()
        if kind not in _UNUSED_DETECTORS
        for pattern in getattr(detector, "denylist", ())
    ]


def _by_their_form(path: str, lines: list[tuple[int, str]]) -> Iterator[Credential]:
    for index, (number, line) in enumerate(lines):
        for piece in _likely_pieces(line):
            for kind, pattern in _patterns():
                for found in pattern.finditer(piece):
                    if kind == _PRIVATE_KEY:
                        values = _key_material([text for _, text in lines[index : index + 200]])
                    else:
                        values = _secret_in(found)
                    if values:
                        yield Credential(path, number, kind, values)


def _likely_pieces(line: str) -> list[str]:
    """Return the parts of a line that a pattern could match. Most lines have none, and some patterns are slow."""
    places = [found.span() for found in _LIKELY.finditer(line)]
    if len(line) <= _LONGEST_PIECE:
        return [line] if places else []
    pieces = (line[max(start - 80, 0) : min(end + 20, start + _LONGEST_PIECE)] for start, end in places)
    return list(dict.fromkeys(pieces))


def _key_material(lines: list[str]) -> tuple[str, ...]:
    """Return the body of the key whose header is in the first line. A header alone, as in a parser, has none."""
    body = [lines[0], *takewhile(lambda line: "END " not in line, lines[1:])]
    if not any(map(_KEY_MATERIAL.search, body[:5])):
        return ()
    material = (found for line in body for found in re.findall(r"[A-Za-z0-9+/=]{16,}", line.replace("\\n", " ")))
    return tuple(text for text in material if len(set(text)) > 8 and not re.search("EXAMPLE|PLACEHOLDER", text))


def _secret_in(found: re.Match[str]) -> tuple[str, ...]:
    before, after = found.string[: found.start()], found.string[found.end() :]
    if found[0].startswith("://"):
        return (found[1],) if _could_be_a_password(found[1]) and "@localhost" not in found.string else ()
    if before[-1:].isalnum() and found[0][0].isalnum():
        return ()  # It is the middle of a longer string, such as a hash.
    # A pattern may stop short of the secret's end, or hold the name that it is assigned to.
    secret = next((group for group in found.groups() if group and len(group) >= 16), found[0])
    whole = secret + re.split(r"[^\w+/=.-]", after)[0].rstrip(".") if secret == found[0] else secret
    value = max(re.findall(r"[\w+/=.:-]+", re.sub(r"^\w+ ?= ?", "", whole)), key=len)
    return () if _PLACEHOLDER.search(value) or len(value) < 16 else (value,)


def _by_their_name(path: str, lines: list[tuple[int, str]]) -> Iterator[Credential]:
    """Yield what is assigned to a name such as `password`, and looks chosen or generated rather than made up."""
    named = [(number, line) for number, line in lines if len(line) < _LONGEST_LINE and _KEYWORD.search(line)]
    if is_lock(path) or not named:
        return
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString
    from detect_secrets.plugins.keyword import KeywordDetector

    # Unquoted values count only in files of settings, which detect-secrets tells by their suffix.
    file_name = "settings.ini" if re.search(r"(?:^|/)\.env|\.(?:env|conf|cfg|sh)$|rc$|^$", path) else path
    for number, line in named:
        renamed = re.sub(r"^[^=:]*", lambda name: _OTHER_KEYWORDS.sub("secret", name[0]), printable(line.rstrip()))
        for secret in KeywordDetector().analyze_line(file_name, renamed):
            value = (secret.secret_value or "").strip()
            is_random = len(value) >= 20 and Base64HighEntropyString().calculate_shannon_entropy(value) > 3.2
            # Tests and docs are full of invented passwords.
            if _could_be_a_password(value) and (is_random or not (is_test(path) or is_prose(path))):
                yield Credential(path, number, "Password or key", (value,))


def _could_be_a_password(value: str) -> bool:
    # Words have no digits, and names in camel case have few capitals.
    has_digits = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    is_jumbled = len(re.findall(r"[a-z][A-Z]|[A-Z]{2}[a-z]", value)) * 5 >= len(value)
    is_mixed = (has_digits or is_jumbled) and not re.search(r"[\s\\]", value)
    return bool(is_mixed) and len(value) >= 8 and not (_PLACEHOLDER.search(value) or _NAME_OR_PATH.fullmatch(value))
