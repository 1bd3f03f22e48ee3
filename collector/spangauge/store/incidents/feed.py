"""What the monitor reads from the store, and the state that it saves there."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import msgspec
import sqlalchemy as sa

from spangauge.base.text import clean
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.behaviour.traits import gaps_of
from spangauge.detection.incidents.incident import Incident
from spangauge.detection.incidents.slices import slices_of
from spangauge.detection.text.wording import Wording
from spangauge.detection.watcher import Scoresheet
from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.leadership import fence
from spangauge.store.db.schema import monitor_state, score_feed
from spangauge.store.incidents.incidents import write_incidents
from spangauge_scorers import Feedback, Run

ROWS_PER_READ = 100
MOST_UNSAVED_ROWS = 2000
"""Each read names the rows that were read since the last save."""

OutcomeTurn = Literal["ripe", "straggler", "retracted", "corrected", "start_over"]


class FeedScore(msgspec.Struct, array_like=True, gc=False):
    scorer: str
    score: float
    passed: bool
    version: str = ""
    weight: float = 1.0
    """How many runs it stands for: one over the share that was sampled at the time."""


class FeedRun(msgspec.Struct, array_like=True, gc=False):
    """Stored as an array: add fields at the end, with defaults."""

    id: str
    service_name: str | None
    environment: str | None
    agent: str | None
    session_id: str | None
    closed_at: float
    verdicts: list[FeedScore]
    started_at: float | None = None
    ended_at: float | None = None
    """The start and the end are by the agent's clock, not ours."""
    late: bool = False
    """These are further scores for a run that was given before. `closed_at` is when they were stored."""
    conduct: Conduct | None = None
    """None if `late`."""
    is_retracted: bool = False
    """Takes back a provisional run: these are its old times and verdicts. It comes before its replacement."""
    slices: dict[str, str] = {}
    """The version, model, instruction hash and `slice_by` values, by dimension."""
    gaps: list[str] = []
    """What the run lacks as evidence of a recovery. Empty if `late`."""
    wording: Wording | None = None
    """Set on a sample of the runs that have an answer."""
    outcome_turn: OutcomeTurn | None = None
    """Set for an outcome. Only a ripe one is evidence. `start_over` has no run, and voids all before it."""
    team: str | None = None
    stopped_early: bool = False
    """It ended in an error, or never."""
    timed_out: bool = False
    """It never ended, which was known only long after its last span."""

    @property
    def is_backdated(self) -> bool:
        """It changes what was given before, and has the `closed_at` of that."""
        return self.is_retracted or self.outcome_turn == "corrected"

    @classmethod
    def of(
        cls,
        run: Run,
        feedback: Sequence[Feedback],
        closed_at: float,
        versions: Mapping[str, str],
        late: bool = False,
        weight: float = 1.0,
    ) -> "FeedRun":
        verdicts = [
            FeedScore(clean(each.name), score, each.value == "yes", versions.get(each.name, ""), weight)
            for each in feedback
            if (score := each.score) is not None
        ]
        return cls.with_verdicts(run, feedback, closed_at, verdicts, late)

    @classmethod
    def with_verdicts(
        cls,
        run: Run,
        feedback: Sequence[Feedback],
        closed_at: float,
        verdicts: list[FeedScore],
        late: bool = False,
    ) -> "FeedRun":
        started_at = run.started_at.timestamp() if run.started_at else None
        ended_at = None if started_at is None or run.duration_s is None else started_at + run.duration_s
        conduct, gaps = (None, []) if late else (Conduct.of(run), gaps_of(run, feedback))
        return cls(
            run.id,
            run.service_name,
            run.environment,
            run.agent,
            run.session_id,
            closed_at,
            verdicts,
            started_at,
            ended_at,
            late,
            conduct,
            slices=slices_of(run),
            gaps=gaps,
            team=run.team,
            stopped_early=run.error is not None or not run.complete,
            timed_out=not run.complete,
        )

    def about(self, conversation_id: str | None) -> "FeedRun":
        """As the scores of a whole conversation, if one is named.

        They keep that id whichever run it ends in, so a replacement amends the record and is not new
        evidence. They name no session, since there are no further turns to wait for.
        """
        return msgspec.structs.replace(self, id=conversation_id, session_id=None) if conversation_id else self


