"""Builds the primer: what an agent needs to know on entering a station. It lists the verbs and explains none."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from shlex import quote

import jinja2
import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from gridstation.base.bounded import Withheld, fit, notice
from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.base.text import listed, one_line, printable, program_output
from gridstation.base.version import __version__
from gridstation.beads.bd_output import BadAnswer
from gridstation.beads.bd_program import Bd
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import Completed
from gridstation.search.decisions import record_folders
from gridstation.seats.disc import INDEX, SEATS_FOLDER, Disc, body_of, seats_in

SEAT_VARIABLE = "GRID_SEAT"
HANDOFF_VARIABLE = "GRID_SEAT_HANDOFF"
# A resumed session still has the handoff in its context.
FRESH_STARTS = ("startup", "clear", "compact")
CUT_FIRST = ("tracker", "handoff", "verbs")
"""The fields of a primer that are cut first when it is too long."""
TRACKER_SECONDS = 2
_PROMPTS = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), undefined=jinja2.StrictUndefined, trim_blocks=True
)


class VerbSummary(Struct, frozen=True):
    name: str
    help: str


class Program(Struct, frozen=True):
    """The command's name and its verbs, as the CLI that is running has them."""

    command: str
    verbs: Sequence[VerbSummary]


class Primer(Struct):
    command: str
    verbs: list[VerbSummary]
    version: str = __version__
    home: str = ""
    substations: list[str] = []
    decision_folders: list[str] = []
    seats: list[str] = []
    seat: str = ""
    waiting: list[str] = []
    """A line for each handoff on a disc, with its age."""
    handoff: str = ""
    handoff_path: str = ""
    """The handoff's file. Empty if the launcher has consumed it."""
    tracker: str = ""
    """What `bd prime` prints, if a substation uses bd."""
    problems: list[str] = []


def primer(
    home: Home | GridError,
    load: Callable[[Home], Grid],
    program: Program,
    variables: Mapping[str, str],
    source: str = "startup",
) -> Primer:
    """Gather the primer. It never fails: a part that cannot be read is listed in `problems`, and the rest is kept."""
    seat = printable(variables.get(SEAT_VARIABLE, ""))
    fresh = source in FRESH_STARTS
    consumed = printable(variables.get(HANDOFF_VARIABLE, "")) if seat and fresh else ""
    answer = Primer(program.command, list(program.verbs), handoff=consumed)
    if isinstance(home, GridError):
        answer.problems.append(printable(str(home)))
        return answer
    answer.home = printable(str(home.path))
    parts: list[Callable[[], None]] = [
        lambda: _add_station(answer, load(home)),
        lambda: _add_seats(answer, home.path, seat, inject=fresh and not consumed),
    ]
    for add_part in parts:
        try:
            add_part()
        except (GridError, OSError, UnicodeError) as error:
            answer.problems.append(printable(str(error)))
    return answer


def as_markdown(answer: Primer) -> str:
    values = asdict(answer)
    return prompt_text("prime.md", **values, grid=answer.command, discs=SEATS_FOLDER, index=INDEX, listed=listed)


def prompt_text(name: str, **values: object) -> str:
    return _PROMPTS.get_template(name).render(values).strip()


def render_bounded(answer: Primer, *, as_hook: bool) -> str:
    """Render the primer, cut to fit the limit on output. With `as_hook`, the JSON around it counts too."""

    def render(kept: Primer, withheld: Withheld) -> str:
        context = f"{as_markdown(kept)}\n\n{notice(withheld, f'{answer.command} prime --full')}".strip()
        return hook_answer(context) if as_hook else context

    def printed_size(kept: Primer, withheld: Withheld) -> int:
        return len(render(kept, withheld).encode()) + len("\n")

    return render(*fit(answer, printed_size, CUT_FIRST))


def hook_answer(context: str) -> str:
    """Wrap `context` in the JSON that a SessionStart hook prints."""
    answer = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}}
    return msgspec.json.encode(answer).decode()


def source_of(event: bytes) -> str:
    """Return why the agent's session starts. An event that does not say counts as a startup, so no handoff is lost."""
    try:
        return msgspec.json.decode(event, type=_HookEvent).source
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _HookEvent().source


class _HookEvent(Struct, frozen=True):
    source: str = "startup"


def _add_station(answer: Primer, grid: Grid) -> None:
    """Fill in the fields about the station one by one, so that a failure keeps the earlier ones."""
    roots = {name: project.repository.root for name, project in grid.projects.items()}
    folders = [f"{path.relative_to(root)} of {name}" for name, root in roots.items() for path in record_folders(root)]
    answer.substations = list(roots)
    answer.decision_folders = folders
    # One store is enough: bd prints the same manual for each.
    if root := next((roots[name] for name, project in grid.projects.items() if project.config.store == "bd"), None):
        try:
            answer.tracker = Bd(root, TRACKER_SECONDS).call("prime", [], _bd_primer)
        except GridError as error:
            problem = f"bd's own primer is left out: {one_line(error.problem)}"
            raise GridError(problem, f"Read it with: cd {quote(str(root))} && bd prime") from error


def _add_seats(answer: Primer, home: Path, seat: str, *, inject: bool) -> None:
    """Fill in the fields about seats. With `inject`, they include the text of the seat's handoff."""
    answer.seats = seats_in(home)
    discs = [Disc(home, name) for name in ([seat] if seat else answer.seats)]
    waiting = [handoff for disc in discs for handoff in disc.handoffs()]
    answer.seat = seat
    answer.waiting = [printable(handoff.age_line) for handoff in waiting]
    if seat and inject and waiting:
        answer.handoff = printable(body_of(discs[0].read(waiting[0])))
        answer.handoff_path = printable(waiting[0].path)


def _bd_primer(done: Completed) -> str:
    if done.code:
        raise BadAnswer(f"failed: {done.complaint}")
    return program_output(done.stdout).strip()
