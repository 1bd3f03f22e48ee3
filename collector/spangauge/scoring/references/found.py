"""What one source of references has to say about a run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from spangauge_scorers import Run
from spangauge_scorers.core.expectations import AMBIGUOUS, NOTES
from spangauge_scorers.core.shared import SharedExpectations


@dataclass(frozen=True)
class FoundReference:
    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    ambiguous: tuple[str, ...] = ()

    @cached_property
    def _alone(self) -> SharedExpectations:
        return SharedExpectations({**self.values, NOTES: self.notes})

    def add_to(self, run: Run) -> None:
        """Fill in the keys that no earlier source has settled."""
        known = run.expectations
        if not known and self.notes and not self.ambiguous:
            run.expectations = self._alone
            return
        found = {key: value for key, value in self.values.items() if not is_settled(run, key)}
        if notes := {key: note for key, note in self.notes.items() if not is_settled(run, key)}:
            found[NOTES] = {**known.get(NOTES, {}), **notes}
        if ambiguous := [key for key in self.ambiguous if not is_settled(run, key)]:
            found[AMBIGUOUS] = [*known.get(AMBIGUOUS, ()), *ambiguous]
        run.expectations = {**known, **found}


def is_settled(run: Run, key: str) -> bool:
    """An ambiguous key is settled too: a weaker source must not decide what a stronger one left open."""
    return run.expectations.get(key) is not None or key in run.expectations.get(AMBIGUOUS, ())
