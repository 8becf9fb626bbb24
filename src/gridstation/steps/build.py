"""The builder: one agent that changes the worktree."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.errors import stop_if_disk_is_full
from gridstation.base.text import counted, listed, printable
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Advance, Again, Escalate, Finding, Outcome, Rewind
from gridstation.git.change import Change, builders_commits, told_conflicts
from gridstation.git.git import GitError
from gridstation.runtime.jobs import Job
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.checkout import checkout_of
from gridstation.steps.circuits import REBUILD
from gridstation.steps.conventions import instructions, recent_subjects
from gridstation.steps.discovery.model import dossier_of, gathered_of
from gridstation.steps.facts import clipped, plain
from gridstation.steps.make_worktree import RED_BASE_OUTPUT
from gridstation.steps.message import MAX_SUMMARY_CHARACTERS
from gridstation.steps.skills import skill_references
from gridstation.steps.spec.model import spec_of
from gridstation.steps.step_workspace import BUILDERS_COMMITS, StepWorkspace, pinning

MOST_FILES_IN_A_RECEIPT = 50
UNTAKEN = "untaken"
"""The fact that a builder finished and its work could not be committed, so that a retry does not pay for it again."""
HOOKS_REFUSED = "hooks_refused"
"""The fact that they may have refused the message, so that a new one counts although no file has changed."""
QUESTION, DECLINED = "question", "declined"
"""The kinds of gate that `grid answer` answers."""
_STOPPED = "builder_stopped"
_MOST_CHARACTERS = 4000


class BuildResult(Struct, frozen=True):
    summary: str = ""
    subject: str = ""
    question: str = ""
    declined: str = ""


class Build(AgentStep):
    role = "build"
    tier = "frontier"
    access = "write"
    result = BuildResult
    result_required = False

    def start(self, context: Context) -> Job | Outcome:
        state, workspace = context.session.state, self.workspace(context)
        if borrowed := workspace.borrowed_branch():
            return borrowed
        if (untaken := state.facts.get(UNTAKEN)) and untaken["round"] == state.round:
            workspace.make_ready()
            return _take_or_remember(workspace, untaken.get("subject", ""), untaken["summary"])
        return super().start(context)

    def prepare(self, workspace: StepWorkspace) -> None:
        workspace.make_ready()
        _return_to_branch(workspace)

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        session, state = workspace.session, workspace.session.state
        return {
            "spec": spec_of(session),
            "gathered": gathered_of(session),
            "dossier": dossier_of(session),
            "skills": skill_references(checkout_of(workspace)),
            "protected": workspace.project.config.protected,
            "plan": workspace.plans.first,
            "substations_plan": workspace.plans.substations if workspace.plans.own else "",
            "red_base_output": workspace.facts.get(RED_BASE_OUTPUT) if workspace.change.is_empty else None,
            "setup": workspace.project.config.setup,
            "hooks": workspace.project.config.hooks,
            "siblings": list(workspace.repository.siblings),
            "subjects": recent_subjects(workspace.repository, workspace.change.base),
            "instructions": instructions(workspace.repository, workspace.change.base),
            "stopped": workspace.facts.get(_STOPPED),
            "base": workspace.change.base,
            "round": state.round,
            "tried_before": state.steps[workspace.context.step.name].attempts > 1,
            "findings": state.findings,
            "notes": state.notes,
        }

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        given = result if isinstance(result, dict) else {}
        texts = {name: given.get(name) for name in BuildResult.__struct_fields__}
        said = BuildResult(**{name: printable(text).strip() for name, text in texts.items() if isinstance(text, str)})
        if said.question or said.declined:
            return _stop_for_a_person(said)
        return _take_or_remember(workspace, said.subject, said.summary[:MAX_SUMMARY_CHARACTERS])


def _stop_for_a_person(said: BuildResult) -> Escalate:
    """The worktree stays as the builder left it."""
    if said.question:
        kind, summary = QUESTION, f"The builder asks: {clipped(said.question, _MOST_CHARACTERS)}"
        remedy = 'Answer it with: grid answer {bead} "..."\nOr leave it to the builder with: grid gate resolve {gate}'
    else:
        kind, summary = DECLINED, f"The builder declined: {clipped(said.declined, _MOST_CHARACTERS)}"
        remedy = (
            'If it is wrong, tell it why with: grid answer {bead} "..."\n'
            'If it is right, put the bead aside with: grid park {bead} --reason "..."\n'
            "Or, if the base already does what was asked: grid bead close {bead}"
        )
    return Escalate(kind, summary, remedy, facts={_STOPPED: summary})


def _take_or_remember(workspace: StepWorkspace, subject: str, summary: str) -> Outcome:
    try:
        outcome = take_work(workspace, subject, summary)
    except GitError as error:
        stop_if_disk_is_full(error)
        remedy = f"It is in {workspace.worktree.path}. Mend the cause, then: grid gate resolve {{gate}}"
        outcome = Escalate("workspace", f"The builder's work could not be committed. {error.problem}", remedy)
    untaken = {"round": workspace.session.state.round, "subject": subject, "summary": summary}
    facts = {UNTAKEN: untaken if isinstance(outcome, Escalate) else None, _STOPPED: None, HOOKS_REFUSED: False}
    return replace(outcome, facts=outcome.facts | facts)


def take_hand_edits(workspace: StepWorkspace) -> Outcome:
    """Every job is cleared up after, so a difference here is a person's fix, made at a gate or during a pause."""
    taken = take_work(workspace, "", workspace.facts.get("built", {}).get("summary", ""))
    return Again("Took in edits made by hand.", facts=taken.facts) if isinstance(taken, Advance) else taken


