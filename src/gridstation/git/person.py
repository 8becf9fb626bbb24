"""In whose name a decision is recorded when nobody says."""

import getpass
import os
from pathlib import Path

from gridstation.git.git import Git


def person_at(folder: Path) -> str:
    name = Git(folder).attempt("config", "user.name").text
    try:
        return name or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
