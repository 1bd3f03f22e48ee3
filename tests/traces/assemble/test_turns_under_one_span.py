"""An app with no agent span serves many turns under a job's, a socket's or a worker's span."""

import copy
from itertools import product

import pytest
from msgspec.structs import replace

from spangauge.traces.assemble import plain_turns, runs_in
from tests.support.spans import EPOCH_NS, agent, model, span, tool, whole_run
from tests.traces.assemble.bench import Bench
from tests.traces.assemble.plain_work import RETRIEVAL, SHAPES, Turn
from tests.traces.assemble.test_plain_apps import chat


def work(shape, apart_s, count=6, **options):
    return [SHAPES[shape](Turn(number, 1 + number * apart_s, **options)).end() for number in range(count)]


def in_order(turns):
    return sorted((each for turn in turns for each in turn), key=lambda each: each.end_ns)


def end_of(each):
    return (each.end_ns - EPOCH_NS) / 1e9


def job_around(turns, **fields):
    return span(1, end=end_of(in_order(turns)[-1]) + 1, **fields)


def at_once(*spans):
    return runs_in(list(map(copy.copy, spans)))


def gist(runs):
    return [
        (run.status, run.input, run.output, run.usage, run.context, [c.result for c in run.tool_calls])
        for run in runs
    ]


def one_by_one(turns):
    return [each for turn in turns for each in gist(at_once(job_around([turn]), *turn))]


def send(bench, spans, restart_every=None):
    for at, each in enumerate(spans, 1):
        bench.at(end_of(each), [each])
        if restart_every and at % restart_every == 0:
            bench.take(bench.assembler.save())
            bench.restarted(end_of(each))


def can_be_told_apart(shape, apart_s, wrapped):
    return wrapped or apart_s > 1 or shape not in ("rag", "pipeline", "outage")


CASES = [each for each in product(SHAPES, (0.7, 20, 100, 400), (True, False)) if can_be_told_apart(*each)]


@pytest.mark.parametrize(("shape", "apart_s", "wrapped"), CASES)
def test_each_turn_is_as_it_would_be_in_a_request_of_its_own(shape, apart_s, wrapped):
    turns = work(shape, apart_s, wrapped=wrapped)
    assert gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_conversation_ids_tell_apart_pipelines_that_ran_side_by_side():
    turns = [Turn(at, 1 + at / 10, session=f"s{at}").rewrite().answer().end() for at in range(3)]
    assert gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_users_may_ask_the_same_at_the_same_time():
    asked = ["Status?", "Hours?", "Status?"]
    turns = [Turn(at, 1 + at / 10, question=text).use_tool().answer().end() for at, text in enumerate(asked)]
    assert gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_a_user_may_say_the_same_twice():
    again = chat(3, 1, "Yes", "Booked.", before=[("user", "Yes"), ("assistant", "Sure?")])
    runs = at_once(span(1, end=9), chat(2, 1, "Yes", "Sure?"), again)
    assert [run.output for run in runs] == ["Sure?", "Booked."]


def test_a_guard_before_and_after_the_answer_is_no_turn():
    guard = "Say whether this text is safe."
    calls = [
        chat(2, 1, "Open?", "safe", system=guard),
        chat(3, 1, "Open?", "Yes, until five.", system="Answer."),
        chat(4, 1, "Yes, until five.", "safe", system=guard),
    ]
    assert [run.output for run in at_once(span(1, end=9), *calls)] == ["Yes, until five."]


def irregular(turn):
    """No two neighbours ask the model alike."""
    if turn.number % 3 == 1:
        turn.rewrite().retrieve()
    return turn.answer(f"{turn.number} is your user. Answer.")


@pytest.mark.parametrize(
    ("name", "apart_s", "has_ids"),
    [("turn", 1, False), ("Turn_{}", 1, False), ("message", 1, True), ("Order #{}", 100, False)],
)
def test_a_span_is_a_turn_by_its_name_its_conversation_or_the_time_that_they_take(name, apart_s, has_ids):
    bench, options = Bench(), [{"session": f"s{at}" if has_ids else None} for at in range(12)]
    turns = [
        irregular(Turn(at, at * apart_s, wrapped=True, **each)).end(name.format(at))
        for at, each in enumerate(options)
    ]
    send(bench, in_order(turns))
    bench.at(9000)
    assert gist(bench.runs) == gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_a_span_around_each_call_of_one_request_is_no_turn():
    stages = [Turn(at, 3 * at, wrapped=True).answer(f"Stage {at}.").end("ask_model") for at in range(5)]
    assert len(at_once(job_around(stages), *in_order(stages))) == 1


def test_calls_of_different_conversations_are_never_one_run():
    turns = [Turn(at, at, session=f"s{at}").answer(f"{at} is your user.").end() for at in range(3)]
    assert [run.session_id for run in at_once(job_around(turns), *in_order(turns))] == ["s0", "s1", "s2"]


