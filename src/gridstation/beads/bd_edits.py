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
    """bd's text columns are narrow, and an argument cannot hold a NUL."""
    for name in edit.fields.keys() - {*_FLAGS, "description", "close_reason"}:
        raise GridError(f"grid cannot set {name} in a bd store.", "Set it with bd itself.")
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
    """With what goes on stdin: the description, since bd takes one of "-" to mean stdin anyway."""
    arguments = [f"{_FLAGS[name]}={'' if value is None else value}" for name, value in fields.items() if name in _FLAGS]
    description = fields.get("description") or ""
    if "description" in fields:
        arguments.append("--body-file=-" if description else "--description=")
    return arguments, description.encode()


def label_arguments(flag: str, labels: tuple[str, ...]) -> list[str]:
    """bd reads each as a line of CSV."""
    return ['{}="{}"'.format(flag, label.replace('"', '""')) for label in labels]


def metadata_arguments(changes: dict[str, Any]) -> list[str]:
    """Not --set-metadata, which guesses types. A removal goes in as null, since bd cannot set and unset in one call."""
    return [f"--metadata={_json(changes)}"] if changes else []


def removal_arguments(changes: dict[str, Any]) -> list[str]:
    """Clears those nulls away. bd can unset only plain keys, and the rest stay null."""
    removed = (key for key, value in changes.items() if value is None)
    return [f"--unset-metadata={key}" for key in removed if _REMOVABLE_KEY.fullmatch(key)]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
