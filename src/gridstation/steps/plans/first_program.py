"""The program that a plan starts with, where that can be told without running it."""

import re

_PREAMBLE = re.compile(
    r"(?:\s*(?:#.*\n|set [-+][\w +-]+(?:\n|;|&&)|cd [\w./-]+\s*(?:\n|;|&&)|(?!PATH=)\w+=[\w./:-]* ))*\s*"
)
_COMMAND = re.compile(r"([A-Za-z_][\w.+-]*)(?:[ \t][^\n;|(){}]*?)?(?:&&|\s*\Z)")
_SHELL_WORDS = {
    *("alias", "break", "builtin", "case", "cd", "command", "declare", "echo", "eval", "exec", "exit", "export"),
    *("false", "for", "function", "hash", "if", "kill", "let", "local", "printf", "pushd", "pwd", "read", "readonly"),
    *("return", "select", "set", "shift", "shopt", "source", "test", "time", "trap", "true", "type", "typeset"),
    *("ulimit", "umask", "unset", "until", "wait", "while"),
}


def first_program(plan: str) -> str | None:
    """Return the plan's first program, if it is looked for on the PATH and the plan must fail without it."""
    preamble = _PREAMBLE.match(plan[:2000])
    command = _COMMAND.match(plan, preamble.end() if preamble else 0)
    if command is None or command[1] in _SHELL_WORDS or "||" in plan:
        return None
    return command[1]
