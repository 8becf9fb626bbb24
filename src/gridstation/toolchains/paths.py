"""Lists the paths that each kind of project file depends on. Each function takes the project and one file's path."""

import re
from collections.abc import Iterator

from gridstation.toolchains.compiled import without_comments
from gridstation.toolchains.project import ProjectFiles, strings, table

_PATH_KEYS = ("path", "members")
_PACKAGE_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "resolutions", "overrides", "pnpm")
# pip's own forms, then pdm's and hatch's ways to say "from this file's folder".
_REQUIREMENT = re.compile(
    r"""(?:^\s*(?:-e\s*|--editable[ =])?|@\s*)["']?(?:file:(?://)?)?"""
    r"""(?:/?\$\{PROJECT_ROOT\}/|\{root:uri\}/|\{toxinidir\}/)?((?:\./)?\.\./[^\s#;\["']+)""",
    re.M,
)


def in_toml(project: ProjectFiles, path: str) -> Iterator[str]:
    """Yield the paths in a Cargo.toml or pyproject.toml: each `path` key, workspace members and requirements."""
    for key, value in _strings_under("", project.data(path)):
        if key in _PATH_KEYS:
            yield value
        elif re.search("dependenc|deps", key):
            yield from _REQUIREMENT.findall(value)


def in_requirements(project: ProjectFiles, path: str) -> list[str]:
    """List the paths in a requirements file, made relative to it. pip resolves them from the repository's top."""
    return ["../" * path.count("/") + found for found in _REQUIREMENT.findall(project.text(path))]


def in_package(project: ProjectFiles, path: str) -> Iterator[str]:
    package = project.data(path)
    yield from strings(package, "workspaces")
    for key in _PACKAGE_KEYS:
        for _, value in _strings_under(key, table(package, key)):
            if found := re.fullmatch(r"(?:file:|link:|portal:|(?=\.\./))(.+)", value):
                yield found[1]


def in_go(project: ProjectFiles, path: str) -> list[str]:
    """List the paths of `replace` and `use`, which are the only directives that take a relative path."""
    found = re.findall(r'"(\.\.?/[^"\n]*)"|(?<![^\s(>])(\.\.?/[^\s)]*)', without_comments(project, path))
    return [quoted or bare for quoted, bare in found]


def in_gradle(project: ProjectFiles, path: str) -> list[str]:
    return re.findall(r"""\bincludeBuild[\s(]*(?:file\()?["']([^"'\n]+)""", without_comments(project, path))


def in_mix(project: ProjectFiles, path: str) -> list[str]:
    return re.findall(r'(?m)^[^#\n]*\bpath:\s*"([^"\n]+)"', project.text(path))


def _strings_under(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield each nested string with its key. Inside a table of dependencies, that is the table's key, or a path key."""
    pending = [(key, value)]
    for key, value in pending:
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, dict):
            inherits = "dependenc" in key
            pending += [(key if inherits and name not in _PATH_KEYS else name, item) for name, item in value.items()]
