import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from spangauge.base.metrics.exposition import exposition
from spangauge.worker.counters import RunCounters
from spangauge_scorers import Feedback, Run, ToolCall, Usage
from tests.support.records import verdict


def series(counters, name, *labels):
    registry = CollectorRegistry()
    registry.register(counters)
    families = text_string_to_metric_families(exposition(registry).decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {tuple(sample.labels[label] for label in labels): sample.value for sample in samples}


def test_the_text_says_what_the_client_library_would():
    counters, registry = RunCounters(10), CollectorRegistry()
    usage = Usage(input_tokens=20_000_000, output_tokens=3)
    counters.count(
        [(Run(agent='a "b"\n\\', duration_s=seconds, usage=usage, cost_usd=0.5), []) for seconds in (1, 9)]
    )
    registry.register(counters)
    ours, theirs = (
        list(text_string_to_metric_families(write(registry).decode()))
        for write in (exposition, generate_latest)
    )
    assert ours == theirs
    buckets = series(counters, "spangauge_run_duration_seconds_bucket", "le")
    assert [buckets[bound,] for bound in ("0.5", "1.0", "7.5", "10.0", "+Inf")] == [0, 1, 1, 2, 2]


def test_runs_calls_and_scores_are_counted_and_failures_start_at_zero():
    counters = RunCounters(10)
    calls = [ToolCall(name="ask", failed=False, children=[ToolCall(name="book", failed=True)])]
    skip = Feedback(name="match", reason="no_reference")
    counters.count([(Run(agent="a", tool_calls=[*calls, ToolCall(name="unknown")]), [verdict(True), skip])])
    assert series(counters, "spangauge_runs_total", "status") == {
        ("ok",): 1,
        ("error",): 0,
        ("incomplete",): 0,
        ("paused",): 0,
    }
    assert series(counters, "spangauge_tool_calls_total", "tool", "status") == {
        ("ask", "ok"): 1,
        ("ask", "error"): 0,
        ("book", "ok"): 0,
        ("book", "error"): 1,
    }
    assert series(counters, "spangauge_scores_total", "scorer", "outcome")["check", "fail"] == 0
    assert series(counters, "spangauge_scores_skipped_total", "reason") == {("no_reference",): 1}


def test_label_values_are_capped_and_expire():
    now = [0.0]
    counters = RunCounters(3, lambda: now[0])
    counters.count((Run(agent=f"user-{n}"), []) for n in range(1000))
    found = series(counters, "spangauge_runs_total", "agent", "status")
    assert (len(found), found["__other__", "ok"]) == (4 * 4, 997)
    now[0] = 90_000
    assert series(counters, "spangauge_runs_total") == {}
    counters.count((Run(agent="new", version=str(n)), []) for n in range(5))
    assert series(counters, "spangauge_runs_total", "version", "status")["__other__", "ok"] == 2


def test_pooled_agents_do_not_reach_the_cap_on_versions():
    counters = RunCounters(3)
    counters.count((Run(agent=f"user-{n}", version=str(n)), []) for n in range(20))
    overflows = series(counters, "spangauge_label_overflows_total", "label")
    assert (overflows["agent",], overflows["version",]) == (17, 0)


def test_the_time_of_the_last_limit_is_exported():
    counters = RunCounters(3, lambda: 1000.0)
    for limit, wanted in ((None, 0), ("An outage.", 1000), (None, 1000)):
        counters.count([(Run(agent="a", limit=limit), [])])
        assert series(counters, "spangauge_last_limit_timestamp_seconds") == {(): wanted}


def test_text_stays_text_in_a_label():
    counters = RunCounters(3)
    name = '여행 "봇"\n\\} 1'
    counters.count([(Run(agent=name), []), (Run(agent="x" * 5000), [])])
    assert sorted(len(agent) for (agent,) in series(counters, "spangauge_runs_total", "agent")) == [11, 128]
    assert (name,) in series(counters, "spangauge_runs_total", "agent")


def test_missing_content_is_said_once_and_the_gauge_clears_when_it_comes(caplog):
    counters = RunCounters(3)
    counters.count([(Run(agent="a", content_hint="CAPTURE=1"), [])] * 3)
    assert caplog.text.count("CAPTURE=1") == 1
    assert series(counters, "spangauge_content_missing", "setting") == {("CAPTURE=1",): 1}
    counters.count([(Run(agent="a", input="Hi"), [])])
    assert series(counters, "spangauge_content_missing") == {}


def test_a_new_version_takes_the_place_of_a_retired_one_at_once():
    now = [0.0]
    counters = RunCounters(1000, lambda: now[0])
    for version in range(100):
        now[0] += 900
        counters.count([(Run(agent="a", version=str(version)), [])] * (200 - version))
    assert set(series(counters, "spangauge_runs_total", "version")) == {("96",), ("97",), ("98",), ("99",)}
    assert series(counters, "spangauge_label_overflows_total", "label")["version",] == 0


class Releases:
    """One agent, and a clock."""

    def __init__(self):
        self.now = 0.0
        self.counters = RunCounters(1000, lambda: self.now)

    def send(self, version, after_s, runs=1):
        self.now += after_s
        self.counters.count([(Run(agent="a", version=version), [])] * runs)

    def judge(self, version):
        self.counters.count_late(Run(agent="a", version=version), [verdict(True)], is_uniform=True)

    def versions(self, metric="runs_total"):
        return {version for (version,) in series(self.counters, f"spangauge_{metric}", "version")}

    def pooled(self):
        return series(self.counters, "spangauge_label_overflows_total", "label")["version",]


@pytest.mark.parametrize("deploys", ["abcdefghij", "abcdeafghi"], ids=["onwards", "with a rollback"])
@pytest.mark.parametrize("each_s", [30, 120])
def test_quick_deploys_never_pool_the_live_version(deploys, each_s):
    agent = Releases()
    for version in deploys:
        for _ in range(each_s // 10):
            agent.send(version, 10, runs=5)
            assert version in agent.versions()
    assert (len(agent.versions()), agent.pooled()) == (4, 0)


def test_late_scores_hold_no_place_for_a_version_that_has_stopped():
    agent = Releases()
    for number in range(10):
        agent.send(str(number), 20)
        for _ in range(5):
            agent.now += 20
            for earlier in range(number + 1):
                agent.judge(str(earlier))
    assert (agent.versions(), agent.pooled()) == (set("6789"), 0)
    assert agent.versions("scores_total") == {*"6789", "__other__"}


def test_a_worker_that_only_judges_follows_the_deploys_too():
    agent = Releases()
    for version in "abcdef":
        agent.now += 120
        agent.judge(version)
    assert agent.versions("scores_total") == set("cdef")


def test_too_many_slow_versions_do_not_take_turns():
    agent, seen = Releases(), []
    for version in "abcdefgh" * 10:
        agent.send(version, 40)
        seen.append(agent.versions())
    assert all(each == seen[-1] for each in seen[24:])
    assert "__other__" in seen[-1]
    assert agent.pooled()


def test_a_busy_tool_displaces_one_off_names():
    counters = RunCounters(1000)
    names = [*map(str, range(2000)), *["search"] * 50]
    counters.count((Run(tool_calls=[ToolCall(name=name, failed=False)]), []) for name in names)
    assert series(counters, "spangauge_tool_calls_total", "tool", "status")["search", "ok"] == 50
    assert series(counters, "spangauge_label_overflows_total", "label")["tool",] == 1900
