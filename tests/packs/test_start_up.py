"""Most of a short verb's time is its imports."""

import pkgutil
import subprocess
import sys
from fnmatch import filter, fnmatchcase
from importlib.util import find_spec

import gridstation

SCRIPT = """
import sys
from gridstation.cli import grid

for words in sys.argv[1:]:
    grid(words.split(), standalone_mode=False)
    print("\\nLOADED", *sys.modules)
"""
STEPS = [
    *(f"gridstation.steps.{name}" for name in ("build", "*_step", "checks", "discovery", "spec")),
    *("gridstation.packs.*_step", "gridstation.steps.pulls.follower", "gridstation.forge.g*"),
]
LIBRARIES = ["aiohttp", "asyncio", "jinja2", "rich", "watchfiles", "importlib.metadata"]
NOT_FOR_READING = ["gridstation.search", "gridstation.steps.step_workspace", "gridstation.git.worktree"]
# In one process, so each verb is held to its own row and what came before it.
UNWANTED = {
    "--help": [
        *LIBRARIES,
        "msgspec",
        "gridstation.engine",
        "gridstation.steps",
        "gridstation.ops.board",
        "gridstation.extension",
    ],
    "status": [*LIBRARIES, *STEPS, *NOT_FOR_READING],
    "show app-1": [*LIBRARIES, *STEPS, *NOT_FOR_READING],
    "bead ready": [*LIBRARIES, *STEPS, *NOT_FOR_READING],
    "gate ls": [*LIBRARIES, *STEPS, *NOT_FOR_READING],
    "filing app-1": [*LIBRARIES, *STEPS],
    "mount app-1": [*LIBRARIES, *STEPS],
    "search file": [*LIBRARIES, *STEPS],
}


def test_every_pattern_names_a_module():
    ours = [module.name for module in pkgutil.walk_packages(gridstation.__path__, "gridstation.")]
    for pattern in {pattern for patterns in UNWANTED.values() for pattern in patterns}:
        assert filter(ours, pattern) if pattern.startswith("gridstation") else find_spec(pattern), pattern


def test_verbs_that_only_read_import_no_step(site):
    site.load({"id": "app-1"})
    site.grid("approve", "app-1")
    command = [sys.executable, "-c", SCRIPT, *UNWANTED]
    done = subprocess.run(command, cwd=site.repo, env=site.env, capture_output=True, text=True, check=True)
    loaded = [line.split() for line in done.stdout.splitlines() if line.startswith("LOADED")]
    for (verb, patterns), modules in zip(UNWANTED.items(), loaded, strict=True):
        assert [name for name in modules if any(fnmatchcase(name, one) for one in patterns)] == [], verb
