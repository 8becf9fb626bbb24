"""Reads the test sessions of a noxfile, each as the commands that it would run."""

import ast
import re
from collections.abc import Iterator

from gridstation.toolchains.project import ProjectFiles, assignments
from gridstation.toolchains.shell import UNKNOWN, Command

_TEST_SESSION = re.compile(r"(run_|unit_?)?tests?|unit|pytest")
_PREFIXES = {"install": ["pip", "install"], "run": [], "run_install": [], "run_always": []}


def jobs(project: ProjectFiles) -> Iterator[list[Command]]:
    module = project.syntax("noxfile.py")
    constants = {name: _words(value, {}) for name, value in assignments(module).items()}
    for function in module.body:
        if isinstance(function, ast.FunctionDef) and _TEST_SESSION.fullmatch(function.name):
            commands = [_command(node, constants) for node in ast.walk(function) if isinstance(node, ast.Call)]
            yield [command for command in commands if command]


def _command(call: ast.Call, constants: dict[str, Command]) -> Command:
    method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    words = [word for argument in call.args for word in _words(argument, constants)]
    if method == "dependency_groups":
        return ["pip", "install", *(f"--group={name}" for name in words[1:])]
    return _PREFIXES[method] + words if method in _PREFIXES else []


def _words(node: ast.expr, constants: dict[str, Command]) -> Command:
    match node:
        case ast.Constant(value=str(word)):
            return [word]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [word for item in items for word in _words(item, constants)]
        case ast.Starred(value=value):
            return _words(value, constants)
        case ast.Name(id=name) if name in constants:
            return constants[name]
    return [UNKNOWN]
