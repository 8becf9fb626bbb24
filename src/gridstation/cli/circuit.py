"""grid circuit show"""

from collections.abc import Iterator
from itertools import groupby

import click

from gridstation.base.text import counted
from gridstation.cli.options import current_grid, option_value, report_options
from gridstation.cli.output import Cell, bold, dim, heading, indented, report, say, table, warn
from gridstation.ops.circuits import CircuitList, CircuitView, describe, unread_overrides
from gridstation.steps.circuits import AUTO


@click.group()
def circuit() -> None:
    """See how beads get done."""


@circuit.command()
@click.argument("name", required=False)
@report_options
def show(name: str | None) -> None:
    """Draw a circuit with its tiers and its number of agent calls. With no NAME, list them."""
    grid = current_grid(start_one=True)
    shown = describe(grid, name)
    report(shown, _draw if name else _list)
    if name == AUTO and not option_value("json"):
        _sizing(shown)
    for unread in unread_overrides(grid).values():
        warn(str(unread))


def _list(shown: CircuitList) -> None:
    table([bold(view.name), _calls(view)] for view in shown.circuits)
    say()
    for substation, name in shown.configured.items():
        say(f"{substation} uses {name or 'what its resolver chooses for each bead'}.")
    _sizing(shown)
    say()
    _overrides(shown)
    say(dim("Draw one with: grid circuit show NAME"))


def _draw(shown: CircuitList) -> None:
    for number, view in enumerate(shown.circuits):
        if number:
            say()
        say(bold(view.name), f"  {_calls(view)}\n")
        table(_rows(view), indent=2)
        say()
        for rewind in view.rewindings:
            if rewind.limit and rewind.new_round:
                indented(
                    f"A {rewind.name} goes back to {rewind.to}, at most {counted(rewind.limit, 'time')}.", faint=True
                )
    _overrides(shown)


def _sizing(shown: CircuitList) -> None:
    heading("auto chooses the circuit by the bead")
    table(([bead, bold(name)] for bead, name in shown.circuit_by_bead.items()), indent=2)
    heading("and the critics by the diff")
    table(([diff, bold(lanes)] for diff, lanes in shown.critics_by_diff.items()), indent=2)


def _rows(view: CircuitView) -> Iterator[list[Cell]]:
    """Yield a row for each step. Steps that wait for the same steps run side by side, and are bracketed."""
    earlier: list[str] = []
    for after, group in groupby(view.steps, key=lambda step: step.depends_on):
        steps = list(group)
        marks = ["┌", *"├" * (len(steps) - 2), "└"] if len(steps) > 1 else ["•"]
        for mark, step in zip(marks, steps, strict=True):
            agent = f"{step.tier}: {step.environment} {step.model}" if step.tier else ""
            waits = f" (after {', '.join(after) or 'nothing'})" if set(after) != set(earlier) else ""
            name = f"{mark} {step.path}"
            yield [bold(name) if step.tier else name, agent, dim(step.does + waits)]
        earlier = [step.path for step in steps]


def _calls(view: CircuitView) -> str:
    tiers = ", ".join(f"{count} {tier}" for tier, count in view.calls_by_tier.items())
    most = "at most " if view.calls > 1 else ""
    return most + counted(view.calls, "agent call") + (f" when all goes well: {tiers}" if tiers else "")


def _overrides(shown: CircuitList) -> None:
    if shown.overrides:
        say(f"This home overrides {', '.join(shown.overrides)}.")
