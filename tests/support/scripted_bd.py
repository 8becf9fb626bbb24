"""A stand-in for the bd program: a JSON file of beads, a log of calls, and the ways in which bd goes wrong.

It knows just enough to be claimed from and closed. What bd really does is tested against bd, in tests/integration.
"""

import json
import os
import sys
import time

FLAGS = {"list": ["--id", "--include-infra", "--include-gates"], "update": ["--status", "--claim", "--append-notes"]}
NEWER_FLAGS = {"list": ["--include-ephemeral"], "update": ["--if-status", "--force"]}


class ScriptedBd:
    """Gives the repository at `root` a store, and `folder` a `bd` that serves it."""

    def __init__(self, root, folder, *beads):
        self.folder = root / ".beads"
        self.folder.mkdir(parents=True)
        (self.folder / "metadata.json").write_text("{}")
        folder.mkdir(exist_ok=True)
        (folder / "bd").write_text(f'#!/bin/sh\nexec "{sys.executable}" -ISB "{__file__}" "$@"\n')
        (folder / "bd").chmod(0o755)
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.act()
        self.put(*beads)

    def act(self, *, fault=None, newer=False, taken_meanwhile=False):
        _save(self.folder / "mode.json", {"fault": fault, "newer": newer, "taken_meanwhile": taken_meanwhile})

    def put(self, *beads, touch=True):
        usual = {"title": "Add a file", "status": "open", "priority": 2, "issue_type": "task"}
        usual |= {"acceptance_criteria": "The file exists.", "metadata": {"validation_plan": "true"}}
        held = self.beads() if (self.folder / "beads.json").exists() else {}
        _save(self.folder / "beads.json", held | {one["id"]: held.get(one["id"], usual) | one for one in beads})
        if touch:
            (self.folder / "last-touched").write_text(str(time.time()))

    def delete(self, bead_id):
        _save(self.folder / "beads.json", {key: one for key, one in self.beads().items() if key != bead_id})
        self.put()

    def beads(self):
        return _load(self.folder / "beads.json")

    def calls(self):
        log = self.folder / "calls.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def _load(path):
    with open(path) as file:  # noqa: PTH123 - pathlib would double the start-up time of each call
        return json.load(file)


def _save(path, value):
    with open(f"{path}.{os.getpid()}", "w") as file:  # noqa: PTH123
        json.dump(value, file)
    os.replace(file.name, path)  # noqa: PTH105


def _answer(verb, options, ids, mode):
    beads = _load("beads.json")
    if verb == "config":
        return {"key": "issue_prefix", "value": "lib"}
    if verb == "list":
        wanted = options["--id"].split(",") if "--id" in options else beads
        found = [bead for key, bead in beads.items() if key in wanted]
        found = [one for one in found if "--label" not in options or options["--label"][1:-1] in one.get("labels", [])]
        return found[: int(options.get("--limit", 50)) or None]
    bead = beads[ids[0]]
    if mode["taken_meanwhile"]:
        bead |= {"status": "in_progress", "assignee": "someone else"}
        _save("beads.json", beads)
    if options.get("--if-status", bead["status"]) != bead["status"] or ("--claim" in options and bead.get("assignee")):
        sys.exit("Error: the bead is taken")
    if {"--notes", "--append-notes"} <= options.keys():
        sys.exit("Error: cannot specify both --notes and --append-notes")
    if mode["newer"] and bead.get("notes") and "--notes" in options and "--force" not in options:
        sys.exit("Error: --notes would replace existing notes: use --force, or --append-notes")
    bead |= {name: options[f"--{name}"] for name in ("status", "assignee", "title", "notes") if f"--{name}" in options}
    if "--append-notes" in options:
        bead["notes"] = "\n".join(filter(None, [bead.get("notes"), options["--append-notes"]]))
    bead |= {"status": "in_progress", "assignee": options["--actor"]} if "--claim" in options else {}
    bead |= {"status": "closed"} if verb == "close" else {}
    bead["metadata"] |= json.loads(options.get("--metadata", "{}"))
    if mode["fault"] != "forgets":
        _save("beads.json", beads)
    return [bead]


def _main(verb, *arguments):
    os.chdir(os.environ["BEADS_DIR"])
    mode, started = _load("mode.json"), time.monotonic()
    flags = FLAGS.get(verb, []) + (NEWER_FLAGS.get(verb, []) if mode["newer"] else [])
    if "--help" in arguments:
        return print("Flags:", *(f"      {flag}   A flag" for flag in flags), sep="\n")
    options = dict(one.partition("=")[::2] for one in arguments if one.startswith("--"))
    for flag in options.keys() & set(NEWER_FLAGS.get(verb, [])) - set(flags):
        sys.exit(f"Error: unknown flag: {flag}")
    if mode["fault"] == "fails":
        sys.exit("Error: the database is locked")
    if mode["fault"] == "hangs":
        time.sleep(60)
    answer = _answer(verb, options, [one for one in arguments if not one.startswith("--")], mode)
    text = json.dumps({"schema_version": 1, "data": answer} if mode["newer"] else answer, indent=2)
    with open("calls.log", "a") as log:  # noqa: PTH123
        print(json.dumps({"argv": [verb, *arguments], "from": started, "to": time.monotonic()}), file=log)
    return print(text[: len(text) // 2] if mode["fault"] == "half" else text)


if __name__ == "__main__":
    _main(*sys.argv[1:])
