"""The healthy level of a score: quick to learn, and then slow to move, so that it absorbs no slide."""

import msgspec

from spangauge.detection.series.correction import Correction
from spangauge.detection.series.history import Block, error_between

LEARNED_FREELY = 1400
TRIAL_SIZE = 2500
REFUSALS_KEPT = 4
PRECISE_ENOUGH = 1 / 8
"""A baseline stops learning once its standard error is below this share of `min_drop`."""
IMPROVEMENT_SIZE = 1000
DAY_S = 86400.0
"""A better level must last a whole day, so that the best hour of the day does not become the norm."""


class Baseline(msgspec.Struct, array_like=True):
    learned: Block = msgspec.field(default_factory=Block)
    trial: Block = msgspec.field(default_factory=Block)
    lately: Block = msgspec.field(default_factory=Block)
    refused: list[tuple[float, float]] = []
    """The times of the latest trials that did not join."""

    def learn(self, block: Block, min_drop: float) -> None:
        if self.learned.size < LEARNED_FREELY:
            self.learned += block
            return
        self._refine(block, min_drop)
        self._follow_improvement(block, min_drop)

    def correct(self, correction: Correction, is_quality: bool, may_empty: bool) -> None:
        """Takes the correction of a run that `learn` was given."""
        when = correction.when
        if self.lately.first_at <= when.until:
            self.lately = correction.applied_to(self.lately, is_quality) or self.lately
        if self.trial.first_at <= when.until and (trial := correction.applied_to(self.trial, is_quality)):
            self.trial = trial
            return
        is_refused = any(first <= when.until and when.at <= last for first, last in self.refused)
        is_past_learning = self.learned.size >= LEARNED_FREELY and when.since > self.learned.last_at
        if is_refused or is_past_learning or when.until < self.learned.first_at:
            return
        if (learned := correction.applied_to(self.learned, is_quality)) and (learned.size or may_empty):
            self.learned = learned

    def _refine(self, block: Block, min_drop: float) -> None:
        self.trial += block
        if self.trial.size < TRIAL_SIZE:
            return
        trial, self.trial = self.trial, Block()
        # A busy agent's first thousands of runs show one time of day, and the others may differ a little.
        is_first_day = 0 < self.learned.last_at - self.learned.first_at < DAY_S
        tolerated = max((1 if is_first_day else 0.75) * min_drop, 2.5 * error_between(self.learned, trial))
        is_rough = is_first_day or self.learned.standard_error > PRECISE_ENOUGH * min_drop
        if is_rough and abs(self.learned.mean - trial.mean) <= tolerated:
            self.learned += trial
        else:
            self.refused = [*self.refused, (trial.first_at, trial.last_at)][-REFUSALS_KEPT:]

    def _follow_improvement(self, block: Block, min_drop: float) -> None:
        self.lately += block
        if self.lately.size < IMPROVEMENT_SIZE or self.lately.last_at - self.lately.first_at < DAY_S:
            return
        lately, self.lately = self.lately, Block()
        if lately.mean - self.learned.mean > max(min_drop, 3.5 * error_between(self.learned, lately)):
            self.learned, self.trial = lately, Block()
