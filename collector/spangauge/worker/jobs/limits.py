"""The budget's arithmetic: what is left, and what share of the traffic that pays for."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from spangauge.config.jobs import BudgetSettings
from spangauge.store.jobs import LimitAccount, SpendLedger

PERIODS_S = {"hour": 3600.0, "day": 86400.0}
CHANGES_SHARE = 0.5
"""The share of each limit that inquiries into changes may spend."""
HORIZON_SHARE = 0.05
"""Traffic is measured over this share of a period, so a burst of this share of the budget is not thinned."""
HORIZON_JOBS = 5
"""A small budget needs a longer look, or a single run would pass for a surge."""


class Cost(NamedTuple):
    calls: float = 0
    tokens: float = 0

    @classmethod
    def total(cls, costs: Iterable[tuple[float, float]]) -> "Cost":
        return cls(*map(sum, zip(*costs, strict=True)))


class Limit(NamedTuple):
    unit: Literal["calls", "tokens"]
    period: str
    cap: int

    @property
    def name(self) -> str:
        return f"{self.unit}_per_{self.period}"

    def part(self, cost: Cost) -> float:
        return cost.calls if self.unit == "calls" else cost.tokens

    def start(self, now: float) -> float:
        return now - now % PERIODS_S[self.period]

    def account(self, ledger: SpendLedger, now: float) -> LimitAccount:
        account = ledger.accounts.setdefault(self.name, LimitAccount())
        if self.start(now) > account.period_start:  # a clock that is set back renews nothing
            account.period_start, account.spent, account.spent_on_changes = self.start(now), 0, 0
        elif account.period_start > self.start(now) + PERIODS_S[self.period]:
            # A clock that was far ahead dated it. Left there, it would never renew, nor its demand decay.
            account.period_start, account.demand_at = self.start(now), now
        return account

    def left(self, ledger: SpendLedger, now: float) -> float:
        return max(0, self.cap - self.account(ledger, now).spent)

    def reserved(self, ledger: SpendLedger, now: float) -> float:
        """What is kept for inquiries while one is sampling. It is never all that is left."""
        if not 0 < ledger.reserved_until - now <= PERIODS_S["hour"]:
            return 0.0
        unspent = self.cap * CHANGES_SHARE - self.account(ledger, now).spent_on_changes
        return max(0.0, min(unspent, self.left(ledger, now) * CHANGES_SHARE))

    def left_for_backfill(self, ledger: SpendLedger, now: float) -> float:
        """Live traffic keeps half of the cap, or more if at its recent rate it needs more in this period."""
        account, needed = self.account(ledger, now), 0.0
        if account.horizon_s:
            decay = math.exp(-max(0, now - account.demand_at) / account.horizon_s)
            rate = (account.sample_demand + account.failure_demand) * decay / account.horizon_s
            needed = rate * (account.period_start + PERIODS_S[self.period] - now)
        return max(0, self.left(ledger, now) - max(self.cap // 2, math.ceil(needed)))


def limits_of(settings: BudgetSettings) -> list[Limit]:
    units: tuple[Literal["calls", "tokens"], ...] = ("calls", "tokens")
    caps = ((u, period, settings.caps().get(f"{u}_per_{period}")) for u in units for period in PERIODS_S)
    return [Limit(unit, period, cap) for unit, period, cap in caps if cap is not None]


class SpendingPace:
    """Compares recent demand with the rate at which what is left would last to the end of the period.

    Under pressure the uniform sample and the failures get half each, and either takes what the other leaves.
    """

    def __init__(self, limit: Limit, ledger: SpendLedger, queued: Cost, job: Cost, now: float) -> None:
        period_s = PERIODS_S[limit.period]
        share = max(HORIZON_SHARE, HORIZON_JOBS * limit.part(job) / max(1, limit.cap))
        self.horizon_s = horizon_s = period_s * min(1, share)
        self._limit = limit
        self.added = (0.0, 0.0)
        """The demand that it has added to the ledger: of the sample, and of failures."""
        self._account = account = limit.account(ledger, now)
        decay = math.exp(-max(0, now - account.demand_at) / horizon_s)
        account.sample_demand *= decay
        account.failure_demand *= decay
        account.demand_at, account.horizon_s = max(now, account.demand_at), horizon_s
        # The last call needs room for its whole reservation, and gives back all but what it uses.
        unspendable = Cost(0, max(0, ledger.reservation - job.tokens / max(1, job.calls)))
        left = limit.left(ledger, now) - limit.reserved(ledger, now)
        self._left = max(0, left - limit.part(queued) - limit.part(unspendable))
        self._allowance = self._left * horizon_s / (account.period_start + period_s - now)

    def add_demand(self, sample: float, failures: float) -> None:
        self._account.sample_demand += sample
        self._account.failure_demand += failures
        self.added = self.added[0] + sample, self.added[1] + failures

    def share_of_sample(self, wanted: Cost) -> float:
        """Call it first: the sample's rate must not depend on which of these runs failed."""
        account = self._account
        self.add_demand(self._limit.part(wanted), 0)
        return self._share(wanted, account.sample_demand, account.failure_demand)

    def share_of_failures(self, wanted: Cost, sampled: Cost) -> float:
        account = self._account
        self.add_demand(0, self._limit.part(wanted))
        self._left = max(0, self._left - self._limit.part(sampled))
        return self._share(wanted, account.failure_demand, account.sample_demand)

    def _share(self, wanted: Cost, demand: float, rival_demand: float) -> float:
        amount = self._limit.part(wanted)
        if not amount:
            return 1.0 if self._left else 0.0
        allowance = self._allowance - min(rival_demand, self._allowance / 2)
        return min(1.0, allowance / demand, self._left / amount)
