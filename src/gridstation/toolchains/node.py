"""Finds the setup and plan of a project with a package.json."""

import posixpath
import re
import shlex
from fnmatch import fnmatchcase

from msgspec import Struct

from gridstation.toolchains import ci
from gridstation.toolchains.project import Commands, ProjectFiles, string, strings, table
from gridstation.toolchains.shell import Command, chain, is_literal, is_safe, split


class Manager(Struct, frozen=True):
    name: str
    locks: tuple[str, ...]
    install_locked: str
    install_unlocked: str
    """Writes no lock file, where the manager can do without."""
    in_member: str
    """Runs a script in one workspace member."""
    in_all: str = ""
    """Runs `test` in each member that has it."""


NPM = Manager(
    "npm",
    ("package-lock.json", "npm-shrinkwrap.json"),
    "npm ci",
    "npm install --no-package-lock",
    "npm --workspace {folder} run {script}",
    "npm test --workspaces --if-present",
)
PNPM = Manager(
    "pnpm",
    ("pnpm-lock.yaml",),
    "pnpm install --frozen-lockfile",
    "pnpm install --no-lockfile",
    "pnpm --dir {folder} run {script}",
    "pnpm --recursive test",
)
_YARN_MEMBER = "yarn --cwd {folder} run {script}"
YARN = Manager("yarn", ("yarn.lock",), "yarn install --frozen-lockfile", "yarn install --no-lockfile", _YARN_MEMBER)
BERRY = Manager("yarn", ("yarn.lock",), "yarn install --immutable", "yarn install --no-immutable", _YARN_MEMBER)
BUN = Manager(
    "bun",
    ("bun.lock", "bun.lockb"),
    "bun install --frozen-lockfile",
    "bun install --no-save",
    "bun run --cwd {folder} {script}",
    "bun run --filter '*' test",
)
MANAGERS = (PNPM, BUN, YARN, NPM)
TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit", "test-ci", "test-unit", "unit", "tests")
RUNNERS = ("vitest", "jest", "mocha", "ava", "tap", "uvu")
_CALLERS = ("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p", "concurrently")
_WATCH_WORDS = ("--watch", "--watchAll", "--watch=true", "--watchAll=true", "-w", "watch", "dev")
# These watch unless they are told that nobody is there.
_WATCHES_OUTSIDE_CI = re.compile(r"\b(react-scripts|craco|react-app-rewired) test\b|\bvitest\b(?!.*\b(--)?run\b)")


def find(project: ProjectFiles) -> Commands:
    manager = _manager(project)
    plan = _own_plan(project, manager) or _members_plan(project, manager) or _runner_plan(project, manager)
    is_locked = project.has(*manager.locks)
    if not (plan or is_locked or table(project.data("package.json"), "devDependencies")):
        return Commands()
    if plan and _builds_first(project):
        plan = chain(f"{manager.name} run build", plan)
    return Commands(plan, manager.install_locked if is_locked else manager.install_unlocked)


def _manager(project: ProjectFiles) -> Manager:
    named, _, version = string(project.data("package.json"), "packageManager").partition("@")
    candidates = [
        *(one for one in MANAGERS if one.name == named),
        *(one for one in MANAGERS if project.has(*one.locks)),
        *([PNPM] if project.has("pnpm-workspace.yaml") else []),
        *([BERRY] if project.has(".yarnrc.yml") else []),
        *([BUN] if project.has("bunfig.toml") else []),
        NPM,
    ]
    if candidates[0] is not YARN:
        return candidates[0]
    if named == "yarn":
        return YARN if version.startswith("1.") else BERRY
    return BERRY if project.has(".yarnrc.yml") or "\n__metadata:" in project.text("yarn.lock") else YARN


def _own_plan(project: ProjectFiles, manager: Manager) -> str:
    scripts = table(project.data("package.json"), "scripts")
    name = _test_script(scripts)
    if not name:
        return ""
    # `bun test` is bun's own runner, not the script.
    plan = f"{manager.name} test" if name == "test" and manager is not BUN else f"{manager.name} run {name}"
    if scripts[name].strip() == "ng test":
        return f"{plan}{' --' if manager is NPM else ''} --watch=false"
    return _unattended(plan, _commands(scripts, name))


