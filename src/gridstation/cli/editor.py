"""Lets a person write a bead in their editor. Their text stays in a file until the bead has been filed."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import click

from gridstation.base.errors import GridError
from gridstation.base.files import lock_if_free, write_whole
from gridstation.base.home import Home
from gridstation.base.text import decode_file
from gridstation.beads.edits import Edit
from gridstation.beads.model import Bead
from gridstation.cli.output import note, warn
from gridstation.ops.filing.template import edit_between, read_template, template, values_of
from gridstation.runtime.programs import find_program

_USUAL_EDITORS = ("sensible-editor", "nano", "vim", "vi")


def edit_bead(home: Home, before: Bead, shown: Bead, apply: Callable[[Edit], None]) -> None:
    """Open `shown` in the editor, and `apply` how the saved text differs from `before`. A kept text is opened again."""
    editor = _editor()
    home.control.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = home.control / "drafts" / f"{quote(before.id, safe='')}.md"
    original = path.with_suffix(".original")
    fresh = template(values_of(shown)).encode()
    # A second command on the same text would file it twice, or delete it under the first.
    with lock_if_free(path.with_suffix(".lock")) as lock:
        if lock is None:
            raise GridError(f"Another grid command has {path} open in an editor.", "Finish that one first.")
        # An editor that did not wait saves its file after both have been deleted, so there may be no original.
        if not (path.exists() and original.exists()):
            write_whole(original, template(values_of(before)).encode())
        if path.exists():
            note(f"Going on with the text that was kept in {path}\nTo drop it, delete all of it and save.")
            if values_of(shown) != values_of(before):
                warn("The options that you gave for its text are not in it.")
        else:
            write_whole(path, fresh)
        try:
            edit = _edit_until_filed(editor, path, original, fresh, apply)
        except BaseException:
            if _is_untouched(path, fresh):
                _delete(path, original)
            raise
        _delete(path, original)
        if edit == Edit():
            remedy = 'If your editor returned at once, have it wait, as with: export VISUAL="code --wait"'
            raise GridError("The text was emptied or left as it was, so nothing was filed.", remedy)


def _edit_until_filed(editor: str, path: Path, original: Path, fresh: bytes, apply: Callable[[Edit], None]) -> Edit:
    """Return the edit that was applied, which is empty if the person made none."""
    while True:
        try:
            _run(editor, path)
            if _is_untouched(path, fresh):
                return Edit()
            edit = edit_between(*(read_template(decode_file(file.read_bytes())) for file in (original, path)))
            if edit != Edit():
                apply(edit)
            return edit
        except (GridError, UnicodeError) as error:
            if _is_untouched(path, fresh):
                raise
            if not (sys.stdin.isatty() and _wants_another_go(error)):
                kept = f"Your text is kept in {path}, and the same command opens it again."
                raise GridError(str(error), kept) from None


def _is_untouched(path: Path, fresh: bytes) -> bool:
    """Return whether the file holds nothing of the person's."""
    return not path.exists() or path.read_bytes() == fresh


def _editor() -> str:
    """Return the shell code that starts the person's editor."""
    if named := os.environ.get("VISUAL") or os.environ.get("EDITOR"):
        return named
    if sys.stdin.isatty() and (usual := next(filter(find_program, _USUAL_EDITORS), None)):
        return usual
    raise GridError("--edit needs an editor, and none is set.", "Name yours, as with: export EDITOR=nano")


def _run(editor: str, path: Path) -> None:
    """Run the editor as git would: through the shell, and with Ctrl-C left to the editor."""
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        code = subprocess.call(["/bin/sh", "-c", f'{editor} "$@"', "sh", path])
    finally:
        signal.signal(signal.SIGINT, earlier)
    if code:
        raise GridError(f"The editor, {editor}, ended with exit code {code}, so nothing was filed.")


def _delete(*paths: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _wants_another_go(error: Exception) -> bool:
    note(str(error))
    return click.confirm("Edit it again?", default=True, err=True)
