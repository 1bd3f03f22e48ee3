"""Puts corrected runs and late crashes into all that a detector has learned, as if they had come in time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

import msgspec

from spangauge.detection.series.baseline import DAY_S, Baseline
from spangauge.detection.series.correction import Correction, When, find_holder, position_at, reaches
from spangauge.detection.series.episode import Episode
from spangauge.detection.series.history import Block, coarsened, evidence_of_difference, merged, tails
from spangauge.detection.series.rhythm import HOUR_S, Rhythm
from spangauge.detection.series.trail import Trail

EPISODES_KEPT = 8
PATIENCE = 1.5
"""After a correction, more are expected for this many times as long as it took."""
LONGEST_WAIT_S = 2 * DAY_S
"""No correction takes this long. A run that seems older was dated by a wrong clock."""
HEAD_START_S = 60.0
"""An agent's first crashes may be this much older than the end of its first whole run."""


def expected_until(at: float, now: float) -> float:
    """Until when more corrections are expected, after one of a run of the time `at`."""
    return now + PATIENCE * min(now - at, LONGEST_WAIT_S)


class Spell(msgspec.Struct, array_like=True, gc=False):
    """A time in which corrections keep raising what was learned."""

    first_at: float
    last_at: float
    """The times of the run whose correction began it, and of the latest corrected run."""
    ends_at: float = 0.0
    gain: float = 0.0
    seen: list[Block] = []
    """The observations as they first came, which no correction changes."""


