"""Which beads wait for which."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from gridstation.beads.model import Bead
from gridstation.engine import admission
from gridstation.ops.filing.dependencies import exports_of
from gridstation.web.request_view import RequestView


class WaitingBead(NamedTuple):
    bead: Bead
    approved: bool
    others: list[str]
    """What else it waits for."""


def waiters(request_view: RequestView, ids: Collection[str]) -> dict[str, list[WaitingBead]]:
    """Return, for each id, the open beads that it blocks directly or through an export that it provides."""
    if not ids:
        return {}
    snapshot = request_view.snapshot
    providers = _providers(request_view, ids)
    found = defaultdict(list)
    for name, store in request_view.stores.items():
        id_of_target = {bead_id: bead_id for bead_id in ids if bead_id in store.beads} | providers
        edges = ((bead, target) for target in id_of_target for bead in request_view.dependants.get((name, target), ()))
        for bead, target in edges:
            blockers = snapshot.readiness[name].blockers(bead)
            if target in blockers:
                approved = admission.is_approved(snapshot, request_view.station.substations[name], bead)
                others = [blocker for blocker in blockers if blocker != target]
                found[id_of_target[target]].append(WaitingBead(bead, approved, others))
    return dict(found)


def _providers(request_view: RequestView, ids: Collection[str]) -> dict[str, str]:
    """Map each export that one of these beads provides to that bead's id."""
    return {
        export: bead.id
        for name, store in request_view.stores.items()
        for bead in filter(None, map(store.get, ids))
        for export in exports_of(bead, name)
    }
