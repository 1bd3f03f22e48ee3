"""How long a run waits for what may still come."""

import math
from dataclasses import dataclass

from spangauge.traces.dialects.base import Rebuilt
from spangauge_scorers import Run

EXPORT_INTERVAL_S = 5.0
REMEMBERED_AGENTS = 10_000
_LOGS_LOST_FOR_S = 900.0
"""Content that stays away for longer was turned off."""


@dataclass(frozen=True)
class Waits:
    """In seconds of inbox time."""

    settle: float = 2.0
    missing_wait: float = 12.0
    parent_wait: float = 60.0
    idle_timeout: float = 300.0


class LogHabits:
    """Learns which agents send their content as log records, so that only their runs wait for logs."""

    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._sends_logs: dict[tuple[str | None, str | None], bool] = {}
        self._expected_until: dict[tuple[str | None, ...], float] = {}
        """By environment too, since content is often on in only one."""

    def learn(self, service: str | None, agent: str | None, *, sends_logs: bool) -> None:
        if len(self._sends_logs) + len(self._expected_until) >= REMEMBERED_AGENTS:
            self._sends_logs.clear()
            self._expected_until.clear()
        self._sends_logs[service, agent] = sends_logs

    def note(self, rebuilt: Rebuilt, now: float) -> None:
        """Takes a run as it closes. If its logs were only lost, no setting would have helped."""
        if not (rebuilt.awaits_logs or rebuilt.content_from_logs):
            return
        run, key = rebuilt.run, _key_of(rebuilt.run)
        self.learn(run.service_name, run.agent, sends_logs=rebuilt.content_from_logs)
        if rebuilt.content_from_logs:
            self._expected_until[key] = math.inf
        elif now < (until := self._expected_until.pop(key, -math.inf)):
            self._expected_until[key] = min(until, now + _LOGS_LOST_FOR_S)
            run.content_hint = None

    def wait_for(self, rebuilt: Rebuilt) -> float:
        """How long after its root this run should wait for log records."""
        if not rebuilt.awaits_logs:
            return 0.0
        sends_logs = self._sends_logs.get((rebuilt.run.service_name, rebuilt.run.agent))
        if sends_logs or rebuilt.content_from_logs or _key_of(rebuilt.run) in self._expected_until:
            return self._waits.missing_wait
        if sends_logs is None:
            return min(self._waits.missing_wait, self._waits.settle + EXPORT_INTERVAL_S)
        return 0.0


def _key_of(run: Run) -> tuple[str | None, ...]:
    return run.service_name, run.environment, run.agent
