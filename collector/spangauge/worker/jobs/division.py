"""Divides a short budget among agents, so that a busy one does not leave a quiet one unjudged."""

import math
from collections.abc import Hashable, Mapping

MOST_AGENTS = 1000
"""Further agents count as one, because every commit goes through them all."""
FORGOTTEN_BELOW = 0.01
"""An agent is forgotten when its demand has decayed to this share of what it last asked for."""
_OTHERS = object()


class Division:
    """Of one limit. It knows only this process's runs, which are a random part of each agent's."""

    def __init__(self) -> None:
        self._agents: dict[Hashable, tuple[float, float]] = {}
        """By agent: its demand, a sum of costs that decays, and the last of those costs."""
        self._noted_at = 0.0

    def note(self, wanted: Mapping[Hashable, float], now: float, horizon_s: float) -> None:
        """`wanted` is what each agent's new runs would cost if the budget dropped none."""
        decay = math.exp(-max(0, now - self._noted_at) / horizon_s)
        self._noted_at = now
        self._agents = {
            agent: (demand * decay, last)
            for agent, (demand, last) in self._agents.items()
            if demand * decay > last * FORGOTTEN_BELOW
        }
        for agent, cost in wanted.items():
            if cost:
                key = agent if agent in self._agents or len(self._agents) < MOST_AGENTS else _OTHERS
                self._agents[key] = self._agents.get(key, (0, 0))[0] + cost, cost

    def shares(self, wanted: Mapping[Hashable, float], overall: float) -> dict[Hashable, float]:
        """What each agent just noted keeps of its sample. It costs as much as if all kept `overall`."""
        shares = dict.fromkeys(wanted, overall)
        if overall < 1 and len(self._agents) > 1:
            base = overall / 2  # this half goes by demand, and the other in equal amounts
            amount = self._equal_amount(base)
            for agent, cost in wanted.items():
                if cost:
                    demand, _ = self._agents.get(agent) or self._agents[_OTHERS]
                    shares[agent] = min(1.0, base + amount / demand)
        return shares

    def _equal_amount(self, base: float) -> float:
        """What each agent gets on top of `base`, once the small ones have passed on what they do not need."""
        # A rare agent asks for a whole run when it comes, but is present only a fraction of the time.
        agents = sorted((max(demand, last), demand) for demand, last in self._agents.values())
        left = base * sum(demand for _, demand in agents)
        present = sum(demand / asks for asks, demand in agents)
        for asks, demand in agents[:-1]:
            if left / present <= (1 - base) * asks:
                break
            left, present = left - (1 - base) * demand, present - demand / asks
        return left / present
