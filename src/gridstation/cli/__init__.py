"""The `grid` command. Each verb parses, calls one function and renders. `ops/operations.py` lists them."""

import gc

import click

from gridstation.base.version import __version__
from gridstation.cli.options import home_option
from gridstation.cli.verbs import Verbs

grid = click.version_option(__version__, prog_name="gridstation")(home_option(Verbs("grid")))


def main() -> None:
    # Importing makes many objects and no garbage, and collecting among them is a sixth of a short verb's time.
    gc.set_threshold(100_000)
    try:
        grid(prog_name="grid")
    finally:
        gc.freeze()  # Or the interpreter would go over them all several times as it exits.
