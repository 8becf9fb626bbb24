"""The `Work` that a pack's capability is given, read from its session and from git."""

import posixpath
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gridstation.base.text import printable
from gridstation.extension.checks import Misuse
from gridstation.packs.circuits import bead_of
from gridstation.steps.checkout import restore
from gridstation.steps.commit_tree import CommitTree
from gridstation.steps.step_workspace import StepWorkspace, pinned_change


class WorkAtStep:
    """It asks git only for what is read, so a step that looks at the bead alone needs no worktree."""

    def __init__(self, workspace: StepWorkspace) -> None:
        self._workspace = workspace
        self._remarks: list[str] = []
        self.bead = bead_of(workspace.session.order)
        self.substation = workspace.session.substation
        self.params: Mapping[str, str] = dict(workspace.context.step.params)
        self.gate_resolved = escalation(workspace).items() <= workspace.facts.items()

    @cached_property
    def worktree(self) -> Path:
        self._remarks.append(restore(self._workspace, "an earlier step"))
        return self._workspace.worktree.path

    @property
    def base(self) -> str:
        return self._workspace.change.base

    @property
    def head(self) -> str:
        return self._workspace.change.head

    @cached_property
    def changed_files(self) -> Sequence[str]:
        return tuple(self._workspace.repository.changed_paths(self.base, self.head))

    def read(self, path: str | Path, /, *, at_base: bool = False) -> str | None:
        tree, name = self._trees[at_base], printable(posixpath.normpath(path))
        if posixpath.isabs(name):
            raise Misuse(f"Work.read cannot take {name}.", "Give a path from the repository's root.")
        return tree.text(name) if name in tree.files and not tree.is_opaque(name) else None

    @cached_property
    def _trees(self) -> list[CommitTree]:
        return [CommitTree(self._workspace.repository, commit) for commit in (self.head, self.base)]

    def _put_back(self) -> str:
        """Undoes what the function wrote. The answer is a remark on all that was set aside, or empty."""
        if self._remarks:
            self._remarks.append(restore(self._workspace, f"the step {self._workspace.context.step.name}"))
        return " ".join(filter(None, self._remarks))


def escalation(workspace: StepWorkspace) -> dict[str, object]:
    """The fact that an escalation leaves. Only a person's answer runs a step again in that round and on that tree."""
    change = pinned_change(workspace.session)
    return {
        f"escalated:{workspace.context.step.name}": [workspace.session.state.round, change.tree if change else None]
    }
