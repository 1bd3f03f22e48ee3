import json
import os
import random
import subprocess
import sys

import pytest

from spangauge.base.errors import UserError
from spangauge.config import Settings
from spangauge.scoring import ScoringPlan
from spangauge.store.cleanup.retention import Retention
from spangauge.store.incidents.feed import Feed
from spangauge.store.jobs.queue import LEASE_S, JobQueue, JobResult
from spangauge.worker.jobs.budget import JudgeBudget
from spangauge.worker.jobs.limits import Limit
from spangauge_scorers.llm import JudgeError
from tests.support.records import record, verdict


def test_a_dead_process_loses_its_lease_and_the_score_is_stored_once(start):
    rig = start()
    rig.commit([record(1, at=rig.now, output="good", duration_s=2.0)])
    closed_at, dead = rig.now, JobQueue(rig.database)
    [(job, run)] = dead.claim("judge", 5, rig.now)
    rig.work()
    assert rig.judge.called_at == []
    rig.now += LEASE_S
    assert rig.metric("job_queue_age_seconds") == LEASE_S
    rig.work()
    assert dead.finish([JobResult(job, run, [verdict(False, "judge")], "v1")], rig.now) == []
    assert rig.rows("SELECT outcome, version, chosen, probability FROM scores") == [
        ("pass", "v1@m-002", "sample", 1)
    ]
    first, late = Feed(rig.database).read()
    assert (first.late, late.late, late.closed_at) == (False, True, rig.now)
    assert (late.started_at, late.ended_at, late.verdicts[0].version) == (
        closed_at,
        closed_at + 2,
        "v1@m-002",
    )


@pytest.mark.parametrize(("outage_s", "outcomes"), [(600, {"pass"}), (1800, {"pass", "error"})])
def test_an_outage_is_waited_out_with_few_calls_and_never_fails_a_run(start, caplog, outage_s, outcomes):
    rig = start()
    rig.commit([record(number, output="good") for number in range(1, 41)])
    for second in range(0, outage_s + 300, 20):
        rig.judge.is_down = second < outage_s
        rig.work()
        rig.now += 20
    stored = [outcome for (outcome,) in rig.rows("SELECT outcome FROM scores")]
    assert (len(stored), set(stored)) == (40, outcomes)
    assert 8 < rig.metric("judge_errors_total", cause="outage") < 40
    assert caplog.text.count("Scorer judge gave an error (outage)") == 1


def test_a_run_that_only_ever_breaks_the_judge_does_not_spend_the_others_budget(start):
    rig = start()
    rig.commit([record(1000, input="too much", output="good")])
    for number in range(1, 100):
        rig.commit([record(number, output="good")])
        rig.work()
        rig.now += 10
    assert rig.rows("SELECT outcome, count(*) FROM scores GROUP BY 1 ORDER BY 1") == [
        ("error", 1),
        ("pass", 99),
    ]
    assert rig.metric("judge_errors_total") == 2


def test_a_worker_that_has_not_yet_met_an_outage_does_not_blame_the_run(start):
    workers = [start() for _ in range(3)]
    for number, rig in enumerate(workers, 1):
        rig.commit([record(number, output="good")])
        rig.work()
        rig.now += 10
    rig.commit([record(9, output="good")])
    for seconds, each in enumerate([*workers, rig]):
        each.now += 30 * seconds
        each.judge.is_down = seconds < len(workers)
        each.work()
    assert rig.rows("SELECT outcome, count(*) FROM scores GROUP BY 1") == [("pass", 4)]


def test_a_judge_that_fails_at_random_loses_few_verdicts(start):
    rig, luck = start(), random.Random(1)
    assess = rig.judge.assess

    def flaky(run):
        rig.judge.is_down = luck.random() < 0.4
        return assess(run)

    rig.judge.assess = flaky
    for number in range(1, 300):
        rig.commit([record(number, output="good")] if number <= 200 else [])
        rig.work()
        rig.now += 5
    [(verdicts,)] = rig.rows("SELECT count(*) FROM scores WHERE outcome = 'pass'")
    assert verdicts >= 195


