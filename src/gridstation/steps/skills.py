"""The skills that apply to building a bead."""

from pathlib import Path

from gridstation.base.text import one_line, printable
from gridstation.skills import built_in
from gridstation.skills.in_worktree import WorktreeSkill, skills_in
from gridstation.steps.discovery.model import Reference


def applicable_skills(root: Path) -> list[WorktreeSkill]:
    """Return the repository's skills, then those of packs. The built-in ones are about operating the station."""
    skills = (skill for skill in skills_in(root) if not (skill.vended and skill.name in built_in.SKILLS))
    return sorted(skills, key=lambda skill: skill.vended)


def skill_references(root: Path) -> list[Reference]:
    return [
        Reference(one_line(skill.name), one_line(skill.description, 300), path=printable(skill.path))
        for skill in applicable_skills(root)
    ]
