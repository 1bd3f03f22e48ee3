"""Keeps deleted turns out of the turns that follow them, whether those are stored or arrive later.

In a conversation with an id, a history loses each turn that repeats a deleted message, or every turn if the
whole conversation was deleted, except for the turns that are noted as stored. Without an id, a turn must
repeat both the deleted question and its answer, since other people's conversations are in the same traffic.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

import sqlalchemy as sa

from spangauge.store.db.schema import kept_entries, kept_runs, run_entries, runs, scores
from spangauge.store.runs.bodies import has_history, rewrite_run, unpack_runs, unpack_without_shared
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.history import ComparableTurn, Cut, cut_turns, turns_of
from spangauge.store.runs.searched_text import searchable_text
from spangauge.store.runs.text_index import note_unindexed
from spangauge.store.runs.tombstones import (
    bury,
    conversation_keys,
    deleted_turn_key,
    deletion_times,
    gap_key,
    quote_key,
    quotes_of,
    stored_turn_key,
)
from spangauge_scorers import Run

ROWS_PER_READ = 50


def note_deleted(connection: sa.Connection, deleted: Iterable[Run], now: float) -> None:
    keys: list[str] = []
    for run in deleted:
        turn = ComparableTurn.of_run(run)
        if run.session_id:
            keys += gap_key(run), *(quote_key(run, quote) for quote in turn.quotes() | turn.partial_quotes())
        elif turn.question:
            keys += gap_key(run), deleted_turn_key(run, turn)
    bury(connection, keys, now)


def cut_arriving(connection: sa.Connection, arriving: Sequence[Run], now: float) -> dict[str, Cut]:
    """Takes runs in the order of their start, and returns by id those that repeat a deleted turn."""
    keys = {run.id: [gap_key(run), *conversation_keys(run)] for run in arriving}
    buried = deletion_times(connection, (key for each in keys.values() for key in each)).keys()
    cuts = {}
    for run in arriving:
        if not buried.isdisjoint(keys[run.id]):
            if cut := _cut(connection, run):
                cuts[run.id] = cut
            _note_stored(connection, run, now)
    return cuts


def later_turns(
    connection: sa.Connection, deleted: Collection[Run], copies: Iterable[tuple[int, Run]]
) -> list[int]:
    """The `seq` of each run that may repeat one of these. `copies` are kept runs that retention has deleted.

    Without a conversation id it reads every later run that has none, so call it outside a write transaction.
    """
    places = set(map(gap_key, deleted))
    found = [seq for seq, run in copies if gap_key(run) in places]
    named = sa.select(runs.c.seq, runs.c.body).where(
        runs.c.session_id.in_({run.session_id for run in deleted})
    )
    found += (
        seq for seq, body in connection.execute(named) if gap_key(unpack_without_shared(body)) in places
    )
    if not (nameless := [run for run in deleted if not run.session_id and run.input]):
        return found
    keys = {deleted_turn_key(run, ComparableTurn.of_run(run)) for run in nameless}
    since = sa.select(sa.func.min(runs.c.started_at)).where(runs.c.id.in_([run.id for run in nameless]))
    later = sa.select(runs.c.seq, runs.c.body).where(
        runs.c.session_id.is_(None),
        sa.or_(*(runs.c.service_name == name for name in {run.service_name for run in nameless})),
        runs.c.started_at >= (connection.scalar(since) or 0.0),
    )
    last = 0
    while rows := connection.execute(
        later.where(runs.c.seq > last).order_by(runs.c.seq).limit(ROWS_PER_READ)
    ).all():
        last = rows[-1].seq
        for seq, run in unpack_runs(connection, [row for row in rows if has_history(row.body)]).items():
            if any(deleted_turn_key(run, turn) in keys for turn in _history(run)):
                found.append(seq)
    return found


def cut_stored(connection: sa.Connection, seqs: Sequence[int], since: float, now: float) -> list[str]:
    """Rewrites those of the runs that began from `since` and repeat a deleted turn. Returns their traces."""
    for _, run in _each(connection, seqs):
        _note_stored(connection, run, now)
    traces = []
    for seq, run in _each(connection, seqs):
        if start_of(run) >= since and (cut := _cut(connection, run)):
            _rewrite(connection, seq, cut)
            traces.append(run.trace_id)
    return traces


def _history(run: Run) -> list[ComparableTurn]:
    return list(map(ComparableTurn.of_messages, turns_of(run.history)))


def _note_stored(connection: sa.Connection, run: Run, now: float) -> None:
    if run.session_id:
        bury(connection, [stored_turn_key(run, ComparableTurn.of_run(run))], now)


def _cut(connection: sa.Connection, run: Run) -> Cut | None:
    if not run.session_id:
        buried = deletion_times(connection, (deleted_turn_key(run, turn) for turn in _history(run)))
        return cut_turns(run, lambda turn: deleted_turn_key(run, turn) in buried) if buried else None
    quotes = quotes_of(connection, run)
    is_all_deleted = bool(deletion_times(connection, conversation_keys(run)))
    stored = deletion_times(connection, (stored_turn_key(run, turn) for turn in _history(run)))

    def is_deleted(turn: ComparableTurn) -> bool:
        return stored_turn_key(run, turn) not in stored and (is_all_deleted or bool(quotes & turn.quotes()))

    return cut_turns(run, is_deleted, quotes)


def _each(connection: sa.Connection, seqs: Sequence[int]) -> Iterator[tuple[int, Run]]:
    """One at a time, since each may hold a long history."""
    for seq in seqs:
        rows = (sa.select(table.c.seq, table.c.body).where(table.c.seq == seq) for table in (runs, kept_runs))
        yield from unpack_runs(connection, connection.execute(sa.union_all(*rows).limit(1)).all()).items()


def _rewrite(connection: sa.Connection, seq: int, cut: Cut) -> None:
    rewrite_run(connection, seq, cut.run)
    for table in (run_entries, kept_entries):
        connection.execute(table.update().filter_by(seq=seq).values(text=searchable_text(cut.run)))
    note_unindexed(connection, [seq])
    explained = sa.select(scores.c.scorer, scores.c.rationale).filter_by(run_seq=seq)
    for scorer, rationale in connection.execute(explained).all():
        if (left := cut.rationale(rationale)) != rationale:
            connection.execute(scores.update().filter_by(run_seq=seq, scorer=scorer).values(rationale=left))
