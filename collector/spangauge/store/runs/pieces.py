"""What many runs repeat is stored once, as a piece. A piece goes with the last run that uses it.

Writers never update a piece, since all the runs of an agent share some. They append their changes of its
use count to `piece_changes`, which a sweep adds up. Only a sweep that has the store to itself deletes a
piece. Two writers that bring the same new text at the same moment each store it.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
import sqlalchemy as sa

from spangauge.base.sqlite.free_space import STEP_BYTES, TIGHT_STEP_BYTES
from spangauge.store.db.compression import compress, decompress
from spangauge.store.db.database import Database, chunks
from spangauge.store.db.inserting import insert_returning, insert_rows
from spangauge.store.db.schema import piece_changes, pieces
from spangauge.store.db.turns import take_turn

DIGEST_BYTES = 16
CHANGES_PER_READ = 1000

_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_IDS = sa.select(pieces.c.digest, pieces.c.id).where(pieces.c.digest.in_(_KEYS))
_CONTENTS = sa.select(pieces.c.id, pieces.c.zstd).where(pieces.c.id.in_(_KEYS))
_COUNT = pieces.update().where(pieces.c.id.in_(_KEYS)).values(uses=pieces.c.uses + sa.bindparam("more"))
_UNUSED = sa.select(pieces.c.id, sa.func.length(pieces.c.zstd)).where(
    pieces.c.id.in_(_KEYS), pieces.c.uses <= 0
)
_SOME_CHANGES = sa.select(piece_changes.c.id).limit(CHANGES_PER_READ).correlate(None)
_TAKE_CHANGES = (
    piece_changes.delete().where(piece_changes.c.id.in_(_SOME_CHANGES)).returning(piece_changes.c.body)
)
_decode_changes = msgspec.msgpack.Decoder(dict[int, int]).decode


def add_pieces(connection: sa.Connection, uses: Counter[bytes]) -> dict[bytes, int]:
    """Takes contents, each with its number of new uses, and returns their ids."""
    contents = {hashlib.sha256(content).digest()[:DIGEST_BYTES]: content for content in uses}
    ids: dict[bytes, int] = dict(_rows(connection, _IDS, contents))
    count_uses(connection, {id_: uses[contents[digest]] for digest, id_ in ids.items()})
    new = {digest: content for digest, content in contents.items() if digest not in ids}
    rows = [(digest, uses[content], compress(content)) for digest, content in new.items()]
    ids.update(insert_returning(connection, pieces, ("digest", "uses", "zstd"), rows, "digest, id"))
    return {contents[digest]: id_ for digest, id_ in ids.items()}


def count_uses(connection: sa.Connection, more: Mapping[int, int]) -> None:
    """Adds to the uses of each piece, by id."""
    if more:
        insert_rows(connection, piece_changes, ("body",), [(msgspec.msgpack.encode(more),)])


def release_pieces(connection: sa.Connection, uses: Counter[int]) -> None:
    """Their text stays until the next sweep."""
    count_uses(connection, {id_: -count for id_, count in uses.items()})


def delete_unused_pieces(connection: sa.Connection, most_bytes: float = math.inf) -> bool:
    """True if some are left. Call it only in `Database.writing`: another writer could be about to use one."""
    unused, going = _rows(connection, _UNUSED, _add_up_changes(connection)), []
    while unused and most_bytes > 0:
        id_, size = unused.pop()
        going.append(id_)
        most_bytes -= size
    for chunk in chunks(going):
        connection.execute(pieces.delete().where(pieces.c.id.in_(chunk)))
    return _note_unused(connection, unused)


def sweep_pieces(database: Database) -> None:
    """Adds up the changes beside other writers, and holds those up only if a piece is to go."""
    with database.reading() as connection:
        if connection.scalar(_SOME_CHANGES.limit(1)) is None:
            return
    with database.ingesting() as connection:
        take_turn(connection, "pieces")
        has_unused = _note_unused(connection, _rows(connection, _UNUSED, _add_up_changes(connection)))
    while has_unused:
        step = TIGHT_STEP_BYTES if database.is_short_of_room() else STEP_BYTES
        with database.writing() as connection:
            has_unused = delete_unused_pieces(connection, step)


def _note_unused(connection: sa.Connection, unused: list[Any]) -> bool:
    """So that the next look includes them. Returns whether there are any."""
    count_uses(connection, {id_: 0 for id_, _ in unused})
    return bool(unused)


def _add_up_changes(connection: sa.Connection) -> list[int]:
    """Returns the ids of the pieces that gained no use."""
    more: Counter[int] = Counter()
    while bodies := connection.scalars(_TAKE_CHANGES).all():
        for body in bodies:
            more.update(_decode_changes(body))
        if len(bodies) < CHANGES_PER_READ:
            break
    alike: dict[int, list[int]] = {}
    for id_, count in more.items():
        alike.setdefault(count, []).append(id_)
    for count, ids in alike.items():
        for chunk in chunks(ids if count else []):
            connection.execute(_COUNT, {"keys": chunk, "more": count})
    return sorted(id_ for id_, count in more.items() if count <= 0)


def read_pieces(connection: sa.Connection, ids: Collection[int]) -> dict[int, bytes]:
    return {id_: decompress(zstd) for id_, zstd in _rows(connection, _CONTENTS, ids)}


def _rows(connection: sa.Connection, query: sa.Executable, keys: Collection[Any]) -> list[Any]:
    return [row for chunk in chunks(sorted(keys)) for row in connection.execute(query, {"keys": chunk}).all()]
