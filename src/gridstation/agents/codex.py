"""OpenAI's Codex, the `codex` program."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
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
from gridstation.agents.prices import NOTHING, Amount, ModelReply, Tokens
from gridstation.agents.results import strict
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.engine.outcomes import Usage
from gridstation.runtime.programs import run_program

STRICT_SCHEMA_FILE = "strict.schema.json"
LOGIN_REMEDY = "Log in with: codex login\nOr start the station with CODEX_API_KEY set."
# codex gives its errors only in prose.
STATUS_OF_WORDS = {
    r"usage limit|rate limit": troubles.LIMITED,
    r"quota exceeded": troubles.NO_CREDIT,
    r"missing environment variable|(log|sign) in again": troubles.UNAUTHORIZED,
    r"high demand|at capacity|connection failed|error sending request|stream disconnected": troubles.UNAVAILABLE,
    r"request timed out|error while reading the server response": troubles.UNAVAILABLE,
}
_RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.IGNORECASE)


class CodexTokens(Struct, frozen=True):
    input_tokens: Amount
    output_tokens: Amount
    cached_input_tokens: Amount = 0
    cache_write_input_tokens: Amount = 0

    def tokens(self) -> Tokens:
        cached = self.cached_input_tokens, self.cache_write_input_tokens
        return Tokens(max(self.input_tokens - sum(cached), 0), self.output_tokens, *cached)


class CodexTranscript(Transcript):
    thread: str = ""
    last_message: str = ""
    rerouted_to: str | None = None
    error: str | None = None
    acted: bool = False
    total: Tokens | None = None
    replies: list[ModelReply] = field(default_factory=list)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.call, _folder(self.env), "sessions/*/*/*/rollout-*-{}.jsonl")

    def read_message(self, message: dict[str, Any]) -> None:
        item = message.get("item")
        self.acted |= isinstance(item, dict) and item.get("type") != "error"
        with suppress(msgspec.ValidationError):
            match message:
                case {"type": "thread.started", "thread_id": str(thread)}:
                    self.thread = thread
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                    self.last_message = text
                case {"type": "item.completed", "item": {"type": "error", "message": str(error_text)}}:
                    if found := re.match(r"model rerouted: \S+ -> (\S+)", error_text):
                        self.rerouted_to = found[1]
                case {"type": "turn.completed", "usage": counts}:
                    self.total = msgspec.convert(counts, CodexTokens).tokens()
                case {"type": "turn.failed", "error": {"message": str(error_text)}}:
                    self.error = error_text

    def usage(self, result_file: bytes | None) -> Usage:
        # Its output has tokens only at a good end, and then for the whole conversation. The journal has each reply's.
        for record in self.journal.new_records(self.thread):
            match record:
                case {"type": "token_usage_record", "payload": {"usage": counts, "model": str(model)}}:
                    with suppress(msgspec.ValidationError):
                        tokens = msgspec.convert(counts, CodexTokens).tokens()
                        self.replies.append(ModelReply(tokens, self.rerouted_to or model))
        if self.error is not None and not (self.acted or self.replies):
            return NOTHING
        replies = self.replies
        if not replies and self.total:
            replies = [ModelReply(self.total, self.rerouted_to)]
        return self.priced(replies)

    def report(self, exit_output: ExitOutput) -> CallReport:
        name = self.call.environment
        if self.error is not None:
            trouble = troubles.refusal(name, _status(self.error), self.error, LOGIN_REMEDY, reset_time(self.error))
            return CallReport(trouble=trouble, conversation=Conversation(self.thread))
        if self.total is None:
            return CallReport(trouble=troubles.unfinished(name, exit_output))
        return CallReport(last_message=self.last_message)


class CodexHarness(Harness):
    command = ("codex",)
    install = "Install it with: npm install -g @openai/codex"
    answers_in = "schema"
    states_cost = False
    credentials = ("CODEX_HOME", "CODEX_API_KEY", "OPENAI_*", "AZURE_OPENAI_*", "OPENROUTER_*")
    state = ("~/.codex", "$CODEX_HOME")
    guarded = ("config.toml", "hooks.json", "AGENTS.md", "rules", "prompts")
    seat_options = SeatOptions(prompt_args=("--", "{prompt}"))
    transcript = CodexTranscript

    def launch(self, call: Call) -> Launch:
        sandbox = "read-only" if call.read_only else "workspace-write"
        if call.confined:
            # Its own sandbox cannot start inside the station's: every command would fail, and it would not say so.
            sandbox = "danger-full-access"
        settings = [
            "approval_policy=never",
            # Otherwise it waits for a network for ever, and never looks stalled.
            "features.unbounded_connection_retries=false",
            # A subagent has a conversation of its own, which the budget does not follow.
            "agents.enabled=false",
            # The worktree's own instructions are part of what a reader judges.
            "project_doc_max_bytes=0" if call.read_only else "sandbox_workspace_write.network_access=true",
        ]
        if call.read_only and call.worktree:
            # It inherits the user's trust in the repository, and would load the settings and servers of the change.
            folder = json.dumps(str(Path(call.worktree).resolve()), ensure_ascii=False)
            settings.append(f'projects={{{folder}={{trust_level="untrusted"}}}}')
        arguments = ["exec", "--json", f"--model={call.model}", f"--sandbox={sandbox}"]
        arguments += [f"--config={setting}" for setting in settings]
        files = {}
        if call.schema:
            files[STRICT_SCHEMA_FILE] = msgspec.json.encode(strict(call.schema))
            arguments.append(f"--output-schema={call.files}/{STRICT_SCHEMA_FILE}")
        if call.resume:
            arguments += ["resume", call.resume.id]
        return Launch([*arguments, "-"], files=files)

    def narrate(self, message: dict[str, Any]) -> str | None:
        match message:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                return text
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                return narrate_tool("shell", item)
            case {"type": "item.completed", "item": {"aggregated_output": str(output)}}:
                return f"  {one_line(output)}" if output.strip() else ""
            case {"type": "item.completed", "item": {"type": "file_change", "changes": list(changes)}}:
                edits = [change for change in changes if isinstance(change, dict)]
                return "\n".join(f"> {edit.get('kind')} {edit.get('path')}" for edit in edits)
            case {"type": "error", "message": str(error_text)} | {
                "item": {"type": "error", "message": str(error_text)}
            }:
                return f"[{one_line(error_text)}]"
            case {"type": "turn.completed" | "turn.failed" as kind}:
                return "[failed]" if kind == "turn.failed" else "[finished]"
            case {"type": "thread.started" | "turn.started" | "item.started" | "item.updated" | "item.completed"}:
                return ""
        return None

    def check_login(self, command: Sequence[str], env: Mapping[str, str], models: Sequence[str]) -> GridError | None:
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            config = tomllib.loads((_folder(env) / "config.toml").read_text())
            provider = config["model_providers"][config["model_provider"]]
            key = provider.get("env_key")
            if key and not env.get(key):
                remedy = "Set it, and name it in `inherit` under [station] if it does not start with OPENAI_."
                raise GridError(f"codex's model provider needs {key}, which the agent does not get.", remedy)
            if not provider.get("requires_openai_auth"):
                return None
        if env.get("CODEX_API_KEY"):
            return None
        if run_program([*command, "login", "status"], env=env, timeout=CHECK_SECONDS).code == 0:
            return None
        if len(command) > 1:
            return GridError("codex is not logged in, which is fine if its arguments name a provider.", LOGIN_REMEDY)
        raise GridError("codex is not logged in.", LOGIN_REMEDY)


def reset_time(error_text: str) -> float | None:
    """Return when a limit ends. codex gives that in local time, cut to the minute, with a date unless it is today."""
    if found := _RESET.search(error_text):
        day = f"{found[1]} {found[2]}" if found[1] else f"{date.today():%b %d %Y}"
        with suppress(ValueError):
            return (datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)).timestamp()
    return None


def _status(error_text: str) -> int:
    if found := re.search(r"status:? (\d{3})\b", error_text):
        return int(found[1])
    return troubles.first_match(STATUS_OF_WORDS, error_text) or 0


def _folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or user_home(env) / ".codex")
