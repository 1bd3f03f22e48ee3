"""A clock driven by the runs' timestamps, so that a replay makes the same decisions as live traffic."""

import math

import msgspec

FUTURE_S = 60.0
MAX_LEAD_S = 600.0


class RunClock(msgspec.Struct):
    now: float = -math.inf
    began_at: float = -math.inf
    arrived_at: float = -math.inf
    """When the latest run arrived, by the service's clock."""
    dated_at: float = math.inf
    lead_s: float = 0.0
    """How far the runs' dates have lately run ahead of twice the time that really passed.

    It tells history that is sent at once from live runs that are merely late.
    """
    left_at: float = -math.inf
    """Where the dates last stood before they jumped back."""

    def date(self, ended_at: float | None, arrived_at: float, gap_s: float) -> float:
        """Moves the clock for a run, and returns the run's time."""
        is_first = self.now == -math.inf
        passed_s = 0.0
        if arrived_at > self.arrived_at:
            passed_s = 0.0 if is_first else arrived_at - self.arrived_at
            self.arrived_at = arrived_at
        if ended_at is not None and ended_at > arrived_at + FUTURE_S:
            ended_at = None
        if is_first:
            self.now = self.began_at = arrived_at if ended_at is None else min(ended_at, arrived_at)
        elif ended_at is None or ended_at <= self.now - gap_s:
            self.now += passed_s  # the date tells nothing about the present, so only real time counts
        elif ended_at > self.now and arrived_at > self.now:
            self.now = min(ended_at, arrived_at)
        if ended_at is None:
            return self.now
        step_s = ended_at - self.dated_at
        if step_s <= -gap_s:
            if self.left_at < self.dated_at < math.inf:
                self.left_at = self.dated_at
        elif step_s > gap_s / 2 and self.left_at > self.dated_at and ended_at > self.left_at - gap_s:
            step_s = ended_at - self.left_at  # a crash closes late, and the way back from it is no lead
        lead_s = self.lead_s + (step_s if step_s > 0 else 0.0) - 2 * passed_s
        # The time that passes until a late run comes belongs to the next step forward.
        self.lead_s = min(MAX_LEAD_S, lead_s) if lead_s > 0 or step_s < 0 else 0.0
        if not self.dated_at - gap_s < ended_at < self.dated_at:
            self.dated_at = ended_at
        return ended_at
