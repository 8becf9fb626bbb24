"""What every code step works with: the session's worktree, its pinned change, and the jobs that run there."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from gridstation.agents.harness import Harness
from gridstation.base.errors import GridError
from gridstation.engine.capability import Context
from gridstation.engine.outcomes import Escalate
from gridstation.engine.remedies import Remedy
from gridstation.engine.slots import HOLDER
from gridstation.git import private
from gridstation.git.change import Change
from gridstation.git.changing import seal
from gridstation.git.clean_checkout import CleanCheckout
from gridstation.git.comparing import patch_between
from gridstation.git.hunks import FileDiff, file_diffs
from gridstation.git.siblings import place_siblings, save_siblings
from gridstation.git.target import Foundation, Target
from gridstation.git.working_copy import WorkingCopyStatus
from gridstation.git.worktree import Worktree
from gridstation.runtime.jobs import Job, Need
from gridstation.skills.in_worktree import place_skills
from gridstation.steps.checks.credentials import Credential, credentials_in, credentials_shown, hide
from gridstation.steps.compute.placement import is_elsewhere, label_for
from gridstation.steps.facts import BRANCH_HANDED_OVER, BUILT, CHANGE, FOUNDATION, HEAD_BEFORE_THEIRS, Built
from gridstation.steps.jobs import Access, end_job, local_job
from gridstation.steps.message import commit_message
from gridstation.steps.orders import plan_shell, plans_of, script_bytes
from gridstation.steps.project import Project, Projects
from gridstation.steps.services import StepServices

if TYPE_CHECKING:
    from gridstation.steps.compute.recipes import JobWork
    from gridstation.steps.plans.scripts import ShellScript


class StepWorkspace:
    """One attempt's view of its session: the project, the worktree and the change. It also makes jobs."""

    def __init__(self, services: StepServices, context: Context) -> None:
        self.services = services
        self.context = context
        self.session = context.session
        self.step_state = context.session.state.steps[context.step.name]
        foundation = FOUNDATION.of(context.session) or Foundation()
        self.project = _with_siblings_placed(services.projects, context.session.substation, foundation)
        self.repository = self.project.repository
        self.label = label_for(self.project.compute, context.step)
        self.plans = plans_of(context.session.order, self.project.config.validation_plan)
        self.target = Target(self.repository, foundation)
        self.lane = context.step.params.get("lane", "")
        self.attempt = self.step_state.attempt
        self.git_folder = context.folder / f"git-{self.attempt}"
        """Where this attempt's job has its own git repository."""

    @cached_property
    def worktree(self) -> Worktree:
        return Worktree(self.repository, self.context.folder, self.session.bead)

    @property
    def change(self) -> Change:
        change = CHANGE.of(self.session)
        assert change, "a step that uses the change must declare that it reads it"
        return change

    @property
    def built(self) -> Built:
        return BUILT.of(self.session) or Built()

    @property
    def checkout(self) -> Path:
        """The worktree, or the repository's root if there is none yet, as when a brief is previewed."""
        return self.worktree.path if self.worktree.exists else self.repository.root

    @property
    def files(self) -> tuple[FileDiff, ...]:
        return file_diffs(self.repository, self.change.base, self.change.head)

    @property
    def credentials(self) -> tuple[Credential, ...]:
        return credentials_in(self.repository, self.change.base, self.change.head)

    def diff(self) -> str:
        """Return the change as a patch for an agent to read. Even a credential that a person has allowed is hidden."""
        patch = patch_between(self.repository, self.change.base, self.change.head, "--find-renames")
        return self.without_credentials(patch.decode(errors="replace"))

    def without_credentials(self, text: str) -> str:
        """Return the text with each credential hidden that the change's patch shows."""
        return hide(text, credentials_shown(self.repository, self.change.base, self.change.head))

    @property
    def worker(self) -> str | None:
        """The other machine that this attempt's job has gone to."""
        place = self.context.runner.place(self.context.job_id)
        return place.holder if place and place.holder not in ("", HOLDER) else None

    def ensure_worktree(self) -> None:
        """Repair the worktree, or make it again. Between two steps the home may move, or someone may delete it."""
        worktree = self.worktree
        if not worktree.exists:
            if not self.repository.resolve(self.change.head):
                bead = quote(self.session.bead)
                raise GridError(
                    "Its worktree and its commit have been deleted.",
                    f"Start it over with: grid park {bead} --reason deleted && grid unpark {bead}",
                )
            worktree.create(self.change.head, detach=bool(BRANCH_HANDED_OVER.of(self.session)))
            self.copy_support_files(self.change.base)
        worktree.repair()

    def borrowed_branch(self) -> Escalate | None:
        """Return a gate if a person who was handed the branch has it checked out, for then it must not move."""
        branch = self.worktree.branch
        checkouts = self.repository.checkouts_of(branch) if BRANCH_HANDED_OVER.of(self.session) else []
        if not (elsewhere := [folder for folder in checkouts if folder != self.worktree.path]):
            return None
        problem = f"{branch} is checked out in {elsewhere[0]}, and the station needs it."
        return Escalate("checkout", problem, (Remedy("Switch to another branch there, then:", "resolve"),))

    def has_left_its_branch(self) -> bool:
        """Return whether the branch is in a person's hands. To reset the worktree would then move it."""
        is_handed_over = bool(BRANCH_HANDED_OVER.of(self.session))
        return is_handed_over and not (self.worktree.exists and self.worktree.status().on_branch)

    def return_to_branch(self) -> None:
        """Check the branch out again, if the station left it in order to hand it over."""
        head = (self.worktree.admin / "HEAD").read_text().strip()
        was_left = head in (self.change.head, HEAD_BEFORE_THEIRS.of(self.session))
        if was_left and self.repository.resolve(self.worktree.branch_ref):
            self.worktree.git("checkout", "--quiet", self.worktree.branch, "--")

    def copy_support_files(self, base: str, *, is_new: bool = False) -> None:
        """Add what a job needs in the worktree and no commit may hold: copied files, skills and siblings.

        A worktree that `is_new` holds exactly the base.
        """
        self.worktree.copy_in(self.project.config.copy)
        place_skills(self.worktree, self.project.assets, base, is_new=is_new)
        save_siblings(self.worktree, self.worktree.saved_ref)
        place_siblings(self.worktree)

    def job(
        self,
        command: Sequence[str],
        commit: str,
        access: Access,
        harness: Harness | None = None,
        *,
        work: "JobWork",
        checkout: CleanCheckout | None = None,
        base: str | None = None,
        network: bool = True,
        **more: Any,
    ) -> Job:
        """Return a job that runs `command` in the worktree, or in `checkout` if one is given.

        `work` describes the same command for a worker, which makes its own command line.
        """
        from gridstation.steps.compute.recipes import JobDetails

        session, project = self.session, self.project
        base = base or self.change.base
        grid_variables = {
            "GRID_HOME": str(self.project.home),
            "GRID_BEAD_ID": session.bead,
            "GRID_SESSION_ID": session.id,
            "GRID_STEP_PATH": self.context.step.name,
            "GRID_ROUND": str(session.state.round),
        }

        job_details = JobDetails(project.name, base, work, network)
        more |= {
            "commit": commit,
            "env": project.config.env | more.get("env", {}) | grid_variables,
            "keeps_changes": access == "write",
            "need": Need(self.label, msgspec.to_builtins(job_details)) if self.label else None,
        }
        if is_elsewhere(self.label):
            return Job(command=tuple(command), workdir=self.worktree.path, **more)
        # An earlier job may have cleaned them away. Jobs that only read run side by side, so they copy nothing.
        if access != "read" and checkout is None:
            self.copy_support_files(base)
        more |= {"base": base, "git_folder": self.git_folder, "harness": harness, "network": network}
        return local_job(project, checkout or self.worktree, command, access, **more)

    def script(
        self, script: "ShellScript", commit: str, checkout: CleanCheckout | None = None, base: str | None = None
    ) -> Job:
        """Return a job that runs the user's shell code. It goes in a file, so any length and character is safe."""
        from gridstation.steps.compute import recipes

        path = self.context.runner.files(self.context.job_id) / script.file
        return self.job(
            [plan_shell(), str(path)],
            commit,
            "scratch",
            work=recipes.Script(script.file),
            checkout=checkout,
            base=base,
            inputs={script.file: script_bytes(script.text)},
            timeout=script.timeout,
            network=script.network,
        )

    def after_job(self, access: Access) -> None:
        """Clean up after a job that ran in the worktree. Take in its commits if it had `write` access."""
        if access == "write" and self.worktree.exists:
            private.import_job_repository(self.worktree, self.git_folder)
        end_job(self.worktree, self.git_folder)
        self.ensure_worktree()

    def commit_change(self, subject: str, summary: str, *, reword: bool = False) -> Change:
        """Commit what is in the worktree, and return that as the new change."""
        note = self.context.folder / f"gathered-{self.attempt}.json"
        for_forge = self.project.delivery.uses_forge
        message_for = partial(commit_message, self.session.order, subject, summary, for_forge=for_forge)
        return seal(self.worktree, self.change, message_for, note, reword=reword)

    def status(self) -> WorkingCopyStatus:
        """Return the worktree's status. First undo a move that the station made and died before recording."""
        status = self.worktree.status()
        if status.head == self.change.head or not self.worktree.was_only_moved(status):
            return status
        self.worktree.force_to(self.change.head)
        return self.worktree.status()

    def has_edits(self) -> bool:
        """Return whether the worktree differs from the pinned change."""
        return not self.status().is_at(self.change.head)

    def save_and_reset(self, who: str) -> str:
        """Reset the worktree to the pinned change. Save any edits first, and return a remark that says so."""
        change = self.change
        status = self.status()
        if status.is_at(change.head):
            return "" if status.on_branch else self._take_branch_back()
        self.worktree.save(status, change.base, why=f"Changed by {who}; not shipped")
        self.worktree.discard(status, change.head)
        return f"The worktree was changed by {who}. That does not ship, and is saved as {self.worktree.saved_ref}."

    def _take_branch_back(self) -> str:
        """Check the branch out at the pinned change. Save any commits that a person added, and return a remark."""
        worktree, head = self.worktree, self.change.head
        tip = self.repository.resolve(worktree.branch_ref)
        remark = ""
        if tip and tip != head:
            self.repository.keep(worktree.saved_ref, f"{tip}^{{tree}}", [tip], "Added by a person; not shipped")
            remark = f"What was added to {worktree.branch} does not ship, and is saved as {worktree.saved_ref}."
        worktree.force_to(head)
        return remark


def _with_siblings_placed(projects: Projects, name: str, foundation: Foundation) -> Project:
    project = projects[name]
    commits = {
        projects[other].repository.root: commit for other, commit in foundation.siblings.items() if other in projects
    }
    return replace(project, repository=project.repository.with_siblings_at(commits)) if commits else project
