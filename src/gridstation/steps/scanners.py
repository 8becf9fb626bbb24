"""Pure scanners for what a text anchors and cites. Each takes time in proportion to the text's length.

A pattern takes a whole word at once and never looks at it again; what the word means is then decided from the word
and a few characters around it. Where a word could be either, it is prose: a false refusal costs a person's time.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from gridstation.steps.prose import Mention, illustrations, without_fences

FILE_ENDINGS = frozenset(
    re.findall(
        r"\w+",
        """py pyi ipynb js jsx mjs cjs ts tsx vue svelte go rs dart java kt kts scala swift c h cc cpp hpp cs m mm rb
        php pl lua ex exs erl hs ml clj zig r jl sh bash zsh fish ps1 bat sql proto graphql html css scss tf nix
        md mdx rst adoc txt tex json jsonc yaml yml toml ini cfg conf xml env properties gradle lock mk cmake mod""",
    )
)
_NEAR = 48
"""How far a scanner looks on each side of a word."""

_ROOTED = re.compile(r"""(?<![^\s"'`(\[=,;|*])(?<![/.]\*)(?<!/\*\*)(?:/|[A-Za-z]:[\\/])[^\s"'`()|,;]*+""")
_LEADING_SLASH = re.compile(r"/(?<!\w/)")
"""A quicker search. Wherever `_ROOTED` finds something, this does too or the text has a backslash."""
_WORD = re.compile(r"""[^\s"'`()\[\]|,;=]++""")
_PLACE_IN_FILE = re.compile(r"(?<=\w)(?:::?|#)[^/\\]{0,200}\Z")
_STANDS_FOR_MANY = re.compile(r"[*?{}<>\[\]$%…]|\.\.\.|/:|^/(?:some/)?path/|^//|[/\\]logs?[/\\]")
_URL_PATH = re.compile(r"/(?:[^/]*+\Z|(?:api|v\d+|static|assets|public|docs?|js|css|swagger|\.well-known)/)", re.I)
_SERVED_ENDINGS = ("html", "php", "xml", "json", "js", "mjs", "css", "txt")
_MACHINE_FOLDER = re.compile(
    r"/(?:home|Users|root|tmp|var|etc|opt|srv|usr|run|mnt|nix|private|Volumes|Library|data|app|src|code|repo|projects?"
    r"|builds?|work(?:spaces?)?)/"
)
_BEFORE_URL_PATH = re.compile(
    r"""(?:\]\(|\]: |\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|(?i:href|src|url|route|endpoint|fetch))[ :=(]{1,3})["'`]?\Z"""
)

_ID_TAIL = re.compile(r"(?:(?:mol|wisp)-)?([0-9a-z]{1,8})(?:\.\d+)*")
_NO_HASH = re.compile(
    r"\D*|\d[a-z]|[a-z]\d|0\d?|(?:19|20)\d\d(?:\d{4})?|v\d+(?:(?:alpha|beta)\d*)?|[a-z]{4,}\d+|[a-z]{3}4j"
    r"|(?:arm|amd|i|win|x|utf|sha|md|ipv|tls|py|jdk|php|vue|ios|pg|el|cu|es|mp|ec|s|h|p|k|gpt|web|dev|db|eu|us|rc)\d+"
    r"|e2e|k8s|k3s|i18n|l10n|a11y|o11y|2fa|p2p|b2b|b64|[1-5]xx|40[0-9]|42[29]|50[0-4]"
    r"|\d+(?:px|ms|[kmg]b|bit|st|nd|rd|th)|(?:720|1080)p|[136]0s|24h"
)
_MADE_UP = re.compile(r"(?:abc|def|xyz|foo|bar|xxx)\d*|123(?:45?6?)?|456|789|a1b2(?:c3(?:d4)?)?")
_BEFORE_EXAMPLE = re.compile(
    r"(?i:\b(?:e\.g\.|for example|for instance|examples?:|such as))[^\n.]*\Z"
    r"|\n(?: *\$| +(?:bd|br|grid)) [^\n]*\Z"  # a command on a line of its own
    r"|\[deleted:\Z"  # bd writes this over the id of a bead that it deletes
)
_QUOTED = re.compile(r'`[^`\n]++`|"[^"\n]++"')
_ABOUT_IDS = re.compile(r"(?<![Ii]ssue )(?<![Bb]ead )\b(?:IDs?|ids|digits)[:*]{0,3} \(?`?\Z")
"""After this, the rest of the sentence shows what ids look like."""
_AFTER_EXAMPLE = re.compile(r"`?,? ?(?:\.\.\.|…| (?:→|->) #\d)")
"""An open series, or the left side of a renaming."""
_SENTENCE_END = re.compile(r"[.!?;]\s|\n|\Z")

_VERSION = re.compile(r"(?<![\w.])v?\d++\.\d++\.\d++(?:[-+]?[a-zA-Z]\w*+(?:\.\w++)*+|[-+]\d++(?!\.\d))?(?!\.?\w)")
_NO_RELEASE = re.compile(
    r"(?:19|20)\d\d\.[01]?\d\.[0-3]?\d|[0-3]?\d\.[0-3]?\d\.(?:19|20)\d\d|\d{3}\.\d{3}\.\d{4}|\d{1,3}\.\d{3}\.\d{3}"
)
_RANGE_SIGN = re.compile(r"(?:[\^~<≥≤§]|(?<![-=])>|[<>~!]=|\d ?(?:[-\u2013]|\.\.|to|through))\Z")
_LEAD_INS = frozenset(
    re.split(
        r",\s+",
        """at least, at most, than, or equal to, since, as of, from, starting with, starting at, before, prior to,
        after, above, below, up to, until, min, minimum, max, maximum, between, introduced in, added in, section,
        sections, sec., chapter, clause, paragraph, step, item, rule, table, figure, appendix, criterion, requirement,
        req, sc, e.g., for example, such as, like""",
    )
)
"""After these comes the end of a range, a place in a document, or an example."""
_STANDARD = re.compile(r"\b(?:WCAG|RFC|OpenAPI|AsyncAPI|SemVer|SARIF|ASVS|PCI.DSS|Keep a Changelog)[\dA .,]*+\Z", re.I)
_AFTER_NO_PIN = re.compile(
    r"`?(?:\+| ?(?:[-\u2013]|\.\.|to|through) ?v?\d+\.\d| (?:or|and) (?:all |any )?(?:later|newer|higher|greater"
    r"|above|up|earlier|older|lower|below)\b| (?:onwards?|minimum|at least)\b)",
    re.I,
)
_OUTLINE_NUMBER = re.compile(r"\n[ \t#]*\Z")

_NUL = re.compile("\0")
_SYMBOL = re.compile(r"`([A-Za-z_]\w*+(?:(?:\.|::)[A-Za-z_]\w*+)*+)(?:\([^`\n]{0,80}\))?`")


def absolute_paths(text: str) -> Iterator[Mention]:
    """Yield the source, doc and config files that are named by an absolute path on someone's machine."""
    if "\\" not in text and not _LEADING_SLASH.search(text):
        return
    for found in _ROOTED.finditer(without_fences(text)):
        path = _file_in(found[0])
        if path and not _is_url_path(path) and not _BEFORE_URL_PATH.search(_before(found)):
            yield Mention(path, found.start())


def file_anchors(text: str) -> Iterator[Mention]:
    """Yield the files that are named from the repository's root. The caller finds out whether each is there."""
    for found in _WORD.finditer(without_fences(text)):
        word = found[0].lstrip("*")
        path = _file_in(word)
        if path and not re.match(r"[/\\~]|\.\.|\w+:", path):
            yield Mention(path, found.end() - len(word))


def symbol_anchors(text: str) -> Iterator[Mention]:
    """Yield the names in code spans, such as `Basket.total` and `load_basket()`."""
    for found in _SYMBOL.finditer(without_fences(text)):
        if not _file_in(found[1]):
            yield Mention(found[1], found.start(1))


def words_like_ids(text: str, prefixes: Collection[str]) -> set[str]:
    """Return the words that start as an id does. That is quick, and every id that `bead_ids` yields is among them."""
    return {word.rstrip(".-_") for word in _like_an_id(frozenset(prefixes)).findall(text)} if prefixes else set()


@lru_cache(maxsize=64)
def _like_an_id(prefixes: frozenset[str]) -> re.Pattern[str]:
    # Each prefix is matched before what precedes it is checked, since a search for a literal is many times quicker.
    starts = (rf"{name}(?<![\w./\\@$-]{name})" for name in map(re.escape, sorted(prefixes, key=len, reverse=True)))
    return re.compile(rf"(?:{'|'.join(starts)})-[\w.-]*+")


def bead_ids(text: str, prefixes: Collection[str]) -> Iterator[Mention]:
    """Yield the bead ids that the text cites. Examples and commands cite nothing, nor does a hash without digits."""
    if not prefixes:
        return
    prose = _QUOTED.sub(lambda span: " " * len(span[0]) if " " in span[0] else span[0], without_fences(text))
    in_illustration = illustrations(text)
    examples_until = 0
    mentions, examples = [], set()
    for found in re.finditer(rf"(?<![\w./\\@$-])(?:{_any_of(prefixes)})-([\w.-]*+)(?![/*<{{]|:\d)", prose):
        tail = _ID_TAIL.fullmatch(found[1].rstrip(".-_"))
        if not tail or _NO_HASH.fullmatch(tail[1]) or _MADE_UP.fullmatch(tail[1]) or _VERSION.fullmatch(tail[0]):
            continue
        mention = Mention(found[0].rstrip(".-_"), found.start())
        before = _before(found)
        if mention.offset >= examples_until and _ABOUT_IDS.search(before):
            examples_until = next(_SENTENCE_END.finditer(prose, mention.offset)).start()
        is_example = mention.offset < examples_until or in_illustration[mention.offset]
        if is_example or _AFTER_EXAMPLE.match(prose, mention.offset + len(mention.text)):
            examples.add(mention.text)
        elif not _BEFORE_EXAMPLE.search(before):
            mentions.append(mention)
    # An id that is made up in one place is made up in all.
    yield from (mention for mention in mentions if mention.text not in examples)


def exact_versions(text: str) -> Iterator[Mention]:
    """Yield the three-part releases that are pinned, not given as the end of a range."""
    for found in _VERSION.finditer(text):
        before, after = _before(found), text[found.end() : found.end() + _NEAR]
        numbers_a_line = _OUTLINE_NUMBER.search(before) and re.match(r"[.):]? [A-Z]", after) and found[0][0] != "v"
        if not (numbers_a_line or _NO_RELEASE.fullmatch(found[0]) or _unpins(before) or _AFTER_NO_PIN.match(after)):
            yield Mention(found[0], found.start())


def decision_citations(text: str, substations: Collection[str]) -> Iterator[Mention]:
    """Yield each `ADR-0007` and `<substation>#<slug>`. A bare number after the `#` is an issue on a forge."""
    for found in re.finditer(_citation_pattern(text, substations), without_fences(text)):
        yield Mention(found[0], found.start())


def decisions_cited(text: str, substations: Collection[str]) -> list[str]:
    """Return the texts of what `decision_citations` yields. It is quicker without their places."""
    return re.findall(_citation_pattern(text, substations), without_fences(text)) if text else []


def _citation_pattern(text: str, substations: Collection[str]) -> str:
    pattern = r"ADR-(?<![\w./-]ADR-)\d{1,9}\b"
    if substations and "#" in text:
        pattern += rf"|(?<![\w./-])(?:{_any_of(substations)})#(?!\d++(?![\w-]))\w++(?:[-.]\w++)*+"
    return pattern


def nul_bytes(text: str) -> Iterator[Mention]:
    return (Mention("\0", found.start()) for found in _NUL.finditer(text))


def _file_in(word: str) -> str | None:
    """Return the path in `word`, without punctuation or a line number, if it is one source, doc or config file."""
    path = _PLACE_IN_FILE.sub("", word.rstrip(".:!?*_]"))
    stem, _, ending = path.rpartition(".")
    return path if stem and ending.lower() in FILE_ENDINGS and not _STANDS_FOR_MANY.search(path) else None


def _is_url_path(path: str) -> bool:
    """Return whether an absolute path is part of a URL.

    A file of a kind that sites serve counts as one, unless it is in a folder that machines usually have.
    """
    served = path[0] == "/" and path.rpartition(".")[2].lower() in _SERVED_ENDINGS
    return bool(_URL_PATH.match(path)) or (served and not _MACHINE_FOLDER.match(path))


def _unpins(before: str) -> bool:
    """Return whether the text before a three-part number makes it something other than a pin."""
    lead = before.rstrip(" `")
    words = lead.lower().replace("(", " ").rstrip(":,").split()[-5:]
    while words and words[-1] in ("of", "version") and words[-2:] != ["as", "of"]:
        words.pop()
    if words[-1:] == ["and"]:  # The second of a pair goes as the first does.
        del words[-2:]
    if not _LEAD_INS.isdisjoint(" ".join(words[-count:]) for count in (1, 2, 3)):
        return True
    in_url = "://" in before.rpartition(" ")[2]
    return in_url or bool(_RANGE_SIGN.search(lead, len(lead) - len("0 through")) or _STANDARD.search(lead))


def _before(found: re.Match[str]) -> str:
    """Return the text just before a match. The start of the text counts as a line break."""
    start = found.start()
    return found.string[start - _NEAR : start] if start >= _NEAR else "\n" + found.string[:start]


def _any_of(names: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
