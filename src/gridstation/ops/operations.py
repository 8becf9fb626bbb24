"""The built-in pack's verbs. Each one's module is imported only when it is used."""

from importlib import import_module

import click

# By task: the verb, its module under cli/, and its line in `grid --help`.
VERBS = {
    "Get started": {
        "demo": ("demo", "Watch the main job on a scratch repository."),
        "init": ("setup", "Write a grid.toml for this repository."),
        "check": ("check", "Prove setup and the plan on a clean checkout."),
        "run": ("run", "File, approve and build one change."),
    },
    "Plan": {
        "bead": ("bead", "File, edit, list, import and follow beads."),
        "show": ("show", "Print one bead, session or gate."),
        "search": ("search", "Search every store and decision record."),
        "index": ("search", "Embed the beads, for search by meaning."),
        "filing": ("filing", "Check that a bead is fit to approve."),
        "approve": ("filing", "Let the station build these beads."),
        "circuit": ("circuit", "Draw the steps that a bead goes through."),
        "brief": ("brief", "Print what an agent was or would be told."),
    },
    "Operate": {
        "up": ("station", "Start the station."),
        "down": ("station", "Stop the station."),
        "reload": ("station", "Have the station reread grid.toml, prompts and rubrics."),
        "status": ("status", "What runs, what waits for you, and why."),
        "doctor": ("setup", "Check git, agents, stores, sandbox and delivery."),
        "dashboard": ("dashboard", "Open the running station in a browser."),
        "mount": ("mount", "Why a bead will not start."),
        "watch": ("watch", "Print changes to beads and sessions as they happen."),
        "attach": ("attach", "Look inside the running station."),
        "logs": ("logs", "What a bead's agents and plans printed."),
        "cost": ("upkeep", "Spend by bead, day, tier and model."),
        "gc": ("upkeep", "Free the folders of sessions that have ended."),
        "restore": ("restore", "Put back a damaged ledger or store from its backup."),
    },
    "Decide": {
        "gate": ("decide", "List and answer what is stopped for a person."),
        "answer": ("decide", "Answer a builder's question."),
        "rework": ("decide", "Send a bead back for a new round, with a note."),
        "pause": ("decide", "Stop a bead and keep its worktree."),
        "resume": ("decide", "Let a paused bead go on."),
        "park": ("park", "Put a stuck bead aside, with its work saved."),
        "unpark": ("park", "Approve a parked bead again."),
    },
    "Grow": {
        "substation": ("substation", "Add and list the station's repositories."),
        "worker": ("worker", "Offer this machine to a station."),
        "compute": ("compute", "Run an allowed command here or on a worker."),
    },
    "With an agent": {
        "assets": ("assets", "Install and list the skills, role and hook for agents."),
        "prime": ("prime", "Tell an agent what this station is and can do."),
        "seat": ("seat", "Start an interactive agent in an operator's role."),
        "succession": ("seat", "Write a seat's handoff, or archive it."),
    },
}


class LazyCommand(click.Command):
    """Stands for a verb by its name and its line of help."""

    def __init__(self, name: str, module: str, line: str) -> None:
        super().__init__(name, short_help=line)
        self._module = f"gridstation.cli.{module}"

    def load(self) -> click.Command:
        command: click.Command = getattr(import_module(self._module), str(self.name))
        command.short_help = self.short_help
        return command


def verb_names() -> list[str]:
    """Return the names of the built-in verbs, which no pack may take."""
    return list(COMMANDS)


COMMANDS = {name: LazyCommand(name, *entry) for verbs in VERBS.values() for name, entry in verbs.items()}
