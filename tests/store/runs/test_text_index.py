import random
from itertools import pairwise

import pytest
import sqlalchemy as sa

from spangauge.store.cleanup import Deletion, Retention
from spangauge.store.db import schema
from spangauge.store.review.reviews import Reviews
from spangauge.store.runs import RunFilter, RunReader, RunWriter, TextIndexer
from spangauge.store.runs.searched_text import fold, searchable_text
from spangauge.store.runs.text_index import RUNS_PER_PAGE, strips_with
from spangauge.store.runs.text_prints import ROWS_PER_PAGE, RUNS_PER_STRIP, strips_of
from spangauge_scorers import ToolCall
from tests.support.records import record

LOOKUP = ToolCall(
    name="find", args={"order": "ORD-7741-209"}, result={"note": 'He said "late"\nagain', "n": 5839201}
)
RARE = {
    3: {"tool_calls": [ToolCall(name="inner", children=[LOOKUP])], "session_id": "Chat/9"},
    70: {"input": "상품이 파손되어 환불해 주세요", "output": "申し訳ありません。返金します。"},
    71: {"input": "ПРИВЕТ, Straße", "error": "Boom", "error_message": "quota of zebra exceeded"},
    140: {"tool_calls": [ToolCall(name="read", result="x " * 100_000), ToolCall(name="b", result="walrus")]},
}


def continue_at(database, seq):
    """The next run gets this `seq`, so that a few runs fill several pages."""
    if database.is_shared:
        statement = "SELECT setval(pg_get_serial_sequence('runs', 'seq'), :last)"
    else:
        statement = "UPDATE sqlite_sequence SET seq = :last WHERE name = 'runs'"
    with database.writing() as connection:
        connection.execute(sa.text(statement), {"last": seq - 1})


def index(database):
    while TextIndexer(database).step():
        pass


@pytest.fixture
def stored(database):
    """Run 1 is on the first page and run 200 on the last, which are not indexed. The others are on two."""
    records = [record(n, at=n, **RARE.get(n, {"input": f"My order {n} is late"})) for n in range(1, 201)]
    for page, (low, high) in enumerate(pairwise((0, 1, 130, 199, 200)), 1):
        RunWriter(database).commit(records[low:high])
        continue_at(database, page * RUNS_PER_PAGE)
    index(database)
    return {number: each.run for number, each in enumerate(records, 1)}


def strip_of(number):
    return (RUNS_PER_PAGE + number - 2) // RUNS_PER_STRIP


def indexed_with(database, text, page=1):
    with database.reading() as connection:
        return strips_with(connection, text) & set(strips_of(page))


def found(database, text):
    return [int(each.run.trace_id, 16) for each in RunReader(database).find(RunFilter(text=text), 500)]


def test_one_box_finds_tool_calls_ids_and_any_script(database, stored):
    expected = {
        3: ["ord-7741-209", "7741", "5839201", 'said "late" again', "Chat/9", stored[3].id],
        70: ["환불", "파손되어 환", "返金", "訳", stored[70].trace_id.upper()],
        71: ["привет, strasse", "zebra"],
        140: ["walrus"],
        200: ["order 200"],
    }
    for number, texts in expected.items():
        assert {text: found(database, text) for text in texts} == dict.fromkeys(texts, [number])  # noqa: RUF024
    assert found(database, "late order") == found(database, 'a" OR "b*') == []
    assert indexed_with(database, "환불", page=2) == set()


def test_words_that_every_run_has_are_told_apart_by_their_order(database, stored):
    assert indexed_with(database, "order late my order") == set()
    assert indexed_with(database, "my order 99 is") == {strip_of(99)}
    assert indexed_with(database, "5839201") == {strip_of(3)}


def test_the_index_never_hides_what_a_scan_finds(database, stored):
    chance, texts = random.Random(1), {n: searchable_text(run) for n, run in stored.items()}
    for _ in range(60):
        text = texts[chance.choice([3, 70, 71, 9, 130])]
        start = chance.randrange(len(text))
        if part := fold(text[start : start + chance.randint(1, 30)]):
            assert found(database, part) == [n for n in reversed(texts) if part in texts[n]], part


def test_deletion_takes_the_words_out_of_the_index_and_its_file(database, stored, tmp_path):
    Deletion(database).delete([stored[71].trace_id], [], 300)
    with database.reading() as connection:
        assert connection.scalars(sa.select(schema.text_prints.c.id // ROWS_PER_PAGE).distinct()).all() == [2]
        if not database.is_shared:
            segments = b"".join(connection.scalars(sa.text("SELECT block FROM text_search_data")))
            assert b"zeb" not in segments
            assert b"zebra" not in b"".join(each.read_bytes() for each in tmp_path.rglob("store.db*"))
    assert found(database, "환불") == [70]
    index(database)
    assert (found(database, "환불"), indexed_with(database, "zebra")) == ([70], set())


def test_a_reviewed_run_is_found_after_retention_until_it_is_deleted(database, stored):
    Reviews(database).add_to_dataset(stored[3].id, "hard")
    assert Retention(database, 10, 2**40).sweep(110, 110)["age"] == 99
    for text in ("ORD-7741", "Chat/9", stored[3].trace_id):
        assert found(database, text) == [3]
    assert RunReader(database).count(RunFilter()) == (101, True)
    index(database)
    assert found(database, "order 100 ") == [100]
    with database.reading() as connection:
        assert connection.scalars(sa.select(schema.text_pages.c.page)).all() == [2]
    Deletion(database).delete([stored[3].trace_id], [], 300)
    with database.reading() as connection:
        assert connection.execute(schema.kept_entries.select()).all() == []


def test_entries_of_an_earlier_release_are_filled_in(database, stored):
    Reviews(database).add_to_dataset(stored[3].id, "hard")
    Retention(database, 10, 2**40).sweep(20, 20)
    with database.writing() as connection:
        for table in (schema.kept_entries, schema.text_pages, schema.text_prints):
            connection.execute(table.delete())
        connection.execute(schema.run_entries.update().values(text=""))
        connection.execute(
            schema.unindexed_pages.insert(), [{"page": n, "is_outdated": True} for n in range(4)]
        )
    index(database)
    assert [found(database, text) for text in ("walrus", "5839201", "order 200")] == [[140], [3], [200]]


@pytest.mark.parametrize("store_place", ["sqlite"], indirect=True)
def test_a_restart_does_not_forget_to_purge_the_words_of_expired_runs(database, stored):
    def has_word():
        return any(b"zeb" in block for (block,) in database.rows(segments))

    segments = sa.select(sa.column("block")).select_from(sa.table("text_search_data"))
    retention = Retention(database, 10, 2**40)
    assert [retention.sweep(now, now)["age"] for now in (12, 150)] == [1, 138]
    assert has_word(), "the next purge is an hour away"
    assert Retention(database, 10, 2**40).sweep(150, 150)["age"] == 0
    assert not has_word()
