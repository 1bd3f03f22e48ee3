"""Steps that come after their run is final, although the run looked whole."""

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import Arrival
from tests.support.spans import agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench
from tests.traces.assemble.test_retried_batches import by_end, failures, with_a_late_batch


def helped_run(root=1, parent=0, **fields):
    """Nothing in the last two spans shows that a tool ran first."""
    return [
        tool(root + 1, root, start=0, end=0.01, **fields),
        model(root + 2, root, start=0.01, end=1, **fields),
        agent(root, parent, end=1, **fields),
    ]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_final_run_becomes_partial_once(restarts):
    (late, *rest), bench = helped_run(), Bench()
    bench.at(1, rest)
    (before,) = bench.at(10)
    assert (before.partial, bench.parts) == (False, {})
    (bench.restarted(20) if restarts else bench).at(30, [late])
    assert bench.at(40) == [replace(before, partial=True, usage_partial=True)]
    bench.at(50, [late, tool(9, 1, end=0.5)])
    assert bench.at(9999) == []
    assert [(each.closing.revision, each.replaces) for each in bench.closed] == [(1, (before.id,))]


def test_a_backlog_gives_the_same_run():
    (late, *rest), bench = helped_run(), Bench()
    bench.take(bench.assembler.feed([Arrival(1, 1, rest), Arrival(2, 30, [late])], 9999))
    assert [run.partial for run in bench.runs] == [True]


@pytest.mark.parametrize(
    ("late", "is_partial"),
    [
        ([tool(8, 9, end=0.5), span(9, 1, end=0.6)], True),
        ([model(9, 1, end=1.0005)], True),  # a clock that rounds
        ([span(9, 1, end=0.5)], False),  # a query, say
        ([model(9, 1, start=0.9, end=7)], False),  # a title, written in the background
        ([tool(9, 1, end=0.5, service="stock", parent_is_remote=True)], False),
    ],
)
def test_only_a_step_of_the_run_counts(late, is_partial):
    bench = Bench()
    bench.at(1, helped_run())
    bench.at(30, late)
    bench.at(9999)
    assert [run.partial for run in bench.runs] == [is_partial]


def test_the_other_runs_of_a_batch_job_keep_their_scores():
    (late, *first), bench = helped_run(10, 99), Bench()
    bench.at(1, [*first, *helped_run(20, 99), span(99, end=2)])
    bench.at(30, [late])
    bench.at(9999)
    assert {run.span_id[-2:]: run.partial for run in bench.runs} == {"0a": True, "14": False}


def test_spans_that_are_sent_again_change_nothing():
    bench = Bench()
    bench.at(1, whole_run())
    bench.at(30, whole_run()[:2])
    bench.at(9999)
    assert [(each.run.partial, each.closing.revision) for each in bench.closed] == [(False, 0)]


def test_it_is_marked_after_an_outage_of_the_store(monkeypatch):
    (late, *rest), bench = helped_run(), Bench()
    bench.at(1, rest)
    bench.at(30, [late])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(bench, "stored_runs", lambda _: 1 / 0)
        bench.at(40)
    assert [run.partial for run in bench.at(40)] == [True]


@pytest.mark.parametrize(
    ("name", "start", "end"), [("features/vercel-approval", 3, 8), ("sources/langsmith-loop", 2, 4)]
)
def test_a_recorded_run_fails_nothing_for_what_it_lacked(name, start, end):
    before, after, at_once = with_a_late_batch(*by_end(name), start, end)
    assert failures(before) - failures(at_once)
    assert not failures(after) - failures(at_once)
