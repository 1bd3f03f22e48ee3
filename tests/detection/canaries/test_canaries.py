import msgspec
import pytest

from benchmarks.canaries import Case, delay, nights_and_outages, traffic
from spangauge.detection.canaries.canaries import Canaries
from spangauge.detection.canaries.lineup import Lineup
from spangauge.detection.incidents.ledger import Ledger
from spangauge.detection.watcher import Scoresheet, Sensitivity
from spangauge.store.incidents.feed import FeedScore


def watch(turns, relabel=lambda turn, number: None):
    watcher, ledger = Canaries(), Ledger(("", "", "agent"))
    for number, (turn, _) in enumerate(turns):
        relabel(turn, number)
        watcher.observe(turn, Sensitivity(), ledger)
    return watcher, ledger


def test_a_small_bad_canary_pages_within_sixty_of_its_own_runs():
    assert sorted(delay(Case(0.65), 5000, seed) for seed in range(7))[3] <= 60


@pytest.mark.parametrize(("before", "after", "others"), [(0.95, 0.5, 0.95), (0.7, 0.2, 1.0)])
def test_a_tenant_that_collapses_is_named(before, after, others):
    _, ledger = watch(traffic(Case(after, before, others=others), 3000, 0))
    (incident,) = ledger.incidents.values()
    assert incident.slice == ("tenant", "acme")
    assert (incident.baseline, incident.current) == pytest.approx((before, after), abs=0.15)


@pytest.mark.parametrize(
    "case",
    [
        Case(0.95, share=0.3, dip=nights_and_outages),
        Case(0.8, share=0.3, others=0.8, turns=8),
        Case(0.99, share=0.6, others=0.8),
        Case(0.6, 0.6, 0.2, dip=nights_and_outages),
    ],
    ids=["shared outage", "turns fail together", "better canary", "always lower"],
)
def test_no_page(case):
    assert delay(case, 5000, 0) is None


@pytest.mark.parametrize("dimensions", [["model"], ["instruction_hash"], ["version", "model"]])
def test_any_new_release_is_tested_and_is_one_incident(dimensions):
    def relabel(turn, _):
        turn.slices = dict.fromkeys(dimensions, turn.slices["version"])

    _, ledger = watch(traffic(Case(0.4), 2000, 0), relabel)
    assert [each.slice for each in ledger.incidents.values()] == [(dimensions[0], "2")]


@pytest.mark.parametrize(
    ("case", "slices"),
    [(Case(0.5), [("version", "2")]), (Case(0.95), []), (Case(0.99, share=0.6, others=0.8), [])],
    ids=["bad", "equal", "better"],
)
def test_a_canary_is_tested_while_the_stable_version_is_deployed_again_and_again(case, slices):
    first = []

    def relabel(turn, number):
        if turn.slices["version"] == "2":
            first.append(number)
        elif first:
            turn.slices["version"] = f"1.{(number - first[0]) // 300}"

    incidents = watch(traffic(case, 4000, 0), relabel)[1].incidents.values()
    assert [each.slice for each in incidents] == slices


def test_a_canary_need_not_match_a_better_successor_of_its_incumbent():
    def relabel(turn, number):
        if turn.slices["version"] == "1" and number > 5000:
            turn.slices["version"], turn.scores = "3", Scoresheet([FeedScore("check", 1.0, True)])

    assert watch(traffic(Case(0.8, share=0.2, others=0.8), 8000, 0), relabel)[1].opened == 0


def test_a_canary_that_lacks_the_hotfix_for_an_outage_is_named():
    def relabel(turn, number):
        is_fixed = turn.slices["version"] == "1" and number > 5000
        if is_fixed:
            turn.slices["version"] = "1.1"
        elif number > 3800 and number % 2:
            turn.scores = Scoresheet([FeedScore("check", 0.0, False)])

    ledger = watch(traffic(Case(0.95, share=0.1), 4000, 0), relabel)[1]
    assert [each.slice for each in ledger.incidents.values()] == [("version", "2")]


def test_a_model_that_always_took_the_hard_requests_is_no_canary():
    def relabel(turn, _):
        turn.slices = {"model": "large" if turn.slices["tenant"] == "acme" else "small"}

    assert watch(traffic(Case(0.6, 0.6, 0.2), 1000, 0), relabel)[1].opened == 0


def test_a_conversation_may_move_between_versions():
    def relabel(turn, number):
        turn.session_id = str(number // 4)

    assert watch(traffic(Case(0.4), 2000, 0), relabel)[1].opened == 1


def test_state_stays_small_when_every_run_has_values_of_its_own():
    def relabel(turn, number):
        turn.slices = {"user": str(number), "instruction_hash": str(number)}

    watcher, ledger = watch(traffic(Case(0.9), 2000, 0), relabel)
    assert len(msgspec.msgpack.encode(watcher)) < 20_000 and ledger.opened == 0


@pytest.mark.parametrize("small_tenants", [70, 400])
def test_a_busy_tenant_gets_a_place_among_many_small_ones(small_tenants, caplog):
    def relabel(turn, number):
        if number < 200 or turn.slices["tenant"] != "acme":
            turn.slices = {"tenant": str(number % small_tenants)}

    _, ledger = watch(traffic(Case(0.4, 0.95), 3000, 0), relabel)
    assert [each.slice for each in ledger.incidents.values()] == [("tenant", "acme")]
    assert caplog.text.count("too many values of 'tenant'") == 1


def test_a_streak_leaves_what_its_single_turns_would(monkeypatch):
    def relabel(turn, number):
        turn.slices = turn.slices | ({"model": "large"} if number != 900 else {})
        turn.at -= 30 * (number % 7 == 0)

    def follow():
        watcher, ledger = watch(traffic(Case(0.5), 1500, 0), relabel)
        stream = watcher.streams[""]
        members = [member for each in stream.lineups.values() for member in each.members.values()]
        counts = [each.turns for each in [*members, *stream.lineups.values()]]
        return ledger, [stream.turn, *counts, *(e.usual_gap for e in members), *(e.last_day for e in members)]

    watcher, _ = watch(traffic(Case(0.5), 0, 0), relabel)
    assert watcher.streams[""].streak.turns > 1000
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(watcher), type=Canaries) == watcher
    ledger, figures = follow()
    monkeypatch.setattr(Lineup, "is_settled", False)
    assert ledger.incidents
    assert follow() == (ledger, pytest.approx(figures))
