"""Finds the files and symbols that a bead names. It knows how languages look, and parses none."""

import os
import re
from collections.abc import Iterator

from gridstation.base.text import one_line, printable
from gridstation.engine.session import Order
from gridstation.git.git import Git, GitError
from gridstation.steps.commit_tree import CommitTree, path_in_repository
from gridstation.steps.discovery.model import Coverage, FileAnchor, SymbolAnchor
from gridstation.steps.prose import Mention, scan, without_fences
from gridstation.steps.scanners import file_anchors, symbol_anchors

MOST_ANCHORS = 12
MOST_PLACES = 5
_MOST_LINES = 50_000
_LONGEST_LINE = 400
_LONGEST_NAME = 200
_NO_CODE = (".md", ".rst", ".adoc", ".txt", ".json", ".jsonl", ".lock")
_LOOKS_LIKE_CODE = re.compile(
    r"(?<![\w/.-])(?=\w{0,80}?(?:[^\W_]_[^\W_]|[a-z][A-Z]|\w\((?!s\))))[A-Za-z_]\w*+(?![/-]|\.\w)"
)
_KEYWORDS = (
    "def|defp|defmodule|defmacro|defn|defun|define|class|module|fn|func|fun|function|sub|proc|struct|enum|union|trait"
    "|interface|protocol|mixin|extension|record|object|type|typedef|typealias|data|newtype|namespace|macro_rules!"
    "|message|service|rpc|(?i:table|view|function|procedure)(?i: if not exists)?"
)
_DEFINITIONS = (
    rf"^[^\"'=/]*\b(?:{_KEYWORDS})\*? +(?:\([^()]*\) *|<[^()]*?> *)?(?:[\w<>]+[.:])?NAME\b",
    r"^\s*(?:(?:export|pub|public|private|static)(?:\(\w+\))? +)*"
    r"(?:const|final|static|let|var|val) +(?:[\w<>?]+ +)?NAME\b",
    r"^NAME *(?:::? [^=]*)?(?:=|<-|:=|::|\(\) *\{)",  # at the top level: Python, R, Haskell, shell
    r"^\s*(?!return|await|new|throw|else|yield|if|for|while|assert|not|and|or|with|in|case|raise|go|defer)"
    r"\w[\w<>\[\],.?:*& ]*[ *&:]NAME *\((?![^;]*;\s*$)",  # a type before it: C, Java, C#, Dart
    r"^\s*(?:async +)?NAME *(?:\([^;]*\) *(?::[^;=]*)?\{|[:=] *(?:async +)?(?:function\b|\([^()]*\) *=>))",  # a method
)
_DEFINITION = re.compile("|".join(_DEFINITIONS).replace(r"NAME\b", "\x01").replace("NAME", "\x01"))


def files_of(order: Order, tree: CommitTree) -> tuple[list[FileAnchor], Coverage]:
    """Find the files that the bead names. A path that is not there from the root may be the end of one that is."""
    mentions = scan(order, file_anchors)
    cited = list(dict.fromkeys(printable(mention.text) for mention in mentions if len(mention.text) < 1000))
    anchors = []
    for name in cited[:MOST_ANCHORS]:
        path = path_in_repository(name)
        ending = [] if path is None else [file for file in tree.files if file.endswith(f"/{path}")]
        anchors.append(FileAnchor(name, [path] if path in tree.files else sorted(ending)[:MOST_PLACES]))
    return anchors, cut_at(MOST_ANCHORS, len(cited))


def symbols_of(order: Order, git: Git) -> tuple[list[SymbolAnchor], Coverage]:
    """Find the symbols that the bead names, those in code spans first. For `Basket.total`, look for `total`."""
    mentions = [*scan(order, symbol_anchors), *scan(order, _code_words)]
    cited: dict[str, str] = {}
    for mention in mentions:
        word = re.split(r"\.|::", mention.text)[-1]
        if len(word) > 2 and len(mention.text) <= _LONGEST_NAME:
            cited.setdefault(word, mention.text)
    words = list(cited)[:MOST_ANCHORS]
    lines = _grep(git, words) if words else []
    anchors = [_symbol(cited[word], word, lines[:_MOST_LINES]) for word in words]
    if len(lines) > _MOST_LINES:
        return anchors, Coverage("truncated", f"Only the first {_MOST_LINES:,} matching lines were read")
    return anchors, cut_at(MOST_ANCHORS, len(cited))


def cut_at(most: int, total: int) -> Coverage:
    """Return the coverage of a source that has `total` entries and lists at most `most`."""
    return Coverage("truncated", f"{most} of {total:,} are listed") if total > most else Coverage("complete")


def is_definition(word: str, line: str) -> bool:
    if len(line) > _LONGEST_LINE or line.lstrip().startswith(("# ", "//", "* ", "/*", "-- ", "import ", "from ")):
        return False
    # With the word swapped for a mark, one compiled pattern serves every symbol.
    return bool(_DEFINITION.search(re.sub(rf"\b{re.escape(word)}\b", "\x01", line)))


def _code_words(text: str) -> Iterator[Mention]:
    """Yield the words that look like code, such as `load_basket`, `loadBasket` and `load()`, even outside a span."""
    return (Mention(found[0], found.start()) for found in _LOOKS_LIKE_CODE.finditer(without_fences(text)))


def _grep(git: Git, words: list[str]) -> list[bytes]:
    options = ("-I", "-n", "-z", "-w", "-E", "--no-color", "--no-column", "--full-name")
    # One pattern, since git reads a file once for each. A word holds nothing that needs escaping.
    done = git.attempt("grep", *options, "-e", "|".join(words))
    if done.code not in (0, 1):
        raise GitError(f"git grep failed: {done.complaint}.")
    return done.stdout.split(b"\n", _MOST_LINES)


def _symbol(name: str, word: str, lines: list[bytes]) -> SymbolAnchor:
    whole_word = re.compile(rf"\b{re.escape(word)}\b")
    needle = word.encode()
    holders: dict[str, None] = {}
    definitions: list[str] = []
    rows = (line.split(b"\0", 2) for line in lines if needle in line)
    for raw_path, number, raw_text in (row for row in rows if len(row) == 3):
        text = raw_text.decode(errors="replace")
        if not whole_word.search(text):
            continue
        path = printable(os.fsdecode(raw_path))
        holders[path] = None
        if len(definitions) < MOST_PLACES and not path.endswith(_NO_CODE) and is_definition(word, text):
            definitions.append(f"{path}:{number.decode()}: {one_line(text, 160)}")
    return SymbolAnchor(name, definitions, list(holders)[:MOST_PLACES], len(holders))