def in_spans_of_their_own(steps, name):
    """One for each model call, which also holds the tool that follows it."""
    spans = []
    for step in steps:
        if step.attributes["gen_ai.operation.name"] == "chat":
            spans.append(replace(span(len(spans) + 2, 1, name=name), start_ns=step.start_ns))
        step.parent_id, spans[-1].end_ns = spans[-1].span_id, step.end_ns
    return [*steps, *spans]


@pytest.mark.parametrize("name", ["turn 1", "step 1"])
@pytest.mark.parametrize("has_content", [True, False])
def test_the_rounds_of_a_tool_loop_are_no_turns(name, has_content):
    turn = Turn(0, 1).use_tool(200).use_tool(200).use_tool(200).use_tool(200)
    steps = turn.answer().answer().end() if has_content else turn.answer().end()
    steps[-2].failed = has_content
    for step in () if has_content else steps:
        step.attributes = {key: value for key, value in step.attributes.items() if "messages" not in key}
    [run] = at_once(job_around([steps]), *in_spans_of_their_own(steps, name))
    assert (run.status, len(run.tool_calls)) == ("ok", 4)


def test_slow_retries_are_no_turns():
    tries = [chat(100 * at, 1, "Hi?", system="Answer.", failed=at < 8) for at in (2, 4, 6, 8)]
    [run] = at_once(job_around([tries]), *in_spans_of_their_own(tries, "attempt"))
    assert run.status == "ok"


def test_a_turn_that_asked_no_model_gives_its_documents_to_no_other():
    turns = [Turn(at, 9 * at, wrapped=True).retrieve() for at in range(4)]
    turns = [(turn.answer() if turn.number != 1 else turn).end("turn") for turn in turns]
    assert gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_a_call_above_another_turn_s_does_not_cost_the_trace():
    calls = [chat(at, 1, f"Q{at}", system="Answer.") for at in (2, 3, 4)]
    nested = [span(8, 4, start=8, end=9.5, attributes=RETRIEVAL), chat(9, 8, "Q9", system="Answer.")]
    assert len(at_once(span(1, end=20), *calls, *nested)) == 3


def test_a_span_named_turn_is_never_split():
    again = chat(3, 1, "No JSON. Again.", "{}", system="Answer.", before=[("user", "Hi"), ("assistant", "?")])
    runs = at_once(span(1, end=9, name="turn"), chat(2, 1, "Hi", "?", system="Answer."), again)
    assert [run.output for run in runs] == ["{}"]


@pytest.mark.parametrize("apart_s", [10, 100])
@pytest.mark.parametrize("until", [Turn.rewrite, lambda turn: turn.rewrite().use_tool(), SHAPES["pipeline"]])
def test_a_turn_whose_span_raises_is_an_error(until, apart_s):
    bench, turns = Bench(), work("pipeline", apart_s, wrapped=True)
    turns[2] = until(Turn(2, 2 * apart_s, wrapped=True)).end(failed=True, status_message="KeyError: x")
    send(bench, [*in_order(turns), job_around(turns)])
    bench.at(9000)
    assert [run.error for run in bench.runs] == [None, None, "KeyError", None, None, None]


@pytest.mark.parametrize(("spans_of_the_last", "error"), [(1, "KeyError"), (5, None)])
def test_a_job_that_raises_fails_only_the_turn_that_it_cut_short(spans_of_the_last, error):
    *turns, last = work("tools", 20, 3)
    turns.append(last[:spans_of_the_last])
    job = job_around(turns, failed=True, status_message="KeyError: x")
    assert [run.error for run in at_once(job, *in_order(turns))] == [None, None, error]


@pytest.mark.parametrize(("at", "apart_s", "wrapped"), list(product((0, 2), (20, 400), (True, False))))
def test_a_turn_that_ends_at_its_first_tool_is_a_run_without_an_answer(at, apart_s, wrapped):
    bench, turns = Bench(), work("tools", apart_s, wrapped=wrapped)
    turns[at] = Turn(at, 1 + at * apart_s, wrapped=wrapped).use_tool().end()
    send(bench, [*in_order(turns), job := span(1, end=5000)])
    bench.at(9000)
    assert [(run.status, run.output is None) for run in bench.runs] == [("ok", n == at) for n in range(6)]
    assert gist(bench.runs) == gist(at_once(job, *in_order(turns)))


@pytest.mark.parametrize(("traced", "answers"), [(True, 0), (False, 1)])
def test_a_tool_call_that_may_be_the_answer_is_no_failed_turn(traced, answers):
    turns = [Turn(at, 20 * at).use_tool(traced=traced).end() for at in range(1, 6)] + work("chat", 1, answers)
    assert len(at_once(job_around(turns), *in_order(turns))) == answers


