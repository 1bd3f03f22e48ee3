"""A daemon puts every run under one trace id, below a span that never ends."""

import copy
import random
from contextlib import suppress
from functools import partial

import pytest

from spangauge.traces.assemble import limits, recalling, runs_in, trace
from tests.support.spans import agent, model, span, tool, whole_run
from tests.traces.assemble.bench import REDACTOR, Bench

DAEMON, REMEMBERED, EVERY_S = 5, 8, 20


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    for module in (recalling, trace):
        monkeypatch.setattr(module, "LATEST_RUNS", REMEMBERED)


def turn(number, **fields):
    return whole_run(number * 10, DAEMON, at=number * EVERY_S, **fields)


def work(bench, numbers, **fields):
    for number in numbers:
        bench.at(number * EVERY_S + 10, turn(number, **fields))
    return bench


def held(bench):
    [only] = bench.assembler._holding.traces.values()
    return only


@pytest.mark.parametrize("remote", [False, True])
def test_memory_and_recalls_follow_what_is_new(remote):
    bench = work(Bench(), range(1, 201), remote=remote)
    assert bench.recalled == 0
    assert len(held(bench).closed_ids) <= 4 * len(held(bench).closings) <= 8 * REMEMBERED
    assert remote or len(held(bench).sleepers._around) <= 8 * REMEMBERED
    bench.take(bench.assembler.save())
    work(bench.restarted(4020), range(201, 301), remote=remote).at(10_000)
    assert bench.recalled == REMEMBERED
    assert (len(bench.runs), bench.ignored) == (300, {})


def test_runs_that_overlap_are_not_forgotten_only_to_be_recalled():
    bench = Bench()
    for number in range(1, 201):
        bench.at(number / 10, whole_run(number * 10, DAEMON, at=number / 10, remote=True))
    bench.at(1000)
    assert (len(bench.runs), bench.recalled) == (200, 0)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_forgotten_run_still_knows_its_repeated_and_late_spans(restarts):
    asks, call, *rest = turn(2)
    bench = work(Bench(), [1])
    bench.at(50, [asks, *rest])
    work(bench, range(3, 101)).at(2070)
    (bench.restarted(2071) if restarts else bench).at(2072, [*turn(1)[:2], call])
    work(bench, range(104, 500))
    assert len(held(bench).closings) <= 3 * REMEMBERED, "it forgets again"
    bench.at(20_000)
    assert (len(bench.runs), bench.ignored) == (496, {"duplicate": 2})
    assert bench.runs[1] == runs_in(turn(2))[0]


@pytest.mark.parametrize("restarts", ["never", "before", "after"])
def test_an_orchestrator_takes_in_the_runs_that_were_forgotten(restarts):
    bench = work(Bench(), range(1, 61))
    bench.take(bench.assembler.save())
    ending = [model(2, DAEMON, start=1300, end=1301), agent(DAEMON, name="boss", end=1302)]
    (bench.restarted(1211) if restarts == "before" else bench).at(1212, ending)
    if restarts == "after":
        bench.take(bench.assembler.save())
        bench.restarted(1213)
    bench.at(5000)
    sent = [each for number in range(1, 61) for each in turn(number)]
    assert bench.runs == runs_in(sent + list(map(copy.copy, ending)))
    assert (len(bench.runs), bench.parts) == (1, {})


def test_a_daemons_own_span_makes_all_its_runs_final():
    bench = work(Bench(), range(1, 61))
    bench.at(1220, [span(DAEMON, end=1220)])
    bench.at(5000)
    assert (len(bench.runs), bench.parts, bench.assembler.open_traces) == (60, {}, 0)


def test_a_daemons_plain_spans_do_not_pile_up():
    bench = Bench()
    for number in range(1, 101):
        polls = [span(10**6 + number * 100 + each, DAEMON, start=number * EVERY_S) for each in range(30)]
        bench.at(number * EVERY_S + 10, turn(number) + polls)
    assert len(held(bench).spans) < 600
    bench.at(5000)
    assert (len(bench.runs), bench.ignored) == (100, {})


