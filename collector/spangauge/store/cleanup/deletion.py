"""Deletes traces and conversations on request, from every table and from the file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from spangauge.detection.incidents.incident import Explanation
from spangauge.store.cleanup.choosing import (
    ANYWHERE,
    ConversationRuns,
    choose,
    expired_copies,
    shares,
)
from spangauge.store.cleanup.leftovers import forget_names
from spangauge.store.cleanup.retention import RUNS_PER_TIGHT_STEP
from spangauge.store.cleanup.rewriting import rewrite, rewrite_if_postponed
from spangauge.store.conversations.changes import delete_turns
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.schema import (
    PEOPLES_WORK,
    incidents,
    jobs,
    kept_runs,
    outcomes,
    replaced_runs,
    run_entries,
    runs,
    scores,
    waiting_scores,
)
from spangauge.store.review.reviewed_copies import release_if_unused
from spangauge.store.runs.bodies import delete_runs
from spangauge.store.runs.buried import left_over, note_swept, unswept_traces
from spangauge.store.runs.catalogue import start_of
from spangauge.store.runs.later_turns import cut_stored, later_turns, note_deleted
from spangauge.store.runs.open_traces import delete_buried_parts, is_open
from spangauge.store.runs.pieces import sweep_pieces
from spangauge.store.runs.replacing import retract_provisional
from spangauge.store.runs.rollups import Rollups
from spangauge.store.runs.text_index import note_unindexed
from spangauge.store.runs.tombstones import (
    ConversationScope,
    bury,
    forget_stored_turns,
)
from spangauge.store.runs.unclaimed_logs import bury_unclaimed, empty_unclaimed
from spangauge.store.runs.unfinished_turns import UNFINISHED
from spangauge_scorers import Run

INBOX_WAIT_S = 10.0

WaitForInbox = Callable[[Collection[bytes], float], bool]
"""Takes byte strings and a timeout, and tells whether no request that holds one of them is left."""


@dataclass
class Deleted:
    runs: int
    overwritten: bool | None
    """False while the inbox or the write-ahead log holds the words, or the disk is too full: ask again.

    None if it cannot be known: on PostgreSQL, and in a SQLite file that is too large to rewrite.
    """
    conversations: list[ConversationRuns] = field(default_factory=list)
    later_turns: int = 0
    """The runs that stay, from whose history the deleted turns were cut."""
    open_runs: int = 0
    """The runs that had not ended, also if only sub-agents had come. Those of one trace count as one."""


class Deletion:
    def __init__(self, database: Database, wait_for_inbox: WaitForInbox | None = None) -> None:
        self._database = database
        self._wait_for_inbox = wait_for_inbox
        self._rollups = Rollups()
        self._still_in_inbox: dict[frozenset[str], set[bytes]] = {}
        """By request, what to look for in the inbox when it is repeated: its runs are deleted by then."""
        self._still_open: dict[frozenset[str], tuple[set[str], float]] = {}

    def preview(
        self, trace_ids: Collection[str], session_ids: Collection[str], scope: ConversationScope = ANYWHERE
    ) -> Deleted:
        """What `delete` would take."""
        with self._database.reading() as connection:
            chosen = choose(connection, trace_ids, session_ids, scope, expired_copies(connection))
        return Deleted(len(chosen.runs), False, shares(chosen.runs.values()), open_runs=chosen.open_runs)

    def delete(
        self,
        trace_ids: Collection[str],
        session_ids: Collection[str],
        now: float,
        scope: ConversationScope = ANYWHERE,
    ) -> Deleted:
        """Raises a UserError if a conversation's id is used in several places within `scope`."""
        # Other writers wait during the transaction, so the long searches come before it.
        with self._database.reading() as connection:
            copies = expired_copies(connection)
            chosen = choose(connection, trace_ids, session_ids, scope, copies)
            later = later_turns(connection, chosen.runs.values(), copies)
        is_tight = self._database.is_short_of_room()
        with self._database.writing() as connection:
            chosen = choose(connection, trace_ids, session_ids, scope, copies, now)
            deleted = list(chosen.runs.values())
            bury(connection, chosen.keys, now)
            bury(connection, chosen.unfinished, UNFINISHED)
            # Should a later step fail, repeating the request finds the runs that it names, but no others.
            named = (
                run
                for run in deleted
                if run.trace_id in trace_ids
                or (run.session_id in session_ids and scope.includes(ConversationScope.of(run)))
            )
            in_steps = {run.id: run for run in named} if is_tight else {}
            rewritten = self._erase(connection, chosen.runs, later, now, trace_ids, in_steps)
            for chunk in chunks(sorted(session_ids)):
                is_in_scope = waiting_scores.c.service_name.in_(("", scope.service_name))
                about = waiting_scores.delete().where(waiting_scores.c.session_id.in_(chunk))
                connection.execute(about if scope.service_name is None else about.where(is_in_scope))
            traces = {*trace_ids, *(run.trace_id for run in deleted), *rewritten}
            conversations = {*session_ids, *(run.session_id for run in deleted if run.session_id)}
            delete_buried_parts(connection, traces, conversations, now)
            if conversations:
                bury_unclaimed(connection, scope, now)
        for step in chunks(list(in_steps.items()), RUNS_PER_TIGHT_STEP):
            with self._database.writing() as connection:
                self._delete_runs(connection, dict(step), now)
        empty_unclaimed(self._database)
        self._sweep()
        marks = {*map(bytes.fromhex, traces), *(mark for each in conversations for mark in _marks(each))}
        asked = frozenset([*trace_ids, *session_ids])
        overwritten = self._overwrite(asked, marks, now)
        # An open turn holds the deleted ones as history until it closes and they are cut out of it.
        quoting, since = self._still_open.pop(asked, (conversations - {*session_ids}, now))
        with self._database.reading() as connection:
            if not self._database.is_shared and is_open(connection, quoting, since):
                self._still_open[asked], overwritten = (quoting, since), False
        return Deleted(len(deleted), overwritten, shares(deleted), len(rewritten), chosen.open_runs)

    def finish(self, now: float) -> None:
        """Takes the runs that were stored under a deleted conversation's turn before that turn named it."""
        rewrite_if_postponed(self._database, now)
        with self._database.reading() as connection:
            trace_ids = unswept_traces(connection)
        if not trace_ids:
            return
        with self._database.writing() as connection:
            left = {id_: run for each in trace_ids for id_, run in left_over(connection, each).items()}
            note_swept(connection, trace_ids)
            if left:
                rewritten = self._erase(connection, left, [], now)
                traces = {*rewritten, *(run.trace_id for run in left.values())}
                conversations = {run.session_id for run in left.values() if run.session_id}
                delete_buried_parts(connection, traces, conversations, now)
        self._sweep()  # the turn may also have taken a provisional run back
        if left:
            rewrite(self._database, now)
        elif not self._database.is_short_of_room():  # its sub-agents' spans may have been saved for a while
            self._database.drop_old_copies()

    def _erase(
        self,
        connection: sa.Connection,
        by_id: dict[str, Run],
        later: list[int],
        now: float,
        trace_ids: Collection[str] = (),
        postponed: Collection[str] = (),
    ) -> list[str]:
        """Deletes runs and cuts them out of `later` turns. Returns the trace of each turn that it cut.

        The rows of the `postponed` runs are left for the caller to delete.
        """
        deleted = list(by_id.values())
        # More turns may have been stored since `later` was read.
        later = later + later_turns(connection, [run for run in deleted if run.session_id], ())
        for ids in chunks(sorted(by_id.keys() - postponed)):
            self._delete_runs(connection, {run_id: by_id[run_id] for run_id in ids}, now)
        note_deleted(connection, deleted, now)
        forget_stored_turns(connection, deleted)
        since = min(map(start_of, deleted), default=0.0)
        rewritten = cut_stored(connection, sorted(set(later) - _seqs_of(connection, postponed)), since, now)
        for chunk in chunks(sorted({*trace_ids, *(run.trace_id for run in deleted)})):
            connection.execute(waiting_scores.delete().where(waiting_scores.c.trace_id.in_(chunk)))
        _forget_examples(connection, by_id.keys(), trace_ids)
        return rewritten

    def _overwrite(self, asked: frozenset[str], marks: set[bytes], now: float) -> bool | None:
        marks |= self._still_in_inbox.pop(asked, set())
        wait = None if self._database.is_shared else self._wait_for_inbox
        if wait and not wait(marks, INBOX_WAIT_S):
            self._still_in_inbox[asked] = marks
        overwritten = rewrite(self._database, now)
        return False if asked in self._still_in_inbox else overwritten

    def _sweep(self) -> None:
        """Takes what only the deleted runs used, in steps that fit on a nearly full disk."""
        sweep_pieces(self._database)
        forget_names(self._database)

    def _delete_runs(self, connection: sa.Connection, by_id: dict[str, Run], now: float) -> None:
        ids = list(by_id)
        stored = connection.execute(sa.select(runs.c.seq, runs.c.id).where(runs.c.id.in_(ids)))
        hints = {seq: by_id[run_id].content_hint for seq, run_id in stored}
        seqs = _seqs_of(connection, ids)
        delete_turns(connection, self._rollups, seqs, now)
        retract_provisional(connection, ids, now)
        delete_runs(connection, kept_runs, kept_runs.c.id.in_(ids))
        # The totals need the entries, so those go last.
        self._rollups.delete_scores(connection, scores.c.run_seq.in_(seqs))
        self._rollups.remove_runs(connection, hints)
        connection.execute(jobs.delete().where(jobs.c.run_seq.in_(seqs)))
        connection.execute(outcomes.delete().where(outcomes.c.run_seq.in_(seqs)))
        connection.execute(replaced_runs.delete().where(replaced_runs.c.by_seq.in_(seqs)))
        connection.execute(run_entries.delete().where(run_entries.c.seq.in_(seqs)))
        note_unindexed(connection, seqs)
        delete_runs(connection, runs, runs.c.id.in_(ids))
        for table in PEOPLES_WORK:
            connection.execute(table.delete().where(table.c.run_id.in_(ids)))
        owners = sa.select(kept_runs.c.kept_for).where(kept_runs.c.kept_for.in_(ids)).distinct()
        for run_id in connection.scalars(owners).all():
            release_if_unused(connection, run_id)


def _seqs_of(connection: sa.Connection, run_ids: Collection[str]) -> set[int]:
    return {
        seq
        for ids in chunks(list(run_ids))
        for table in (runs, kept_runs)
        for seq in connection.scalars(sa.select(table.c.seq).where(table.c.id.in_(ids)))
    }


def _marks(session_id: str) -> list[bytes]:
    """How an id stands in a request: after its length as an attribute, or in quotes inside JSON."""
    data = session_id.encode(errors="replace")
    return [data] if len(data) > 127 else [bytes([len(data)]) + data, b'"%b"' % data]


def _forget_examples(connection: sa.Connection, run_ids: Collection[str], trace_ids: Collection[str]) -> None:
    explained = sa.select(incidents.c.seq, incidents.c.explanation).where(
        incidents.c.explanation.is_not(None)
    )
    for seq, body in connection.execute(explained).all():
        explanation = msgspec.json.decode(body, type=Explanation)
        left = [
            id_ for id_ in explanation.examples if id_ not in run_ids and id_.split("-")[0] not in trace_ids
        ]
        if left != explanation.examples:
            explanation.examples = left
            update = incidents.update().where(incidents.c.seq == seq)
            connection.execute(update.values(explanation=msgspec.json.encode(explanation)))
