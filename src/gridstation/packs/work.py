"""The `Work` that a pack's capability is given, read from its session and from git."""

import posixpath
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gridstation.base.text import printable
from gridstation.extension.checks import Misuse
from gridstation.git.comparing import changed_paths
from gridstation.packs.circuits import bead_of
from gridstation.steps.commit_tree import CommitTree
from gridstation.steps.facts import CHANGE
from gridstation.steps.step_workspace import StepWorkspace


class WorkAtStep:
    """It asks git only for what is read, so a step that looks at the bead alone needs no worktree."""

    def __init__(self, workspace: StepWorkspace, *, resets_worktree: bool = False) -> None:
        self._workspace = workspace
        self._resets_worktree = resets_worktree
        self._has_seen_worktree = False
        self._remark = ""
        self.bead = bead_of(workspace.session.order)
        self.substation = workspace.session.substation
        self.params: Mapping[str, str] = dict(workspace.context.step.params)
        self.gate_resolved = escalation(workspace).items() <= workspace.session.state.facts.items()

    @property
    def worktree(self) -> Path:
        if self._resets_worktree and not self._has_seen_worktree and self._workspace.worktree.exists:
            self._remark = self._workspace.save_and_reset("an earlier step or a person")
        self._has_seen_worktree = True
        return self._workspace.checkout

    @property
    def base(self) -> str:
        return self._workspace.change.base

    @property
    def head(self) -> str:
        return self._workspace.change.head

    @cached_property
    def changed_files(self) -> Sequence[str]:
        return tuple(changed_paths(self._workspace.repository, self.base, self.head))

    def read(self, path: str | Path, /, *, at_base: bool = False) -> str | None:
        tree, name = self._trees[at_base], printable(posixpath.normpath(path))
        if posixpath.isabs(name):
            raise Misuse(f"Work.read cannot take {name}.", "Give a path from the repository's root.")
        return tree.text(name) if name in tree.files and not tree.is_opaque(name) else None

    @cached_property
    def _trees(self) -> list[CommitTree]:
        return [CommitTree(self._workspace.repository, commit) for commit in (self.head, self.base)]

    def _undo_writes(self) -> str:
        """Set aside what the pack's code wrote in the worktree. Return a remark on that, which may be empty."""
        workspace = self._workspace
        if not (self._has_seen_worktree and workspace.worktree.exists):
            return ""
        return workspace.save_and_reset(f"the step {workspace.context.step.name} or a person") or self._remark


def escalation(workspace: StepWorkspace) -> dict[str, object]:
    """The fact that an escalation leaves. Only a person's answer runs a step again in that round and on that tree."""
    change = CHANGE.of(workspace.session)
    return {
        f"escalated:{workspace.context.step.name}": [workspace.session.state.round, change.tree if change else None]
    }
