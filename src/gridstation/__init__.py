"""gridstation turns an approved backlog into verified, landed changes.

Its stable interface is the `grid` command, and the names in `__all__` here. Every module below this one is private.
"""

# Not typing's own, which would be most of the time that this import takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gridstation.base.errors import GridError
    from gridstation.base.version import __version__
    from gridstation.extension.agent_step import AgentStep
    from gridstation.extension.delivery import Delivery, Review, Target
    from gridstation.extension.forge import (
        FailedCheck,
        Forge,
        ForgeAddress,
        ForgeUnavailable,
        Issue,
        PullRequest,
        Remark,
    )
    from gridstation.extension.harness import AgentReply, AgentRequest, Harness
    from gridstation.extension.pack import Circuit, Environment, Pack, Role, Skill, Step
    from gridstation.extension.work import Advance, Answer, Bead, Escalate, Finished, Rewind, Run, Work
    from gridstation.station import SourceControl, Station, Substation, pass_station

__all__ = [
    "Advance",
    "AgentReply",
    "AgentRequest",
    "AgentStep",
    "Answer",
    "Bead",
    "Circuit",
    "Delivery",
    "Environment",
    "Escalate",
    "FailedCheck",
    "Finished",
    "Forge",
    "ForgeAddress",
    "ForgeUnavailable",
    "GridError",
    "Harness",
    "Issue",
    "Pack",
    "PullRequest",
    "Remark",
    "Review",
    "Rewind",
    "Role",
    "Run",
    "Skill",
    "SourceControl",
    "Station",
    "Step",
    "Substation",
    "Target",
    "Work",
    "__version__",
    "pass_station",
]
_MODULES = (
    "base.version",
    "base.errors",
    "extension.work",
    "extension.pack",
    "extension.agent_step",
    "extension.delivery",
    "extension.harness",
    "extension.forge",
    "station",
)

# Hidden from type checkers, which would else accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in _MODULES if name in __all__ else ():
            if name in (names := vars(import_module(f"{__name__}.{module}"))):
                return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
