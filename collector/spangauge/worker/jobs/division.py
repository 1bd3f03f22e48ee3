"""Divides a short budget among agents, so that a busy one does not leave a quiet one unjudged."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

FORGOTTEN_BELOW = 0.01
"""Of one run."""


class Division:
    """Knows one process's runs. Traces are dealt to workers at random, so each sees the same proportions."""

    def __init__(self) -> None:
        self._runs: dict[tuple[Hashable, str], float] = {}
        """By agent and scorer, the runs that were offered: a count that decays."""
        self._noted_at = 0.0

    def note(self, offered: Iterable[tuple[Hashable, str]], now: float, horizon_s: float) -> None:
        decay = math.exp(-max(0, now - self._noted_at) / horizon_s)
        self._noted_at = now
        self._runs = {key: n * decay for key, n in self._runs.items() if n * decay >= FORGOTTEN_BELOW}
        for key in offered:
            self._runs[key] = self._runs.get(key, 0) + 1

    def shares(self, overall: float, prices: Mapping[str, float]) -> dict[Hashable, float]:
        """Each agent's share of its sample. Together they cost what `overall` for each would.

        Half goes by demand, so that no agent loses more than half. The rest goes in equal amounts.
        `prices` holds, by scorer, what an offered run would cost with no thinning.
        """
        demands: dict[Hashable, float] = defaultdict(float)
        sizes: dict[Hashable, float] = defaultdict(float)
        for (agent, scorer), runs in self._runs.items():
            demands[agent] += runs * prices.get(scorer, 0)
            sizes[agent] += max(1, runs) * prices.get(scorer, 0)  # a rare agent asks for whole runs
        shares = dict.fromkeys(demands, overall)
        if overall == 1 or len(shares) == 1:
            return shares
        paying = sorted((agent for agent in demands if demands[agent]), key=sizes.__getitem__)
        base = overall / 2
        rest, takers = base * sum(demands.values()), sum(demands[agent] / sizes[agent] for agent in paying)
        for agent in paying:
            extra = min(1 - base, max(0, rest) / takers / sizes[agent])
            shares[agent] = base + extra
            rest, takers = rest - extra * demands[agent], takers - demands[agent] / sizes[agent]
        return shares