class _Body(msgspec.Struct):
    """A row of the feed. Most of its runs have the same verdicts, which are written once."""

    runs: list[FeedRun]
    verdicts: list[msgspec.Raw]
    places: list[int]
    """Where in `verdicts` each run has its own."""


_encode = msgspec.msgpack.Encoder().encode
_decode_body = msgspec.msgpack.Decoder(_Body | list[FeedRun]).decode
_decode_verdicts = msgspec.msgpack.Decoder(list[FeedScore]).decode
_UNREAD = (
    score_feed.select()
    .where(score_feed.c.id.not_in(sa.bindparam("read", expanding=True)))
    .order_by(score_feed.c.id)
    .limit(ROWS_PER_READ)
)


def publish(connection: sa.Connection, scored: Sequence[FeedRun]) -> None:
    if scored:
        distinct: dict[bytes, int] = {}
        places = [distinct.setdefault(_encode(each.verdicts), len(distinct)) for each in scored]
        bare = [msgspec.structs.replace(each, verdicts=()) for each in scored]
        body = _Body(bare, list(map(msgspec.Raw, distinct)), places)
        insert_rows(connection, score_feed, ("body",), [(_encode(body),)])


def _decode(row: bytes) -> list[FeedRun]:
    if isinstance(body := _decode_body(row), list):  # an earlier format, in which each run has its verdicts
        return body
    sheets = [Scoresheet(_decode_verdicts(each)) for each in body.verdicts]
    for run, place in zip(body.runs, body.places, strict=True):
        run.verdicts = sheets[place]
    return body.runs


class Feed:
    """Gives every uniformly sampled score once, counting from the state that was last saved."""

    def __init__(self, database: Database, epoch: int | None = None) -> None:
        """On a shared store, `epoch` is the leader's: once another leads, `save` raises Deposed."""
        self._database = database
        self._epoch = epoch
        # Not a position: a row with a lower id may commit later.
        self._read: set[int] = set()

    @property
    def needs_saving(self) -> bool:
        return len(self._read) >= MOST_UNSAVED_ROWS

    def saved_state(self) -> dict[str, bytes]:
        """All that is not parked."""
        query = monitor_state.select().where(monitor_state.c.parked_at.is_(None))
        return {row.key: row.body for row in self._database.rows(query)}

    def parked_times(self) -> dict[str, float | None]:
        """For each saved state, when it was parked, or None."""
        return dict(map(tuple, self._database.rows(sa.select(*monitor_state.c["key", "parked_at"]))))

    def state_of(self, key: str) -> bytes | None:
        rows = self._database.rows(monitor_state.select().where(monitor_state.c.key == key))
        return rows[0].body if rows else None

    def read(self) -> list[FeedRun]:
        rows = self._database.rows(_UNREAD, read=list(self._read))
        self._read.update(row.id for row in rows)
        return [scored for row in rows for scored in _decode(row.body)]

    def save(
        self,
        changed: Mapping[str, bytes],
        parked: Collection[str] = (),
        incidents: Sequence[Incident] = (),
        now: float = 0.0,
    ) -> None:
        """Saves state that includes everything read so far. Parked state waits for its agent to come back."""
        if not (self._read or changed or incidents):
            return
        rows = [(key, body, now if key in parked else None) for key, body in changed.items()]
        with self._database.ingesting() as connection:
            fence(connection, self._epoch)
            connection.execute(monitor_state.delete().where(monitor_state.c.key.in_(list(changed))))
            insert_rows(connection, monitor_state, ("key", "body", "parked_at"), rows)
            write_incidents(connection, incidents, now)
            connection.execute(score_feed.delete().where(score_feed.c.id.in_(self._read)))
        self._read.clear()
