"""What a batch shares between its runs changes nothing that is stored."""

import hashlib
import random
from contextlib import closing

import pytest
import sqlalchemy as sa

from spangauge.store import open_database
from spangauge.store.db import schema
from spangauge.store.db.compression import DICTIONARY, compress, compress_body, decompress
from spangauge.store.db.errors import StoreRefused, StoreUnavailable
from spangauge.store.db.inserting import insert_alike, insert_rows
from spangauge.store.runs.bodies import runs_by_seq
from spangauge.store.runs.searched_text import fold, searchable_text
from spangauge.store.runs.writer import RunWriter
from spangauge_scorers import Feedback, Run, ToolCall
from tests.support.records import record, verdict

TABLES = (
    "scores",
    "run_entries",
    "run_blocks",
    "run_totals",
    "score_totals",
    "score_trends",
    "ungrouped_runs",
)


def untidy_records(count):
    chance = random.Random(1)
    for n in range(count):
        feedback = [
            verdict(chance.random() < 0.7),
            verdict(False),
            Feedback("yes", f"Case {chance.randrange(40)}.", {"score": chance.choice([0.1, 2 / 3])}, "match"),
            Feedback(None, "No \0 documents.", name="support", reason="not_applicable"),
            Feedback(name="own", error="KeyError", reason="exception"),
        ]
        yield record(
            n + 1,
            *feedback[: chance.randint(0, 5)],
            at=3000.0 + 11 * n,
            agent=chance.choice(["a", "b", None]),
            version=chance.choice(["1", None]),
            error=chance.choice(["Timeout", None]),
            output="é " * chance.choice([1, 3000]),
            attributes={"tenant": chance.choice(["", "x", "y"])},
            tool_calls=[ToolCall(name=name) for name in chance.choices("st", k=chance.randint(0, 2))],
        )


def contents(database):
    with database.reading() as connection:
        tables = [schema.metadata.tables[name] for name in TABLES]
        return [connection.execute(sa.select(each).order_by(*each.primary_key)).all() for each in tables]


def test_a_batch_stores_what_its_runs_would_one_by_one(database, tmp_path):
    records = list(untidy_records(90))
    RunWriter(database).commit(records)
    with closing(open_database(tmp_path / "singly.db")) as singly:
        writer = RunWriter(singly)
        for each in records:
            writer.commit([each])
        for together, alone in zip(contents(database), contents(singly), strict=True):
            assert alone
            assert [tuple(row) for row in together] == [pytest.approx(tuple(row)) for row in alone]
    with database.reading() as connection:
        assert list(runs_by_seq(connection, range(100)).values()) == [each.run for each in records]


def test_stored_bodies_stay_readable():
    assert hashlib.sha256(DICTIONARY.as_bytes()).hexdigest().startswith("39faeda33b6771e6")
    body = b'[[],{"id":"a","complete":true,"partial":false,"paused":false}]'
    assert decompress(compress(body)) == decompress(compress_body(body)) == body


def test_each_part_of_the_searched_text_is_folded():
    chance = random.Random(2)
    for _ in range(300):
        parts = ["".join(chance.choices("aB \n\t\x1c\0É", [9] * 6 + [1, 1], k=5)) for _ in range(3)]
        run = Run(input=parts[0], output=parts[1], error_message=parts[2])
        assert searchable_text(run) == "\n".join(map(fold, parts))


def test_an_insert_that_goes_straight_to_sqlite_fails_with_the_stores_own_errors(tmp_path):
    with closing(open_database(tmp_path / "store.db")) as database:
        with pytest.raises(StoreRefused), database.writing() as connection:
            insert_alike(connection, schema.scores, ("run_seq", "scorer"), [(range(9), ("no outcome",))])
        with pytest.raises(StoreUnavailable, match="full"), database.writing() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count=1")
            insert_rows(connection, schema.score_feed, ("body",), [(b"fits",), (bytes(2**20),)])
        with database.writing() as connection:
            assert connection.execute(schema.score_feed.select()).all() == []
