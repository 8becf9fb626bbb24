"""The public names are a promise. A change to interface.txt that is no addition breaks someone's pack."""

import ast
import inspect
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from support.packs import EXAMPLES

import gridstation

NAMES = [name for name in gridstation.__all__ if name != "__version__"]


def described(name, value):
    if isinstance(value, property):
        yield f"{name}: {inspect.signature(value.fget).return_annotation!r}"
    elif not (inspect.isclass(value) or inspect.isroutine(value)):
        yield f"{name} = {value!r}"
    else:
        yield name if getattr(value, "_is_protocol", False) else f"{name}{inspect.signature(value)}"
    if inspect.isclass(value):
        for member in (member for member in vars(value) if not member.startswith("_")):
            if member not in getattr(value, "__dataclass_fields__", ()):
                yield from described(f"{name}.{member}", getattr(value, member))


def interface():
    lines = "".join(f"{line}\n" for name in NAMES for line in described(name, getattr(gridstation, name)))
    # Where a name is defined is no part of the promise, and differs between versions of Python.
    return re.sub(
        r"<class '(.*?)'>", r"\1", re.sub(r"\b(gridstation|collections|typing|pathlib|click)[\w.]*\.", "", lines)
    )


def test_the_public_names_and_signatures_are_the_promised_ones():
    assert interface() == Path(__file__).with_name("interface.txt").read_text()
    assert dir(gridstation) == sorted(gridstation.__all__) and not hasattr(gridstation, "StepWorkspace")
    assert Path(gridstation.__file__).with_name("py.typed").is_file()


def test_the_manual_has_every_public_name():
    manual = (EXAMPLES.parent / "docs/extending.md").read_text()
    members = [re.match(r"[\w.]+", line)[0].rpartition(".")[2] for line in interface().splitlines()]
    assert [name for name in members if not re.search(rf"`(@|\w+\.)?{name}\b", manual)] == []


def test_the_examples_import_only_public_names():
    imported = set()
    for node in (node for path in EXAMPLES.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.ImportFrom):
            imported |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
            assert ast.unparse(node.value) == "self"
    ours = {name.removeprefix("gridstation.") for name in imported if name.startswith("gridstation")}
    assert ours and ours <= set(NAMES)


def test_importing_the_package_loads_nothing_and_its_names_load_no_engine():
    script = "import sys, gridstation; print(*sys.modules); from gridstation import *; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    bare, whole = (set(line.split()) for line in done.stdout.splitlines())
    assert [name for name in bare if name.startswith(("gridstation.", "click"))] == []
    heavy = {"gridstation.engine", "gridstation.steps", "msgspec", "importlib.metadata"}
    assert all(map(find_spec, heavy)) and not whole & heavy
