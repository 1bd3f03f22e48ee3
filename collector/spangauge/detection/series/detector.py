"""A mixture of Shiryaev-Roberts e-detectors (Shin, Ramdas and Rinaldo) with a learned baseline.

Every observation starts a new unit of wealth on the bet that scores are below the baseline. While they are
not, the bets are fair at best, so wealth takes on average `threshold` observations or more to reach it.

Where the signal has a rhythm, the bets are placed against the level of the hour. Scores are then kept with
that hour's dip added back, so that the search for a change point and the test of recovery see a flat series.
"""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from spangauge.detection.series.baseline import Baseline
from spangauge.detection.series.bets import bets_against, wealth_from
from spangauge.detection.series.correction import Correction, Value, When, position_at
from spangauge.detection.series.drop import Drop
from spangauge.detection.series.episode import Episode
from spangauge.detection.series.hindsight import Hindsight
from spangauge.detection.series.history import Block, Observation, coarsened, evidence_of_difference, merged
from spangauge.detection.series.norm import HealthyBand, Norm
from spangauge.detection.series.rhythm import HOUR_S, Rhythm, collapse
from spangauge.detection.series.trail import Trail

MIN_EVIDENCE = 8.0
"""The log-likelihood ratio that confirms an alarm. Unlike the bets, it allows for error in the baseline."""
WARM_UP = 50
MAX_LAG = 600
LAG_SHARE = 0.25
"""The newest observations stay out of the baseline until a drop among them would have been noticed."""
MAX_REVIEW_INTERVAL = 128
ASIDE_BLOCK, ASIDE_BLOCKS = 100, 4
FLOOR = 1e-6
NEAR_FLOOR = 0.1


