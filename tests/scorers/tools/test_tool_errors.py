import pytest

from spangauge_scorers import Run, ToolCall, ToolErrors


def ok(name, **fields):
    return ToolCall(name=name, failed=False, **fields)


def bad(name, **fields):
    return ToolCall(name=name, failed=True, **fields)


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        ([], "pass"),
        ([ok("a")], "pass"),
        ([bad("a")], "fail"),
        ([bad("a", step=0), ok("b", step=1), ok("a", step=2)], "pass"),
        ([bad("a"), ok("a")], "pass"),
        ([ok("a"), bad("a")], "fail"),
        ([bad("a"), ok("b")], "fail"),
        ([bad("a", step=0), ok("a", step=0)], "fail"),
        ([ok("agent", children=[bad("a")])], "fail"),
        ([ok("agent", children=[bad("a", step=0)]), ok("agent", children=[ok("a", step=0)])], "pass"),
        ([ToolCall(name="a")], "skipped"),
        ([bad("a"), ToolCall(name="a")], "skipped"),
        ([bad("a"), ToolCall(name="b")], "fail"),
    ],
)
def test_outcomes(calls, outcome):
    assert ToolErrors()(run=Run(tool_calls=calls)).outcome == outcome


def test_the_rationale_gives_the_error_without_credentials():
    failure = bad("pay", args={"api_key": "k-123", "order": "17"}, error="key k-123 refused for order 17")
    feedback = ToolErrors()(run=Run(tool_calls=[failure]))
    assert feedback.rationale == "pay failed: key <hidden> refused for order 17."
    assert feedback.kind == "tool failed: pay"


@pytest.mark.parametrize("gap", [{"complete": False}, {"partial": True}])
def test_a_run_with_gaps_is_skipped(gap):
    assert ToolErrors()(run=Run(tool_calls=[bad("a")], **gap)).reason == "incomplete"


@pytest.mark.parametrize(
    ("expected", "call", "outcome"),
    [
        ("not_found", bad("get", error="not_found"), "pass"),
        ("not_found", bad("get", error="OrderNotFoundError: 17"), "pass"),
        (["NOT_FOUND"], bad("get", error="Order 17 not found."), "pass"),
        ([404], bad("get", error="No such order", result={"error": {"code": 404}}), "pass"),
        ("찾을 수 없", bad("get", error="주문을 찾을 수 없습니다"), "pass"),
        ({"get_*": "not_found"}, bad("get_order", error="not_found"), "pass"),
        ({"get_*": "not_found"}, bad("refund", error="not_found"), "fail"),
        (404, bad("get", error="Timeout for order 14045"), "fail"),
        ("not_found", bad("get"), "fail"),
    ],
)
def test_expected_errors(expected, call, outcome):
    assert ToolErrors(expected=expected)(run=Run(tool_calls=[call])).outcome == outcome


def test_an_expected_error_hides_no_other():
    run = Run(tool_calls=[bad("get", error="timeout"), bad("get", error="not_found")])
    assert ToolErrors(expected="not_found")(run=run).rationale == "get failed: timeout."


def test_an_expected_error_needs_words():
    with pytest.raises(ValueError, match="expected must hold words"):
        ToolErrors(expected="*")


@pytest.mark.parametrize(("later", "outcome"), [("fb", "fail"), ("fa", "pass"), ("gc", "pass"), ("", "pass")])
def test_a_call_in_a_parallel_branch_is_no_retry(later, outcome):
    failed = ToolCall(name="find", failed=True, step=0, branch=["f", "a"])
    worked = ToolCall(name="find", failed=False, step=1, branch=list(later))
    assert ToolErrors()(run=Run(tool_calls=[failed, worked])).outcome == outcome
