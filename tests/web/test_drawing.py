from itertools import combinations
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from gridstation.engine.circuit import StepGraph, StepNode
from gridstation.git.comparing import FileChange
from gridstation.web import bead_page, patch
from gridstation.web.circuit_diagram import circuit_diagram
from gridstation.web.graph_layout import BOX_HEIGHT, BOX_WIDTH, lay_out

NODES = list("abcdefgh")
ARROWS = st.lists(st.tuples(st.sampled_from(NODES), st.sampled_from(NODES)), unique=True, max_size=16)


@settings(max_examples=50)
@given(ARROWS)
def test_no_line_of_any_circuit_runs_through_another_step(arrows):
    steps = [StepNode(name, "any", [start for start, end in arrows if start < end == name]) for name in NODES]
    drawn = circuit_diagram(StepGraph("any", steps))
    rows = {row.step: row for row in drawn.rows}
    assert {(line.start, line.end) for line in drawn.lines} == {(a, b) for a, b in arrows if a < b}
    for line in drawn.lines:
        start, end = rows[line.start], rows[line.end]
        column = end.x if f"V{start.y}C" in line.path else start.x
        assert not [row for row in drawn.rows if row.x == column and start.y < row.y < end.y]


@settings(max_examples=50)
@given(ARROWS, st.booleans())
def test_boxes_never_overlap_and_arrows_point_right_unless_there_is_a_cycle(arrows, acyclic):
    arrows = [(start, end) for start, end in arrows if start < end or not acyclic]
    drawn = lay_out(NODES, arrows)
    assert sorted(node for one in drawn for node in one.boxes) == NODES
    assert sorted(arrow for one in drawn for arrow in one.paths) == sorted(arrows)
    for one in drawn:
        boxes = one.boxes.values()
        assert all(0 <= x <= one.width - BOX_WIDTH and 0 <= y <= one.height - BOX_HEIGHT for x, y in boxes)
        assert all(a[0] != b[0] or abs(a[1] - b[1]) > BOX_HEIGHT for a, b in combinations(boxes, 2))
        assert not acyclic or all(one.boxes[start][0] < one.boxes[end][0] for start, end in one.paths)


def test_a_diff_keeps_each_files_lines_with_it_and_declares_its_cuts(site):
    site.commit({"a link": "text\n", "big": ""})
    (site.repo / "a link").unlink()
    (site.repo / "a link").symlink_to("big")
    site.commit({"big": "diff --git a/x b/x\n" * 600, "wide": "x" * 600, "zero": "\0"})
    files = [FileChange(name, 0, 0) for name in ("a link", "big", "wide", "zero")]
    link, big, wide, zero = patch.parse_patch("", "", site.git("diff", "HEAD~").encode(), files).files
    assert {("removed", "-text"), ("added", "+big")} <= set(link.lines)
    assert (len(big.lines), big.left_out) == (500, 101)
    assert wide.lines[2][1].endswith("x [101 more characters]")
    assert "Binary files" in zero.lines[-1][1]


def test_of_a_flood_of_output_the_end_is_shown_without_half_an_event():
    pieces = [(0, b"first\n"), (9_000_000, b'lf"}\n' + b"\xff line\n" * 1000 + b'last\n{"type": "assi')]
    runner, session = SimpleNamespace(log=lambda job: iter(pieces)), SimpleNamespace(job_id=lambda *_: "job")
    shown = bead_page.job_output(
        SimpleNamespace(station=SimpleNamespace(runner=runner), agents=None),
        session,
        SimpleNamespace(step="build", number=1, ended_at=None),
    )
    assert shown.cut and shown.text == "\ufffd line\n" * (bead_page.OUTPUT_LINES - 1) + "last\n"
