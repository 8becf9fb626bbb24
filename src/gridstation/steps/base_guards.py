"""Guards against two things that can happen to the base: it is rewound, or a builder pushes to it."""

from gridstation.base.text import listed, printable
from gridstation.engine.outcomes import Escalate, Rewind
from gridstation.engine.remedies import Remedy
from gridstation.steps.circuits import RELAND
from gridstation.steps.facts import Fact
from gridstation.steps.plans.passed import ON_WITHDRAWN
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.take_work import BUILDERS_COMMITS

REWOUND = Fact("base_rewound", tuple[str, str])
"""The base as it was before a rewind, and after."""
_ALLOWED_BACK = Fact("withdrawn_lines_shown", tuple[int, str])
"""The round and the tree for which a gate has said that withdrawn lines would come back."""
_SHORTEST_TELLING_LINE = 8


def on_withdrawn_commits(workspace: StepWorkspace, *, within: float) -> Rewind | None:
    """To merge such a change would bring back what was taken off the base, which may be a secret."""
    tip, base = workspace.target.latest(within=within), workspace.change.base
    if tip == base or workspace.repository.is_ancestor(base, tip):
        return None
    summary = f"{workspace.target.label} was rewound, and the change stood on what was taken back."
    return Rewind(RELAND, summary, facts=ON_WITHDRAWN.set(workspace.change.head))


def history_holds_withdrawn(workspace: StepWorkspace, base: str) -> Escalate | None:
    """People's commits on a pull request are never rewritten, so the station cannot take out what lies below them."""
    repository, change = workspace.repository, workspace.change
    if not change.parents or repository.is_ancestor(change.base, base):
        return None
    branch = workspace.worktree.branch
    return Escalate(
        "delivery",
        f"{workspace.target.label} was rewound, and {branch} holds what was taken back, below people's commits.",
        f"Save those commits, close its pull request, and delete {branch} on the remote. Then start it over with: "
        'grid park {bead} --reason "..." && grid unpark {bead}',
    )


def brings_back_withdrawn(workspace: StepWorkspace) -> Escalate | None:
    """A conflict shows the builder what the base has taken back as if it were its own. The lines are not repeated."""
    rewound = REWOUND.of(workspace.session)
    this_change = workspace.session.state.round, workspace.change.tree
    if not rewound or _ALLOWED_BACK.of(workspace.session) == this_change:
        return None
    repository, change = workspace.repository, workspace.change
    before, after = rewound
    if not repository.resolve(before):
        return None  # The user has purged it.
    withdrawn = _added_lines(repository.diff(after, before, "-U0")) - _added_lines(
        repository.diff(before, after, "-U0")
    )
    paths = [
        printable(path)
        for path in repository.changed_paths(change.base, change.head)
        if withdrawn & _added_lines(repository.diff(change.base, change.head, "-U0", paths=[path]))
    ]
    if not paths:
        return None
    return Escalate(
        "delivery",
        f"The change would bring back lines that were taken off {workspace.target.label}, in {listed(paths)}.",
        (Remedy("Have them taken out", "rework"), Remedy("Or, if they are harmless:", "resolve")),
        facts=_ALLOWED_BACK.set(this_change),
    )


def _added_lines(diff: bytes) -> set[bytes]:
    """Short ones, such as a closing brace, say nothing."""
    lines = (line[1:].strip() for line in diff.splitlines() if line.startswith(b"+") and not line.startswith(b"+++ "))
    return {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}


def pushed_by_the_builder(workspace: StepWorkspace) -> Escalate | None:
    """A job's own repository cannot push, but outside the sandbox a determined builder can get round that."""
    repository, own = workspace.repository, BUILDERS_COMMITS.of(workspace.session)
    if not own:
        return None
    new_on_base = repository.git("rev-list", repository.latest_base(), "--not", workspace.change.base, "--").split()
    if not (pushed := [commit for commit in own if commit in new_on_base]):
        return None
    return Escalate(
        "delivery",
        f"The builder itself pushed {listed([one[:10] for one in pushed])} to {repository.base_label}, unchecked.",
        (f"Read that with: git show {pushed[0][:10]}", Remedy("Keep or revert it there, then:", "resolve")),
        facts=BUILDERS_COMMITS.set([]),
    )
