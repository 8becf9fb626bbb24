"""Why something does not move, and what a person can do about it, as values. They become text only to be shown."""

import re
from shlex import quote
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

COMMANDS = {
    "resolve": "grid gate resolve {gate}",
    "answer": 'grid answer {bead} "..."',
    "rework": 'grid rework {bead} --note "..."',
    "rearm": "grid bead rearm {bead}",
    "resume": "grid resume {bead}",
    "logs": "grid logs {bead}",
    "round": "grid bead round {bead}",
}
"""The operations that a remedy can name, each as a person types it."""
_ENDS_IN_A_COMMAND = r"(?P<text>.*?:) (?P<command>(?:grid|git|gh|bd|cd) .*|https?://\S+)"


class Reason(Struct, frozen=True):
    code: str
    """A stable word for programs to test. The text may be reworded."""
    text: str


class Remedy(Struct, frozen=True, omit_defaults=True):
    """One thing that a person can do. A page offers an `operation` as a button, and a terminal as its `command`."""

    text: str
    """Shown as "TEXT with: COMMAND", unless it ends in a colon of its own."""
    operation: str = ""
    arguments: dict[str, Any] = {}
    """A step leaves out the bead and the gate, which `remedies_of` adds."""
    command: str = ""

    @property
    def label(self) -> str:
        """The text as it stands beside a button or a command."""
        return re.sub(r"( with| at)?:$", "", self.text) if self.command else self.text

    @property
    def line(self) -> str:
        if not self.command:
            return self.text
        return f"{self.text} {self.command}" if self.text.endswith(":") else f"{self.text} with: {self.command}"


Remedies = str | tuple[str | Remedy, ...]
"""Packs, errors and older ledgers give text, with a line to each remedy. `{bead}` and `{gate}` stand for those ids."""


def remedies_of(given: Remedies, bead: str = "", gate: str = "") -> tuple[Remedy, ...]:
    """Return the remedies as values about that bead and gate, each with its arguments and its command."""
    remedies = []
    parts = (given,) if isinstance(given, str) else given
    for part in parts:
        if isinstance(part, Remedy):
            remedies.append(_completed(part, bead, gate))
        else:
            lines = _with_ids(part, bead, gate).splitlines()
            remedies += [_from_line(line, bead, gate) for line in lines if line.strip()]
    return tuple(remedies)


def remedy_text(given: Remedies, bead: str = "", gate: str = "") -> str:
    return "\n".join(remedy.line for remedy in remedies_of(given, bead, gate))


def _completed(remedy: Remedy, bead: str, gate: str) -> Remedy:
    if remedy.command or not remedy.operation:
        return remedy
    command = _with_ids(COMMANDS[remedy.operation], bead, gate)
    if grades := remedy.arguments.get("grades"):
        rulings = " ".join(f"--grade {lane}={grade}" for lane, grade in grades.items())
        command += f' {rulings} --rationale "..."'
    return replace(remedy, arguments=_subject(remedy.operation, bead, gate) | remedy.arguments, command=command)


def _from_line(line: str, bead: str, gate: str) -> Remedy:
    """Return a line of text as a value. Its command is an operation only if it is about this very bead or gate."""
    found = re.fullmatch(_ENDS_IN_A_COMMAND, line)
    if found is None:
        return Remedy(line)
    text, command = found["text"], found["command"]
    if not bead or "&&" in command:
        return Remedy(text, command=command)
    for operation, form in COMMANDS.items():
        start = _with_ids(form.partition("}")[0] + "}", bead, gate)
        if f"{command} ".startswith(f"{start} ") and (gate or operation != "resolve"):
            grades = dict(re.findall(r"--grade ([\w.-]+)=(\w)", command))
            arguments = _subject(operation, bead, gate) | ({"grades": grades} if grades else {})
            return Remedy(text, operation, arguments, command)
    return Remedy(text, command=command)


def _subject(operation: str, bead: str, gate: str) -> dict[str, Any]:
    return {"gate": gate} if operation == "resolve" else {"id": bead}


def _with_ids(text: str, bead: str, gate: str) -> str:
    if gate:
        text = text.replace("{gate}", gate)
    return text.replace("{bead}", quote(bead)) if bead else text
