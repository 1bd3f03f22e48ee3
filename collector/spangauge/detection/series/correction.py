"""A correction of one run's value, and what it does to the sum of observations that holds the run."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from spangauge.detection.series.history import Block

ROUNDING = 1e-3


class Value(NamedTuple):
    """As `Detector.observe` takes it."""

    score: float
    runs: int
    total: float


class When(NamedTuple):
    at: float
    """The run's own time."""
    since: float
    until: float
    """It was counted among the runs of these times, since a crash or a turn is counted late or early."""
    is_late: bool = False
    """A crash that was counted at its own time instead, if that had a place for it."""


class Correction(NamedTuple):
    when: When
    old: Value | None
    new: Value | None
    """Either is None if the run had, or has, no value."""
    stands_alone: bool = False
    """The run is an observation of its own, also among conversations."""

    def mirrored(self) -> "Correction":
        old, new = (each and each._replace(score=1 - each.score) for each in (self.old, self.new))
        return self._replace(old=old, new=new)

    def gain(self, usual: float) -> float:
        return (self.new.score if self.new else usual) - (self.old.score if self.old else usual)

    def applied_to(self, block: Block, is_quality: bool) -> Block | None:
        """None if the block cannot have held the old value."""
        old, new = self.old or _NOTHING, self.new or _NOTHING
        runs, run_total = block.runs - old.runs, block.run_total - old.total
        if not block.size or runs < 0 or (is_quality and not -ROUNDING <= run_total <= runs + ROUNDING):
            return None
        if self.old and not is_quality and not _may_hold(block, old.score):
            return None
        runs, run_total = runs + new.runs, max(0.0, run_total + new.total)
        if not runs:
            return Block()
        if is_quality and block.runs != block.size and not self.stands_alone:
            return _at_level(block, runs, min(runs, run_total))
        size = block.size + bool(self.new) - bool(self.old)
        total = min(size, max(0.0, block.total + new.score - old.score))
        squares = min(total, max(0.0, block.squares + new.score**2 - old.score**2))
        return replace(block, size=size, total=total, squares=squares, runs=runs, run_total=run_total)


_NOTHING = Value(0.0, 0, 0.0)


def _may_hold(block: Block, score: float) -> bool:
    """No score lies further from the mean than all of them do together."""
    return (score - block.mean) ** 2 <= block.squares - block.total * block.mean + ROUNDING


def _at_level(block: Block, runs: int, run_total: float) -> Block:
    """For conversations, of which it is not known which one held the run."""
    before, after = 1 - block.level, 1 - run_total / runs
    if after < before:
        kept, short = after / before, block.mirrored()
        block = replace(short, total=short.total * kept, squares=short.squares * kept).mirrored()
    else:
        block = block.shifted(max(before - after, -block.mean))
    if runs < block.size:
        kept = runs / block.size
        block = replace(block, size=runs, total=block.total * kept, squares=block.squares * kept)
    return replace(block, runs=runs, run_total=run_total)


def reaches(blocks: Sequence[Block]) -> list[float]:
    """For each block, the latest time up to its end. Blocks are in order of arrival, and times may not be."""
    return list(accumulate((max(each.first_at, each.last_at) for each in blocks), max))


def position_at(blocks: Sequence[Block], at: float) -> int:
    """Of the first block that reaches this time. Past the end if none does."""
    return bisect_left(reaches(blocks), at)


def find_holder(
    blocks: Sequence[Block], reach: Sequence[float], correction: Correction, is_quality: bool, dip: float = 0
) -> tuple[int, Block] | None:
    """The newest block up to its time that can have held the run: its position and its corrected form.

    Equal values stand in for each other, so nothing is kept for single runs. If another correction has used
    this run's value, that run's own is left in an older block.
    `dip` is what was added to the scores of that time.
    """
    for position in reversed(range(len(blocks))):
        block = blocks[position]
        if max(block.first_at, reach[position - 1] if position else 0.0) > correction.when.until:
            continue
        if corrected := correction.applied_to(block.shifted(-dip) if dip else block, is_quality):
            return position, corrected.shifted(dip)
    return None
