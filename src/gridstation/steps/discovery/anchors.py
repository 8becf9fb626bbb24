"""Finds the files and symbols that a bead names. It knows how languages look, and parses none."""

import os
import re
from collections.abc import Iterator

from gridstation.base.text import one_line, printable
from gridstation.engine.session import Order
from gridstation.git.git import Git, GitError
from gridstation.steps.commit_tree import CommitTree, inside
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
    """A path that is not there from the root may be the end of one that is."""
    cited = list(dict.fromkeys(printable(one.text) for one in scan(order, file_anchors) if len(one.text) < 1000))
    anchors = []
    for name in cited[:MOST_ANCHORS]:
        path = inside(name)
        ending = [] if path is None else [one for one in tree.files if one.endswith(f"/{path}")]
        anchors.append(FileAnchor(name, [path] if path in tree.files else sorted(ending)[:MOST_PLACES]))
    return anchors, cut_at(MOST_ANCHORS, len(cited))


def symbols_of(order: Order, git: Git) -> tuple[list[SymbolAnchor], Coverage]:
    """Names in code spans come first. Of `Basket.total`, it is `total` that is looked for."""
    mentions = [*scan(order, symbol_anchors), *scan(order, _code_words)]
    cited: dict[str, str] = {}
    for mention in mentions:
        if len(word := re.split(r"\.|::", mention.text)[-1]) > 2 and len(mention.text) <= _LONGEST_NAME:
            cited.setdefault(word, mention.text)
    words = list(cited)[:MOST_ANCHORS]
    lines = _grep(git, words) if words else []
    anchors = [_symbol(cited[word], word, lines[:_MOST_LINES]) for word in words]
    if len(lines) > _MOST_LINES:
        return anchors, Coverage("truncated", f"Only the first {_MOST_LINES:,} matching lines were read")
    return anchors, cut_at(MOST_ANCHORS, len(cited))


def cut_at(most: int, total: int) -> Coverage:
    return Coverage("truncated", f"{most} of {total:,} are listed") if total > most else Coverage("complete")


def is_definition(word: str, line: str) -> bool:
    if len(line) > _LONGEST_LINE or line.lstrip().startswith(("# ", "//", "* ", "/*", "-- ", "import ", "from ")):
        return False
    # With the word swapped for a mark, one compiled pattern serves every symbol.
    return bool(_DEFINITION.search(re.sub(rf"\b{re.escape(word)}\b", "\x01", line)))


def _code_words(text: str) -> Iterator[Mention]:
    """`load_basket`, `loadBasket` and `load()` outside a code span."""
    return (Mention(found[0], found.start()) for found in _LOOKS_LIKE_CODE.finditer(without_fences(text)))


def _grep(git: Git, words: list[str]) -> list[bytes]:
    options = ("-I", "-n", "-z", "-w", "-E", "--no-color", "--no-column", "--full-name")
    # One pattern, since git reads a file once for each. A word holds nothing that needs escaping.
    done = git.attempt("grep", *options, "-e", "|".join(words))
    if done.code not in (0, 1):
        raise GitError(f"git grep failed: {done.complaint}.")
    return done.stdout.split(b"\n", _MOST_LINES)


def _symbol(name: str, word: str, lines: list[bytes]) -> SymbolAnchor:
    whole, needle = re.compile(rf"\b{re.escape(word)}\b"), word.encode()
    holders: dict[str, None] = {}
    definitions: list[str] = []
    for row in (row for line in lines if needle in line and len(row := line.split(b"\0", 2)) == 3):
        if whole.search(text := row[2].decode(errors="replace")):
            holders[path := printable(os.fsdecode(row[0]))] = None
            if len(definitions) < MOST_PLACES and not path.endswith(_NO_CODE) and is_definition(word, text):
                definitions.append(f"{path}:{row[1].decode()}: {one_line(text, 160)}")
    return SymbolAnchor(name, definitions, list(holders)[:MOST_PLACES], len(holders))
