"""Turns a bead's id, which is opaque text, into a name that git accepts."""

import hashlib
import re

_LONGEST = 120
_NOT_IN_A_REF = r"[^A-Za-z0-9_.-]|^[.-]|\.$|(?<=\.)\.|\.(?=lock$)"


def ref_component(bead: str, *, ignore_case: bool) -> str:
    """Return the id percent-encoded, so that two ids never share a name.

    With `ignore_case`, capitals are encoded too, because the file system would confuse them with small letters.
    """
    pattern = _NOT_IN_A_REF + ("|[A-Z]" if ignore_case else "")
    name = re.sub(pattern, lambda found: "".join(f"%{byte:02x}" for byte in found[0].encode()), bead)
    if len(name) <= _LONGEST:
        return name
    return f"{name[: _LONGEST - 20].rstrip('.')}+{hashlib.sha256(bead.encode()).hexdigest()[:16]}"
