"""How soon a slice that falls behind its neighbours pages. See docs/guides/canaries.md."""

import random
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.canaries.canaries import Canaries
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.watcher import Scoresheet, Sensitivity, WatchedTurn
from spangauge.store.incidents.feed import FeedScore

START_AT, DAY_S = 1.7e9, 86400
HEALTHY_FIRST = 3000
OTHER_SCORERS = 6


class Case(NamedTuple):
    """One slice beside the rest. After the healthy runs, it passes at `after`."""

    after: float
    before: float | None = None
    """None for a new version. With a level, the slice is a tenant that was always there."""
    share: float = 0.05
    others: float = 0.95
    turns: int = 1
    """Of each conversation. They pass or fail together."""
    dip: Callable[[int], float] = lambda _: 1.0
    """By the run's number, what all pass rates are multiplied by."""


def traffic(case: Case, runs: int, seed: int) -> Iterator[tuple[WatchedTurn, bool]]:
    """10,000 runs a day. Yields each turn, and whether it is one of the slice's since the change."""
    chance = random.Random(seed)
    for number in range(0, HEALTHY_FIRST + runs, case.turns):
        is_after = number >= HEALTHY_FIRST
        level = case.after if is_after else case.before
        is_in = level is not None and chance.random() < case.share
        passed = chance.random() < (level if is_in else case.others) * case.dip(number)
        slices = {"version": "2" if is_in else "1"}
        if case.before is not None:
            slices = {"version": "1", "tenant": "acme" if is_in else chance.choice("abcd")}
        for at in range(number, number + case.turns):
            scores = Scoresheet([FeedScore("check", float(passed), passed)])
            yield (
                WatchedTurn(scores, Conduct(), str(number), START_AT + at * DAY_S / 1e4, slices),
                is_in and is_after,
            )


def delay(case: Case, runs: int, seed: int) -> int | None:
    """The slice's own runs until an incident opens, under the allowance of an agent with seven scorers."""
    watcher, ledger, own = Canaries(), Ledger(("", "", "agent")), 0
    sensitivity = Sensitivity(Sensitivity().false_alarms_per_month / (1 + OTHER_SCORERS))
    for turn, counts in traffic(case, runs, seed):
        own += counts
        watcher.observe(turn, sensitivity, ledger)
        if ledger.incidents:
            return own
    return None


def nights_and_outages(number: int) -> float:
    return 0.3 if number % 7000 > 6500 else 0.9 if number % 10_000 > 6700 else 1.0


CASES = {
    "A 5% canary at 0.65 beside 0.95": Case(0.65),
    "The same, through nights and outages": Case(0.65, dip=nights_and_outages),
    "A 1% canary at 0.30 beside 0.90": Case(0.3, share=0.01, others=0.9),
    "A 20% canary at 0.80 beside 0.90": Case(0.8, share=0.2, others=0.9),
    "A 5% tenant falls from 0.95 to 0.50": Case(0.5, 0.95),
    "A 5% tenant falls from 0.70 to 0.20": Case(0.2, 0.7),
    "An equal canary, through nights and outages": Case(0.95, share=0.2, dip=nights_and_outages),
    "An equal canary, with six turns that fail together": Case(0.9, share=0.2, others=0.9, turns=6),
    "A tenant always at 0.70, through nights and outages": Case(0.7, 0.7, 0.2, dip=nights_and_outages),
}


def print_figures(streams: int, chance: random.Random, runs: int = 30_000) -> None:
    print("\n| Traffic | Streams that paged | Median of the slice's own runs |\n|---|---|---|")
    for name, case in CASES.items():
        found = (delay(case, runs, chance.getrandbits(32)) for _ in range(streams))
        delays = [each for each in found if each is not None]
        median = f"{statistics.median(delays):.0f}" if delays else ""
        print(f"| {name} | {len(delays)} of {streams} | {median} |", flush=True)


if __name__ == "__main__":
    print_figures(20, random.Random(0))
