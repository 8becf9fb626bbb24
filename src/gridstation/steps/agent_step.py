"""A step that is one call to an agent. A subclass says what to ask, and what the answer means."""

import os
import time
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gridstation.agents.environments import AGENT_TERM, AgentEnvironment, role_of
from gridstation.agents.harness import (
    MAX_RESULT_BYTES,
    RESULT_FILE,
    Call,
    CallReport,
    Conversation,
    ExitOutput,
    Transcript,
    read_into,
)
from gridstation.agents.results import result_of, result_schema
from gridstation.agents.troubles import symptom
from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.config import Tier
from gridstation.engine.capability import Context, Demand, outcome_if_interrupted
from gridstation.engine.circuit import StepNode
from gridstation.engine.lease import lease_in
from gridstation.engine.outcomes import Again, Escalate, Failed, Finding, Outcome, Usage, Wait
from gridstation.engine.remedies import Remedy
from gridstation.engine.session import Order
from gridstation.runtime.jobs import Exit, Job
from gridstation.runtime.logs import LogReader, excerpt
from gridstation.steps.answers import answer_as
from gridstation.steps.briefs import BRIEF_FILE, USUAL_BRIEF_BYTES
from gridstation.steps.code_step import CodeStep
from gridstation.steps.compute.placement import is_elsewhere
from gridstation.steps.compute.recipes import AgentCall
from gridstation.steps.discovery.model import GATHERED, Gathered
from gridstation.steps.facts import Fact
from gridstation.steps.invocation import Invocation, Question, invocation
from gridstation.steps.jobs import Access
from gridstation.steps.past_objections import objections_for
from gridstation.steps.review.model import rulings_on_lanes
from gridstation.steps.services import StepServices
from gridstation.steps.spec.model import SPEC
from gridstation.steps.step_workspace import StepWorkspace

FAILURE_OUTPUT_BYTES = 4000


class StartedCall(Struct, frozen=True):
    """The record of a call, kept beside its job so that the log can be read even after grid.toml has changed."""

    program: str | None
    call: Call


class InterruptedConversation(Struct, frozen=True):
    """A conversation to go on with, if the same agent is asked again in the same round."""

    environment: str
    round: int
    conversation: Conversation


class TranscriptReader(Struct, frozen=True):
    """A call's transcript so far, and the log that it is read from."""

    log: LogReader
    transcript: Transcript