def test_two_runs_under_one_missing_span_have_ids_of_their_own():
    done = Turn(0, 1, wrapped=True, session="s0").use_tool().answer("For s0.").end()
    dead = Turn(1, 20, session="s1").use_tool().use_tool().end()
    for step in [*done, *dead]:
        step.attributes.pop("gen_ai.input.messages", None)
    send(bench := Bench(), [*done, *dead])
    bench.at(9000)
    assert [(run.session_id, run.status) for run in bench.runs] == [("s0", "ok"), ("s1", "incomplete")]


def test_a_crash_does_not_take_the_id_of_the_run_above_it():
    runs = at_once(model(2, 1), model(3, 1, calls="lookup", service="bank"), span(1, end=9))
    assert len({run.id for run in runs}) == 2


def test_a_crash_does_not_take_the_id_of_one_that_is_long_forgotten():
    first, last = (Turn(at, 900 * at, session=f"s{at}").use_tool().use_tool().end() for at in (0, 9))
    send(bench := Bench(), first)
    bench.at(1000, [each for at in range(600) for each in whole_run(9000 + 4 * at, 7, at=1000 + 11 * at)])
    bench.at(8000)
    send(bench.restarted(8000), last)
    bench.at(20_000)
    assert [run.session_id for run in bench.runs if not run.complete] == ["s0", "s9"]


def test_a_crash_does_not_take_the_id_of_one_that_was_corrected():
    bench, turns = Bench(), [Turn(at, 900 * at, session=f"s{at}").use_tool(1).use_tool(400) for at in (0, 1)]
    send(bench, in_order([turns[0].answer().end(), Turn(2, 500, session="s2").answer().end()]))
    bench.at(890)
    send(bench.restarted(890), turns[1].end())
    bench.at(9000)
    assert [run.status for run in bench.runs] == ["ok", "ok", "incomplete"]


def test_a_missing_span_is_still_awaited_when_one_of_its_runs_is_corrected():
    done = Turn(0, 1, wrapped=True, session="s0").use_tool().answer().end()
    slow = Turn(1, 2, wrapped=True, session="s1").use_tool(700).answer().end()
    bench, spans = Bench(), in_order([done, slow])
    send(bench, [*spans, job := job_around([spans], attributes={"user.id": "u7"})])
    bench.at(9000)
    assert (bench.runs, bench.parts, bench.ignored) == (at_once(job, *spans), {}, {})


def test_a_pipeline_that_is_killed_halfway_gave_no_answer():
    bench = Bench()
    send(bench, in_order([*work("pipeline", 20), Turn(6, 130).rewrite().end()]))
    bench.at(9000)
    assert [run.output for run in bench.runs] == [f"A{at} has shipped." for at in range(6)]


def test_a_client_that_hangs_up_halfway_does_not_join_the_turns_before():
    turns = [*work("pipeline", 30, 20), Turn(20, 610).rewrite().end()]
    assert gist(at_once(job_around(turns), *in_order(turns))) == one_by_one(turns)


def test_one_long_run_is_not_searched_for_turns_again_and_again(monkeypatch):
    bench, sizes, split = Bench(), [], plain_turns.split_into_turns
    monkeypatch.setattr(
        plain_turns, "split_into_turns", lambda a, *b, **c: sizes.append(len(a.spans)) or split(a, *b, **c)
    )
    send(bench, in_order([Turn(at, at).answer(f"{at}: go on.").end() for at in range(4000)]))
    assert 0 < sum(sizes) < 2 * 4000


def test_a_span_that_several_turns_share_labels_them_all():
    calls = [chat(at, 2, f"Q{at}", system="Answer.") for at in (3, 4)]
    runs = at_once(span(1, end=9), span(2, 1, end=8, attributes={"session.id": "s7"}), *calls)
    assert [(run.session_id, run.duration_s) for run in runs] == [("s7", 0.5)] * 2


