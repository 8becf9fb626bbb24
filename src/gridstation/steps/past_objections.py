"""Why people rejected, reverted or sent back earlier changes. Agents are told of those that touched the same files."""

import re
from collections.abc import Collection
from typing import Literal

import msgspec
from msgspec import Struct

from gridstation.base.text import one_line, printable
from gridstation.engine.ledger import Ledger, to_json
from gridstation.engine.session import Session
from gridstation.steps.facts import BUILT, Built
from gridstation.steps.request import request_texts

MOST_KEPT = 200
MOST_TOLD = 8
ObjectionKind = Literal["rejected", "reverted", "sent back"]
_PATH = re.compile(r"[\w./@+-]+")


class PastObjection(Struct, frozen=True):
    bead: str
    session: str
    title: str
    verdict: ObjectionKind
    reason: str
    files: list[str]

    def __str__(self) -> str:
        return f'{self.bead}, "{self.title}", touched {", ".join(self.files[:5])} and was {self.verdict}: {self.reason}'


def record_objection(ledger: Ledger, session: Session, verdict: ObjectionKind, reason: str) -> None:
    """Keep a person's reason against the session's change, if it has one. The oldest reasons make way."""
    files = [file.path for file in (BUILT.of(session) or Built()).files]
    if not files:
        return
    title = one_line(session.order.title, 120)
    new = PastObjection(session.bead, session.id, title, verdict, printable(reason).strip()[:2000], files)
    with ledger.atomically("objection"):
        kept = [*(old for old in _recorded(ledger, session.substation) if old != new), new]
        ledger.set_setting(_key(session.substation), to_json(kept[-MOST_KEPT:]))


def objections_for(ledger: Ledger, session: Session, paths: Collection[str]) -> list[PastObjection]:
    """Return the objections to earlier tries at this bead, or about those paths or files it names, newest first."""
    named = {word.rstrip(".").removeprefix("./") for word in _PATH.findall("\n".join(request_texts(session)))}

    def bears_on_it(objection: PastObjection) -> bool:
        return objection.bead == session.bead or any(
            path in paths or _is_named(path, named) for path in objection.files
        )

    others = [objection for objection in _recorded(ledger, session.substation) if objection.session != session.id]
    return list(filter(bears_on_it, others))[::-1][:MOST_TOLD]


def _is_named(path: str, words: Collection[str]) -> bool:
    """Return whether a word is the path or its end. A plain word such as "build" is not taken for a file's name."""
    parts = path.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return any(ending in words and not (ending.isalpha() and ending.islower()) for ending in endings)


def _recorded(ledger: Ledger, substation: str) -> list[PastObjection]:
    return msgspec.json.decode(ledger.setting(_key(substation)) or "[]", type=list[PastObjection])


def _key(substation: str) -> str:
    return f"objections:{substation}"
