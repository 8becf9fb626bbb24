"""Decides from its words whether a bead asks for a change to what a test expects.

A wrong no costs the builder a declaration. A wrong yes leaves the change to the critics, who are shown it.
"""

import posixpath
import re
from collections.abc import Iterable

from gridstation.git.hunks import Hunk
from gridstation.steps.checks.changed_tests import DefinedTest
from gridstation.steps.checks.code_edits import CodeEdit, code_edits, code_lines, literals_of, new_literals
from gridstation.steps.checks.file_kinds import is_source
from gridstation.steps.checks.trial import TrialCommits
from gridstation.steps.request import mentions, sentences_of, stems_of

_KEEPS = re.compile(
    r"(?i)\b(?:unchanged|unaffected|untouched|identical|as (?:before|today|now|it is|they are)|still|stays?|remains?"
    r"|keeps?|the same|preserv\w+|refactor\w*|alone)\b"
    r"|(?:\b(?:not?|never|without)|n't) (?:\w+ ){0,2}(?:chang|touch|alter|affect|break|remov|delet|skip)"
)
_KEEPS_EVERYTHING = re.compile(
    r"(?i)\bno (?:\w+ )?change (?:in|to|of) behaviou?r|\bno (?:behaviou?r\w*|functional) change|\bpure refactor"
    r"|\b(?:behaviou?r|results?|outputs?) (?:\w+ ){0,2}(?:unchanged|identical|the same|not change)"
    r"|\bwithout changing (?:\w+ )?(?:behaviou?r|results?|outputs?)|\bsame (?:behaviou?r|results?|outputs?)"
)
_EXCEPTS = re.compile(r"(?i)\b(?:other\w*|else\w*|rest|except|apart|for|of|when|if)\b")
_REMOVES = re.compile(
    r"(?i)\b(?:remov|delet|drop|retir|skip|disabl|quarantin|exclud|replac|obsolet|deprecat|duplicat|redundan|prun)\w*"
    r"|\b(?:no longer|get rid|(?:rip|take) (?:\w+ )?out|stop \w+ing|is gone|are gone|ignored?)\b"
)
_REARRANGES = re.compile(r"(?i)\b(?:merg|combin|consolidat|fold|collaps|mov|split|renam|rewrit|parametr|table)\w*")
_ABOUT_THE_RUNNER = re.compile(r"(?i)\b(?:test (?:script|command|runner|target|output|log)|(?:npm|make|cargo) test)")
_ASSERTS = re.compile(r"(?i)\w*(?:assert|expect|check|equal)\w*!?(?:\.\w+)*|\.to[A-Z]\w*")
_COMMON = stems_of(
    "test tests it a an the is are be of to in on at by as and or not no for with without when if from into that "
    "should does do has have can all any each one add get set make use new run main init self case cases value "
    "return returns work works give gives check match matches"
)


