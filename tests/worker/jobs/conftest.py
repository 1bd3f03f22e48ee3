from contextlib import ExitStack, closing

import pytest
from prometheus_client import CollectorRegistry

from spangauge.config import Settings, When
from spangauge.scoring import PlannedScorer, ScoringPlan
from spangauge.scoring.current import CurrentPlan
from spangauge.scoring.references import References
from spangauge.scoring.selection import Selector
from spangauge.store import open_database
from spangauge.worker.counters import RunCounters
from spangauge.worker.jobs.admission import Admission, AdmittingWriter
from spangauge.worker.jobs.dispatcher import Dispatcher
from spangauge_scorers import Scorer, ToolErrors
from spangauge_scorers.llm import Attempt, JudgeError
from spangauge_scorers.llm.meter import current_meter

MIDNIGHT = 20_000 * 86400.0


class InstantJudge(Scorer):
    """Meters a call a document as the client does, with no socket. A run passes if its answer is `good`."""

    needs_judge = deferred = True

    def __init__(self, name, clock):
        super().__init__(name=name)
        self.clock, self.called_at, self.is_down = clock, [], False
        self.reservation, self.retry_after = 1000, None

    def estimate(self, run):
        return 1, 300

    def assess(self, run):
        meter = current_meter.get()
        try:
            for _ in run.retrieved or [None]:
                meter.reserve(self.reservation)
                self.called_at.append(self.clock())
                if self.is_down or run.input == "too much":
                    meter.settle(self.reservation, Attempt("m-latest", 0, 0, 0.1, "outage"))
                    raise JudgeError("outage")
                meter.settle(self.reservation, Attempt("m-002", 90, 10, 0.1))
        except JudgeError as error:
            feedback = self.broke(str(error), error.cause)
            feedback.metadata.update(retryable=error.retryable, retry_after=self.retry_after)
            return feedback
        return self.scored(float(run.output == "good"), "Judged.")


class Rig:
    """The store, admission and dispatcher of one process, on a clock that the test moves."""

    def __init__(self, database, judges=None, now=MIDNIGHT, **settings):
        self.database, self.now, self.registry = database, now, CollectorRegistry()
        planned = [PlannedScorer("check", ToolErrors(name="check"), 1, Selector(When()), "v0")]
        for name, (sample, *triggers) in (judges or {"judge": (1,)}).items():
            self.judge = InstantJudge(name, self.clock)
            planned.append(PlannedScorer(name, self.judge, sample, Selector(When()), "v1", tuple(triggers)))
        counters = RunCounters(100, self.clock)
        self.registry.register(counters)
        plan = ScoringPlan(planned, References())
        current = CurrentPlan(Settings.model_validate({"budget": "unlimited"} | settings), plan)
        admission = Admission(counters.count_omitted, self.clock)
        self.dispatcher = Dispatcher(current, database, self.registry, counters, self.clock)
        admission.adopt(current.in_force)
        self.dispatcher.adopt(current.in_force)
        self.admission = admission
        self.commit = AdmittingWriter(database, admission).commit

    def clock(self):
        return self.now

    def work(self):
        self.dispatcher.step()
        while any(lane.held for lane in self.dispatcher.lanes):
            for lane in self.dispatcher.lanes:
                lane.work(until_idle=True)
            self.dispatcher.step()

    def rows(self, query):
        with self.database.reading() as connection:
            return connection.exec_driver_sql(query).all()

    def metric(self, name, **labels):
        samples = (sample for family in self.registry.collect() for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == f"spangauge_{name}" and labels.items() <= s.labels.items()
        )


@pytest.fixture
def start(store_place):
    """Each call is another process on the same store."""
    with ExitStack() as stack:
        yield lambda *judges, **settings: Rig(
            stack.enter_context(closing(open_database(store_place))), *judges, **settings
        )
