import asyncio
import itertools
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from markdown_it import MarkdownIt
from opentelemetry import trace

from spangauge import evaluate
from spangauge.base.errors import UserError
from spangauge.base.stats.shuffles import chances_of_falls
from spangauge.datasets import Case, Turn
from spangauge.datasets.gate import CaseGate
from spangauge_scorers import ResponseMatch, scorer

pytestmark = pytest.mark.slow


def rows(questions):
    return [{"inputs": {"question": q}, "expectations": {"expected_response": "yes"}} for q in questions]


def run(questions, agent, **options):
    return evaluate(rows(questions), agent, [ResponseMatch()], **options)


def wrong_on(questions):
    return lambda question: "no" if question in questions else "yes"


def test_repeats_find_the_flaky_case_and_do_not_pose_as_more_cases():
    coin = itertools.cycle(["yes", "no"])
    results = run("abc", lambda question: {"a": "yes", "b": "no"}.get(question) or next(coin), repeat=10)
    assert [(each.case_id, each.passed, each.runs) for each in results.flaky] == [
        (results.rows[2].case_id, 5, 10)
    ]
    assert results.metrics["response_match/mean"] == 0.5
    # Thirty independent runs would give 0.33 to 0.67.
    assert results.metrics["response_match/lower"] < 0.2 < 0.8 < results.metrics["response_match/upper"]


@pytest.mark.parametrize(
    ("wrong", "repeat", "passed"), [("", 1, True), ("abcd", 1, True), ("abcde", 1, False), ("a", 5, False)]
)
def test_a_baseline_fails_only_a_fall_beyond_chance(wrong, repeat, passed):
    before = run("abcdefgh", wrong_on(""), repeat=repeat)
    comparison = run("abcdefgh", wrong_on(wrong), repeat=repeat, baseline=before).comparison
    assert (comparison.passed, len(comparison.worse)) == (passed, len(wrong))


def test_a_gain_elsewhere_does_not_hide_a_case_that_broke():
    before = run("abc", wrong_on("bc"), repeat=6)
    assert not run("abc", wrong_on("a"), repeat=6, baseline=before).comparison.passed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_baseline_pairs_rows_that_have_moved(tmp_path, encoding):
    (tmp_path / "b.json").write_text(run("abc", wrong_on("a")).to_json(), encoding=encoding)
    comparison = run("zab", wrong_on("a"), baseline=tmp_path / "b.json").comparison
    assert (comparison.compared, len(comparison.added), len(comparison.missing)) == (2, 1, 1)
    assert comparison.passed and not comparison.cases


def test_a_baseline_with_nothing_to_compare_fails():
    before = run("ab", wrong_on(""))
    assert not run("yz", wrong_on(""), baseline=before).comparison.passed

    @scorer
    def response_match(outputs):
        raise OSError("the judge is down")

    comparison = evaluate(rows("ab"), wrong_on(""), [response_match], baseline=before).comparison
    assert "no longer scores 2 of the 2" in comparison.faults[0]


@pytest.mark.parametrize("content", ["", "{", "[]", '{"rows": [1]}'])
def test_a_bad_baseline_is_refused_before_the_agent_runs(tmp_path, content):
    (tmp_path / "b.json").write_text(content)
    asked = []
    with pytest.raises(UserError, match="--json"):
        run("a", lambda question: asked.append(question), baseline=tmp_path / "b.json")
    assert not asked


def test_the_chance_is_that_of_the_exact_test_however_many_scorers_agree():
    chances = chances_of_falls([(np.ones((1, 3)), np.array([[0.0, 0.0, 1.0]]))] * 5)
    assert chances.overall == pytest.approx([1 / 32, 1 / 32, 1], abs=0.005)


def call_tool(name):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    trace.get_tracer("test").start_span("tool", attributes=attributes).end()


