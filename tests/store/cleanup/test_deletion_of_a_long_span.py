"""A socket's span names its conversation only when it ends, after most of its turns are final."""

import pytest

from spangauge.store.cleanup import Deletion
from tests.store.runs.test_open_traces import NOW, Reader
from tests.support.spans import span
from tests.traces.assemble.plain_work import Turn


@pytest.mark.parametrize(
    ("sessions", "on_the_span", "deleted"),
    [([None] * 6, "s7", 6), ([None, None, None, "s7", None, "s7"], None, 2)],
    ids=["a socket", "a worker"],
)
def test_the_turns_of_that_conversation_go(database, monkeypatch, sessions, on_the_span, deleted):
    monkeypatch.setattr("spangauge.traces.assemble.provisional._MOST_TURNS_READ_AGAIN", 2)
    reader = Reader(database)
    for at, session in enumerate(sessions):
        reader.at(100 * at + 2, Turn(at, 100 * at, session=session).answer().end())
    reader.at(1000)
    reader.at(1001, [span(1, end=1000, attributes={"session.id": on_the_span} if on_the_span else {})])
    reader.at(2000)
    assert Deletion(database).delete([], ["s7"], NOW + 3000).runs == deleted
