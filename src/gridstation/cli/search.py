"""grid search, grid index"""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click
from msgspec.structs import asdict

from gridstation.base.text import counted, one_line, printable
from gridstation.beads.fulltext import Filter, document_of
from gridstation.beads.model import Bead
from gridstation.cli.bounded import full_option, report_bounded
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import Cell, Styled, bold, dim, report, say, table, warn
from gridstation.ops.search_sources import sources_of
from gridstation.packs.grid import Grid
from gridstation.search import finding
from gridstation.search.corpora import SourceResult
from gridstation.search.embedders import embedder_for
from gridstation.search.finding import Hit, SearchResult
from gridstation.search.indexing import IndexReport, ProgressCallback, update_index
from gridstation.search.semantic import SemanticIndex
from gridstation.search.vectors import index_file

MAX_LIMIT = 1000


def _values(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(printable(value.strip()) for text in texts for value in text.split(",") if value.strip())
    )


class _TakesAnyText(click.Command):
    """A command that takes a word such as `--no-verify` as text, unless it is one of its options or a typo of one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = [name for parameter in self.get_params(ctx) for name in parameter.opts if name.startswith("-")]

        def is_text(word: str) -> bool:
            name = re.sub(r"=.*|(?<=^-n)\d+$", "", word)
            return name.startswith("-") and name not in (*names, "--") and not _is_slip(name, names)

        return super().parse_args(ctx, [f" {word}" if is_text(word) else word for word in args])


def _is_slip(word: str, names: list[str]) -> bool:
    from difflib import get_close_matches

    return " " not in word and bool(get_close_matches(word, [name for name in names if len(name) > 2], cutoff=0.8))


@click.command(cls=_TakesAnyText)
@click.argument("words", metavar="QUERY", nargs=-1)
@click.option("--semantic", is_flag=True, help="Rank by meaning too. This calls the embedding model.")
@click.option("--like", metavar="ID", help="Find the neighbours of this bead or decision, in place of a query.")
@click.option("--substation", metavar="NAME", multiple=True, callback=_values, help="Only this substation.")
@click.option("--status", multiple=True, callback=_values, help="Only this status, such as open or accepted.")
@click.option("--type", "-t", "types", metavar="TYPE", multiple=True, callback=_values, help="Only this type.")
@click.option("--limit", "-n", type=click.IntRange(1, MAX_LIMIT), default=10, metavar="N", help="Default: 10.")
@full_option
@report_options
def search(
    words: tuple[str, ...],
    semantic: bool,
    like: str | None,
    substation: tuple[str, ...],
    status: tuple[str, ...],
    types: tuple[str, ...],
    limit: int,
    full: bool,
) -> None:
    """Search every store and decision record, closed beads too. It writes nothing.

    QUERY is plain text, with no operators. Put -- before one that looks like an option below.
    A filter can be repeated, or take several values with commas between them.
    """
    query = " ".join(map(str.strip, words)).strip()
    if bool(query) == bool(like):
        raise click.UsageError("Give a query or --like, not both." if like else "Give the words to search for.")
    grid = current_grid()
    only = Filter(status, types)
    chosen = sources_of(grid, substation)
    if like:
        found = finding.similar_to(sources_of(grid), like, _semantic_index(grid), only, limit, substation)
    else:
        found = finding.search(chosen, query, only, limit, _semantic_index(grid) if semantic else None)
    _warn_of(found.failures)
    if only.columns and not found.hits:
        for sentence in finding.filter_warnings(chosen, only):
            warn(sentence)
    if found.index and found.index.detail:
        warn(f"{found.index.detail}\n{found.index.remedy}")
    filters = {"--substation": substation, "--status": status, "--type": types}
    options = [word for name, values in filters.items() if values for word in (name, ",".join(values))]
    if like:
        options += ["--like", found.query]
    else:
        if semantic:
            options.append("--semantic")
        # A space keeps a leading hyphen from reading as an option.
        options.append(f" {found.query}" if query.startswith("-") else found.query)
    again = shlex.join(["grid", "search", "--full", "--limit", str(limit), *options])
    report_bounded(found, _render_found, again, full=full, first=("hits",) if len(query) < 1000 else ("query", "hits"))
    if found.failures and not found.hits:
        raise click.exceptions.Exit(1)


@click.command()
@click.option("--rebuild", is_flag=True, help="Embed everything afresh, as after a change of model.")
@report_options
def index(rebuild: bool) -> None:
    """Embed the beads and decision records that are new or changed, for search by meaning.

    It is safe to interrupt: the next run goes on from there.
    """
    grid = current_grid()
    home = grid.station.home.path
    embedder = embedder_for(grid.config.search, home, patient=True)
    try:
        with _progress_bar() as progress:
            done = update_index(sources_of(grid), index_file(home), embedder, rebuild=rebuild, progress=progress)
    except KeyboardInterrupt:
        say("Stopped. What is embedded is kept. Go on with: grid index", err=True)
        raise click.exceptions.Exit(130) from None
    _warn_of(done.failed)
    report(done, _render_index)
    if done.failed:
        raise click.exceptions.Exit(1)


def show_likely_duplicates(grid: Grid, substation: str, bead: Bead) -> None:
    if alike := finding.likely_duplicates(sources_of(grid, [substation]), document_of(asdict(bead))):
        say("It may duplicate:")
        table(([bold(other.id), dim(other.status), other.title] for other in alike), indent=2)


def _semantic_index(grid: Grid) -> SemanticIndex:
    home = grid.station.home.path
    return SemanticIndex(index_file(home), embedder_for(grid.config.search, home))


def _warn_of(failures: list[SourceResult]) -> None:
    for failure in failures:
        warn(
            f"Not all of {failure.substation} could be read. {one_line(failure.detail, 500)}\n{failure.remedy}".rstrip()
        )


def _render_found(found: SearchResult) -> None:
    for hit in found.hits:
        about = [hit.type, hit.status, hit.store if len(found.stores) > 1 else "", hit.path]
        about.append(f"by {' and '.join(hit.via)}" if found.index else "")
        title = _highlighted(hit) if hit.field == "title" and hit.snippet == hit.title else [one_line(hit.title)]
        say(Styled(hit.id, "cyan", bold=True), "  ", *title, dim(f"  ({one_line(', '.join(filter(None, about)))})"))
        if hit.field != "title":
            say("  ", dim(f"{hit.field.replace('_', ' ')}: "), *_highlighted(hit))
    if not found.hits:
        say("Nothing matches in what could be read." if found.failures else "Nothing matches.")
    elif found.more:
        say(dim("More match. Raise --limit to see them."))


def _highlighted(hit: Hit) -> list[Cell]:
    parts: list[Cell] = []
    end = 0
    for low, high in hit.highlights:
        parts += [hit.snippet[end:low], Styled(hit.snippet[low:high], "yellow", bold=True)]
        end = high
    return [*parts, hit.snippet[end:]]


def _render_index(done: IndexReport) -> None:
    say(
        f"Embedded {counted(done.embedded, 'text')} with {done.model}; ",
        f"{done.unchanged:,} unchanged, {done.removed:,} removed.",
    )


@contextmanager
def _progress_bar() -> Iterator[ProgressCallback | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    with ExitStack() as stack:
        bar = Bar(*Bar.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True)
        task = bar.add_task("Embedding")

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not done:  # Not before, for a model's download draws bars of its own.
                stack.enter_context(bar)

        yield advance
