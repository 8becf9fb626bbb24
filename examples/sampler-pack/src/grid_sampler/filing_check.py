"""A filing check: a bug cannot be approved until it says how to see it."""

from gridstation import Bead


def steps_to_reproduce(bead: Bead) -> str | None:
    if bead.type == "bug" and "to reproduce" not in bead.description.lower():
        return 'A bug needs a section named "To reproduce" in its description.'
    return None
