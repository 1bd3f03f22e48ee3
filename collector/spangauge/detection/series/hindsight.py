"""Puts corrected runs into all that a detector has learned, as if they had been so from the start."""

import math
from collections.abc import Sequence

import msgspec

from spangauge.detection.series.baseline import DAY_S, Baseline
from spangauge.detection.series.correction import Correction, When, find_holder, reaches
from spangauge.detection.series.episode import Episode
from spangauge.detection.series.history import Block, evidence_of_difference, merged
from spangauge.detection.series.rhythm import HOUR_S, Rhythm
from spangauge.detection.series.shape import Hour
from spangauge.detection.series.trail import Trail

EPISODES_KEPT = 8
PATIENCE = 1.5
"""After a correction, more are expected for this many times as long as it took."""
LEAST_PART = 1 / 3
"""A drop is like a spell's from this part of its depth. Some of its runs are corrected already."""
LONGEST_WAIT_S = 2 * DAY_S
"""No correction takes this long. A run that seems older was dated by a wrong clock."""


def expected_until(at: float, now: float) -> float:
    """Until when more corrections are expected, after one of a run of the time `at`."""
    return now + PATIENCE * min(now - at, LONGEST_WAIT_S)


class Spell(msgspec.Struct, array_like=True, gc=False):
    """A time in which corrections keep raising what was learned."""

    first_at: float
    last_at: float
    """The times of the corrected runs."""
    ends_at: float = 0.0
    gain: float = 0.0


class Hindsight(msgspec.Struct, array_like=True):
    episodes: list[tuple[float, float]] = []
    """The times of the latest ones that ended. Their observations were never part of the baseline."""
    spell: Spell | None = None

    def note_end(self, episode: Episode, fresh: Block) -> None:
        ended_at = reaches([*episode.blocks, fresh])[-1]
        self.episodes = [*self.episodes, (episode.changed_at, ended_at)][-EPISODES_KEPT:]

    def correct(
        self,
        corrections: Sequence[Correction],
        healthy: Baseline,
        trail: Trail,
        rhythm: Rhythm,
        episode: Episode | None,
        is_quality: bool,
    ) -> bool:
        """Tells whether any observation was found among the recent ones."""
        learned, lagging, fresh = trail.learned_blocks(), trail.lagging_blocks(), trail.fresh_blocks()
        middle = episode.blocks if episode else lagging  # nothing lags during an episode
        blocks, ripe = [*learned, *middle, *fresh], len(learned)
        reach, whole = reaches(blocks), merged(blocks)
        worth = whole.size / whole.runs if is_quality and whole.runs else 1.0
        usual, now = healthy.learned.mean if healthy.learned.size else 1.0, reach[-1] if reach else 0.0
        has_found = False
        for each in corrections:
            at, shape = each.when.at, rhythm.shape
            dip = healthy.learned.mean - shape.lowest_near(int(at // HOUR_S)) if shape else 0.0
            was_degraded = any(began <= at <= ended for began, ended in self.episodes)
            was_degraded |= episode is not None and at >= episode.changed_at
            first = ripe if was_degraded else 0
            # A score's drop is not rewritten: `Signal` weighs the amendments against it.
            last = ripe if episode and is_quality else len(blocks)
            holder = find_holder(blocks[first:last], reach[first:last], each, is_quality, dip)
            if holder:
                position = first + holder[0]
                blocks[position], has_found = holder[1], True
                if position < ripe and shape is None:
                    end = reach[position]
                    when = When(end, end, end) if end < each.when.since else each.when
                    healthy.correct(each._replace(when=when), is_quality, may_empty=episode is None)
            # Behaviour has no observation for an agent's first runs.
            is_in_hour = bool(holder or is_quality) and rhythm.correct(each, worth)
            if was_degraded:
                self._prolong_spell(at, now)
            elif holder or is_in_hour:
                self._note_gain(worth * each.gain(usual), at, now)
        if not has_found:
            return False
        middle, fresh = blocks[ripe : ripe + len(middle)], blocks[ripe + len(middle) :]
        if episode:
            episode.blocks = [each for each in middle if each.size] or episode.blocks
        trail.rewrite(blocks[:ripe], [] if episode else middle, fresh)
        return True

    def _note_gain(self, gain: float, at: float, now: float) -> None:
        if gain > 0:
            if self.spell is None or at > self.spell.ends_at:
                self.spell = Spell(at, at, at)
            self.spell.first_at = min(self.spell.first_at, at)
            self._prolong_spell(at, now)
        if self.spell:
            self.spell.gain += gain

    def _prolong_spell(self, at: float, now: float) -> None:
        if (spell := self.spell) and at <= spell.ends_at:
            spell.last_at = max(spell.last_at, at)
            spell.ends_at = max(spell.ends_at, expected_until(at, now))

    def expects_correction(
        self, blocks: list[Block], drop: Block, rhythm: Rhythm, threshold: float, is_quality: bool
    ) -> bool:
        """Whether a drop only continues the failures that were taken back until now.

        The baseline is corrected and the newest runs are not yet, so a steady share of slow runs would page.
        """
        if (spell := self.spell) is None or spell.gain <= 0 or drop.last_at > spell.ends_at:
            return False
        if rhythm.shape and is_quality:  # without the dips, which uncorrected hours have shaped
            drop, *blocks = (each.shifted(each.level - each.mean) for each in (drop, *blocks))
        if rhythm.shape:  # the blocks begin when the shape did
            hours = [
                each for each in rhythm.hours.trusted() if (each.number + 1) * HOUR_S <= blocks[0].first_at
            ]
            blocks = [*map(_as_block, hours), *blocks]
        corrected = _between(blocks, spell.first_at, spell.last_at)
        if not corrected.size:
            return False
        total = max(0.0, corrected.total - spell.gain)
        as_first_seen, proof = Block(corrected.size, total, total), math.log(threshold)
        # A block that is partly corrected would make the runs after the spell look healthier than they were.
        uncorrected = [each for each in blocks if min(each.first_at, each.last_at) > spell.last_at]
        pause = _between(uncorrected, spell.last_at, drop.first_at)
        is_better = pause.size and pause.mean > as_first_seen.mean
        if is_better and evidence_of_difference(as_first_seen, pause) >= proof:
            return False
        # A few corrected runs are too few for that proof, but the drop then stands out from the pause.
        if pause.size and pause.mean > drop.mean and evidence_of_difference(pause, drop) >= proof:
            return False
        if drop.mean < as_first_seen.mean:
            return evidence_of_difference(as_first_seen, drop) < proof
        return corrected.mean - drop.mean >= LEAST_PART * (corrected.mean - as_first_seen.mean)


def _as_block(hour: Hour) -> Block:
    start = hour.number * HOUR_S
    return Block(round(hour.size), hour.size * hour.mean, first_at=start, last_at=start + HOUR_S)


def _between(blocks: Sequence[Block], start: float, end: float) -> Block:
    """About the observations of that time, as if each were a yes or a no."""
    size = total = 0.0
    for block in blocks:
        first, last = sorted((block.first_at, block.last_at))
        overlap = min(end, last) - max(start, first)
        part = max(0.0, overlap) / (last - first) if last > first else float(overlap >= 0)
        size, total = size + part * block.size, total + part * block.total
    total *= round(size) / size if size else 0.0
    return Block(round(size), total, total)
