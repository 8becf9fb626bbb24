"""Runs a pack's `AgentStep` as the station runs its own."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any, cast, get_args

import msgspec

from gridstation.agents.results import result_schema
from gridstation.base.errors import GridError
from gridstation.base.text import decode_file, one_line, printable
from gridstation.config import Tier
from gridstation.engine.outcomes import Advance, Escalate, Failed, Outcome
from gridstation.engine.transitions import FIX_REMEDY
from gridstation.extension import agent_step as public
from gridstation.extension.checks import Misuse, check_kind
from gridstation.packs.calling import SUMMARY_CHARACTERS, Trouble, called, fault, outcome_of
from gridstation.packs.work import WorkAtStep
from gridstation.runtime.jobs import Job
from gridstation.steps.agent_step import AgentStep
from gridstation.steps.services import StepServices
from gridstation.steps.step_workspace import StepWorkspace
from gridstation.steps.worktree_access import with_remark


class _Stop(GridError):
    """Carries the outcome for a pack's method that broke, out of a place which cannot return one."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.summary)
        self.outcome = outcome


class PackAgentStep(AgentStep):
    edited_by = "an earlier step or a person"
    brief_bytes = 150_000

    def __init__(self, name: str, services: StepServices, step: public.AgentStep) -> None:
        super().__init__(name, services)
        self._step = step
        if step.tier not in get_args(Tier):
            raise Misuse(f"Its tier cannot be {step.tier!r}.", 'Give "frontier", "mid" or "cheap".')
        self.tier = cast(Tier, step.tier)
        self.result = _result_of(step)
        self._instructions = _prompt_of(step)

    @property
    def does(self) -> str:
        return (type(self._step).__doc__ or self.name).strip().partition("\n")[0]

    @property
    def prompt(self) -> str:
        """The home's own prompt for this role, or else the one that frames every pack's instructions."""
        is_overridden = any(path.stem == self.role for path in self.briefs.overrides("prompts"))
        return self.role if is_overridden else "pack-step"

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        # Asked here and not by `skip`, so that it sees a person's fix in the worktree.
        work = WorkAtStep(workspace)
        if work.gate_resolved:
            return Advance("A person has resolved its gate on this change.", skipped=True)
        why = called(self._step.skip, work)
        work._undo_writes()
        if isinstance(why, Trouble):
            return why
        if why and not isinstance(why, str):
            return fault(f"The skip of {self.name} answered {repr(why)[:80]}, which is no reason in words, or None.")
        if why:
            return Advance(one_line(str(why), SUMMARY_CHARACTERS), skipped=True)
        try:
            return super().run(workspace)
        except _Stop as stop:
            return stop.outcome

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        work = WorkAtStep(workspace)
        texts = called(self._step.material, work)
        work._undo_writes()
        if isinstance(texts, Trouble):
            raise _Stop(texts)
        if not isinstance(texts, Mapping):
            raise _Stop(fault(f"The material of {self.name} is {repr(texts)[:80]}, which is no dict of texts."))
        return super().material(workspace) | {
            "instructions": self._instructions,
            "texts": {one_line(str(heading)): printable(str(text)) for heading, text in texts.items()},
            "diff": "" if workspace.change.is_empty else workspace.diff(),
            "schema": msgspec.json.encode(result_schema(self.result)).decode(),
        }

    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        work = WorkAtStep(workspace)
        outcome = outcome_of(workspace, called(self._step.conclude, work, result))
        if isinstance(outcome, Failed):
            # The agent did its part, so asking it again would only spend.
            outcome = Escalate("failed", outcome.summary, FIX_REMEDY)
        return with_remark(outcome, work._undo_writes())


def _prompt_of(step: public.AgentStep) -> str:
    prompt = getattr(step, "prompt", None)
    check_kind("Its prompt", prompt, str | Path, "the text, or the Path of a Markdown file")
    return decode_file(prompt.read_bytes()) if isinstance(prompt, Path) else dedent(str(prompt))


def _result_of(step: public.AgentStep) -> type:
    result = getattr(step, "result", None)
    if not (isinstance(result, type) and is_dataclass(result)):
        raise Misuse(f"Its result cannot be {result!r:.100}.", "Give a dataclass.")
    result_schema(result)  # It refuses a field that JSON cannot hold.
    return result