class AgentStep(CodeStep):
    """A step that calls an agent. Its role is its capability's name without `agent.`, and names its prompt too."""

    tier: Tier
    access: Access = "read"
    result: type
    """The shape of the agent's answer."""
    result_name = "answer"
    """What that answer is called when it is missing or malformed."""
    result_required = True
    brief_bytes = USUAL_BRIEF_BYTES
    gate_kind = "no-verdict"
    """The gate that opens when its tries are used up."""

    def __init__(self, name: str, services: StepServices) -> None:
        super().__init__(name, services)
        self.role = role_of(name)
        self.agents = services.agents
        self.briefs = services.briefs
        self._readers: dict[str, TranscriptReader] = {}
        self._readers_lock = Lock()

    @property
    def prompt(self) -> str:
        return self.role

    def material(self, workspace: StepWorkspace) -> dict[str, Any]:
        """Return the values that the prompt is filled in with. A preview calls it too, so it changes nothing."""
        session = workspace.session
        return {
            "order": session.order,
            "lane": workspace.lane,
            "plan": workspace.plans.first,
            "notes": session.state.notes,
            "rulings": rulings_on_lanes(session),
            "objections": objections_for(self.services.ledger, session, _files_in_question(workspace)),
        }

    def mend(self, workspace: StepWorkspace, result: Any) -> Any:
        """Return the agent's JSON with whatever should be put right before its shape is checked."""
        return result

    @abstractmethod
    def conclude(self, workspace: StepWorkspace, result: Any) -> Outcome:
        """Judge the `result` of an agent that ended by itself. It has its shape, unless it is not required."""

    def demand(self, substation: str, order: Order, step: StepNode) -> Demand:
        environment, model = self.choose(order, step)
        return Demand(f"agent:{environment.name}", self.tier, model)

    def run(self, workspace: StepWorkspace) -> Job | Outcome:
        context = workspace.context
        try:
            environment, model = self.choose(context.session.order, context.step)
        except GridError as error:
            remedy = f"{error.remedy}\nCorrect it with: grid bead update {{bead}} --set {AGENT_TERM}=..."
            return Escalate("agent", error.problem, remedy + "\nThen: grid approve {bead}")
        try:
            if not is_elsewhere(workspace.label):
                environment.check_installed()
        except GridError as error:
            return Wait(error.problem, error.remedy, backoff=60, needs_person=True)

        call = self._call(workspace, environment, model)
        job = self._job(workspace, environment, call)
        _call_record_path(context).write_bytes(msgspec.json.encode(StartedCall(environment.program, call)))
        return job

    def preview(self, context: Context) -> str:
        """Return the brief that `run` would send."""
        workspace = self.workspace(context)
        environment, model = self.choose(context.session.order, context.step)
        call = self._call(workspace, environment, model)
        return self._invocation(workspace, environment, call).inputs[BRIEF_FILE].decode()

    def spent(self, context: Context) -> Usage:
        with self._readers_lock:
            if usage := _usage_from_worker(context):
                return usage
            return self._read_new_output(context, final=False).transcript.usage(_result_file(context))

    def collect(self, workspace: StepWorkspace, ended: Exit) -> Outcome:
        context = workspace.context
        output = excerpt(context.runner, context.job_id, FAILURE_OUTPUT_BYTES)
        exit_output = ExitOutput(ended, _result_file(context), output.rpartition("\n")[2])
        with self._readers_lock:
            reader = self._read_new_output(context, final=True)
            usage = reader.transcript.usage(exit_output.result_file)
            report = reader.transcript.report(exit_output)
        call = reader.transcript.call
        usage = _usage_from_worker(context) or usage
        if ended.reason:
            # Its log may tell of a success whose work never came back.
            report = CallReport(trouble=outcome_if_interrupted(f"The agent {call.environment}", ended))
        outcome = self._judge(workspace, call, report)
        # Not every program keeps a conversation in which no model has answered.
        conversation = report.conversation if call.resume or usage.input_tokens or usage.output_tokens else None
        if isinstance(outcome, Failed) and call.resume and ended.ending == "exited" and not usage.input_tokens:
            outcome = Again(f"Its conversation could not be continued. {outcome.summary}")
            conversation = None
        elif isinstance(outcome, Failed):
            conversation = None
            kind = self.gate_kind if outcome.kind == "failed" else outcome.kind
            outcome = replace(outcome, findings=(Finding(context.step.name, output),) if output else (), kind=kind)
            outcome = replace(outcome, symptom=symptom(outcome, exit_output, context.session.bead))
        elif isinstance(outcome, Wait) and not self._still_chosen(context, call):
            outcome = Again(outcome.summary)
        interrupted = None
        if conversation:
            interrupted = InterruptedConversation(call.environment, context.session.state.round, conversation)
        facts = outcome.facts | _conversation_fact(context).set(interrupted)
        return replace(outcome, usage=usage, facts=facts)

    def choose(self, order: Order, step: StepNode) -> tuple[AgentEnvironment, str]:
        """Return the agent environment and the model for this step."""
        return self.agents.choose(order, self.role, step.params.get("lane", ""), self.tier)

    def _still_chosen(self, context: Context, call: Call) -> bool:
        """Return whether the step would still use the call's environment. A wait must not hold up a different one."""
        with suppress(GridError):
            return self.choose(context.session.order, context.step)[0].name == call.environment
        return False

    def _call(self, workspace: StepWorkspace, environment: AgentEnvironment, model: str) -> Call:
        context = workspace.context
        return Call(
            environment.name,
            model,
            str(context.runner.files(context.job_id)),
            time.time(),
            read_only=self.access == "read",
            confined=not workspace.project.sandbox.missing,
            schema=result_schema(self.result) if self.result_required else None,
            allowance_usd=context.allowance_usd,
            # A conversation is kept by the machine and folder where it began, and a worker has a new one for each job.
            resume=None if is_elsewhere(workspace.label) else _conversation_to_resume(context, environment),
            worktree=str(workspace.worktree.path),
        )

    def _invocation(self, workspace: StepWorkspace, environment: AgentEnvironment, call: Call) -> Invocation:
        material = self.material(workspace)
        question = Question(self.role, self.prompt, material, self.result, workspace.lane, self.brief_bytes)
        return invocation(self.briefs, environment, call, question)

    def _job(self, workspace: StepWorkspace, environment: AgentEnvironment, call: Call) -> Job:
        config = self.agents.config
        launch = self._invocation(workspace, environment, call)
        return workspace.job(
            launch.command,
            workspace.change.head,
            self.access,
            environment.harness,
            work=AgentCall(call, self.role, workspace.lane, config.prices),
            inputs=launch.inputs,
            stdin=BRIEF_FILE,
            outputs=(RESULT_FILE,),
            env=launch.env,
            timeout=config.timeout.seconds,
            stall=config.stall.seconds,
        )

    def _judge(self, workspace: StepWorkspace, call: Call, report: CallReport) -> Outcome:
        """Take in the commits of an agent that may write, then judge its result."""
        try:
            if self.access == "write":
                workspace.after_job(self.access)
            if report.trouble:
                return report.trouble
            result = result_of(report, call.schema, result_schema(self.result)["properties"])
            if self.result_required:
                result = answer_as(self.result, self.mend(workspace, result), self.result_name)
            return result if isinstance(result, Failed) else self.conclude(workspace, result)
        except (GridError, OSError) as error:
            # The agent did its part, so asking it again would only spend.
            stop_if_disk_is_full(error)
            remedy = (Remedy(f"Its work is in {workspace.worktree.path}. Mend the cause, then:", "resolve"),)
            return Escalate("workspace", f"The agent's work could not be taken in. {error}", remedy)

    def _read_new_output(self, context: Context, *, final: bool) -> TranscriptReader:
        """Read the job's log from where the last read ended."""
        reader = self._readers.pop(context.job_id, None) or self._new_reader(context)
        read_into(reader.transcript, reader.log.blocks(final=final))
        if not final:
            self._readers[context.job_id] = reader
        return reader

    def _new_reader(self, context: Context) -> TranscriptReader:
        try:
            started = msgspec.json.decode(_call_record_path(context).read_bytes(), type=StartedCall)
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise GridError("The record of the agent's call was lost, as it can be in a power cut.") from error
        call = started.call
        harness = self.agents.harness_named(started.program)
        environment = self.agents.environments.get(call.environment)
        env = {
            **os.environ,
            **self.services.projects[context.session.substation].config.env,
            **(environment.env if environment else {}),
        }
        transcript = harness.transcript(call, self.agents.config.prices, env)
        return TranscriptReader(LogReader(context.runner, context.job_id), transcript)


