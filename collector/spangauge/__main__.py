"""Where the `spangauge` command starts."""

import gc
import sys

from spangauge.base.process.signals import hold_hangups


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        hold_hangups()  # before the imports, during which a request to reload would end the process
        gc.disable()  # until `starting_up` has ended
    from spangauge import cli

    cli.main()


if __name__ == "__main__":
    main()
