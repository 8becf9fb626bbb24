"""Splits a project's own shell lines into commands, and says which of them no plan may run."""

import re
import shlex
from collections.abc import Iterable
from itertools import takewhile

Command = list[str]

UNKNOWN = "$UNKNOWN"
"""Stands for a value that only CI, tox or nox could work out. No word with a `$` is ever copied."""

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*")
_REDIRECTION = re.compile(r"\d?[<>]")
_LEADING_WORDS = frozenset(("if", "then", "else", "do", "time", "env", "exec", "cross-env", "{"))
_WATCHES = (
    r"\s--watch(All|-all)?(=true)?(?=\s|$)",
    r"\b(jest|vitest|mocha|ava|tsc|tap|rollup)\b.*\s(-w|watch)(?=\s|$)",
    r"\b(nodemon|watchexec|ptw|pytest-watch(er)?|cargo[ -]watch|cypress open|--looponfail)(?=\s|$)",
)
_REWRITES = (
    r"\s--(fix|write|apply|in-place|updateSnapshot|update-snapshots?|snapshot-update)(?=\s|$)",
    r"\b(jest|vitest|ava)\b.*\s(-u|--update)(?=\s|$)",
    r"\b(gofmt|gofumpt|goimports|prettier|shfmt)\b.*\s-w(?=\s|$)",
    r"\bclang-format\b.*\s-i(?=\s|$)",
    r"\bgo (fmt|mod tidy)\b",
    r"(^|\s)(\S*/)?(black|isort|ruff format|cargo fmt|mix format)(?=\s|$)(?!.*\s(--check|--diff|-c\b))",
    r"\bpre-commit run\b",
)
_PUBLISHES = (r"(^|\s)(\S*/)?(twine|codecov|coveralls)(?=\s|$)", r"\b(npm|yarn|cargo|uv|poetry) publish\b", "git push")
_UNSAFE = re.compile("|".join((*_WATCHES, *_REWRITES, *_PUBLISHES)))


def split(script: str) -> list[Command]:
    """List a script's simple commands, each from its program on. A line that does not parse is left out."""
    commands = []
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(re.sub(r"(^|\s)#.*", "", line), posix=True, punctuation_chars="&|;()")
        lexer.whitespace_split = True
        lexer.commenters = ""
        try:
            words = list(lexer)
        except ValueError:
            continue
        command: Command = []
        for word in [*words, ";"]:
            if word and not word.strip("&|;()"):
                commands.append(list(takewhile(lambda part: not _REDIRECTION.match(part), command)))
                command = []
            elif command or not (word in _LEADING_WORDS or _ASSIGNMENT.fullmatch(word)):
                command.append(word)
    return [command for command in commands if command]


def is_safe(commands: Iterable[Command]) -> bool:
    """Say whether none of the commands is known to watch for ever, rewrite tracked files or publish."""
    return not any(_UNSAFE.search(" ".join(command)) for command in commands if not _only_mentions(command))


def is_literal(word: str) -> bool:
    """Say whether a word means the same outside the file that it came from."""
    return bool(word) and word.isprintable() and not re.search(r"[$`{}%]", word)


def chain(*commands: str) -> str:
    return " && ".join(command for command in commands if command)


def _only_mentions(command: Command) -> bool:
    """Say whether the command prints or installs the tools that it names, and so does not run them."""
    return command[0] == "echo" or "install" in command[:4]
