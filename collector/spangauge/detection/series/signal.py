"""One watched series: its detectors, and the threshold that its traffic calls for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from spangauge.detection.series.baseline import DAY_S
from spangauge.detection.series.correction import Correction
from spangauge.detection.series.detector import Detector

DAYS_PER_MONTH = 30
MIN_MONTHLY_OBSERVATIONS = 4000
"""What is assumed of a quiet agent, and of one whose traffic is not known yet."""
THRESHOLD_INTERVAL = 32
MAX_AMENDMENTS = 256
NOISE_ERRORS = 2.5
MISLEADING_SHARE = 0.2


class _Amended(NamedTuple):
    """A drop from its start: the runs in it, how far their total fell short, and how much was taken back."""

    baseline: float
    runs: int
    shortfall: float
    undone: float


class Signal(msgspec.Struct):
    detectors: list[Detector]
    """One for a fall and, for behaviour, one for a rise."""
    incident: str | None = None
    observed: int = 0
    last_day: float = 0.0
    """About how many observations came in the last day: a count that decays exponentially."""
    counted_at: float = 0.0
    recovered_from: float | None = None
    amendments: list[tuple[float, int, float]] = []
    """Changes to what was observed: its time, and what to add to the runs and to their total."""

    @classmethod
    def watching(cls, directions: int) -> "Signal":
        return cls([Detector(is_quality=directions == 1) for _ in range(directions)])

    def tune(self, at: float, false_alarms_per_month: float, min_change: float) -> None:
        """Sets each threshold, the observations between false alarms, from the traffic of the last day."""
        fading = math.exp(-max(0.0, at - self.counted_at) / DAY_S)
        self.last_day = self.last_day * fading + THRESHOLD_INTERVAL
        self.counted_at = max(at, self.counted_at)
        monthly = max(MIN_MONTHLY_OBSERVATIONS, self.last_day * DAYS_PER_MONTH)
        for detector in self.detectors:
            detector.threshold = max(2.0, monthly * len(self.detectors) / false_alarms_per_month)
            detector.min_drop, detector.is_quality = min_change, len(self.detectors) == 1

    @property
    def is_due_for_tuning(self) -> bool:
        return self.observed % THRESHOLD_INTERVAL == 0

    def observe(
        self, value: float, at: float, weight: int, total: float, is_late: bool = False
    ) -> Detector | None:
        """Returns the detector that sees a change, if one does."""
        self.observed += 1
        changed = None
        # While one sees a change, the other would learn that level as usual, and then report the way back.
        is_changed = self.detectors[0].changed_at is not None or self.detectors[-1].changed_at is not None
        for detector in self.detectors:
            takes_part = not is_changed or detector.changed_at is not None
            observe = detector.observe_late if is_late else detector.observe
            if takes_part and observe(value, at, weight, total):
                changed = changed or detector
            elif detector.recovered_from is not None:
                self.recovered_from, detector.recovered_from = detector.recovered_from, None
            value = 1 - value
        return changed

    def correct(self, corrections: Sequence[Correction]) -> None:
        """Makes what was learned follow corrected runs, and notes what they undo of a score's drop."""
        falling, *rising = self.detectors
        if not rising and (changed_at := falling.changed_at) is not None:
            for when, old, new, _ in corrections:
                for value, sign in ((old, -1), (new, 1)):
                    if value and when.at >= changed_at:
                        self.amend(when.at, sign, sign * value.total)
        falling.correct(corrections)
        for detector in rising:
            detector.correct([each.mirrored() for each in corrections])

    def amend(self, at: float, runs: int, total: float) -> None:
        self.amendments.append((at, runs, total))
        if len(self.amendments) > MAX_AMENDMENTS:
            ordered, half = sorted(self.amendments), MAX_AMENDMENTS // 2
            pairs = zip(ordered[:half:2], ordered[1:half:2], strict=True)
            self.amendments = [(a[0], a[1] + b[1], a[2] + b[2]) for a, b in pairs] + ordered[half:]

    def _amended(self) -> _Amended | None:
        detector = self.detectors[0]
        baseline, changed_at = detector.baseline, detector.changed_at
        if not self.amendments or baseline is None or changed_at is None:
            return None
        seen, since = detector.since_change(), [each for each in self.amendments if each[0] >= changed_at]
        return _Amended(
            baseline,
            runs=max(0, seen.runs + sum(each[1] for each in since)),
            shortfall=max(0.0, baseline * seen.runs - seen.run_total),
            undone=sum(total - baseline * count for _, count, total in since),
        )

    def corrected_level(self) -> float | None:
        """The mean since a drop began, if amendments undo so much that the detector's levels mislead."""
        drop = self._amended()
        if not (drop and drop.runs and drop.undone > drop.shortfall * MISLEADING_SHARE):
            return None
        return min(1.0, max(0.0, drop.baseline - (drop.shortfall - drop.undone) / drop.runs))

    def dismiss_if_corrected(self) -> bool:
        """Ends a drop if amendments undo most of it, and what is left is noise or too small to matter."""
        if not (drop := self._amended()):
            return False
        detector = self.detectors[0]
        # Even after a perfect record, one failure is no drop.
        noise = max(1.0, NOISE_ERRORS * math.sqrt(drop.runs * max(0.0, drop.baseline * (1 - drop.baseline))))
        allowed = max(detector.min_drop * drop.runs, noise)
        if drop.undone <= drop.shortfall / 2 or drop.shortfall - drop.undone > allowed:
            return False
        detector.dismiss()
        return True

    def accept(self) -> None:
        """Makes the present level the baseline at once."""
        for detector in self.detectors:
            detector.accept(next((other for other in self.detectors if other is not detector), None))
        if self.detectors[0].rests_on_crashes:
            self.relearn()
        self.incident = None

    def relearn(self) -> None:
        """Forgets all that was learned."""
        self.detectors = [Detector(each.threshold, each.min_drop, each.is_quality) for each in self.detectors]
        self.incident = None