def _members_plan(project: ProjectFiles, manager: Manager) -> str:
    scripts = {folder: table(project.data(f"{folder}/package.json"), "scripts") for folder in _members(project)}
    chosen = {folder: name for folder, own in scripts.items() if (name := _test_script(own))}
    if not chosen:
        return ""
    commands = [command for folder, name in chosen.items() for command in _commands(scripts[folder], name)]
    if manager.in_all and chosen == {folder: "test" for folder, own in scripts.items() if "test" in own}:
        return _unattended(manager.in_all, commands)
    plans = (manager.in_member.format(folder=shlex.quote(folder), script=name) for folder, name in chosen.items())
    return chain(*(_unattended(plan, commands) for plan in plans))


def _runner_plan(project: ProjectFiles, manager: Manager) -> str:
    """Calls the test runner itself, where the script around it watches or rewrites files."""
    for command in _commands(table(project.data("package.json"), "scripts"), "test"):
        once = [word for word in command if word not in _WATCH_WORDS]
        if command[0] in RUNNERS and is_safe([once]) and all(map(is_literal, once)):
            caller = {"npm": "npx --no-install", "pnpm": "pnpm exec"}.get(manager.name, f"{manager.name} run")
            return _unattended(f"{caller} {shlex.join(once)}", [once])
    return "bun test" if manager is BUN and project.matching("*.test.[jt]s*", "*.spec.[jt]s*") else ""


def _test_script(scripts: dict[str, object]) -> str:
    for name in TEST_SCRIPTS:
        commands = _commands(scripts, name)
        # This leaves out the placeholder of `npm init`.
        does_work = any(command[0] not in ("echo", "exit") for command in split(string(scripts, name)))
        if does_work and is_safe(commands):
            return name
    return ""


def _commands(scripts: dict[str, object], name: str) -> list[Command]:
    """Lists what a script runs, with its pre and post scripts and those that it calls."""
    commands, names = [], [name]
    for one in names:
        own = [command for prefix in ("pre", "", "post") for command in split(string(scripts, prefix + one))]
        words = [word.removeprefix("npm:") for command in own if command[0] in _CALLERS for word in command[1:]]
        names += [other for other in scripts if other not in names and any(_calls(word, other) for word in words)]
        commands += own
    return commands


def _calls(word: str, script: str) -> bool:
    """Says whether a word names the script. In npm-run-all's patterns, one star stops at a colon."""
    return fnmatchcase(script, word) and ("**" in word or word.count(":") == script.count(":"))


def _unattended(plan: str, commands: list[Command]) -> str:
    return f"CI=true {plan}" if any(_WATCHES_OUTSIDE_CI.search(" ".join(one)) for one in commands) else plan


def _members(project: ProjectFiles) -> list[str]:
    package = project.data("package.json")
    listed = re.search(r"^packages:(.*(?:\n[ #-].*|\n)*)", project.text("pnpm-workspace.yaml"), re.M)
    patterns = strings(package, "workspaces") + strings(package, "workspaces", "packages")
    patterns += re.findall(r"[!\w.*@][\w.*@/-]*", re.sub("#.*", "", listed[1])) if listed else []
    wanted = [posixpath.normpath(one) for one in patterns if not one.startswith("!")]
    unwanted = [posixpath.normpath(one[1:]) for one in patterns if one.startswith("!")]

    def matches(folder: str, among: list[str]) -> bool:
        return any(fnmatchcase(folder, one) and ("**" in one or one.count("/") == folder.count("/")) for one in among)

    folders = [posixpath.dirname(path) for path in project.named("package.json") if "/" in path]
    return [folder for folder in folders if matches(folder, wanted) and not matches(folder, unwanted)]


def _builds_first(project: ProjectFiles) -> bool:
    """Says whether CI builds before it tests, and the build's products are untracked."""
    scripts = table(project.data("package.json"), "scripts")
    build = _commands(scripts, "build")
    if not build or not is_safe(build) or project.matching("dist/*", "*/dist/*"):
        return False
    if build[0] in _commands(scripts, _test_script(scripts)):
        return False
    for job in ci.jobs(project):
        called = [word for command in job if command[0] in _CALLERS for word in command[1:]]
        if "build" in called and any(word.startswith("test") for word in called[called.index("build") :]):
            return True
    return False
