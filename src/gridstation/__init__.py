"""gridstation turns an approved backlog into verified, landed changes.

Its stable interface is the `grid` command, and the names in `__all__` here. Every module below this one is private.
"""

# Not typing's own, which would be most of the time that this import takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gridstation.base.errors import GridError
    from gridstation.base.version import __version__
    from gridstation.extension.pack import Circuit, Environment, Pack, Role, Skill, Step
    from gridstation.extension.work import Advance, Answer, Bead, Escalate, Finished, Rewind, Run, Work
    from gridstation.station import SourceControl, Station, Substation, pass_station

__all__ = [
    "Advance",
    "Answer",
    "Bead",
    "Circuit",
    "Environment",
    "Escalate",
    "Finished",
    "GridError",
    "Pack",
    "Rewind",
    "Role",
    "Run",
    "Skill",
    "SourceControl",
    "Station",
    "Step",
    "Substation",
    "Work",
    "__version__",
    "pass_station",
]
_MODULES = ("base.version", "base.errors", "extension.work", "extension.pack", "station")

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
