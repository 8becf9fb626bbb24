"""An agent step: a cheap model reads each database migration, and says whether it can lose data."""

from dataclasses import dataclass
from typing import Literal

from gridstation import Advance, AgentStep, Escalate, Rewind, Work


@dataclass
class Verdict:
    risk: Literal["none", "mistake", "intended"]
    why: str


class ReviewMigrations(AgentStep):
    """Asks whether a migration can lose data"""

    tier = "cheap"
    result = Verdict
    prompt = """
        Read the database migrations in this change, and say whether running them can lose data.
        The risk is "intended" if the task asks for that loss, and "mistake" if it does not.
    """

    def skip(self, work: Work) -> str | None:
        has_migration = any(path.startswith("migrations/") for path in work.changed_files)
        return None if has_migration else "It has no migration."

    def material(self, work: Work) -> dict[str, str]:
        return {"The schema before the change": work.read("schema.sql", at_base=True) or "There is none."}

    def conclude(self, work: Work, result: Verdict) -> Advance | Rewind | Escalate:
        if result.risk == "mistake":
            return Rewind(summary="A migration can lose data.", evidence=result.why)
        if result.risk == "intended":
            return Escalate(summary="A migration drops data, as the bead asks.", evidence=result.why)
        return Advance(summary=result.why)