@pytest.mark.parametrize("remote", [False, True])
def test_a_crash_is_noticed_while_the_daemon_works_on_and_costs_no_other_run(remote):
    bench = work(Bench(), range(1, 6), remote=remote)
    *steps, root = whole_run(2000, DAEMON, at=112, remote=remote)
    bench.at(118, steps[:2])
    work(bench, range(6, 20), remote=remote)
    assert {run.status for run in bench.runs} == {"ok"}
    work(bench, range(20, 30), remote=remote)
    assert [len(run.tool_calls) for run in bench.runs if not run.complete] == [1]
    bench.at(595, [steps[2], root])
    bench.at(5000)
    assert ([run.status for run in bench.runs], bench.ignored) == (["ok"] * 30, {})


@pytest.mark.parametrize("parent", [DAEMON, 7])
def test_an_orchestrators_steps_are_not_left_behind_by_its_sub_agents(parent):
    bench = Bench()
    bench.at(2, [model(2, DAEMON, calls="lookup", start=1, end=2)])
    for number in range(1, 40):
        bench.at(number * EVERY_S + 10, whole_run(number * 10, parent, at=number * EVERY_S))
    assert {run.status for run in bench.runs} == {"ok"}


def with_text(step, text):
    step.attributes["app.document"], step.size = text, len(text)
    return step


def test_a_text_counts_until_its_last_span_has_gone():
    bench, shared, own = Bench(), "word " * 20_000, "other " * 20_000
    first, second = turn(1, remote=True), turn(2, remote=True)
    with_text(first[0], shared), with_text(first[1], own), with_text(second[0], shared)
    bench.at(0, first + second[:1])
    assert len(bench.at(3)) == 1
    assert len(shared) < bench.assembler.open_bytes < len(shared) + 10_000
    bench.at(4, [with_text(second[1], shared)])
    assert bench.assembler.open_bytes < len(shared) + 10_000
    bench.at(5, second[2:])
    assert (len(bench.at(8)), bench.assembler.open_bytes) == (1, 0)


def test_the_limit_holds_for_text_that_the_newest_spans_share(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    bench, shared = Bench(), "word " * 100_000
    for number in range(2, 60):
        step = with_text(tool(number, 1, end=number), shared)
        step.attributes["gen_ai.tool.call.result"] = f"{number} " * 10_000
        bench.at(number, [step])
        texts = {text for each in held(bench).spans.values() for text in each.span.attributes.values()}
        assert sum(map(len, texts)) <= bench.assembler.open_bytes <= 1_000_000
    assert len(held(bench).spans) > 5


@pytest.mark.parametrize("seed", range(2))
def test_outages_restarts_and_repeats_change_no_run(seed):
    chance, bench = random.Random(seed), Bench()

    def flaky(read):
        def maybe(*arguments):
            if chance.random() < 0.2:
                raise ConnectionError
            return read(*arguments)

        return maybe

    def retried(attempt):
        while True:
            with suppress(ConnectionError):
                return attempt()

    bench.recall, bench.bodies = flaky(bench.recall), flaky(bench.bodies)
    turns, timed = [turn(number) for number in range(1, 61)], []
    for number, (asks, call, answers, root) in enumerate(turns, 1):
        call.attributes["gen_ai.tool.call.result"] = f'{{"token": "q7Zr4Kd9Xw{number}"}}'
        answers.attributes["gen_ai.output.messages"] = answers.attributes["gen_ai.output.messages"].replace(
            "Done.", f"Saw q7Zr4Kd9Xw{number}"
        )
        at = number * EVERY_S
        timed += [
            (at + 2, asks),
            (at + chance.choice([6, 6, 6, 900]), call),
            (at + 8, answers),
            (at + 10, root),
        ]
        timed.append((at + chance.uniform(10, 1000), chance.choice([asks, answers, root])))
    for time, each in sorted(timed, key=lambda each: each[0]):
        retried(partial(bench.at, time, [each]))
        if chance.random() < 0.1:
            bench.take(retried(partial(bench.assembler.park, 1.0)))
        elif chance.random() < 0.05:
            bench.take(retried(bench.assembler.save))
            bench.restarted(time)
    retried(partial(bench.at, 20_000))
    wanted = runs_in([each for spans in turns for each in spans])
    assert list(map(REDACTOR.run, bench.runs)) == list(map(REDACTOR.run, wanted))
