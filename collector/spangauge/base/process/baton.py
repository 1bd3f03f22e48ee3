"""Lets busy threads take turns, a whole step at a time."""

import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Baton:
    """Python runs one thread at a time anyway, and every switch in mid-step costs both their caches.

    It protects nothing: once a step has had it for `patience_s`, the others go ahead until that step ends.

    >>> step = Baton(patience_s=0.5).around(indexer.step)
    """

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._held = threading.Lock()
        self._overdue_at = 0.0
        self._next = threading.Lock()
        """Whoever waits holds this, so that a busy thread cannot take the baton straight back."""

    def around(self, step: Callable[P, T]) -> Callable[P, T]:
        def in_turn(*args: P.args, **kwargs: P.kwargs) -> T:
            with self._next:
                if is_held := self._held.acquire(timeout=max(0.0, self._overdue_at - time.monotonic())):
                    self._overdue_at = time.monotonic() + self._patience_s
            try:
                return step(*args, **kwargs)
            finally:
                if is_held:
                    self._held.release()

        return in_turn
