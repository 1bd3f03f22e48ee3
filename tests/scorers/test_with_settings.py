"""The scorers that need settings, each built from YAML and directly."""

import re
from pathlib import Path

import pytest
import yaml

from spangauge.base.errors import UserError
from spangauge.config import load_settings
from spangauge.config.catalogue import default_types, scorer_types
from spangauge_scorers import JsonSchema, Pattern, Run, ToolCall, ToolPolicy, Usage

CITY = "json_schema, schema: {type: object, required: [city]}"


@pytest.fixture
def from_yaml(tmp_path):
    def build(entry):
        (tmp_path / "s.yaml").write_text(f"scorers:\n  - {{type: {entry}}}")
        return load_settings(tmp_path / "s.yaml", {}, {}).scorers[0].build()

    return build


def directly(entry):
    arguments = yaml.safe_load(f"{{type: {entry}}}")
    return scorer_types()[arguments.pop("type")](**arguments)


def calls(names, step=None, **fields):
    return Run(tool_calls=[ToolCall(name=name, step=step) for name in names.split()], **fields)


@pytest.mark.parametrize(
    ("entry", "run", "result"),
    [
        ("tool_policy, required: a", calls("b a"), "pass"),
        ("tool_policy, required: [a, b]", calls("a"), "missing call: b"),
        ("tool_policy, required: a", calls("b", partial=True), "skipped"),
        ("tool_policy, forbidden: drop_*", calls("drop_x", complete=False), "forbidden call: drop_x"),
        ("tool_policy, before: {a: b}", calls("a b b"), "pass"),
        ("tool_policy, before: {a: b}", calls("c"), "pass"),
        ("tool_policy, before: {a: '*'}", calls("a b"), "pass"),
        ("tool_policy, before: {a: [c, b]}", calls("b a b"), "order: a before b"),
        ("tool_policy, before: {a: b}", calls("a b", step=0), "order: a before b"),
        ("tool_policy, max_calls: 0", calls("a"), "too many calls: any tool"),
        ("tool_policy, max_calls: {a: 2}", calls("a b a"), "pass"),
        ("tool_policy, max_calls: {a: 2}", calls("a a a"), "too many calls: a"),
        ("budget, max_latency_s: 1.5", Run(duration_s=1.5, partial=True), "pass"),
        ("budget, max_latency_s: 1.5", Run(duration_s=1, complete=False), "skipped"),
        ("budget, max_latency_s: 1.5, max_steps: 2", Run(duration_s=2), "over budget: latency"),
        ("budget, max_tokens: 10", Run(usage=Usage(6, 5)), "over budget: tokens"),
        ("budget, max_tokens: 10", Run(usage=Usage(6, None)), "skipped"),
        ("budget, max_output_tokens: 5", Run(usage=Usage(60, 5)), "pass"),
        ("budget, max_steps: 2", Run(steps=2, partial=True), "skipped"),
        (r"pattern, must_match: '#\d+'", Run(output="See #12"), "pass"),
        ("pattern, must_match: [a, z]", Run(output="a"), "missing text: z"),
        ("pattern, must_not_match: É, ignore_case: true", Run(output="e\u0301"), "forbidden text: É"),
        ("pattern, must_not_match: a", Run(), "skipped"),
        ("pattern, must_match: '^(a|aa)+$'", Run(output="a" * 200 + "!"), "error"),
        ("length, min_words: 2, max_chars: 3", Run(output=" a b\n"), "pass"),
        ("length, max_words: 1", Run(output="a b"), "too long"),
        ("length, min_chars: 1", Run(output=""), "too short"),
        ("length, min_chars: 1", Run(), "skipped"),
        (CITY, Run(output='```json\n{"city": 1}\n```'), "pass"),
        (CITY + ", allow_code_fence: false", Run(output='```\n{"city": 1}\n```'), "not JSON"),
        (CITY, Run(output="{}"), "schema: required at city"),
        (CITY, Run(output='{"city": NaN}'), "not JSON"),
        (CITY, Run(output="[" * 100_000), "not JSON"),
        (CITY, Run(), "skipped"),
        ("json_schema, schema: {format: date}, check_formats: true", Run(output='"x"'), "schema: format"),
    ],
)
def test_verdicts(from_yaml, entry, run, result):
    for scorer in (from_yaml(entry), directly(entry)):
        feedback = scorer(run=run)
        assert (feedback.kind or feedback.outcome) == result


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("tool_policy", "needs at least one of required"),
        ("tool_policy, required: []", "needs at least one of required"),
        ("tool_policy, required: a, forbidden: a", "also forbidden"),
        ("tool_policy, before: {a: b, b: a}", "both before and after"),
        ("tool_policy, before: [a, b]", "before"),
        ("tool_policy, max_calls: {a: -1}", "max_calls must be a whole number"),
        ("budget", "needs at least one of max_latency_s"),
        ("budget, max_steps: true", "max_steps"),
        ("budget, max_latency_s: .nan", "max_latency_s"),
        ("pattern, must_match: '('", "must_match holds '(', which is not a regular expression"),
        (r'pattern, must_match: "\bword"', "single quotes"),
        ("pattern, must_not_match: ''", "not empty"),
        ("length, min_chars: 5, max_chars: 2", "min_chars (5) is above max_chars (2)"),
        ("json_schema, schema: {type: text}", "schema is not valid: type"),
        ("json_schema, schema: {pattern: '(?=a)'}", "look-around"),
        ("json_schema, schema: absent.json", "absent.json cannot be read"),
    ],
)
def test_bad_settings(from_yaml, entry, message):
    with pytest.raises(UserError, match=r"s\.yaml:2: .*" + re.escape(message)):
        from_yaml(entry)
    with pytest.raises(ValueError, match=re.escape(message)):
        directly(entry)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_file_is_read_beside_the_configuration(from_yaml, tmp_path, encoding):
    (tmp_path / "city.json").write_text('{"required": ["도시"]}', encoding)
    assert "도시 is missing" in from_yaml("json_schema, schema: city.json")(outputs="{}").rationale


