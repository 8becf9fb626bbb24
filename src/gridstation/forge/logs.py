"""Turns the log of a forge's CI job into text for a builder."""

import re

from gridstation.base.text import program_output

_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


def readable_log(log: bytes) -> str:
    """Return the log without colours, and without the time at the start of each line."""
    return _TIMESTAMP.sub("", program_output(log))
