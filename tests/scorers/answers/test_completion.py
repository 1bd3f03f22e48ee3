import pytest

from spangauge_scorers import Completion, Run


@pytest.mark.parametrize(
    ("fields", "outcome", "kind"),
    [
        ({"output": "Done", "finish_reason": "stop"}, "pass", None),
        ({"output": "0", "partial": True}, "pass", None),
        ({"output": "Done", "complete": False}, "fail", "incomplete"),
        ({"error": "TimeoutError"}, "fail", "error: TimeoutError"),
        ({"error": "No order 17"}, "fail", "error"),
        ({"output": ""}, "fail", "empty answer"),
        ({"output": " \n\u200b"}, "fail", "empty answer"),
        ({"output": "It sh", "finish_reason": "length"}, "fail", "cut off"),
        ({"finish_reason": "length"}, "fail", "cut off"),
        ({"output": "", "finish_reason": "content-filter"}, "fail", "blocked"),
        ({"finish_reason": "stop"}, "skipped", None),
        ({"answer_unseen": True}, "pass", None),
        ({"answer_unseen": True, "partial": True}, "skipped", None),
        ({"finish_reason": "length", "partial": True}, "skipped", None),
    ],
)
def test_outcomes(fields, outcome, kind):
    feedback = Completion()(run=Run(**fields))
    assert (feedback.outcome, feedback.kind) == (outcome, kind)


def test_the_end_of_a_cut_off_answer_is_quoted_without_leaks():
    feedback = Completion()(run=Run(output="Use 4111111111111111 and th", finish_reason="length"))
    assert feedback.rationale.endswith('"Use <card number> and th"')
