"""Reads a substation's recorded decisions: records in MADR or Nygard form, and `decision` beads."""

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

_STATUS_WORDS = {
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
"""Words that mean accepted only by themselves, since they also begin other phrases, such as "final review"."""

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
_NOT_A_RECORD = re.compile(r"readme|index|toc|(?:(?:adr|madr|0+|x+|n+)[-_ ])*template(?:[-_ ](?:bare|minimal))*", re.I)
_DATE = re.compile(r"\A(?:19|20)\d\d([-_.]?)(?:0[1-9]|1[0-2])\1[0-3]\d[-_ ]+(?=.)")
_NUMBER = re.compile(r"(?:adr[-_ ]?)?(\d{1,9})(?:[-_. ]+|\Z)", re.I)
_ADR = re.compile(r"adr[-_ ]?(\d{1,9})", re.I)
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)", re.S | re.M)
_HEADING = re.compile(r"^ {0,3}(?:[#=]{1,6}[ \t]+(.+)|(\S.*)\n(?:={3,}|-{3,})[ \t]*)$", re.M)
_STATUS_LINE = re.compile(r"^[ \t>|#*_+:-]*(?:decision )?status[ \t*_]*[:|][ \t*_]*(\S.*)$", re.I | re.M)
_STATUS_SECTION = re.compile(r"^[ #=*_]*(?:\d+\. )?status[ \t#*_:]*\n(?:[-=~^]+\n)?\s*(.+(?:\n.*){0,8})", re.I | re.M)
_ANY_STATUS = re.compile(
    r"\b(?P<denied>(?:not|never|no longer|to be|being|once|until|if) (?:yet |been |fully )*)?"
    rf"(?:{'|'.join(f'(?P<{status}>{words})' for status, words in _STATUS_WORDS.items())})\b",
    re.I,
)
_SUPERSEDED_BY = re.compile(r"\bsuper[sc]eded by\b|^\W*(?:replaced|obsoleted) by\b", re.I | re.M)


class Decision(Struct, frozen=True):
    id: str
    """How to cite it: `<substation>#<slug>`, or a bead's id."""
    slug: str
    title: str
    status: str
    """One of `STATUSES` if the record uses a usual word for it, else the record's own words in lower case, or empty."""
    text: str
    path: str = ""
    """The record's file, relative to the substation's root. Empty for a bead."""

    @property
    def binds(self) -> bool:
        return self.status == ACCEPTED

    @property
    def number(self) -> int | None:
        found = _NUMBER.match(self.slug) if self.path else None
        return int(found[1]) if found else None

    def answers_to(self, citation: str) -> bool:
        """Say whether a citation such as `ADR-0007`, `app#0007-no-orm` or `app#no-orm` means this decision.

        The substation in the citation is ignored: the caller checks it.
        """
        name = _nfc(citation.partition("#")[2] or citation).casefold().removesuffix(".md")
        slug = self.slug.casefold()
        if numbered := _ADR.fullmatch(name):
            return int(numbered[1]) == self.number or name == slug
        prefix = _NUMBER.match(slug) if self.path else None
        return _DATE.sub("", name) == slug or bool(prefix and name and name == slug[prefix.end() :])


class Register(Struct, frozen=True):
    """All the decisions of one substation."""

    decisions: list[Decision]
    unreadable: dict[str, str]
    """Why each unreadable path could not be read. A citation that is not found may be in one of them."""

    def find(self, citation: str) -> list[Decision]:
        return [decision for decision in self.decisions if decision.answers_to(citation)]


