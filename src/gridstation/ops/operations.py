"""The table of operations: all that a person or a program can ask of a station.

The command line, the HTTP API, the MCP server and the exploration host each offer the rows that name them, and keep no
list of their own. To add an operation, write its arguments and its function in a module of this package, and add a row.
A row that is offered on the command line also needs a Click command, which parses and renders.

`grid --help` reads this table, so a row names its code in strings, and nothing is imported until it is used.
"""

import os
from collections.abc import Callable
from enum import Flag, auto
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from gridstation.base.errors import GridError

if TYPE_CHECKING:
    from gridstation.ops.calls import Arguments, Caller


class Surface(Flag):
    """A place where operations are offered."""

    CLI = auto()
    HTTP = auto()
    EXPLORATION = auto()
    MCP = auto()


CLI, HTTP, EXPLORATION, MCP = Surface.CLI, Surface.HTTP, Surface.EXPLORATION, Surface.MCP


class Operation(NamedTuple):
    """One row of the table. It is *served* if it has a `run`, which every surface but the command line requires."""

    name: str
    """Also the name of its route and its tool, and of its verb unless it is a `subcommand`."""
    help: str
    writes: bool
    """Whether it can change anything. Over HTTP such a row is a POST, and any other a GET."""
    needs_person: bool = False
    """Whether it is a person's decision, which the station's own jobs may not make."""
    offered: Surface = CLI
    subcommand: str = ""
    """Its words on the command line, if it is in a group: "gate resolve"."""
    arguments: str = ""
    """The subclass of `Arguments` that a client sends, as "module:name" within `gridstation.ops`."""
    run: str = ""
    """The function `(caller, arguments) -> result`, named likewise. Exploration awaits it, and the others do not."""

    @property
    def verb(self) -> str:
        """What follows `grid` on the command line."""
        return self.subcommand or self.name

    def load_arguments(self) -> "type[Arguments]":
        arguments: type[Arguments] = _resolve(self.arguments)
        return arguments

    def load_run(self) -> "Callable[[Caller, Any], Any]":
        run: Callable[[Caller, Any], Any] = _resolve(self.run)
        return run

    def call(self, caller: "Caller", arguments: "Arguments") -> Any:
        """Run a served operation, if the caller may. Every surface goes through here."""
        self.check_caller()
        return self.load_run()(caller, arguments)

    def check_caller(self) -> None:
        """Refuse a person's decision inside one of the station's own jobs."""
        if self.needs_person and is_inside_a_job():
            problem = f"grid {self.verb} is a person's decision, and this is one of the station's own jobs."
            raise GridError(problem, "Run it yourself.")


LATER_VERBS = (
    *("check", "answer", "restore", "eval", "plan", "unapprove", "service", "mcp"),
    *("report", "review", "diff", "merge", "reject", "revert"),
)
"""The verbs that release 0.1 did not have."""

