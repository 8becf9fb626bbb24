"""Google's Gemini CLI, the `gemini` program."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from gridstation.agents import troubles
from gridstation.agents.harness import (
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
from gridstation.agents.prices import NOTHING, Amount, ModelReply, Tokens
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.engine.outcomes import Failed, Usage, Wait

LOGIN_REMEDY = "Log in by running: gemini\nOr start the station with GEMINI_API_KEY set."
POLICY_FILE = "policy.toml"
# Its approval modes leave a reader tools that change the mode, or start other agents.
READER = b"""
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = ["read_file", "list_directory", "glob", "grep_search"]
decision = "allow"
priority = 999
"""
NO_LOGIN_EXIT = 41
# The one warning after which it gives up. Its result then says "success".
_LOOP = "Loop detected"
# After an error of the API it exits with the HTTP status, cut to a byte.
STATUS_OF_EXIT = {status % 256: status for status in (401, 402, 403, 408, 429, 500, 502, 503, 504, 529)}
STATUS_OF_WORDS = {
    r"API key not valid|API_KEY_INVALID|API key expired": troubles.UNAUTHORIZED,
    r"quota|exhausted your capacity": troubles.LIMITED,
    r"fetch failed": troubles.UNAVAILABLE,
}


class ModelTotals(Struct, frozen=True):
    """The tokens that one model used. Only the total includes those for reasoning."""

    total_tokens: Amount
    input_tokens: Amount
    cached: Amount = 0

    def tokens(self) -> Tokens:
        fresh, output = self.input_tokens - self.cached, self.total_tokens - self.input_tokens
        return Tokens(max(fresh, 0), max(output, 0), self.cached)


class GeminiStats(Struct, frozen=True):
    models: dict[str, ModelTotals] = {}


class GeminiError(Struct, frozen=True):
    message: str = ""


class GeminiResult(Struct, frozen=True):
    status: str
    error: GeminiError = GeminiError()
    stats: GeminiStats = GeminiStats()


class GeminiTranscript(Transcript):
    session: str = ""
    gave_up: str = ""
    """Why it stopped, where only an `error` event tells."""
    last_message: list[str] = field(default_factory=list)
    replies: dict[str, ModelReply] = field(default_factory=dict)
    result: GeminiResult | None = None

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.call, _folder(self.env), "tmp/*/chats/session-*-{}.jsonl")

    def read_message(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "init", "session_id": str(session)}:
                self.session = session
            case {"type": "message", "role": "assistant", "content": str(piece)}:
                self.last_message.append(piece)
            case {"type": "tool_use"}:
                self.last_message.clear()
                self.gave_up = ""
            case {"type": "error", "severity": severity, "message": str(text)} if severity == "error" or _LOOP in text:
                self.gave_up = text
            case {"type": "result"}:
                with suppress(msgspec.ValidationError):
                    self.result = msgspec.convert(message, GeminiResult)

    def usage(self, result_file: bytes | None) -> Usage:
        if self.result:
            models = self.result.stats.models
            used = [ModelReply(totals.tokens(), name) for name, totals in models.items() if totals.total_tokens]
            if not used and self.result.status != "success":
                return NOTHING
            return self.priced(used)
        for record in self.journal.new_records(self.session[:8]):
            match record:
                case {"id": str(key), "model": str(model), "tokens": {"total": total, "input": read, "cached": cached}}:
                    with suppress(msgspec.ValidationError):
                        counts = {"total_tokens": total, "input_tokens": read, "cached": cached}
                        self.replies[key] = ModelReply(msgspec.convert(counts, ModelTotals).tokens(), model)
        return self.priced(self.replies.values())

    def report(self, exit_output: ExitOutput) -> CallReport:
        name, ended = self.call.environment, exit_output.ended
        if self.result and self.result.status == "success" and not self.gave_up:
            return CallReport(last_message="".join(self.last_message))
        if self.result and ended.ending == "exited":
            trouble = self._trouble(self.result.error.message or self.gave_up, ended.code or 0)
            return CallReport(trouble=trouble, conversation=Conversation(self.session))
        if (ended.ending, ended.code) == ("exited", NO_LOGIN_EXIT):
            return CallReport(trouble=troubles.refusal(name, troubles.UNAUTHORIZED, "", LOGIN_REMEDY))
        return CallReport(trouble=troubles.unfinished(name, exit_output))

    def _trouble(self, text: str, code: int) -> Wait | Failed:
        status = STATUS_OF_EXIT.get(code) or troubles.first_match(STATUS_OF_WORDS, text) or 0
        delay = re.search(r"retry (?:after|in) (\d+(?:\.\d+)?)s", text)
        until = time.time() + float(delay[1]) if delay else None
        # What follows the brackets is advice for its own terminal.
        if found := re.match(r"\[API Error: (.*)\]", text, re.DOTALL):
            text = found[1]
        return troubles.refusal(self.call.environment, status, text, LOGIN_REMEDY, until)


class GeminiHarness(Harness):
    command = ("gemini",)
    install = "Install it with: npm install -g @google/gemini-cli"
    escapes_at_signs = True
    states_cost = False
    credentials = (
        *("GEMINI_API_KEY", "GEMINI_CLI_HOME", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_GENAI_*", "GOOGLE_*_BASE_URL"),
    )
    state = ("~/.gemini", "$GEMINI_CLI_HOME/.gemini")
    guarded = (
        *("settings.json", "trustedFolders.json", ".env", "GEMINI.md"),
        *("agents", "commands", "extensions", "policies", "skills"),
    )
    seat_options = SeatOptions(prompt_args=("--prompt-interactive={prompt}",))
    transcript = GeminiTranscript

    def launch(self, call: Call) -> Launch:
        arguments = [f"--model={call.model}", "--output-format=stream-json", "--skip-trust"]
        arguments.append(f"--include-directories={call.files}")
        if call.resume:
            arguments.append(f"--resume={call.resume.id}")
        if not call.read_only:
            return Launch([*arguments, "--approval-mode=yolo"])
        arguments += ["--approval-mode=default", f"--policy={call.files}/{POLICY_FILE}"]
        return Launch(arguments, files={POLICY_FILE: READER})

    def narrate(self, message: dict[str, Any]) -> str | None:
        match message:
            case {"type": "init", "session_id": _, "model": str(model)}:
                return f"[started on {model}]"
            case {"type": "message", "timestamp": _, "role": role, "content": str(content)}:
                return content if role == "assistant" else ""
            case {"type": "tool_use", "tool_name": str(name), "parameters": dict(arguments)}:
                return narrate_tool(name, arguments)
            case {"type": "tool_result", "tool_id": _}:
                return f"  {one_line(str(message.get('output') or ''))}".rstrip()
            case {"type": "error", "severity": _, "message": str(text)}:
                return f"[{one_line(text)}]"
            case {"type": "result", "stats": _, "error": {"message": str(text)}}:
                return f"[failed: {one_line(text)}]"
            case {"type": "result", "stats": _}:
                return "[finished]"
        return None

    def check_login(self, command: Sequence[str], env: Mapping[str, str], models: Sequence[str]) -> GridError | None:
        keys = "GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"
        if any(map(env.get, keys)) or (_folder(env) / "oauth_creds.json").exists():
            return None
        # It has no command that tells, and may keep a login in the system's keychain.
        return GridError("No key or login was found for gemini.", LOGIN_REMEDY)


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or user_home(env)) / ".gemini"
