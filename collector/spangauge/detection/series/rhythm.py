"""A signal's rhythm: which of its past hours count as normal, and what they lead us to expect."""

import math

import msgspec

from spangauge.detection.series.baseline import IMPROVEMENT_SIZE
from spangauge.detection.series.correction import Correction
from spangauge.detection.series.hours import KEPT, Hours
from spangauge.detection.series.improvement import latest_rise, outgrown
from spangauge.detection.series.shape import DAY, WEEK, Hour, Shape, fit, variance_at

HOUR_S = 3600.0
LEARNING = WEEK + DAY
"""For this many hours, a dip that ends by itself is believed at first sight. Later it has to repeat."""
LONGEST_DIP = 6 * DAY
MIN_HOURS = 4
HELD_BACK = 200
"""The newest observations stay out of a fit, as a drop may have begun among them."""
SETTLED_SIZE = 3000
FADING = 0.99
OUTDATED = 0.02
"""A shape is fitted again at once when corrections have moved the means of past hours by this much."""


def collapse(is_quality: bool) -> float:
    """A dip deeper than this is never learned as a rhythm."""
    return 0.2 if is_quality else 0.6


class Units(msgspec.Struct, array_like=True, gc=False):
    """A line from an hour's mean score to its level as users see it, such as tokens in a run."""

    weight: float = 0.0
    mean: float = 0.0
    level: float = 0.0
    variance: float = 0.0
    covariance: float = 0.0
    highest: float = 1.0

    def note(self, size: int, mean: float, level: float) -> None:
        self.weight = FADING * self.weight + size
        share, apart, level_apart = size / self.weight, mean - self.mean, level - self.level
        self.mean, self.level = self.mean + share * apart, self.level + share * level_apart
        self.variance = (1 - share) * (self.variance + share * apart**2)
        self.covariance = (1 - share) * (self.covariance + share * apart * level_apart)
        self.highest = max(self.highest, level)

    def shown(self, mean: float) -> float:
        slope = self.covariance / self.variance if self.variance > 1e-12 else 1.0
        return min(self.highest, max(0.0, self.level + slope * (mean - self.mean)))


