"""A remedy as a page offers it. Buttons come from the commands that the station names, so a pack's gates get them."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

_LINE = re.compile(r"(?P<words>.*?)(?: with| at)?: (?P<command>(?:grid|git|gh|bd|cd) .*|https?://\S+)")
_PAGES = {("logs",): "#output", ("bead", "round"): ""}
_ACTIONS = {("answer",): "answer", ("rework",): "rework", ("bead", "rearm"): "rearm", ("resume",): "resume"}


class Advice(NamedTuple):
    words: str
    command: str = ""
    action: str = ""
    """The button that stands for the command, if there is one."""
    lanes: tuple[str, ...] = ()
    """The critics that `overrule` is about."""
    section: str | None = None
    """The part of the bead's page that shows what the command prints."""
    link: str = ""


def advice(remedy: str, bead: str = "", gate: str = "") -> list[Advice]:
    """Only a command about that very bead or gate becomes a button."""
    return [_advice(line.strip(), bead, gate) for line in remedy.splitlines() if line.strip()]


def _advice(line: str, bead: str, gate: str) -> Advice:
    if not (found := _LINE.fullmatch(line)):
        return Advice(line)
    said = Advice(found["words"], found["command"])
    if said.command.startswith("http"):
        return Advice(said.words, link=said.command)
    try:
        program, *words = shlex.split(said.command)
    except ValueError:
        return said
    if program != "grid" or "&&" in words:
        return said
    if gate and words[:3] == ["gate", "resolve", gate]:
        lanes = tuple(word.partition("=")[0] for flag, word in pairwise(words) if flag == "--grade")
        return said._replace(action="overrule" if lanes else "resolve", lanes=lanes)
    verb = tuple(words[: words.index(bead)]) if bead in words else ()
    return said._replace(action=_ACTIONS.get(verb, ""), section=_PAGES.get(verb))