def test_an_object_is_an_answer_but_a_chat_only_wraps_one():
    scorer = JsonSchema(schema={"type": "object"})
    assert scorer(outputs={"answer": "Oslo", "confidence": 1}).outcome == "pass"
    assert scorer(outputs={"messages": [{"role": "assistant", "content": "Oslo"}]}).kind == "not JSON"


def test_a_policy_reads_stated_calls():
    feedback = ToolPolicy(before={"check": "book"})(expectations={"actual_tool_calls": ["book", "check"]})
    assert feedback.rationale == "book was called without an earlier call to check."


def test_a_pattern_quotes_its_match_unless_it_is_part_of_a_leak():
    scorer = Pattern(must_not_match=r"\d{8}")
    assert scorer(outputs="a 12345678").rationale.startswith('"12345678" at character 3')
    assert "4111" not in scorer(outputs="a 4111111111111111").rationale


def test_the_default_set():
    assert {"completion", "tool_arguments", "data_leak"} <= set(default_types())
    assert not {"tool_policy", "budget", "pattern", "length", "json_schema"} & set(default_types())


def test_the_docs_list_every_scorer_and_their_examples_load(tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/scorers.md").read_text()
    assert [name for name in scorer_types() if f"`{name}`" not in page] == []
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        (tmp_path / "s.yaml").write_text(example)
        assert load_settings(tmp_path / "s.yaml", {}, {}).scorers


@pytest.mark.parametrize(("booked_at", "outcome"), [(0.2, "fail"), (0.3, "pass")])
def test_the_clock_orders_the_calls_of_inner_agents_that_one_reply_started(booked_at, outcome):
    check = ToolCall(name="check", step=0, offset_s=0.1, duration_s=0.2)
    book = ToolCall(name="book", step=0, offset_s=booked_at, duration_s=1)
    calls = [ToolCall(name="helper", step=0, children=[each]) for each in (check, book)]
    assert ToolPolicy(before={"check": "book"})(run=Run(tool_calls=calls)).outcome == outcome
