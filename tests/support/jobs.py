"""One job under the local runner, on this system or as on macOS."""

import json
import sys

from gridstation.runtime import local
from gridstation.runtime.jobs import Exit, Job, Progress
from gridstation.runtime.local import NO_LIMITS, LocalRunner
from gridstation.runtime.logs import LogReader
from support.site import until

# psutil is loaded as it is here, and only the wrapper is told that this is a Mac. So it adopts no orphan.
MACOS_WRAPPER = """
import os, runpy, sys
sys.path.append(os.environ["GRID_WRAPPER_SETTINGS"].split(" ", 2)[2])
import psutil
sys.platform = "darwin"
main = runpy.run_path({wrapper!r})["main"]
"""


def as_on_macos(folder, monkeypatch):
    (folder / "wrapper.py").write_text(MACOS_WRAPPER.format(wrapper=str(local._WRAPPER)))
    monkeypatch.setattr(local, "_WRAPPER", folder / "wrapper.py")


class Bench:
    def __init__(self, folder, limits=NO_LIMITS):
        self.folder, self.work, self.limits = folder, folder / "work", limits
        self.work.mkdir(parents=True)
        self.runner = self.restarted()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.runner.stop("job")
        until(lambda: self.runner.find("job") is not Progress.RUNNING)

    def restarted(self):
        return LocalRunner(lambda: self.folder / "attempts", lambda: None, self.limits)

    def submit(self, script, runner=None, **more):
        settings = {"timeout": 60, "inherit": ("PATH",), "command": ("sh", "-c", script)} | more
        (runner or self.runner).submit("job", Job(workdir=self.work, commit="", **settings))

    def ended(self, runner=None):
        return until(lambda: isinstance(found := (runner or self.runner).find("job"), Exit) and found)

    def run(self, script, **more):
        self.submit(script, **more)
        return self.ended()

    def written(self, name):
        return until(lambda: (self.work / name).exists() and (self.work / name).read_text().strip())

    def log(self):
        return b"".join(LogReader(self.runner, "job").blocks(final=True))

    def wrapper(self):
        return json.loads((self.folder / "attempts/job/identity").read_text())["pid"]


def holding(megabytes, seconds=30):
    """Script that takes so much memory, and ends by itself if nothing stops it."""
    return f"{sys.executable} -IS -c 'import time; held = b\"x\" * {megabytes}_000_000; time.sleep({seconds})'"


def forking(count, start="sleep 30"):
    """Script that starts so many processes and no more, each of which ends by itself."""
    return f"for _ in $(seq {count}); do {start} & done; wait"