def described_change(workspace: StepWorkspace, change: Change, **said: str) -> dict[str, Any]:
    """The facts that pin a change and tell of it."""
    files = workspace.repository.changed_files(change.base, change.head)
    shown = {"file_count": len(files), "files": files[:MOST_FILES_IN_A_RECEIPT]}
    return pinning(change) | {"built": workspace.facts.get("built", {}) | said | plain(shown)}


def take_work(workspace: StepWorkspace, subject: str, summary: str) -> Outcome:
    """Commits what is in the worktree and pins it. No change, or one with conflict markers, is a failed round."""
    if edited := workspace.worktree.edited_submodules(workspace.change.base):
        problem = f"The change has work inside the submodule {listed(edited)}, which belongs to another repository."
        remedy = f"Push it or move it out of {workspace.worktree.path}, then: grid gate resolve {{gate}}"
        return Escalate("submodule", problem, remedy)
    before = workspace.facts.get("built", {}).get("subject", "")
    subject = subject or before
    reword = not workspace.change.is_empty and (subject != before or bool(workspace.facts.get(HOOKS_REFUSED)))
    change = workspace.seal(subject, summary, reword=reword)
    if change.unmarked:
        problem = f"Its work was done on another commit, and part of it did not apply.\n{told_conflicts(change)}"
    elif change.is_empty:
        problem = "The builder changed nothing." + (f" It said: {summary}" if summary else "")
    elif change.conflicts:
        problem = f"Conflict markers are left in {listed(list(change.conflicts))}."
    else:
        facts = described_change(
            workspace, change, subject=subject, summary=summary, **_left_unresolved(workspace, change)
        )
        facts["built"]["ignored"] = ignored = listed(list(map(printable, workspace.worktree.personally_ignored())), 20)
        facts[BUILDERS_COMMITS] = builders_commits(workspace.worktree)
        changed = f"Changed {counted(facts['built']['file_count'], 'file')}."
        left_out = f" Your own ignore rules leave out {ignored}." if ignored else ""
        return Advance(changed + left_out, {"commit": change.head}, facts=facts)
    earlier = tuple(finding for finding in workspace.session.state.findings if finding.source != "build")
    return Rewind(REBUILD, problem, (*earlier, Finding("build", problem)), facts=pinning(change))


def _left_unresolved(workspace: StepWorkspace, change: Change) -> dict[str, str]:
    """For the receipt: the conflicts without markers whose files the builder then left alone."""
    before = workspace.change
    if not before.unmarked:
        return {}
    touched = [printable(path) for path in workspace.repository.changed_paths(before.head, change.head)]
    left = [told for told in before.unmarked if not any(told.startswith(f"{path}: ") for path in touched)]
    return {"unresolved": "\n".join(left)}


def _return_to_branch(workspace: StepWorkspace) -> None:
    """The station itself leaves the branch to deliver it."""
    worktree, change = workspace.worktree, workspace.change
    head = (worktree.admin / "HEAD").read_text().strip()
    if head == change.head and workspace.repository.resolve(worktree.branch_ref):
        worktree.git("checkout", "--quiet", worktree.branch, "--")
