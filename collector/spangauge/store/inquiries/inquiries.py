"""Stored inquiries and their samples. The monitor writes them, and people add their reviews."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.base.text import clean
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.inquiry import REVIEW, Inquiry
from spangauge.store.db.database import Database, chunks, fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.leadership import fence
from spangauge.store.db.schema import inquiries, inquiry_samples, jobs, runs, scores

_sample = inquiry_samples.c
_decode = msgspec.json.Decoder(Inquiry).decode


class Sample(NamedTuple):
    seq: int
    run_id: str
    session_id: str | None
    is_after: bool
    is_waiting: bool
    """For its judge, or for a review."""
    score: float | None
    version: str
    chosen: str
    """How the run came by its score."""


class Offered(NamedTuple):
    """A sample for review. It does not tell its side, so that the reviewer is not led."""

    run_id: str
    good: bool | None


class InquiryStore:
    def __init__(self, database: Database, epoch: int | None = None) -> None:
        """On a shared store, `epoch` is the leader's: once another leads, `changing` raises Deposed."""
        self._database = database
        self._epoch = epoch

    def get(self, inquiry_id: str) -> Inquiry | None:
        return next(iter(self._read(inquiries.c.id == clean(inquiry_id))), None)

    def latest(self, agent: str = "", limit: int | None = None) -> list[Inquiry]:
        return self._read(inquiries.c.agent == clean(agent) if agent else sa.true(), limit)

    def recent(self, ended_after: float) -> list[Inquiry]:
        """The inquiries that are still going, or that ended from that time on."""
        return self._read(inquiries.c.ended_at.is_(None) | (inquiries.c.ended_at >= ended_after))

    def of_incidents(self, found: Collection[Incident]) -> dict[str, Inquiry]:
        """By incident: the inquiry that opened it, or else the latest into a drift of its event."""
        by_event, by_id = {}, {}
        for agents in chunks(sorted({each.agent for each in found})):
            for inquiry in reversed(self._read(inquiries.c.agent.in_(agents))):
                by_event.update(dict.fromkeys(inquiry.events, inquiry))
                by_id.update(dict.fromkeys([inquiry.id, *inquiry.drifts], inquiry))
        return {each.id: its for each in found if (its := by_id.get(each.id) or by_event.get(each.event))}

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        with self._database.ingesting() as connection:
            fence(connection, self._epoch)
            yield connection

    def save(self, inquiry: Inquiry) -> None:
        row = inquiry.id, inquiry.key.agent, inquiry.began_at, inquiry.ended_at, msgspec.json.encode(inquiry)
        replace = "(id) DO UPDATE SET ended_at = excluded.ended_at, body = excluded.body"
        with self.changing() as connection:
            insert_rows(connection, inquiries, tuple(inquiries.c.keys()), [row], replace)

    def add_samples(
        self, connection: sa.Connection, inquiry_id: str, scorer: str, drawn: Sequence[tuple[int, bool]]
    ) -> list[int]:
        """Takes each one's `seq` and whether it is after the change. Returns those that have no score."""
        rows = [(inquiry_id, scorer, seq, is_after) for seq, is_after in drawn]
        insert_rows(connection, inquiry_samples, ("inquiry_id", "scorer", "run_seq", "is_after"), rows)
        is_scored = sa.exists().where(scores.c.run_seq == runs.c.seq, scores.c.scorer == scorer)
        unscored = sa.select(runs.c.seq).where(~is_scored)
        parts = chunks([seq for seq, _ in drawn])
        return [seq for part in parts for seq in connection.scalars(unscored.where(runs.c.seq.in_(part)))]

    def samples(self, inquiry_id: str, scorer: str, version: str = "") -> list[Sample]:
        """The samples whose runs are still stored. Several scores of one judge count as their mean."""
        # The version finds the scores that a judge gives under other names than its own.
        its_own = (scores.c.scorer == scorer) | scores.c.version.startswith(version)
        has_job = sa.exists().where(jobs.c.scorer == scorer, jobs.c.run_seq == runs.c.seq)
        query = sa.select(*runs.c["seq", "id", "session_id"], _sample.is_after)
        query = query.join_from(inquiry_samples, runs, runs.c.seq == _sample.run_seq)
        query = query.where(_sample.inquiry_id == inquiry_id, _sample.scorer == scorer)
        if scorer == REVIEW:
            with self._database.reading() as connection:
                rows = fetch_at_once(connection, query.add_columns(_sample.review))
            return [
                Sample(seq, run_id, session_id, bool(is_after), score is None, score, "", REVIEW)
                for seq, run_id, session_id, is_after, score in rows
            ]
        query = query.add_columns(has_job.label("waiting"), *scores.c["score", "version", "chosen"])
        query = query.outerjoin(scores, (scores.c.run_seq == runs.c.seq) & its_own)
        with self._database.reading() as connection:
            found = sorted(map(Sample._make, fetch_at_once(connection, query)), key=lambda each: each.seq)
        return [_merged(list(alike)) for _, alike in groupby(found, key=lambda each: each.seq)]

    def offered(self, inquiry_id: str) -> list[Offered]:
        """In the order of their ids, which says nothing of their side."""
        found = sorted(self.samples(inquiry_id, REVIEW), key=lambda each: each.run_id[31::-1])
        return [Offered(each.run_id, None if each.score is None else bool(each.score)) for each in found]

    def review(self, inquiry_id: str, run_id: str, good: bool | None) -> bool:
        """None takes a review back. Tells whether the run is one of the inquiry's samples."""
        seq = sa.select(runs.c.seq).where(runs.c.id == clean(run_id))
        update = inquiry_samples.update().filter_by(inquiry_id=inquiry_id, scorer=REVIEW)
        update = update.where(_sample.run_seq.in_(seq)).values(review=None if good is None else float(good))
        with self._database.ingesting() as connection:
            return bool(connection.execute(update).rowcount)

    def _read(self, which: sa.ColumnElement[bool], limit: int | None = None) -> list[Inquiry]:
        query = sa.select(inquiries.c.body).where(which).order_by(inquiries.c.began_at.desc()).limit(limit)
        return [_decode(row.body) for row in self._database.rows(query)]


def _merged(alike: list[Sample]) -> Sample:
    given = [each.score for each in alike if each.score is not None]
    first = next((each for each in alike if each.score is not None), alike[0])
    return first._replace(
        is_after=bool(first.is_after), score=fmean(given) if given else None, version=first.version or ""
    )
