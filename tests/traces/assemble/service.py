"""A service that builds up a history of whole runs, one trace after another."""

import itertools

from msgspec.structs import replace

from spangauge.traces.assemble import lineage
from tests.traces.assemble.bench import Bench

DAY_S = 86_400


class Service(Bench):
    def __init__(self, keeps_content=True):
        super().__init__(None if keeps_content else ())
        self.now, self.traces = 0, itertools.count(100)

    def send(self, spans, trace=1, wait=1000):
        """Gives the agent and the status of each run that the trace then has."""
        trace_id = trace.to_bytes(16)
        self.at(self.now, [replace(each, trace_id=trace_id) for each in spans])
        self.now += wait
        self.at(self.now)
        self.last = [run for run in self.runs if run.trace_id == trace_id.hex()]
        return [(run.agent, run.status) for run in self.last]

    def has_run(self, spans, times=lineage.ENOUGH_RUNS):
        for _ in range(times):
            self.send(spans, next(self.traces), wait=100)
        return self
