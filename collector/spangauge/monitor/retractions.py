"""Pairs what detection has counted of a run that was taken back with the run that replaces it."""

import msgspec

from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.behaviour.clock import FUTURE_S
from spangauge.detection.behaviour.conversations import HOLD_GAPS
from spangauge.detection.correcting import CorrectedRun
from spangauge.detection.series.correction import When
from spangauge.detection.series.hindsight import LONGEST_WAIT_S
from spangauge.detection.versions import key_of
from spangauge.store.incidents import FeedRun, FeedScore

DISORDER_S = 60.0
"""How far out of order live runs are counted."""
LATE_DISORDER_S = 600.0
"""The same for scores that come later. A crash waits for its timeout, and then for the judge."""


def is_late_crash(run: FeedRun) -> bool:
    """Such a run is counted among the runs of its own time, and not among those that came with it."""
    if run.late or not run.timed_out:
        return False
    return DISORDER_S < run.closed_at - (run.ended_at or run.started_at or 0.0) < LONGEST_WAIT_S


class Retracted(msgspec.Struct, array_like=True):
    """What detection has already counted of a run that was taken back."""

    at: float
    scorers: list[str] = []
    conduct: Conduct | None = None
    when: When | None = None
    session_id: str | None = None
    slices: dict[str, str] = {}
    scores: list[FeedScore] = []
    """Those that detection still holds. They leave it at the end of the batch, unless they are replaced."""
    holds_conduct: bool = False
    is_nameless: bool = False
    """It has let go of `session_id` and `slices`, since the run may have been deleted on request."""

    @classmethod
    def of(cls, run: FeedRun, gap_s: float) -> "Retracted":
        dated = run.ended_at or run.started_at or run.closed_at
        at = dated if dated <= run.closed_at + FUTURE_S else run.closed_at
        since = at - DISORDER_S - (HOLD_GAPS * gap_s if run.session_id else 0.0)
        until = max(at, min(run.closed_at, at + LATE_DISORDER_S) if run.late else run.closed_at)
        return cls(
            at, when=When(at, since, until, is_late_crash(run)), session_id=run.session_id, slices=run.slices
        )

    @property
    def is_held(self) -> bool:
        return self.holds_conduct or bool(self.scores)

    def take_back(self, run: FeedRun) -> None:
        self._name_after(run)
        self.scorers = sorted({*self.scorers, *(each.scorer for each in run.verdicts)})
        self.scores = [*self.scores, *run.verdicts]
        if run.conduct:
            self.conduct, self.holds_conduct = run.conduct, True

    def replace(self, run: FeedRun) -> tuple[CorrectedRun, list[FeedScore], Conduct | None]:
        """Returns the correction, and the scores and conduct that were not counted before."""
        self._name_after(run)
        again = [each for each in run.verdicts if each.scorer in self.scorers]
        names = {each.scorer for each in again}
        old = {key_of(each): each.score for each in self.scores if each.scorer in names}
        new = {key_of(each): each.score for each in again}
        self.scores = [each for each in self.scores if each.scorer not in names]
        conduct = run.conduct
        if conduct and self.conduct:
            pairs = list(zip(*map(msgspec.structs.astuple, (conduct, self.conduct)), strict=True))
            conduct = Conduct(*(now if counted is None else None for now, counted in pairs))
            new = Conduct(*(None if counted is None else now for now, counted in pairs)).measures(new)
            old = self._release_conduct(old)
        uncounted = [each for each in run.verdicts if each.scorer not in names]
        return self._corrected(old, new), uncounted, conduct

    def remove_rest(self) -> CorrectedRun:
        """For what no replacement came with, as when the run was merged into another, or deleted."""
        old, self.scores = {key_of(each): each.score for each in self.scores}, []
        corrected = self._corrected(self._release_conduct(old), {})
        self.session_id, self.slices, self.is_nameless = None, {}, True
        return corrected

    def _name_after(self, run: FeedRun) -> None:
        if self.is_nameless:
            self.session_id, self.slices, self.is_nameless = run.session_id, run.slices, False

    def _release_conduct(self, scores: dict[str, float]) -> dict[str, float]:
        conduct, self.holds_conduct = self.conduct if self.holds_conduct else None, False
        return conduct.measures(scores) if conduct else scores

    def _corrected(self, old: dict[str, float], new: dict[str, float]) -> CorrectedRun:
        when = self.when or When(self.at, self.at - DISORDER_S, self.at + LATE_DISORDER_S)
        return CorrectedRun(when, old, new, self.session_id, self.slices)