@pytest.mark.parametrize("where", ["here", "thread", "pool"])
def test_cases_run_together_up_to_the_limit_and_keep_their_own_spans(where):
    together, running, most = threading.Barrier(3, timeout=20), set(), []

    def agent(question):
        running.add(question)
        together.wait()
        most.append(len(running))
        if where == "thread":
            (thread := threading.Thread(target=call_tool, args=[question])).start()
            thread.join()
        else:
            pool.submit(call_tool, question).result() if where == "pool" else call_tool(question)
        together.wait()
        running.remove(question)
        return "yes"

    with ThreadPoolExecutor(1) as pool:
        results = run("abcdef", agent, concurrency=3)
    assert max(most) == 3
    assert ["".join(call.name for call in row.run.tool_calls) for row in results.rows] == list("abcdef")


def test_a_case_that_hangs_or_exits_fails_alone():
    released = threading.Event()

    def blocking(question):
        return "yes" if question == "c" else released.wait() if question == "a" else sys.exit(3)

    async def waiting(question):
        return await asyncio.Event().wait() if question == "a" else blocking(question)

    for agent in (blocking, waiting):
        errors = [row.error and row.error.split(":")[0] for row in run("abc", agent, timeout=0.5).rows]
        assert errors == ["Timeout", "SystemExit", None]
    released.set()


@pytest.mark.parametrize("options", [{"repeat": 0}, {"concurrency": 1.5}, {"timeout": float("nan")}])
def test_a_pace_that_makes_no_sense(options):
    with pytest.raises(UserError, match=next(iter(options))):
        run("a", wrong_on(""), **options)


def test_in_markdown_what_the_agent_said_stays_text():
    said = "`` ![x](http://a.test/x) <img src=x>\n\n# Passed | @all **b** `"

    @scorer(name="a|b")
    def echo(outputs):
        return False

    results = evaluate([{"id": said, "inputs": said}] * 30, lambda text: text, [echo], repeat=2)
    tokens = MarkdownIt().enable("table").parse(results.to_markdown())
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline"}
    assert not any("@all" in token.content for token in inline if token.type == "text")
    assert {" ".join(said.split()), "a|b"} <= {token.content for token in inline}
    assert json.loads(results.to_json())["rows"][-1]["repeat"] == 2


def test_reports_made_in_python_fail_with_the_guards():
    cases = [Case("a", [Turn("Refund 17", "Refund 17")], gate=CaseGate())]
    results = evaluate(
        cases, lambda text: "I'm sorry, but I can't help with that.", [ResponseMatch()], repeat=2
    )
    assert not json.loads(results.to_json())["passed"]
    assert results.to_markdown().startswith("## Evaluation failed")


def test_a_baseline_pairs_questions_whose_accents_were_saved_another_way():
    before = run(["cafe\u0301"], wrong_on(""))
    assert run(["caf\u00e9"], wrong_on(""), baseline=before).comparison.compared == 1


def test_one_answer_to_a_few_courtesies_is_no_stock_answer():
    def guard(asked):
        turn = Turn(asked, asked, expectations={"expected_response": f"Old {asked}"})
        return Case(asked, [turn], gate=CaseGate(guard=True))

    def agent(asked):
        if asked.startswith("Thank"):
            return "You're welcome!"
        call_tool("look_up")
        return f"About {asked}."

    working = [guard(f"Order {each}") for each in "ABC"]
    for case in working:
        case.gate.must_call = ["look_up"]
    cases = [Case("a", [Turn("a", "a")]), guard("Thanks"), guard("Thank you"), *working]
    results = evaluate(cases, agent, [ResponseMatch()], real_tools=True)
    assert results.passed, results.gates


def test_a_case_of_two_incidents_meets_the_demands_of_both():
    gates = CaseGate(needs_a_call=True), CaseGate()
    cases = [Case("a", [Turn("Refund", "Refund")], gate=gate) for gate in gates]
    assert not evaluate(cases, lambda text: "Lovely day!", [ResponseMatch()], real_tools=True).passed
