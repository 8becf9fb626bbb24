"""Skills in a bead's worktree: placing the vended ones so that they never ship, and reading all that apply there."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import front_matter_value, read_text, split_front_matter, write_whole
from gridstation.git.git import nul_split
from gridstation.git.worktree import Worktree
from gridstation.skills.catalog import SKILL_FILE, SKILL_FOLDERS, AssetCatalog
from gridstation.skills.facts import observe
from gridstation.skills.resolution import resolve
from gridstation.skills.stamp import read_stamp
from gridstation.skills.writer import MAX_FILE_BYTES, survey, write


class WorktreeSkill(Struct, frozen=True):
    name: str
    description: str
    path: str
    """From the worktree's root."""
    text: str
    vended: bool


def place_skills(worktree: Worktree, registry: AssetCatalog, base: str) -> None:
    """Adds the selected skills that the worktree lacks. A skill folder that the repository has is left wholly alone."""
    root = worktree.path
    placements = [one for one in resolve(registry, [observe(worktree.git, registry)]) if _skill_folder(one.target)]
    if not (absent := [one for one in placements if not os.path.lexists(root / one.target)]):
        return
    missing = [one for one in survey(root, absent, registry.holes) if one.state == "MISSING" and one.is_to_write]
    folders = {_skill_folder(one.path) for one in missing}
    if new := {folder for folder in folders if f"{folder}/{SKILL_FILE}" not in worktree.exclusions}:
        # The base is asked too, or a change that deletes a skill would see it come back.
        listing = worktree.git("ls-tree", "-r", "-z", "--name-only", base, "--", *SKILL_FOLDERS)
        tracked = set(map(_skill_folder, nul_split(listing)))
        inner = tuple(f"{path}/" for path in worktree.submodules(base))
        folders -= {one for one in new if one in tracked or os.path.lexists(root / one) or one.startswith(inner)}
    ours = [one for one in missing if _skill_folder(one.path) in folders]
    worktree.exclude([*(one.path for one in ours), *(f"{folder}/.gitignore" for folder in folders)])
    write(root, ours)
    # The exclusions keep them from shipping. This also hides them from `git status`, and so from plans and linters.
    for folder in folders:
        names = [one.target.removeprefix(folder) for one in placements if _skill_folder(one.target) == folder]
        write_whole(root / folder / ".gitignore", "".join(f"{name}\n" for name in (*names, "/.gitignore")).encode())


def skills_in(root: Path) -> list[WorktreeSkill]:
    """The skills that an agent in this worktree is offered, by name: the repository's own, and the vended ones.

    Where the two skill folders hold different skills of one name, the repository's own is the one that applies.
    """
    skills: dict[str, WorktreeSkill] = {}
    for path in (path for folder in SKILL_FOLDERS for path in sorted((root / folder).glob(f"*/{SKILL_FILE}"))):
        with suppress(GridError):
            if Path(os.path.realpath(path)).is_relative_to(root.resolve()):
                found = _skill(root, path)
                if found.name not in skills or (skills[found.name].vended and not found.vended):
                    skills[found.name] = found
    return [skills[name] for name in sorted(skills)]


def _skill(root: Path, path: Path) -> WorktreeSkill:
    text = read_text(path, MAX_FILE_BYTES)
    stamp, front_matter = read_stamp(text), split_front_matter(text)[0]
    name, description = (front_matter_value(front_matter, key) for key in ("name", "description"))
    relative = path.relative_to(root).as_posix()
    return WorktreeSkill(name or path.parent.name, description, relative, text, vended=bool(stamp and stamp.intact))


def _skill_folder(path: str) -> str:
    """Empty for a path that is in no skill."""
    parts = PurePosixPath(path).parts
    return "/".join(parts[:3]) if len(parts) > 2 and "/".join(parts[:2]) in SKILL_FOLDERS else ""
