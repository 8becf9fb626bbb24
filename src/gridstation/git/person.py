"""The name under which a decision is recorded when none is given."""

import getpass
import os
from pathlib import Path

from gridstation.git.git import Git


def person_at(folder: Path) -> str:
    """Return git's `user.name` in that folder, or else the login name."""
    name = Git(folder).attempt("config", "user.name").text
    try:
        return name or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
