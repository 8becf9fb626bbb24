"""A substation's recorded decisions: records in MADR or Nygard form, and `decision` beads."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gridstation.base.errors import GridError
from gridstation.base.files import front_matter_value, read_text, split_front_matter
from gridstation.base.text import decode_file, printable
from gridstation.beads.model import Bead

MAX_RECORD_BYTES = 1_000_000
ACCEPTED = "accepted"
STATUSES = (ACCEPTED, "proposed", "rejected", "deprecated", "superseded", "draft")
SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".adoc")
MOST_DEPTH = 5

_WORDS = {
    ACCEPTED: "accepted|approved|adopted|agreed|decided|ratified|enacted|implemented|finali[sz]ed|in (?:effect|force)"
    "|accept[ée]e?|akzeptiert|angenommen|aceptad[oa]|aceit[oa]|accettat[oa]",
    "proposed": "proposed|pending|awaiting|(?:in|under) (?:review|discussion)",
    "rejected": "rejected|declined|withdrawn|abandoned",
    "deprecated": "deprecated|obsoleted?|retired|revoked",
    "superseded": "super[sc]eded|replaced",
    "draft": "draft",
}
"""What people write for each status."""
_ACCEPTED_IF_ALONE = re.compile(
    r"\W*(?:active|binding|completed?|current|done|effective|final|valid)\b(?! +(?!(?:on|since|as|by|from)\b)[a-z])",
    re.I,
)
"""These also begin other phrases, such as "final review"."""

_RECORD_FOLDER = re.compile(
    r"\.?(?:m?adrs?|(?:(?:arch|architectur(?:e|al)|design|tech(?:nical)?)[-_ ]?)?"
    r"decisions?(?:[-_ ]?(?:records?|logs?))?)",
    re.I,
)
_DOCS_FOLDER = re.compile(r"docs?|documentation|architecture|design|wiki|handbook|\.github", re.I)
_PACKAGES_FOLDER = re.compile(r"packages|apps|services|libs|crates|modules")
_NOT_OURS = re.compile(r"\..*|_?build|_site|dist|node_modules|vendor|examples?|templates?|fixtures")
_NAMED_FOLDERS = {".adr-dir": r"\A\s*(.+)", ".log4brains.yml": r"adrFolder:[ \t]*(.+)"}
"""Where adr-tools and Log4brains say that the records are."""
_NO_RECORD = re.compile(r"readme|index|toc|(?:(?:adr|madr|0+|x+|n+)[-_ ])*template(?:[-_ ](?:bare|minimal))*", re.I)
_DATE = re.compile(r"\A(?:19|20)\d\d([-_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d[-_ ]+(?=.)")
_NUMBER = re.compile(r"(?:adr[-_ ]?)?(\d{1,9})(?:[-_. ]+|\Z)", re.I)
_ADR = re.compile(r"adr[-_ ]?(\d{1,9})", re.I)
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)", re.S | re.M)
_HEADING = re.compile(r"^ {0,3}(?:[#=]{1,6}[ \t]+(.+)|(\S.*)\n(?:={3,}|-{3,})[ \t]*)$", re.M)
_STATUS_LINE = re.compile(r"^[ \t>|#*_+:-]*(?:decision )?status[ \t*_]*[:|][ \t*_]*(\S.*)$", re.I | re.M)
_STATUS_SECTION = re.compile(r"^[ #=*_]*(?:\d+\. )?status[ \t#*_:]*\n(?:[-=~^]+\n)?\s*(.+(?:\n.*){0,8})", re.I | re.M)
_STATUSES = re.compile(
    r"\b(?P<denied>(?:not|never|no longer|to be|being|once|until|if) (?:yet |been |fully )*)?"
    rf"(?:{'|'.join(f'(?P<{status}>{words})' for status, words in _WORDS.items())})\b",
    re.I,
)
_OVERTAKEN = re.compile(r"\bsuper[sc]eded by\b|^\W*(?:replaced|obsoleted) by\b", re.I | re.M)


class Decision(Struct, frozen=True):
    id: str
    """How to cite it: `<substation>#<slug>`, or a bead's id."""
    slug: str
    title: str
    status: str
    """One of `STATUSES` if it says that in any usual words, else its own in lower case. Empty if it gives none."""
    text: str
    path: str = ""
    """From the substation's root. A bead has none."""

    @property
    def binds(self) -> bool:
        return self.status == ACCEPTED

    @property
    def number(self) -> int | None:
        found = _NUMBER.match(self.slug) if self.path else None
        return int(found[1]) if found else None

    def answers_to(self, citation: str) -> bool:
        """Whether `ADR-0007`, `app#0007-no-orm` or `app#no-orm` means this one. The caller picks the substation."""
        name = _composed(citation.partition("#")[2] or citation).casefold().removesuffix(".md")
        slug = self.slug.casefold()
        if numbered := _ADR.fullmatch(name):
            return int(numbered[1]) == self.number or name == slug
        prefix = _NUMBER.match(slug) if self.path else None
        return _DATE.sub("", name) == slug or bool(prefix and name and name == slug[prefix.end() :])


class Register(Struct, frozen=True):
    decisions: list[Decision]
    unreadable: dict[str, str]
    """Why, by path. While there is any, a citation that is not found may still be recorded."""

    def find(self, citation: str) -> list[Decision]:
        return [decision for decision in self.decisions if decision.answers_to(citation)]


