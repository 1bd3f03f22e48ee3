"""A closed run on its way into the store."""

from typing import NamedTuple

from spangauge.traces.assemble import Closing
from spangauge_scorers import Feedback, Run


class RunRecord(NamedTuple):
    run: Run
    closing: Closing
    closed_at: float
    feedback: list[Feedback]
    replaces: tuple[str, ...] = ()
    """The ids of the provisional runs that it completes or takes in. Its own may be among them."""
    corrects: Run | None = None
    """Set by the store, on the records that it returns: this same run, as it was stored and counted before.

    The runs of other agents that a record takes in do not make it a correction.
    """
    counted: tuple[Run, ...] = ()
    """Set with `corrects`: every stored run that it took the place of."""
    earlier_outcomes: frozenset[tuple[str, str]] = frozenset()
    """Set with `corrects`: that run's scorers, each with its outcome."""
