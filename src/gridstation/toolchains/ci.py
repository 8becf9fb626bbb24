"""Reads the commands of a project's CI jobs, as hints.

It goes by lines and indents, with no YAML parser, since a hint needs no more.
"""

import re
from collections.abc import Iterator
from textwrap import dedent

from gridstation.toolchains.project import ProjectFiles
from gridstation.toolchains.shell import UNKNOWN, Command, split

FILES = (".github/workflows/*.yml", ".github/workflows/*.yaml", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml")
_OTHER_WORK = re.compile(r"release|publish|deploy|docs|nightly|bench|codspeed|downstream|integration|e2e|fuzz", re.I)
_EXPRESSION = re.compile(r"\$\{\{.*?\}\}|<<.*?>>")
_SCRIPT_KEY = re.compile(r"( *(?:- +)?)(?:run|command|script|before_script|install):(.*)")
# A step that runs on some systems only, or in another folder.
_SPECIAL_STEP = re.compile(r"(?im)^[ -]*(if:.*(==|startsWith|contains).*(windows|macos|pypy|min)|working-directory:)")


def jobs(project: ProjectFiles) -> Iterator[list[Command]]:
    """Yield each job's commands. Files that are named for tests or CI come first."""
    paths = [path for path in project.matching(*FILES) if not _OTHER_WORK.search(path)]
    for path in sorted(paths, key=lambda path: not re.search(r"test|\bci\b", path, re.I)):
        text = re.sub(r"(?m)^ *#.*\n", "", _EXPRESSION.sub(UNKNOWN, project.text(path)))
        for job in _jobs_in(text):
            steps = [step for step in _steps_in(job) if not _SPECIAL_STEP.search(step)]
            yield [command for step in steps for script in _scripts_in(step) for command in split(script)]


def _jobs_in(text: str) -> list[str]:
    """Split the `jobs` table by its keys. A file without one counts as a single job."""
    found = re.search(r"^jobs: *\n\n*( +)", text, re.M)
    if not found:
        return [text]
    parts = re.split(rf"(?m)^(?={found[1]}\S)", text[found.start(1) :])
    return [part for part in parts if not _OTHER_WORK.search(part.partition("\n")[0])]


def _steps_in(job: str) -> list[str]:
    found = re.search(r"^ *steps: *\n\n*( *- )", job, re.M)
    return re.split(rf"(?m)^(?={found[1]})", job[found.start(1) :]) if found else [job]


def _scripts_in(step: str) -> Iterator[str]:
    """Yield a step's shell scripts, whether written as a literal block, a folded value or a list."""
    lines = step.splitlines()
    for number, line in enumerate(lines):
        if found := _SCRIPT_KEY.fullmatch(line):
            first = found[2].strip()
            block = _block(lines[number + 1 :], len(found[1]))
            if first.startswith("|"):
                yield block
            elif first:
                folded = re.sub(r"^>[-+]?", "", first) + " " + block
                yield _unquoted(" ".join(folded.split()))
            else:
                yield from (_unquoted(item.removeprefix("- ").strip()) for item in block.splitlines())


def _block(lines: list[str], indent: int) -> str:
    """Return the lines that belong to a key at `indent`: those that are deeper, and the items of its list."""
    belongs = re.compile(rf" {{{indent}}}[ -]| *$")
    end = next((number for number, line in enumerate(lines) if not belongs.match(line)), len(lines))
    return dedent("\n".join(lines[:end]))


def _unquoted(value: str) -> str:
    found = re.fullmatch(r"""(["'])(.*)\1""", value)
    return found[2] if found else value
