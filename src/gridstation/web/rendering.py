"""Renders the templates. All that reaches a page goes through here, so that text from beads and agents stays text."""

import json
import time
from datetime import date
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from gridstation.base import text
from gridstation.base.installed_code import read_package_file
from gridstation.engine.remedies import remedies_of
from gridstation.ops.cost import spent
from gridstation.steps.orders import PLAN_TERM
from gridstation.steps.receipt import receipt_sections
from gridstation.web import graph_layout
from gridstation.web.circuit_diagram import circuit_diagram

_WORDS = {
    "advance": "done",
    "rewind": "sent back",
    "gate": "gated",
    "review": "in review",
    "admitted": "started",
    "waiting": "in review",
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values, here=template, clock=time.time())


def _visible(value: object) -> object:
    """Spell out characters that could hide or reorder the text that a person approves. Escaping only stops markup."""
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _link(page: str, /, **query: object) -> str:
    encoded = urlencode({key: value for key, value in query.items() if value}, errors="replace")
    return f"{page}?{encoded}" if encoded else page


def _when(moment: float) -> str:
    """Format a moment as a date and time, or as the time alone if it is today."""
    try:
        is_today = date.fromtimestamp(moment) == date.today()
        return time.strftime("%H:%M" if is_today else "%b %d, %H:%M", time.localtime(moment))
    except (OverflowError, ValueError):
        return "a distant date"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(lambda name: read_package_file(Path(__file__).with_name("templates") / name).decode()),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "counted": text.counted,
    "dollars": text.dollars,
    "duration": text.duration,
    "listed": text.listed,
    "one_line": text.one_line,
    "number": "{:,}".format,
    "plain_json": lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
    "when": _when,
    "word": lambda name: _WORDS.get(name, name.replace("_", " ")),
}
_TEMPLATES.globals |= {
    "remedies_of": remedies_of,
    "cost": text.cost,
    "spent": spent,
    "link": _link,
    "circuit_diagram": circuit_diagram,
    "receipt_sections": receipt_sections,
    "PLAN": PLAN_TERM,
    "BOX": (graph_layout.BOX_WIDTH, graph_layout.BOX_HEIGHT),
}
