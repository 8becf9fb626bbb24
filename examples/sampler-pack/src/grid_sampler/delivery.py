"""A delivery: each change becomes a patch file beside the repository, for a person to apply or to mail."""

import shlex
import subprocess
from pathlib import Path
from urllib.parse import quote

from gridstation import Delivery, Review, Target, Work


def patch_folder(root: Path) -> Path:
    return root.with_name(f"{root.name}-patches")


class PatchFile(Delivery):
    def deliver(self, work: Work, target: Target) -> Review:
        command = ["git", "format-patch", "--stdout", f"{work.base}..{work.head}"]
        patch = subprocess.run(command, cwd=target.root, capture_output=True, check=True).stdout
        file = _file(work, target)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(patch)
        return Review(
            summary=f"{file.name} waits to be applied to {target.branch}.",
            remedy=f"Apply it with: git am {shlex.quote(str(file))}",
        )

    def withdraw(self, work: Work, target: Target) -> None:
        _file(work, target).unlink(missing_ok=True)


def _file(work: Work, target: Target) -> Path:
    # A bead's id is any text, and may hold a slash.
    return patch_folder(target.root) / f"{quote(work.bead.id, safe='')}.patch"
