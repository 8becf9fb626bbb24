"""Stops a change to a protected path for a person, before it lands."""

import hashlib
from collections.abc import Sequence

from gridstation.base.text import listed, printable, program_output
from gridstation.engine.outcomes import Advance, Escalate, Finding, Outcome
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Session
from gridstation.git.change import Change
from gridstation.git.git import nul_joined, nul_split
from gridstation.git.repository import Repository
from gridstation.steps.code_step import CodeStep
from gridstation.steps.facts import Fact, Output
from gridstation.steps.plans import hooks
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import with_remark

_SHOWN = Fact("protected_shown", tuple[int, str])
"""The round in which a gate showed protected paths, and a digest of those."""
_ALLOWED = Output("allowed", "check.protected", dict[str, list[str]])
DIFF_BYTES = 8000


class ProtectedPaths(CodeStep):
    """Gates a change to a protected path.

    It follows the rebase, which carries an edit along to wherever the base has moved its file. Once it has gated, only
    `gate resolve` runs it again in the same round, so that is the person's consent.
    """

    def run(self, workspace: StepWorkspace) -> Outcome:
        change, repository, config = workspace.change, workspace.repository, workspace.project.config
        patterns = list(config.protected)
        if patterns and (config.hooks or hooks.has_pre_push(repository)):
            patterns += hooks.tracked_settings(repository)
        if not (paths := protected_paths(repository, change, patterns)):
            return Advance("It touches no protected path.")
        names = list(map(printable, paths))
        shown = workspace.session.state.round, hashlib.sha256(nul_joined(paths)).hexdigest()
        if _SHOWN.of(workspace.session) == shown:
            allowed = Advance(f"A person allowed its change to {listed(names)}.", {"allowed": names[:50]})
            if workspace.has_left_its_branch():
                return allowed
            # Only after a gate can the worktree have changed since the rebase.
            workspace.ensure_worktree()
            return with_remark(allowed, workspace.save_and_reset("a person"))
        diff = repository.git.checked("diff-tree", "-p", "--no-color", *_selection(change, patterns))
        evidence = program_output(diff.stdout[:DIFF_BYTES])
        if len(diff.stdout) > DIFF_BYTES:
            evidence += f"\n[Cut. See the whole with: git diff {change.base[:10]} {change.head[:10]}]"
        return Escalate(
            "protected",
            f"The change touches a protected path: {listed(names)}.",
            (Remedy("Allow it", "resolve"), Remedy("Or have it undone", "rework")),
            (Finding("protected paths", evidence),),
            facts=_SHOWN.set(shown),
        )


def allowed_paths(session: Session) -> list[str]:
    """Return the protected paths that a person has allowed the change to touch."""
    return (_ALLOWED.of(session) or {}).get("allowed", [])


def protected_paths(repository: Repository, change: Change, patterns: Sequence[str]) -> list[str]:
    if not patterns:
        return []
    return nul_split(repository.git("diff-tree", "-r", "--name-only", "-z", *_selection(change, patterns)))


def _selection(change: Change, patterns: Sequence[str]) -> list[str]:
    """Return the arguments of `git diff-tree` that select the change's files that match the patterns.

    As in .gitignore, a pattern with no slash holds at any depth, and a folder covers what is in it.
    """
    names = (pattern.rstrip("/") for pattern in patterns)
    globs = (name if "/" in name else f"**/{name}" for name in names)
    # Without regard to case, since on some machines GRID.TOML is grid.toml.
    specs = [f":(glob,icase){glob.lstrip('/')}{below}" for glob in globs for below in ("", "/**")]
    return [change.base, change.head, "--", *specs]
