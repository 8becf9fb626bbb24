"""Holds README.md and docs/ to the code."""

import re
import tomllib
from pathlib import Path

import click
import msgspec
import msgspec.inspect
import pytest

from gridstation.cli import grid
from gridstation.config import Config, Duration

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
PULL_REQUEST_TABLE = "substations.*.pr"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def sections(name):
    """The text under each second-level heading of a page."""
    parts = re.split(r"^## (.*)\n", (ROOT / "docs" / name).read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def rows(text):
    """The cells of each row of a table that begins with code."""
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def settings(kind, table=""):
    """Each table of grid.toml, with its fields by name. A name that the user chooses is `*`."""
    if isinstance(kind, msgspec.inspect.DictType):
        return settings(kind.value_type, f"{table}.*")
    if not isinstance(kind, msgspec.inspect.StructType):
        return {}
    found = {table: {}}
    for field in kind.fields:
        if inner := settings(field.type, f"{table}.{field.encode_name}".lstrip(".")):
            found |= inner
        else:
            found[table][field.encode_name] = field
    return {name: fields for name, fields in found.items() if fields}


SETTINGS = settings(msgspec.inspect.type_info(Config))


def documented_settings():
    """Each table in configuration.md, with the cells of each key's row."""
    return {
        re.sub(r"[A-Z]+$", "*", heading.strip("`[]")): {key: row for row in rows(text) for key in spans(row[0])}
        for heading, text in sections("configuration.md").items()
    }


def test_the_configuration_has_every_key_and_no_other():
    keys = {f"{table}.{key}" for table, fields in SETTINGS.items() if table != PULL_REQUEST_TABLE for key in fields}
    documented = {f"{table}.{key}" for table, fields in documented_settings().items() for key in fields}
    assert "agents.prices.*.input" in keys and documented == keys | {PULL_REQUEST_TABLE}


def test_the_page_on_pull_requests_has_every_key_of_pr():
    documented = {key for row in rows(sections("pull-requests.md")["Settings"]) for key in spans(row[0])}
    assert set(SETTINGS[PULL_REQUEST_TABLE]) - documented == set()


def test_each_default_that_the_configuration_spells_out_is_the_real_one():
    stated, real = {}, {}
    for table, keys in documented_settings().items():
        for key, row in keys.items():
            if len(row) == 3 and re.fullmatch(r"`[^`]+`", row[1]):
                field = SETTINGS[table][key]
                default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
                value = tomllib.loads(f"value = {row[1].strip('`')}")["value"]
                stated[table, key] = Duration(value) if isinstance(default, Duration) else value
                real[table, key] = list(default) if isinstance(default, tuple) else default
    assert len(stated) > 30 and stated == real


def commands(group=grid, words=()):
    """Each verb and group of verbs, by the words that follow `grid`."""
    found = {words: group}
    if isinstance(group, click.Group):
        context = click.Context(group)
        for name in group.list_commands(context):
            found |= commands(group.get_command(context, name), (*words, name))
    return found


def verb_of(line):
    """The words at the start of a command line, before any argument or option."""
    return tuple(re.match(r"(?:[a-z][a-z-]*(?: |$))*", line)[0].split())


def test_the_commands_have_every_verb_and_no_other():
    verbs = {words for words, command in commands().items() if not isinstance(command, click.Group)}
    documented = {verb_of(span) for row in rows((ROOT / "docs/commands.md").read_text()) for span in spans(row[0])}
    assert ("bead", "dep", "add") in verbs and documented == verbs


@every_page
def test_every_command_that_a_page_shows_has_a_real_verb_and_real_options(page):
    text, known, wrong = page.read_text(), commands(), []
    typed = [line for block in FENCED.findall(text) for line in re.findall(r"^[ $]*grid (.*)", block, re.MULTILINE)]
    quoted = [span.removeprefix("grid ") for span in spans(FENCED.sub("", text)) if span.startswith("grid ")]
    for line in (*typed, *quoted):
        words = verb_of(line)
        verb = max((verb for verb in known if words[: len(verb)] == verb), key=len)
        options = {"--help", *(flag for parameter in known[verb].params for flag in parameter.opts)}
        used = re.findall(r"(?<!\S)--[\w-]+", re.split(r" -- | #| \| ", line)[0])
        if (isinstance(known[verb], click.Group) and words != verb) or not options.issuperset(used):
            wrong.append(line)
    assert wrong == []


def links(page):
    """The file and the anchor of each relative link."""
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(README)} == set()
