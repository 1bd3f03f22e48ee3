"""`spangauge`, whose first correction hangs with its rows written but not committed."""

import threading
from pathlib import Path

from spangauge.cli import main
from spangauge.store.runs import writer

sound = writer.hand_over


def hand_over(connection, rollups, heirs):
    sound(connection, rollups, heirs)
    if heirs and not Path("stalled").exists():  # the file outlives a restart
        Path("stalled").touch()
        threading.Event().wait()


if __name__ == "__main__":
    writer.hand_over = hand_over
    main()
