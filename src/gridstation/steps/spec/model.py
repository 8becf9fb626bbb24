"""A spec, and the checks of it that need no model."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from gridstation.base.text import one_line, printable
from gridstation.steps.commit_tree import CommitTree, path_in_repository, split_line_number
from gridstation.steps.facts import Fact, Output
from gridstation.steps.placeholders import is_placeholder

_LEFT_OPEN = re.compile(r"\bTB[DC]\b|^(?:TODO|FIXME):|\?\?\?|(?i:\bto be (?:determined|decided)\W*$)")
_QUOTED = re.compile(r"`[^`]*`|\"[^\"]*\"|(?<!\w)'[^']*'")
_BULLET = re.compile(r"^[ \t]*(?:[-*+•]|\d{1,3}[.)])[ \t]+(?:\[[ xX]\][ \t]+)?", re.M)


class Spec(Struct, frozen=True):
    summary: str
    acceptance: list[str]
    steps: list[str]
    touches: list[str] = []
    tests: list[str] = []
    decisions: list[str] = []

    @property
    def sections(self) -> dict[str, str]:
        """Return the spec's text by heading."""
        return {
            "Summary": self.summary,
            "Acceptance": "\n".join(f"- {criterion}" for criterion in self.acceptance),
            "Steps": "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1)),
            "Touches": "\n".join(self.touches),
            "Tests": "\n".join(self.tests),
            "Decisions": "\n".join(self.decisions),
        }

    @property
    def text(self) -> str:
        return "\n\n".join(f"{heading}:\n{text or '(none)'}" for heading, text in self.sections.items())


DRAFT = Fact("spec_draft", Spec)
"""The fact that holds the architect's latest spec, whether or not it passed."""
SPEC = Output("spec", "check.spec", Spec)
"""The draft, once the station has checked it."""


def faults(
    spec: Spec, escapes: Callable[[str], bool], is_unrecorded: Callable[[str], bool], criteria: str
) -> Iterator[str]:
    """Yield a sentence for each fault in the spec's form, paths and citations.

    `escapes` says whether a path leaves the repository by a link. An open question that was copied from the bead's own
    `criteria` is no fault.
    """
    for name, texts in {"summary": [spec.summary], "acceptance": spec.acceptance, "steps": spec.steps}.items():
        if not any(texts):
            yield f"`{name}` is empty."
            continue
        for text in texts:
            is_copied = _words(text) and f" {_words(text)} " in f" {_words(criteria)} "
            if is_placeholder(text) or (_LEFT_OPEN.search(_QUOTED.sub("", text)) and not is_copied):
                advice = "Write what you decided, or put text that is meant literally in backticks."
                yield f'`{name}` holds a placeholder: "{one_line(text).rstrip(".")}". {advice}'
    for name, paths in {"touches": spec.touches, "tests": spec.tests}.items():
        for cited in paths:
            path = path_in_repository(split_line_number(cited)[0])
            if (is_placeholder(cited) and not cited.isalpha()) or cited.lower() in ("tbd", "todo", "none"):
                yield f'`{name}` holds a placeholder: "{one_line(cited)}". The list may be empty.'
            elif path is None or escapes(path):
                yield f'`{name}` holds "{one_line(cited)}", which is not inside the repository. Start at its root.'
            elif name == "tests" and re.search(r"[*?]|\.\w+ ", path):
                yield f'`tests` holds "{one_line(cited)}". Give the path of one file, and nothing else.'
    for citation in filter(is_unrecorded, spec.decisions):
        yield f'`decisions` cites "{one_line(citation)}", which is not recorded. Cite an id from the dossier.'


def with_criteria(spec: Spec, criteria: str) -> Spec:
    """Return the spec with each of the bead's own criteria that it left out or reworded put back."""
    criteria = printable(criteria)
    parts = _BULLET.split(criteria) if _BULLET.search(criteria) else criteria.splitlines()
    kept = f" {_words(' '.join(spec.acceptance))} "
    dropped = [" ".join(part.split()) for part in parts if _words(part) and f" {_words(part)} " not in kept]
    return replace(spec, acceptance=[*dropped, *spec.acceptance])


def absent_tests(spec: Spec, tree: CommitTree) -> list[str]:
    """Return the spec's tests that the tree lacks. For `file::name`, the name must be in the file too."""
    absent = []
    for cited in spec.tests:
        path = path_in_repository(split_line_number(cited)[0]) or ""
        name = cited.rpartition("::")[2] if "::" in cited else ""
        if not (tree.has(path) or tree.has(cited)) or (name and name.partition("[")[0] not in tree.text(path)):
            absent.append(cited)
    return absent


def _words(text: str) -> str:
    return " ".join(word.rstrip(".,;") for word in text.casefold().replace("`", "").split())
