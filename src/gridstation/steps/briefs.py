"""Writes an agent's brief from the Markdown prompts. A home overrides one with a file of the same name under .grid/."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from gridstation.base.errors import GridError, nearest
from gridstation.base.files import as_text
from gridstation.base.installed_code import read_package_file
from gridstation.base.text import fenced, one_line

if TYPE_CHECKING:
    import jinja2

INLINE_BYTES = 24_000
BRIEF_FILE = "brief.md"
MAX_SOURCE_BYTES = 100_000
USUAL_BRIEF_BYTES = 100_000
_BUILT_IN = Path(__file__).parent
_QUOTE_SHARES = tuple(0.7**step for step in range(12))
"""The ever smaller parts of its limit that a quotation gets, until the brief fits."""
_SCHEMA_BYTES = 2500
"""Kept free for the schema that follows the brief of a program with no structured output."""


class Brief(Struct, frozen=True):
    text: str
    files: dict[str, bytes]
    """The whole of each text that had to be cut, by file name."""


class _Outline(Struct, frozen=True):
    """The names in one template."""

    reads: set[str]
    sets: set[str]
    includes: list[str]


class Briefs:
    """The prompts and rubrics of one home: its overrides, and the built-in ones behind them."""

    def __init__(self, home: Path) -> None:
        self._folder = home / ".grid"

    def check(self) -> None:
        """Raise if an override is broken. Also compile the builder's prompt, so that the first brief is quick."""
        for prompt in ("build", "bead", *(path.stem for path in self.overrides("prompts"))):
            self._template(prompt)
        self._check_names()
        for path in self.overrides("rubrics"):
            self.rubric(path.stem)

    def overrides(self, kind: str) -> list[Path]:
        """Return the home's own `prompts` or `rubrics`."""
        return sorted(path for path in (self._folder / kind).glob("[!.]*.md") if path.is_file())

    def unused_overrides(self, roles: Collection[str], lanes: Collection[str]) -> dict[Path, GridError]:
        """Return a warning for each override that no step with these roles and lanes reads, as after a typo."""
        own = self.overrides("prompts")
        included = {name.removesuffix(".md") for path in own for name in self._outline(path.stem).includes}
        known = {"prompts": {*roles, *included, *(path.stem for path in self._built_in())}, "rubrics": set(lanes)}
        return {
            path: GridError(f"Nothing reads {path}.", nearest(path.name, [f"{name}.md" for name in names]))
            for kind, names in known.items()
            for path in self.overrides(kind)
            if path.stem not in names
        }

    def rubric(self, lane: str) -> str:
        if not (text := (self._source(f"rubrics/{lane}.md") or "").strip()):
            remedy = f"Write it in {self._folder}/rubrics/{lane}.md"
            raise GridError(f"The rubric {lane} is missing or empty.", remedy)
        return text

    def write(self, prompt: str, folder: Path, values: dict[str, object], most_bytes: int = USUAL_BRIEF_BYTES) -> Brief:
        """Fill the prompt in, shrinking the longest quotations until it fits. The agent finds its files in `folder`."""
        room = most_bytes - _SCHEMA_BYTES
        for share in _QUOTE_SHARES:
            brief = self._render(prompt, folder, share, values)
            data = brief.text.encode()
            if len(data) <= room:
                return brief
        cut = f"\n\n[This brief is cut here. Read the whole, {len(data):,} bytes, in {folder / 'whole.md'}]\n"
        return Brief(data[: room - len(cut.encode())].decode(errors="ignore") + cut, brief.files | {"whole.md": data})

    def _check_names(self) -> None:
        """Raise if an override uses an unknown variable or file. Jinja would notice only after a paid build."""
        own = {path.stem: self._outline(path.stem) for path in self.overrides("prompts")}
        if not own:
            return
        built_in = {path.stem: self._outline(path.stem, path.read_text("utf-8")) for path in self._built_in()}
        given = {name for outline in built_in.values() for name in outline.reads}
        given |= {name for outline in own.values() for name in outline.sets}
        # A prompt for a role of the home's own is given other names.
        for prompt in sorted(own.keys() & built_in.keys()):
            if unknown := own[prompt].reads - given:
                raise self._broken(prompt, ValueError(f'no brief is given "{min(unknown)}"'))
            for name in own[prompt].includes:
                if self._source(f"prompts/{name}") is None:
                    raise self._broken(prompt, ValueError(f"it includes {name}, which is not there"))

    def _built_in(self) -> list[Path]:
        return list((_BUILT_IN / "prompts").glob("*.md"))

    def _outline(self, prompt: str, source: str | None = None) -> _Outline:
        from jinja2 import TemplateError, meta, nodes

        try:
            tree = self._environment.parse(source or self._source(f"prompts/{prompt}.md") or "")
            reads = meta.find_undeclared_variables(tree)
        except TemplateError as error:
            raise self._broken(prompt, error) from error
        sets = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        return _Outline(reads, sets, list(filter(None, meta.find_referenced_templates(tree))))

    def _render(self, prompt: str, folder: Path, share: float, values: dict[str, object]) -> Brief:
        import jinja2

        files: dict[str, bytes] = {}

        def quoted(text: str, name: str, limit: int = INLINE_BYTES) -> str:
            data = text.strip("\n").encode(errors="replace")
            limit = int(limit * share)
            block = fenced(data[:limit].decode(errors="ignore").replace("\0", "\\0"))
            if len(data) <= limit:
                return block
            name = f"{len(files) + 1}-{re.sub(r'[^A-Za-z0-9.-]+', '-', name)[:60]}.txt"
            files[name] = data
            return f"{block}\n[Cut after {limit:,} of {len(data):,} bytes. Read the whole in {folder / name}]"

        try:
            text = self._template(prompt).render(**values, quoted=quoted)
        except (jinja2.TemplateError, TypeError, RecursionError) as error:
            raise self._broken(prompt, error) from error
        return Brief(text.strip().encode(errors="replace").decode() + "\n", files)

    @cached_property
    def _environment(self) -> "jinja2.Environment":
        import jinja2

        return jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: self._source(f"prompts/{name}")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def _template(self, prompt: str) -> "jinja2.Template":
        import jinja2

        try:
            return self._environment.get_template(f"{prompt}.md")
        except jinja2.TemplateError as error:
            raise self._broken(prompt, error) from error

    def _broken(self, prompt: str, error: Exception) -> GridError:
        line = getattr(error, "lineno", None)
        where = f" at line {line}" if line else ""
        remedy = f"Correct or remove it in {self._folder}/prompts"
        return GridError(f"The prompt {prompt}.md is broken{where}: {one_line(str(error)).rstrip('.')}.", remedy)

    def _source(self, name: str) -> str | None:
        """Return the home's file of that name, or else the built-in one, if there is any."""
        path = self._folder / name
        if not path.is_file():
            with suppress(OSError):
                return read_package_file(_BUILT_IN / name).decode()
            return None
        try:
            if path.stat().st_size > MAX_SOURCE_BYTES:
                raise GridError(f"{path} is larger than {MAX_SOURCE_BYTES:,} bytes.", "Shorten or remove it.")
            return as_text(path.read_bytes())
        except (OSError, UnicodeError) as error:
            raise GridError(f"{path} cannot be read: {error}.", "Save it as a readable UTF-8 file.") from error
