from collections import Counter

import pytest
import sqlalchemy as sa

from spangauge.base.metrics.labels import OTHER_AGENTS, AgentKey
from spangauge.store.cleanup.deletion import Deletion
from spangauge.store.cleanup.retention import Retention
from spangauge.store.db import schema
from spangauge.store.jobs.queue import Job, JobQueue, JobResult, enqueue
from spangauge.store.review.reviews import Reviews
from spangauge.store.runs.fleet import glances
from spangauge.store.runs.omissions import Omission, record_omissions
from spangauge.store.runs.reader import RunFilter, RunReader
from spangauge.store.runs.rollups import MAX_NAMES
from spangauge.store.runs.summaries import Choices, Reason
from spangauge.store.runs.unscored import BackfillScope, UnscoredRuns
from spangauge.store.runs.writer import RunWriter
from spangauge_scorers import Feedback
from spangauge_scorers.core.run import ToolCall
from tests.support.records import record, verdict
from tests.support.totals import Summaries

KEY = AgentKey("shop", "", "helper")
SKIP = Feedback(None, "No reference matches.", name="check", reason="no_reference")


def test_agents_and_choices(database):
    records = [
        record(
            1, verdict(True), at=10, version="1", content_hint="OLD=1", tool_calls=[ToolCall(name="book")]
        ),
        record(2, at=4000, version="2", error="Timeout", content_hint="CAPTURE=1"),
        record(3, at=4100, version="2", complete=False),
        record(4, at=20, agent=None),
    ]
    for _ in range(2):
        RunWriter(database).commit(records)
    summaries = Summaries(database)
    helper, unnamed = summaries.agents()
    assert (helper.key, helper.runs, helper.last_run_at, helper.content_hint) == (KEY, 3, 4100, "CAPTURE=1")
    assert helper.statuses == {"ok": 1, "error": 1, "incomplete": 1}
    assert list(helper.versions.items()) == [("2", 2), ("1", 1)]
    assert [each.seq for each in RunReader(database).find(RunFilter(agent=unnamed.key.agent), 9)] == [4]
    assert [each.runs for each in summaries.agents(since=3700)] == [2]
    assert summaries.choices() == Choices(["helper", "unknown"], ["1", "2"], ["check"], ["book"], [], [])


def test_an_agent_whose_runs_were_merged_into_a_parent_is_no_choice(database):
    inner, long_named = record(1, agent="inner"), record(2, agent="x" * 300)
    RunWriter(database).commit([inner, long_named])
    RunWriter(database).commit([record(3, agent="boss")._replace(replaces=(inner.run.id,))])
    assert [name[:5] for name in Summaries(database).choices().agents] == ["boss", "xxxxx"]


@pytest.mark.parametrize("until", [600, 3600, 86_400, 30 * 86_400])
def test_a_trend_weighs_the_uniform_sample_at_every_resolution(database, until):
    RunWriter(database).commit([record(n, verdict(n != 1) if n < 5 else SKIP, at=n) for n in range(1, 6)])
    judged = [(1, "sample", 1.0, False), (2, "sample", 3.0, True), (3, "failure", 1.0, False)]
    results = [
        JobResult(
            Job("judge", seq, chosen, 1.0, 0, 0, weight=weight),
            record(seq).run,
            [verdict(passed, "judge")],
            "v",
        )
        for seq, chosen, weight, passed in judged
    ]
    with database.writing() as connection:
        enqueue(connection, [result.job for result in results])
    for _ in range(2):
        JobQueue(database).finish(results, now=9e6)
    trends = Summaries(database).trends(KEY, 0, until, 60)
    assert {name: [each[2:] for each in buckets] for name, buckets in trends.items()} == {
        "check": [(4, 3, 0.75, 0.75)],
        "judge": [(2, 1, 0.75, 0.75)],
    }
    assert trends["check"][0].start == 0
    assert until / 60 <= trends["check"][0].end < until / 30


def test_coverage_says_why_runs_were_not_scored(database):
    RunWriter(database).commit(
        [record(1, SKIP), record(2, SKIP), record(3, verdict(True)), record(4, SKIP, agent="b")]
    )
    with database.writing() as connection:
        enqueue(connection, [Job("judge", seq, "sample", 1.0, 0, 0) for seq in (1, 4)])
        record_omissions(connection, Counter({Omission.of(0, KEY, "judge", "not_sampled"): 2}))
    check, judge = Summaries(database).coverage(KEY)
    assert check.outcomes == {"skipped": 2, "pass": 1}
    assert check.reasons == [Reason("skipped", "no_reference", 2, "No reference matches.")]
    assert (judge.outcomes, judge.omitted, judge.waiting) == ({}, {"not_sampled": 2}, 1)


