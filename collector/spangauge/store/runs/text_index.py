"""Tells which runs may hold a text. A page is 1,024 runs in the order they were stored.

Neighbouring runs share most of their words, so indexing each word once a page costs a fraction of an entry
for every run. SQLite keeps the words in an FTS5 trigram table. PostgreSQL keeps every four bytes of them
as a number, under a GIN index. Both find any part of a word, so no script needs a tokenizer.
`text_prints` then narrows the pages that have the words.

Writers only list a page in `unindexed_pages`, and a search reads every page that is listed there.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from spangauge.store.db.database import Database, fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import TEXT_SEARCH, run_entries, text_pages, unindexed_pages
from spangauge.store.runs.text_prints import (
    BREAKS,
    RUNS_PER_STRIP,
    STRIPS_PER_PAGE,
    add_prints,
    delete_prints,
    narrowed,
    strips_of,
)

RUNS_PER_PAGE = RUNS_PER_STRIP * STRIPS_PER_PAGE
MOST_WORDS_ASKED = 12
FILE_PAGES_PER_MERGE = 500

_TO_SPACES = bytes.maketrans(BREAKS, b" " * len(BREAKS))
_STRIP_TEXT = sa.select(sa.func.aggregate_strings(run_entries.c.text, " ")).where(
    run_entries.c.seq >= sa.bindparam("low"), run_entries.c.seq < sa.bindparam("low") + RUNS_PER_STRIP
)
_MATCH: sa.Select[Any, Any] = sa.select(sa.column("rowid"), sa.true()).select_from(sa.table(TEXT_SEARCH))


def note_unindexed(connection: sa.Connection, seqs: Iterable[int]) -> None:
    """Call it in the transaction that stores, changes or deletes these runs' entries."""
    _list(connection, {seq // RUNS_PER_PAGE for seq in seqs})


def index_page(connection: sa.Connection, page: int) -> None:
    """Makes the index agree with the page's entries. Needs `Database.writing`, or the turn on `index`."""
    _take_out(connection, text_pages.c.page == page)
    lows = (strip * RUNS_PER_STRIP for strip in strips_of(page))
    strips = [(connection.scalar(_STRIP_TEXT, {"low": low}) or "").encode() for low in lows]
    if not any(strips):
        return
    words = set[bytes]()
    for text in strips:
        words.update(text.translate(_TO_SPACES).split())
    if connection.dialect.name == "postgresql":
        terms = _as_array(_grams(b"   ".join((b"", *words, b"", b""))))
    else:
        # In order, neighbours start with the same trigrams, which FTS5 then finds in the processor's cache.
        terms = _by_byte(b" ".join((b"", *sorted(words), b"")))
    insert_rows(connection, text_pages, ("page", "terms"), [(page, terms)])
    add_prints(connection, page, strips)


def unindex_listed(database: Database) -> None:
    """A page that is indexed and listed may hold a deleted or replaced run's words. Each is a commit."""
    is_listed = text_pages.c.page.in_(sa.select(unindexed_pages.c.page))
    for (page,) in database.rows(sa.select(text_pages.c.page).where(is_listed)):
        with database.writing() as connection:  # the indexer may have been first
            _take_out(connection, is_listed & (text_pages.c.page == page))
    with database.writing() as connection:
        _unlist_empty(connection, sa.true())


def unindex_through(connection: sa.Connection, seq: int) -> None:
    """For when every run up to this one has gone. Needs the same as `index_page`."""
    page = seq // RUNS_PER_PAGE
    _list(connection, _take_out(connection, text_pages.c.page <= page))
    _unlist_empty(connection, unindexed_pages.c.page <= page)


def _list(connection: sa.Connection, pages: Iterable[int]) -> None:
    insert_rows(connection, unindexed_pages, ("page",), [(page,) for page in sorted(pages)])


def _unlist_empty(connection: sa.Connection, among: sa.ColumnElement[bool]) -> None:
    """An outdated page stays listed, since kept runs need it."""
    low = unindexed_pages.c.page * RUNS_PER_PAGE
    has_runs = sa.exists().where(run_entries.c.seq >= low, run_entries.c.seq < low + RUNS_PER_PAGE)
    connection.execute(unindexed_pages.delete().where(among, ~has_runs, ~unindexed_pages.c.is_outdated))


def _take_out(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[int]:
    pages = list(connection.scalars(text_pages.delete().where(which).returning(text_pages.c.page)))
    for page in pages:
        delete_prints(connection, page)
    return pages


def strips_with(connection: sa.Connection, folded: str) -> set[int] | None:
    """The strips that may hold the text. None if it is too short for the index to tell."""
    is_postgres = connection.dialect.name == "postgresql"
    pieces = [each for each in _pieces(folded) if len(each) >= (4 if is_postgres else 3)]
    if not (pieces := sorted(pieces, key=len, reverse=True)[:MOST_WORDS_ASKED]):
        return None
    if is_postgres:
        grams = _as_array(gram for each in pieces for gram in _grams(each))
        has_all = text_pages.c.terms.bool_op("@>")(sa.cast(sa.literal(grams), sa.ARRAY(sa.Integer)))
        indexed = sa.select(text_pages.c.page, sa.true()).where(has_all)
    else:
        phrases = " ".join(f'"{_by_byte(each)}"' for each in pieces)  # quotes are among the breaks
        indexed = _MATCH.where(sa.column(TEXT_SEARCH).bool_op("MATCH")(phrases))
    # One statement sees one moment, so no page moves from the list to the index unseen.
    either = sa.union_all(
        sa.select(unindexed_pages.c.page, sa.false().label("is_indexed")).distinct(), indexed
    )
    with _by_index_only(connection) if is_postgres else nullcontext():
        found = fetch_at_once(connection, either)
    listed = {page for page, is_indexed in found if not is_indexed}
    strips = narrowed(connection, {page for page, _ in found} - listed, folded.encode())
    return strips.union(*map(strips_of, listed))


@contextmanager
def _by_index_only(connection: sa.Connection) -> Iterator[None]:
    """The planner does not count values that are stored out of line, and would rather read them all."""
    connection.exec_driver_sql("SET enable_seqscan = off")
    try:
        yield
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("RESET enable_seqscan")


def purge_index(database: Database) -> None:
    """FTS5 only marks deleted words until it merges its segments. Ingestion goes on between the steps."""
    if database.engine.dialect.name != "sqlite":
        return
    merge = f"INSERT INTO {TEXT_SEARCH} ({TEXT_SEARCH}, rank) VALUES ('merge', ?)"
    amount = -FILE_PAGES_PER_MERGE  # a negative one starts a merge of all segments
    while True:
        with database.writing() as connection:
            before = _changes(connection)
            connection.exec_driver_sql(merge, (amount,))
            if _changes(connection) - before < 2:
                return
        amount = FILE_PAGES_PER_MERGE


def _changes(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql("SELECT total_changes()").scalar_one())


def _pieces(folded: str) -> list[bytes]:
    """Each word with the spaces around it. The first and the last may be parts of longer words."""
    spaced = folded.encode().translate(_TO_SPACES)
    pieces = [b" %b " % word for word in spaced.split()]
    if pieces and not spaced.startswith(b" "):
        pieces[0] = pieces[0][1:]
    if pieces and not spaced.endswith(b" "):
        pieces[-1] = pieces[-1][:-1]
    return pieces


def _by_byte(data: bytes) -> str:
    """A character for each byte. Trigrams then also find Chinese and Korean words of one or two."""
    return data.decode("latin-1")


def _grams(data: bytes) -> list[int]:
    overlapping: np.ndarray = np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))
    return list(np.unique(overlapping).tolist())


def _as_array(numbers: Iterable[int]) -> str:
    return f"{{{msgspec.json.encode(list(numbers))[1:-1].decode()}}}"
