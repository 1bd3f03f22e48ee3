"""Follows a stream from its change point until there is evidence that it has recovered."""

import msgspec

from spangauge.detection.series.correction import reaches
from spangauge.detection.series.history import (
    Block,
    coarsened,
    divergence,
    error_between,
    evidence_of_difference,
    merged,
    tails,
)

MIN_RECOVERY_SIZE = 20
LONG_RECOVERY_SIZE = 3000
"""A baseline can be high by chance. A stream that stays this long within its error has recovered."""
EVIDENCE = 8.0
"""The log-likelihood ratio that shows the mean to be more than halfway back to the healthy level."""
OUTNUMBERED, DOUBT = 3, 3.5
"""A better stretch this many times the baseline's size has recovered, short of this evidence against it."""


class Episode(msgspec.Struct, array_like=True):
    changed_at: float
    blocks: list[Block]
    """What has been seen at the present degraded level, and since."""
    first: Block | None = None
    """The worst level before `blocks`, once the stream has improved on it."""

    def add(self, block: Block) -> None:
        self.blocks = coarsened([*self.blocks, block])

    def reach(self, further: Block) -> float:
        """The latest time that it has seen, with observations that are not among its blocks yet."""
        return reaches([*self.blocks, further])[-1]

    def present(self) -> Block:
        """The observations at the latest level."""
        return _levels(self.blocks)[-1]

    def worst(self) -> Block:
        """The observations at the lowest level."""
        levels = _levels(self.blocks)
        return min([self.first, *levels] if self.first else levels, key=lambda level: level.mean)

    def has_recovered(self, healthy: Block, min_drop: float) -> bool:
        candidates = list(tails(self.blocks))
        whole = candidates[-1][1]
        long = next((tail for _, tail in candidates if tail.size >= LONG_RECOVERY_SIZE), None)
        if long and healthy.mean - long.mean <= max(0.75 * min_drop, 1.5 * error_between(healthy, long)):
            return True
        if self._is_as_good_as_known(candidates, healthy):
            return True
        evidence, position, tail = max(
            ((_evidence(whole, tail, healthy, min_drop), position, tail) for position, tail in candidates),
            key=lambda candidate: candidate[0],
        )
        if evidence < EVIDENCE:
            return False
        shortfall, error = healthy.mean - tail.mean, error_between(healthy, tail)
        noise = 1.25 * error if evidence >= 2 * EVIDENCE else healthy.standard_error
        if shortfall <= max(0.75 * min_drop, noise):
            return True
        if shortfall > 2.5 * error:  # better, and still degraded: recovery is now measured from here
            self.first = self.worst()
            self.blocks = self.blocks[position:]
        return False

    def _is_as_good_as_known(self, candidates: list[tuple[int, Block]], healthy: Block) -> bool:
        """A baseline from a lucky start is never reached again, and nightly dips spoil every long stretch."""
        enough = OUTNUMBERED * healthy.size
        position, tail = next((each for each in candidates if each[1].size >= enough), candidates[-1])
        if not position or evidence_of_difference(healthy, tail) >= DOUBT:
            return False
        before = merged(self.blocks[:position])
        return before.mean < tail.mean and evidence_of_difference(before, tail) >= EVIDENCE


def _levels(blocks: list[Block]) -> list[Block]:
    """The blocks, merged between the points at which the level clearly changed."""
    whole = merged(blocks)
    best, found = EVIDENCE, 0
    for position, tail in tails(blocks):
        if position and tail.size >= MIN_RECOVERY_SIZE:
            weight = tail.size * whole.size / (whole.size - tail.size)
            if (evidence := weight * (tail.mean - whole.mean) ** 2 / (2 * whole.variance)) > best:
                best, found = evidence, position
    return _levels(blocks[:found]) + _levels(blocks[found:]) if found else [whole]


def _evidence(whole: Block, tail: Block, healthy: Block, min_drop: float) -> float:
    if tail.size < MIN_RECOVERY_SIZE:
        return 0.0
    before = whole.size - tail.size
    degraded = (whole.total - tail.total) / before if before >= MIN_RECOVERY_SIZE / 2 else whole.mean
    halfway = healthy.mean - max(min_drop, (healthy.mean - degraded) / 2)
    if tail.mean <= halfway:
        return 0.0
    return tail.size * divergence(min(tail.mean, healthy.mean), halfway) / tail.spread
