"""Notices that a person or the system has asked this process to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupt:
    """A flag that Ctrl-C, SIGTERM or a closed terminal sets.

    A second Ctrl-C or SIGTERM ends the process at once, which is also safe.
    """

    def __init__(self) -> None:
        self.seen = False
        self.wake: Callable[[], None] = lambda: None

    @contextmanager
    def armed(self) -> Iterator["Interrupt"]:
        """Handle the signals inside the block, and restore the earlier handlers after it."""
        # A signal that was ignored, as under nohup, stays ignored.
        numbers = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        self.seen = True
        if number != signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)
        self.wake()