class Hindsight(msgspec.Struct, array_like=True):
    episodes: list[tuple[float, float]] = []
    """The times of the latest ones that ended. Their observations were never part of the baseline."""
    spell: Spell | None = None
    inserted_until: float = 0.0
    """The time of the latest crash that was inserted. Those of later runs are still to come."""
    appended_until: float = 0.0
    """How far the latest episode had got when a crash was last counted in it, as it arrived."""
    covered: tuple[float, float] = (0.0, 0.0)
    """A time whose crashes are left out, since those that arrived in it stand in for them."""

    def note_recovery(self, episode: Episode, most: int) -> list[Block]:
        """Returns the last observations, whose crashes are still to come and may disprove the recovery."""
        blocks, cut = episode.blocks, len(episode.blocks)
        if self.appended_until or self.inserted_until:
            most = min(most, episode.present().size)
            for position, tail in tails(blocks):
                if not position or tail.size > most or tail.first_at <= self.appended_until:
                    break
                cut = position
        self.note_end(Episode(episode.changed_at, blocks[:cut]), Block())
        return blocks[cut:]

    def note_end(self, episode: Episode, fresh: Block) -> None:
        self.episodes = [*self.episodes, (episode.changed_at, episode.reach(fresh))][-EPISODES_KEPT:]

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
        self.catch_up(trail, is_quality)
        learned, lagging, fresh = trail.learned_blocks(), trail.lagging_blocks(), trail.fresh_blocks()
        middle = episode.blocks if episode else lagging  # nothing lags during an episode
        blocks, ripe = [*learned, *middle, *fresh], len(learned)
        reach, whole = reaches(blocks), merged(blocks)
        worth = whole.size / whole.runs if is_quality and whole.runs else 1.0
        usual, now = healthy.learned.mean if healthy.learned.size else 1.0, reach[-1] if reach else 0.0
        has_found, untouched = False, blocks.copy()
        for each in corrections:
            at, shape = each.when.at, rhythm.shape
            dip = _dip(healthy, rhythm, at)
            was_degraded = any(began <= at <= ended for began, ended in self.episodes)
            was_degraded |= episode is not None and at >= episode.changed_at
            first = ripe if was_degraded else 0
            # A score's drop is not rewritten: `Signal` weighs the amendments against it.
            last = ripe if episode and is_quality else len(blocks)
            searched = blocks[first:last], reach[first:last]
            if each.when.is_late and is_quality and _has_place(blocks, reach, at):
                in_place = each._replace(when=When(at, at, at))
                each = in_place if find_holder(*searched, in_place, is_quality, dip) else each
            holder = find_holder(*searched, each, is_quality, dip)
            if holder:
                position = first + holder[0]
                blocks[position], has_found = holder[1], True
                if position < ripe and shape is None:
                    end = reach[position]
                    when = When(end, end, end) if end < each.when.since else each.when
                    healthy.correct(each._replace(when=when), is_quality, may_empty=episode is None)
            # Behaviour has no observation for an agent's first runs.
            is_in_hour = bool(holder or is_quality) and rhythm.correct(each, worth)
            if not (was_degraded or holder or is_in_hour):
                continue
            gain = worth * each.gain(usual)
            if gain > 0 and (self.spell is None or at > self.spell.ends_at):
                # Crashes are counted late, so the runs up to the first one look better than those after it.
                known = position_at(untouched, self.inserted_until) if self.inserted_until >= at else None
                seen = untouched[bisect_right(reach, each.when.until) + 1 : known]
                self.spell, trail.read = Spell(at, at, at, seen=_without_dips(seen, is_quality)), len(fresh)
            if spell := self.spell:
                spell.gain += gain
                if gain > 0:
                    spell.last_at = max(spell.last_at, at)
                    spell.ends_at = max(spell.ends_at, expected_until(at, now))
        if not has_found:
            return False
        middle, fresh = blocks[ripe : ripe + len(middle)], blocks[ripe + len(middle) :]
        if episode:
            episode.blocks = [each for each in middle if each.size] or episode.blocks
        trail.rewrite(blocks[:ripe], [] if episode else middle, fresh)
        return True

    def leaves_out(self, at: float) -> bool:
        """Whether a crash of this time is no news."""
        return any(began <= at <= ended for began, ended in (*self.episodes, self.covered))

    def insert(self, late: Correction, healthy: Baseline, trail: Trail, rhythm: Rhythm) -> bool:
        """Adds a score's observation at its own time. False if it has no place among the others."""
        self.catch_up(trail, is_quality=True)
        parts = learned, lagging, fresh = trail.learned_blocks(), trail.lagging_blocks(), trail.fresh_blocks()
        blocks, at = [*learned, *lagging, *fresh], late.when.at
        reach = reaches(blocks)
        if late.new is None or not _has_place(blocks, reach, at):
            return False
        (score, runs, total), position = late.new, bisect_left(reach, at)
        dip = _dip(healthy, rhythm, at)
        rhythm.correct(late, worth=1)
        if position < len(learned) and rhythm.shape is None:
            healthy.correct(late, is_quality=True, may_empty=False)
        new = Block.of([(score + dip, at, runs, total)])
        if position < len(learned):
            learned[position] = learned[position].holding(new)
        elif (position := position - len(learned)) < len(lagging):
            lagging[position] = lagging[position].holding(new)
        else:
            fresh.insert(position - len(lagging), new)
        trail.rewrite(*parts)
        self.inserted_until = max(self.inserted_until, at)
        if self.spell:
            self.spell.seen = coarsened([*self.spell.seen, new.shifted(-dip)])
        return True

    def catch_up(self, trail: Trail, is_quality: bool) -> None:
        """Call it before fresh observations are changed or merged."""
        if (spell := self.spell) and (new := trail.unread()):
            spell.seen = coarsened(spell.seen + _without_dips(new, is_quality))
            if new[-1].last_at > spell.ends_at:
                self.spell = None

    def expects_correction(
        self, blocks: list[Block], drop: Block, healthy: Block, margin: float, threshold: float
    ) -> bool:
        """Whether a drop only continues the failures that were taken back until now.

        The baseline is corrected and the newest runs are not yet, so a steady share of slow runs would page.
        Old runs are therefore judged as corrected, and recent ones against each other as they first came.
        """
        if (spell := self.spell) is None or spell.gain <= 0:
            return False
        proof, reach = math.log(threshold), reaches(blocks)
        final_until = reach[-1] - (spell.ends_at - spell.last_at)
        suspects = [tail for _, tail in tails(blocks[: bisect_right(reach, final_until)])]
        if change := _last_change(spell.seen, proof):
            before, after = change
            if after.first_at > final_until and before.mean - after.mean >= margin:
                return False
            # Once the slow runs have stopped, what still fails is real. The change is dated only roughly.
            if spell.last_at < (after.first_at + after.last_at) / 2:
                if drop.first_at >= after.first_at:
                    return False
                suspects.append(after)
        return not any(
            healthy.mean - each.mean >= margin and evidence_of_difference(healthy, each) >= proof
            for each in suspects
        )


def _dip(healthy: Baseline, rhythm: Rhythm, at: float) -> float:
    """What was added to the scores of this time."""
    return healthy.learned.mean - rhythm.shape.lowest_near(int(at // HOUR_S)) if rhythm.shape else 0.0


def _has_place(blocks: list[Block], reach: list[float], at: float) -> bool:
    """A drop would not show in a block that holds most of the history, or if the runs' dates stand still."""
    if not blocks or at > reach[-1]:
        return False
    if at > reach[0]:
        return True
    first, rest = blocks[0], merged(blocks[1:])
    return first.size < rest.size and first.first_at - HEAD_START_S < at and first.last_at < rest.last_at


def _without_dips(blocks: list[Block], is_quality: bool) -> list[Block]:
    """A score's dips were shaped by hours that are not corrected yet."""
    return [each.shifted(each.level - each.mean) for each in blocks] if is_quality else blocks


def _last_change(blocks: Sequence[Block], proof: float) -> tuple[Block, Block] | None:
    """The observations before and after the latest point at which their level clearly changed."""
    splits = zip(accumulate(blocks[:-1]), reversed(list(tails(blocks[1:]))), strict=True)
    best, found = proof, None
    for before, (position, after) in splits:
        if (evidence := evidence_of_difference(before, after)) >= best:
            best, found = evidence, (position + 1, (before, after))
    return found and (_last_change(blocks[found[0] :], proof) or found[1])
