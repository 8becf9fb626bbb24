"""Lets a person write a bead in their editor. Their text stays in a file until the bead has been filed."""

import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import click

from gridstation.base.errors import GridError
from gridstation.base.files import write_whole
from gridstation.base.text import decode_file
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead
from gridstation.cli.output import note
from gridstation.ops.filing.template import edit_between, read_template, template, values_of


def edit_bead(folder: Path, before: Bead, shown: Bead, apply: Callable[[Edit], None]) -> None:
    """Open `shown` in the editor, and `apply` how the saved text differs from `before`. A kept text is opened again."""
    path = folder / f"{quote(before.id, safe='')}.md"
    original = path.with_suffix(".original")
    if path.exists() and original.exists():
        note(f"Going on with the text that was kept in {path}")
    else:
        write_whole(original, template(values_of(before)).encode())
        write_whole(path, template(values_of(shown)).encode())
    while True:
        try:
            click.edit(filename=str(path))
            edit = edit_between(*(read_template(decode_file(file.read_bytes())) for file in (original, path)))
            if edit != Edit():
                apply(edit)
            break
        except (GridError, UnicodeError, click.ClickException) as error:
            kept = f"Your text is kept in {path}, and the same command opens it again."
            if not (sys.stdin.isatty() and _wants_another_go(error)):
                raise GridError(str(error), kept) from None
    path.unlink()
    original.unlink()
    if edit == Edit():
        raise GridError("The text was left as it was, so nothing was filed.")


def _wants_another_go(error: Exception) -> bool:
    note(str(error))
    return click.confirm("Edit it again?", default=True, err=True)
