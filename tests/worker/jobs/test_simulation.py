import random
from collections import Counter

import pytest

from spangauge.store.incidents.feed import Feed
from tests.support.records import record, verdict

pytestmark = pytest.mark.slow


def simulate(rig, seconds, runs, steps=120):
    """A fifth of the runs are bad, and the cheap check fails most of those. Returns the true pass ratio."""
    chance, good_runs, first = random.Random(1), 0, int(rig.now) * 100
    for step in range(steps):
        batch = []
        for number in range(first + runs * step // steps, first + runs * (step + 1) // steps):
            good = chance.random() < 0.8
            good_runs += good
            check = verdict(chance.random() < (0.97 if good else 0.2))
            batch.append(record(number, check, at=rig.now, output="good" if good else "bad"))
        rig.commit(batch)
        rig.work()
        rig.now += seconds / steps
    return good_runs / runs


@pytest.mark.parametrize(
    ("budget", "period"),
    [
        ({"calls_per_hour": 300}, 3600),
        pytest.param({"tokens_per_hour": 30_000}, 3600, marks=pytest.mark.slow),
        pytest.param({"calls_per_day": 300, "calls_per_hour": 100}, 86400, marks=pytest.mark.slow),
    ],
)
def test_at_ten_times_the_traffic_the_budget_holds_and_lasts(start, budget, period):
    rig = start(budget=budget)
    began = rig.now
    for _ in range(2):
        simulate(rig, period, 3000, steps=300)
    sixths = Counter(int((at - began) / period * 6) for at in rig.judge.called_at)
    first, second = ([sixths[n] for n in range(at, at + 6)] for at in (0, 6))
    assert 270 <= sum(first) <= 300 and 270 <= sum(second) <= 300
    assert all(25 <= calls <= 100 for calls in first)  # the surge has to be noticed first
    assert all(30 <= calls <= 70 for calls in second)
    [(waiting,)] = rig.rows("SELECT count(*) FROM jobs")
    assert rig.metric("runs_omitted_total", reason="thinned") == 6000 - sum(sixths.values()) - waiting


def test_traffic_within_the_budget_is_not_thinned(start):
    rig = start(budget={"calls_per_hour": 100, "tokens_per_day": 1_000_000})
    simulate(rig, 3600, 60, steps=60)
    assert len(rig.judge.called_at) == 60


@pytest.mark.parametrize(
    "budget", [pytest.param("unlimited", marks=pytest.mark.slow), {"calls_per_hour": 700}]
)
def test_on_failure_of_does_not_bias_the_pass_ratio(start, budget):
    rig = start({"judge": (0.15, "check")}, budget=budget)
    truth = simulate(rig, 3600, 4000, steps=40)
    rows = rig.rows("SELECT score, chosen, probability FROM scores WHERE scorer = 'judge'")
    feed, published = Feed(rig.database), []
    while scored := feed.read():
        published += [each.passed for run in scored for each in run.verdicts if each.scorer == "judge"]
    pooled = sum(row.score for row in rows) / len(rows)
    weighted = sum(row.score / row.probability for row in rows) / sum(1 / row.probability for row in rows)
    assert pooled < truth - 0.25
    assert sum(published) / len(published) == pytest.approx(truth, abs=0.05)
    assert weighted == pytest.approx(truth, abs=0.03)
    assert rig.metric("scores_total", scorer="judge") == len(published)
    assert rig.metric("scores_total", scorer="judge", outcome="pass") == sum(published)
    assert rig.metric("extra_scores_total") == len(rows) - len(published)
    if budget == "unlimited":
        failed = "SELECT run_seq FROM scores WHERE scorer = 'check' AND outcome = 'fail'"
        assert rig.rows(f"{failed} EXCEPT SELECT run_seq FROM scores WHERE scorer = 'judge'") == []


@pytest.mark.parametrize("budget", [{}, {"calls_per_hour": 4000}])
def test_lower_rates_are_subsets_of_higher_ones_and_a_repeat_chooses_nothing_anew(start, budget):
    rates = {"none": 0, "tenth": 0.1, "other_tenth": 0.1, "quarter": 0.25, "all": 1}
    rig = start({name: (rate,) for name, rate in rates.items()}, budget=budget)
    for _ in range(2):
        rig.commit([record(number) for number in range(1, 1001)])
    jobs = rig.rows("SELECT scorer, run_seq, probability FROM jobs")
    picked = {name: {job.run_seq for job in jobs if job.scorer == name} for name in rates}
    assert (
        set() == picked["none"] < picked["tenth"] == picked["other_tenth"] < picked["quarter"] < picked["all"]
    )
    for name, _, probability in jobs:
        assert len(picked[name]) / 1000 == pytest.approx(probability, abs=0.03)
    assert rig.rows("SELECT sum(runs) FROM omissions") == [(5000 - len(jobs),)]


def test_a_thinned_surge_of_bad_runs_counts_in_full(start):
    rig, first = start({"judge": (1, "check")}, budget={"calls_per_hour": 600}), 1
    for runs, output in [(2, "good")] * 50 + [(90, "bad")] * 10:
        check = verdict(output == "good")
        rig.commit([record(first + n, check, at=rig.now, output=output) for n in range(runs)])
        rig.work()
        first, rig.now = first + runs, rig.now + 15
    feed, verdicts = Feed(rig.database), []
    while scored := feed.read():
        verdicts += [each for run in scored for each in run.verdicts if each.scorer == "judge"]
    assert sum(each.passed for each in verdicts) / len(verdicts) > 0.6
    weighted = sum(each.passed * each.weight for each in verdicts) / sum(each.weight for each in verdicts)
    assert weighted == pytest.approx(0.1, abs=0.04)


def test_a_token_budget_lasts_although_one_reservation_of_it_cannot_be_spent(start):
    rig = start(budget={"tokens_per_hour": 20_000})
    rig.judge.reservation, began = 9500, rig.now
    for _ in range(2):
        simulate(rig, 3600, 1000)
    sixths = Counter(int((at - began) / 600) for at in rig.judge.called_at)
    assert all(8 <= sixths[n] <= 30 for n in range(6, 12)), sixths