class Request:
    """The sentences in which people ask for something, and the change that answers them."""

    def __init__(self, texts: Iterable[str], trials: TrialCommits) -> None:
        sentences = sentences_of(texts)
        self._trials = trials
        self._asking = [sentence for sentence in sentences if not _KEEPS.search(sentence)]
        self._keeping = [sentence for sentence in sentences if _KEEPS.search(sentence)]
        self._keeps_everything = any(_KEEPS_EVERYTHING.search(one) and not _EXCEPTS.search(one) for one in sentences)
        self._edits = [edit for file in trials.code for edit in code_edits(file)] if trials.touches_tests else []

    def asks_to_change(self, test: DefinedTest) -> bool:
        """Return whether the bead asks to remove what the test checks, or names that and the test has been updated."""
        if self._asks_to_remove(test):
            return True
        if self._keeps_everything and not any(_REARRANGES.search(sentence) for sentence in self._asking):
            return False
        is_named = any(self._is_about(test, sentence) for sentence in self._asking)
        return (is_named or self._follows_from_the_bead(test)) and self._is_updated(test)

    def asks_to_rearrange_tests(self) -> bool:
        """Return whether it asks to remove, skip, merge or move tests, so that fewer may run."""
        sentences = (one for one in (*self._asking, *self._keeping) if not re.search(r"(?i)\bnot?\b|n't\b", one))
        about_tests = (sentence for sentence in sentences if re.search(r"(?i)(?<!la)test", sentence))
        return any(_REMOVES.search(sentence) or _REARRANGES.search(sentence) for sentence in about_tests)

    def asks_to_change_the_runner(self) -> bool:
        names = [posixpath.basename(file.path) for file in self._trials.runners]
        return any(
            _ABOUT_THE_RUNNER.search(sentence) or mentions(sentence, name)
            for sentence in self._asking
            for name in names
        )

    def _asks_to_remove(self, test: DefinedTest) -> bool:
        # Where the change deletes code that the test used, one word in common with that code is enough.
        deleted = (name for edit in self._edits_used_by(test) if edit.deletes for name in edit.names)
        words = stems_of(" ".join(deleted)) - _COMMON
        removing = [sentence for sentence in self._asking if _REMOVES.search(sentence)]
        if self._is_still_there(test) and not any(re.search("(?i)test", sentence) for sentence in removing):
            return False
        return any(self._is_about(test, sentence) or words & stems_of(sentence) for sentence in removing)

    def _is_about(self, test: DefinedTest, sentence: str) -> bool:
        """Return whether the sentence names the test, edited code that it uses, or what its own name speaks of."""
        if mentions(sentence, test.name or posixpath.basename(test.path)):
            return True
        if any(_names(sentence, name) for edit in self._edits_used_by(test) for name in edit.names):
            return True
        replaced = (line for hunk in self._hunks_in(test) for line in hunk.removed if line in test.lines)
        if any(_names_as_code(sentence, name) for line in replaced for name in re.findall(r"(\w+)\(", line)):
            return True
        subject = stems_of(test.name) - _COMMON
        shared = subject & stems_of(sentence)
        return bool(shared) and len(shared) >= min(len(subject), 2) and len(shared) * 2 >= len(subject)

    def _follows_from_the_bead(self, test: DefinedTest) -> bool:
        """Return whether the bead accounts for every edit to the code, or gives what the test now expects."""
        if any(self._is_about(test, sentence) for sentence in self._keeping):
            return False
        if self._edits and all(map(self._is_asked_for, self._edits)):
            return True
        asking = " ".join(self._asking)
        values = {value for hunk in self._hunks_in(test) if hunk.removed for value in new_literals(hunk)}
        given = [value for value in values if _holds(asking, value)]
        # A number may be there by chance, so the code that the test uses must bear it out.
        if any(not value[0].isdigit() for value in given) or (
            given and all(map(self._is_asked_for, self._edits_used_by(test)))
        ):
            return True
        snapshots = [hunk for file in self._trials.tests if not is_source(file.path) for hunk in file.diff.hunks]
        differences = [_words_of(hunk.added) ^ _words_of(hunk.removed) for hunk in snapshots if hunk.removed]
        return bool(differences) and all(words & _words_of([asking]) for words in differences)

    def _is_asked_for(self, edit: CodeEdit) -> bool:
        return any(
            any(_names(sentence, name) for name in edit.names) or any(_holds(sentence, value) for value in edit.values)
            for sentence in self._asking
        )

    def _is_updated(self, test: DefinedTest) -> bool:
        """Return whether something still checks what the test did. One that is gone, off or loosened is not updated."""
        if test.name and not self._is_still_there(test):
            calls = set(re.findall(r"(\w+)\(", "".join(test.lines[1:])))
            edited = calls & {name for edit in self._edits for name in edit.names}
            before = {one.name for one in self._trials.tests_before}
            new = ["".join(one.lines) for one in self._trials.tests_after if one.name not in before]
            return any(mentions(text, name) for text in new for name in edited or calls)
        if hunks := self._hunks_in(test):
            moved = any(one.name == test.name and one.path != test.path for one in self._trials.tests_after)
            return moved or any(map(_updates, hunks))
        # What it expects lies outside it: in a snapshot, a fixture or a helper.
        others = (file for file in self._trials.tests if file.diff.old.exists and file.diff.new.exists)
        return any(not is_source(file.path) or any(map(_updates, file.diff.hunks)) for file in others)

    def _is_still_there(self, test: DefinedTest) -> bool:
        is_untouched = bool(test.name) and test not in self._trials.tests_before
        return is_untouched or any(one.name == test.name for one in self._trials.tests_after)

    def _edits_used_by(self, test: DefinedTest) -> list[CodeEdit]:
        used = set(re.findall(r"\w+", "".join(test.lines)))
        return [edit for edit in self._edits if edit.names & used]

    def _hunks_in(self, test: DefinedTest) -> list[Hunk]:
        hunks = (hunk for file in self._trials.files if file.path == test.path for hunk in file.diff.hunks)
        last = test.start + len("".join(test.lines).rstrip().split("\n"))
        return [hunk for hunk in hunks if hunk.old_start < last and hunk.old_start + len(hunk.removed) > test.start]


def _updates(hunk: Hunk) -> bool:
    """Return whether the hunk replaces code of a test, and not merely an assertion by a weaker one."""
    removed, added = code_lines(hunk.removed), code_lines(hunk.added)
    loses_an_assertion = set(_ASSERTS.findall("".join(removed))) - set(_ASSERTS.findall("".join(added)))
    return bool(removed and added) and not (loses_an_assertion and literals_of(removed) <= literals_of(added))


def _words_of(lines: Iterable[str]) -> set[str]:
    text = "".join(lines)
    return (stems_of(text) - _COMMON) | set(re.findall(r"\d{2,}", text))


def _holds(text: str, value: str) -> bool:
    """Return whether the text has the value. A number may be in another unit, as 4000 cents are 40 euros."""
    if not re.fullmatch(r"[\d_.]+", value):
        return len(value) > 2 and value in text
    digits = [re.sub(r"\D", "", number).strip("0") for number in (value, *re.findall(r"\d[\d,.]*", text))]
    return bool(digits[0]) and digits[0] in digits[1:] and (digits[0] != "1" or mentions(text, value))


def _names(sentence: str, name: str) -> bool:
    words = stems_of(name) - _COMMON
    return _names_as_code(sentence, name) or (bool(words) and words <= stems_of(sentence))


def _names_as_code(sentence: str, name: str) -> bool:
    name = re.escape(name)
    return bool(re.search(rf"`(?:[\w:.]*[.:])?{name}(?:\([^`]*)?`|\b{name}\(", sentence))
