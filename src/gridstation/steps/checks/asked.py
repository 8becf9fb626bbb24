"""Decides whether a bead asks for a change to what a test expects, by comparing its words with the change.

A wrong no costs the builder a declaration. A wrong yes leaves the change to the critics, who are shown it.
"""

import posixpath
import re
from collections.abc import Iterable

from gridstation.git.hunks import Hunk
from gridstation.steps.checks.changed_tests import DefinedTest
from gridstation.steps.checks.code_edits import CodeEdit, code_edits, code_lines, literals_of, new_literals
from gridstation.steps.checks.file_kinds import is_source
from gridstation.steps.checks.intent import COMMON_WORDS, Intent, names, names_as_code
from gridstation.steps.checks.trial import TrialCommits
from gridstation.steps.request import mentions, stems_of

_ABOUT_THE_RUNNER = re.compile(r"(?i)\b(?:test (?:script|command|runner|target|output|log)|(?:npm|make|cargo) test)")
_ASSERTS = re.compile(r"(?i)\w*(?:assert|expect|check|equal)\w*!?(?:\.\w+)*|\.to[A-Z]\w*")
_FEW_EDITS = 3


class Request:
    """What people asked for, beside the change that answers it."""

    def __init__(self, intent: Intent, trials: TrialCommits) -> None:
        self._intent = intent
        self._trials = trials
        self._edits = [edit for file in trials.code for edit in code_edits(file)] if trials.touches_tests else []

    def asks_to_change(self, test: DefinedTest) -> bool:
        """Return whether the bead asks to remove what the test checks, or to change it and the test is updated."""
        intent = self._intent
        if self._asks_to_remove(test):
            return True
        if not self._is_updated(test):
            return False
        if self._gives_what_it_expects(test):
            return True
        if any(self._is_about(test, clause) for clause in intent.keeping) and not intent.renames:
            return False
        is_named = any(self._is_about(test, clause) for clause in intent.asking) or self._accounts_for_every_edit()
        if intent.keeps_results and not (intent.renames or intent.is_bug):
            return is_named and intent.changes_behaviour and not intent.leaves_behaviour
        if intent.changes_behaviour:
            return is_named or (self._is_the_whole_change() and (intent.is_bug or not intent.leaves_behaviour))
        # To name a function in order to add to it, or to tidy it, is not to ask for other results.
        if intent.leaves_behaviour:
            return False
        return (is_named and not self._adds_tests()) or self._is_named_as_code(test) or self._is_the_whole_change()

    def asks_for_fewer_tests(self) -> bool:
        removes_tests = any(
            len(hunk.removed) > len(hunk.added) for file in self._trials.tests for hunk in file.diff.hunks
        )
        deleted = stems_of(" ".join(name for edit in self._edits if edit.deletes for name in edit.names))
        removes_code = any((deleted - COMMON_WORDS) & stems_of(clause) for clause in self._intent.removing)
        return self._intent.rearranges_tests or (removes_tests and removes_code and not self._trials.tests_before)

    def asks_to_change_the_runner(self) -> bool:
        files = [posixpath.basename(file.path) for file in self._trials.runners]
        return any(
            _ABOUT_THE_RUNNER.search(clause) or mentions(clause, name)
            for clause in self._intent.asking
            for name in files
        )

    def _asks_to_remove(self, test: DefinedTest) -> bool:
        removing = self._intent.removing
        if self._is_still_there(test) and not self._intent.rearranges_tests:
            return False
        # Where the change deletes code, one word in common with the test or that code is enough.
        deleted = [name for edit in self._edits_used_by(test) if edit.deletes for name in edit.names]
        own_name = [test.name] if any(edit.deletes for edit in self._edits) else []
        words = stems_of(" ".join([*deleted, *own_name])) - COMMON_WORDS
        return any(self._is_about(test, clause) or words & stems_of(clause) for clause in removing)

    def _is_about(self, test: DefinedTest, clause: str) -> bool:
        """Return whether the clause names the test, edited code that it uses, or what its own name speaks of."""
        if mentions(clause, test.name or posixpath.basename(test.path)):
            return True
        if any(names(clause, name) for edit in self._edits_used_by(test) for name in edit.names):
            return True
        if any(names_as_code(clause, name) for name in self._calls_replaced_in(test)):
            return True
        subject = stems_of(test.name) - COMMON_WORDS
        shared = subject & stems_of(clause)
        return bool(shared) and len(shared) >= min(len(subject), 2) and len(shared) * 2 >= len(subject)

    def _is_named_as_code(self, test: DefinedTest) -> bool:
        used = [*self._calls_replaced_in(test), *(name for edit in self._edits_used_by(test) for name in edit.names)]
        return any(names_as_code(clause, name) for clause in self._intent.asking for name in used)

    def _gives_what_it_expects(self, test: DefinedTest) -> bool:
        """Return whether the bead holds the values or the words by which the test, or its snapshot, now differs."""
        own = [hunk for hunk in self._hunks_in(test) if hunk.removed]
        numbers = [value for hunk in own for value in new_literals(hunk) if value[0].isdigit()]
        # A number may be there by chance, so the code that the test uses must bear it out.
        if any(map(self._intent.gives, numbers)) and all(map(self._is_asked_for, self._edits_used_by(test))):
            return True
        sides = [(literals_of(hunk.removed), literals_of(hunk.added)) for hunk in own if is_source(test.path)]
        if not sides:
            snapshots = (file for file in self._trials.tests if file.diff.old.exists and not is_source(file.path))
            sides = [({*hunk.removed}, {*hunk.added}) for file in snapshots for hunk in file.diff.hunks]
        asked = _words_of(self._intent.asking)
        differences = [words for old, new in sides if (words := _words_of(old) ^ _words_of(new))]
        return bool(differences) and all(len(words & asked) * 2 >= len(words) for words in differences)

    def _accounts_for_every_edit(self) -> bool:
        return bool(self._edits) and all(map(self._is_asked_for, self._edits))

    def _is_the_whole_change(self) -> bool:
        """Return whether the change does nothing else that could be what the bead, in its own words, is about."""
        is_one_thing = len({edit.path for edit in self._edits}) == 1 and len(self._edits) <= _FEW_EDITS
        # If the bead names some of the edits, the others stand out.
        is_partly_named = any(map(self._is_asked_for, self._edits)) and len({edit.names for edit in self._edits}) > 1
        names_other_code = any(re.search(r"`\w+(?:\(\))?`|\w\(\)", clause) for clause in self._intent.asking)
        return is_one_thing and not (is_partly_named or names_other_code or self._adds_tests())

    def _is_asked_for(self, edit: CodeEdit) -> bool:
        is_named = any(names(clause, name) for clause in self._intent.asking for name in edit.names)
        return is_named or any(map(self._intent.gives, edit.values))

    def _adds_tests(self) -> bool:
        return len(self._trials.tests_after) > len(self._trials.tests_before)

    def _is_updated(self, test: DefinedTest) -> bool:
        """Return whether something still checks what the test did. One that is gone, off or loosened is not updated."""
        if test.name and not self._is_still_there(test):
            calls = set(re.findall(r"(\w+)\(", "".join(test.lines[1:])))
            edited = calls & {name for edit in self._edits for name in edit.names}
            before = {one.name for one in self._trials.tests_before}
            new = ["".join(one.lines) for one in self._trials.tests_after if one.name not in before]
            values = literals_of(test.lines[1:])
            is_renamed = bool(values) and any(values <= literals_of(text.splitlines()) for text in new)
            return is_renamed or any(mentions(text, name) for text in new for name in edited or calls)
        if hunks := self._hunks_in(test):
            moved = any(one.name == test.name and one.path != test.path for one in self._trials.tests_after)
            return moved or not is_source(test.path) or any(map(_updates, hunks))
        # What it expects lies outside it: in a snapshot, a fixture or a helper.
        others = (file for file in self._trials.tests if file.diff.old.exists and file.diff.new.exists)
        return any(not is_source(file.path) or any(map(_updates, file.diff.hunks)) for file in others)

    def _is_still_there(self, test: DefinedTest) -> bool:
        is_untouched = bool(test.name) and test not in self._trials.tests_before
        return is_untouched or any(one.name == test.name for one in self._trials.tests_after)

    def _edits_used_by(self, test: DefinedTest) -> list[CodeEdit]:
        used = set(re.findall(r"\w+", "".join(test.lines)))
        return [edit for edit in self._edits if edit.names & used]

    def _calls_replaced_in(self, test: DefinedTest) -> list[str]:
        replaced = (line for hunk in self._hunks_in(test) for line in hunk.removed if line in test.lines)
        return [name for line in replaced for name in re.findall(r"(\w+)\(", line)]

    def _hunks_in(self, test: DefinedTest) -> list[Hunk]:
        hunks = (hunk for file in self._trials.files if file.path == test.path for hunk in file.diff.hunks)
        last = test.start + len("".join(test.lines).rstrip().split("\n"))
        return [hunk for hunk in hunks if hunk.old_start < last and hunk.old_start + len(hunk.removed) > test.start]


def _updates(hunk: Hunk) -> bool:
    """Return whether the hunk gives a test other values or names. To wrap or swap its assertion is not that."""
    removed, added = code_lines(hunk.removed), code_lines(hunk.added)
    if not (removed and added):
        return False
    old, new = ("".join(lines) for lines in (removed, added))
    old_names, new_names = (set(re.findall(r"\w+", _ASSERTS.sub("", text))) for text in (old, new))
    if old_names - new_names or literals_of(removed) - literals_of(added):
        return True
    keeps_its_assertions = set(_ASSERTS.findall(old)) <= set(_ASSERTS.findall(new))
    is_wrapped = {line.strip() for line in removed} <= {line.strip() for line in added}
    adds_a_call = bool(set(re.findall(r"(\w+)\(", new)) - set(re.findall(r"(\w+)\(", old)))
    return keeps_its_assertions and not (is_wrapped or adds_a_call)


def _words_of(texts: Iterable[str]) -> set[str]:
    return {word for word in stems_of(" ".join(texts)) - COMMON_WORDS if len(word) > 2}
