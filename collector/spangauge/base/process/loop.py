"""A thread that repeats one step, and outlives the faults of what it works on."""

import logging
import threading
import time
from collections.abc import Callable

from spangauge.base.errors import Unavailable

log = logging.getLogger(__name__)

RETRY_PAUSE_S = 1.0


class Bell:
    """Tells the loops that listen to it that there may be work.

    >>> bell = Bell()
    >>> with Loop("indexer", index, pause_s=1.0, bell=bell, lull_s=30.0):
    ...     bell.ring()
    """

    def __init__(self) -> None:
        self.listeners: set[threading.Event] = set()

    def ring(self) -> None:
        """From any thread."""
        for each in self.listeners.copy():
            each.set()


class Loop:
    """`step` returns True to be called again at once. Otherwise it is called after `pause_s`.

    With a `bell`, the pause goes on until that has rung, or at most to `lull_s`, which is then how late the
    step's own timers may be. A ring during a step counts.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], bool | None],
        pause_s: float,
        bell: Bell | None = None,
        lull_s: float = 0.0,
    ) -> None:
        self.name = name
        self.fault: str | None = None
        """Why the latest step failed, if it did."""
        self._step = step
        self._pause_s = pause_s
        self._bell = bell
        self._lull_s = lull_s
        self._stopping = threading.Event()
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> "Loop":
        if self._bell:
            self._bell.listeners.add(self._woken)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.wake()
        self._thread.join()
        if self._bell:
            self._bell.listeners.remove(self._woken)

    def wake(self) -> None:
        """Ends a lull, as the bell would."""
        self._woken.set()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                is_busy = self._step()
            except Exception as error:
                if self.fault is None and isinstance(error, Unavailable):
                    log.error("The %s failed and will keep trying: %s", self.name, str(error))
                elif self.fault is None:
                    log.exception("The %s failed and will keep trying", self.name)
                self.fault = str(error) or repr(error)
                self._stopping.wait(RETRY_PAUSE_S)
                continue
            if self.fault is not None:
                log.info("The %s has recovered", self.name)
                self.fault = None
            if not is_busy:
                self._pause()

    def _pause(self) -> None:
        until = time.monotonic() + self._pause_s
        if self._bell and not self._stopping.is_set():
            self._woken.wait(self._lull_s)
        self._stopping.wait(until - time.monotonic())
