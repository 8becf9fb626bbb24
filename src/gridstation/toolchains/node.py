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
    """A package manager, with its lock files and its commands."""

    name: str
    locks: tuple[str, ...]
    install_locked: str
    install_unlocked: str
    """The install command for a project without a lock file. It writes none, if the manager allows that."""
    in_member: str
    """The command that runs a script in one workspace member."""
    in_all: str = ""
    """The command that runs `test` in each member that has it."""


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
    """Choose the package manager by `packageManager`, else by its lock file, else by its settings file."""
    named, _, version = string(project.data("package.json"), "packageManager").partition("@")
    if named == "yarn":
        return YARN if version.startswith("1.") else BERRY
    for manager in MANAGERS:
        if manager.name == named:
            return manager
    for manager in MANAGERS:
        if project.has(*manager.locks):
            return BERRY if manager is YARN and _uses_berry(project) else manager
    for file, manager in (("pnpm-workspace.yaml", PNPM), (".yarnrc.yml", BERRY), ("bunfig.toml", BUN)):
        if project.has(file):
            return manager
    return NPM


def _uses_berry(project: ProjectFiles) -> bool:
    """Say whether the project uses Yarn 2 or later."""
    return project.has(".yarnrc.yml") or "\n__metadata:" in project.text("yarn.lock")


def _own_plan(project: ProjectFiles, manager: Manager) -> str:
    """Return the plan that runs the top package's test script, or "" if it has no usable one."""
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
    """Return the plan that runs each workspace member's test script, or "" if none has a usable one."""
    scripts = {folder: table(project.data(f"{folder}/package.json"), "scripts") for folder in _members(project)}
    test_scripts = {folder: _test_script(own) for folder, own in scripts.items()}
    chosen = {folder: name for folder, name in test_scripts.items() if name}
    if not chosen:
        return ""
    commands = [command for folder, name in chosen.items() for command in _commands(scripts[folder], name)]
    if manager.in_all and chosen == {folder: "test" for folder, own in scripts.items() if "test" in own}:
        return _unattended(manager.in_all, commands)
    plans = (manager.in_member.format(folder=shlex.quote(folder), script=name) for folder, name in chosen.items())
    return chain(*(_unattended(plan, commands) for plan in plans))


def _runner_plan(project: ProjectFiles, manager: Manager) -> str:
    """Return a plan that calls the test runner itself, for a project whose test script watches or rewrites files."""
    for command in _commands(table(project.data("package.json"), "scripts"), "test"):
        once = [word for word in command if word not in _WATCH_WORDS]
        if command[0] in RUNNERS and is_safe([once]) and all(map(is_literal, once)):
            caller = {"npm": "npx --no-install", "pnpm": "pnpm exec"}.get(manager.name, f"{manager.name} run")
            return _unattended(f"{caller} {shlex.join(once)}", [once])
    return "bun test" if manager is BUN and project.matching("*.test.[jt]s*", "*.spec.[jt]s*") else ""


def _test_script(scripts: dict[str, object]) -> str:
    """Return the name of the first test script that does something and is safe as a plan, or ""."""
    for name in TEST_SCRIPTS:
        commands = _commands(scripts, name)
        # This leaves out the placeholder of `npm init`.
        does_work = any(command[0] not in ("echo", "exit") for command in split(string(scripts, name)))
        if does_work and is_safe(commands):
            return name
    return ""


def _commands(scripts: dict[str, object], name: str) -> list[Command]:
    """List what a script runs, with its pre and post scripts and those that it calls."""
    commands = []
    names = [name]  # Grows during the loop.
    for script in names:
        own = [command for prefix in ("pre", "", "post") for command in split(string(scripts, prefix + script))]
        words = [word.removeprefix("npm:") for command in own if command[0] in _CALLERS for word in command[1:]]
        # A word may be one of npm-run-all's patterns.
        called = [other for other in scripts if any(_matches(other, word, ":") for word in words)]
        names += [other for other in called if other not in names]
        commands += own
    return commands


def _matches(name: str, pattern: str, separator: str) -> bool:
    """Say whether a script's or a folder's name matches a pattern in which a single star stops at `separator`."""
    return fnmatchcase(name, pattern) and ("**" in pattern or pattern.count(separator) == name.count(separator))


def _unattended(plan: str, commands: list[Command]) -> str:
    """Put `CI=true` before the plan if one of its commands would otherwise watch for changes."""
    watches = any(_WATCHES_OUTSIDE_CI.search(" ".join(command)) for command in commands)
    return f"CI=true {plan}" if watches else plan


def _members(project: ProjectFiles) -> list[str]:
    """List the folders of the workspace's members."""
    package = project.data("package.json")
    patterns = strings(package, "workspaces") + strings(package, "workspaces", "packages")
    if listed := re.search(r"^packages:(.*(?:\n[ #-].*|\n)*)", project.text("pnpm-workspace.yaml"), re.M):
        patterns += re.findall(r"[!\w.*@][\w.*@/-]*", re.sub("#.*", "", listed[1]))
    wanted = [posixpath.normpath(pattern) for pattern in patterns if not pattern.startswith("!")]
    unwanted = [posixpath.normpath(pattern[1:]) for pattern in patterns if pattern.startswith("!")]

    def matches(folder: str, among: list[str]) -> bool:
        return any(_matches(folder, pattern, "/") for pattern in among)

    folders = [posixpath.dirname(path) for path in project.named("package.json") if "/" in path]
    return [folder for folder in folders if matches(folder, wanted) and not matches(folder, unwanted)]


def _builds_first(project: ProjectFiles) -> bool:
    """Say whether CI builds before it tests, and the build's products are untracked."""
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
