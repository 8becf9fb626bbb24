"""The gather: what can be looked up about a bead without a model. A source that fails says so, and stops nothing."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from gridstation.base.errors import GridError, stop_if_disk_is_full
from gridstation.base.text import counted, listed, one_line, printable
from gridstation.beads.fulltext import Document, in_memory
from gridstation.engine.outcomes import Advance, Outcome
from gridstation.engine.session import Order
from gridstation.search import lexical
from gridstation.search.corpora import Corpora, Corpus, Source
from gridstation.search.decisions import Decision
from gridstation.search.finding import EVERYTHING, prior_art
from gridstation.search.terms import terms_of
from gridstation.steps.circuits import lanes_of
from gridstation.steps.code_step import CodeStep
from gridstation.steps.commit_tree import CommitTree
from gridstation.steps.discovery.anchors import cut_at, files_of, symbols_of
from gridstation.steps.discovery.model import GATHERED, Coverage, Gathered, Reference
from gridstation.steps.discovery.prior_work import Decisions, prior_work_of
from gridstation.steps.facts import plain
from gridstation.steps.moving import catch_up
from gridstation.steps.prose import scan
from gridstation.steps.scanners import decision_citations
from gridstation.steps.skills import skill_references
from gridstation.steps.step_workspace import StepWorkspace

T = TypeVar("T")
MOST_DECISIONS = 12
MOST_SKILLS = 30
MOST_PRIOR_ART = 8
_MOST_CITATIONS = 100


class Gather(CodeStep):
    """Looks up files, symbols, decisions, skills and prior art."""

    access = "read"
    follows = "an agent or a person"
    writes = (GATHERED,)

    def run(self, workspace: StepWorkspace) -> Outcome:
        if moved := catch_up(workspace):
            return moved
        gathered = self.gather(workspace)
        return Advance(_summary(gathered), plain(gathered))

    def gather(self, workspace: StepWorkspace) -> Gathered:
        """Ask every source. It writes nothing."""
        session, order = workspace.session, workspace.session.order
        root = workspace.checkout
        prior_work = prior_work_of(workspace)
        git = workspace.worktree.git if workspace.worktree.exists else workspace.repository.git
        coverage: dict[str, Coverage] = {}

        def ask(source: str, question: Callable[[], tuple[list[T], Coverage]]) -> list[T]:
            try:
                found, coverage[source] = question()
            except (GridError, OSError) as error:
                stop_if_disk_is_full(error)
                found, coverage[source] = [], Coverage("unavailable", one_line(str(error)))
            return found

        lanes = [*lanes_of(session.circuit, "agent.spec-critic"), *lanes_of(session.circuit, "agent.critic")]
        rubrics = ask("rubrics", lambda: (list(filter(self.services.briefs.rubric, lanes)), Coverage("complete")))
        files = ask("files", partial(files_of, order, CommitTree(workspace.repository, workspace.change.base)))
        symbols = ask("symbols", partial(symbols_of, order, git))
        anchors = [*(path for one in files for path in one.paths or [one.cited]), *(one.name for one in symbols)]
        cited = [one.text for one in scan(order, partial(decision_citations, substations=prior_work.stores))]
        decisions = ask(
            "decisions", lambda: _bearing(order, cited, anchors, prior_work.decisions(session.substation, root))
        )
        skills = ask("skills", partial(_skills, root))
        earlier = ask("prior art", partial(_prior_art, order, prior_work.sources(session.substation, root)))
        return Gathered(coverage, rubrics, files, symbols, decisions, skills, earlier)


def _bearing(
    order: Order, cited: Sequence[str], anchors: Sequence[str], decisions: Decisions
) -> tuple[list[Reference], Coverage]:
    """Those that the bead cites, then the accepted ones: first any that name one of its anchors, then by its words."""
    reasons = {one: "The bead cites it." for name in cited[:_MOST_CITATIONS] for one in decisions.find(name)}
    accepted = [one for one in decisions.own.decisions if one.binds]
    ranked = _by_words(order, accepted) if len(accepted) > MOST_DECISIONS else accepted
    for decision in ranked:
        if named := [anchor for anchor in anchors if anchor in decision.text]:
            reasons.setdefault(decision, f"It names {listed(named)}.")
    chosen = list(dict.fromkeys([*reasons, *ranked]))
    references = [
        Reference(printable(one.id), one_line(one.title), one_line(one.status), one.path, reasons.get(one, ""))
        for one in chosen[:MOST_DECISIONS]
    ]
    if unreadable := decisions.own.unreadable:
        why = listed([f"{what} cannot be read ({reason})" for what, reason in unreadable.items()], 3)
        return references, Coverage("truncated" if references else "unavailable", one_line(why, 500))
    return references, cut_at(MOST_DECISIONS, len(chosen))


def _by_words(order: Order, decisions: list[Decision]) -> list[Decision]:
    library = Corpora()
    documents = (Document(str(n), "", "", {"title": one.title, "text": one.text}) for n, one in enumerate(decisions))
    with in_memory(documents) as texts:
        library.readable[Corpus("", "register")] = texts
        places = lexical.ranked(library, terms_of(order.title, _body(order)), EVERYTHING, len(decisions))
    return list(dict.fromkeys([*(decisions[int(place.id)] for place in places), *decisions]))


def _skills(root: Path) -> tuple[list[Reference], Coverage]:
    skills = skill_references(root)
    return skills[:MOST_SKILLS], cut_at(MOST_SKILLS, len(skills))


def _prior_art(order: Order, sources: Sequence[Source]) -> tuple[list[Reference], Coverage]:
    found = prior_art(sources, order.title, _body(order), leave_out=order.id, limit=MOST_PRIOR_ART)
    references = [
        Reference(one_line(hit.id), one_line(hit.title), one_line(hit.status), hit.path, one_line(hit.snippet, 300))
        for hit in found.hits
    ]
    if failed := [one for one in found.stores if one.outcome == "failed"]:
        why = listed([f"{one.substation} did not answer ({one.detail.rstrip('.')})" for one in failed], 3)
        return references, Coverage("unavailable" if len(failed) == len(sources) else "truncated", one_line(why, 500))
    return references, Coverage("truncated", f"The closest {MOST_PRIOR_ART} are listed") if found.more else Coverage(
        "complete"
    )


def _body(order: Order) -> str:
    return "\n".join((order.description, order.design, order.acceptance_criteria))


def _summary(gathered: Gathered) -> str:
    found = {
        "file": sum(bool(anchor.paths) for anchor in gathered.files),
        "symbol": sum(bool(anchor.files) for anchor in gathered.symbols),
        "decision": len(gathered.decisions),
        "skill": len(gathered.skills),
        "related record": len(gathered.prior_art),
    }
    counts = ", ".join(counted(count, noun) for noun, count in found.items() if count) or "nothing"
    lacking = [source for source, one in gathered.coverage.items() if one.state == "unavailable"]
    return f"Found {counts}." + (f" Unavailable: {listed(lacking)}." if lacking else "")
