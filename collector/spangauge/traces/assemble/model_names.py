"""Gives one model one name. A reply names the snapshot that served it, and a failed call only the alias.

Otherwise the alias would be a model of its own, whose every run fails.
"""

import re

from spangauge.traces.dialects.base import Rebuilt

_MOST_NAMES = 10_000
_SNAPSHOT = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{3,8})$")


class ModelNames:
    def __init__(self) -> None:
        self._served: dict[tuple[str | None, str | None, str], str] = {}
        """By service, environment and alias: the model that last answered under it."""

    def settle(self, rebuilt: Rebuilt) -> None:
        run = rebuilt.run
        if run.model is None:
            return
        if rebuilt.is_model_served:
            if len(self._served) >= _MOST_NAMES:
                self._served.clear()
            # Some instrumentations keep the alias only if the call fails.
            alias = rebuilt.requested_model or _SNAPSHOT.sub("", run.model)
            self._served[run.service_name, run.environment, _bare(alias)] = run.model
        else:
            alias = rebuilt.requested_model or run.model
            run.model = self._served.get((run.service_name, run.environment, _bare(alias)), run.model)


def _bare(alias: str) -> str:
    return alias.rpartition("/")[2].removesuffix("-latest")
