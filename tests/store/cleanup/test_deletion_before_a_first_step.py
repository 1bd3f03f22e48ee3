"""Runs that ended before an open turn's first step: its sub-agents go with it, and other work stays."""

import pytest

from spangauge.store.cleanup import Deletion
from spangauge.store.db.schema import trace_parts
from tests.store.cleanup.test_deletion_of_a_pipeline import BATCH, Traffic
from tests.store.runs.test_open_traces import NOW, Reader, in_session
from tests.support.spans import span, whole_run

TURN, JOB, INNER, PLAIN = 10, 20, 30, 7
FAR = {"service": "far", "remote": True}
STORED, STILL_SAVED = 100, 45
"""Times of a deletion, after and before the earlier runs have stopped waiting for their parents."""


@pytest.fixture
def traffic(database):
    return Traffic(database)


def earlier(root, parent, ends_at, **fields):
    return whole_run(root, parent, at=90 + ends_at, **fields)


def open_turn(traffic, until):
    """Sends its first steps, which begin at 31 and name no agent. Returns the rest."""
    spans = in_session(whole_run(TURN, BATCH, at=130), "s1")
    spans[-1].start_ns -= 25 * 10**9
    traffic.reader.at(36, spans[:2])
    traffic.reader.at(until - 7)
    return spans[2:]


@pytest.mark.parametrize("deleted_at", [STORED, STILL_SAVED])
def test_the_batchs_previous_job_stays(traffic, deleted_at):
    traffic.reader.at(0, earlier(JOB, BATCH, 0))
    rest = open_turn(traffic, deleted_at)
    assert traffic.delete(deleted_at) == (0, 1)
    traffic.reader.at(110)
    traffic.send(120, rest)
    assert traffic.stored() == [JOB]


def test_so_does_the_agent_that_it_called_in_another_service(traffic):
    traffic.reader.at(0, earlier(JOB, BATCH, 0) + earlier(INNER, JOB + 2, 0, name="teller", **FAR))
    rest = open_turn(traffic, STORED)
    assert Deletion(traffic.database).preview([], ["s1"]).runs == 0
    assert traffic.delete(STORED) == (0, 1)
    traffic.reader = Reader(traffic.database)
    traffic.send(120, rest)
    assert traffic.stored() == [JOB, INNER]


def test_a_whole_turn_that_waits_for_the_batchs_span_takes_no_job_under_it(traffic):
    traffic.reader.at(0, earlier(JOB, BATCH, 0))
    traffic.reader.at(50, in_session(earlier(TURN, BATCH, 50), "s1"))
    traffic.reader.at(70)
    assert traffic.delete(80) == (0, 1)
    traffic.send(120, [])
    assert traffic.stored() == [JOB]


@pytest.mark.parametrize("deleted_at", [STORED, STILL_SAVED])
@pytest.mark.parametrize(("parent", "where"), [(TURN, {}), (TURN, FAR), (PLAIN, {}), (PLAIN, FAR)], ids=str)
def test_a_sub_agent_goes_before_the_turn_ends(traffic, deleted_at, parent, where):
    between = [span(PLAIN, TURN, start=109, end=121)] if parent == PLAIN else []
    traffic.reader.at(0, earlier(JOB, BATCH, 0))
    traffic.reader.at(21, earlier(INNER, parent, 20, name="inner", **where) + between)
    open_turn(traffic, deleted_at)
    traffic.delete(deleted_at)
    assert INNER not in traffic.stored()
    traffic.reader.at(110)
    assert traffic.stored() == [JOB]


def test_a_sub_agent_that_no_span_ties_to_the_turn_goes_when_the_turn_ends(traffic):
    traffic.reader.at(0, earlier(JOB, BATCH, 0))
    traffic.reader.at(21, earlier(INNER, PLAIN, 20, name="inner"))
    rest = open_turn(traffic, STORED)
    traffic.delete(STORED)
    traffic.reader = Reader(traffic.database)
    traffic.send(120, rest)
    assert traffic.stored() == [JOB]


def test_damaged_spans_do_not_stop_a_deletion(traffic):
    open_turn(traffic, STORED)
    with traffic.database.writing() as connection:
        connection.execute(trace_parts.update().values(body=b"damaged"))
    assert Deletion(traffic.database).delete([], ["s1"], NOW + STORED).open_runs == 1
    assert traffic.reader.parts() == []
