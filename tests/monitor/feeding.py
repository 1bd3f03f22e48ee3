"""An agent whose runs reach the monitor's state as they would through the feed, crashes late."""

import heapq
import itertools
import random

import msgspec

from spangauge.base.metrics.labels import AgentKey
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.watcher import Sensitivity
from spangauge.monitor.agent import restore
from spangauge.store.incidents.feed import FeedRun, FeedScore

KEY = AgentKey.of("shop", None, "helper")
TIMEOUT_S, HOUR_S, DAY_S = 300, 3600, 86400


class Agent:
    """Gives the monitor's state what the feed would, in the order in which runs close."""

    def __init__(self, gap_s=1.0, turns=0, keeps_id=True, is_judged=False):
        self.state, self.now, self.gap_s = restore(KEY, None), 19676.0 * DAY_S, gap_s
        self.turns, self.keeps_id, self.is_judged = turns, keeps_id, is_judged
        self.due, self.numbers, self.order = [], itertools.count(), itertools.count()
        self.chance = random.Random(0)

    def send(self, count, crash=0.0, slow=0.0, wait_s=900, tenants=(), steps=None):
        """`steps` are those of each run before and after a late batch."""
        for _ in range(count):
            self.wait(self.gap_s)
            number, luck = next(self.numbers), self.chance.random()
            slices = {"tenant": tenants[number % len(tenants)]} if tenants else {}
            is_spared = slices and slices["tenant"] != tenants[0]
            session = f"s{number // self.turns}" if self.turns else None
            run = FeedRun(str(number), *KEY, session, self.now + 2, [], self.now, self.now, slices=slices)
            if steps:
                first = self._close(run, 1, steps=steps[0])
                self._replace(first, 1, self.now + wait_s, steps[1])
            elif is_spared or luck >= crash + slow:
                self._close(run, 1, steps=3)
            else:
                cut = msgspec.structs.replace(run, closed_at=self.now + TIMEOUT_S, timed_out=True)
                first = self._close(cut, 0)
                if luck >= crash:
                    self._replace(first, 1, self.now + wait_s, 3)
        return self

    def wait(self, seconds):
        self.now += seconds
        while self.due and self.due[0][0] <= self.now:
            at, _, runs = heapq.heappop(self.due)
            self.state.watch.tick(Sensitivity(), at)
            for run in runs:
                self.state.detect(run, Sensitivity())
            self.state.settle(at)
        return self

    def _scored(self, run, score, steps):
        verdicts = [FeedScore("completion", float(score), bool(score))]
        if self.is_judged:
            return msgspec.structs.replace(run, verdicts=verdicts, late=True)
        return msgspec.structs.replace(run, verdicts=verdicts, conduct=Conduct(None, steps))

    def _close(self, run, score, steps=None):
        run = self._scored(run, score, steps)
        heapq.heappush(self.due, (run.closed_at, next(self.order), [run]))
        return run

    def _replace(self, old, score, at, steps):
        name = old.id if self.keeps_id else f"whole {old.id}"
        whole = msgspec.structs.replace(old, id=name, closed_at=at, ended_at=at, timed_out=False)
        new = self._scored(whole, score, steps)
        taken = msgspec.structs.replace(old, is_retracted=True)
        for batch in [[taken], [new]] if self.is_judged else [[taken, new]]:
            heapq.heappush(self.due, (at, next(self.order), batch))

    @property
    def detector(self):
        return self.state.watch.scorers["completion\n"].signal.detectors[0]

    @property
    def pages(self):
        return self.state.watch.opened

    def runs_until_page(self, **traffic):
        before = self.pages
        return next((n for n in range(1, 3000) if self.send(1, **traffic).pages > before), 3000)
