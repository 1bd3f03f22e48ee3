import json
import random
import sys
import time
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from spangauge.base.errors import UserError
from spangauge.base.stats.intervals import Value, difference, level_of
from spangauge.base.stats.matched import contrast
from spangauge.cli import app
from spangauge.monitor.causes import comparison_rows
from spangauge.monitor.causes.comparison import compare
from spangauge.monitor.causes.verdicts import Terms
from spangauge.store.runs.scores import Provenance
from spangauge.store.runs.versions import AgentScope
from spangauge.store.runs.writer import RunWriter
from spangauge_scorers import Feedback
from tests.support.records import record, verdict


def release(database, version, numbers, fail_every, provenance=Provenance(), **fields):  # noqa: B008
    records = [record(n, verdict(n % fail_every > 0), at=n, version=version, **fields) for n in numbers]
    RunWriter(database, {"check": provenance}).commit(records)


def serve(database, *phases, turns=1, first=0, **fields):
    """A phase is a count of runs, and for each version its share, its pass rate and any fields."""
    chance, records = random.Random(first), []
    for count, versions in phases:
        for _ in range(count // turns):
            (version,) = chance.choices(list(versions), [each[0] for each in versions.values()])
            _, level, *own = versions[version]
            skipped = Feedback(name="check", reason="not_captured")
            feedback = skipped if level is None else verdict(chance.random() < level)
            given = {"session_id": str(len(records)), "version": version, **fields, **dict(*own)}
            numbers = range(first + len(records), first + len(records) + turns)
            records += [record(n, feedback, at=n, **given) for n in numbers]
    RunWriter(database).commit(records)


def judge(database, *versions, **terms):
    found = compare(database, AgentScope(None), *versions, terms=Terms(**terms))
    return found.a.version, found.b.version, found.verdict


def beside(level, incumbent=0.95, share=0.5):
    return {"1": (1 - share, incumbent), "2": (share, level)}


@pytest.mark.parametrize(
    ("runs", "level", "incumbent", "wanted"),
    [
        (400, 0.6, 0.95, "worse"),
        (800, 0.95, 0.6, "better"),
        (2000, 0.97, 0.97, "no worse"),
        (100, 0.95, 0.95, "not enough evidence"),
        (2400, 0.97, 1.0, "worse"),
    ],
)
def test_the_four_verdicts(database, runs, level, incumbent, wanted):
    serve(database, (1, {"1": (1, 1)}), (runs, beside(level, incumbent)))
    assert judge(database) == ("1", "2", wanted)


def test_after_a_rollback_the_incumbent_is_the_live_version(database):
    serve(database, (100, {"1": (1, 0.95)}), (200, beside(0.2)), (600, {"1": (3, 0.95), "3": (1, 0.6)}))
    assert judge(database) == judge(database, "3") == ("1", "3", "worse")


@pytest.mark.parametrize(
    ("in_production", "wanted"),
    [
        (beside(0.5), "worse"),
        (beside(0.95, share=0.05), "not enough evidence"),
        ({"1": (1, 1)}, "not enough evidence"),
    ],
)
def test_staging_does_not_clear_a_version(database, in_production, wanted):
    serve(database, (300, in_production), environment="production")
    serve(database, (900, beside(0.99, 0.6)), first=300, environment="staging")
    found = compare(database, AgentScope(None), "2")
    assert (found.environment, found.verdict) == ("production", wanted)
    assert [(each.environment, each.verdict) for each in found.elsewhere] == [("staging", "better")]


def test_a_shared_outage_is_not_the_canarys_fault_even_while_its_share_grows(database):
    phases = (500, {"1": (1, 0.95)}), (1000, beside(0.95, share=0.05)), (600, beside(0.3, 0.3, share=0.7))
    serve(database, *phases)
    found = compare(database, AgentScope(None))
    assert found.verdict == "not enough evidence" and abs(found.rows[0].difference.value) < 0.08


def test_versions_that_never_met_are_judged_only_on_request(database):
    serve(database, (200, {"1": (1, 0.95)}), (200, {"2": (1, 0.4)}))
    assert judge(database)[2] == "not enough evidence"
    assert judge(database, before_after=True)[2] == "worse"


def test_a_canary_that_lost_coverage_is_not_cleared(database):
    serve(database, (600, beside(1.0, 1.0)), (900, beside(None, 1.0)))
    found = compare(database, AgentScope(None), "2")
    assert found.verdict == "not enough evidence" and "lost coverage: check scored" in found.reason


@pytest.mark.parametrize(("paused", "wanted"), [(False, "not enough evidence"), (True, "no worse")])
def test_a_canary_that_leaves_some_users_unanswered_is_not_cleared(database, paused, wanted):
    def turn(n):
        is_skipped = n % 2 == 1 and n % 7 == 0
        score = Feedback(name="completion", reason="not_captured")
        score = score if is_skipped else Feedback("yes", name="completion", metadata={"score": 1.0})
        return record(n, score, at=n, version=str(1 + n % 2), session_id=str(n), paused=paused and is_skipped)

    RunWriter(database).commit([turn(n) for n in range(2000)])
    assert judge(database, "2")[2] == wanted


def test_turns_that_fail_together_count_once(database):
    serve(database, (1600, beside(0.97, 0.97)), turns=16)
    assert judge(database, "2")[2] == "not enough evidence"


def test_latency_decides_once_it_has_a_margin(database):
    serve(database, (700, {"1": (1, 1, {"duration_s": 2.0}), "2": (1, 1, {"duration_s": 2.6})}))
    verdicts = [judge(database, "2", latency_margin=each)[2] for each in ("", "20%", "500 MS", "1s")]
    assert verdicts == ["no worse", "worse", "worse", "no worse"]
    with pytest.raises(UserError, match="not a latency margin"):
        judge(database, latency_margin="0.2")


def test_scores_of_different_scorer_versions_are_not_compared(database):
    release(database, "1", range(0, 400, 2), 10, Provenance("old"))
    release(database, "2", range(1, 400, 2), 1, Provenance("new"))
    row = compare(database, AgentScope(None)).rows[0]
    assert (row.a, row.difference, row.verdict) == (None, None, "not enough evidence")


def test_a_sampled_scorer_is_looked_for_among_more_runs(database, monkeypatch):
    monkeypatch.setattr(comparison_rows, "SMALLEST_SAMPLE", 300)
    scores = [[], [verdict(True)]]
    records = [record(n, *scores[n % 50 in (10, 11)], at=n, version=str(n % 2)) for n in range(1500)]
    RunWriter(database).commit(records)
    found = compare(database, AgentScope(None), terms=Terms(0.5))
    assert found.b.is_sample and found.rows[0].b.runs == 30
    assert found.rows[1].b.runs == pytest.approx(300, abs=10)


def test_intervals_hold_when_polled():
    chance, misses = random.Random(0), 0
    for _ in range(40):
        a, b = ([Value(None, chance.random() < 0.8, chance.random() + n) for n in range(400)] for _ in "ab")
        looks = (contrast(a[:n], b[:n], True, 0.05).difference for n in range(20, 401, 20))
        misses += any(not each.lower <= 0 <= each.upper for each in looks)
    assert misses <= 2


@pytest.mark.parametrize(
    ("agent", "versions", "message"),
    [
        (None, (), "Choose an agent: helper, unknown"),
        ("helper", ("1", "3"), r"Stored: helper \(2, 1\)"),
        ("unknown", ("1", "3"), r"Stored: unknown \(2, 1\)"),
        ("helper", ("7",), "version 7 and of another"),
        ("helper", ("1", "1"), "two different versions"),
        ("nobody", (), "No stored run"),
    ],
)
def test_an_unclear_question_says_what_there_is(database, agent, versions, message):
    for number, (name, version) in enumerate((name, v) for name in ("helper", None) for v in "12"):
        release(database, version, [number], 2, agent=name)
    with pytest.raises(UserError, match=message):
        compare(database, AgentScope(agent), *versions)


@pytest.mark.parametrize(
    ("draw", "is_share"),
    [
        (lambda chance: float(chance.random() < 0.9), True),
        (lambda chance: chance.betavariate(4, 1), True),
        (lambda chance: chance.lognormvariate(1, 0.6), False),
    ],
)
def test_intervals_hold_when_a_conversations_turns_are_alike(draw, is_share):
    chance = random.Random(0)

    def level():
        turns = ([Value(str(chat), draw(chance))] * chance.randint(1, 10) for chat in range(60))
        return level_of([turn for chat in turns for turn in chat], is_share)

    differences = [difference(level(), level()) for _ in range(400)]
    assert 0.92 <= sum(each.lower <= 0 <= each.upper for each in differences) / 400 <= 0.99


def test_the_command_exits_by_the_verdict_and_can_wait_for_one(database, service_on_store, monkeypatch):
    service = service_on_store({"retention": {"max_age": "36500d"}})
    serve(database, (60, beside(1, 1)))
    arrivals = [(60, {"1": (1, 1), "[red]3\x1b": (1, 1)}), (600, {"1": (1, 1), "[red]3\x1b": (1, 0.2)})]

    def pause(_):
        serve(database, arrivals.pop(0), first=3000 - 1000 * len(arrivals))

    clock = SimpleNamespace(sleep=pause, monotonic=time.monotonic)
    monkeypatch.setattr(sys.modules["spangauge.cli.compare"], "time", clock)

    def run(*arguments):
        return CliRunner().invoke(app, ["compare", "--url", f"127.0.0.1:{service.web_port}", *arguments])

    with service:
        unsure, lenient, unknown = run("2"), run("2", "--json", "--margin", "0.6"), run("1", "7")
        waited = run("[red]3\x1b", "--wait", "1m")

    assert unsure.exit_code == 3 and "Not enough evidence yet on version 2" in unsure.stdout
    assert (lenient.exit_code, json.loads(lenient.stdout)["verdict"]) == (0, "no worse")
    assert isinstance(unknown.exception, UserError) and "both version 1 and version 7" in str(
        unknown.exception
    )
    assert waited.exit_code == 1 and r"Version [red]3\x1b is worse than version 1" in waited.stdout
    assert "\x1b" not in waited.output
