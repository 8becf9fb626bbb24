"""The assets that every station vends."""

from pathlib import Path

from gridstation.extension.pack import Role, Skill
from gridstation.skills.catalog import Asset

PRIME_HOOK = "prime --hook-json"
SKILLS = ("discover", "intake-refinement", "station-operations", "gate-medicine", "handoff")
_VENDED = Path(__file__).with_name("vended")


class Hook(Role):
    """Goes into a settings file that the user owns too. There is one such file, so no other pack can have a hook."""

    @property
    def asset(self) -> Asset:
        return Asset("prime-hook", "hook", {".claude/settings.json": Path(self.path)}, marker=PRIME_HOOK)


ASSETS: tuple[Skill | Role, ...] = (
    *(Skill(path=_VENDED / "skills" / name) for name in SKILLS),
    Role(path=_VENDED / "roles/governor.md"),
    Hook(path=_VENDED / "settings.json"),
)
