"""What filing needs to know besides a bead's own text, and where it learns that."""

import os
import re
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from gridstation.base.errors import GridError
from gridstation.base.text import one_line, program_output
from gridstation.beads.graph import Graph
from gridstation.beads.model import Bead
from gridstation.engine.circuit import StepGraph
from gridstation.engine.session import Order
from gridstation.engine.station import unanswered
from gridstation.packs.grid import Grid
from gridstation.runtime.programs import find_program, run_program
from gridstation.search.decisions import Decision, read_register
from gridstation.steps.circuits import is_usually_run
from gridstation.steps.orders import plan_shell, script_bytes

PARSE_SECONDS = 10
T = TypeVar("T")


class Evidence:
    """The facts that filing checks can ask for. A question that cannot be answered raises a GridError.

    Answers are cached, so that a whole backlog is quick.
    """

    def __init__(self, grid: Grid, graphs: Mapping[str, Graph] | None = None) -> None:
        """`graphs` holds the beads that have been read already, by substation."""
        self._grid = grid
        self._graphs = graphs or {}
        self._path = os.environ.get("PATH", os.defpath)
        self._answers: dict[Hashable, Any] = {}
        self.roster = {name: substation.prefix for name, substation in grid.station.substations.items()}
        """The prefix of each substation's ids, by its name."""
        self.shell = plan_shell()
        self.built_in_checks = grid.packs[0].filing_checks
        """Only these are given this evidence. A pack's check gets the bead's text alone."""

    @cached_property
    def checks(self) -> dict[str, Callable[..., Any]]:
        return dict(self._grid.filing_checks)

    def syntax_error(self, shell: str, plan: str) -> str | None:
        return self._cached(_syntax_error, shell, plan, self._path)

    def has_bead(self, bead_id: str) -> bool:
        store_error = None
        for name in self.roster:
            try:
                if self._bead(name, bead_id):
                    return True
            except GridError as error:
                store_error = error
        if store_error:
            raise store_error
        return False

    def decision(self, substation: str, citation: str) -> Decision | None:
        return self._cached(self._find_decision, substation, citation)

    def _find_decision(self, substation: str, citation: str) -> Decision | None:
        root = self._grid.projects[substation].repository.root
        register = self._cached(read_register, substation, root)
        if found := register.find(citation):
            return found[0]
        slug = citation.partition("#")[2]
        bead = self._bead(substation, slug) if slug else None
        found = read_register(substation, root, [bead]).find(citation) if bead else []
        if found:
            return found[0]
        if not root.is_dir():
            raise GridError(f"The folder of {substation}, {root}, is not there.", "Check that with: grid doctor")
        if register.unreadable:
            path, why = next(iter(register.unreadable.items()))
            raise GridError(f"{path} could not be read: {why}.", "Mend that file.")
        return None

    def agent_calls(self, substation: str, order: Order, circuit: StepGraph) -> int:
        """Return how many calls to expect when all goes well. That follows from the terms, never from the text."""
        key = (substation, circuit, repr(order.terms))
        if key not in self._answers:
            steps = filter(is_usually_run, circuit.steps.values())
            demands = (self._grid.station.demand(substation, order, step) for step in steps)
            self._answers[key] = sum(bool(demand and demand.model) for demand in demands)
        return int(self._answers[key])

    def _bead(self, substation: str, bead_id: str) -> Bead | None:
        if substation in self._graphs and (bead := self._graphs[substation].get(bead_id)):
            return bead
        try:
            return self._cached(self._grid.station.substations[substation].store.graph).get(bead_id)
        except GridError as error:
            raise unanswered(substation, error) from error

    def _cached(self, ask: Callable[..., T], *question: Hashable) -> T:
        """Return `ask(*question)`, calling it only the first time. A GridError is cached and raised again too."""
        key = (ask, *question)
        if key not in self._answers:
            try:
                self._answers[key] = ask(*question)
            except GridError as error:
                self._answers[key] = error
        answer: T | GridError = self._answers[key]
        if isinstance(answer, GridError):
            raise answer
        return answer


# Beyond one `Evidence`, so that each redrawing of a page does not start two shells for each plan.
@lru_cache(maxsize=200)
def _syntax_error(shell: str, plan: str, path: str) -> str | None:
    """Return the shell's first complaint about the plan, or None if it parses. The plan is not run."""
    if not find_program(shell):
        raise GridError(f"{shell} is not installed.", f"Install {shell} to have this checked.")
    env = {"PATH": path, "LC_ALL": "C"}
    done = run_program([shell, "-n"], stdin=script_bytes(plan), env=env, timeout=PARSE_SECONDS)
    if done.code == 0:
        return None
    if not 0 < done.code < 126:
        raise GridError(f"{shell} broke off with {done.complaint}.", "Put a plan that long in a script.")
    first = program_output(done.stderr).partition("\n")[0]
    return one_line(re.sub(r"^\S+: (?:line )?(\d+): (?:Syntax error: )?", r"line \1: ", first)) or f"exit {done.code}"
