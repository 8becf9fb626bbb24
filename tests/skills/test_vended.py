"""The vended skills and role say only what is true of the command tree."""

import re
import shlex
import subprocess

import click
import pytest
from support.seats import hook_context
from support.site import GRID

from gridstation.base.files import front_matter_value, split_front_matter
from gridstation.built_in import BUILT_IN
from gridstation.cli import grid
from gridstation.packs.parts import assets_of
from gridstation.skills.built_in import SKILLS
from gridstation.skills.install import show_asset

ASSETS = assets_of([BUILT_IN], "grid")
TEXTS = {name: "".join(show_asset(ASSETS, name).files.values()) for name in (*SKILLS, "governor")}


def commands_in(text):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", " ")
    found = re.findall(r"^ *grid (.*?)(?: <<.*)?$", blocks, re.M) + re.findall(r"`grid ([^`]+)`", text)
    return [shlex.split(command) for command in found]


def parse(words):
    """Raises what `grid` would for an unknown verb or option, a wrong value, or a missing or extra argument."""
    command, context = grid, click.Context(grid)
    while isinstance(command, click.Group):
        _, command, words = command.resolve_command(context, words)
    command.make_context(command.name, words, parent=context)


@pytest.mark.parametrize("name", TEXTS)
def test_every_command_that_is_named_parses(name):
    commands = commands_in(TEXTS[name])
    assert len(commands) >= 2
    for words in commands:
        parse(words)


def test_every_command_that_prime_names_parses(site):
    commands = commands_in(hook_context(site, GRID_SEAT_HANDOFF="Go on."))
    assert len(commands) >= 5
    for words in commands:
        if words != ["VERB"]:
            parse(words)


@pytest.mark.parametrize("wrong", ["`grid gates`", "`grid gate ls --open`", "```sh\ngrid rework ID\n```"])
def test_a_wrong_command_would_be_noticed(wrong):
    [words] = commands_in(wrong)
    with pytest.raises(click.UsageError):
        parse(words)


@pytest.mark.parametrize("name", TEXTS)
def test_the_front_matter_is_that_of_the_agent_skills_format(name):
    front_matter = split_front_matter(TEXTS[name])[0]
    description = front_matter_value(front_matter, "description")
    assert front_matter == f"name: {name}\ndescription: {description}\n"
    # Either would end a plain YAML value.
    assert 0 < len(description) <= 1024 and ": " not in description and " #" not in description


def test_the_bead_that_discover_files_is_staged_and_passes_filing(site):
    [create] = [words for words in commands_in(TEXTS["discover"]) if words[:2] == ["bead", "create"]]
    bead = site.json(*create)["id"]
    assert site.json("filing", bead)["passed"] and site.state(bead) == "unapproved"
    assert site.json("bead", "list")[0]["metadata"]["grid.circuit"] == "full"


def test_the_example_handoff_is_accepted_as_it_is_written(site):
    [script] = re.findall(r"```sh\n(.*?)```", TEXTS["handoff"], re.S)
    env = site.env | {"GRID_SEAT": "governor", "GRID": GRID}
    subprocess.run(["sh", "-c", 'grid() { "$GRID" "$@"; }\n' + script], cwd=site.repo, env=env, check=True)
    assert "hangs on a lock" in hook_context(site)
