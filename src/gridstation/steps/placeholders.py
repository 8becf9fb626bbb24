"""Recognises placeholder text, such as an issue template that nobody has filled in."""

import re

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_TEMPLATE_HEADING = re.compile(
    r"(?:description|summary|context|background|details|problem|goal|why|what|motivation|(?:proposed )?solution|notes"
    r"|steps(?: to reproduce)?|(?:expected|actual)(?: behaviou?r| result)?|acceptance(?: criteria)?) ?"
)
_STAND_IN = re.compile(
    r"|(?:tb[acd]|to ?do|fixme|wip|x+|n a|na|none|null|nil|empty|blank|placeholder(?: text)?|asdf|later|coming soon"
    r"|to be (?:determined|decided|done|written|defined|filled in)|(?:will )?(?:fill|write)(?: this| me)?(?: in| up)?"
    r"(?: later)?|no description(?: provided| given)?|(?:see|same as|as)(?: the)? (?:title|above)|lorem ipsum.*"
    r"|(?:add|insert|enter|your)(?: a| the)? (?:description|text|details|summary)(?: here)?|(?:goes )?here)"
)
_SLOT = re.compile(r"[-*+\d.) ]*(?:<[^<>]*>|\{\{[^{}]*\}\}|\[(?:insert|describe|add|your|todo)\b[^\[\]]*\])", re.I)
_LONGEST_STAND_IN = 2000


def is_placeholder(text: str) -> bool:
    """Return whether the text is blank, an unfilled template, or only a word such as TBD."""
    return all(map(_is_stand_in, set(_COMMENT.sub("", text).splitlines())))


def _is_stand_in(line: str) -> bool:
    if len(line) > _LONGEST_STAND_IN and line.strip():
        return False
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"^\s*\d+[.)]", "", line.lower())))
    if heading := _TEMPLATE_HEADING.match(words):
        words = words[heading.end() :]
    return bool(_STAND_IN.fullmatch(re.sub("^(?:todo|tbd) ", "", words)) or _SLOT.fullmatch(line.strip()))
