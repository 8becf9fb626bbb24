"""Works out a repository's settings, for `grid init` and for `grid run` without a grid.toml."""

import json
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gridstation.agents.job_path import COREPACK_PROGRAMS, is_available
from gridstation.base.errors import GridError
from gridstation.base.home import Home, plain_name
from gridstation.beads.bd_program import FOLDER, Bd
from gridstation.beads.bd_reader import BdReader
from gridstation.extension.forge import ForgeMaker
from gridstation.forge.forges import forge_serving
from gridstation.git.repository import Repository
from gridstation.ops.remotes import fork_hint, likely_remote
from gridstation.toolchains.hooks import has_hooks
from gridstation.toolchains.node import MANAGERS
from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.siblings import siblings_of
from gridstation.toolchains.table import commands_of

BD_SECONDS = 30
BD_DATABASE_SIGNS = ("metadata.json", "redirect", "dolt", "embeddeddolt")
DELIVERY_COMMENTS = {
    "branch": "it waits for grid merge; or merge, to have it landed for you; or pr",
    "pr": "a pull request for each bead; or branch, to push nothing",
}


_STATION_TEXT = """\
[station]
max_sessions = 4                     # beads being worked at once
circuit = "auto"                     # or quick (tests only), or reviewed (tests, then three critics)

[budget]
bead_usd = 10
day_usd = 50

[agents]
environment = "claude"

"""


class Detected(Struct, frozen=True):
    name: str
    base: str
    plan: str
    setup: str
    python_path: str
    """Where the code of a Python project is, if setup cannot install it."""
    siblings: tuple[str, ...] = ()
    hooks: bool = False
    remote: str = ""
    """Empty for origin."""
    delivery: str = "branch"
    forge: str = ""
    store: str = "embedded"
    prefix: str = ""
    bd_trouble: str = ""
    """Why the repository's .beads folder is not its store."""
    backlog: str = ""
    """A file of beads that could be imported instead."""
    warnings: tuple[str, ...] = ()


def detect(root: Path) -> Detected:
    """Return the settings that the repository's tracked files suggest."""
    repository = Repository(root)
    repository.check()
    project = ProjectFiles.tracked(root)
    found = commands_of(project)
    name = plain_name(root.name)
    siblings = siblings_of(project)
    warnings = tuple(
        f"{path} does not parse, so setup and the plan were found without it: {complaint}"
        for path, complaint in project.malformed.items()
        if "/" not in path  # Tests keep broken files in subfolders on purpose.
    )
    warnings += _missing_manager(found.setup)
    return Detected(name, repository.base, found.plan, found.setup, found.python_path, siblings, warnings=warnings)


def _missing_manager(setup: str) -> tuple[str, ...]:
    """Return a warning if `setup` starts with a Node package manager that no job could run."""
    program = setup.partition(" ")[0]
    if all(manager.name != program for manager in MANAGERS) or is_available(program):
        return ()
    if program in COREPACK_PROGRAMS:
        return (f"setup needs {program}, and neither it nor corepack is on PATH. Install one of them.",)
    return (f"setup needs {program}, which is not on PATH. Install it.",)


def detect_home(home: Home) -> Detected:
    """Return the settings of a home that is itself the repository.

    A backlog from before there was a grid.toml keeps its name, even if the folder has been renamed since.
    """
    found = detect(home.path)
    names = [path.stem for path in home.state.glob("stores/*.db")]
    return replace(found, name=names[0]) if len(names) == 1 and not home.last_config.exists() else found


def with_hooks_and_store(found: Detected, root: Path) -> Detected:
    """Add `hooks`, and choose the bd store if the repository has one that answers.

    This is only for settings that get written down. Without a grid.toml, nobody agreed to run the hooks. And asked on
    every run, a bd that is down would look like no backlog.
    """
    found = replace(found, hooks=has_hooks(ProjectFiles.tracked(root)))
    if not (root / FOLDER).is_dir():
        return found
    # A bd with no database of its own here could start one from the JSONL, and looking must change nothing.
    trouble = f"{FOLDER} holds no bd database."
    if any((root / FOLDER / sign).exists() for sign in BD_DATABASE_SIGNS):
        try:
            store = BdReader(Bd(root, BD_SECONDS), root / FOLDER, BD_SECONDS)
            store.graph()
            return replace(found, store="bd", prefix=store.prefix())
        except GridError as error:
            trouble = error.problem
    backlog = root / FOLDER / "issues.jsonl"
    return replace(found, bd_trouble=trouble, backlog=str(backlog) if backlog.is_file() else "")


def config_text(found: Detected, root: str = ".") -> str:
    return _STATION_TEXT + substation_text(found, root)


def substation_text(found: Detected, root: str) -> str:
    forge = "" if found.forge == "github" else found.forge
    lines = [
        f"[substations.{found.name}]\nroot = {json.dumps(root, ensure_ascii=False)}",
        _setting("store", found.store, "embedded needs nothing installed; bd uses the repository's .beads"),
        _setting("prefix", found.prefix, "what bd starts its ids with"),
        _setting("base", found.base, "the branch that changes land on"),
        _setting("remote", found.remote, "where beads start from and land"),
        _setting("delivery", found.delivery, DELIVERY_COMMENTS[found.delivery]),
        _setting("pr.forge", forge, "where they go"),
        _setting("stack", True, "build a dependant on its blockers' unmerged changes"),
        _setting("validation_plan", found.plan, "every change must pass it", example='"make test"'),
        _setting("setup", found.setup, "installs what the plan needs, in each worktree", example='"npm ci"'),
        _setting("copy", None, "ignored files that worktrees need; never committed", example='[".env"]'),
        _setting("siblings", found.siblings, "repositories that path dependencies point at"),
        _setting("hooks", found.hooks, "the repository's commit hooks judge each change"),
    ]
    if found.python_path:
        line = f'env = {{ PYTHONPATH = "{found.python_path}" }}'
        lines.append(f"{line:<36} # so that tests import the worktree's code, which is not installed")
    return "\n".join(filter(None, lines)) + "\n"


def _setting(key: str, value: object, comment: str, *, example: str = "") -> str:
    """Return a line of TOML that sets the key. With no value it shows the example, commented out, or else is empty."""
    if not (value or example):
        return ""
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}" if value else f"# {key} = {example}"
    return f"{line:<36} # {comment}"


def init(home: Home, forges: Mapping[str, ForgeMaker]) -> Detected:
    """Write the home's grid.toml, and return the settings that were detected for it."""
    found = with_hooks_and_store(detect_home(home), home.path)
    # Only here, where it is written down and shown. Without a grid.toml nothing is published.
    if remote := likely_remote(Repository(home.path)):
        found = replace(found, remote=remote, base=Repository(home.path, remote=remote).base)
    repository = Repository(home.path, remote=remote)
    if forge := forge_serving(repository.remote_url, forges):
        found = replace(found, delivery="pr", forge=forge, warnings=found.warnings + fork_hint(repository))
    try:
        with home.config_file.open("x", encoding="utf-8") as file:
            file.write(config_text(found))
    except FileExistsError:
        raise GridError(f"{home.config_file} already exists.", "Check it with: grid doctor") from None
    return found