class Rhythm(msgspec.Struct, array_like=True):
    shape: Shape | None = None
    """None for as long as the signal has been steady."""
    hours: Hours = msgspec.field(default_factory=Hours)
    units: Units = msgspec.field(default_factory=Units)
    steps: list[tuple[int, float]] = []
    """Lasting changes of level, by hour. Earlier hours are read as if they had had them too."""
    anchor: float = 0.0
    """The level of the better hours once they were learned. It keeps a slow slide out of the shape."""
    flat_level: float = 0.0
    """The centre of the last fit."""
    began: int | None = None
    fit_due: int = 0
    seen: int = 0
    seen_at_fit: int = 0
    strays: int = 0
    # The hour that is being counted.
    hour: int = 0
    ends_at: float = -math.inf
    size: int = 0
    total: float = 0.0
    runs: int = 0
    run_total: float = 0.0
    corrected_by: float = 0.0
    """How far corrections have moved the means of past hours since the last fit."""

    def count(self, score: float, at: float, runs: int, total: float) -> None:
        if at < self.ends_at - DAY * HOUR_S:
            self.strays += 1
            if self.strays > self.seen + self.size:  # history is being sent after a few live runs
                self.hours, self.steps, self.began, self.ends_at = Hours(), [], None, -math.inf
                self.seen = self.seen_at_fit = self.strays = self.fit_due = 0
                self._empty_hour()
            return
        self.size += 1
        self.total += score
        self.runs += runs
        self.run_total += total

    def turn_to(self, at: float) -> None:
        """Closes the hour that was being counted."""
        if self.size:
            self.hours.append(Hour(self.hour, self.size, self.total / self.size))
            self.units.note(self.size, self.total / self.size, self.run_total / max(1, self.runs))
            self.seen += self.size
            self.strays = 0
            self._empty_hour()
        self.hour = int(at // HOUR_S)
        self.ends_at = (self.hour + 1) * HOUR_S
        if self.began is None:
            self.began = self.hour

    def correct(self, correction: Correction, worth: float) -> bool:
        """Changes the hour that counted the run, if one did. `worth` is a run's part of an observation."""
        when, old, new, _ = correction
        earliest, own, latest = (int(at // HOUR_S) for at in (when.since, when.at, when.until))
        for number in (*range(max(own, self.hour - KEPT), min(self.hour, latest) + 1), earliest):
            size, total = (self.size, self.total) if number == self.hour else self.hours.sums(number)
            if not size:
                continue
            mean, leeway = total / size, worth / 2  # past hours are rounded
            if old and not -leeway <= total - worth * old.score <= size - worth + leeway:
                continue
            added = bool(new) - bool(old) if worth == 1 else 0
            size += added
            total = min(size, max(0.0, total + added * mean + worth * correction.gain(mean)))
            if number == self.hour:
                self.size, self.total = int(size), total
                for value, sign in ((old, -1), (new, 1)):
                    self.runs += sign * value.runs if value else 0
                    self.run_total += sign * value.total if value else 0.0
            else:
                self.hours.set_sums(number, size, total)
                self.corrected_by += abs(total / size - mean) if size else 1.0
            return True
        return False

    @property
    def is_outdated(self) -> bool:
        return self.shape is not None and self.corrected_by >= OUTDATED

    @property
    def is_due(self) -> bool:
        return self.is_outdated or (self.hour >= self.fit_due and self.seen >= self.seen_at_fit + HELD_BACK)

    def refit(self, spread: float, min_drop: float, is_quality: bool) -> None:
        age, self.corrected_by = self._age(self.hour), 0.0
        self.fit_due, self.seen_at_fit = self.hour + min(DAY, 1 + age // 12), self.seen
        self.steps = [step for step in self.steps if step[0] > self.hour - KEPT]
        may_improve = is_quality and age > WEEK and self.anchor  # in behaviour, a rise is a change too
        unproven = self._follow_improvement(spread, min_drop) if may_improve else 0.0
        hours, held_back = self._past(), max(HELD_BACK, unproven)
        while hours and held_back > 0:
            held_back -= hours.pop().size
        if len(hours) < MIN_HOURS:
            return
        shape = fit(hours, spread, collapse(is_quality))
        top = shape.top()
        if age <= LEARNING or self.seen < SETTLED_SIZE or not self.anchor:
            self.anchor = top - 2 * shape.error - shape.wander / 2
        shape.centre += max(0.0, self.anchor - top)
        self.flat_level = shape.centre
        if self.shape or not shape.is_flat:
            self.shape = shape

    def judge_dip(self, began_at: float, is_collapse: bool) -> None:
        """Decides whether the hours of an episode that has just ended by itself are part of the rhythm."""
        first = int(began_at // HOUR_S)
        length = self.hour - first
        for number in range(max(first, self.hour - KEPT), self.hour):
            if is_collapse or length > LONGEST_DIP:
                self.hours.erase(number)
            elif self._age(number) > LEARNING and not (
                self._trust_repeat(number, WEEK, 1) or (length < DAY and self._trust_repeat(number, DAY, 2))
            ):
                self.hours.set_doubt(number, True)
        if is_collapse:
            self._empty_hour()
        # After a long episode too little is left to fit, so the old shape serves for another week.
        self.fit_due = self.hour + (LEARNING if length > 2 * WEEK else 0)

    def accept(self, began_at: float, level_at: float, change: float) -> None:
        """Moves every level by `change`, which has held since `level_at` in an episode from `began_at`."""
        since = int(level_at // HOUR_S)
        for number in range(max(int(began_at // HOUR_S), self.hour - KEPT), since + 1):
            self.hours.erase(number)
        if since >= self.hour:
            self._empty_hour()
        self._step(since, change)

    def _step(self, since: int, change: float) -> None:
        if self.shape:
            self.shape.centre += change
        if self.anchor:
            self.anchor += change
            self.flat_level += change
        if self.steps and since - self.steps[-1][0] <= LONGEST_DIP:
            earlier = self.steps[-1][1]
            if abs(earlier + change) < abs(earlier) / 3:  # there and back, like a weekend
                self.steps.pop()
                return
        self.steps.append((since, change))

    def _past(self) -> list[Hour]:
        past = list(self.hours.trusted())
        level = self.flat_level - sum(change for _, change in self.steps)
        for since, change in self.steps:
            # An hour keeps the noise of the level at which it was seen.
            worth = min(1.0, variance_at(level + change, 1) / variance_at(level, 1))
            past = [
                Hour(at, size * worth, mean + change) if at < since else Hour(at, size, mean)
                for at, size, mean in past
            ]
            level += change
        return past

    def _follow_improvement(self, spread: float, min_drop: float) -> float:
        """Returns how many of the newest observations are better, but have not been so for long enough."""
        shape = self.shape or Shape(self.flat_level, [0.0], [0.0])
        variance = variance_at(shape.centre, spread)
        if rise := latest_rise(self._past(), shape, variance, min_drop):
            if rise.size < IMPROVEMENT_SIZE or self.hour - rise.since < DAY:
                return rise.size
            self._step(rise.since, rise.change)
        for number in outgrown(self._past(), shape, variance, min_drop):
            self.hours.erase(number)
        return 0.0

    def _trust_repeat(self, number: int, period: int, times: int) -> bool:
        """If the hour dipped in each of the last periods too, those dips replace what came before them."""
        repeats = [number - period * back for back in range(1, times + 1)]
        if not all(map(self.hours.is_doubted, repeats)):
            return False
        for each in repeats:
            self.hours.set_doubt(each, False)
        for each in range(repeats[-1] - period, self.hours.first - 1, -period):
            self.hours.erase(each)
        return True

    def _age(self, hour: int) -> int:
        return 0 if self.began is None else hour - self.began

    def _empty_hour(self) -> None:
        self.size, self.total, self.runs, self.run_total = 0, 0.0, 0, 0.0
