"""An edit as bd's arguments. Each value is joined to its flag, so that no text can pass for an option."""

import re
from typing import Any

import msgspec

from gridstation.base.errors import GridError
from gridstation.beads.edits import Edit

MAX_FIELD_BYTES = 65_535
_FLAGS = {
    "title": "--title",
    "design": "--design",
    "acceptance_criteria": "--acceptance",
    "notes": "--notes",
    "issue_type": "--type",
    "priority": "--priority",
    "status": "--status",
    "assignee": "--assignee",
    "defer_until": "--defer",
}
_REMOVABLE_KEY = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.]*")


def check_fits(edit: Edit) -> None:
    """Refuse an edit that bd cannot take: an unknown field, a text too long for its column, or a NUL."""
    if unknown := edit.fields.keys() - {*_FLAGS, "description", "close_reason"}:
        raise GridError(f"grid cannot set {min(unknown)} in a bd store.", "Set it with bd itself.")
    texts = {**edit.fields, "note": edit.append_note, "metadata": _json(edit.metadata)}
    for name, value in (texts | {"labels": ",".join(edit.add_labels + edit.remove_labels)}).items():
        if len(str(value).encode()) > MAX_FIELD_BYTES:
            raise GridError(
                f"The {name} is longer than the {MAX_FIELD_BYTES:,} bytes that a bd store holds.",
                "Put the long text in a file in the repository, and name that file in the bead.",
            )
        if "\0" in str(value):
            raise GridError(f"The {name} holds a NUL byte, which bd cannot be given.", "Remove it.")


def field_arguments(fields: dict[str, Any]) -> tuple[list[str], bytes]:
    """Return the arguments that set these fields, and bd's stdin.

    The description goes on stdin, since bd takes a description of "-" to mean stdin anyway.
    """
    arguments = [f"{_FLAGS[name]}={'' if value is None else value}" for name, value in fields.items() if name in _FLAGS]
    description = fields.get("description") or ""
    if "description" in fields:
        arguments.append("--body-file=-" if description else "--description=")
    return arguments, description.encode()


def label_arguments(flag: str, labels: tuple[str, ...]) -> list[str]:
    """Return `flag` once for each label, quoted because bd reads each as a line of CSV."""
    return ['{}="{}"'.format(flag, label.replace('"', '""')) for label in labels]


def metadata_arguments(changes: dict[str, Any]) -> list[str]:
    """Return the argument that sets these metadata keys.

    It is not --set-metadata, which guesses types. A removal goes in as null, since bd cannot set and unset in one call.
    """
    return [f"--metadata={_json(changes)}"] if changes else []


def removal_arguments(changes: dict[str, Any]) -> list[str]:
    """Return the arguments that unset the keys set to null. bd can unset only plain keys, so the rest stay null."""
    removed = (key for key, value in changes.items() if value is None)
    return [f"--unset-metadata={key}" for key in removed if _REMOVABLE_KEY.fullmatch(key)]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
