"""The real SDKs against a loopback server that fails."""

import json
import socket
import time
from email.utils import formatdate

import pytest

from tests.scorers.llm.asking import YES, ask, failure_of
from tests.support.judge_server import (
    BLOCKED,
    GARBAGE,
    HANG,
    REFUSED,
    TRUNCATED,
    Body,
    JudgeServer,
    Status,
    Stop,
    Text,
    in_turn,
)

RETRY_INFO = {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7s"}]}


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [(lambda: 7, 7, 7), (lambda: formatdate(time.time() + 30, usegmt=True), 20, 30), (lambda: "soon", 0, 1)],
    ids=["seconds", "date", "nonsense"],
)
def test_a_retry_waits_as_long_as_the_server_asks(provider, header, least, most):
    replies, waits = iter([lambda: Status(429, header()), lambda: YES]), []
    with JudgeServer(lambda request: next(replies)()) as server:
        assert ask(server.settings(provider), sleep=waits.append).value.verdict == "yes"
    [wait] = waits
    assert least <= wait <= most


def test_gemini_states_the_wait_in_the_body():
    waits = []
    with JudgeServer(in_turn(Status(429, extra=RETRY_INFO), YES)) as server:
        ask(server.settings("gemini"), sleep=waits.append)
    assert waits == [7]


def test_a_long_wait_is_left_to_the_caller(provider):
    with JudgeServer(in_turn(Status(429, 3600))) as server:
        error = failure_of(server.settings(provider), sleep=pytest.fail)
    assert (error.cause, error.retryable, error.retry_after) == ("rate_limited", True, 3600)


@pytest.mark.parametrize("fault", [Status(500), Body("<h1>Bad Gateway</h1>", "text/html", 502)])
def test_server_errors_back_off_until_the_attempts_run_out(provider, fault):
    waits = []
    with JudgeServer(in_turn(fault)) as server:
        error = failure_of(server.settings(provider, backoff=1, max_attempts=4), sleep=waits.append)
    assert (error.cause, error.retryable, len(server.requests)) == ("outage", True, 4)
    assert f"HTTP {fault.code}" in str(error)
    assert all(ceiling / 2 <= wait <= ceiling for wait, ceiling in zip(waits, (1, 2, 4), strict=True))


def test_a_hang_times_out_and_is_tried_again(provider):
    waits = []
    with JudgeServer(in_turn(HANG)) as server:
        error = failure_of(server.settings(provider, timeout=0.1, max_attempts=2), sleep=waits.append)
    assert (error.cause, error.retryable, len(waits)) == ("timeout", True, 1)


def test_a_server_that_is_down_is_named(provider):
    with JudgeServer() as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        error = failure_of(server.settings(provider, base_url=url))
    assert error.cause == "outage"
    assert url in str(error)


@pytest.mark.parametrize(
    ("fault", "cause", "tokens"),
    [
        (GARBAGE, "unreadable", 120),
        (Text(""), "unreadable", 120),
        ({"rationale": "Hm.", "verdict": "maybe"}, "unreadable", 120),
        ({"rationale": "Hm."}, "unreadable", 120),
        (TRUNCATED, "truncated", 120),
        (Stop("length", "MAX_TOKENS", json.dumps(YES)), "truncated", 120),
        (BLOCKED, "blocked", 120),
        (REFUSED, "refusal", 120),
        (Status(401), "credentials", 0),
        (Status(404), "rejected", 0),
        (Body("<html>Sign in</html>", "text/html"), "unreadable", 0),
        (Body('{"choices": [{"mess'), "unreadable", 0),
        (Body('{"choices": [7], "candidates": [7]}'), "unreadable", None),
    ],
)
def test_a_lasting_failure_gives_its_cause_and_is_not_repeated(provider, fault, cause, tokens):
    with JudgeServer(in_turn(fault)) as server:
        error = failure_of(server.settings(provider))
    if fault is BLOCKED and provider in ("anthropic", "bedrock"):
        cause = "refusal"  # Claude has one stop reason for both
    assert (error.cause, error.retryable, len(server.requests)) == (cause, False, 1)
    assert tokens in (None, error.input_tokens + error.output_tokens)


@pytest.mark.parametrize(
    ("provider", "fault", "cause"),
    [
        ("gemini", Body('{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}'), "blocked"),
        ("gemini", Status(400, extra={"details": [{"reason": "API_KEY_INVALID"}]}), "credentials"),
        ("openai", Status(400, extra={"code": "content_filter"}), "blocked"),
        ("openai", Status(429, message="Request too large for gpt-4o on tokens per min (TPM)"), "too_long"),
    ],
)
def test_failures_that_only_one_provider_has(provider, fault, cause):
    with JudgeServer(in_turn(fault)) as server:
        assert failure_of(server.settings(provider)).cause == cause


def test_a_servers_message_is_short_and_cannot_drive_a_terminal(provider):
    with JudgeServer(in_turn(Status(400, message="\x1b[2Jno\nsuch model " + "x" * 9000))) as server:
        message = str(failure_of(server.settings(provider)))
    assert "no such model" in message
    assert message.isprintable()
    assert len(message) < 500
