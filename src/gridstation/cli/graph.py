"""grid bead graph"""

import re
import time

import click

from gridstation.base.text import one_line
from gridstation.beads.model import BLOCKS, PARENT_CHILD
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import Styled, bold, dim, report, say
from gridstation.ops.filing.dependency_graph import PROVIDED_BY, DependencyGraph, dependencies, tree

_COLOURS = {"ready": "green", "shipped": "green", "in_progress": "cyan", "blocked": "yellow", "unshipped": "yellow"}
_EDGE_WORDS = {BLOCKS: "", PARENT_CHILD: "child", PROVIDED_BY: "provides it"}


@click.command()
@click.argument("bead_id", metavar="[ID]", required=False)
@click.option("--all", "everything", is_flag=True, help="Closed beads too.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@report_options
def graph(bead_id: str | None, everything: bool, mermaid: bool) -> None:
    """Draw what each bead, or just ID, waits for: its blockers and its children."""
    found = dependencies(current_grid().station, bead_id, time.time(), closed_too=everything)
    report(found, _render_mermaid if mermaid else _render_tree)


def _render_tree(found: DependencyGraph) -> None:
    for stem, node, via, remark in tree(found):
        notes = ", ".join(filter(None, [_EDGE_WORDS.get(via, via), remark]))
        state = Styled(f"  {node.state.replace('_', ' ')}", _COLOURS.get(node.state))
        title = f"  {one_line(node.title, 80)}".rstrip()
        say(dim(stem), bold(node.id), state, title, dim(f"  ({notes})" if notes else ""))
    if not found.nodes:
        say("No beads. File one with: grid bead create TITLE")


def _render_mermaid(found: DependencyGraph) -> None:
    """Print the graph as a Mermaid flowchart. An arrow runs from the bead that must come first."""
    names = {node.id: f"n{number}" for number, node in enumerate(found.nodes)}
    lines = ["flowchart LR"]
    for node in found.nodes:
        label = "<br>".join(map(_escaped, filter(None, [f"{node.id} ({node.state})", one_line(node.title, 60)])))
        lines.append(f'  {names[node.id]}["{label}"]')
    for edge in found.edges:
        word = _EDGE_WORDS.get(edge.type, edge.type)
        later, first = (names[end] for end in edge.need)
        lines.append(f"  {first} -.->|{word}| {later}" if word else f"  {first} --> {later}")
    say("\n".join(lines))


def _escaped(text: str) -> str:
    """Turn all but plain characters into entities, as Mermaid reads HTML, Markdown and directives in a label."""
    return re.sub(r"[^\w .,()/'?!…-]", lambda found: f"#{ord(found[0])};", text)
