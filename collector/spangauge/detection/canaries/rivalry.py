"""The evidence that one slice of traffic fails one scorer more often than the runs beside it.

A few of the slice's turns and the neighbouring turns form a table. If both fail equally often, at whatever
rate, chance alone decides which turns hold the table's failures. The bets are on that, so a rhythm or an
outage that both share wins nothing.
"""

import math
from functools import lru_cache

import msgspec

from spangauge.base.stats.intervals import wilson
from spangauge.detection.series.baseline import DAY_S
from spangauge.detection.series.hindsight import expected_until

ODDS_RATIOS = (2.5, 9.0)
"""One bet is on a moderate gap, and one on a collapse."""
MOST_PER_TABLE = 3.5
"""An outage may begin between the two halves of a table, so no single table proves much."""
FADING = 0.005
"""Lets the evidence of a lone failure run out where failures are rare."""
LEARNING_TURNS, REMEMBERED_TURNS = 30, 2000
COLLAPSE = 0.1
"""Tenants and regions wander on their own, so a familiar slice must fall by this much."""
RARE_RISE, RARE_FACTOR = 0.005, 3
RECOVERY_EVIDENCE = 8.0
MISSED_CORRECTIONS = 12
"""Corrections have stopped when this many that were to be expected have not come."""


class Tally(msgspec.Struct, array_like=True, gc=False):
    """Turns and failures of the slice, and of its neighbours."""

    turns: float = 0
    failures: float = 0
    beside: float = 0
    failures_beside: float = 0

    def add(self, other: "Tally", kept: float = 1) -> None:
        self.turns = self.turns * kept + other.turns
        self.failures = self.failures * kept + other.failures
        self.beside = self.beside * kept + other.beside
        self.failures_beside = self.failures_beside * kept + other.failures_beside

    @property
    def level(self) -> float:
        return 1 - self.failures / self.turns if self.turns else 1.0

    @property
    def level_beside(self) -> float:
        return 1 - self.failures_beside / self.beside if self.beside else 1.0


class Bet(msgspec.Struct, array_like=True, gc=False):
    """A CUSUM, with what it has seen since it last stood at zero."""

    since: float
    evidence: float = 0.0
    tested: Tally = msgspec.field(default_factory=Tally)
    """Each conversation up to its first failure."""
    scored: Tally = msgspec.field(default_factory=Tally)
    """Every turn, for the levels that people see."""


class Alarm(msgspec.Struct, array_like=True, gc=False):
    since: float
    baseline: float
    current: float
    healthy_rate: float
    failing_rate: float
    """The two failure rates between which a recovery is decided."""
    incident: str = ""
    recovery: float = 0.0

    def note(self, has_failed: bool) -> None:
        healthy, failing = self.healthy_rate, self.failing_rate
        odds = healthy / failing if has_failed else (1 - healthy) / (1 - failing)
        self.recovery = max(0.0, self.recovery + math.log(odds))


