"""bd's ready rule. Where versions of bd differ, this is the newest rule."""

from collections.abc import Mapping

import msgspec

from gridstation.beads.graph import Graph, StoreSnapshot
from gridstation.beads.model import BLOCKS, HARD_BLOCKS, PARENT_CHILD, WAITS_FOR, Bead, Edge, epoch

EXTERNAL = "external:"
NEVER_READY_TYPES = frozenset({"merge-request", "gate", "molecule", "message", "agent", "role", "rig"})


class Prerequisites(msgspec.Struct, frozen=True):
    """The beads and exports that a bead follows: those that still hold it back, and those that no longer do."""

    open: list[str]
    done: list[str]
    is_conditional: bool = False
    """It waits to learn how another bead ends, which no change that waits for review can tell."""


class Readiness:
    """The ready rule for one graph. `projects` are the graphs that `external:<project>:<export>` edges may name."""

    def __init__(self, graph: Graph, projects: Mapping[str, Graph]) -> None:
        self._graph = graph
        self._projects = projects
        self._blocked: dict[str, bool] = {}

    def is_ready(self, bead: Bead, now: float) -> bool:
        if bead.status != "open" or not is_workable(bead):
            return False
        if not bead.defer_until and not self._has_edge_that_may_hold(bead):  # A shortcut for most of a long backlog.
            return True
        return not self.blockers(bead) and not self.deferred_by(bead, now)

    def _has_edge_that_may_hold(self, bead: Bead) -> bool:
        """Return whether any edge leads somewhere. A graph of the open beads lacks most of their targets."""
        for edge in bead.dependencies:
            target = edge.depends_on_id
            if edge.type == WAITS_FOR or self._graph.get(target) or target.startswith(EXTERNAL):
                return True
        return False

    def blockers(self, bead: Bead) -> list[str]:
        """Return the targets of the bead's own edges that hold it back, a blocked parent among them."""
        return self._direct_blockers(bead) + [parent.id for parent in self._parents(bead) if self._is_blocked(parent)]

    def prerequisites(self, bead: Bead) -> Prerequisites:
        """Return the work that the bead follows, by its own edges and those of its ancestors."""
        found = Prerequisites([], [])
        lineage = [bead]
        for member in lineage:
            lineage += [parent for parent in self._parents(member) if is_live(parent) and parent not in lineage]
            for edge in member.dependencies:
                is_held = self._holds_back(edge)
                for name in self._awaited_through(edge):
                    is_open = is_held and (name.startswith(EXTERNAL) or is_live(self._graph.get(name)))
                    (found.open if is_open else found.done).append(name)
                if is_held and edge.type not in (BLOCKS, WAITS_FOR):
                    return Prerequisites([], [], is_conditional=True)
        return Prerequisites(list(dict.fromkeys(found.open)), list(dict.fromkeys(found.done)))

    def _awaited_through(self, edge: Edge) -> list[str]:
        if edge.type == WAITS_FOR:
            itself = [edge.depends_on_id] if edge_options(edge).get("also_blocks") is True else []
            return itself + [child.id for child in self._graph.children(edge.depends_on_id)]
        return [edge.depends_on_id] if edge.type == BLOCKS else []

    def deferred_by(self, bead: Bead, now: float) -> Bead | None:
        """Return the bead itself or a direct parent, if its deferral still holds."""
        if bead.defer_until and epoch(bead.defer_until) > now:
            return bead
        for parent in self._parents(bead):
            # Go writes year 1 for a time that is not set.
            until = epoch(parent.defer_until)
            is_deferred = until > now if until > 0 else parent.status == "deferred"
            if is_deferred:
                return parent
        return None

    def _direct_blockers(self, bead: Bead) -> list[str]:
        return [edge.depends_on_id for edge in bead.dependencies if self._holds_back(edge)]

    def _holds_back(self, edge: Edge) -> bool:
        if edge.type in HARD_BLOCKS and edge.depends_on_id.startswith(EXTERNAL):
            project, _, export = edge.depends_on_id.removeprefix(EXTERNAL).partition(":")
            return project not in self._projects or not self._projects[project].provides(export)
        if edge.type in HARD_BLOCKS:
            return is_live(self._graph.get(edge.depends_on_id))
        if edge.type == WAITS_FOR:
            options = edge_options(edge)
            if options.get("also_blocks") is True and is_live(self._graph.get(edge.depends_on_id)):
                return True
            children = self._graph.children(edge.depends_on_id)
            released = options.get("gate") == "any-children" and any(child.closed for child in children)
            return not released and any(map(is_live, children))
        return False

    def _parents(self, bead: Bead) -> list[Bead]:
        parents = []
        for edge in bead.dependencies:
            if edge.type == PARENT_CHILD and (parent := self._graph.get(edge.depends_on_id)):
                parents.append(parent)
        return parents

    def _is_blocked(self, start: Bead) -> bool:
        """Return whether an edge holds back this live bead or a live ancestor, and remember it for each one met."""
        # A loop, not recursion: a chain of parents may be thousands deep, and an imported one may be a cycle.
        unknown: dict[str, Bead] = {}
        children: dict[str, list[str]] = {}
        blocked = []
        frontier = [start]
        while frontier:
            bead = frontier.pop()
            if bead.id in unknown or self._blocked.get(bead.id) is False or not is_live(bead):
                continue
            unknown[bead.id] = bead
            if self._blocked.get(bead.id) or self._direct_blockers(bead):
                blocked.append(bead.id)
                continue
            for parent in self._parents(bead):
                children.setdefault(parent.id, []).append(bead.id)
                frontier.append(parent)
        self._blocked |= dict.fromkeys(unknown, False)
        while blocked:
            bead_id = blocked.pop()
            if not self._blocked[bead_id]:
                self._blocked[bead_id] = True
                blocked += children.get(bead_id, ())
        return self._blocked.get(start.id, False)


def is_live(bead: Bead | None) -> bool:
    """Return whether the bead exists and is neither closed nor pinned, and so can hold another back."""
    return bead is not None and bead.status not in ("closed", "pinned")


def is_workable(bead: Bead) -> bool:
    """Return whether the bead is of a kind that can ever be ready."""
    return not (bead.pinned or bead.ephemeral or bead.issue_type in NEVER_READY_TYPES)


def urgency(bead: Bead) -> tuple[int, float, str]:
    """Return the key that sorts beads into the order of work: priority, then age."""
    return bead.priority, epoch(bead.created_at), bead.id


def ready_beads(snapshot: StoreSnapshot, projects: Mapping[str, Graph], now: float) -> list[Bead]:
    readiness = Readiness(snapshot, projects)
    return sorted((bead for bead in snapshot.beads.values() if readiness.is_ready(bead, now)), key=urgency)


def edge_options(edge: Edge) -> dict[str, object]:
    """Return an edge's metadata as a dict. bd writes it as a string that holds JSON."""
    try:
        options = msgspec.json.decode(edge.metadata) if isinstance(edge.metadata, str) else edge.metadata
    except msgspec.DecodeError:
        return {}
    return options if isinstance(options, dict) else {}