def test_the_queue_is_bounded_in_length_and_in_time(start):
    rig = start(jobs={"max_queue": 3, "max_wait": "1h"})
    rig.commit([record(number) for number in range(1, 6)])
    rig.now += 3601
    rig.work()
    omitted = rig.rows("SELECT agent, scorer, reason, runs FROM omissions ORDER BY runs")
    assert omitted == [("helper", "judge", "queue_full", 2), ("helper", "judge", "expired", 3)]
    assert (rig.metric("runs_omitted_total"), rig.judge.called_at) == (5, [])


def test_retention_takes_a_run_s_jobs_with_it(start):
    rig = start()
    rig.commit([record(1)])
    Retention(rig.database, 1, 2**30).sweep(rig.now, rig.now)
    assert rig.rows("SELECT * FROM jobs") == []


def test_what_was_spent_survives_a_restart_and_jobs_wait_for_the_next_hour(start):
    start().commit([record(number) for number in range(1, 6)])
    for calls in (3, 0):
        rig = start(budget={"calls_per_hour": 3})
        rig.work()
        assert (len(rig.judge.called_at), rig.metric("judge_budget_remaining")) == (calls, 0)
    rig.now += 3600
    rig.work()
    assert rig.rows("SELECT outcome, count(*) FROM scores GROUP BY 1") == [("fail", 5)]


def test_a_refund_does_not_cross_into_the_next_period(start):
    rig = start()
    budget = JudgeBudget(rig.database, [Limit("tokens", "hour", 1000)], rig.clock)
    reserved_at = budget.reserve(900)
    rig.now += 3600
    budget.refund(800, reserved_at)
    assert list(budget.left().values()) == [1000]
    with pytest.raises(JudgeError, match="tokens_per_hour is 1,000") as refusal:
        budget.reserve(1001)
    assert not refusal.value.retryable


def plan(**settings):
    return ScoringPlan.from_settings(Settings.model_validate(settings))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "safety", "on_failure_of": "tool_error"}, "did you mean 'tool_errors'"),
        ({"type": "safety", "on_failure_of": ["safety"]}, "is a judge"),
        ({"type": "tool_loop", "on_failure_of": "tool_errors"}, "only a judge"),
    ],
)
def test_on_failure_of_must_lead_from_a_cheap_scorer_to_a_deferred_one(entry, message):
    with pytest.raises(UserError, match=message):
        plan(scorers=["tool_errors", entry])


def test_a_version_follows_settings_and_references_but_not_sampling(tmp_path):
    def versions(answer, file="a.jsonl", **keys):
        row = {"inputs": {"question": "Where?"}, "expectations": {"expected_response": answer}}
        (tmp_path / file).write_text(json.dumps(row))
        scorers = [{"type": name, **keys} for name in ("response_match", "correctness", "safety")]
        return [entry.version for entry in plan(references=[tmp_path / file], scorers=scorers).scorers]

    base = versions("Oslo")
    assert versions("Oslo", "b.jsonl", sample=0.1, when={"agent": "a"}) == base
    assert [new == old for new, old in zip(versions("Rome"), base, strict=True)] == [False, False, True]
    assert not set(versions("Oslo", threshold=0.9)) & set(base)


def test_a_judges_version_follows_its_model_and_temperature_but_not_how_it_is_reached():
    def version(**judge):
        return plan(judge=judge, scorers=["safety"]).scorers[0].version

    assert version(max_attempts=2) == version(concurrency=9) != version(temperature=0)
    assert version(model="one") != version(model="another")


@pytest.mark.slow
def test_versions_are_the_same_in_every_process():
    code = (
        "from spangauge.config import Settings; from spangauge.scoring import ScoringPlan;"
        "print([each.version for each in ScoringPlan.from_settings(Settings()).scorers])"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1
