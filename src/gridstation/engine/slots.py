"""The default provider of leases: this machine's own slots, shared by every process of one station."""

import fcntl
import threading
import time
from pathlib import Path

from gridstation.engine.lease import OpenLease
from gridstation.runtime.jobs import Exit
from gridstation.runtime.local import LocalRunner, is_locked

HOLDER = "this machine"
POLL_SECONDS = 0.1


class OwnSlots:
    """This machine's slots, each a line in a file. The heartbeat is a held lock, so a slot expires with its job."""

    def __init__(self, root: Path, slots: int) -> None:
        self._root = root
        self._slots = slots

    def acquire(self, open_lease: OpenLease) -> None:
        if open_lease.stop_asked:
            open_lease.note(ended=Exit("stopped"))
        elif self._take(open_lease.id):
            open_lease.note(holder=HOLDER, waiting="", remedy="")
        else:
            remedy = "It starts when one is free. For more, raise slots under [compute] in grid.toml."
            open_lease.note(waiting=f"Every slot of this machine is taken (slots = {self._slots}).", remedy=remedy)
            time.sleep(POLL_SECONDS)

    def dispatch(self, open_lease: OpenLease) -> None:
        ended = threading.Event()
        runner = LocalRunner(lambda: self._root, ended.set)
        try:
            runner.submit(open_lease.id, open_lease.job)
        except FileNotFoundError as error:
            open_lease.note(ended=Exit("lost", reason=f"{error.filename} was deleted while it waited for a slot."))
            return
        while not isinstance(found := runner.find(open_lease.id), Exit):
            ended.wait()
            ended.clear()
        open_lease.note(ended=found)

    def release(self, open_lease: OpenLease) -> None:
        """Do nothing: letting go of the lease's lock frees the slot."""

    def _take(self, job_id: str) -> bool:
        with (self._root / "slots").open("a+") as table:
            fcntl.flock(table, fcntl.LOCK_EX)
            table.seek(0)
            others = [line for line in table.read().splitlines() if line != job_id and self._is_alive(line)]
            if len(others) >= self._slots:
                return False
            table.truncate(0)
            table.write("".join(f"{line}\n" for line in (*others, job_id)))
            return True

    def _is_alive(self, job_id: str) -> bool:
        return any(is_locked(self._root / job_id / name) for name in ("lease.lock", "lock"))
