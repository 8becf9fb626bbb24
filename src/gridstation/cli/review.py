"""grid review"""

import shlex
import sys

import click

from gridstation.base.errors import GridError
from gridstation.base.text import counted, listed, one_line
from gridstation.cli.commands import call
from gridstation.cli.morning import merge_and_report, render_diff, render_rejected
from gridstation.cli.options import action_options, current_grid, option_value
from gridstation.cli.output import Styled, bold, dim, indented, report, say, warn
from gridstation.ops.calls import Arguments, OneBead
from gridstation.ops.decide import Rework
from gridstation.ops.morning.merge import MergeChanges
from gridstation.ops.morning.reject import WithReason
from gridstation.ops.morning.review import WaitingChange
from gridstation.packs.grid import Grid

_CHOICES = {"d": "diff", "m": "merge", "b": "send back", "r": "reject", "s": "skip", "q": "quit"}


@click.command()
@click.option("--list", "only_list", is_flag=True, help="Only list them, even in a terminal.")
@action_options
def review(only_list: bool) -> None:
    """List the changes that wait, in an order in which they can merge. In a terminal, decide on each in turn."""
    grid = current_grid()
    changes: list[WaitingChange] = call("review", Arguments(), grid)
    if changes and sys.stdin.isatty() and sys.stdout.isatty() and not (only_list or option_value("json")):
        _walk_through(grid, changes)
    else:
        report(changes, _render_list)


def size_of(change: WaitingChange) -> str:
    """Return what follows a change's title: its size, and its place in its stack."""
    added, removed = sum(file.added or 0 for file in change.files), sum(file.removed or 0 for file in change.files)
    after = f", after {change.after[-1]}" if change.after else ""
    merging = ", being merged" if change.merging else ""
    return f"  {counted(len(change.files), 'file')}, +{added} -{removed}{after}{merging}"


def render_change(change: WaitingChange) -> None:
    say(bold(change.id), f"  {one_line(change.title, 80)}", dim(size_of(change)))
    for remark in change.attention:
        say("  ", Styled(f"! {remark}", "yellow"))


def _render_list(changes: list[WaitingChange]) -> None:
    for change in changes:
        render_change(change)
    say(dim("Read one with: grid diff ID\nLand them with: grid merge --all") if changes else "No change waits for you.")


def _walk_through(grid: Grid, changes: list[WaitingChange]) -> None:
    """Ask about each change, then merge the chosen ones together, so that nobody waits for a plan between questions."""
    chosen: dict[str, int] = {}
    for number, change in enumerate(changes, 1):
        say(dim(f"\n{number} of {len(changes)}"))
        render_change(change)
        indented(change.summary)
        try:
            choice = _decide(grid, change, can_merge=not change.obstacle and chosen.keys() >= set(change.after))
        except click.Abort:
            if chosen:
                say(f"\nNothing was merged. Land what you chose with: grid merge {shlex.join(chosen)}")
            raise
        if choice == "m":
            chosen[change.id] = change.round
            indented("It is merged after the last question, or when you quit.", faint=True)
        elif choice == "q":
            break
    if chosen:
        say()
        merges = merge_and_report(grid, MergeChanges(tuple(chosen), rounds=chosen, wait=True))
        raise click.exceptions.Exit(1 if merges.failed else 0)


def _decide(grid: Grid, change: WaitingChange, *, can_merge: bool) -> str:
    """Ask until the person has decided. Carry out all but a merge, and return the choice."""
    choices = {key: word for key, word in _CHOICES.items() if can_merge or key != "m"}
    if not (can_merge or change.obstacle):
        indented(f"It cannot be merged without {listed(change.after)}.", faint=True)
    question = "  " + ", ".join(f"[{key}] {word}" for key, word in choices.items())
    while True:
        choice: str = click.prompt(question, type=click.Choice(list(choices), case_sensitive=False), show_choices=False)
        try:
            if choice == "d":
                render_diff(call("diff", OneBead(change.id), grid))
                continue
            if choice == "b":
                call("rework", Rework(change.id, _words("  What should the builder do differently?")), grid)
                say(f"  {change.id} goes back to its builder.")
            elif choice == "r":
                render_rejected(call("reject", WithReason(change.id, _words("  Why?")), grid))
            return choice
        except GridError as error:
            warn(str(error))


def _words(question: str) -> str:
    while not (answer := str(click.prompt(question, prompt_suffix=" ")).strip()):
        pass
    return answer