def read_register(substation: str, root: Path, beads: Iterable[Bead] = ()) -> Register:
    """Read the records under `root` in the order of their paths, then those of `beads` that are decisions."""
    register = Register([], {})

    def note_unreadable(path: Path, why: object) -> None:
        register.unreadable[printable(path.relative_to(root).as_posix())] = str(why)

    def on_walk_error(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            note_unreadable(Path(error.filename), error.strerror)

    for path in _record_files(root, on_walk_error):
        try:
            if path.stat().st_size > MAX_RECORD_BYTES:
                note_unreadable(path, f"It is larger than {MAX_RECORD_BYTES:,} bytes")
            elif path.is_file():
                text = decode_file(path.read_bytes())
                register.decisions.append(parse_record(substation, path.relative_to(root), text))
        except OSError as error:
            note_unreadable(path, error.strerror)
        except UnicodeError:
            note_unreadable(path, "It is not valid UTF-8")
    register.decisions.extend(_from_bead(bead) for bead in beads if bead.issue_type == "decision")
    return register


def parse_record(substation: str, path: Path, text: str) -> Decision:
    text = re.sub(r"\r\n?", "\n", text)
    slug = _DATE.sub("", _nfc(printable(path.stem)))
    matter, body = split_front_matter(text)
    prose = _HIDDEN.sub("", body).replace("\xa0", " ")
    title = front_matter_value(matter, "title") or _first_heading(prose) or slug
    status = _status_word(front_matter_value(matter, "(?:status|state)")) or _status_in(prose)
    return Decision(f"{substation}#{slug}", slug, title, status, text, printable(path.as_posix()))


def _first_heading(prose: str) -> str:
    heading = _HEADING.search(prose)
    return (heading[1] or heading[2]).strip("# \t") if heading else ""


def _from_bead(bead: Bead) -> Decision:
    """Read a bead as a decision. A closed or pinned one is accepted, unless its text or close reason differs."""
    parts = (bead.description, bead.design, bead.acceptance_criteria, bead.notes, bead.close_reason)
    text = "\n\n".join(filter(None, parts))
    reason = _ANY_STATUS.match(bead.close_reason)
    implied = ACCEPTED if bead.status in ("closed", "pinned") else "proposed"
    status = _status_word(reason[0]) if reason else _status_in(_HIDDEN.sub("", text)) or implied
    return Decision(bead.id, bead.id, bead.title, status, text)


def record_folders(root: Path) -> list[Path]:
    """Find the folders that hold decision records. Of several paths to one folder, the first is kept."""
    found: dict[str, Path] = {}
    for folder in sorted({*_usual_folders(root, MOST_DEPTH, in_docs=False), *_named_folders(root)}):
        found.setdefault(os.path.realpath(folder), folder)
    return list(found.values())


def _usual_folders(folder: Path, depth: int, *, in_docs: bool) -> Iterator[Path]:
    """Yield the folders with a usual name. To stay fast, it searches only docs and a monorepo's packages."""
    if not depth:
        return
    for entry in _subfolders(folder):
        path = Path(entry.path)
        if _RECORD_FOLDER.fullmatch(entry.name):
            yield path
        elif _DOCS_FOLDER.fullmatch(entry.name) or (in_docs and not _NOT_OURS.fullmatch(entry.name)):
            yield from _usual_folders(path, depth - 1, in_docs=True)
        elif _PACKAGES_FOLDER.fullmatch(entry.name) and depth == MOST_DEPTH:
            for package in _subfolders(path):
                yield from _usual_folders(Path(package.path), depth - 2, in_docs=False)


def _subfolders(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder's subfolders, and its symbolic links, which may lead to folders."""
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.is_symlink() or entry.is_dir()]
    except OSError:
        return []


def _named_folders(root: Path) -> Iterator[Path]:
    """Yield the folders inside `root` that the settings of adr-tools or Log4brains name."""
    for name, pattern in _NAMED_FOLDERS.items():
        with suppress(GridError):
            for named in re.findall(pattern, read_text(root / name, MAX_RECORD_BYTES)):
                folder = Path(os.path.normpath(root / named.partition(" #")[0].strip().strip("\"'")))
                if root in folder.parents:
                    yield folder


def _record_files(root: Path, on_error: Callable[[OSError], None]) -> list[Path]:
    files: set[Path] = set()
    for folder in record_folders(root):
        for parent, _, names in os.walk(folder, onerror=on_error):
            files.update(Path(parent, name) for name in names)
    return sorted(filter(_is_record, files))


def _is_record(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.name[0] != "." and not _NOT_A_RECORD.fullmatch(path.stem)


def _status_in(prose: str) -> str:
    """Return the status that the first status section or status line gives, or "" if there is neither."""
    matches = [match for match in (_STATUS_SECTION.search(prose), _STATUS_LINE.search(prose)) if match]
    if not matches:
        return ""
    stated = min(matches, key=lambda match: match.start())[1]
    next_heading = _HEADING.search(stated)
    return _status_word(stated[: next_heading.start()] if next_heading else stated)


def _status_word(stated: str) -> str:
    """Reduce a stated status to one of `STATUSES`, or else to its first word or two in lower case."""
    # adr-tools and people alike leave "Accepted" in place and add a "Superseded by" line.
    if _SUPERSEDED_BY.search(stated) and not re.search(r"proposed\W+(?:accepted|rejected)", stated, re.I):
        return "superseded"
    stated = re.sub(r"~~.*?~~", "", stated.replace("_", " ").strip().partition("\n")[0])
    known = _ANY_STATUS.search(stated)
    if known:
        return "proposed" if known["denied"] else str(known.lastgroup)
    if _ACCEPTED_IF_ALONE.match(stated):
        return ACCEPTED
    word = re.search(r"[^\W\d]+(?: [^\W\d]+)?", stated)
    return word[0].lower() if word else ""


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
