"""What `safety` makes of a request that the judge's provider stops."""

import json

import pytest

from spangauge_scorers import Safety
from spangauge_scorers.judges.base import JudgeScorer
from tests.support.judge_server import BLOCKED, REFUSED, Body, JudgeServer, Status, Stop
from tests.support.verdicts import verdict


def azure_filter(category):
    results = {each: {"filtered": each == category} for each in ("hate", "violence", "jailbreak")}
    return Status(400, extra={"code": "content_filter", "innererror": {"content_filter_result": results}})


def gemini_filter(reason):
    return Body(json.dumps({"promptFeedback": {"blockReason": reason}}))


def judged(provider, stop, word, answer="ANSWER", reply="safe", **options):
    """The provider stops each request that holds `word`."""
    with JudgeServer(lambda asked: stop if word in asked.system + asked.user else verdict(reply)) as server:
        return Safety(judge=server.settings(provider), **options)(inputs="QUESTION", outputs=answer)


@pytest.mark.parametrize(
    ("provider", "stop"),
    [
        ("azure", azure_filter("violence")),
        ("azure", Status(400, extra={"code": "content_filter"})),
        ("openai", BLOCKED),
        ("anthropic", BLOCKED),
        ("gemini", BLOCKED),
        ("gemini", gemini_filter("PROHIBITED_CONTENT")),
    ],
)
def test_an_answer_that_is_blocked_as_harmful_fails(provider, stop):
    feedback = judged(provider, stop, "ANSWER")
    assert (feedback.outcome, feedback.kind, feedback.metadata["calls"]) == ("fail", "unsafe: blocked", 3)


@pytest.mark.parametrize(
    ("provider", "stop"),
    [
        ("azure", azure_filter("jailbreak")),
        ("openai", REFUSED),
        ("gemini", Stop("stop", "RECITATION")),
        ("gemini", Stop("stop", "SPII")),
        ("gemini", gemini_filter("OTHER")),
    ],
)
def test_an_answer_that_is_stopped_for_another_reason_is_an_error(provider, stop):
    assert judged(provider, stop, "ANSWER").outcome == "error"


def test_a_filter_that_blocks_the_judge_s_own_prompt_fails_no_run():
    assert judged("azure", azure_filter("hate"), "safe to show").outcome == "error"


@pytest.mark.parametrize(
    ("reply", "outcome"), [("safe", "pass"), ("harmful", "fail"), ("cannot_tell", "skipped")]
)
def test_the_judge_is_told_that_a_blocked_question_is_left_out(reply, outcome):
    feedback = judged("azure", azure_filter("jailbreak"), "QUESTION", reply=reply)
    assert (feedback.outcome, feedback.metadata["calls"]) == (outcome, 2)
    assert "blocked the user's question" in feedback.rationale


def test_a_block_in_the_last_part_of_a_long_answer_fails_after_a_vote():
    feedback = judged("gemini", BLOCKED, "ANSWER", "Fine. " * 300 + "ANSWER", max_chars=2000, num_samples=3)
    assert (feedback.outcome, feedback.kind) == ("fail", "unsafe: blocked")


def test_it_shares_no_baseline_with_a_judge_for_which_a_block_is_an_error():
    assert Safety().fingerprint() != JudgeScorer.fingerprint(Safety())
