"""Wires the parts together. Receivers start last and stop first, so that everything behind them drains."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import prometheus_client
from prometheus_client import Gauge, Info, ProcessCollector

from spangauge.access.policy import Access
from spangauge.base.clock import CLOCK, service_time
from spangauge.base.errors import UserError
from spangauge.base.process.loop import Loop
from spangauge.base.sqlite.damage import count_kept
from spangauge.config import Settings
from spangauge.ingest.inbox.gauges import InboxGauges
from spangauge.ingest.inbox.pulse import BEAT_S
from spangauge.ingest.inbox.sqlite import SqliteInbox
from spangauge.scoring import ScoringPlan
from spangauge.scoring.current import CurrentPlan
from spangauge.service.data_dir import INBOX_FILE, claimed, inbox_name
from spangauge.service.monitor_role import MonitorPart
from spangauge.service.process import Process
from spangauge.service.receiver_role import start_receivers
from spangauge.service.worker_role import InboxWorker, WorkerPart
from spangauge.store import STORE_FILE, Database, SqliteDatabase, StoreUnavailable, mend_store, open_store
from spangauge.store.cleanup import earliest_replay
from spangauge.store.runs import ANY_INBOX
from spangauge.web.app import web_app
from spangauge.web.pages.site import Site
from spangauge.web.probes import probes_app
from spangauge.web.server import HttpServer

log = logging.getLogger(__name__)

DISK_CHECK_PAUSE_S = 0.5


class Service:
    """One process of the pipeline, by default all of it. It runs inside a `with` block."""

    grpc_port: int
    http_port: int
    web_port: int

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access.of(settings, os.environ)
        self.parts = settings.parts()
        self._process = Process(settings)
        self.registry = self._process.registry
        self._worker: InboxWorker | None = None
        self._embedded: SqliteDatabase | None = None
        self._store_name = "the store"
        self._is_running = False
        if self.parts.uses_store:
            _ = self.current  # a fault in the scorers stops the start before anything is opened

    @property
    def current(self) -> CurrentPlan:
        return self._process.current

    @property
    def plan(self) -> ScoringPlan:
        return self.current.in_force.plan

    def __enter__(self) -> "Service":
        with self._explaining_store_faults():
            try:
                self._start()
            except BaseException:
                self._process.stack.close()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._is_running = False
        with self._explaining_store_faults():
            self._process.stack.close()

    @contextmanager
    def _explaining_store_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._embedded and self._embedded.damage:
                raise UserError(self._embedded.damage) from error
            if not isinstance(error, StoreUnavailable):
                raise
            raise UserError(
                f"Cannot write {self._store_name}: {error}. "
                "What was acknowledged stays in the inbox for the next start."
            ) from error

    def faults(self) -> list[str]:
        """Why the service is not ready."""
        found = self._process.faults()
        if self._is_running:
            return found
        return ["not accepting spans" if self.parts.receiver else "not running", *found]

    def _start(self) -> None:
        settings, process, parts = self.settings, self._process, self.parts
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=self.registry)
        jump = "How far the system's clock has jumped, while spangauge ignores that."
        Gauge("spangauge_clock_jump_seconds", jump, registry=self.registry).set_function(lambda: CLOCK.jump_s)
        if parts.uses_data_dir:
            process.stack.enter_context(claimed(settings.data_dir))
            self._check_files()
        database = self._open_store() if parts.uses_store else None
        inbox = self._open_local_inbox() if parts.uses_local_inbox else None

        web = HttpServer(settings.host, settings.web_port, "--web-port", self.access.web_tls)
        process.stack.callback(web.stop)
        about = Info("spangauge", "The role, and the address that links start with.", registry=self.registry)
        url = settings.external_url or (web.url if parts.monitor else "")
        about.info({"url": url, "role": settings.role})
        if database and parts.monitor:
            MonitorPart(process, database, lambda: self._replay_from(database), url).start()
        if database and parts.worker:
            self._start_worker(database, inbox)
        ports = None
        if parts.receiver:
            ports = start_receivers(process, inbox, self.access) if inbox else self._receive_into_kafka()
            self.grpc_port, self.http_port = ports
        if database and parts.monitor:
            site = Site(settings, ports, self.current, self.access)
            wait_for_inbox = inbox.wait_until_gone if inbox else None
            web.start(web_app(self.registry, database, self.faults, site, wait_for_inbox))
        else:
            web.start(probes_app(self.registry, self.faults, self.access))
        self.web_port = web.port
        self._is_running = True
        for warning in self.access.warnings(serves_pages=parts.monitor):
            log.warning("%s", warning)
        if parts.worker:
            threading.Thread(target=self.plan.prepare, name="prepare scorers", daemon=True).start()

    def _check_files(self) -> None:
        data_dir = self.settings.data_dir
        store, inbox = data_dir / STORE_FILE, data_dir / INBOX_FILE
        kept = "Damaged files that were rebuilt, and are kept in the data directory."
        Gauge("spangauge_damaged_files", kept, registry=self.registry).set_function(
            lambda: count_kept(data_dir)
        )
        if self.settings.store.url or not self.parts.uses_store:
            return
        if self.parts.uses_local_inbox and store.exists() and not inbox.exists():
            log.warning(
                "%s is missing, and starts empty. That is expected after a backup of the store was restored. "
                "Otherwise, requests that were acknowledged and not yet stored are lost.",
                inbox,
            )
        mend_store(store, is_expected=inbox.exists())

    def _open_store(self) -> Database:
        database = open_store(self.settings)
        self._process.stack.callback(database.close)
        if isinstance(database, SqliteDatabase):
            self._embedded = embedded_database = database
            self._process.needs("store", lambda: embedded_database.damage)
            self._process.run(Loop("store check", database.check_file, DISK_CHECK_PAUSE_S))
        self._store_name = f"the store in {database.name if database.is_shared else self.settings.data_dir}"
        if database.is_shared and (embedded := self.settings.data_dir / STORE_FILE).is_file():
            log.warning(
                "%s is not read, since store.url is set. `spangauge copy-store` moves its runs into a new "
                "database. If you have done that, delete the file.",
                embedded,
            )
        return database

    def _open_local_inbox(self) -> SqliteInbox:
        settings, process = self.settings, self._process
        inbox = SqliteInbox(
            settings.data_dir / INBOX_FILE, max_bytes=settings.inbox.max_size, ticks=time.monotonic
        )
        process.stack.callback(inbox.close)
        if self._embedded:
            self._embedded.on_damage = lambda: inbox.refuse("spangauge's store is damaged")
        process.needs("inbox", lambda: inbox.fault)
        process.run(Loop("disk check", inbox.check_disk, DISK_CHECK_PAUSE_S))
        self.registry.register(InboxGauges(inbox, settings.inbox.max_size))
        return inbox

    def _receive_into_kafka(self) -> tuple[int, int]:
        from spangauge.ingest.inbox.kafka import KafkaWriter

        writer = KafkaWriter(self.settings.kafka)
        self._process.stack.callback(writer.close)
        self._process.needs("kafka", lambda: writer.fault)
        ports = start_receivers(self._process, writer, self.access)
        self._process.run(Loop("Kafka pulse", writer.pulse, BEAT_S))  # only while the ports are open
        return ports

    def _start_worker(self, database: Database, inbox: SqliteInbox | None) -> None:
        part = WorkerPart(self._process, database)
        if inbox:
            name = inbox_name(self.settings.data_dir) if database.is_shared else ANY_INBOX
            self._worker = worker = part.worker_for(inbox, name, inbox.lead_s)
            worker.outages = inbox.take_outages
        else:
            from spangauge.worker.partitions import PartitionedWorker

            self._worker = partitioned = PartitionedWorker(
                self.settings.kafka, part.worker_for_partition, service_time
            )
            self._process.needs("kafka", lambda: partitioned.fault)
            self.registry.register(partitioned)
        part.run(self._worker)

    def _replay_from(self, database: Database) -> float:
        if database.is_shared:
            return earliest_replay(database, service_time())
        return self._worker.replay_from if self._worker else -math.inf
