"""The worker's part: assembly, scoring and privacy, with jobs, outcomes, conversations and search."""

from collections.abc import Callable
from typing import Protocol

from spangauge.base.clock import service_time
from spangauge.base.process.loop import Loop
from spangauge.ingest.inbox.base import InboxReader
from spangauge.scoring import ScoreListener, ScoringPlan
from spangauge.scoring.current import InForce
from spangauge.scoring.privacy import Privacy
from spangauge.service.process import Process
from spangauge.store import Database, StoreWatch, redaction_key
from spangauge.store.cleanup import ReplayMark
from spangauge.store.jobs import JobQueue
from spangauge.store.runs import OpenTraces, RunlessServices, TextIndexer
from spangauge.traces.assemble import Assembler, Packer, Saver, Waits
from spangauge.traces.dialects import spellings_of
from spangauge.worker.counters import RunCounters
from spangauge.worker.health import AssemblyMetrics
from spangauge.worker.jobs.admission import Admission, AdmittingWriter
from spangauge.worker.jobs.conversations import ConversationKeeper
from spangauge.worker.jobs.dispatcher import Dispatcher
from spangauge.worker.outbox import Outbox
from spangauge.worker.outcomes import OutcomeScorer
from spangauge.worker.pipeline import Pipeline
from spangauge.worker.runless import RunlessNotes
from spangauge.worker.worker import Worker

WORKER_PAUSE_S = 0.05
DISPATCHER_PAUSE_S, DISPATCHER_LULL_S = 0.05, 1.0
OUTCOMES_PAUSE_S, OUTCOMES_LULL_S = 0.5, 2.5
CONVERSATIONS_PAUSE_S, CONVERSATIONS_LULL_S = 1.0, 5.0
INDEXER_PAUSE_S, INDEXER_LULL_S = 1.0, 30.0
MARK_PAUSE_S = 5.0


class InboxWorker(Protocol):
    """One worker, or one for each partition of a topic."""

    @property
    def replay_from(self) -> float: ...
    def step(self) -> bool: ...
    def adopt(self, plan: ScoringPlan) -> None: ...
    def drain(self) -> None: ...


class WorkerPart:
    def __init__(self, process: Process, database: Database) -> None:
        self._process = process
        self._database = database
        self._counters = RunCounters(process.settings.metrics.max_label_values, service_time)
        process.registry.register(self._counters)
        self._mark = ReplayMark(database)
        self._metrics = AssemblyMetrics(process.registry)
        self._runless = RunlessNotes(RunlessServices(database))
        self._privacy = Privacy(process.settings.privacy, redaction_key(database))
        self._listener = self._start_evaluation_events()
        self._admission = Admission(self._counters.count_omitted)
        self._start_deferred_scorers()
        self._outcomes = OutcomeScorer(
            database,
            self._privacy,
            lambda: [each.name for each in process.current.in_force.plan.scorers],
            self._counters,
            process.registry,
            self._listener,
            service_time,
        )

    def worker_for_partition(self, inbox: InboxReader, name: str) -> Worker:
        """A change of owner is no outage, or crashes would go unnoticed while workers come and go."""
        worker = self.worker_for(inbox, name, listening_since=self._mark.take_over(service_time()))
        worker.assembler.outages.unwatched = self._mark.unwatched
        return worker

    def worker_for(
        self,
        inbox: InboxReader,
        name: str,
        lead_s: Callable[[], float] = lambda: 0.0,
        listening_since: float | None = None,
    ) -> Worker:
        settings = self._process.settings
        writer = AdmittingWriter(self._database, self._admission)
        waits = Waits(**settings.assembly.model_dump())
        shelf = OpenTraces(self._database, name)
        options = settings.dialect_options()
        only = None if self._privacy.stores_content else spellings_of(options.keep_attributes)
        saver = Saver(shelf, Packer(self._privacy.redactor, only))
        assembler = Assembler(waits, options, saver, service_time() + lead_s(), listening_since)
        outbox = Outbox(writer, shelf, self._counters, self._metrics, self._listener, self._runless)
        plan = self._process.current.in_force.plan
        pipeline = Pipeline(
            assembler, plan, self._privacy, outbox, self._metrics, lead_s, self._outcomes.take_events
        )
        return Worker(inbox, settings.inbox.max_size, pipeline, self._database.baton)

    def run(self, worker: InboxWorker) -> None:
        process, changed, in_turn = self._process, self._database.changed, self._database.baton.around

        def adopt(new: InForce) -> None:
            worker.adopt(new.plan)
            self._admission.adopt(new)

        process.stack.callback(worker.drain)
        if self._database.is_shared:
            process.run(Loop("store check", StoreWatch(self._database).step, MARK_PAUSE_S))
            note = self._mark.note
            process.run(Loop("replay mark", lambda: note(worker.replay_from, service_time()), MARK_PAUSE_S))
        process.run(Loop("worker", process.current.followed_by(worker.step, adopt), WORKER_PAUSE_S))
        process.run(Loop("outcome scorer", self._outcomes.step, OUTCOMES_PAUSE_S, changed, OUTCOMES_LULL_S))
        keeper = ConversationKeeper(
            self._database, self._admission, process.settings.detection.conversation_gap
        )
        process.run(
            Loop(
                "conversation keeper",
                in_turn(keeper.step),
                CONVERSATIONS_PAUSE_S,
                changed,
                CONVERSATIONS_LULL_S,
            )
        )
        indexer = TextIndexer(self._database)
        process.run(Loop("text indexer", in_turn(indexer.step), INDEXER_PAUSE_S, changed, INDEXER_LULL_S))

    def _start_evaluation_events(self) -> ScoreListener | None:
        process, settings = self._process, self._process.settings.evaluation_events
        if settings.endpoint is None:
            return None
        from spangauge.worker.events.exporter import exporter_for
        from spangauge.worker.events.sender import EventSender

        sender = EventSender(
            exporter_for(settings.endpoint, settings), process.registry, explained=settings.explanations
        )
        return process.stack.enter_context(sender).offer

    def _start_deferred_scorers(self) -> None:
        process = self._process
        if not self._database.is_shared:  # in a shared store, a dead process's leases have to run out
            JobQueue(self._database).release(of_every_process=True)
        dispatcher = Dispatcher(
            process.current,
            self._database,
            process.registry,
            self._counters,
            listener=self._listener,
            redact=self._privacy.redactor.value,
        )
        process.stack.enter_context(dispatcher)
        step = process.current.followed_by(dispatcher.step, dispatcher.adopt)
        loop = Loop("job dispatcher", step, DISPATCHER_PAUSE_S, self._database.changed, DISPATCHER_LULL_S)
        dispatcher.on_done = loop.wake
        process.run(loop)
