"""Makes a pack's `Harness` into one that the station can use as it does its own."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import msgspec

from gridstation.agents import troubles
from gridstation.agents.harness import Call, CallReport, ExitOutput, Harness, Launch, Transcript
from gridstation.agents.prices import Amount, Cost, ModelReply, Tokens
from gridstation.base.errors import GridError
from gridstation.config import Tier
from gridstation.engine.capability import outcome_if_interrupted
from gridstation.engine.outcomes import Failed, Usage
from gridstation.extension import harness as public
from gridstation.extension.checks import check_kind, check_list
from gridstation.extension.harness import AgentReply, AgentRequest
from gridstation.packs.installed import what_broke

_LOGIN_REMEDY = "Log it in, or give the station its key."


class PackTranscript(Transcript, kw_only=True):
    harness: public.Harness
    reply: AgentReply = AgentReply()
    broke: str = ""

    def read_message(self, message: dict[str, Any]) -> None:
        """A line that the harness cannot read is passed over, so that what the others say of spend still counts."""
        try:
            self.reply = _checked(self.harness.read(message, self.reply))
        except (Exception, SystemExit) as error:
            self.broke = what_broke(error)

    def usage(self, result_file: bytes | None) -> Usage:
        reply = self.reply
        if not (reply.input_tokens or reply.output_tokens or reply.cost_usd is not None):
            return Usage()
        used = ModelReply(Tokens(reply.input_tokens, reply.output_tokens), reply.model, reply.cost_usd)
        return self.priced([used])

    def report(self, exit_output: ExitOutput) -> CallReport:
        reply, name = self.reply, self.call.environment
        if interrupted := outcome_if_interrupted(f"The agent {name}", exit_output.ended):
            return CallReport(trouble=interrupted)
        if reply.error or reply.status:
            return CallReport(trouble=troubles.refusal(name, reply.status, reply.error, _LOGIN_REMEDY))
        if reply.message is None and self.broke:
            return CallReport(trouble=Failed(f"The harness of {name} broke: {self.broke}"))
        if reply.message is None or not exit_output.ended.succeeded:
            return CallReport(trouble=troubles.unfinished(name, exit_output))
        return CallReport(last_message=reply.message)


class PackHarness(Harness):
    def __init__(self, harness: public.Harness) -> None:
        for name in ("command", "credentials", "state"):
            check_list(f"Its {name}", getattr(harness, name, None), str, "strings")
        check_kind("Its models", harness.models, Mapping, "a dict from tiers to models")
        self._harness = harness
        self.command = tuple(harness.command)
        self.models = cast(Mapping[Tier, str], harness.models)
        self.credentials = tuple(harness.credentials)
        self.state = tuple(harness.state)
        self.transcript = partial(PackTranscript, harness=harness)

    def launch(self, call: Call) -> Launch:
        request = AgentRequest(model=call.model, read_only=call.read_only, allowance_usd=call.allowance_usd)
        try:
            arguments = self._harness.arguments(request)
            check_list("Its arguments", arguments, str, "strings")
        except (Exception, SystemExit) as error:
            raise GridError(f"The harness of {call.environment} broke: {what_broke(error)}") from error
        return Launch(tuple(arguments))


def _checked(reply: AgentReply) -> AgentReply:
    """Refuse a reply whose values, which come from a program's output, are not of their types."""
    msgspec.convert((reply.input_tokens, reply.output_tokens, reply.cost_usd), tuple[Amount, Amount, Cost | None])
    return msgspec.convert(vars(reply), AgentReply)
