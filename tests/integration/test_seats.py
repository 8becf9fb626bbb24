"""What really reaches the model from a seat and from a worktree's skills, through the real agent programs."""

import json
import os
import pty
import shlex
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.model_server import ModelServer, diligent
from support.real_agents import give_agent
from support.real_bd import BdServer
from support.seats import DISC, hand_off, hook_context, note
from support.site import GRID, until

ROLE = "You operate this grid station"
PRIMER = "This is gridstation"


@contextmanager
def serving(site, program, script=lambda request: {"text": "Noted."}, **settings):
    with ModelServer(script) as server:
        give_agent(site, program, server, **settings)
        yield server
    assert server.strays == []


@contextmanager
def on_a_terminal(site, *arguments):
    """Gives the process, and the keyboard."""
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))

    def watch():
        with suppress(OSError), (site.root / "screen").open("ab", 0) as screen:
            while screen.write(os.read(keyboard, 65536)):
                pass

    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = site.spawn(*arguments, env={"TERM": "xterm-256color"}, **ends)
    os.close(terminal)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield process, keyboard
    finally:
        process.terminate()
        process.wait(30)
        os.close(keyboard)


def test_interactive_claude_gets_its_role_its_notes_and_through_the_hook_the_primer_and_the_handoff(site, tool):
    site.grid("assets", "install")
    (site.repo / DISC).mkdir(parents=True)
    (site.repo / DISC / "MEMORY.md").write_text("- [The staging port is 8123](port.md)\n")
    hand_off(site)
    welcomed = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["fake-key"]}}
    trusted = {"projects": {str(site.repo): {"hasTrustDialogAccepted": True}}}
    (site.root / "user/.claude.json").write_text(json.dumps(welcomed | trusted))
    site.env["CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"] = "1"

    with serving(site, tool("claude")) as server, on_a_terminal(site, "seat", "governor") as (launcher, keyboard):
        [request, *_] = until(lambda: [one for one in server.requests if one.tools])
        until(lambda: b"Noted." in (site.root / "screen").read_bytes())
        os.write(keyboard, b"/exit")
        until(lambda: b"/exit" in (site.root / "screen").read_bytes())
        os.write(keyboard, b"\r")
        assert launcher.wait(30) == 0

    assert ROLE in json.dumps(request.body["system"]) and "The staging port is 8123" in request.text
    from_hook = request.text.partition("SessionStart hook additional context")[2]
    assert PRIMER in from_hook and "Resume with the walrus bead." in from_hook
    assert request.text.count(PRIMER) == 1 and "gate-medicine: Diagnose a bead" in request.text
    assert not (site.repo / DISC / "one.md").exists()


def test_claude_hands_the_seat_to_the_next_claude_also_without_the_hook(site, tool):
    write = f"printf %s {shlex.quote(note())} | grid succession governor --write-handoff handoff.md"

    def script(request):
        return {"shell": write} if "walrus" not in request.text else {"text": "Done."}

    with serving(site, tool("claude"), script, command=[tool("claude"), "--allowedTools=Bash", "-p"]) as server:
        site.run("seat", "governor")

    first, _, second = server.requests
    assert PRIMER in first.text and "walrus" not in first.text
    assert second.turn == 0 and "Resume with the walrus bead." in second.text
    assert "walrus" in site.git("show", f"HEAD:{DISC}/handoff.md")


def test_claude_started_by_hand_is_given_the_handoff_on_the_disc(site, tool):
    site.grid("assets", "install")
    hand_off(site)
    with serving(site, tool("claude")) as server:
        env = site.env | {"GRID_SEAT": "governor", "PATH": os.pathsep.join([str(Path(GRID).parent), site.env["PATH"]])}
        subprocess.run([tool("claude"), "-p"], input=b"/handoff", cwd=site.repo, env=env, check=True, timeout=60)
    [request] = server.requests
    assert "Resume with the walrus bead." in request.text and "archive it: `grid succession governor`" in request.text
    assert "# Hand the seat on" in request.text


def test_interactive_gemini_gets_its_role_the_primer_and_the_handoff_by_prompt(site, tool):
    hand_off(site)
    site.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    with serving(site, tool("gemini")) as server, on_a_terminal(site, "seat", "governor"):
        [request, *_] = until(lambda: server.requests)
    assert ROLE in request.text and PRIMER in request.text and "Resume with the walrus bead." in request.text


# One for each of the two skill folders.
@pytest.mark.parametrize("program", ["claude", "codex"])
def test_a_builder_is_offered_the_worktrees_skills(site, tool, program):
    with serving(site, tool(program), diligent) as server:
        bead = site.bead()
        site.drain()
    assert "gate-medicine" in server.asked("build")[0].text
    assert site.landed() == {f"{bead}.txt"}


def test_the_real_bds_primer_follows_word_for_word(site, tool, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("gridstation.seats.prime.TRACKER_SECONDS", 60)
    server = BdServer(tmp_path_factory.mktemp("mysql"), tool("bd"))
    try:
        manual = server.init(site.repo, "app")("prime").strip()
        site.env["BEADS_DOLT_AUTO_START"] = "0"
        site.configure(app={"store": "bd"})
        hand_off(site)
        assert "bd ready" in manual and site.grid("prime", "--full").out.endswith(f"## bd prime\n\n{manual}\n")
        context = hook_context(site)
        assert "walrus" in context and manual[:1000] in context
    finally:
        server.stop()
