"""Stores closed runs with their scores, each exactly once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from spangauge.detection.text.wording import WordingSampler
from spangauge.store.db.database import Database
from spangauge.store.db.errors import typed_errors
from spangauge.store.db.inserting import insert_alike, insert_numbered
from spangauge.store.db.schema import runs, ungrouped_runs
from spangauge.store.incidents import feed
from spangauge.store.runs.bodies import store_pieces
from spangauge.store.runs.buried import buried_among
from spangauge.store.runs.catalogue import SearchRow, add_entries, filed_at
from spangauge.store.runs.later_turns import cut_arriving, note_deleted
from spangauge.store.runs.preparing import Prepared, Score, prepare
from spangauge.store.runs.record import RunRecord
from spangauge.store.runs.replacing import (
    Stored,
    TakenBack,
    as_heir,
    forget_work,
    hand_over,
    latest_of,
    merged_already,
    stored_among,
    take_back,
)
from spangauge.store.runs.rollups import Rollups
from spangauge.store.runs.scores import Provenance
from spangauge.store.runs.tombstones import has_tombstones

RUN_COLUMNS = tuple(column.name for column in runs.columns if column is not runs.c.seq)


class _Overtaken(Exception):
    """Another process committed one of these runs meanwhile, as when a partition changes hands."""


class Storing(NamedTuple):
    """The open transaction of `RunWriter.storing`."""

    connection: sa.Connection
    inserted: dict[int, RunRecord]
    """The runs that this transaction adds, by `seq`."""
    new: list[RunRecord]
    """Those, and the runs that an earlier commit stored although it seemed to fail."""


class RunWriter:
    def __init__(self, database: Database, provenance: Mapping[str, Provenance] = {}) -> None:
        self._database = database
        self._rollups = Rollups()
        self._wordings = WordingSampler()
        self._unconfirmed: dict[tuple[str, int], RunRecord] = {}
        """The runs whose commit got no answer, by id and `seq`. One that is stored so was stored by us."""
        self.attribute_to(provenance)

    def attribute_to(self, provenance: Mapping[str, Provenance]) -> None:
        """Says, by scorer, what made the scores of the commits that follow."""
        self._provenance = provenance

    def commit(self, records: Sequence[RunRecord]) -> list[RunRecord]:
        """Returns the records that are new, also those that a call which seemed to fail has stored."""
        with self.storing(records) as storing:
            return storing.new

    @contextmanager
    def storing(self, records: Sequence[RunRecord]) -> Iterator[Storing]:
        """Writes the records, and commits them together with whatever the block adds."""
        with typed_errors():
            ready = self._prepare(latest_of(records))
        with ExitStack() as transaction:
            storing = None
            while storing is None:
                with suppress(_Overtaken), ExitStack() as attempt:
                    storing = self._write(attempt.enter_context(self._database.ingesting()), ready)
                    transaction.push(attempt.pop_all())
            yield storing
            self._unconfirmed.update(((each.run.id, seq), each) for seq, each in storing.inserted.items())
        self._unconfirmed.clear()

    def _write(self, connection: sa.Connection, ready: list[Prepared]) -> Storing:
        stored = stored_among(connection, [each.record.run.id for each in ready])
        new = [
            each
            for each in ready
            if (found := stored.get(each.record.run.id)) is None
            or found.revision < each.record.closing.revision
        ]
        merged = merged_already(connection, [each.record for each in new])
        new = [each for each in new if each.record.run.id not in merged]
        new.sort(key=lambda each: each.record.closing.start_ns)
        by_seq = self._store(connection, new, stored)
        confirmed = [each for key, (seq, _) in stored.items() if (each := self._unconfirmed.get((key, seq)))]
        return Storing(connection, by_seq, [*confirmed, *by_seq.values()])

    def _store(
        self, connection: sa.Connection, new: list[Prepared], stored: Mapping[str, Stored]
    ) -> dict[int, RunRecord]:
        """Puts the runs in the place of those that they replace, if any."""
        heir_ids = {key: each.record.run.id for each in new for key in each.record.replaces}
        heir_ids |= {key: key for each in new if (key := each.record.run.id) in stored}
        replaced: dict[str, list[TakenBack]] = {}
        for key, old in take_back(connection, self._rollups, heir_ids).items():
            if key == heir_ids[key] and (key not in stored or stored[key].seq != old.seq):
                raise _Overtaken
            replaced.setdefault(heir_ids[key], []).append(old)
        if has_tombstones(connection):
            new = self._without_deleted(connection, new)
        by_seq = self._insert(connection, new)
        changed = [*(old.seq for taken in replaced.values() for old in taken), *by_seq]
        insert_alike(connection, ungrouped_runs, ("run_seq",), [(changed, ())])
        retracted = [each for taken in replaced.values() for old in taken for each in old.retractions()]
        feed.publish(connection, [*retracted, *(each.scored for each in new)])
        if heir_ids:
            heirs = {}
            for seq, record in by_seq.items():
                if (taken := replaced.pop(record.run.id, [])) or record.replaces:
                    by_seq[seq] = as_heir(record, taken)
                    heirs[seq] = by_seq[seq], taken
            hand_over(connection, self._rollups, heirs)
            forget_work(connection, [old for taken in replaced.values() for old in taken])
        return by_seq

    def _prepare(self, records: Sequence[RunRecord]) -> list[Prepared]:
        return prepare(records, self._provenance, self._wordings)

    def _without_deleted(self, connection: sa.Connection, new: list[Prepared]) -> list[Prepared]:
        """Drops the runs that were deleted on their way, and cuts deleted turns out of the others."""
        records = [each.record for each in new]
        buried = buried_among(connection, records)
        for each in records:
            if each.run.id in buried:
                note_deleted(connection, [each.run], each.closed_at)
        alive = {each.record.run.id: each for each in new if each.record.run.id not in buried}
        now = max((each.closed_at for each in records), default=0.0)
        for run_id, cut in cut_arriving(
            connection, [each.record.run for each in alive.values()], now
        ).items():
            record = alive[run_id].record
            feedback = [replace(each, rationale=cut.rationale(each.rationale)) for each in record.feedback]
            (alive[run_id],) = self._prepare([record._replace(run=cut.run, feedback=feedback)])
        return list(alive.values())

    def _insert(self, connection: sa.Connection, new: list[Prepared]) -> dict[int, RunRecord]:
        records = [each.record for each in new]
        bodies = store_pieces(connection, [each.split for each in new])
        rows = list(map(_run_row, records, bodies))
        seqs = insert_numbered(connection, runs, RUN_COLUMNS, rows)
        if len(seqs) < len(rows):
            raise _Overtaken
        by_seq = dict(zip(seqs, records, strict=True))
        entries = [SearchRow(seq, *each.entry) for seq, each in zip(by_seq, new, strict=True)]
        add_entries(connection, entries)
        self._rollups.advance(max((record.closed_at for record in records), default=0.0))
        places = self._rollups.add_runs(connection, entries, [record.run.content_hint for record in records])
        runs_with: dict[Score, list[int]] = defaultdict(list)
        for seq, each in zip(by_seq, new, strict=True):
            for score in each.scores:
                runs_with[score].append(seq)
        self._rollups.insert_scores(
            connection, [(own, each.cells) for each, own in runs_with.items()], places
        )
        return by_seq


def _run_row(record: RunRecord, body: bytes) -> tuple[object, ...]:
    run = record.run
    return (
        run.id,
        run.service_name,
        run.environment,
        run.agent,
        run.version,
        run.session_id,
        run.status,
        run.started_at and filed_at(run, record.closed_at),
        record.closed_at,
        msgspec.msgpack.encode(record.closing),
        body,
    )
