"""Which version is tested against which, as versions come and go."""

import random

import msgspec
import pytest

from benchmarks.canaries import DAY_S, START_AT
from spangauge.detection.behaviour.behaviour import Conduct
from spangauge.detection.canaries.canaries import Canaries
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.watcher import Scoresheet, Sensitivity, WatchedTurn
from spangauge.store.incidents.feed import FeedScore


class Fleet:
    def __init__(self, seed, first=0.8, dimension="version"):
        self.watcher, self.ledger = Canaries(), Ledger(("", "", "agent"))
        self.chance, self.now, self.dimension, self.scorer = random.Random(seed), START_AT, dimension, "check"
        self.serve(200, v1=(1, first))

    def serve(self, runs, **versions):
        """Each version with its share and pass rate. Returns those that have an incident."""
        shares = [share for share, _ in versions.values()]
        for name in self.chance.choices(list(versions), shares, k=runs):
            self.now += DAY_S / 10_000
            passed = self.chance.random() < versions[name][1]
            scores = Scoresheet([FeedScore(self.scorer, float(passed), passed)])
            turn = WatchedTurn(scores, Conduct(), None, self.now, {self.dimension: name})
            self.watcher.observe(turn, Sensitivity(), self.ledger)
        return [each.slice[1] for each in self.ledger.incidents.values()]


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


@pytest.mark.parametrize("share", [0.4, 0.6, 0.9])
def test_hotfixes_need_not_match_a_better_canary(seed, share):
    fleet = Fleet(seed)
    for stable, runs in (("v1", 1200), ("fix1", 1200), ("fix2", 100), ("fix3", 1200)):
        assert fleet.serve(runs, v2=(share, 0.99), **{stable: (1 - share, 0.8)}) == []


def test_a_hotfix_that_is_worse_than_what_it_replaced_pages_and_recovers_to_that(seed):
    fleet = Fleet(seed)
    fleet.serve(1000, v1=(0.4, 0.8), v2=(0.6, 0.99))
    assert fleet.serve(1000, fix=(0.4, 0.4), v2=(0.6, 0.99)) == ["fix"]
    assert [each.baseline for each in fleet.ledger.incidents.values()] == [pytest.approx(0.8, abs=0.06)]
    assert fleet.serve(1000, fix=(0.4, 0.8), v2=(0.6, 0.99)) == []


def test_a_release_must_keep_what_a_hotfix_gained(seed):
    fleet = Fleet(seed, 0.6)
    fleet.serve(600, v1=(0.4, 0.6), v2=(0.6, 0.95))
    assert fleet.serve(600, fix1=(0.4, 0.95), v2=(0.6, 0.95)) == []
    assert fleet.serve(800, fix2=(0.4, 0.6), v2=(0.6, 0.95)) == ["fix2"]


def test_a_straggler_neither_pages_nor_excuses_a_canary(seed):
    fleet = Fleet(seed, 0.3)
    fleet.serve(400, v1=(0.5, 0.3), v2=(0.5, 0.95))
    assert fleet.serve(6000, v1=(0.004, 0.3), v2=(1, 0.95)) == []
    assert fleet.serve(600, v1=(0.004, 0.3), v2=(0.9, 0.95), v3=(0.1, 0.3)) == ["v3"]


@pytest.mark.parametrize("share", [0.5, 0.65])
def test_a_large_canary_that_outlives_a_hotfix_is_still_tested(seed, share):
    fleet = Fleet(seed, 0.95)
    for stable in ("v1", "fix"):
        assert fleet.serve(600, v2=(share, 0.95), **{stable: (1 - share, 0.95)}) == []
    assert fleet.serve(800, v2=(share, 0.6), fix=(1 - share, 0.95)) == ["v2"]


def test_a_leading_canary_that_is_deployed_again_faces_the_stable_version(seed):
    fleet = Fleet(seed)
    for stable, canary in (("v1", "v2"), ("v1", "v3"), ("fix", "v3")):
        assert fleet.serve(1000, **{stable: (0.4, 0.8), canary: (0.6, 0.99)}) == []
    assert fleet.serve(800, fix=(0.4, 0.8), v3=(0.6, 0.4)) == ["v3"]


def test_a_shared_outage_does_not_make_a_canary_match_a_better_hotfix(seed):
    fleet = Fleet(seed)
    fleet.serve(1000, v1=(0.5, 0.8), v2=(0.5, 0.8))
    for runs, dip in ((600, 1), (600, 0.3), (1500, 1)):
        assert fleet.serve(runs, fix=(0.5, 0.99 * dip), v2=(0.5, 0.8 * dip)) == []


def test_a_new_scorer_does_not_hold_the_busier_version_to_a_better_canary(seed):
    fleet = Fleet(seed)
    for stable in ("v1", "fix"):
        fleet.serve(600, v2=(0.3, 0.99), **{stable: (0.7, 0.8)})
    fleet.scorer = "other"
    assert fleet.serve(1000, v2=(0.3, 0.99), fix=(0.7, 0.8)) == []


@pytest.mark.parametrize("dimension", ["version", "model"])
def test_a_region_that_stays_on_the_old_release_does_not_page_each_morning(seed, dimension):
    fleet = Fleet(seed, dimension=dimension)
    for _ in range(2):
        fleet.serve(600, v2=(1, 0.95))
        assert fleet.serve(1000, v1=(0.3, 0.8), v2=(0.7, 0.95)) == []


def test_a_version_that_was_rolled_back_to_need_not_match_the_second_try(seed):
    fleet = Fleet(seed)
    fleet.serve(600, v2=(1, 0.99))
    fleet.serve(600, v1=(1, 0.8))
    assert fleet.serve(1500, v1=(0.5, 0.8), v2=(0.5, 0.99)) == []


def test_state_saved_without_trials_loads_and_goes_on_testing(seed):
    fleet = Fleet(seed, 0.95)
    fleet.serve(600, v1=(0.5, 0.95), v2=(0.5, 0.95))
    state = msgspec.msgpack.decode(msgspec.msgpack.encode(fleet.watcher))
    for member in state["streams"][""]["lineups"]["version"][1].values():
        del member[8:]
        for rivalry in member[7].values():
            del rivalry[13:]
    fleet.watcher = msgspec.convert(state, Canaries)
    fleet.serve(100, v1=(0.5, 0.95), v2=(0.5, 0.95))
    assert fleet.serve(800, fix=(0.5, 0.95), v2=(0.5, 0.6)) == ["v2"]
