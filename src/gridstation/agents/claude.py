"""Claude Code, the `claude` program."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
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
from gridstation.agents.journal import Journal, user_home
from gridstation.agents.prices import Amount, Cost, ModelReply, Tokens, usage_of
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.config import Price, Tier
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.outcomes import Again, Failed, Usage, Wait
from gridstation.runtime.programs import run_program

# claude states a cost only at its end. These are its own rates, for the estimate while it runs or if it is stopped.
LIST_PRICES = {
    "claude-opus-5*": Price(input=4, output=20, cache_read=0.2, cache_write=5),
    "claude-sonnet-5*": Price(input=2, output=10, cache_read=0.1, cache_write=2.5),
    "claude-haiku-5*": Price(input=0.1, output=0.5, cache_read=0.01, cache_write=0.125),
}
LOGIN_REMEDY = "Log in with: claude auth login\nOr start the station with ANTHROPIC_API_KEY set."
# claude's names for errors, which count where it gives no HTTP status, as for one in the middle of a stream.
STATUS_OF_ERROR = {
    **dict.fromkeys(("no_credential", "authentication_failed"), troubles.UNAUTHORIZED),
    **dict.fromkeys(("connection_failed", "request_timeout", "server_error", "overloaded"), troubles.UNAVAILABLE),
    **dict.fromkeys(("usage_limit_reached", "rate_limit"), troubles.LIMITED),
    "billing_error": troubles.NO_CREDIT,
}


class CacheWrites(Struct, frozen=True):
    ephemeral_1h_input_tokens: Amount = 0


class ClaudeTokens(Struct, frozen=True):
    input_tokens: Amount = 0
    output_tokens: Amount = 0
    cache_read_input_tokens: Amount | None = None
    cache_creation_input_tokens: Amount | None = None
    cache_creation: CacheWrites | None = None

    def tokens(self) -> Tokens:
        cached = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        return Tokens(self.input_tokens, self.output_tokens, *cached, for_an_hour)


class ClaudeMessage(Struct, frozen=True):
    id: str
    model: str
    usage: ClaudeTokens = ClaudeTokens()


class ClaudeResult(Struct, frozen=True):
    """Its last message. Only `is_error` shows failure: an API error has the subtype "success", an interrupt exits 0."""

    is_error: bool
    subtype: str = ""
    result: str | None = None
    structured_output: Any = None
    errors: tuple[str, ...] = ()
    session_id: str = ""
    total_cost_usd: Cost | None = None
    usage: ClaudeTokens = ClaudeTokens()
    api_error_status: int | None = None
    api_error: str | None = None


class ClaudeTranscript(Transcript):
    conversation: str = ""
    replies: dict[str, ModelReply] = field(default_factory=dict)
    result: ClaudeResult | None = None
    resets_at: float | None = None
    last_error: str = ""

    @cached_property
    def journal(self) -> Journal:
        folder = Path(self.env.get("CLAUDE_CONFIG_DIR") or user_home(self.env) / ".claude")
        return Journal(self.call, folder, "projects/*/{}.jsonl")

    def read_message(self, message: dict[str, Any]) -> None:
        with suppress(msgspec.ValidationError):
            match message:
                case {"type": "system", "subtype": "init", "session_id": str(conversation)}:
                    self.conversation = conversation
                case {"type": "assistant", "message": body}:
                    self._count(msgspec.convert(body, ClaudeMessage))
                    self.last_error = str(message.get("error", ""))
                case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(moment)}}:
                    self.resets_at = moment
                case {"type": "result"}:
                    self.result = msgspec.convert(message, ClaudeResult)

    def usage(self, result_file: bytes | None) -> Usage:
        # The stream shows a reply before its output is counted. The journal has the count.
        for record in self.journal.new_records(self.conversation):
            if record.get("type") == "assistant":
                with suppress(msgspec.ValidationError):
                    self._count(msgspec.convert(record.get("message"), ClaudeMessage))
        estimate = usage_of(self.replies.values(), self.call.model, {**self.prices, **LIST_PRICES, **self.prices})
        if self.result is None or self.result.total_cost_usd is None:
            return estimate
        stated = self.result.total_cost_usd
        earlier = self.call.resume.cost_usd if self.call.resume else 0
        cost = stated - earlier if stated >= earlier else stated
        # Its own count lacks the last reply when it stops at the budget.
        tokens = self.result.usage.tokens()
        read = max(tokens.read, estimate.input_tokens or 0)
        written = max(tokens.output, estimate.output_tokens or 0)
        return Usage(estimate.models, cost, False, read, written)

    def report(self, exit_output: ExitOutput) -> CallReport:
        result, name = self.result, self.call.environment
        if result and not result.is_error:
            return CallReport(result.structured_output, result.result or "")
        if result is None:
            return CallReport(trouble=troubles.unfinished(name, exit_output))
        trouble = outcome_if_interrupted(f"The agent {name}", exit_output.ended) or self._trouble(result)
        return CallReport(trouble=trouble, conversation=Conversation(result.session_id, result.total_cost_usd or 0))

    def _count(self, message: ClaudeMessage) -> None:
        # Only here does the model that really answered show. "<synthetic>" is claude's own error text.
        known = self.replies.get(message.id)
        if message.model != "<synthetic>" and not (known and known.tokens.output > message.usage.output_tokens):
            self.replies[message.id] = ModelReply(message.usage.tokens(), message.model)

    def _trouble(self, result: ClaudeResult) -> Wait | Failed | Again:
        error_text = result.result or " ".join(result.errors) or result.subtype
        name = self.call.environment
        if result.subtype == "error_max_budget_usd":
            return Again(f"The agent {name} stopped at the budget.")
        if result.subtype == "error_max_structured_output_retries":
            return Failed(f"The agent {name} gave no valid result: {one_line(error_text).rstrip('.')}.", "no-verdict")
        named = STATUS_OF_ERROR.get(result.api_error or "") or STATUS_OF_ERROR.get(self.last_error, 0)
        status = result.api_error_status or named
        return troubles.refusal(name, status, error_text, LOGIN_REMEDY, self.resets_at)


class ClaudeHarness(Harness):
    command = ("claude",)
    install = "Install it with: npm install -g @anthropic-ai/claude-code"
    models: Mapping[Tier, str] = {"frontier": "opus", "mid": "sonnet", "cheap": "haiku"}
    answers_in = "schema"
    # By default it retries even a bad login for three minutes. The station waits better, and resumes.
    env: Mapping[str, str] = {"CLAUDE_CODE_MAX_RETRIES": "3"}
    credentials = (
        *("ANTHROPIC_*", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_DISABLE_*"),
        *("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"),
    )
    state = ("~/.claude", "$CLAUDE_CONFIG_DIR")
    guarded = ("settings.json", "CLAUDE.md", "hooks", "commands", "agents", "skills", "plugins")
    seat_options = SeatOptions(
        # Not --agent, which would replace claude's own prompt and with it the rules for keeping notes.
        role_args=("--append-system-prompt={role}",),
        memory_dir_args=("--settings", '{"autoMemoryDirectory": {disc_json}}'),
        prompt_args=("--", "{prompt}"),
        prime_mode="hook",
        hook_files=(".claude/settings.json", ".claude/settings.local.json"),
    )
    transcript = ClaudeTranscript

    def launch(self, call: Call) -> Launch:
        arguments = ["-p", f"--model={call.model}", "--output-format", "stream-json", "--verbose"]
        arguments += ["--add-dir", call.files]
        if call.read_only:
            arguments += ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"]
            # The worktree's own settings, hooks and servers are part of what is being judged.
            arguments += ["--setting-sources", "user", "--strict-mcp-config"]
        else:
            # Not --dangerously-skip-permissions, which claude refuses as root.
            arguments += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
        if call.schema:
            arguments += ["--json-schema", msgspec.json.encode(call.schema).decode()]
        if call.allowance_usd is not None and math.isfinite(call.allowance_usd):
            # Rounded up, so that when claude stops at this figure the station too finds the budget spent.
            arguments += ["--max-budget-usd", f"{max(math.ceil(call.allowance_usd * 10_000), 1) / 10_000:.4f}"]
        if call.resume:
            arguments += [f"--resume={call.resume.id}"]
        return Launch(arguments)

    def narrate(self, message: dict[str, Any]) -> str | None:
        match message:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                return f"[started on {model}]"
            case {"type": "system", "subtype": "api_retry"}:
                return f"[retrying after {message.get('error_status') or message.get('error')}]"
            case {"type": "system", "subtype": "model_fallback", "content": str(content)}:
                return f"[{content}]"
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                return "\n".join(filter(None, map(_narrate_block, blocks)))
            case {"type": "result", "is_error": failed}:
                return f"[failed: {message.get('result') or message.get('subtype')}]" if failed else "[finished]"
            case {"type": str(), "session_id": str(), "uuid": str()}:
                return ""
        return None

    def check_login(self, command: Sequence[str], env: Mapping[str, str], models: Sequence[str]) -> GridError | None:
        if run_program([*command, "auth", "status"], env=env, timeout=CHECK_SECONDS).code:
            raise GridError("claude is not logged in.", LOGIN_REMEDY)
        return None


def _narrate_block(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
            return narrate_tool(name, arguments)
        case {"type": "tool_result", "content": str(content)}:
            return f"  {one_line(content)}"
    return ""
