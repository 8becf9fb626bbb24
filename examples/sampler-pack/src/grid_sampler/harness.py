"""A harness, for a made-up agent program named `acme`. It prints lines such as these:

{"type": "usage", "input": 1200, "output": 80, "dollars": 0.01}
{"type": "error", "status": 429, "text": "Too many requests"}
{"type": "done", "text": "I added the file."}
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gridstation import AgentReply, AgentRequest, Harness


class Acme(Harness):
    command = ("acme", "--json")
    credentials = ("ACME_*",)
    state = ("~/.acme",)

    def arguments(self, request: AgentRequest) -> list[str]:
        return ["--model", request.model, "--read-only" if request.read_only else "--edit"]

    def read(self, event: Mapping[str, Any], reply: AgentReply) -> AgentReply:
        match event.get("type"):
            case "usage":
                return replace(
                    reply, input_tokens=event["input"], output_tokens=event["output"], cost_usd=event["dollars"]
                )
            case "error":
                return replace(reply, error=event["text"], status=event["status"])
            case "done":
                return replace(reply, message=event["text"])
        return reply
