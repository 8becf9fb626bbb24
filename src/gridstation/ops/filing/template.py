"""A bead as a text for a person's editor, and the edit that their text makes."""

import re
from collections.abc import Mapping

from gridstation.base.errors import GridError, nearest
from gridstation.base.text import one_line
from gridstation.beads.edits import Edit
from gridstation.beads.model import BLOCKS, BUILT_IN_TYPES, Bead, Edge
from gridstation.steps.orders import PLAN_TERM

_LINES = {"Title": "title", "Type": "issue_type", "Priority": "priority", "Labels": "labels", "Blocked by": "blockers"}
_SECTIONS = {"Description": "description", "Acceptance": "acceptance_criteria", "Design": "design", "Plan": "plan"}
_HEADING = re.compile(rf"(?im)^=== *({'|'.join(_SECTIONS)}) *===[ \t]*$\n?")
_ANY_HEADING = re.compile(r"(?m)^=== *[^\W\d][\w ]*===[ \t]*$")
_HELP = """\
# Write for a colleague who cannot ask you anything. Save and close to file it; leave it as it is to file nothing.
# Description: what is wrong or wanted, and why. Acceptance: what must be true when it is done.
# Design: how to do it, if you care. Plan: the shell command that proves it, if the usual one does not.
"""


def values_of(bead: Bead) -> dict[str, str]:
    """Return what the template shows of the bead."""
    texts = {
        name: getattr(bead, name) for name in ("title", "issue_type", "description", "acceptance_criteria", "design")
    }
    values = texts | {
        "title": " ".join(bead.title.split()),
        "priority": bead.priority,
        "labels": " ".join(", ".join(bead.labels).split()),
        "blockers": ", ".join(edge.depends_on_id for edge in bead.dependencies if edge.type == BLOCKS),
        "plan": bead.meta(PLAN_TERM) or "",
    }
    return {name: _tidied(str(value)) for name, value in values.items()}


def template(values: Mapping[str, str]) -> str:
    lines = [f"{label}: {values[name]}".rstrip() + "\n" for label, name in _LINES.items()]
    # A line of the text that looks like a heading gets a space, which reading takes away again.
    sections = [f"\n=== {label} ===\n{_escaped(values[name])}\n" for label, name in _SECTIONS.items()]
    return "".join([_HELP, *lines, *sections])


def read_template(text: str) -> dict[str, str]:
    """Return the values in an edited template. One whose line or section has been deleted is left out."""
    head, *rest = _HEADING.split(re.sub(r"\r\n?", "\n", text))
    values: dict[str, str] = {}
    for line in filter(str.strip, head.split("\n")):
        label, colon, value = line.partition(":")
        name = _LINES.get(label.strip().capitalize())
        if name in values:
            raise GridError(f"There are two lines named {label.strip()}.", "Join them.")
        if name and colon:
            values[name] = value.strip()
        elif not line.lstrip().startswith("#"):
            remedy = f"Above the sections, each line starts with one of: {', '.join(f'{label}:' for label in _LINES)}"
            raise GridError(f'The line "{one_line(line, 60)}" belongs nowhere.', remedy)
    for label, body in zip(rest[::2], rest[1::2], strict=True):
        name = _SECTIONS[label.capitalize()]
        if name in values:
            raise GridError(f"There are two sections named {label}.", "Join them.")
        # A misspelt heading would add its text to the section above, which may be the plan's shell code.
        if unknown := _ANY_HEADING.search(body):
            remedy = f"The sections are: {', '.join(_SECTIONS)}. If it is part of your text, put a space before it."
            raise GridError(f'The line "{one_line(unknown[0], 60)}" names no section.', remedy)
        values[name] = _tidied(re.sub(r"(?m)^ ( *===.*===[ \t]*)$", r"\1", body))
    return values


def edit_between(before: Mapping[str, str], after: Mapping[str, str]) -> Edit:
    """Return the edit of just those values that differ, so that it undoes nothing that others have done meanwhile."""
    changed: dict[str, object] = {name: value for name, value in after.items() if value != before[name]}
    if "issue_type" in changed and after["issue_type"] not in BUILT_IN_TYPES:
        raise GridError(
            f'"{one_line(after["issue_type"], 40)}" is no type.', nearest(after["issue_type"], BUILT_IN_TYPES)
        )
    if "priority" in changed:
        if not re.fullmatch("[Pp]?[0-4]", after["priority"]):
            raise GridError(f'"{one_line(after["priority"], 40)}" is no priority.', "Use 0 (most urgent) to 4.")
        changed["priority"] = int(after["priority"][-1])
    old_labels, labels, old_blockers, blockers = (
        [word.strip() for word in re.split(between, values.get(name, before[name])) if word.strip()]
        for name, between in (("labels", ","), ("blockers", r"[,\s]"))
        for values in (before, after)
    )
    return Edit(
        fields={name: value for name, value in changed.items() if name not in ("labels", "blockers", "plan")},
        metadata={PLAN_TERM: after["plan"] or None} if "plan" in changed else {},
        add_labels=tuple(label for label in labels if label not in old_labels),
        remove_labels=tuple(label for label in old_labels if label not in labels),
        add_edges=tuple(Edge(blocker) for blocker in blockers if blocker not in old_blockers),
        remove_edges=tuple(blocker for blocker in old_blockers if blocker not in blockers),
    )


def _escaped(text: str) -> str:
    return re.sub(r"(?m)^( *===.*===[ \t]*)$", r" \1", text)


def _tidied(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).strip("\n").rstrip()
