"""Takes back parts of the change, one at a time, and lists those that no test misses. It stops nothing."""

from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import counted, duration, listed, printable
from gridstation.engine.outcomes import Advance, Failed, Outcome
from gridstation.git.hunks import Hunk, commit_with, taken_back
from gridstation.steps.checks.changed_tests import indentation
from gridstation.steps.checks.code_edits import code_lines
from gridstation.steps.checks.file_kinds import is_lock, is_manifest, is_prose, is_source
from gridstation.steps.checks.trial import ChangedFile, first_test_line, trial_commits
from gridstation.steps.facts import CHANGE, Output, as_stored
from gridstation.steps.plans.model import Procedure, ScriptRun
from gridstation.steps.plans.passed import PASSED, binding_plans
from gridstation.steps.plans.step import RunsStep
from gridstation.steps.step_workspace import StepWorkspace

MOST_PARTS = 16
"""Each part may take two jobs, and a step has at most `MOST_REPEATS`."""


class UntestedPart(Struct, frozen=True):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Untested(Struct, frozen=True):
    parts: list[UntestedPart] = []
    """Those without which the plans still pass."""
    tried: int = 0
    total: int = 0

    @property
    def text(self) -> str:
        if not self.total:
            return ""
        left = self.total - self.tried
        untried = f" {counted(left, 'more part')} did not fit in the budget." if left else ""
        if not self.parts:
            return f"The plans fail without each of the {counted(self.tried, 'part')} that were tried.{untried}"
        places = listed(list(map(str, self.parts)), MOST_PARTS)
        return (
            f"The plans pass without {len(self.parts)} of the {counted(self.tried, 'part')} tried: {places}.{untried}"
        )


UNTESTED = Output("untested", "check.untested", Untested)


class FindUntested(RunsStep):
    """Finds the parts that no test misses."""

    access = "none"
    reads = (CHANGE, PASSED)

    def skip(self, workspace: StepWorkspace) -> str | None:
        if not workspace.project.config.untested_seconds:
            return "`untested_seconds` is 0."
        return None if _parts(workspace) else "It changes no code."

    def procedure(self, workspace: StepWorkspace) -> Procedure[Outcome]:
        change, parts = workspace.change, _parts(workspace)
        script = "\n".join(f"(\n{plan}\n) || exit" for plan in binding_plans(workspace.session, workspace.plans))
        seconds_left = float(workspace.project.config.untested_seconds)
        longest = 0.0
        untested = []
        tried = 0
        for file, hunk in parts[:MOST_PARTS]:
            if seconds_left <= longest:
                break
            place = UntestedPart(printable(file.path), hunk.new_start + 1)
            commit = _without(workspace, file, hunk)
            result = yield ScriptRun(f"Without {place}, the plan", commit, change.base, script, timeout=seconds_left)
            if result.ending == "timeout":
                break
            tried += 1
            seconds_left -= result.seconds + result.setup_seconds
            longest = max(longest, result.seconds + result.setup_seconds)
            if result.exited_well:
                untested.append(place)
        found = Untested(sorted(untested, key=lambda part: (part.path, part.line)), tried, len(parts))
        budget = duration(workspace.project.config.untested_seconds)
        return Advance(
            found.text if tried else f"The plans do not finish within {budget}.",
            as_stored(found if tried else Untested()),
        )

    def give_up(self, workspace: StepWorkspace, failed: Failed) -> Outcome:
        return Advance(f"It could not be found out. {failed.summary}", facts=failed.facts)


def _without(workspace: StepWorkspace, file: ChangedFile, hunk: Hunk) -> str:
    text = taken_back(file.new, [hunk])
    edit = file.diff.old if text == file.old else (file.diff.new.mode, text)
    return commit_with(workspace.repository, workspace.change.head, {file.path: edit})


def _parts(workspace: StepWorkspace) -> list[tuple[ChangedFile, Hunk]]:
    """Return the parts of the change's code, source before data and the largest first."""
    files = [file for file in trial_commits(workspace.repository, workspace.change).code if _is_to_be_tested(file)]
    parts = [
        (file, part) for file in files for hunk in file.diff.hunks for part in _split(hunk) if _is_code(file, part)
    ]
    return sorted(parts, key=lambda part: (not is_source(part[0].path), -len(part[1].added) - len(part[1].removed)))


def _is_to_be_tested(file: ChangedFile) -> bool:
    path = file.path
    is_settings = is_manifest(path) or is_lock(path) or path.startswith(".")
    return file.diff.new.is_plain and not (is_prose(path) or is_settings)


def _is_code(file: ChangedFile, hunk: Hunk) -> bool:
    return bool(code_lines([*hunk.removed, *hunk.added])) and hunk.new_start < first_test_line(file.new) - 1


def _split(hunk: Hunk) -> list[Hunk]:
    """Split added code into its outermost blocks, such as functions. A new file would else be one part."""
    added = hunk.added
    depths = [indentation(line) for line in added if line.strip()]
    if hunk.removed or not depths:
        return [hunk]
    first = next(number for number, line in enumerate(added) if line.strip())
    starts = [
        number
        for number in range(first + 1, len(added))
        if added[number].strip() and not added[number - 1].strip() and indentation(added[number]) == min(depths)
    ]
    bounds = pairwise([first, *starts, len(added)])
    return [replace(hunk, new_start=hunk.new_start + start, added=added[start:end]) for start, end in bounds]
