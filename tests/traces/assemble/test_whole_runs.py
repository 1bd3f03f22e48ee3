"""A run that comes whole is held apart, and ends just as it would in an open trace."""

import copy
import random

import pytest

from spangauge.traces.assemble import Arrival, Assembler, Saver, Waits
from spangauge.traces.assemble.whole_runs import WholeRuns
from spangauge.traces.dialects import DialectOptions
from tests.support.corpus import cases, untidy_cases
from tests.support.spans import span, tool, whole_run
from tests.traces.assemble.bench import Bench
from tests.traces.dialects.recorded import telemetry


def both_ways(monkeypatch, play):
    held_apart = play()
    with monkeypatch.context() as patch:
        patch.setattr(WholeRuns, "take", lambda *_: False)
        return held_apart, play()


def outcome(bench):
    return sorted(bench.closed, key=lambda each: each.run.id), len(bench.parts), +bench.ignored


def test_a_run_that_comes_whole_opens_no_trace_and_holds_the_inbox_until_it_is_stored():
    bench = Bench()
    bench.at(0, whole_run())
    assert (bench.assembler._holding.traces, bench.assembler.open_traces) == ({}, 1)
    assert (bench.at(1.9), bench.assembler.oldest()) == ([], (1, 0))
    assert [run.output for run in bench.at(2)] == ["Done."]
    assert (bench.assembler.oldest(), bench.assembler.open_traces, bench.assembler.open_bytes) == (None, 0, 0)


def test_one_that_settles_for_long_is_saved_like_any_other():
    bench = Bench()
    bench.assembler = Assembler(Waits(settle=30), DialectOptions(), Saver(bench, bench.packer))
    bench.at(0, whole_run())
    bench.at(5)
    assert (len(bench.parts), bench.assembler.oldest()) == (1, None)
    assert [run.output for run in bench.restarted(6).at(30)] == ["Done."]


def test_recordings_give_the_same_runs(monkeypatch):
    recordings = [telemetry(case.name) for case in cases()[::3] + untidy_cases()[::3]]

    def play():
        ended = []
        for spans, logs in recordings:
            bench = Bench()
            bench.at(0, sorted(spans, key=lambda each: each.end_ns))
            held_apart.append(len(bench.assembler._whole.settling))
            bench.at(3, logs=logs)
            bench.at(1000)
            ended.append(outcome(bench))
        return ended

    held_apart = []
    one, other = both_ways(monkeypatch, play)
    assert one == other
    assert sum(held_apart) > len(recordings) / 5


@pytest.mark.parametrize("seed", range(60))
def test_repeats_late_spans_backlogs_outages_and_saves_change_no_run(monkeypatch, seed):
    def spans_of(chance, trace):
        run, query = whole_run(trace=trace), span(7, 3, trace=trace, attributes={"url.full": "x", "a": "b"})
        late = [tool(8, 1, trace=trace, start=8, end=9)]
        return chance.choice([run, run, run, [query, *run], [query], run[1:], run[:1], late])

    def play():
        chance, bench, time, position = random.Random(seed), Bench(), 0, 0
        waits = Waits(settle=chance.choice([2, 2, 8]))
        assembler = bench.assembler = Assembler(waits, DialectOptions(), Saver(bench, bench.packer))
        for _ in range(8):
            arrivals = []
            for _ in range(chance.randrange(4)):
                time, position = time + chance.choice([0, 0.5, 2, 3, 20]), position + 1
                spans = [each for trace in chance.sample(range(1, 16), 2) for each in spans_of(chance, trace)]
                arrivals.append(Arrival(position, time, list(map(copy.copy, spans))))
            bench.take(assembler.feed(arrivals, time := time + chance.choice([0, 1, 4])))
            match chance.randrange(8):
                case 0:
                    bench.take(assembler.park(1.0))
                case 1:
                    bench.take(assembler.drain(time))
                case 2:
                    assembler.excuse(time, time := time + 10)
        bench.at(time + 10_000)
        runs = sorted(bench.runs, key=lambda run: run.id)
        return runs, len(bench.parts), assembler.open_bytes, assembler.oldest()

    one, other = both_ways(monkeypatch, play)
    assert one == other
    assert one[-2:] == (0, None)