def _files_in_question(workspace: StepWorkspace) -> set[str]:
    """Return the files that the change touches or, as far as is known before the build, will touch."""
    gathered, spec = GATHERED.of(workspace.session) or Gathered(), SPEC.of(workspace.session)
    named = {path for anchor in gathered.files for path in anchor.paths}
    defining = {place.partition(":")[0] for symbol in gathered.symbols for place in symbol.definitions}
    return {*(file.path for file in workspace.built.files), *named, *defining, *(spec.touches if spec else ())}


def _call_record_path(context: Context) -> Path:
    return context.folder / f"call-{context.session.state.steps[context.step.name].attempt}.json"


def _usage_from_worker(context: Context) -> Usage | None:
    """Return the usage that a worker has reported, if the job ran on one."""
    lease = lease_in(context.runner.files(context.job_id).parent)
    return lease.used if lease else None


def _result_file(context: Context) -> bytes | None:
    return context.runner.output(context.job_id, RESULT_FILE, MAX_RESULT_BYTES + 1)


def _conversation_fact(context: Context) -> Fact[InterruptedConversation]:
    return Fact(f"conversation.{context.step.name}", InterruptedConversation)


def _conversation_to_resume(context: Context, environment: AgentEnvironment) -> Conversation | None:
    with suppress(msgspec.ValidationError):
        interrupted = _conversation_fact(context).of(context.session)
        if interrupted and (interrupted.environment, interrupted.round) == (
            environment.name,
            context.session.state.round,
        ):
            return interrupted.conversation
    return None
