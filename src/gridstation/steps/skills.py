"""The skills that bear on building a bead."""

from pathlib import Path

from gridstation.base.text import one_line, printable
from gridstation.skills import built_in
from gridstation.skills.in_worktree import WorktreeSkill, skills_in
from gridstation.steps.discovery.model import Reference


def applicable_skills(root: Path) -> list[WorktreeSkill]:
    """The repository's own, then those of packs. The station's own are about operating it, and bind no bead."""
    skills = (skill for skill in skills_in(root) if not (skill.vended and skill.name in built_in.SKILLS))
    return sorted(skills, key=lambda skill: skill.vended)


def skill_references(root: Path) -> list[Reference]:
    return [
        Reference(one_line(skill.name), one_line(skill.description, 300), path=printable(skill.path))
        for skill in applicable_skills(root)
    ]
