"""Lists what a Python project declares: its extras, groups and requirements files."""

import ast
import posixpath
import re
from collections.abc import Iterable

from gridstation.toolchains.project import ProjectFiles, array, assignments, dig, parse_ini, string, strings, table
from gridstation.toolchains.python import poetry
from gridstation.toolchains.python.requirements import (
    ALL,
    Requirement,
    RequirementKind,
    as_words,
    extras_of,
    lines_of,
    name_of,
    needs_in,
    normalized,
)

MAIN = Requirement("list", "main")
"""The project's own dependencies."""
_REQUIREMENTS_FILE = re.compile(
    r"((tests?|testing|ci|\.ci|dev)/)?([^/]*requirements[^/]*|requirements[^/]*/[^/]+)\.txt"
)


class Declared:
    """What a Python project declares. `lists` maps each extra, group and requirements file to its lines."""

    def __init__(self, project: ProjectFiles) -> None:
        self.project = project
        self.pyproject = project.data("pyproject.toml")
        self.tool = table(self.pyproject, "tool")
        self.setup_cfg = parse_ini(project.text("setup.cfg"))
        self.setup_py = _setup_arguments(project.syntax("setup.py"))
        self.name = normalized(
            string(self.pyproject, "project", "name")
            or string(self.tool, "poetry", "name")
            or string(self.setup_cfg, "metadata", "name")
            or "".join(_strings_in(self.setup_py.get("name")))
        )
        self.lists = self._lists()

    def known(self, needs: Iterable[Requirement]) -> list[Requirement]:
        """Keep the needs that can be installed, and expand those that stand for several.

        If setup.py has `extras_require`, any extra is kept, since only running that file would show them all.
        """
        found: list[Requirement] = []
        for need in needs:
            if need.name == ALL:
                found += [listed for listed in self.lists if listed.kind == need.kind]
            elif need.kind == "package" and name_of(need.name) == self.name:
                found += self.known(Requirement("extra", normalized(name)) for name in extras_of(need.name))
            elif need.kind == "file":
                if self.project.has(need.name) and not need.name.endswith(".toml"):
                    found.append(need)
            elif need.kind == "extra" and "extras_require" in self.setup_py:
                if name_of(need.name):
                    found.append(need)
            elif need in self.lists or need.kind in ("package", "folder"):
                found.append(need)
        return list(dict.fromkeys(found))

    def contents(self, need: Requirement) -> list[Requirement]:
        """List what an extra, group or file holds, which may be other such lists."""
        is_file = need.kind == "file"
        lines = lines_of(self.project.text(need.name)) if is_file else self.lists.get(need, [])
        return self.known(needs_in(self.project, as_words(lines), posixpath.dirname(need.name) if is_file else ""))

    def packages(self, needs: Iterable[Requirement]) -> set[str]:
        """Return the names of the packages that the needs ask for, through all that they include."""
        reached = dict.fromkeys(needs)
        pending = list(reached)
        while pending:
            fresh = [need for need in self.contents(pending.pop()) if need not in reached]
            reached |= dict.fromkeys(fresh)
            pending += fresh
        return {name_of(need.name) for need in reached if need.kind == "package"}

    @property
    def is_package(self) -> bool:
        """Say whether the project can be installed. Many applications have a pyproject.toml and cannot."""
        switches = (("uv", "package"), ("poetry", "package-mode"), ("pdm", "distribution"))
        if any(dig(self.tool, *keys) is False for keys in switches):
            return False
        if re.search(r"\bsetup\s*\(", self.project.text("setup.py")):
            return True
        module = self.name.replace("-", "_")
        files = (path.lower() for path in self.project.matching("*.py"))
        has_module = any(path.startswith(("src/", f"{module}/", f"{module}.py")) for path in files)
        if "poetry" in self.tool and "poetry" in (string(self.pyproject, "build-system", "build-backend") or "poetry"):
            return bool(self.name) and (has_module or "packages" in table(self.tool, "poetry"))
        if "build-system" in self.pyproject:
            return bool(self.name or table(self.tool, "flit", "metadata"))
        has_layout = self.project.matching("src/*/__init__.py") or "setuptools" in self.tool
        return "project" in self.pyproject and bool(has_layout or dig(self.tool, "uv", "package"))

    def _lists(self) -> dict[Requirement, list[str]]:
        options = self.setup_cfg.get("options", {})
        poetry_groups = poetry.groups(table(self.tool, "poetry"))
        main = [
            *strings(self.pyproject, "project", "dependencies"),
            *poetry_groups.pop("main", []),
            *lines_of(options.get("install_requires", "")),
            *_strings_in(self.setup_py.get("install_requires")),
        ]
        tests = lines_of(options.get("tests_require", "")) + _strings_in(self.setup_py.get("tests_require"))
        uv_dev = strings(self.tool, "uv", "dev-dependencies")
        groups = table(self.pyproject, "dependency-groups")
        pdm_groups = table(self.tool, "pdm", "dev-dependencies")
        kinds: dict[RequirementKind, dict[str, list[str]]] = {
            "group": {name: _group_lines(entries) for name, entries in groups.items()},
            "extra": self._extras(),
            "poetry": poetry_groups,
            "pdm": {name: _pdm_group_lines(entries) for name, entries in pdm_groups.items()},
            "uv": {"dev": uv_dev} if uv_dev else {},
        }
        lists = {
            Requirement(kind, normalized(name)): lines for kind, named in kinds.items() for name, lines in named.items()
        }
        lists = {need: lines for need, lines in lists.items() if name_of(need.name)}
        for path in filter(_REQUIREMENTS_FILE.fullmatch, self.project.matching("*.txt")):
            lists[Requirement("file", path)] = lines_of(self.project.text(path))
        if tests:
            lists[Requirement("list", "tests")] = tests
        lists[MAIN] = main
        return lists

    def _extras(self) -> dict[str, list[str]]:
        extras = {name: lines_of(text) for name, text in self.setup_cfg.get("options.extras_require", {}).items()}
        literal = self.setup_py.get("extras_require")
        if isinstance(literal, ast.Dict):
            for key, value in zip(literal.keys, literal.values, strict=True):
                extras["".join(_strings_in(key))] = _strings_in(value)
        for name, value in table(self.tool, "setuptools", "dynamic", "optional-dependencies").items():
            extras[name] = [f"-r {path}" for path in strings(value, "file")]
        for keys in (
            ("tool", "flit", "metadata", "requires-extra"),
            ("tool", "poetry", "extras"),
            ("project", "optional-dependencies"),
        ):
            extras |= {name: strings(value) for name, value in table(self.pyproject, *keys).items()}
        return extras


