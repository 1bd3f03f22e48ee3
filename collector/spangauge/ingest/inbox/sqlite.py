"""The embedded inbox: any number of writers, one reader, one SQLite file."""

import logging
import threading
import time
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path

import zstandard
from ahocorasick_rs import BytesAhoCorasick

from spangauge.base.clock import Now, service_time
from spangauge.base.sqlite.damage import Damaged, count_kept
from spangauge.ingest.inbox.base import Delivery, Entry, InboxStats, InboxUnavailable
from spangauge.ingest.inbox.clock import SteadyClock
from spangauge.ingest.inbox.entry_file import DISK_ERRORS, EntryFile, StoredEntry
from spangauge.ingest.inbox.fresh import FreshPayloads
from spangauge.ingest.inbox.packing import RowPacker, Waiting, size_of
from spangauge.ingest.inbox.pulse import Pulse
from spangauge.traces.otlp.records import Signal

logger = logging.getLogger(__name__)

DELIVERY_BYTES = 10 * 2**20
"""A delivery ends with the entry that takes it past this size, uncompressed. Its runs share one commit."""


class SqliteInbox:
    """One thread commits whatever has queued up, so concurrent requests share an fsync.

    `max_bytes` counts compressed bytes. Entries are counted by position: only damage leaves gaps.
    """

    def __init__(
        self,
        path: Path,
        *,
        max_bytes: int,
        clock: Now = service_time,
        ticks: Now | None = None,
    ) -> None:
        """`clock` gives the date. `ticks` measures the time that passes, by default on the same clock."""
        self._file = EntryFile(path)
        self._data_dir = path.parent
        self._max_bytes = max_bytes
        self._packer = RowPacker()
        self._decompressor = zstandard.ZstdDecompressor()
        self._releasing = threading.Lock()
        self.fault: str | None = None
        """Why the disk is failing, if it is."""

        # Guards everything below, and is never held while waiting for the disk.
        lock = threading.Lock()
        self._queued, self._committed = threading.Condition(lock), threading.Condition(lock)
        self._deleted = threading.Condition(lock)
        self._lock = lock
        found = self._file.found
        self._clock = SteadyClock(clock, ticks or clock, not_before=found.last_time)
        self._pulse = Pulse(self._clock.now())
        self._end = found.last_position + 1
        self._first_kept = self._first_wanted = self._first_unread = found.first_position or self._end
        self._size_bytes = found.size_bytes  # includes requests that are not committed yet
        self._file_bytes = found.size_bytes
        self._queue: list[Waiting] = []
        self._fresh = FreshPayloads()
        self._committing_at: float | None = None
        self._delivered_until = 0.0
        self._refusal: str | None = None
        self._closed = False

        self._writer = threading.Thread(target=self._write_until_closed, name="inbox-writer", daemon=True)
        self._writer.start()

    def append(self, signal: Signal, payload: bytes) -> Future[None]:
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        waiting = self._packer.rows_of(signal, payload, done)
        size = size_of(waiting)
        with self._lock:
            if self._closed:
                done.set_exception(InboxUnavailable("shutting_down", "spangauge is shutting down"))
            elif self._refusal:
                done.set_exception(InboxUnavailable("disk_error", self._refusal))
            # An empty inbox takes any request: one above the limit would otherwise be retried for ever.
            elif self._size_bytes and self._size_bytes + size > self._max_bytes:
                done.set_exception(InboxUnavailable("inbox_full", "the inbox is full"))
            else:
                self._size_bytes += size
                self._queue += waiting
                self._queued.notify()
        return done

    def note_refusal(self) -> None:
        with self._lock:
            self._clock.note_refusal(self._pulse.heard_at)

    def read(self, timeout_s: float) -> Delivery:
        with self._lock:
            self._committed.wait_for(lambda: self._first_unread < self._end or self._closed, timeout_s)
            first, end = self._first_unread, self._end
            if self._first_kept == end and self._committing_at is None:
                self._clock.catch_up()
            clock = self._clock.now() if self._committing_at is None else self._committing_at
            if self._closed:
                return Delivery([], self._delivered_until)
        entries: list[Entry] = []
        if first < end:
            try:
                entries, left_behind = self._load(first, end - 1, self._decompressor)
            except DISK_ERRORS as error:
                self._note_disk_error(error)
                with self._lock:
                    self._committed.wait_for(lambda: self._closed, timeout_s)
                return Delivery([], self._delivered_until)
            if left_behind:
                end, clock = left_behind.position, left_behind.received_at
        with self._lock:
            self._first_unread = max(self._first_unread, end)
            self._delivered_until = clock
            self._fresh.drop_before(self._first_unread)
        return Delivery(entries, clock)

    def refuse(self, why: str) -> None:
        """Refuses every later request. For when the store can no longer take what the inbox holds."""
        self._refusal = why

    def release(self, position: int) -> None:
        with self._lock:
            self._first_wanted = max(self._first_wanted, min(position, self._end))
            self._first_unread = max(self._first_unread, self._first_wanted)
        self._delete_released()

    def stats(self) -> InboxStats:
        with self._lock:
            first_unread, unread = self._first_unread, self._end - self._first_unread
            entries, size_bytes = self._end - self._first_kept, self._size_bytes
        oldest_unread_at = None
        if unread:
            with suppress(*DISK_ERRORS):
                oldest_unread_at = self._file.received_at(first_unread)
        if oldest_unread_at is not None:
            oldest_unread_at -= self.lead_s()
        return InboxStats(entries, size_bytes, unread, oldest_unread_at)

    def lead_s(self) -> float:
        """How far the times of entries and deliveries are ahead of the date."""
        with self._lock:
            return self._clock.lead_s()

    def take_outages(self) -> list[tuple[float, float]]:
        """When the service was down, stood still or kept refusing requests, since the last call."""
        with self._lock:
            return self._clock.take_outages()

    def check_disk(self) -> None:
        """Probes the disk to set or clear `fault`, since no request may come to reveal a recovery."""
        with self._lock:
            now = self._clock.now()  # or a reader that waits for the store would look like a standstill
            beats = self._pulse.beat(now, self._clock.refused_at)
        try:
            self._file.check_in_place()
            if self._file.damage:
                self.fault = self.fault or self._file.damage
                self._rebuild()
            if self.fault is None:
                self._file.check_room()
                if beats:
                    self._file.note_time(now)
                return
            self._delete_released()
            self._file.shrink(spare_bytes=0)
            self._file.probe()
        except DISK_ERRORS as error:
            self._note_disk_error(error)
        else:
            self.fault = None
            logger.warning("The inbox's disk works again.")

    def wait_until_gone(self, marks: Collection[bytes], timeout_s: float) -> bool:
        """Waits until no request that holds one of these byte strings is left in the file or its log.

        False also while a damaged file is kept, which may hold anything.
        """
        with self._lock:
            position, last = self._first_kept, self._end - 1
        marked, decompressor, search = 0, zstandard.ZstdDecompressor(), BytesAhoCorasick(marks)
        deadline = time.monotonic() + timeout_s
        try:
            while position <= last:
                entries, left_behind = self._load(position, last, decompressor)
                holding = (each.position for each in entries if search.find_matches_as_indexes(each.payload))
                marked = max(holding, default=marked)
                position = left_behind.position if left_behind else last + 1
                if left_behind and time.monotonic() > deadline:
                    return False
            with self._lock:
                is_gone = self._deleted.wait_for(lambda: self._first_kept > marked, timeout_s)
            self._file.empty_log()
        except DISK_ERRORS:
            return False
        return is_gone and not count_kept(self._data_dir)

    def close(self) -> None:
        """Commit what is queued, and refuse what comes later."""
        with self._lock:
            self._closed = True
            self._queued.notify()
            self._committed.notify_all()
        self._writer.join()
        self._delete_released()
        with suppress(*DISK_ERRORS):
            self._file.note_time(self._now())
        self._file.close()

    def _rebuild(self) -> None:
        with self._releasing:
            size_bytes = self._file.rebuild(range(self._first_kept, self._end))
            with self._lock:
                self._size_bytes += size_bytes - self._file_bytes
                self._file_bytes = size_bytes
            self._file.damage = None

    def _now(self) -> float:
        with self._lock:
            return self._clock.now()

    def _write_until_closed(self) -> None:
        while True:
            with self._lock:
                self._queued.wait_for(lambda: self._queue or self._closed)
                if not self._queue:
                    return
                batch, self._queue = self._queue, []
                # Until these are visible, the reader's clock must not pass their time.
                received_at = self._committing_at = self._clock.now()
            self._commit(batch, received_at)
            del batch  # or its payloads would stay until the next request

    def _commit(self, batch: list[Waiting], received_at: float) -> None:
        rows = [
            StoredEntry(self._end + i, received_at, each.signal, each.zstd) for i, each in enumerate(batch)
        ]
        size, requests = size_of(batch), [each.done for each in batch if each.done]
        try:
            self._file.add(rows)
        except Exception as error:  # whatever it is, senders must hear of it and this thread must go on
            self._note_disk_error(error)
            with self._lock:
                self._committing_at = None
                self._size_bytes -= size
                self._clock.note_wait(received_at)
            for done in requests:
                done.set_exception(InboxUnavailable("disk_error", f"cannot write the inbox: {error}"))
            return
        with self._lock:
            self._committing_at = None
            for position, each in enumerate(batch, self._end):
                self._fresh.offer(position, each.payload)
            self._pulse.hear(received_at)
            self._clock.note_wait(received_at)
            self._end += len(batch)
            self._file_bytes += size
            self._committed.notify_all()
        for done in requests:
            done.set_result(None)

    def _load(
        self, first: int, last: int, decompressor: zstandard.ZstdDecompressor
    ) -> tuple[list[Entry], StoredEntry | None]:
        """One delivery's entries, and the first row that did not fit."""
        entries: list[Entry] = []
        size = 0
        with closing(self._file.rows(first, last)) as rows:
            for row in rows:
                if size >= DELIVERY_BYTES:
                    return entries, row
                try:
                    payload = self._fresh.get(row.position) or decompressor.decompress(row.zstd)
                except (zstandard.ZstdError, TypeError) as error:
                    self._file.damage = f"entry {row.position} cannot be read"
                    raise Damaged(self._file.damage) from error
                entries.append(Entry(row.position, row.received_at, row.signal, payload))
                size += len(payload)
        return entries, None

    def _delete_released(self) -> None:
        with self._releasing:
            if self._first_wanted == self._first_kept:
                return
            try:
                while self._first_kept < self._first_wanted:
                    position, size = self._file.delete_some_before(self._first_wanted, self._now())
                    with self._lock:
                        self._first_kept = position
                        self._size_bytes -= size
                        self._file_bytes -= size
                        self._deleted.notify_all()
                self._file.shrink_if_due(self._now())
            except DISK_ERRORS as error:
                self._note_disk_error(error)  # the next release or check of the disk tries again

    def _note_disk_error(self, error: Exception) -> None:
        if self.fault is None:
            logger.error("The inbox's disk failed; senders are asked to retry: %s", error)
        self.fault = str(error) or repr(error)
