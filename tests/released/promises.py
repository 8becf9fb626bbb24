"""How a release's home, answers and names are read, both when they are kept and when they are checked."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import click
import jinja2
import msgspec.inspect
from jinja2 import meta, nodes

import gridstation
from gridstation.built_in import BUILT_IN
from gridstation.cli import grid
from gridstation.config import Config
from gridstation.ops.operations import HTTP, offered_on

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/home.tar.xz"))
PROMPTS = Path(gridstation.__file__).parent / "steps/prompts"
# They count up to the present, say where the home now lies, or are worded afresh for each answer.
PASSING = {"seconds", "worktree", "reason", "remedy"}


def unpack(release, site):
    """Puts the release's repositories, user and agent in the place of the site's own."""
    shutil.rmtree(site.root)
    site.origin = None
    with tarfile.open(release / "home.tar.xz") as archive:
        archive.extractall(site.root, filter="data")


def answers(site, questions):
    def ask(question):
        printed = site.grid(*question.split(), code=None).out
        return [json.loads(line) for line in printed.splitlines()] if "export" in question else json.loads(printed)

    return {question: dict(_leaves(ask(question))) for question in questions}


def _leaves(value, path=""):
    """Flat, so that a later answer with more keys holds an earlier one."""
    if isinstance(value, dict):
        for key in (key for key in value if key not in PASSING):
            yield from _leaves(value[key], f"{path}/{key}")
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from _leaves(inner, f"{path}/{position}")
    else:
        yield path, value


def names():
    found = [*_options("grid", grid), *_keys("grid.toml ", msgspec.inspect.type_info(Config))]
    for operation in offered_on(HTTP):
        route = f"{'POST' if operation.writes else 'GET'} {operation.name}"
        found += [route, *_keys(f"{route} ", msgspec.inspect.type_info(operation.load_arguments()))]
    for setting, parts in {"delivery": BUILT_IN.deliveries, "pr.forge": BUILT_IN.forges}.items():
        found += [f"grid.toml substations.*.{setting} = {name}" for name in parts]
    return sorted(set(found))


def prompt_names(folder):
    """The files of prompts, and the variables and attributes that each reads. A home's override may use them all."""
    found = set()
    for file in folder.glob("*.md"):
        tree = jinja2.Environment().parse(file.read_text())
        found |= {file.name, *(f"{file.name}: {name}" for name in meta.find_undeclared_variables(tree))}
        found |= {f"{file.name}: .{node.attr}" for node in tree.find_all(nodes.Getattr)}
    return found


def public_names(interface):
    """Each name in an interface.txt, and each of its parameters with its default."""
    found = set()
    for line in interface.read_text().splitlines():
        name = re.match(r"[\w.]+", line)[0]
        parameters = re.findall(r"(?:\(|, )(\w+): [^=]*?(?: = (.*?))?(?=, \w+: |, [/*]|\) ->)", line)
        found |= {name, *(f"{name}({parameter}={default})" for parameter, default in parameters)}
    return found


def _options(words, command):
    yield words
    for option in (one for one in command.params if isinstance(one, click.Option)):
        yield from (f"{words} {flag}" for flag in (*option.opts, *option.secondary_opts))
    yield from (
        f"{words} argument {at}" for at in range(sum(isinstance(one, click.Argument) for one in command.params))
    )
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _options(f"{words} {name}", command.get_command(context, name))


def _keys(prefix, kind):
    match kind:
        case msgspec.inspect.StructType():
            for field in kind.fields:
                yield prefix + field.encode_name
                yield from _keys(f"{prefix}{field.encode_name}.", field.type)
        case msgspec.inspect.DictType():
            yield from _keys(f"{prefix}*.", kind.value_type)
        case msgspec.inspect.UnionType():
            yield from (key for inner in kind.types for key in _keys(prefix, inner))
        case msgspec.inspect.LiteralType():
            yield from (f"{prefix.removesuffix('.')} = {value}" for value in kind.values)
