"""Any command as an agent: the brief on stdin, the result in a file, and exit 75 for "limited, try later"."""

import os
import time
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict

from gridstation.agents import troubles
from gridstation.agents.harness import MAX_RESULT_BYTES, Call, CallReport, ExitOutput, Harness, Launch, Transcript
from gridstation.agents.prices import Amount, Cost, ModelReply, Tokens
from gridstation.base.text import decode_file, one_line
from gridstation.config import Tier
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.outcomes import Failed, Usage


class ReportedUsage(Struct, frozen=True):
    model: str | None = None
    cost_usd: Cost | None = None
    input_tokens: Amount | None = None
    output_tokens: Amount | None = None


class CommandTranscript(Transcript):
    """A command's output. A line `{"usage": {...}}` is its running total, and the result's `usage` overrides that."""

    streamed: dict[str, Any] = field(default_factory=dict)

    def read_message(self, message: dict[str, Any]) -> None:
        self.streamed |= _usage_in(message)

    def usage(self, result_file: bytes | None) -> Usage:
        stated = ReportedUsage(**self.streamed | _usage_in(_parsed(result_file)))
        if stated.input_tokens is None and stated.output_tokens is None:
            return Usage((one_line(stated.model, 100),) if stated.model else (), stated.cost_usd)
        reply = ModelReply(Tokens(stated.input_tokens or 0, stated.output_tokens or 0), stated.model, stated.cost_usd)
        return self.priced([reply])

    def report(self, exit_output: ExitOutput) -> CallReport:
        result = _parsed(exit_output.result_file)
        ended, name = exit_output.ended, self.call.environment
        if ended.succeeded:
            return CallReport(result)
        if ended.ending == "exited" and ended.code == os.EX_TEMPFAIL:
            return CallReport(trouble=troubles.refusal(name, troubles.LIMITED, "", "", _retry_at(result)))
        return CallReport(
            trouble=outcome_if_interrupted("The agent", ended) or Failed(f"The agent failed with exit {ended.code}.")
        )


class CommandHarness(Harness):
    models: Mapping[Tier, str] = {"frontier": "opus", "mid": "sonnet", "cheap": "haiku"}
    answers_in = "file"
    credentials = ("ANTHROPIC_*", "OPENAI_*", "OPENROUTER_*", "GEMINI_*", "GOOGLE_API_KEY")
    transcript = CommandTranscript

    def launch(self, call: Call) -> Launch:
        return Launch()


def _parsed(result_file: bytes | None) -> Any:
    if not result_file or len(result_file) > MAX_RESULT_BYTES:
        return None
    try:
        return msgspec.json.decode(decode_file(result_file))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _retry_at(result: Any) -> float | None:
    try:
        delay = msgspec.convert(result["retry_after_s"], float, strict=False)
    except (msgspec.ValidationError, KeyError, TypeError):
        return None
    return time.time() + delay if delay >= 0 else None


def _usage_in(message: Any) -> dict[str, Any]:
    """Return the valid fields of the message's `usage`. Each is checked alone, so a bad count hides no cost."""
    stated = message.get("usage") if isinstance(message, dict) else None
    if not isinstance(stated, dict):
        return {}
    valid: dict[str, Any] = {}
    for key, value in stated.items():
        try:
            checked = msgspec.convert({key: value}, ReportedUsage, strict=False)
        except msgspec.ValidationError:
            continue
        valid |= {key: value for key, value in asdict(checked).items() if value is not None}
    return valid
