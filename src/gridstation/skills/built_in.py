"""The assets that every station vends."""

from pathlib import Path

from gridstation.extension.pack import Role, Skill
from gridstation.skills.catalog import Asset

PRIME_HOOK = "prime --hook-json"
SKILLS = ("discover", "intake-refinement", "station-operations", "gate-medicine", "handoff")
_VENDED = Path(__file__).with_name("vended")


HOOK = Asset("prime-hook", "hook", {".claude/settings.json": _VENDED / "settings.json"}, marker=PRIME_HOOK)
"""It goes into a settings file that the user owns too. There is one such file, so a pack cannot have a hook."""
ASSETS: tuple[Skill | Role, ...] = (
    *(Skill(path=_VENDED / "skills" / name) for name in SKILLS),
    Role(path=_VENDED / "roles/governor.md"),
)
