"""Takes provisional runs back, and hands what people said about them to the runs that replace them.

A replaced run is either an earlier form of the new one, or another agent's run that is merged into it.
Reviews, corrections and data set entries move with an earlier form. Those of a merged run are about that
agent's answer, so they stay with its kept copy. An outcome is for the whole trace, and always moves.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.store.db.database import Among, chunks
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import (
    PEOPLES_WORK,
    jobs,
    kept_runs,
    outcomes,
    replaced_runs,
    run_entries,
    runs,
    score_reviews,
    scores,
)
from spangauge.store.incidents.feed import FeedRun, FeedScore, publish
from spangauge.store.runs.bodies import delete_runs, note_copies, runs_by_seq, unpack_runs
from spangauge.store.runs.record import RunRecord
from spangauge.store.runs.rollups import Rollups
from spangauge.store.runs.scores import SCORE_COLUMNS, insert_scores, is_outcome
from spangauge.store.runs.text_index import note_unindexed
from spangauge.traces.assemble import decode_closing
from spangauge.traces.assemble.shelf import KEPT_FOR_S
from spangauge_scorers import Run

_IDS: sa.BindParameter[Any] = sa.bindparam("ids", expanding=True)
_STORED = sa.select(runs.c.id, runs.c.seq, runs.c.closing).where(Among(runs.c.id, sa.bindparam("ids")))
_REPLACED = sa.select(replaced_runs.c.id, replaced_runs.c.revision).where(replaced_runs.c.id.in_(_IDS))


class Stored(NamedTuple):
    seq: int
    revision: int


class TakenBack(NamedTuple):
    seq: int
    run: Run
    closed_at: float
    scores: list[sa.Row[Any]]

    def retractions(self) -> list[FeedRun]:
        """What the monitor was told of this run, and when. An outcome stands, and is not taken back."""
        told = {None: FeedRun.of(self.run, [], self.closed_at, {})}
        of_conversation = []
        for each in self.scores:
            if each.chosen == "sample" and each.score is not None and not is_outcome(each):
                if each.conversation_id:
                    of_conversation.append(retraction(self.run, each))
                    continue
                if (at := each.published_at) not in told:
                    told[at] = FeedRun.of(self.run, [], at, {}, late=True)
                told[at].verdicts.append(_as_told(each))
        return [msgspec.structs.replace(each, is_retracted=True) for each in told.values()] + of_conversation


def retraction(run: Run, score: sa.Row[Any]) -> FeedRun:
    """Takes back one score that was published after its run."""
    told = FeedRun.of(run, [], score.published_at, {}, late=True).about(score.conversation_id)
    return msgspec.structs.replace(told, verdicts=[_as_told(score)], is_retracted=True)


def _as_told(score: sa.Row[Any]) -> FeedScore:
    return FeedScore(score.scorer, score.score, score.outcome == "pass", score.version, score.weight)


def latest_of(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Leaves out the records that others among them replace. What those replaced passes on."""
    latest: dict[str, RunRecord] = {}
    for record in sorted(records, key=lambda each: each.closing.revision):
        for key in (record.run.id, *record.replaces) if record.closing.revision or record.replaces else ():
            if earlier := latest.pop(key, None):
                record = record._replace(replaces=(*record.replaces, *earlier.replaces))
        latest[record.run.id] = record
    return list(latest.values())


def stored_among(connection: sa.Connection, ids: Sequence[str]) -> dict[str, Stored]:
    found = connection.execute(_STORED, {"ids": msgspec.json.encode(ids).decode()})
    return {run_id: Stored(seq, decode_closing(closing).revision) for run_id, seq, closing in found}


def merged_already(connection: sa.Connection, records: Sequence[RunRecord]) -> set[str]:
    """The ids of the provisional runs among these whose place a run of another id has taken."""
    revisions = {each.run.id: each.closing.revision for each in records if each.closing.run_id}
    return {
        run_id
        for chunk in chunks(list(revisions))
        for run_id, last in connection.execute(_REPLACED, {"ids": chunk})
        if revisions[run_id] <= last
    }


def take_back(connection: sa.Connection, rollups: Rollups, ids: Collection[str]) -> dict[str, TakenBack]:
    """Removes those of the runs that are stored, with their scores, totals, entries and jobs."""
    taken = {}
    for chunk in chunks(sorted(ids)):
        query = sa.select(runs.c.seq, runs.c.body, runs.c.closed_at).where(runs.c.id.in_(chunk))
        rows = connection.execute(query.order_by(runs.c.seq).with_for_update()).all()
        found = unpack_runs(connection, rows)
        seqs = [row.seq for row in rows]
        # Jobs go first: a verdict that is being stored holds its job, and is then among the scores.
        connection.execute(jobs.delete().where(jobs.c.run_seq.in_(seqs)))
        by_run = defaultdict(list)
        for score in rollups.delete_scores(connection, scores.c.run_seq.in_(seqs)):
            by_run[score.run_seq].append(score)
        rollups.remove_runs(connection, {seq: run.content_hint for seq, run in found.items()})
        connection.execute(run_entries.delete().where(run_entries.c.seq.in_(seqs)))
        note_unindexed(connection, seqs)
        delete_runs(connection, runs, runs.c.seq.in_(seqs))
        for seq, _, closed_at in rows:
            taken[found[seq].id] = TakenBack(seq, found[seq], closed_at, by_run[seq])
    return taken