class Detector(msgspec.Struct):
    """Tells whether a stream of scores from 0 to 1 has got worse, in constant time and memory.

    Args:
        threshold: The least mean number of healthy observations between false alarms. Above 1.
        min_drop: The smallest fall in the mean that matters. 0.02 is two points.
        is_quality: False for behaviour, in which rare events are no disaster and rhythms can be deep.

    Example:
        detector = Detector(threshold=1e6, min_drop=0.02)
        degraded = [detector.observe(score) for score in [1.0] * 500 + [0.0] * 10]
        assert degraded[-1] and detector.baseline == 1.0
    """

    threshold: float = 1e6
    min_drop: float = 0.02
    is_quality: bool = True
    _healthy: Baseline = msgspec.field(default_factory=Baseline)
    _trail: Trail = msgspec.field(default_factory=Trail)
    _review_after: int = 8
    _bets: list[tuple[float, float]] = []
    _wealth: list[float] = []
    _episode: Episode | None = None
    _rhythm: Rhythm = msgspec.field(default_factory=Rhythm)
    _dip: float = 0.0
    recovered_from: float | None = None
    """The worst level of the latest episode that has ended."""
    # The first format of saved state has these in place of the trail.
    _learned: tuple[Block, ...] = ()
    _lagging: tuple[Block, ...] = ()
    _fresh: tuple[Observation, ...] = ()
    _aside: tuple[Block, ...] = ()
    _hindsight: Hindsight = msgspec.field(default_factory=Hindsight)

    def __post_init__(self) -> None:
        if not self.threshold > 1:
            raise ValueError(f"threshold must be above 1, not {self.threshold!r}")
        if not 0 < self.min_drop < 1:
            raise ValueError(f"min_drop must be between 0 and 1 (0.02 is two points), not {self.min_drop!r}")
        if self._learned or self._lagging or self._fresh:
            self._trail = Trail.of(list(self._learned), self._lagging)
            for observation in self._fresh:
                self._trail.add(*observation)
            self._learned = self._lagging = self._fresh = ()

    def observe(self, score: float, at: float = 0.0, runs: int = 1, total: float | None = None) -> bool:
        """Takes one independent observation, and returns True while the stream is degraded.

        Args:
            score: From 0 to 1. Higher is better.
            at: Its time in seconds, from which the rhythm is learned and `changed_at` is estimated.
            runs: How many runs the score stands for, such as the turns of a conversation.
            total: The sum of those runs' values, for `baseline` and `current`. By default `score * runs`.
        """
        if not 0 <= score <= 1:
            raise ValueError(f"A score must be from 0 to 1, not {score!r}")
        score = float(score)  # in one of NumPy's narrow types, wealth would overflow
        total = score * runs if total is None else total
        if at >= self._rhythm.ends_at:
            self._turn_hour(at)
        self._rhythm.count(score, at, runs, total)
        fresh = self._trail.add(score + self._dip, at, runs, total)
        if self._episode is not None:
            self._aside = ()
            if fresh >= self._review_after:
                self._follow(self._episode)
            return self._episode is not None
        self._wealth = wealth = [
            (held + 1) * (gain - loss * score)
            for held, (gain, loss) in zip(self._wealth, self._bets)  # noqa: B905 - equal by construction
        ]
        if sum(wealth) > self.threshold * len(wealth):
            return self._confirm()
        if fresh >= self._review_after:
            self._review()
        return False

    def observe_late(self, score: float, at: float, runs: int, total: float) -> bool:
        """As `observe`, for a crash. It is known only after later runs, and is put among those of its time.

        Otherwise the crashes of a batch job's last minutes would come in a row, and look like an outage.
        """
        late = Correction(When(at, at, at), None, Value(score, runs, total), stands_alone=True)
        if self._episode:
            self._hindsight.appended_until = self._episode.reach(self._trail.fresh_block())
        elif self._hindsight.leaves_out(at):
            return False
        if self._episode or not self._hindsight.insert(late, self._healthy, self._trail, self._rhythm):
            return self.observe(score, at, runs, total)
        if not self._bets:
            return False
        self._place_bets()
        return self._confirm_until(at)

    def skip_crashes(self, since: float, until: float) -> None:
        """Crashes were counted as they arrived in this time. With its own as well, it would have double."""
        self._hindsight.covered = since, until

    def set_aside(self, score: float, at: float, runs: int, total: float) -> None:
        """Takes an observation that is no evidence about the episode, but is the level if it is accepted."""
        if at >= self._rhythm.ends_at:
            self._turn_hour(at)
        *older, latest = self._aside or (Block(),)
        new = Block.of([(score + self._dip, at, runs, total)])
        blocks = (*older, latest + new) if latest.size < ASIDE_BLOCK else (*older, latest, new)
        self._aside = blocks[-ASIDE_BLOCKS:]

    def correct(self, corrections: Sequence[Correction]) -> None:
        """Changes past observations, and with them the baseline, the rhythm and the evidence so far."""
        parts = self._healthy, self._trail, self._rhythm, self._episode
        has_changed = self._hindsight.correct(corrections, *parts, self.is_quality)
        if self._episode or not self._bets:
            return
        if self._rhythm.is_outdated:
            self._refit()
        elif not has_changed:
            return
        if self._rhythm.shape is None and self._healthy.learned.size < WARM_UP / 2:
            self._bets, self._wealth = [], []
            return
        self._place_bets()
        blocks = self._trail.blocks()
        self._wealth = [wealth_from(blocks, bet, self._dip, self.threshold) for bet in self._bets]

    @property
    def baseline(self) -> float | None:
        """The healthy level at this hour, or None while it is being learned."""
        expected = self.expected(self._rhythm.hour * HOUR_S)
        return expected.level if expected else None

    def expected(self, at: float) -> HealthyBand | None:
        """What is healthy at a time in seconds, past or future, or None while that is being learned."""
        if not self._bets:
            return None
        hour = int(at // HOUR_S)
        return self._norm(hour).shown(self._healthy.learned, self._rhythm, hour)

    @property
    def current(self) -> float | None:
        """The level now, while degraded."""
        return self._episode.present().level if self._episode else None

    @property
    def worst(self) -> float | None:
        """The worst level since the drop, while degraded."""
        return self._episode.worst().level if self._episode else None

    @property
    def changed_at(self) -> float | None:
        """The estimated time of the drop, while degraded."""
        return self._episode.changed_at if self._episode else None

    @property
    def is_at_floor(self) -> bool:
        """Whether all that it has learned is 0, from which no drop can show."""
        learned = self._healthy.learned
        return learned.size > 0 and learned.mean < FLOOR

    @property
    def rests_on_crashes(self) -> bool:
        """Whether an accepted level is little but crashes in a row, which is how a batch job's last come."""
        level = self._healthy.learned
        return level.total < NEAR_FLOOR * level.size and self._hindsight.appended_until >= level.first_at > 0

    @property
    def knows_level_aside(self) -> bool:
        """Whether enough was set aside to make a baseline."""
        return merged(self._aside).size >= WARM_UP

    def since_change(self) -> Block:
        """While degraded, the observations from the change point on."""
        blocks = [self._episode.first or Block(), *self._episode.blocks] if self._episode else []
        return merged([*blocks, self._trail.fresh_block()])

    def dismiss(self) -> None:
        """Ends the episode, whose observations proved wrong, and keeps the baseline."""
        if self._episode:
            self._rhythm.judge_dip(self._episode.changed_at, is_collapse=True)
            self._hindsight.note_end(self._episode, self._trail.fresh_block())
        self._episode, self._aside = None, ()
        self._trail.clear_fresh()
        self._allow_for_dip()

    def accept(self, mirror: "Detector | None" = None) -> None:
        """Ends the episode, and makes its present level the baseline at once.

        Args:
            mirror: A detector that sees the same scores upside down, and takes the new level too.
        """
        if (episode := self._episode) is None:
            return
        if self._trail.fresh:
            episode.add(self._trail.fresh_block())
        aside, self._aside = merged(self._aside), ()
        present = aside if aside.size >= WARM_UP else episode.present()
        change = present.mean - self._healthy.learned.mean
        self.skip_crashes(episode.changed_at, episode.reach(present))
        self._restart(present, episode.changed_at, change)
        if mirror is not None:
            mirror._restart(present.mirrored(), episode.changed_at, -change)

    def _restart(self, level: Block, changed_at: float, change: float) -> None:
        self._rhythm.accept(changed_at, level.first_at, change)
        self._healthy, self._episode, self._review_after = Baseline(level), None, 8
        self._trail, self._wealth = Trail.of([level]), []
        if self._rhythm.shape:
            self._refit()
        self._place_bets()

    def _turn_hour(self, at: float) -> None:
        self._rhythm.turn_to(at)
        if self._bets:
            if self._episode is None and self._rhythm.is_due:
                self._refit()
            self._place_bets()

    def _refit(self) -> None:
        was_steady = self._rhythm.shape is None
        spread = max(
            self._healthy.learned, merged(self._trail.learned_blocks()), key=attrgetter("size")
        ).spread
        self._rhythm.refit(spread, self._norm().least_drop, self.is_quality)
        if (shape := self._rhythm.shape) is None:
            return
        if was_steady:
            self._trail.learned = b""  # their dips were not added back, and would pass for a change point
        healthy = shape.as_block(spread)
        self._trail.shift(healthy.mean - self._healthy.learned.mean)
        self._healthy = Baseline(healthy)

    def _norm(self, hour: int | None = None) -> Norm:
        hour = self._rhythm.hour if hour is None else hour
        return Norm.of(self._healthy.learned, self._rhythm, hour, self.min_drop, self.is_quality)

    def _review(self) -> None:
        self._hindsight.catch_up(self._trail, self.is_quality)
        ripe, lagging = self._trail.ripen(self._healthy.learned.size, MAX_LAG, LAG_SHARE)
        if ripe.size and self._rhythm.shape is None:
            self._healthy.learn(ripe, self._norm().least_drop)
        self._review_after = min(MAX_REVIEW_INTERVAL, 8 + self._healthy.learned.size // 20)
        if self._healthy.learned.size + lagging >= WARM_UP:
            self._place_bets()

    def _place_bets(self) -> None:
        self._bets = bets_against(self._norm())
        self._allow_for_dip()
        self._wealth = [*self._wealth, *[0.0] * len(self._bets)][: len(self._bets)]

    def _allow_for_dip(self) -> None:
        """Where a dip's edge is uncertain, the doubt neither opens an episode nor ends one."""
        self._dip = 0.0
        if shape := self._rhythm.shape:
            level = (shape.highest_near if self._episode else shape.lowest_near)(self._rhythm.hour)
            self._dip = self._healthy.learned.mean - min(1.0, max(0.0, level))

    def _confirm(self) -> bool:
        """The bets have raised an alarm. Opens an episode if the likeliest drop is real and matters."""
        healthy, norm = self._healthy.learned, self._norm()
        drop = Drop.likeliest(self._trail.blocks(), healthy, norm)
        if not self._is_real(drop, healthy):
            self._wealth = [held / 10 for held in self._wealth]
            return False
        self._wealth = [0.0] * len(self._bets)
        return drop.matters(healthy, norm) and self._open(drop, healthy)

    def _confirm_until(self, at: float) -> bool:
        """The same for the observations up to a crash's time. The crashes of later ones are still to come."""
        healthy, norm, blocks = self._healthy.learned, self._norm(), self._trail.blocks()
        drop = Drop.likeliest(blocks[: position_at(blocks, at) + 1], healthy, norm)
        if self._rhythm.shape is None and healthy.last_at >= drop.since.first_at:
            # The baseline has learned from the stretch in doubt, so only the runs before it can tell.
            healthy = merged(blocks[: drop.position])
        if not (healthy.size and drop.matters(healthy, norm)):
            return False
        against = Norm.of(healthy, self._rhythm, self._rhythm.hour, self.min_drop, self.is_quality)
        is_alarm = drop.would_alarm(against, self._dip, self.threshold)
        return is_alarm and self._is_real(drop, healthy) and self._open(drop, healthy)

    def _is_real(self, drop: Drop, healthy: Block) -> bool:
        self._hindsight.catch_up(self._trail, self.is_quality)
        if evidence_of_difference(healthy, drop.since) < MIN_EVIDENCE:
            return False
        return not self._hindsight.expects_correction(
            self._trail.blocks(), drop.since, healthy, self._norm().margin, self.threshold
        )

    def _open(self, drop: Drop, healthy: Block) -> bool:
        before = self._trail.learned_blocks()[: drop.position]
        self._wealth = [0.0] * len(self._bets)
        if self._rhythm.shape is None and WARM_UP <= merged(before).size < healthy.size:
            self._healthy = Baseline(merged(before))  # the drop began among what was learned
            self._place_bets()
        else:
            self._healthy = Baseline(healthy)
        self._episode = Episode(drop.since.first_at, coarsened(drop.blocks[drop.position :]))
        self._trail, self._review_after = Trail.of(before), 4
        self._allow_for_dip()
        return True

    def _follow(self, episode: Episode) -> None:
        episode.add(self._trail.fresh_block())
        self._hindsight.catch_up(self._trail, self.is_quality)
        self._trail.clear_fresh()
        self._review_after = min(16, 4 + len(episode.blocks) // 8)
        healthy, norm = self._healthy.learned, self._norm()
        if episode.has_recovered(healthy, max(norm.least_drop, norm.wander)):
            worst = episode.worst()
            self._trail.hold_back(self._hindsight.note_recovery(episode, MAX_LAG))
            self._episode, self.recovered_from = None, worst.level
            self._allow_for_dip()
            depth = healthy.mean - worst.mean - 2 * worst.standard_error
            self._rhythm.judge_dip(episode.changed_at, is_collapse=depth > collapse(self.is_quality))
