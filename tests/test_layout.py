"""Rules for the source as a whole that import-linter cannot check."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import gridstation

PACKAGE = Path(gridstation.__file__).parent
TESTS = Path(__file__).parent
DOCS = TESTS.parent / "docs"


def test_no_two_classes_have_one_name_but_a_public_one_and_what_it_becomes_inside():
    modules_of = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE)
        if module.parts[0] not in ("extension", "station.py") and module.parts[:2] != ("demo", "project"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef):
                    modules_of[node.name].append(str(module))
    assert len(modules_of) > 300
    assert {name: modules for name, modules in modules_of.items() if len(modules) > 1} == {}


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {path.parent.relative_to(TESTS) for path in TESTS.glob("*/**/test_*.py")}
    assert {str(folder) for folder in folders if not (PACKAGE / folder).is_dir()} == {
        "integration",
        "released",
        "simulation",
    }


def test_every_module_and_test_that_the_manual_names_exists():
    named = {path for page in DOCS.glob("*.md") for path in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text())}
    folders = (PACKAGE, TESTS, TESTS.parent, *TESTS.parent.glob("examples/*/src"))
    missing = [path for path in named if not any((folder / path).exists() for folder in folders)]
    assert len(named) > 50 and missing == []


def test_the_architecture_names_every_package():
    table = re.findall(r"^\| (`.*?) \|", (DOCS / "architecture.md").read_text(), re.MULTILINE)
    packages = [path.parent.name for path in PACKAGE.glob("*/__init__.py")]
    assert len(packages) > 15 and [name for name in packages if f"`{name}`" not in "".join(table)] == []
