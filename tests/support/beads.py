"""Short ways to write down beads and graphs."""

from gridstation.beads.graph import StoreSnapshot
from gridstation.beads.model import to_bead

LONG_AGO, FAR_OFF = "2020-01-01T00:00:00Z", "2099-01-01T00:00:00Z"


def record(bead_id, *edges, **fields):
    """An edge is the id of a blocker, or (type, id), or (type, id, metadata)."""
    usual = {"id": bead_id, "title": bead_id, "status": "open", "priority": 2, "issue_type": "task"}
    usual |= {"created_at": LONG_AGO, "updated_at": LONG_AGO}
    usual |= {"closed_at": LONG_AGO} if fields.get("status") == "closed" else {}
    rows = [("blocks", edge) if isinstance(edge, str) else edge for edge in edges]
    rows = [
        {"issue_id": bead_id, **dict(zip(("type", "depends_on_id", "metadata"), row, strict=False))} for row in rows
    ]
    return usual | ({"dependencies": rows} if rows else {}) | fields


def under(parent):
    return "parent-child", parent


def snapshot(*records):
    return StoreSnapshot({one["id"]: to_bead(one) for one in records})
