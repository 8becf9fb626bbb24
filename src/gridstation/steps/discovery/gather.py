"""Looks up what can be known about a bead without a model. A source that fails says so, and stops nothing."""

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
from gridstation.steps.discovery.prior_work import PriorWork, prior_work_of
from gridstation.steps.facts import as_stored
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
    edited_by = "an agent or a person"
    writes = (GATHERED,)

    def run(self, workspace: StepWorkspace) -> Outcome:
        if moved := catch_up(workspace):
            return moved
        gathered = self.gather(workspace)
        return Advance(_summary(gathered), as_stored(gathered))

    def gather(self, workspace: StepWorkspace) -> Gathered:
        """Ask every source. It writes nothing."""
        session, order = workspace.session, workspace.session.order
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
        anchors = [path for file in files for path in file.paths or [file.cited]]
        anchors += [symbol.name for symbol in symbols]
        cited = [mention.text for mention in scan(order, partial(decision_citations, substations=self.services.stores))]
        decisions = ask("decisions", partial(_relevant_decisions, order, cited, anchors, prior_work))
        skills = ask("skills", partial(_skills, workspace.checkout))
        earlier = ask("prior art", partial(_prior_art, order, prior_work.sources()))
        return Gathered(coverage, rubrics, files, symbols, decisions, skills, earlier)


def _relevant_decisions(
    order: Order, cited: Sequence[str], anchors: Sequence[str], prior_work: PriorWork
) -> tuple[list[Reference], Coverage]:
    """Return the decisions that the bead cites, then the accepted ones.

    Of those, any that name one of the bead's anchors come first. The rest are ranked by its words if not all fit.
    """
    reasons = {decision: "The bead cites it." for name in cited[:_MOST_CITATIONS] for decision in prior_work.find(name)}
    accepted = [decision for decision in prior_work.own.decisions if decision.binds]
    ranked = _ranked_by_words(order, accepted) if len(accepted) > MOST_DECISIONS else accepted
    for decision in ranked:
        if named := [anchor for anchor in anchors if anchor in decision.text]:
            reasons.setdefault(decision, f"It names {listed(named)}.")
    chosen = list(dict.fromkeys([*reasons, *ranked]))
    references = [
        Reference(
            printable(decision.id),
            one_line(decision.title),
            one_line(decision.status),
            decision.path,
            reasons.get(decision, ""),
        )
        for decision in chosen[:MOST_DECISIONS]
    ]
    if unreadable := prior_work.own.unreadable:
        why = listed([f"{what} cannot be read ({reason})" for what, reason in unreadable.items()], 3)
        return references, Coverage("truncated" if references else "unavailable", one_line(why, 500))
    return references, cut_at(MOST_DECISIONS, len(chosen))


def _ranked_by_words(order: Order, decisions: list[Decision]) -> list[Decision]:
    corpora = Corpora()
    documents = (
        Document(str(n), "", "", {"title": decision.title, "text": decision.text})
        for n, decision in enumerate(decisions)
    )
    with in_memory(documents) as texts:
        corpora.readable[Corpus("", "register")] = texts
        hits = lexical.ranked(corpora, terms_of(order.title, _body(order)), EVERYTHING, len(decisions))
    return list(dict.fromkeys([*(decisions[int(hit.id)] for hit in hits), *decisions]))


def _skills(root: Path) -> tuple[list[Reference], Coverage]:
    skills = skill_references(root)
    return skills[:MOST_SKILLS], cut_at(MOST_SKILLS, len(skills))


def _prior_art(order: Order, sources: Sequence[Source]) -> tuple[list[Reference], Coverage]:
    found = prior_art(sources, order.title, _body(order), leave_out=order.id, limit=MOST_PRIOR_ART)
    references = [
        Reference(one_line(hit.id), one_line(hit.title), one_line(hit.status), hit.path, one_line(hit.snippet, 300))
        for hit in found.hits
    ]
    if failed := [store for store in found.stores if store.outcome == "failed"]:
        why = listed([f"{store.substation} did not answer ({store.detail.rstrip('.')})" for store in failed], 3)
        return references, Coverage("unavailable" if len(failed) == len(sources) else "truncated", one_line(why, 500))
    if found.more:
        return references, Coverage("truncated", f"The closest {MOST_PRIOR_ART} are listed")
    return references, Coverage("complete")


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
    lacking = [source for source, coverage in gathered.coverage.items() if coverage.state == "unavailable"]
    return f"Found {counts}." + (f" Unavailable: {listed(lacking)}." if lacking else "")
