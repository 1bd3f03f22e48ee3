import math

import pytest

from spangauge.monitor import Monitor
from spangauge.store import StoreUnavailable, open_database
from spangauge.store.cleanup.replay_marks import (
    ABANDONED_S,
    HANDOVER_S,
    MARGIN_S,
    ReplayMark,
    earliest_replay,
)
from spangauge.store.db.leadership import SILENCE_S, Deposed, Leadership
from spangauge.store.incidents.feed import Feed, FeedRun, FeedScore, publish
from tests.support.service import wait_until

pytestmark = pytest.mark.slow

NOW = 1_800_000_000.0


@pytest.fixture
def database(own_postgres):
    database = open_database(own_postgres.new_database(migrated=True))
    yield database
    database.close()


@pytest.fixture
def candidate(database):
    made = []

    def make(**options):
        made.append(Leadership(database, **options))
        made[-1].step()
        return made[-1]

    yield make
    for each in made:
        each.resign()


def scored(name):
    return [FeedRun(name, "shop", None, "helper", None, NOW, [FeedScore("check", 1.0, True)])]


def give(database, name):
    with database.writing() as connection:
        publish(connection, scored(name))


def elected(leadership):
    return wait_until(lambda: leadership.step() or leadership.epoch, "the lock")


def samples(monitor):
    with monitor.agents() as (agent,):
        return agent.windows["check"].quality().samples


def test_one_leads_until_it_resigns(candidate):
    first, second = candidate(), candidate()
    assert (first.epoch, second.epoch) == (1, None)
    first.resign()
    assert (first.epoch, elected(second)) == (None, 2)


def test_a_silent_leader_stops_trusting_its_lock_before_it_loses_it(candidate):
    now = [0.0]
    leader = candidate(clock=lambda: now[0])
    now[0] = SILENCE_S * 0.9
    assert leader.epoch is None
    leader.step()
    assert leader.epoch == 1


def test_a_frozen_leader_is_replaced_and_what_it_saves_later_is_refused(database, candidate):
    candidate(silence_s=0.5)
    old = Monitor(database, 900, 10, lambda: NOW, epoch=1)
    give(database, "saved")
    old.step()
    old.save()
    give(database, "read by both")
    old.step()

    new = Monitor(database, 900, 10, lambda: NOW, epoch=elected(candidate()))
    with pytest.raises(Deposed):
        old.save()
    new.step()
    assert samples(new) == 2


def test_a_score_that_commits_after_a_later_one_is_given_once(database, candidate):
    feed = Feed(database, candidate().epoch)
    with database.engine.begin() as slow:
        publish(slow, scored("first"))
        give(database, "second")
        assert [run.id for run in feed.read()] == ["second"]
        feed.save({})
    assert [run.id for run in feed.read()] == ["first"]
    feed.save({})
    assert Feed(database).read() == []


def test_a_restart_of_postgres_ends_the_term(own_postgres, database, candidate):
    leader = candidate()
    own_postgres.restart()
    with pytest.raises(StoreUnavailable):
        leader.step()
    assert leader.epoch is None
    assert elected(leader) == 2


def test_a_dead_workers_mark_holds_until_others_have_taken_over(database):
    dead, alive, later = ReplayMark(database), ReplayMark(database), NOW + 2 * ABANDONED_S
    assert earliest_replay(database, NOW) == NOW - MARGIN_S
    dead.note(NOW - 7200, NOW)
    alive.note(NOW, NOW)
    alive.note(NOW + HANDOVER_S, NOW + HANDOVER_S)
    alive.note(-math.inf, later)
    alive.note(later, later)  # the first after an outage: the others may be about to return
    assert earliest_replay(database, later) == NOW - 7200 - MARGIN_S
    alive.note(later + HANDOVER_S, later + HANDOVER_S)
    assert earliest_replay(database, later + HANDOVER_S) == later - MARGIN_S


def test_a_change_of_owner_is_no_outage_but_a_break_in_all_reading_is(database):
    first, second, third = ReplayMark(database), ReplayMark(database), ReplayMark(database)
    assert first.take_over(NOW) == NOW
    first.note(NOW + 1000, NOW + 1000)
    assert second.take_over(NOW + 1015) == NOW
    second.note(NOW + 1020, NOW + 1020)
    second.note(NOW + 1020, NOW + 1600)  # the brokers are away
    assert third.take_over(NOW + 1600) == NOW + 1600
    third.note(NOW + 1605, NOW + 1605)
    assert first.take_over(NOW + 1610) == NOW + 1600