def read_register(substation: str, root: Path, beads: Iterable[Bead] = ()) -> Register:
    """The records under `root`, in the order of their paths, then those of `beads` that are decisions."""
    register = Register([], {})

    def note(path: Path, why: object) -> None:
        register.unreadable[printable(path.relative_to(root).as_posix())] = str(why)

    def unlisted(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            note(Path(error.filename), error.strerror)

    for path in _record_files(root, unlisted):
        try:
            if path.stat().st_size > MAX_RECORD_BYTES:
                note(path, f"It is larger than {MAX_RECORD_BYTES:,} bytes")
            elif path.is_file():
                text = decode_file(path.read_bytes())
                register.decisions.append(parse_record(substation, path.relative_to(root), text))
        except OSError as error:
            note(path, error.strerror)
        except UnicodeError:
            note(path, "It is not valid UTF-8")
    register.decisions.extend(_of_bead(bead) for bead in beads if bead.issue_type == "decision")
    return register


def parse_record(substation: str, path: Path, text: str) -> Decision:
    text = re.sub(r"\r\n?", "\n", text)
    slug = _DATE.sub("", _composed(printable(path.stem)))
    matter, body = split_front_matter(text)
    prose = _HIDDEN.sub("", body).replace("\xa0", " ")
    heading = _HEADING.search(prose)
    title = front_matter_value(matter, "title") or (heading and (heading[1] or heading[2]).strip("# \t")) or slug
    status = _status_word(front_matter_value(matter, "(?:status|state)")) or _status_in(prose)
    return Decision(f"{substation}#{slug}", slug, title, status, text, printable(path.as_posix()))


def _of_bead(bead: Bead) -> Decision:
    """Unless its text or its close reason says otherwise, a decision is made once its bead is closed or pinned."""
    parts = (bead.description, bead.design, bead.acceptance_criteria, bead.notes, bead.close_reason)
    text = "\n\n".join(filter(None, parts))
    reason = _STATUSES.match(bead.close_reason)
    implied = ACCEPTED if bead.status in ("closed", "pinned") else "proposed"
    status = _status_word(reason[0]) if reason else _status_in(_HIDDEN.sub("", text)) or implied
    return Decision(bead.id, bead.id, bead.title, status, text)


def record_folders(root: Path) -> list[Path]:
    """Finds the folders of records by their usual names. Of two that are links to one, the first counts."""
    found: dict[str, Path] = {}
    for folder in sorted({*_usual_folders(root, MOST_DEPTH, in_docs=False), *_named_folders(root)}):
        found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def _usual_folders(folder: Path, depth: int, *, in_docs: bool) -> Iterator[Path]:
    """Looks only through documentation and a monorepo's packages, so a large tree costs nothing."""
    for entry in _entries(folder) if depth else ():
        path = Path(entry.path)
        if _RECORD_FOLDER.fullmatch(entry.name):
            yield path
        elif _DOCS_FOLDER.fullmatch(entry.name) or (in_docs and not _NOT_OURS.fullmatch(entry.name)):
            yield from _usual_folders(path, depth - 1, in_docs=True)
        elif _PACKAGES_FOLDER.fullmatch(entry.name) and depth == MOST_DEPTH:
            for package in _entries(path):
                yield from _usual_folders(Path(package.path), depth - 2, in_docs=False)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Lists the folders in one, and its links, which may lead to folders."""
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.is_symlink() or entry.is_dir()]
    except OSError:
        return []


def _named_folders(root: Path) -> Iterator[Path]:
    for name, pattern in _NAMED_FOLDERS.items():
        with suppress(GridError):
            for named in re.findall(pattern, read_text(root / name, MAX_RECORD_BYTES)):
                folder = Path(os.path.normpath(root / named.partition(" #")[0].strip().strip("\"'")))
                if root in folder.parents:
                    yield folder


def _record_files(root: Path, on_error: Callable[[OSError], None]) -> list[Path]:
    walked = (step for folder in record_folders(root) for step in os.walk(folder, onerror=on_error))
    return sorted(set(filter(_is_record, (Path(parent, name) for parent, _, names in walked for name in names))))


def _is_record(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.name[0] != "." and not _NO_RECORD.fullmatch(path.stem)


def _status_in(prose: str) -> str:
    places = [found for pattern in (_STATUS_SECTION, _STATUS_LINE) if (found := pattern.search(prose))]
    if not places:
        return ""
    stated = min(places, key=lambda found: found.start())[1]
    next_heading = _HEADING.search(stated)
    return _status_word(stated[: next_heading.start()] if next_heading else stated)


def _status_word(stated: str) -> str:
    # adr-tools and people alike leave "Accepted" in place and add the line that overtakes it.
    if _OVERTAKEN.search(stated) and not re.search(r"proposed\W+(?:accepted|rejected)", stated, re.I):
        return "superseded"
    stated = re.sub(r"~~.*?~~", "", stated.replace("_", " ").strip().partition("\n")[0])
    known = _STATUSES.search(stated)
    if known:
        return "proposed" if known["denied"] else str(known.lastgroup)
    if _ACCEPTED_IF_ALONE.match(stated):
        return ACCEPTED
    word = re.search(r"[^\W\d]+(?: [^\W\d]+)?", stated)
    return word[0].lower() if word else ""


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
