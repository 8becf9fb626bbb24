"""Skills in a bead's worktree: placing the vended ones so that they never ship, and reading all that apply there."""

import os
from contextlib import suppress
from functools import lru_cache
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


def place_skills(worktree: Worktree, catalog: AssetCatalog, base: str, *, is_new: bool = False) -> None:
    """Add the selected skills that the worktree lacks. A skill folder that the repository has is left wholly alone.

    A worktree that `is_new` holds exactly the base.
    """
    root = worktree.path
    selected = resolve(catalog, [observe(worktree.git, catalog)])
    placements = [file for file in selected if _skill_folder(file.target)]
    absent = [file for file in placements if not os.path.lexists(root / file.target)]
    if not absent:
        return
    missing = [file for file in survey(root, absent, catalog.variables) if file.state == "MISSING" and file.is_to_write]
    folders = {_skill_folder(file.path) for file in missing}
    if new := {folder for folder in folders if f"{folder}/{SKILL_FILE}" not in worktree.exclusions}:
        # The base is asked too, or a change that deletes a skill would see it come back.
        listing = "" if is_new else worktree.git("ls-tree", "-r", "-z", "--name-only", base, "--", *SKILL_FOLDERS)
        tracked = set(map(_skill_folder, nul_split(listing)))
        submodules = tuple(f"{path}/" for path in worktree.submodules(base))
        folders -= {
            folder
            for folder in new
            if folder in tracked or os.path.lexists(root / folder) or folder.startswith(submodules)
        }
    to_write = [file for file in missing if _skill_folder(file.path) in folders]
    worktree.exclude([*(file.path for file in to_write), *(f"{folder}/.gitignore" for folder in folders)])
    write(root, to_write)
    # The exclusions keep them from shipping. This also hides them from `git status`, and so from plans and linters.
    for folder in folders:
        names = [file.target.removeprefix(folder) for file in placements if _skill_folder(file.target) == folder]
        write_whole(root / folder / ".gitignore", "".join(f"{name}\n" for name in (*names, "/.gitignore")).encode())


def skills_in(root: Path) -> list[WorktreeSkill]:
    """Return the skills that an agent in this worktree is offered, sorted by name: the repository's and the vended.

    Where the two skill folders hold different skills of one name, the repository's own is the one that applies.
    """
    skills: dict[str, WorktreeSkill] = {}
    real_root = root.resolve()
    for path in (path for folder in SKILL_FOLDERS for path in sorted((root / folder).glob(f"*/{SKILL_FILE}"))):
        with suppress(GridError):
            if Path(os.path.realpath(path)).is_relative_to(real_root):
                found = _skill(root, path)
                if found.name not in skills or (skills[found.name].vended and not found.vended):
                    skills[found.name] = found
    return [skills[name] for name in sorted(skills)]


def _skill(root: Path, path: Path) -> WorktreeSkill:
    text = read_text(path, MAX_FILE_BYTES)
    stamp = read_stamp(text)
    front_matter = split_front_matter(text)[0]
    name = front_matter_value(front_matter, "name")
    description = front_matter_value(front_matter, "description")
    relative = path.relative_to(root).as_posix()
    return WorktreeSkill(name or path.parent.name, description, relative, text, vended=bool(stamp and stamp.intact))


@lru_cache(maxsize=1024)
def _skill_folder(path: str) -> str:
    """Return the folder of the skill that a path is in, or "" if it is in none."""
    parts = PurePosixPath(path).parts
    return "/".join(parts[:3]) if len(parts) > 2 and "/".join(parts[:2]) in SKILL_FOLDERS else ""
