"""After a long step, lets the other threads work undisturbed for a while."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LONG_STEP_S = 0.15
"""After a shorter one, even the first look would waste too much time."""
LOOK_EVERY_S = 0.01
BUSY_SHARE = 0.15
"""Of a core. The others also wait for the disk and for their clients."""


@contextmanager
def giving_way(
    own_cpu: Callable[[], float] = time.thread_time,
    all_cpu: Callable[[], float] = time.process_time,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[None]:
    """Beside a busy thread, a request waits for the GIL a dozen times, and each switch costs both threads.

    So a burst is acknowledged sooner, and with less CPU, if the busy thread stands aside. It does so only
    while the others have work, and for no longer than it has worked itself.
    """
    began = own_cpu()
    yield
    if (worked_s := own_cpu() - began) >= LONG_STEP_S:
        for _ in range(int(worked_s / LOOK_EVERY_S)):
            before = all_cpu()
            sleep(LOOK_EVERY_S)
            if all_cpu() - before < BUSY_SHARE * LOOK_EVERY_S:
                break