@pytest.mark.parametrize("restart_every", [None, 4])
@pytest.mark.parametrize(("shape", "apart_s", "wrapped"), CASES)
def test_turns_are_scored_before_their_span_ends_and_then_take_its_labels(
    shape, apart_s, wrapped, restart_every
):
    bench, turns = Bench(), work(shape, apart_s, wrapped=wrapped)
    send(bench, spans := in_order(turns), restart_every)
    bench.at(9000)
    assert gist(bench.runs) == one_by_one(turns)
    bench.at(9001, [job := span(1, end=9000, attributes={"session.id": "s7"})])
    bench.at(20_000)
    assert (bench.runs, bench.parts) == (at_once(job, *spans), {})


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_card_number_in_the_question_does_not_part_a_turn_that_was_saved(wrapped):
    bench, turn = Bench(), Turn(0, 1, wrapped=wrapped, question="Refund 4111 1111 1111 1111.")
    spans = turn.use_tool(700, traced=False).answer().end()
    send(bench, [*spans, job_around([spans])], restart_every=1)
    bench.at(9000)
    assert [(run.status, run.usage.input_tokens) for run in bench.runs] == [("ok", 200)]


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_worker_that_never_falls_silent_is_scored_as_it_goes_and_holds_little(wrapped):
    bench, turns = Bench(), work("tools", 15, 260, wrapped=wrapped)
    send(bench, spans := in_order(turns))
    assert len(bench.runs) > 250
    assert bench.assembler.open_bytes < 100_000
    assert {each.closing.revision for each in bench.closed} == {0}
    bench.at(4000, [job := job_around(turns)])
    bench.at(9000)
    assert sum(each.closing.revision for each in bench.closed) <= 200
    assert (bench.runs, bench.parts) == (at_once(job, *spans), {})


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_worker_that_is_killed_loses_only_the_turn_at_hand(wrapped):
    bench, turns = Bench(), work("tools", 20, wrapped=wrapped)
    send(bench, in_order([*turns[:5], turns[5][:3]]))
    bench.at(9000)
    assert [run.status for run in bench.runs] == ["ok"] * 5 + ["incomplete"]


@pytest.mark.parametrize(
    "turns",
    [
        [Turn(at, 30 * at).answer(f"Today is day {at // 20}.").end() for at in range(60)],
        [Turn(at, 30 * at).answer("Answer." if at % 7 < 5 else "Antworte.").end() for at in range(60)],
        [Turn(at, 30 * at).answer(f"Answer from these documents: {at}").end() for at in range(60)],
    ],
    ids=["new instructions", "two languages", "documents"],
)
def test_an_odd_turn_does_not_join_those_of_a_long_span(turns):
    bench = Bench()
    send(bench, in_order(turns))
    bench.at(9000)
    assert gist(bench.runs) == one_by_one(turns)
    bench.at(9001, [job_around(turns)])
    bench.at(9999)
    assert gist(bench.runs) == one_by_one(turns)


@pytest.mark.parametrize("wrapped", [True, False])
def test_turns_that_die_in_a_busy_worker_fail_and_do_not_pile_up(wrapped):
    bench, turns = Bench(), work("tools", 100, 60, wrapped=wrapped)
    for turn in turns[:20:5]:
        del turn[4]
    send(bench, in_order(turns))
    assert [run.output for run in bench.runs].count(None) == 4
    assert gist(bench.runs) == one_by_one(turns)[: len(bench.runs)]


def test_turns_whose_words_are_gone_stay_as_they_were_scored():
    bench, turns = Bench(only=()), work("chat", 20)
    send(bench, in_order(turns))
    bench.at(1000)
    bench.restarted(1000).at(1001, [job_around(turns)])
    bench.at(9000)
    assert (gist(bench.runs), bench.parts) == (one_by_one(turns), {})


def test_an_earlier_task_does_not_part_a_request_of_its_trace():
    bench = Bench()
    send(bench, Turn(0, -999, wrapped=True).answer().end())
    systems = {12: "Summarise.", 13: "Summarise.", 14: "Combine."}
    calls = [chat(at, 11, f"Part {at}", system=system) for at, system in systems.items()]
    bench.at(21, [*calls, span(11, 99, end=20, parent_is_remote=True)])
    bench.at(9000)
    assert [run.steps for run in bench.runs] == [1, 3]


@pytest.mark.parametrize("root", [span(1, end=500), agent(1, end=500)])
def test_the_steps_of_one_long_run_are_joined_again(root):
    parts = [Turn(at, 100 * at).answer("Summarise.").end() for at in range(4)]
    bench, spans = Bench(), in_order([*parts, Turn(4, 490).answer("Combine.").end()])
    send(bench, [*spans, root])
    bench.at(9000)
    assert (bench.runs, bench.parts) == (at_once(root, *spans), {})
    assert len(bench.runs) == 1


def reasoning_in_words():
    """An agent that is told each result as the user's next message."""
    steps, before = [], []
    for at in range(2, 12, 2):
        steps.append(chat(at, 1, f"Result {at}", f"Action {at}", system="Act.", before=before))
        steps.append(tool(at + 1, 1, start=at + 0.6, end=at + 1))
        before = [*before, ("user", f"Result {at}"), ("assistant", f"Action {at}")]
    return steps


@pytest.mark.parametrize(
    ("known", "steps"), [([], reasoning_in_words()), (whole_run(trace=2), in_order(work("tools", 20)))]
)
def test_an_agent_that_lost_its_root_is_not_taken_for_turns(known, steps):
    bench = Bench()
    bench.at(0, known)
    send(bench, steps)
    bench.at(9000)
    assert [run.status for run in bench.runs if run.trace_id.endswith("1")] == ["incomplete"]
