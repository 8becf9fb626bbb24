"""The `opencode` program, which speaks to many vendors and to local models."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct, field

from gridstation.agents import troubles
from gridstation.agents.harness import (
    CHECK_SECONDS,
    Call,
    CallReport,
    Conversation,
    ExitOutput,
    Harness,
    Launch,
    Transcript,
    narrate_tool,
)
from gridstation.agents.prices import NOTHING, Amount, Cost, ModelReply, Tokens
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError, nearest
from gridstation.base.text import one_line
from gridstation.engine.outcomes import Failed, Usage, Wait
from gridstation.runtime.programs import run_program

LOGIN_REMEDY = "Log in with: opencode auth login\nOr start the station with the provider's API key set."
# Its `plan` agent is not read-only. A subagent (`task`) would spend without a word in the output.
READER = {"*": "deny", "read": "allow", "glob": "allow", "grep": "allow", "external_directory": "allow"}
BUILDER = {"task": "deny", "external_directory": "allow", "doom_loop": "deny"}
READER_AGENT = "gridstation-reader"
# The reasons for which a model's reply ends while the work does not.
_UNFINISHED = ("tool-calls", "length", "content-filter", "error")


class OpencodeCacheTokens(Struct, frozen=True):
    read: Amount = 0
    write: Amount = 0


class OpencodeTokens(Struct, frozen=True):
    input: Amount = 0
    output: Amount = 0
    reasoning: Amount = 0
    cache: OpencodeCacheTokens = OpencodeCacheTokens()


class StepEnd(Struct, frozen=True):
    reason: str = ""
    tokens: OpencodeTokens = OpencodeTokens()
    cost: Cost = 0

    def reply(self) -> ModelReply:
        counts = self.tokens
        tokens = Tokens(counts.input, counts.output + counts.reasoning, counts.cache.read, counts.cache.write)
        # It says 0 for a model whose price it does not know.
        return ModelReply(tokens, cost_usd=self.cost or None)


class OpencodeErrorDetails(Struct, frozen=True, rename="camel"):
    message: str = ""
    status_code: int | None = None
    is_retryable: bool = False
    response_headers: dict[str, str] = {}


class OpencodeError(Struct, frozen=True):
    name: str
    data: OpencodeErrorDetails = OpencodeErrorDetails()


class OpencodeTranscript(Transcript):
    session: str = ""
    last_message: str = ""
    tool_error: str = ""
    steps: list[StepEnd] = field(default_factory=list)
    error: OpencodeError | None = None

    def read_message(self, message: dict[str, Any]) -> None:
        session = message.get("sessionID")
        if isinstance(session, str):
            self.session = session
        with suppress(msgspec.ValidationError):
            match message:
                case {"type": "step_start"}:
                    self.last_message, self.tool_error, self.error = "", "", None
                case {"type": "tool_use", "part": {"state": {"error": str(text)}}}:
                    self.tool_error = text
                case {"type": "text", "part": {"text": str(text)}}:
                    self.last_message += text
                case {"type": "step_finish", "part": part}:
                    self.steps.append(msgspec.convert(part, StepEnd))
                case {"type": "error", "error": error}:
                    self.error = msgspec.convert(error, OpencodeError)

    def usage(self, result_file: bytes | None) -> Usage:
        if self.error and not self.steps:
            return NOTHING
        return self.priced([step.reply() for step in self.steps])

    def report(self, exit_output: ExitOutput) -> CallReport:
        name, conversation = self.call.environment, Conversation(self.session)
        if self.error:
            return CallReport(trouble=self._trouble(self.error), conversation=conversation)
        if exit_output.ended.succeeded and self.steps:
            reason = self.steps[-1].reason
            if reason not in _UNFINISHED:
                return CallReport(last_message=self.last_message)
            detail = f": {one_line(self.tool_error).rstrip('.')}" if self.tool_error else ""
            return CallReport(trouble=Failed(f"The agent {name} stopped before its work was done ({reason}){detail}."))
        if exit_output.ended.ending in ("stalled", "timeout") and 'message="stream error"' in exit_output.last_line:
            # It sleeps through a Retry-After of any length.
            text = exit_output.last_line.partition("error.error=")[2].strip('"')
            return CallReport(trouble=troubles.refusal(name, troubles.LIMITED, text, ""), conversation=conversation)
        return CallReport(trouble=troubles.unfinished(name, exit_output))

    def _trouble(self, error: OpencodeError) -> Wait | Failed:
        details = error.data
        status = details.status_code or (troubles.UNAVAILABLE if details.is_retryable else 0)
        if error.name == "ProviderAuthError":
            status = troubles.UNAUTHORIZED
        delay = details.response_headers.get("retry-after", "")
        until = time.time() + float(delay) if delay.isdecimal() and float(delay) else None
        return troubles.refusal(self.call.environment, status, details.message or error.name, LOGIN_REMEDY, until)


class OpencodeHarness(Harness):
    command = ("opencode",)
    install = "Install it with: npm install -g opencode-ai"
    env: Mapping[str, str] = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
    credentials = (
        *("OPENCODE_API_KEY", "OPENCODE_CONFIG*", "OPENCODE_DISABLE_*"),
        *("ANTHROPIC_*", "OPENAI_*", "OPENROUTER_*", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    )
    state = (
        *("~/.local/share/opencode", "~/.local/state/opencode", "~/.config/opencode"),
        *("$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode", "$XDG_CONFIG_HOME/opencode"),
    )
    # It does not start unless it can write that .gitignore, or finds one.
    guarded = tuple(
        f"{top}/opencode{name}" for top in ("~/.config", "$XDG_CONFIG_HOME") for name in ("", "/.gitignore")
    )
    seat_options = SeatOptions(prompt_args=("--prompt={prompt}",))
    transcript = OpencodeTranscript

    def launch(self, call: Call) -> Launch:
        # Without a title it pays a model to write one. Its log is the only sign that it is waiting out a limit.
        arguments = ["run", "--format=json", f"--model={call.model}", "--title=gridstation"]
        arguments += ["--print-logs", "--log-level=ERROR"]
        if call.resume:
            arguments.append(f"--session={call.resume.id}")
        # The last rule that matches wins, and an agent's rules come after all of the user's general ones.
        agent, rules = (READER_AGENT, READER) if call.read_only else ("build", BUILDER)
        settings = {"OPENCODE_CONFIG_CONTENT": {"agent": {agent: {"mode": "primary", "permission": rules}}}}
        arguments.append(f"--agent={agent}")
        if call.read_only:
            # The worktree's own settings and extensions are part of what a reader judges.
            return Launch(arguments, {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}, json_env=settings)
        # Otherwise the first thing that it would ask about, such as reading .env.local, ends the run with exit 0.
        return Launch([*arguments, "--auto"], json_env=settings)

    def narrate(self, message: dict[str, Any]) -> str | None:
        match message:
            case {"type": "text", "sessionID": _, "part": {"text": str(text)}}:
                return text
            case {"type": "tool_use", "part": {"tool": str(tool), "state": {"input": dict(arguments)} as state}}:
                return f"{narrate_tool(tool, arguments)}\n  {one_line(str(state.get('error') or state.get('output')))}"
            case {"type": "error", "sessionID": _, "error": {"data": {"message": str(text)}}}:
                return f"[failed: {one_line(text)}]"
            case {"type": str(), "sessionID": _}:
                return ""
        return None

    def check_login(self, command: Sequence[str], env: Mapping[str, str], models: Sequence[str]) -> GridError | None:
        listing = run_program([*command, "models"], env=env, timeout=CHECK_SECONDS)
        if listing.code:
            raise GridError(f"opencode cannot list its models: {listing.complaint}.", "Make this work: opencode models")
        # It lists only the providers that it has a key for.
        offered = listing.text.split()
        for model in models:
            if model in offered:
                continue
            provider = model.partition("/")[0]
            if "/" in model and not any(name.startswith(f"{provider}/") for name in offered):
                raise GridError(f"opencode is not logged in to {provider}.", LOGIN_REMEDY)
            raise GridError(f'opencode has no model "{model}".', nearest(model, offered))
        return None
