"""Runs `grid up --until-idle`, kills it at chosen crash points, and starts it again until it ends by itself.

    python -m support.killer

Each line of input is a `Request`, and is answered with the station's exit status. The stations are forks of this
process, so a restart costs no imports. A crash point is passed many times, so here it is told apart by its *place*:
its name, the step and round it is reached in, the calls that led to it, and which facts the session has by then.
"""

import importlib
import json
import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import NamedTuple

import gridstation
from gridstation.base import crashpoints
from gridstation.built_in import BUILT_IN
from gridstation.cli import main
from gridstation.engine.session import Session

SOURCE = str(Path(gridstation.__file__).parent)


class Request(NamedTuple):
    """The site's `passed` and `killed` files get a line for each place. No place is used twice."""

    root: str
    repo: str
    env: dict
    places: list


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def place_of(point):
    frames = [
        (frame, line) for frame, line in traceback.walk_stack(sys._getframe()) if SOURCE in frame.f_code.co_filename
    ]
    calls = " < ".join(f"{frame.f_code.co_name}:{line}" for frame, line in frames[1:])
    names = {name: value for frame, _ in frames for name, value in frame.f_locals.items()}
    context = names.get("context")
    session = getattr(context, "session", None) or names.get("session")
    step = f" in {context.step.name}" if hasattr(context, "step") else ""
    if not isinstance(session, Session):
        return f"{point} | {calls}"
    known = " ".join(sorted(name for name, value in session.state.facts.items() if value))
    return f"{point}{step}, round {session.state.round} | {calls} | {known}"


def be_the_station(request):
    root, lock = Path(request.root), threading.Lock()
    doomed = set(request.places) - set(lines(root / "killed"))

    def reach(point):
        place = place_of(point)
        with lock, (root / ("killed" if place in doomed else "passed")).open("a") as file:
            print(place, file=file, flush=True)
            if place in doomed:
                os.kill(os.getpid(), signal.SIGKILL)

    crashpoints._reach = reach
    os.chdir(request.repo)
    os.environ.clear()
    os.environ.update(request.env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log = os.open(root / "station.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.argv[:] = ["grid", "up", "--until-idle"]
    try:
        main()
    except SystemExit as ended:
        os._exit(ended.code or 0)
    except BaseException:
        traceback.print_exc()
    os._exit(70)


def serve():
    steps = [reference.partition(":")[0] for reference in BUILT_IN.capabilities.values()]
    others = (
        "steps.clean_up",
        "steps.pulls.follower",
        "steps.pulls.stacked",
        "packs.agent_step",
        "packs.function_step",
        "cli.station",
        "compose",
    )
    for name in (*steps, *(f"gridstation.{one}" for one in others), "jinja2", "psutil", "watchfiles"):
        importlib.import_module(name)
    for line in sys.stdin:
        request, code = Request(*json.loads(line)), -signal.SIGKILL
        while code == -signal.SIGKILL:
            if (station := os.fork()) == 0:
                be_the_station(request)
            code = os.waitstatus_to_exitcode(os.waitpid(station, 0)[1])
        print(code, flush=True)


if __name__ == "__main__":
    serve()
