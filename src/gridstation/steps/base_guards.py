"""Guards against two things that can happen to the base: it is rewound, or a builder pushes to it."""

from gridstation.base.text import listed, printable
from gridstation.engine.outcomes import Escalate, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.git.comparing import changed_paths, patch_between
from gridstation.steps.circuits import RELAND
from gridstation.steps.facts import BRANCH_HANDED_OVER, Fact
from gridstation.steps.plans.passed import ON_WITHDRAWN
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import BUILDERS_COMMITS

REWOUND = Fact("base_rewound", tuple[str, str])
"""The base as it was before a rewind, and after."""
_WITHDRAWN_LINES_SHOWN = Fact("withdrawn_lines_shown", tuple[int, str])
"""The round and the tree for which a gate has said that withdrawn lines would come back."""
_SHORTEST_DISTINCTIVE_LINE = 8


def on_withdrawn_commits(workspace: StepWorkspace, *, within: float) -> Rewind | None:
    """Send the change back if it is built on commits that were taken off the base.

    To merge it would bring those commits back, and they may hold a secret.
    """
    repository, base = workspace.repository, workspace.change.base
    tip = repository.latest_base(within=within)
    # In a stack, the lowest change goes back, and the others follow it.
    if tip == base or workspace.target.foundation.tops or repository.is_ancestor(base, tip):
        return None
    summary = f"{repository.base_label} was rewound, and the change stood on what was taken back."
    return Rewind(RELAND, summary, facts=ON_WITHDRAWN.set(workspace.change.head))


def history_holds_withdrawn(workspace: StepWorkspace) -> Escalate | None:
    """Return the gate for a rewound base if the change holds people's commits, which must stay."""
    if not workspace.change.parents:
        return None
    branch, label = workspace.worktree.branch, workspace.repository.base_label
    summary = f"{label} was rewound, and {branch} holds what was taken back, below people's commits."
    if BRANCH_HANDED_OVER.of(workspace.session):
        return Escalate("delivery", summary, (Remedy(f"Rebase it onto {label} without that, then:", "resolve"),))
    return Escalate(
        "delivery",
        summary,
        f"Save those commits, close its pull request, and delete {branch} on the remote. Then start it over with: "
        'grid park {bead} --reason "..." && grid unpark {bead}',
    )


def brings_back_withdrawn(workspace: StepWorkspace) -> Escalate | None:
    """Return a gate if the change adds lines that were taken off the base.

    A conflict shows the builder those lines as if they were its own. They may be secret, so the gate names only files.
    """
    rewound = REWOUND.of(workspace.session)
    this_change = workspace.session.state.round, workspace.change.tree
    if not rewound or _WITHDRAWN_LINES_SHOWN.of(workspace.session) == this_change:
        return None
    repository, change = workspace.repository, workspace.change
    before, after = rewound
    if not repository.resolve(before):
        return None  # The user has purged it.
    withdrawn = _added_lines(patch_between(repository, after, before, "-U0"))
    withdrawn -= _added_lines(patch_between(repository, before, after, "-U0"))
    paths = [
        printable(path)
        for path in changed_paths(repository, change.base, change.head)
        if withdrawn & _added_lines(patch_between(repository, change.base, change.head, "-U0", paths=[path]))
    ]
    if not paths:
        return None
    return Escalate(
        "delivery",
        f"The change would bring back lines that were taken off {repository.base_label}, in {listed(paths)}.",
        (Remedy("Have them taken out", "rework"), Remedy("Or, if they are harmless:", "resolve")),
        facts=_WITHDRAWN_LINES_SHOWN.set(this_change),
    )


def _added_lines(diff: bytes) -> set[bytes]:
    """Return the lines that a diff adds, except short ones such as a closing brace."""
    lines = (line[1:].strip() for line in diff.splitlines() if line.startswith(b"+") and not line.startswith(b"+++ "))
    return {line for line in lines if len(line) >= _SHORTEST_DISTINCTIVE_LINE}


def pushed_by_the_builder(workspace: StepWorkspace) -> Escalate | None:
    """Return a gate if a builder's own commits are on the base. Outside the sandbox, it can find a way to push."""
    repository = workspace.repository
    if not (own := BUILDERS_COMMITS.of(workspace.session)):
        return None
    new_on_base = repository.git("rev-list", repository.latest_base(), "--not", workspace.change.base, "--").split()
    if not (pushed := [commit for commit in own if commit in new_on_base]):
        return None
    return Escalate(
        "delivery",
        f"The builder itself pushed {listed([sha[:10] for sha in pushed])} to {repository.base_label}, unchecked.",
        (f"Read that with: git show {pushed[0][:10]}", Remedy("Keep or revert it there, then:", "resolve")),
        facts=BUILDERS_COMMITS.set([]),
    )
