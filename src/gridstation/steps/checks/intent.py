"""Reads from a bead's English what kind of thing it asks for: to change behaviour, to add to it, or to keep it."""

import re
from collections.abc import Sequence

from msgspec import Struct

from gridstation.steps.request import mentions, sentences_of, stems_of

_KEEPS = re.compile(
    r"(?i)\b(?:unchanged|unaffected|untouched|identical|as (?:before|today|now|it is|they are)|still|stays?|remains?"
    r"|keeps?|the same|preserv\w+|alone)\b"
    r"|(?:\b(?:not?|never|without)|n't) (?:\w+ ){0,2}(?:chang|touch|alter|affect|break|remov|delet|skip)"
)
_KEEPS_RESULTS = re.compile(
    r"(?i)unchanged|identical|\bas (?:before|today|now)|behav|result|output|respons|functional|same\W*$"
)
_CLAUSE_END = re.compile(r", | and | but ")
_CHANGES = re.compile(
    r"(?i)\b(?:instead|rather than|no longer|any ?more|from now on|(?:must|should) now|raise (?!\S*(?:Error|Exception))"
    r"|(?<!\ba )(?<!\bthis )(?:chang|switch|renam|lower"
    r"|increas|decreas|reduc|shorten|lengthen|bump|reword|reorder|revers|tighten|loosen|relax)(?:e|es|ed|ing)?)\b"
    r"|\bfrom \S+ (?:\w+ )?to \S"
)
_LEAVES_BEHAVIOUR = re.compile(
    r"(?i)\b(?:add|adds|support|new|option\w*|flag|hook|document\w*|docs?|docstrings?|comments?|explain|readme|typo"
    r"|refactor\w*|extract|simplif\w+|tidy|clean ?up|rewrite|speed\w*|faster|slow\w*|cach\w+"
    r"|optimi[sz]\w+|duplicat\w+)\b"
)
_REMOVES = re.compile(
    r"(?i)\b(?:remov|delet|drop|retir|skip|disabl|quarantin|exclud|replac|obsolet|deprecat|duplicat|redundan|prun)\w*"
    r"|\b(?:no longer|get rid|(?:rip|take) (?:\w+ )?out|stop \w+ing|gone|ignored?|dead code)\b"
)
_REARRANGES = re.compile(r"(?i)\b(?:merg|combin|consolidat|fold|collaps|mov|split|renam|rewrit|parametr|table)\w*")
_NUMBER_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_UNITS = (1, 60, 100, 1000, 1024, 3600, 86400)
COMMON_WORDS = stems_of(
    "test tests it a an the is are be of to in on at by as and or not no for with without when if from into that "
    "should does do has have can all any each one add get set make use new run main init self case cases value "
    "return returns work works give gives check match matches"
)


class Intent(Struct, frozen=True):
    asking: list[str]
    """The clauses that ask for something."""
    keeping: list[str]
    """The clauses that say what is to stay."""
    is_bug: bool

    @property
    def removing(self) -> list[str]:
        return [clause for clause in self.asking if _REMOVES.search(clause)]

    @property
    def changes_behaviour(self) -> bool:
        """Whether it says outright that something which exists is to be different."""
        return self.is_bug or any(map(_CHANGES.search, self.asking))

    @property
    def leaves_behaviour(self) -> bool:
        """Whether it reads as an addition, as docs or as a change of form."""
        return any(map(_LEAVES_BEHAVIOUR.search, self.asking))

    @property
    def keeps_results(self) -> bool:
        return any(map(_KEEPS_RESULTS.search, self.keeping))

    @property
    def renames(self) -> bool:
        """Whether it asks for other names or places, which tests have to follow although no result changes."""
        return any(re.search(r"(?i)\brenam|\bmov\w+ .*\b(?:module|package|file)\b", clause) for clause in self.asking)

    @property
    def rearranges_tests(self) -> bool:
        """Whether it asks to remove, skip, merge or move tests, so that fewer may run."""
        clauses = (clause for clause in self.asking if not re.search(r"(?i)\bnot?\b|n't\b", clause))
        about_tests = (clause for clause in clauses if re.search(r"(?i)(?<!la)test|\bspecs?\b", clause))
        return any(_REMOVES.search(clause) or _REARRANGES.search(clause) for clause in about_tests)

    def gives(self, value: str) -> bool:
        """Return whether it asks for that value. A number may be in words or another unit: 180 for three hours."""
        text = " ".join(self.asking)
        if not re.fullmatch(r"\d[\d_]*(?:\.\d+)?", value):
            return len(value) > 2 and mentions(text, value.strip())
        numbers = [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]{0,20}(?:\.\d+)?", text)]
        numbers += [number for number, word in enumerate(_NUMBER_WORDS) if number > 1 and mentions(text, word)]
        wanted = float(value)
        pairs = ((number, unit) for number in numbers for unit in _UNITS)
        return wanted > 1e-9 and any(
            abs(number * unit - wanted) < 1e-6 or number == wanted * unit for number, unit in pairs
        )


def intent_of(texts: Sequence[str], *, is_bug: bool) -> Intent:
    clauses: list[str] = []
    for sentence in sentences_of(texts):
        # "Use capitals, with the same layout" asks for one thing and keeps another.
        clauses += _CLAUSE_END.split(sentence) if _KEEPS.search(sentence) else [sentence]
    keeping = [clause for clause in clauses if _KEEPS.search(clause)]
    return Intent([clause for clause in clauses if clause not in keeping], keeping, is_bug)


def names(clause: str, name: str) -> bool:
    """Return whether the clause names a function or constant, as code or in plain words."""
    words = stems_of(name) - COMMON_WORDS
    return names_as_code(clause, name) or (bool(words) and words <= stems_of(clause))


def names_as_code(clause: str, name: str) -> bool:
    name = re.escape(name)
    return bool(re.search(rf"`(?:[\w:.]*[.:])?{name}(?:\([^`]*)?`|\b{name}\(", clause))