class Rivalry(msgspec.Struct, array_like=True, gc=False):
    is_new: bool
    """A new release must match the incumbent. Any other slice must keep its usual distance."""
    bets: list[Bet | None] = msgspec.field(default_factory=lambda: [None] * len(ODDS_RATIOS))
    usual: Tally = msgspec.field(default_factory=Tally)
    usual_scored: Tally = msgspec.field(default_factory=Tally)
    waiting: dict[int, tuple[Tally, Tally]] = {}
    """By stage of the conversation: the slice's turns that have had no neighbour yet."""
    alarm: Alarm | None = None
    taken_back: float = 0.0
    """The failures that were learned as usual, and proved wrong."""
    turns_since: float = 0.0
    expected_until: float = 0.0
    """The slice's turns since the latest correction, and the time until which more are expected."""
    alarmed_since: float = -math.inf
    first_incumbent: Tally = msgspec.field(default_factory=Tally)
    successor: Tally | None = None
    """A new release's tables with the incumbent that it first met, and with the one that has replaced it."""
    proven: float = 0.0
    """The best level that it or that incumbent has surely had. An outage lowers their means, but not this."""

    @property
    def bar(self) -> float:
        """The level that a new release is held to. It need not match what a successor has gained."""
        return max(self.proven, self.first_incumbent.level_beside)

    def face_successor(self) -> bool:
        """False if it holds nothing that is worth keeping."""
        if self.first_incumbent.beside >= LEARNING_TURNS:
            self.successor = Tally()
        return bool(self.successor or self.alarm or not self.is_new)

    def bequeath(self, is_own: bool) -> "Rivalry":
        """For a newcomer that is held to this release's level, or its incumbent's, and faces the other."""
        seen = self.successor or self.first_incumbent
        own, beside = Tally(0, 0, seen.turns, seen.failures), Tally(0, 0, seen.beside, seen.failures_beside)
        if is_own:
            own = own if own.beside >= LEARNING_TURNS else msgspec.structs.replace(self.first_incumbent)
            return Rivalry(True, first_incumbent=own, successor=beside, proven=self.proven)
        return Rivalry(
            True, first_incumbent=beside, successor=own, proven=0.0 if self.successor else self.proven
        )

    def weigh(self, tested: Tally, scored: Tally, at: float, luck: float) -> float:
        """Takes one table, and returns the strongest evidence. `luck` is uniform from 0 to 1."""
        if self.taken_back:
            self._unlearn_when_due(scored.turns, at)
        if not self.is_new and self.usual.turns < LEARNING_TURNS:
            self._learn(tested, scored)
            return 0.0
        if self.is_new:
            self._note_levels(tested)
        # The neighbours are given the failures that set this slice apart even when it is healthy.
        added = int(self._handicap() * (tested.beside - tested.failures_beside) + luck)
        steps = _evidence(tested.turns, tested.failures, tested.beside, tested.failures_beside + added)
        strongest = 0.0
        for index, step in enumerate(steps):
            bet = self.bets[index]
            if bet is None and step > 0:
                bet = self.bets[index] = Bet(at)
            if bet is None:
                if index == 0:
                    self._learn(tested, scored)
                continue
            bet.evidence += step
            bet.tested.add(tested)
            bet.scored.add(scored)
            strongest = max(strongest, bet.evidence)
            if bet.evidence <= 0:
                self._end_bet(index)
        return strongest

    def conclude(self, min_drop: float) -> Alarm | None:
        """Ends the bets once one has won. None if the gap, though real, is too small to page for."""
        bet = max(filter(None, self.bets), key=lambda each: each.evidence)
        current, baseline, healthy = bet.scored.level, bet.scored.level_beside, bet.tested.level_beside
        if self.is_new:
            baseline, healthy = (level * (1 - self._handicap()) for level in (baseline, healthy))
            is_tripled = 1 - current >= RARE_FACTOR * (1 - baseline)
            matters = baseline - current >= (min(min_drop, RARE_RISE) if is_tripled else min_drop)
        else:
            shared_fall = max(0.0, self.usual_scored.level_beside - baseline)
            baseline, healthy = self.usual_scored.level, self.usual.level
            matters = baseline - shared_fall - current >= max(min_drop, COLLAPSE)
        failing_rate = min(0.99, 1 - bet.tested.level)
        healthy_rate = max(1 - healthy, failing_rate / 10)
        if not (matters and healthy_rate < failing_rate):
            for index in range(len(self.bets)):
                self._end_bet(index)
            return None
        self.drop_bets()
        self.alarmed_since = bet.since
        # The turns that raised the alarm overstate the gap, and a recovery from that would come too easily.
        failing_rate = (healthy_rate + 2 * failing_rate) / 3
        return Alarm(bet.since, baseline, current, healthy_rate, failing_rate)

    def take_back(self, failures: float, at: float, now: float) -> None:
        """Takes a corrected run of the time `at`. Those of an alarm were never learned."""
        if not (self.is_new or self.alarm or 0 <= at - self.alarmed_since < DAY_S):
            self.taken_back, self.turns_since = self.taken_back + failures, 0.0
            self.expected_until = max(self.expected_until, expected_until(at, now))

    def _unlearn_when_due(self, turns: float, at: float) -> None:
        """Only once corrections have stopped, or a slice whose runs are always slow would page."""
        self.turns_since += turns
        missed = self.turns_since * self.taken_back / max(1.0, self.usual_scored.turns)
        if at > self.expected_until and missed >= min(MISSED_CORRECTIONS, self.taken_back / 2):
            kept = max(0.0, 1 - self.taken_back / max(1e-9, self.usual_scored.failures))
            self.usual.failures *= kept
            self.usual_scored.failures *= kept
            self.taken_back = 0.0

    def drop_bets(self) -> None:
        """What they saw is not learned as usual."""
        self.bets, self.waiting = [None] * len(ODDS_RATIOS), {}

    def _end_bet(self, index: int) -> None:
        bet, self.bets[index] = self.bets[index], None
        if bet and index == 0:
            self._learn(bet.tested, bet.scored)

    def _learn(self, tested: Tally, scored: Tally) -> None:
        if not self.is_new:
            kept = 0.5 if self.usual.turns > REMEMBERED_TURNS else 1
            self.usual.add(tested, kept)
            self.usual_scored.add(scored, kept)
            self.taken_back *= kept

    def _note_levels(self, tested: Tally) -> None:
        (tally := self.successor or self.first_incumbent).add(tested)
        level, turns = (tally.level, tally.turns) if self.successor else (tally.level_beside, tally.beside)
        if turns >= LEARNING_TURNS:
            self.proven = max(self.proven, wilson(level, turns)[0])

    def _handicap(self) -> float:
        """The share of turns that the slice may fail for lasting reasons of its own."""
        if not self.is_new:
            lowest, beside = wilson(self.usual.level, self.usual.turns)[0], self.usual.level_beside
        elif self.successor:  # after an outage, a bet sees the successor's level long before its mean does
            lately = [wilson(bet.tested.level_beside, bet.tested.beside)[0] for bet in self.bets if bet]
            lowest, beside = self.bar, max([self.successor.level_beside, *lately])
        else:
            return 0.0
        return max(0.0, 1 - lowest / max(1e-9, beside))


@lru_cache(maxsize=4096)
def _evidence(*table: float) -> tuple[float, ...]:
    """The log likelihood ratio of each bet, given the table's totals (Fisher's noncentral distribution)."""
    turns, failures, beside, failures_beside = map(int, table)
    total = failures + failures_beside
    ways = [math.comb(turns, own) * math.comb(beside, total - own) for own in range(min(turns, total) + 1)]
    means = (sum(count * odds**own for own, count in enumerate(ways)) / sum(ways) for odds in ODDS_RATIOS)
    return tuple(
        min(MOST_PER_TABLE, failures * math.log(odds) - math.log(mean)) - FADING * turns
        for odds, mean in zip(ODDS_RATIOS, means, strict=True)
    )
