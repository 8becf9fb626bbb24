"""What the station needs to know about one kind of agent program."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gridstation.agents.prices import ModelReply, usage_of
from gridstation.agents.seat_options import SeatOptions
from gridstation.base.errors import GridError
from gridstation.base.text import one_line
from gridstation.config import Price, Tier
from gridstation.engine.outcomes import Again, Failed, Usage, Wait
from gridstation.runtime.jobs import Exit

RESULT_FILE = "result.json"
SCHEMA_FILE = "result.schema.json"
MAX_RESULT_BYTES = 1_000_000
CHECK_SECONDS = 60
_JSON_LINE = re.compile(rb"^\{.*\}\r?$", re.MULTILINE)


class Conversation(Struct, frozen=True):
    """The conversation in which a limit stopped an agent. Some programs go on counting its cost from the start."""

    id: Annotated[str, Meta(pattern=r"^\w[\w-]{0,99}\Z")]
    cost_usd: float = 0


class Call(Struct, frozen=True):
    """One call of an agent, as it was started."""

    environment: str
    model: str
    files: str
    """The folder in which it finds its input files."""
    at: float
    read_only: bool = False
    confined: bool = False
    """It runs inside the station's sandbox."""
    schema: dict[str, Any] | None = None
    """The result's JSON Schema, where a result is required."""
    allowance_usd: float | None = None
    resume: Conversation | None = None
    worktree: str = ""
    """Where it runs, if that is a checkout."""


class Launch(Struct, frozen=True):
    """What a call adds to its environment's command."""

    arguments: Sequence[str] = ()
    env: dict[str, str] = {}
    files: dict[str, bytes] = {}
    json_env: dict[str, dict[str, Any]] = {}
    """Variables that hold a JSON object. Each is merged into what the user has there."""


class ExitOutput(Struct, frozen=True):
    """What an ended call left, besides its events."""

    ended: Exit
    result_file: bytes | None = None
    last_line: str = ""


class CallReport(Struct, frozen=True):
    """How a call ended. `trouble` is None if the agent ended by itself, and the step then judges its answer."""

    result: Any = None
    last_message: str | None = None
    trouble: Wait | Failed | Again | None = None
    conversation: Conversation | None = None


class Transcript(Struct, dict=True):
    """A reader of one call's output, as it comes. A subclass adds a field for each thing that it remembers."""

    call: Call
    prices: Mapping[str, Price]
    env: Mapping[str, str]
    """The program's variables, which say where it keeps its own records."""

    def read_message(self, message: dict[str, Any]) -> None:
        """Take in one line of output that was a JSON object."""
        raise NotImplementedError

    def usage(self, result_file: bytes | None) -> Usage:
        """Return what this call has used so far, without the earlier calls of its conversation."""
        raise NotImplementedError

    def report(self, exit_output: ExitOutput) -> CallReport:
        raise NotImplementedError

    def priced(self, replies: Collection[ModelReply]) -> Usage:
        return usage_of(replies, self.call.model, self.prices)


class Harness(ABC):
    """One agent program. It builds a command line and reads output, and starts nothing but a login check."""

    command: tuple[str, ...] = ()
    """Empty if the user must give one."""
    install: str = "Install it, or correct the environment's `command` in grid.toml."
    models: Mapping[Tier, str] = {}
    """Empty if the user must name one."""
    answers_in: Literal["file", "schema", "message"] = "message"
    """A program that takes no schema is asked for JSON in its last message."""
    escapes_at_signs: bool = False
    """For a program that would rewrite a brief in which some `@word` resembles the name of a file."""
    states_cost: bool = True
    """False if it never does, so that only the price table can put its calls against a budget in dollars."""
    env: Mapping[str, str] = {}
    credentials: tuple[str, ...]
    """Patterns for the variables that it inherits."""
    state: tuple[str, ...] = ()
    """Folders that it must be able to write, and that no plan may read."""
    guarded: tuple[str, ...] = ()
    """Paths in those folders from which the user's own sessions take commands and instructions. Jobs only read them."""
    seat_options: SeatOptions = SeatOptions()
    transcript: Callable[[Call, Mapping[str, Price], Mapping[str, str]], Transcript]
    """Its class of `Transcript`."""

    @abstractmethod
    def launch(self, call: Call) -> Launch: ...

    def narrate(self, message: dict[str, Any]) -> str | None:
        """Return a line of output as text for a person, "" to leave it out, or None if it is not this program's."""
        return None

    def check_login(self, command: Sequence[str], env: Mapping[str, str], models: Sequence[str]) -> GridError | None:
        """Raise if the program is not logged in, and return a warning if that is unknown. Call no model."""
        return None


def messages(lines: bytes) -> Iterator[dict[str, Any]]:
    """Yield each line that is a JSON object, and skip the others."""
    for found in _JSON_LINE.finditer(lines):
        try:
            yield msgspec.json.decode(found[0], type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            continue


def read_into(transcript: Transcript, blocks: Iterable[bytes]) -> None:
    for lines in blocks:
        for message in messages(lines):
            transcript.read_message(message)


def merged_json(name: str, present: str, ours: dict[str, Any]) -> str:
    """Merge `ours` into the JSON object `present`, which is the value of the variable `name`."""
    try:
        theirs = msgspec.json.decode(present.strip() or "{}", type=dict[str, Any])
    except msgspec.DecodeError as error:
        remedy = "Write it as plain JSON, without comments, or move those settings to a file."
        raise GridError(f"{name} holds no JSON object, and the station must add to it: {error}.", remedy) from error
    return msgspec.json.encode(_merged(theirs, ours)).decode()


def _merged(theirs: Any, ours: Any) -> Any:
    if not (isinstance(theirs, dict) and isinstance(ours, dict)):
        return ours
    return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}


def narrate_tool(name: str, arguments: Mapping[str, Any]) -> str:
    """Return one line that shows a tool call by its main argument."""
    subject = next(
        (arguments[key] for key in ("command", "file_path", "filePath", "pattern") if key in arguments), None
    )
    return f"> {name} {one_line(str(subject or msgspec.json.encode(arguments).decode()))}"
