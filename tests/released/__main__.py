"""Makes a home with a bead in every state, and keeps it. It needs the `semantic` extra."""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from support.embedding_server import embedding_server
from support.seats import DISC, hand_off
from support.site import AGENT, OWN_FILE, Site, grade, result, until, wait_for

from gridstation import __version__
from released.promises import PROMPTS, answers, names

USAGE = {"usage": {"model": "opus", "cost_usd": 0.25, "input_tokens": 900, "output_tokens": 100}}
BUILD = f"""{OWN_FILE}
if [ "$GRID_BEAD_ID" = app-paused ] && [ ! -e half.txt ]; then echo half > half.txt; {wait_for("never")} fi
{result({"summary": "Added the file.", **USAGE})}"""
CRITIC = f"""case $GRID_BEAD_ID.$GRID_LANE in app-gated.regression-risk | app-parked.regression-risk)
{grade("F", "It breaks the cart.")};; *)
{grade("A")};; esac"""
IMPORTED = {
    "id": "far-1",
    "title": "The cart forgets its items: «é» 日本語",
    "labels": ["imported"],
    "comments": [{"id": 1, "author": "tester", "text": "Seen twice."}],
    "a_field_of_another_tool": {"kept": [1, 2]},
}
STATES = {
    "app-landed": "landed",
    "app-gated": "gated",
    "app-parked": "parked",
    "app-paused": "paused",
    "app-blocked": "blocked",
    "lib-review": "in_review",
    "far-1": "unapproved",
}
QUESTIONS = [
    *(
        "bead export",
        "bead export --substation lib",
        "gate ls --json",
        "search cart --json",
        "assets install --check --json",
    ),
    *(f"{verb} {bead} --json" for bead in STATES for verb in ("show", "bead round")),
]


def bead(name, circuit, **more):
    text = {"title": f"Add {name}.txt to the basket", "description": "Add a text file named after this bead."}
    return {"id": name, **text, "metadata": {"validation_plan": "ls *.txt", "grid.circuit": circuit}, **more}


def furnish(site, embeddings_url):
    site.env["PATH"] = os.defpath
    site.git("clone", "-q", "--template=", ".", "../lib")
    site.git("remote", "remove", "origin", cwd=site.root / "lib")
    (site.root / "agent.sh").write_text(f"#!/bin/sh\n{AGENT}")
    (site.root / "agent.sh").chmod(0o755)
    site.configure(
        agents={"environments": {"script": {"command": ["../agent.sh"]}}},
        substations={"lib": {"root": "../lib", "base": "main", "delivery": "branch"}},
        search={"provider": "openai", "url": embeddings_url, "model": "small"},
    )
    site.role("build", BUILD)
    site.role("critic", CRITIC)
    site.grid("assets", "install")
    hand_off(site)
    site.commit({f"{DISC}/habits.md": "# Habits\n\nRead the gates first.\n"}, "Set the station up")


def work(site):
    waits = {"dependencies": [{"depends_on_id": "app-gated", "type": "blocks"}]}
    circuits = {"app-landed": "full", "app-gated": "full", "app-parked": "reviewed", "app-paused": "screened"}
    site.load(
        *map(bead, circuits, circuits.values()), bead("app-blocked", "quick", **waits), IMPORTED, substation="app"
    )
    site.load(bead("lib-review", "quick"), substation="lib")
    site.grid("approve", *STATES.keys() - {"far-1"})
    site.up()
    until(lambda: site.calls("build", "app-paused") and (site.worktree("app-paused") / "half.txt").exists())
    site.grid("pause", "app-paused")
    site.reaches("app-parked", "gated")
    site.grid("park", "app-parked", "--reason", "Not this year.")
    for name, state in STATES.items():
        site.reaches(name, state)
    site.run("down")
    site.run("index")


def keep(site, folder):
    def anonymous(member):
        # The programs are links into this machine, which a station makes again.
        is_left_out = member.name.endswith(("/station.log", "/programs"))
        return None if is_left_out else member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    folder.mkdir()
    with tarfile.open(folder / "home.tar.xz", "w:xz") as archive:
        archive.add(site.root, ".", filter=anonymous)
    (folder / "answers.json").write_text(json.dumps(answers(site, QUESTIONS), indent=0, ensure_ascii=False) + "\n")
    shutil.copytree(PROMPTS, folder / "prompts")
    shutil.copy(folder.parents[1] / "packs/interface.txt", folder)
    (folder / "names.txt").write_text("".join(f"{name}\n" for name in names()))


def main():
    if (folder := Path(__file__).with_name(__version__)).exists():
        return f"{__version__} is kept already, and a release's folder never changes. Raise __version__ first."
    with tempfile.TemporaryDirectory() as scratch, embedding_server() as server:
        site = Site(Path(scratch).resolve(), remote=False)
        try:
            furnish(site, server.url)
            work(site)
            keep(site, folder)
        finally:
            site.close()
    return None


if __name__ == "__main__":
    sys.exit(main())