def _group_lines(entries: object) -> list[str]:
    return [string(entry) or f"--group {string(entry, 'include-group')}" for entry in array(entries)]


def _pdm_group_lines(entries: object) -> list[str]:
    return [re.sub(r".*file:///\$\{PROJECT_ROOT\}/([^#]*).*", r"-e ./\1", entry) for entry in strings(entries)]


def _setup_arguments(module: ast.Module) -> dict[str, ast.expr]:
    """Return the keywords of the call to `setup`, with each variable replaced by what was assigned to it."""
    assigned = assignments(module)

    def resolved(value: ast.expr) -> ast.expr:
        return assigned.get(value.id, value) if isinstance(value, ast.Name) else value

    arguments: dict[str, ast.expr] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup":
            arguments |= {keyword.arg: resolved(keyword.value) for keyword in node.keywords if keyword.arg}
    extras = arguments.get("extras_require")
    if isinstance(extras, ast.Dict):
        arguments["extras_require"] = ast.Dict(extras.keys, [resolved(value) for value in extras.values])
    return arguments


def _strings_in(node: ast.expr | None) -> list[str]:
    """Return the literal strings of a string, a list or a sum of lists."""
    found = []
    pending = [node]
    for part in pending:
        if isinstance(part, ast.Constant) and isinstance(part.value, str):
            found.append(part.value)
        elif isinstance(part, ast.List | ast.Tuple):
            pending += part.elts
        elif isinstance(part, ast.BinOp):
            pending += [part.left, part.right]
    return found
