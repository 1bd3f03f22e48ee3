"""The monitor's part: detection, quality gauges, causes, inquiries, notifications, exports and retention.

On a shared store it runs only while this process leads.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spangauge.base.clock import service_time
from spangauge.base.metrics.counters import counter_by
from spangauge.base.process.loop import Loop
from spangauge.export.folder import IncidentFolder
from spangauge.monitor import Monitor, MonitorGauges
from spangauge.monitor.causes.explainer import Explainer
from spangauge.monitor.gauges import public_dimensions
from spangauge.monitor.inquiries.inquirer import Inquirer
from spangauge.monitor.runless import RunlessGauge
from spangauge.notify.destination import destinations
from spangauge.notify.message import Composer
from spangauge.notify.notifier import Notifier, attempt_counter
from spangauge.service.process import Process
from spangauge.store import Database, Deposed, Leadership, StoreError
from spangauge.store.cleanup import PATIENCE_S, Deletion, Retention
from spangauge.store.runs import RunlessServices
from spangauge.worker.jobs.reserve import grant

log = logging.getLogger(__name__)

ELECTION_PAUSE_S = 1.0
SUCCESSION_PAUSE_S = 0.1
MONITOR_PAUSE_S, MONITOR_LULL_S = 0.25, 1.0
EXPLAINER_PAUSE_S, EXPLAINER_LULL_S = 1.0, 5.0
INQUIRER_PAUSE_S, INQUIRER_LULL_S = 1.0, 5.0
EXPORT_PAUSE_S = 1.0
NOTIFIER_PAUSE_S = 1.0
RETENTION_PAUSE_S = 5.0
RUNLESS_PAUSE_S, RUNLESS_LULL_S = 2.0, 10.0


class _Term(NamedTuple):
    """One unbroken period as the active monitor. The next one starts afresh, from the store."""

    epoch: int | None
    gauges: CollectorRegistry
    stack: ExitStack


class MonitorPart(Collector):
    def __init__(
        self, process: Process, database: Database, replay_from: Callable[[], float], base_url: str
    ) -> None:
        self._process = process
        self._database = database
        self._replay_from = replay_from
        self._leadership = Leadership(database) if database.is_shared else None
        self._term: _Term | None = None
        self._destinations = destinations(process.settings.notify, os.environ)
        self._wording = Composer(base_url, public_dimensions(process.settings.metrics.public_attributes))
        self._notified = attempt_counter(process.registry)
        self._deleted = counter_by(
            process.registry,
            "spangauge_runs_expired",
            "Runs deleted by retention.",
            "reason",
            ("age", "size"),
        )

    def start(self) -> None:
        process = self._process
        process.registry.register(self)
        if self._leadership is None:
            process.stack.callback(self._end_term)
            self._begin_term()
            return
        process.stack.callback(self._leadership.resign)
        self._leadership.step()
        # On a thread of its own, so that loading or saving a large state does not cost the lock.
        process.run(Loop("election", self._leadership.step, ELECTION_PAUSE_S))
        process.stack.callback(self._step_down)
        self._follow_election()
        process.run(Loop("succession", self._follow_election, SUCCESSION_PAUSE_S))

    def collect(self) -> Iterator[Metric]:
        term = self._term
        is_active = term is not None and term.epoch == self._epoch
        yield GaugeMetricFamily("spangauge_monitor_active", "1 for the monitor that leads.", is_active)
        if term and is_active:
            yield from term.gauges.collect()

    @property
    def _epoch(self) -> int | None:
        return self._leadership.epoch if self._leadership else None

    def _follow_election(self) -> None:
        if self._term and self._term.epoch != self._epoch:
            log.warning("This monitor has lost the lead, and stands by")
            self._step_down()
        if self._term is None and (epoch := self._epoch) is not None:
            self._begin_term(epoch)
            log.info("This monitor is now the active one")

    def _step_down(self) -> None:
        try:
            self._end_term()
        except (Deposed, StoreError) as error:
            log.info("The next leader goes on from the last save: %s", error)

    def _end_term(self) -> None:
        term, self._term = self._term, None
        if term:
            term.stack.close()

    def _begin_term(self, epoch: int | None = None) -> None:
        process, database, gauges = self._process, self._database, CollectorRegistry()
        settings, metrics = process.settings, process.settings.metrics
        sensitivity = settings.detection.sensitivity()
        monitor = Monitor(
            database, metrics.window, metrics.max_label_values, sensitivity=sensitivity, epoch=epoch
        )
        step = process.current.followed_by(
            monitor.step, lambda new: monitor.watch_only({entry.version for entry in new.plan.scorers})
        )
        gauges.register(MonitorGauges(monitor, metrics.public_attributes))
        runless = RunlessGauge(RunlessServices(database), metrics.max_label_values)
        gauges.register(runless)
        inquirer = Inquirer(database, monitor, grant, epoch=epoch)
        gauges.register(inquirer)
        inquire, changed = process.current.followed_by(inquirer.step, inquirer.adopt), database.changed
        loops = [
            Loop("monitor", database.baton.around(step), MONITOR_PAUSE_S, changed, MONITOR_LULL_S),
            Loop("explainer", Explainer(database).step, EXPLAINER_PAUSE_S, changed, EXPLAINER_LULL_S),
            Loop("inquirer", inquire, INQUIRER_PAUSE_S, changed, INQUIRER_LULL_S),
            Loop("runless services", runless.step, RUNLESS_PAUSE_S, changed, RUNLESS_LULL_S),
            Loop("deletion", lambda: Deletion(database).finish(service_time()), RETENTION_PAUSE_S),
            self._retention(gauges),
        ]
        if folder := settings.export.folder:
            sets = IncidentFolder(
                database,
                folder,
                settings.export.format,
                scorers=lambda: process.current.in_force.settings.scorers,
            )
            loops.append(Loop("export", sets.step, EXPORT_PAUSE_S))
        for each in self._destinations:  # a thread for each, so that a slow one holds up no other
            notifier = Notifier(database, each, self._wording, monitor.team_of, self._notified, epoch)
            loops.append(Loop(f"notifier for {each.name}", notifier.step, NOTIFIER_PAUSE_S))
        self._term = term = _Term(epoch, gauges, ExitStack())
        term.stack.callback(monitor.save)
        for loop in loops:
            term.stack.enter_context(process.running(loop))

    def _retention(self, gauges: CollectorRegistry) -> Loop:
        limits = self._process.settings.retention
        retention = Retention(self._database, limits.max_age, limits.max_size, PATIENCE_S)
        size = Gauge("spangauge_store_size_bytes", "The space that the store uses.", registry=gauges)

        def sweep() -> bool:
            for reason, count in retention.sweep(service_time(), self._replay_from()).items():
                self._deleted.labels(reason).inc(count)
            size.set(self._database.used_bytes())
            return retention.is_behind

        return Loop("retention", sweep, RETENTION_PAUSE_S)
