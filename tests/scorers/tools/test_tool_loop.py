import pytest

from spangauge_scorers import Run, ToolCall, ToolLoop


def calls(script):
    """`a1 b2`: a call to a that returned 1, then one to b that returned 2."""
    return [ToolCall(name=word[0], args={"q": "x"}, result=word[1:]) for word in script.split()]


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("", None),
        ("a1 a1", None),
        ("a1 a1 a1", "loop: a"),
        ("b1 a1 a1 a1 c1", "loop: a"),
        ("a1 b1 a1 b1 a1 b1", "loop: a, b"),
        ("b1 a1 b1 a1 b1 a1", "loop: a, b"),
        ("a1 b1 c1 " * 3, "loop: a, b, c"),
        ("a1 b1 a1 b1 a1", None),
        ("a1 a2 a3 a4", None),
        ("a1 a1 a1 a1 a2", None),
        ("a1 w0 a1 w0 a1 w0 a2", None),
        ("a1 " * 21 + "a2", "loop: a"),
        ("a1 a1 a1 a2 a2 a2", "loop: a"),
        ("a1 b1 a1 b2 a1 b3", None),
    ],
)
def test_loops_and_polling(script, kind):
    feedback = ToolLoop()(run=Run(tool_calls=calls(script)))
    assert (feedback.outcome, feedback.kind) == ("fail" if kind else "pass", kind)


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ({}, "fail"),
        ({"error": "GraphRecursionError"}, "fail"),
        ({"output": "It is ready."}, "skipped"),
        ({"answer_unseen": True}, "skipped"),
        ({"paused": True}, "skipped"),
        ({"complete": False}, "skipped"),
    ],
)
def test_a_last_request_with_no_result_may_end_a_poll_only_if_the_run_can_go_on(ending, outcome):
    run = Run(tool_calls=[*calls("a1 a1 a1"), ToolCall(name="a", args={"q": "x"})], **ending)
    assert ToolLoop()(run=run).outcome == outcome


def test_other_arguments_are_another_call():
    pages = [ToolCall(name="a", args={"page": page}, result=[]) for page in range(5)]
    assert ToolLoop()(run=Run(tool_calls=pages)).outcome == "pass"


def test_the_rationale_names_the_call_without_its_credentials():
    call = ToolCall(name="find", args={"city": "서울", "api_key": "s3cret"}, failed=True, error="no")
    assert ToolLoop()(run=Run(tool_calls=[call] * 4)).rationale == (
        'find({"city": "서울", "api_key": "<hidden>"}) was called 4 times in a row with the same result.'
    )


@pytest.mark.parametrize("call", [ToolCall(name="a", result=1), ToolCall(name="a", args={})])
def test_calls_that_were_not_captured_are_no_loop(call):
    assert ToolLoop()(run=Run(tool_calls=[call] * 3)).reason == "not_captured"


def test_inner_agents_and_runs_that_never_ended():
    inner = ToolCall(name="agent", children=calls("a1 a1 a1"))
    assert ToolLoop()(run=Run(tool_calls=[inner], complete=False)).outcome == "fail"
    assert ToolLoop()(run=Run(tool_calls=calls("a1"), complete=False)).reason == "incomplete"


def test_settings():
    assert ToolLoop(repeats=2)(run=Run(tool_calls=calls("a1 a1"))).outcome == "fail"
    with pytest.raises(ValueError, match="at least 2"):
        ToolLoop(repeats=1)


@pytest.mark.parametrize(("agents", "outcome"), [("abc", "pass"), ("aaa", "fail"), ("ababab", "fail")])
def test_the_same_call_by_another_agent_is_no_repeat(agents, outcome):
    made = [ToolCall(name="find", args={}, result="none", agent=each) for each in agents]
    assert ToolLoop()(run=Run(tool_calls=made)).outcome == outcome


@pytest.mark.parametrize(
    ("branches", "outcome"),
    [
        ("fa fb fc", "pass"),
        ("fa fb fb fa", "pass"),
        ("faga fagb fagc", "pass"),
        ("fa fb fb fa fc fa", "fail"),
        ("fa fb gc gd he hi", "fail"),
    ],
)
def test_the_same_call_in_a_parallel_branch_is_no_repeat(branches, outcome):
    made = [ToolCall(name="find", args={}, result="none", branch=list(each)) for each in branches.split()]
    assert ToolLoop()(run=Run(tool_calls=made)).outcome == outcome


@pytest.mark.parametrize(("tasks", "outcome"), [((0, 1, 2), "pass"), ((0, 1, 1, 1), "fail")])
def test_a_call_may_be_repeated_for_each_new_task(tasks, outcome):
    calls = [ToolCall(name="rules", args={}, result="Be brief.", task=task) for task in tasks]
    assert ToolLoop()(run=Run(tool_calls=calls)).outcome == outcome
