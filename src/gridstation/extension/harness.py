"""How to start one kind of agent program and read its output, as a pack writes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class AgentRequest:
    """One call, about to start. The program gets its brief on standard input, and runs in the worktree."""

    model: str
    read_only: bool
    """The agent is to judge, and change nothing."""
    allowance_usd: float | None
    """What the budgets still allow. The station stops a call that reports more."""


@dataclass(frozen=True, kw_only=True)
class AgentReply:
    """All that the program has said so far. Counts are totals for the call."""

    message: str | None = None
    """The agent's final message. A call that ends without one has failed."""
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    """Without it, the tokens are priced by `[agents.prices]`."""
    error: str = ""
    """Why the call failed."""
    status: int = 0
    """The HTTP status behind `error`, if any. A limit, an outage or a bad login holds the agent, and fails no bead."""


class Harness(ABC):
    """Subclass this for an agent program that prints one JSON object to a line."""

    command: Sequence[str]
    """The program, and the arguments that every call has. An environment's own `command` replaces it."""
    models: Mapping[str, str] = {}
    """The default model for each tier. Without them, the user must name a model."""
    credentials: Sequence[str] = ()
    """Patterns for the variables that it inherits, such as "ACME_*"."""
    state: Sequence[str] = ()
    """Folders that it must be able to write, such as "~/.acme". Plans cannot read them."""

    @abstractmethod
    def arguments(self, request: AgentRequest) -> Sequence[str]:
        """Return what this call adds to the command."""

    @abstractmethod
    def read(self, event: Mapping[str, Any], reply: AgentReply) -> AgentReply:
        """Return the reply as it stands after one more line of output."""