# The headings and the order are those of `grid --help`. A subcommand has a row only if it is served or needs a person.
BY_TASK = {
    "Get started": [
        Operation("demo", "Watch the main job on a scratch repository.", writes=True),
        Operation("init", "Write a grid.toml for this repository.", writes=True),
        Operation("check", "Prove setup and the plan on a clean checkout.", writes=True),
        Operation("run", "File, approve and build one change.", writes=True, needs_person=True),
    ],
    "The evening": [
        Operation("plan", "Turn a design into an epic of unapproved beads.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="filing.plan:PlanDesign", run="filing.plan:plan"),
        Operation("bead", "File, edit, list, import and follow beads.", writes=True),
        Operation("bead_create", "File a bead. Nothing starts until a person approves it.", writes=True,
                  offered=MCP, arguments="filing.proposing:NewBead", run="filing.proposing:create"),
        Operation("bead_update", "Edit an open bead that nobody has approved.", writes=True,
                  offered=MCP, arguments="filing.proposing:BeadChanges", run="filing.proposing:update"),
        Operation("draft", "Have a cheap agent propose acceptance criteria.", writes=True, needs_person=True,
                  subcommand="bead draft"),
        Operation("board", "Show every bead by state, with why it is there.", writes=False,
                  offered=CLI | HTTP | MCP, subcommand="bead board",
                  arguments="calls:Arguments", run="reports:board"),
        Operation("round", "Show one bead's steps, findings, cost and receipt.", writes=False,
                  offered=CLI | HTTP | MCP, subcommand="bead round",
                  arguments="calls:OneBead", run="reports:bead_round"),
        Operation("filing", "Check that a bead is fit to approve.", writes=False,
                  offered=CLI | MCP, arguments="calls:OneBead", run="lookups:filing"),
        Operation("order", "Show what an approval would cover, and its revision.", writes=False,
                  offered=HTTP, arguments="calls:OneBead", run="reports:order"),
        Operation("approve", "Let the station build these beads.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="filing.approve:Approve", run="filing.approve:run_approve"),
        Operation("unapprove", "Take an approval back.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="filing.unapprove:Unapprove", run="filing.unapprove:unapprove"),
    ],
    "The morning": [
        Operation("report", "The night on one screen.", writes=False,
                  offered=CLI | HTTP | MCP, arguments="morning.report:Since", run="morning.report:report"),
        Operation("review", "List the changes that wait, or walk through them.", writes=False,
                  offered=CLI | HTTP | MCP, arguments="calls:Arguments", run="morning.review:review"),
        Operation("diff", "Print one bead's own change.", writes=False,
                  offered=CLI | HTTP | MCP, arguments="calls:OneBead", run="morning.review:diff"),
        Operation("merge", "Land waiting changes, through the landing checks.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="morning.merge:MergeChanges", run="morning.merge:merge"),
        Operation("reject", "Withdraw a change, and park its bead.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="morning.reject:WithReason", run="morning.reject:reject"),
        Operation("revert", "Take a landed change back, and reopen its bead.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="morning.reject:WithReason", run="morning.revert:revert"),
    ],
    "Look into": [
        Operation("index", "Embed the beads, for search by meaning.", writes=True),
        Operation("search", "Search every store and decision record.", writes=False,
                  offered=CLI | MCP, arguments="lookups:Search", run="lookups:search"),
        Operation("show", "Print one bead, session or gate.", writes=False,
                  offered=CLI | MCP, arguments="calls:OneBead", run="lookups:show"),
        Operation("circuit", "Draw the steps that a bead goes through.", writes=False),
        Operation("brief", "Print what an agent was or would be told.", writes=False),
        Operation("mount", "Why a bead will not start.", writes=False,
                  offered=CLI | MCP, arguments="calls:OneBead", run="lookups:mount"),
        Operation("logs", "What a bead's agents and plans printed.", writes=False),
        Operation("cost", "Spend by bead, day, tier and model.", writes=False,
                  offered=CLI | HTTP | MCP, arguments="cost:Period", run="cost:cost"),
    ],
    "Operate": [
        Operation("up", "Start the station.", writes=True),
        Operation("down", "Stop the station.", writes=True),
        Operation("reload", "Have the station reread grid.toml, prompts and rubrics.", writes=True),
        Operation("status", "What runs, what waits for you, and why.", writes=False,
                  offered=CLI | HTTP | MCP, arguments="calls:Arguments", run="reports:status"),
        Operation("doctor", "Check git, agents, stores, sandbox and delivery.", writes=False),
        Operation("dashboard", "Open the running station in a browser.", writes=False, needs_person=True),
        Operation("watch", "Print changes to beads and sessions as they happen.", writes=False),
        Operation("attach", "Look inside the running station.", writes=True),
    ],
    "Decide": [
        Operation("gate", "List and answer what is stopped for a person.", writes=True),
        Operation("gates", "List the open gates.", writes=False,
                  offered=CLI | HTTP | MCP, subcommand="gate ls", arguments="calls:Arguments", run="reports:gates"),
        Operation("resolve", "Run a gated step again, or overrule a critic or a check.", writes=True, needs_person=True,
                  offered=CLI | HTTP, subcommand="gate resolve", arguments="decide:Resolve", run="decide:resolve"),
        Operation("answer", "Answer a builder's question.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="decide:AnswerQuestion", run="decide:answer"),
        Operation("rework", "Send a bead back for a new round, with a note.", writes=True, needs_person=True,
                  offered=CLI | HTTP, arguments="decide:Rework", run="decide:rework"),
        Operation("rearm", "Reset a bead's spent rounds and budget.", writes=True, needs_person=True,
                  offered=CLI | HTTP, subcommand="bead rearm", arguments="calls:OneBead", run="decide:rearm"),
        Operation("pause", "Stop a bead and keep its worktree.", writes=True,
                  offered=CLI | HTTP, arguments="calls:OneBead", run="decide:pause"),
        Operation("resume", "Let a paused bead go on.", writes=True,
                  offered=CLI | HTTP, arguments="calls:OneBead", run="decide:resume"),
        Operation("park", "Put a stuck bead aside, with its work saved.", writes=True),
        Operation("unpark", "Approve a parked bead again.", writes=True, needs_person=True),
    ],
    "Look after": [
        Operation("service", "Keep the station up through logouts and reboots.", writes=True, needs_person=True),
        Operation("substation", "Add and list the station's repositories.", writes=True),
        Operation("worker", "Offer this machine to a station.", writes=True),
        Operation("compute", "Run an allowed command here or on a worker.", writes=True),
        Operation("eval", "Score the checks and critics on labelled changes.", writes=True, needs_person=True),
        Operation("gc", "Free the folders of sessions that have ended.", writes=True),
        Operation("restore", "Put back a damaged ledger or store from its backup.", writes=True, needs_person=True),
    ],
    "With an agent": [
        Operation("assets", "Install and list the skills, role and hook for agents.", writes=True),
        Operation("prime", "Tell an agent what this station is and can do.", writes=False),
        Operation("mcp", "Serve the agent in your editor, over MCP.", writes=True),
        Operation("seat", "Start an interactive agent in an operator's role.", writes=True, needs_person=True),
        Operation("succession", "Write a seat's handoff, or archive it.", writes=True, needs_person=True),
    ],
    "Inspect the live graph": [
        Operation("requery", "Read every store again.", writes=False,
                  offered=EXPLORATION, arguments="live_graph:AnyArguments", run="live_graph:requery"),
        Operation("snapshot", "Count the beads, and list the ready ones.", writes=False,
                  offered=EXPLORATION, arguments="live_graph:AnyArguments", run="live_graph:snapshot"),
        Operation("ready", "List the ready beads.", writes=False,
                  offered=EXPLORATION, arguments="live_graph:AnyArguments", run="live_graph:ready"),
        Operation("events", "List the latest changes to the graph.", writes=False,
                  offered=EXPLORATION, arguments="live_graph:EventLimit", run="live_graph:events"),
        Operation("stats", "Count the reads of the stores, and time the last.", writes=False,
                  offered=EXPLORATION, arguments="live_graph:AnyArguments", run="live_graph:stats"),
    ],
}  # fmt: skip
OPERATIONS = {operation.name: operation for operations in BY_TASK.values() for operation in operations}


def offered_on(surface: Surface) -> list[Operation]:
    return [operation for operation in OPERATIONS.values() if surface in operation.offered]


def reserved_verbs() -> list[str]:
    """Return the verbs that no pack may have. The later ones give way, for a pack may have had the name first."""
    return [name for name in verb_names() if name not in LATER_VERBS]


def verb_names() -> list[str]:
    """Return the names of the built-in verbs, which no pack may take."""
    return [operation.name for operation in offered_on(CLI) if not operation.subcommand]


def is_inside_a_job() -> bool:
    """Return whether this process was started by one of a station's jobs, such as an agent or a plan."""
    return "GRID_SESSION_ID" in os.environ


def _resolve(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(import_module(f"gridstation.ops.{module}"), attribute)