def retract_provisional(connection: sa.Connection, ids: Collection[str], now: float) -> None:
    """For runs that are about to be deleted. The rest of their spans can then no longer correct them."""
    query = sa.select(*runs.c["seq", "closed_at", "closing"]).where(
        runs.c.id.in_(ids), runs.c.closed_at > now - KEPT_FOR_S
    )
    for seq, closed_at, closing in connection.execute(query).all():
        if decode_closing(closing).run_id:
            told = list(connection.execute(scores.select().filter_by(run_seq=seq)))
            run = runs_by_seq(connection, [seq])[seq]
            publish(connection, TakenBack(seq, run, closed_at, told).retractions())


def as_heir(record: RunRecord, taken: Sequence[TakenBack]) -> RunRecord:
    """Notes what the record replaced. Its earlier form has its id, or else is its agent's first."""
    run = record.run
    agent = run.service_name, run.environment, run.agent
    same = [
        each
        for each in taken
        if each.run.id == run.id or (each.run.service_name, each.run.environment, each.run.agent) == agent
    ]
    earlier = min(same, key=lambda each: each.run.id != run.id, default=None)
    return record._replace(
        corrects=earlier.run if earlier else None,
        counted=tuple(each.run for each in taken),
        earlier_outcomes=frozenset((row.scorer, row.outcome) for row in (earlier.scores if earlier else ())),
    )


def hand_over(
    connection: sa.Connection,
    rollups: Rollups,
    heirs: Mapping[int, tuple[RunRecord, Sequence[TakenBack]]],
) -> None:
    """Takes, by `seq`, each run that was just stored with the runs that it replaced."""
    seqs = [each.seq for _, taken in heirs.values() for each in taken]
    kept = _those_in(connection, kept_runs.c.seq, seqs)
    named = _those_in(connection, replaced_runs.c.by_seq, seqs)
    sent = []
    gone: dict[str, tuple[str, int, int, bytes | None]] = {}
    for seq, (record, taken) in heirs.items():
        if given := {row.scorer: row for each in taken for row in each.scores if is_outcome(row)}:
            sent += [(seq, *row[1 : len(SCORE_COLUMNS)]) for row in given.values()]
            for row in given.values():
                moved = outcomes.update().filter_by(run_seq=row.run_seq, name=row.scorer)
                connection.execute(moved.values(run_seq=seq))
            connection.execute(outcomes.delete().where(outcomes.c.run_seq.in_(each.seq for each in taken)))
        last = max(record.closing.revision - 1, 0)
        marks = {each.run.id: verdict_marks(each.scores) for each in taken if each.run is record.corrects}
        gone |= {key: (key, seq, last, marks.get(key)) for key in record.replaces if key != record.run.id}
        for each in taken:
            if each.seq in named:
                earlier = replaced_runs.update().filter_by(by_seq=each.seq).values(by_seq=seq)
                connection.execute(earlier if each.run is record.corrects else earlier.values(verdicts=None))
            if each.seq in kept and each.run is record.corrects:
                _move_work(connection, each, seq, record.run.id)
            elif each.seq in kept:
                insert_scores(connection, [row[: len(SCORE_COLUMNS)] for row in each.scores])
    renewed = (
        "(id) DO UPDATE SET by_seq = excluded.by_seq, revision = excluded.revision,"
        " verdicts = coalesce(excluded.verdicts, replaced_runs.verdicts)"
    )
    insert_rows(connection, replaced_runs, tuple(replaced_runs.c.keys()), sorted(gone.values()), renewed)
    if sent:
        rollups.insert_late_scores(connection, sent)


def forget_work(connection: sa.Connection, taken: Sequence[TakenBack]) -> None:
    """For runs whose completed form turned out to belong to a deleted conversation."""
    for ids in chunks([each.run.id for each in taken]):
        delete_runs(connection, kept_runs, kept_runs.c.id.in_(ids) | kept_runs.c.kept_for.in_(ids))
        for table in PEOPLES_WORK:
            connection.execute(table.delete().where(table.c.run_id.in_(ids)))


def _those_in(connection: sa.Connection, column: sa.Column[Any], seqs: Sequence[int]) -> set[int]:
    return {
        seq
        for chunk in chunks(seqs)
        for seq in connection.scalars(sa.select(column).where(column.in_(chunk)))
    }


def _move_work(connection: sa.Connection, old: TakenBack, seq: int, run_id: str) -> None:
    old_id = old.run.id
    owners = connection.scalars(sa.select(kept_runs.c.kept_for).filter_by(seq=old.seq)).all()
    body = connection.execute(sa.select(runs.c.body).filter_by(seq=seq)).scalar_one()
    note_copies(connection, [body] * len(owners))
    delete_runs(connection, kept_runs, kept_runs.c.seq == old.seq)
    copies = [(run_id, owner, seq, body) for owner in owners]
    insert_rows(connection, kept_runs, ("id", "kept_for", "seq", "body"), copies)
    connection.execute(kept_runs.update().filter_by(kept_for=old_id).values(kept_for=run_id))
    for table in PEOPLES_WORK:
        connection.execute(table.update().filter_by(run_id=old_id).values(run_id=run_id))
    now = set(map(_verdict, connection.execute(scores.select().filter_by(run_seq=seq))))
    standing = [row.scorer for row in old.scores if _verdict(row) in now or is_outcome(row)]
    outdated = score_reviews.update().where(score_reviews.c.scorer.not_in(standing))
    connection.execute(outdated.filter_by(run_id=run_id).values(is_outdated=True))


def verdict_marks(rows: Sequence[sa.Row[Any]]) -> bytes:
    """A checksum and a comma for each score. The rationale itself may quote the run, and is not kept."""
    return b"".join(b"%08x," % zlib.crc32(msgspec.json.encode(_verdict(row))) for row in rows)


def _verdict(score: sa.Row[Any]) -> tuple[Any, ...]:
    return score.scorer, score.version, score.outcome, score.rationale
