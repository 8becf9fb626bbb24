"""A step that puts a question to an agent, as a pack writes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridstation.extension.work import Advance, Escalate, Rewind, Work


class AgentStep(ABC):
    """Subclass this for a step that asks an agent about the change. The agent may read the worktree, and not edit it.

    The station chooses the agent, counts the call against the budgets, and asks again if the answer is malformed.
    """

    tier: str = "mid"
    """Which of the station's models answers: "frontier", "mid" or "cheap"."""
    prompt: str | Path
    """What the agent is to do, as Markdown or a file of it. The station adds the bead, the diff and how to answer."""
    result: type
    """A dataclass. The agent must answer with its fields."""

    def skip(self, work: Work) -> str | None:
        """Return why no call is needed for this change, or None to make one."""
        return None

    def material(self, work: Work) -> Mapping[str, str]:
        """Return more texts for the agent to read, by their headings. Each is quoted, and cut if it is long."""
        return {}

    @abstractmethod
    def conclude(self, work: Work, result: Any) -> Advance | Rewind | Escalate:
        """Decide from the agent's answer, which is an instance of `result`."""