@pytest.mark.parametrize("until", [600, 86_400])
def test_rescoring_replaces_a_score_in_totals_and_filters(database, until):
    RunWriter(database).commit(
        [record(1, SKIP, at=1), record(2, verdict(True), at=2), record(3, verdict(True), at=3)]
    )
    unscored = UnscoredRuns(database, "check", "v2", BackfillScope(rescore=True))
    unscored.store([(seq, [verdict(False)], "v2") for seq in (1, 2)])
    [check] = Summaries(database).coverage(KEY)
    assert (check.outcomes, check.reasons) == ({"fail": 2, "pass": 1}, [])
    assert [each.runs for each in Summaries(database).trends(KEY, 0, until)["check"]] == [1]
    assert [each.seq for each in RunReader(database).find(RunFilter(outcome="fail"), 9)] == [2, 1]


def test_endless_names_share_one_total_and_can_still_be_found(database):
    RunWriter(database).commit([record(n, verdict(True), agent=f"a{n}") for n in range(1, MAX_NAMES + 51)])
    runs = {each.key: each.runs for each in Summaries(database).agents()}
    assert (len(runs), runs[OTHER_AGENTS]) == (MAX_NAMES + 1, 50)
    assert len(RunReader(database).find(RunFilter(agent=f"a{MAX_NAMES + 50}"), 9)) == 1


def test_a_busy_agent_has_totals_after_endless_names(database):
    writer = RunWriter(database)
    writer.commit([record(n, agent=f"a{n}", version=f"v{n}") for n in range(1, MAX_NAMES + 1)])
    writer.commit([record(MAX_NAMES + n, version="2") for n in range(1, 21)])
    [busy] = [each for each in Summaries(database).agents() if each.key == KEY]
    assert busy.versions == {"2": 20}


def test_retired_versions_give_way_to_the_first_run_of_a_new_one(database):
    writer = RunWriter(database)
    writer.commit([record(n, agent="old", version=f"v{n}") for n in range(1, MAX_NAMES + 1)])
    writer.commit([record(MAX_NAMES + 1, at=7200, version="new")])
    assert [each.versions for each in Summaries(database).agents() if each.key == KEY] == [{"new": 1}]


def test_retention_takes_text_and_totals_with_the_runs(database):
    RunWriter(database).commit([record(n, verdict(True), at=n * 3600, input="secret") for n in (1, 2)])
    retention = Retention(database, max_age_s=10, max_bytes=2**30)
    retention.sweep(now=7000, replay_from=7000)
    assert [each.runs for each in Summaries(database).agents()] == [1]
    retention.sweep(now=9000, replay_from=9000)
    with database.reading() as connection:
        for name in ("run_entries", "run_blocks", "run_totals", "score_totals", "score_trends"):
            assert (
                connection.scalar(sa.select(sa.func.count()).select_from(schema.metadata.tables[name])) == 0
            )


def test_counts_agree_with_their_lists_after_retention_has_taken_part_of_an_hour(database):
    def made(n):
        fields = {"error": "Boom" if n % 3 == 0 else None, "content_hint": "SWITCH" if n % 2 else None}
        return record(n, SKIP if n % 4 == 0 else verdict(n % 2), at=n * 10, **fields)

    records, reader = [made(n) for n in range(1, 25)], RunReader(database)
    RunWriter(database).commit(records)
    reviewed = records[0].run
    Reviews(database).add_to_dataset(reviewed.id, "kept")
    assert Retention(database, max_age_s=1, max_bytes=2**30).sweep(now=126, replay_from=126)["age"] == 12
    Deletion(database).delete([reviewed.trace_id, records[-1].run.trace_id], [], now=300)

    def listed(**wanted):
        return len(reader.find(RunFilter(**wanted), 99))

    (agent,) = glances(database, since=0, now=300)
    assert (agent.runs, agent.errors) == (listed(), listed(status="error")) == (11, 3)
    assert (agent.recent.content_hints, agent.recent.scores) == ({"SWITCH": 6}, {"check": (9, 6)})
    (coverage,) = Summaries(database).coverage(KEY)
    assert coverage.outcomes == {each: listed(outcome=each) for each in ("pass", "fail", "skipped")}
