"""Which other runs of its trace a deleted conversation takes along."""

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from spangauge.store.cleanup import Deletion
from spangauge.store.db import schema
from spangauge.store.runs import OpenTraces, RunWriter
from spangauge.traces.assemble.shelf import Kept, Part
from tests.support.records import record

TRACE = (1).to_bytes(16)
FAR = {"service": "bank", "agent": "teller"}


def job(start, seconds, session=None, service="shop", agent="helper", **fields):
    each = record(1, at=start, agent=agent, session_id=session, duration_s=seconds, **fields)
    return each._replace(run=replace(each.run, id=f"{TRACE.hex()}-{start:016x}", service_name=service))


def starts(database):
    with database.reading() as connection:
        return sorted(int(id_[-16:], 16) for id_ in connection.scalars(sa.select(schema.runs.c.id)))


def saved(database, start, session=None, kept=None):
    """Tells whether the store takes spans that began then."""
    shelf = OpenTraces(database)
    shelf.add([Part(start, TRACE, 0.0, kept, "shop", None, session, start, b"spans")], {})
    return bool(shelf.bodies([start]))


@pytest.fixture(params=["stored", "others late", "turn late", "all late"])
def left_of(request, database):
    """Deletes the conversation `mine`. The result is the same whichever runs are still on their way."""

    def delete(turn, *others):
        late = {"stored": [], "others late": others, "turn late": [turn]}.get(request.param, [turn, *others])
        RunWriter(database).commit([each for each in (turn, *others) if each not in late])
        deletion = Deletion(database)
        deletion.delete([], ["mine"], 1000)
        RunWriter(database).commit(late)
        deletion.finish(1001)
        return starts(database)

    return delete


def test_runs_with_no_id_stay_in_a_batch_unless_the_turn_called_them(left_of):
    neighbours = job(100, 10), job(195, 10), job(203, 2), job(300, 10)
    unrelated = job(102, 2, **FAR), job(150, 5, agent="auditor"), job(250, 5, agent="auditor")
    crashed = job(160, None, complete=False), job(170, None, agent=None, complete=False)
    called = job(202, 2, **FAR), job(204, 2, agent="inner"), job(206, None, complete=False)
    left = left_of(job(200, 10, "mine"), *neighbours, *unrelated, *crashed, *called)
    assert left == [100, 102, 150, 160, 170, 195, 203, 250, 300]


def test_another_conversation_shows_a_trace_to_be_a_batch(left_of):
    assert left_of(job(200, 10, "mine"), job(100, 5, agent="auditor"), job(300, 10, "theirs")) == [100, 300]


def test_all_runs_of_a_single_request_go(left_of):
    others = job(198, 1, agent="guard"), job(211, 1, agent="titler"), job(260, 2, **FAR)
    assert left_of(job(200, 10, "mine"), *others) == []


def test_work_from_a_queue_goes_until_the_agents_next_job(left_of):
    others = job(250, 2, **FAR), job(300, 10), job(350, 2, **FAR)
    assert left_of(job(200, 10, "mine"), *others) == [300, 350]


@pytest.mark.parametrize("session", ["mine", None])
def test_an_open_turn_spares_its_neighbours(database, session):
    writer, deletion = RunWriter(database), Deletion(database)
    writer.commit([job(170, 10), job(172, 2, **FAR), job(180, 10), job(202, 2, **FAR)])
    saved(database, 201, "mine")
    assert deletion.delete([], ["mine"], 205).runs == 1
    writer.commit([job(190, 9), job(206, 2, **FAR), job(207, 1, agent="inner")])
    assert not saved(database, 208)
    writer.commit([job(200, 10, session)])  # after a restart, only its deleted steps had the id
    writer.commit([job(211, 10)])
    deletion.finish(230)
    assert starts(database) == [170, 172, 180, 190, 211]
    assert saved(database, 222)


def test_the_spans_of_a_batchs_later_jobs_stay_and_are_still_saved(database):
    turn = job(200, 10, "mine")
    RunWriter(database).commit([turn])
    saved(database, 200, "mine", Kept(turn.run.id, 0, [], b"", 0))
    saved(database, 300)
    Deletion(database).delete([], ["mine"], 310)
    assert list(OpenTraces(database).bodies([200, 300])) == [300]
    assert saved(database, 320)
    assert not saved(database, 205)
