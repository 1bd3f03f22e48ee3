"""Remembers what was deleted, so that a replayed inbox, a late span or a later turn cannot bring it back.

A key is a trace's id or a digest, since applications also put names and addresses in a conversation's id.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from spangauge.base.metrics.labels import label_value
from spangauge.store.db.database import chunks
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import tombstones
from spangauge.store.runs.history import ComparableTurn, Quote
from spangauge_scorers import Run

_FIND = tombstones.select().where(tombstones.c.key.in_(sa.bindparam("keys", expanding=True)))
_ANY = sa.select(tombstones.c.deleted_at).limit(1)


class ConversationScope(NamedTuple):
    """Narrows down which conversations an id refers to. A field that is None matches any value."""

    service_name: str | None = None
    environment: str | None = None

    @classmethod
    def of(cls, run: Run) -> "ConversationScope":
        return cls(label_value(run.service_name), label_value(run.environment))

    def includes(self, other: "ConversationScope") -> bool:
        return all(mine is None or mine == theirs for mine, theirs in zip(self, other, strict=True))


def conversation_key(session_id: str, scope: ConversationScope) -> str:
    """The conversation was deleted. Turns that begin afterwards are new."""
    return (
        digest_of(session_id)
        if scope == ConversationScope()
        else digest_of("conversation", *map(repr, scope), session_id)
    )


def conversation_keys(run: Run) -> list[str]:
    """The tombstone keys of the run's conversation, one for each scope that includes the run."""
    if not run.session_id:
        return []
    service, environment = ConversationScope.of(run)
    return [
        conversation_key(run.session_id, ConversationScope(*pair)) for pair in _with_any(service, environment)
    ]


def gap_key(run: Run) -> str:
    """Some turn was deleted from the run's conversation or, if it has no id, from its service."""
    return digest_of("gap", *map(repr, ConversationScope.of(run)), run.session_id or "")


def asked_key(session_id: str) -> str:
    """Some service's conversation of this id was deleted."""
    return digest_of("asked", session_id)


def deleted_turn_key(run: Run, turn: ComparableTurn) -> str:
    """This question and answer were deleted. They stand in for a conversation's id."""
    return digest_of("turn", *map(repr, ConversationScope.of(run)), turn.question, turn.answer)


def stored_turn_key(run: Run, turn: ComparableTurn) -> str:
    """This turn was not deleted, although others of its conversation were."""
    calls = msgspec.json.encode(
        [(each.name, each.args or {}) for each in turn.calls], enc_hook=str, order="sorted"
    )
    return f"{gap_key(run)}+{digest_of(turn.question, turn.answer, calls.decode())}"


def forget_stored_turns(connection: sa.Connection, deleted: Iterable[Run]) -> None:
    """A further deletion in these runs' conversations outdates what was noted as stored."""
    for place in set(map(gap_key, deleted)):
        connection.execute(tombstones.delete().where(starts_with(f"{place}+")))


def quote_key(run: Run, quote: Quote) -> str:
    """This message was deleted from the run's conversation."""
    return ":".join(map(str, (gap_key(run), *quote)))


def quotes_of(connection: sa.Connection, run: Run) -> set[Quote]:
    query = sa.select(tombstones.c.key).where(starts_with(f"{gap_key(run)}:"))
    parts = (key.split(":") for key in connection.scalars(query))
    return {Quote(int(initial), int(length), digest) for _, initial, length, digest in parts}


def bury(connection: sa.Connection, keys: Iterable[str], now: float) -> None:
    rows = [(key, now) for key in sorted(set(keys))]
    renewed = "(key) DO UPDATE SET deleted_at = excluded.deleted_at"
    insert_rows(connection, tombstones, ("key", "deleted_at"), rows, renewed)


def has_tombstones(connection: sa.Connection) -> bool:
    return connection.scalar(_ANY) is not None


def deletion_times(connection: sa.Connection, keys: Iterable[str]) -> dict[str, float]:
    """The time of each key's tombstone. Keys without one are left out."""
    return {key: at for chunk in chunks([*{*keys}]) for key, at in connection.execute(_FIND, {"keys": chunk})}


def starts_with(prefix: str) -> sa.ColumnElement[bool]:
    return (tombstones.c.key > prefix) & (tombstones.c.key < f"{prefix}~")


def _with_any(service: str | None, environment: str | None) -> list[tuple[str | None, str | None]]:
    return [(None, None), (service, None), (None, environment), (service, environment)]


def digest_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
