"""Random keys that every process on one store shares."""

import secrets

import sqlalchemy as sa

from spangauge.store.db.database import Database
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import shared_keys


def redaction_key(database: Database) -> bytes:
    """The first process to ask makes it."""
    query = sa.select(shared_keys.c.secret).where(shared_keys.c.purpose == "redaction")
    with database.reading() as connection:
        if key := connection.scalar(query):
            return bytes(key)
    with database.writing() as connection:
        insert_rows(connection, shared_keys, ("purpose", "secret"), [("redaction", secrets.token_bytes(32))])
        return bytes(connection.execute(query).scalar_one())
