"""Turns poetry's own tables into standard requirements."""

import re

from gridstation.toolchains.project import array, string, strings, table


def groups(poetry: object) -> dict[str, list[str]]:
    """Map each group in [tool.poetry] to its requirements. `main` holds those of the project itself."""
    found = {name: requirements(table(group, "dependencies")) for name, group in table(poetry, "group").items()}
    for name, key in (("main", "dependencies"), ("dev", "dev-dependencies")):
        if key in table(poetry):
            found[name] = found.get(name, []) + requirements(table(poetry, key))
    return found


def requirements(dependencies: dict[str, object]) -> list[str]:
    return [
        _requirement(name, variant)
        for name, value in dependencies.items()
        for variant in array(value) or [value]
        if name != "python" and table(variant).get("optional") is not True
    ]


def specifier(constraint: str) -> str:
    """Translate a constraint such as `^1.2`. Of several alternatives it takes the last, which is the newest."""
    clauses = re.findall(r"([\^~<>=!]*) *(\d[\w.*+]*)", constraint.rpartition("|")[2], re.A)
    return ",".join(_clause(operator, version) for operator, version in clauses)


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{'==' if operator in ('', '=') else operator}{version}"
    version = version.removesuffix(".*")
    numbers = [int(number) for number in re.findall(r"(?:^|\.)(\d{1,9})", version)]
    last = len(numbers) - 1
    first_nonzero = next((at for at, number in enumerate(numbers) if number), last)
    # The upper bound raises the minor number for `~`, and the first number that is not zero for `^`.
    raised = min(1, last) if operator == "~" else first_nonzero
    return f">={version},<{'.'.join(map(str, [*numbers[:raised], numbers[raised] + 1]))}"


def _requirement(name: str, value: object) -> str:
    if path := string(value, "path"):
        return f"-e {path if path.startswith('.') else './' + path}"
    if extras := strings(value, "extras"):
        name += f"[{','.join(extras)}]"
    if git := string(value, "git"):
        revision = string(value, "rev") or string(value, "tag") or string(value, "branch")
        source = f" @ git+{git}@{revision}" if revision else f" @ git+{git}"
    elif url := string(value, "url"):
        source = f" @ {url}"
    else:
        source = specifier(string(value) or string(value, "version"))
    pythons = re.findall(r"([<>=!~]+)([^,]+)", specifier(string(value, "python")))
    markers = [f'python_version {operator} "{version}"' for operator, version in pythons]
    if platform := string(value, "platform"):
        markers.append(f'sys_platform == "{platform}"')
    if marker := string(value, "markers"):
        markers.append(f"({marker})")
    return f"{name}{source} ; {' and '.join(markers)}" if markers else name + source
