"""For a change of docs alone: the paths that it newly cites must exist."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from gridstation.base.text import counted, listed, one_line
from gridstation.engine.outcomes import Advance, Finding, Rewind
from gridstation.git.comparing import changed_files
from gridstation.git.git import nul_joined, nul_split
from gridstation.steps.checks.file_kinds import PROSE_SUFFIXES, is_prose
from gridstation.steps.circuits import REBUILD
from gridstation.steps.code_step import CodeStep
from gridstation.steps.commit_tree import CommitTree, path_in_repository, split_line_number
from gridstation.steps.routes import EDIT_AT_CAP
from gridstation.steps.step_workspace import StepWorkspace

MOST_REPORTED = 50
_EXAMPLE = re.compile(r"^[ \t>]*(```|~~~).*?(?:^[ \t>]*\1|\Z)|<!--.*?(?:-->|\Z)", re.S | re.M)
_SPAN = re.compile(r"(?<!`)(`{1,2})([^`\n]{1,500})\1(?!`)(?!_)")
_LINKS = re.compile(
    r"\]\((?:<([^<>\n]{1,500})>|((?:[^\s()]|\([^\s()]{0,100}\)){1,500}))(?: +[\"'][^\n)]{0,200})?\)"  # Markdown
    r"|^ {0,3}\[[^\]^\n]{1,200}\]: +(\S+)(?: +\"[^\n]*\")?[ \t\r]*$"  # Markdown, by reference
    r"|^[ \t]*\.\. (?:include|literalinclude|image|figure):: +(\S+)|<([^\s<>]{1,500})>`_"  # reStructuredText
    r"|\b(?:link:|include::|image::)([^\s\[]{1,500})\[",  # AsciiDoc
    re.M,
)
_NO_PLAIN_PATH = re.compile(r"^[/~]|^[A-Za-z][A-Za-z0-9+.-]*:|[*{}<>$|…]|\.\.\.|^www\.")
_FILE_IN_A_FOLDER = re.compile(r"\S+/[^\s/]*\.\w+")
_PAGE_FORMS = ("", *PROSE_SUFFIXES, ".mdx")


class DocPaths(CodeStep):
    """Checks the paths that a change of docs cites."""

    def skip(self, workspace: StepWorkspace) -> str | None:
        return None if is_docs_alone(workspace) else "Not needed: it changes more than docs."

    def run(self, workspace: StepWorkspace) -> Advance | Rewind:
        change, repository = workspace.change, workspace.repository
        before, after = CommitTree(repository, change.base), CommitTree(repository, change.head)
        broken = [
            (file.path, cited, path)
            for file in changed_files(repository, change.base, change.head)
            for cited, path in newly_broken(file.path, before.text(file.path), after.text(file.path), after)
        ]
        # Docs may well name what a build makes.
        paths = nul_joined([path for *_, path in broken if path_in_repository(path)])
        ignored = nul_split(workspace.worktree.git.attempt("check-ignore", "-z", "--stdin", stdin=paths).text)
        missing = [(doc, one_line(cited)) for doc, cited, path in broken if path not in ignored]
        if not missing:
            return Advance("It changes docs alone, and the paths that they cite exist.")
        lines = [f"{doc} cites {cited}" for doc, cited in missing[:MOST_REPORTED]]
        summary = f"The docs cite {counted(len(missing), 'missing path')}: {listed([cited for _, cited in missing])}."
        advice = "Correct each. A path that is meant not to exist belongs in plain text or a fenced block."
        return Rewind(REBUILD, summary, (Finding("doc-paths", "\n".join([summary, *lines, advice])),), EDIT_AT_CAP)


def is_docs_alone(workspace: StepWorkspace) -> bool:
    files = workspace.files
    return bool(files) and all(is_prose(file.path) for file in files)


def newly_broken(doc: str, before: str, after: str, tree: CommitTree) -> list[tuple[str, str]]:
    """Return each citation that `after` adds and that leads nowhere, with the path that it was taken for."""
    earlier = set(_citations(before))
    broken = []
    for cited, is_link in dict.fromkeys(_citations(after)):
        if (cited, is_link) in earlier or _NO_PLAIN_PATH.search(cited):
            continue
        name = unquote(re.split("[#?]", cited)[0]) if is_link else split_line_number(cited)[0]
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(doc), name))
        from_root = posixpath.normpath(name)
        if not name or any(_leads_somewhere(path, tree) for path in (beside, from_root)):
            continue
        # A link that leaves the repository is one to the forge's own pages, such as ../../issues.
        if is_link and path_in_repository(beside):
            broken.append((cited, beside))
        # Between backticks, `text/html` and `origin/main` are no paths: it must be a file in a folder that is there.
        elif not is_link and _FILE_IN_A_FOLDER.fullmatch(from_root) and from_root.partition("/")[0] in tree.folders:
            broken.append((cited, from_root))
    return broken


def _citations(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each code span and link outside examples, with whether it is a link."""
    prose = _EXAMPLE.sub("", text)
    yield from ((found[2].strip(), False) for found in _SPAN.finditer(prose))
    yield from ((found[found.lastindex or 0], True) for found in _LINKS.finditer(_SPAN.sub("x", prose)))


def _leads_somewhere(path: str, tree: CommitTree) -> bool:
    """Return whether the path may exist. A site generator links to a page without its suffix, or as HTML."""
    forms = (path, *(path.removesuffix(".html") + suffix for suffix in _PAGE_FORMS))
    return path == "." or tree.is_opaque(path) or any(map(tree.has, forms))
