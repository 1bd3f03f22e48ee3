import socket

import pytest

from spangauge_scorers import JsonSchema, Run, ToolArguments, ToolCall, ToolDeclaration


def check(schema, args, **fields):
    tools = [ToolDeclaration("book", parameters=schema)]
    return ToolArguments()(run=Run(tools=tools, tool_calls=[ToolCall(name="book", args=args)], **fields))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, 2.0, True),
        ({"type": "STRING", "nullable": True, "enum": ["a"]}, None, "b"),
        ({"type": ["string", "null"], "enum": ["a"]}, None, "b"),
        ({"type": "INTEGER", "enum": ["101"]}, 101, 102),
        ({"type": "ARRAY", "items": {"type": "NUMBER"}, "min_items": "1", "enum": None}, [1], []),
        ({"type": "OBJECT", "any_of": [{"type": "STRING"}, {"type": "INTEGER"}]}, 1, []),
        ({"type": "string", "default": None}, None, 1),
        ({"type": "string", "pattern": "^(?!x)"}, "x", 1),
        ({"type": "string", "format": "date"}, "soon", 1),
        ({"items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        (
            {"properties": {"type": {"const": "OBJECT"}, "nullable": False}},
            {"type": "OBJECT"},
            {"nullable": 1},
        ),
        ({"$ref": "#/$defs/Seat", "nullable": True}, None, 1),
        ({"pattern": "^(a+)+$"}, "aa", "a" * 100_000 + "!"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_styles_of_schema(schema, good, bad):
    whole = {"type": "OBJECT", "properties": {"x": schema}, "$defs": {"Seat": {"type": "STRING"}}}
    assert [check(whole, {"x": value}).outcome for value in (good, bad)] == ["pass", "fail"]


def test_the_rationale_names_the_argument_and_the_kind_holds_no_data():
    schema = {"properties": {"ages": {"additionalProperties": {"items": {"type": "integer"}}}}}
    feedback = check(schema, {"ages": {"ann": [1, "ten"]}})
    assert feedback.rationale == 'Call 1, book: ages.ann[1] ("ten") is not of type "integer".'
    assert feedback.kind == "bad arguments to book: type at ages.*[]"
    assert check({"required": ["date"]}, {}).kind == "bad arguments to book: required at date"


@pytest.mark.parametrize("args", [{"pin": "4111"}, {"a": {"api_key": "4111"}}, {"a": "4111111111111111"}])
def test_secrets_stay_out_of_the_rationale(args):
    feedback = check({"additionalProperties": {"type": "integer"}}, args)
    assert feedback.outcome == "fail"
    assert "4111" not in feedback.rationale


@pytest.mark.parametrize("schema", [{"type": "text"}, {"$ref": "#/nowhere"}, {"required": 3}, None])
def test_an_unusable_schema_is_a_skip(schema):
    assert check(schema, {"a": 1}).outcome == "skipped"


def test_no_reference_is_fetched(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "string"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/s.json"
        for schema in (
            {"$ref": url},
            {"$id": url, "$ref": "b.json"},
            {"$ref": (tmp_path / "s.json").as_uri()},
        ):
            assert check(schema, {"a": 1}).outcome == "skipped"
            with pytest.raises(ValueError, match="none is fetched"):
                JsonSchema(schema=schema)
        assert check({"$schema": url, "required": ["b"]}, {"a": 1}).outcome == "fail"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.timeout(20, method="thread")
def test_a_recursive_schema_does_not_hang_on_deep_arguments():
    branch = {"type": "object", "properties": {"a": {"$ref": "#"}}}
    args = 1
    for _ in range(60):
        args = {"a": args}
    assert check({"anyOf": [branch, {**branch, "minProperties": 1}]}, args).outcome == "fail"


def call(name, **fields):
    return ToolCall(name=name, args={}, **fields)


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"tool_calls": []}, "pass"),
        ({"tool_calls": [call("book"), call("adk_request_confirmation")]}, "pass"),
        ({"tool_calls": [call("other")]}, "fail"),
        ({"tool_calls": [call("other")], "tools": None}, "skipped"),
        ({"tool_calls": [call("other")], "partial": True}, "skipped"),
        ({"tool_calls": [call("book")], "complete": False}, "skipped"),
        ({"tool_calls": [ToolCall(name="book")]}, "skipped"),
        ({"tool_calls": [ToolCall(name="book"), call("other")]}, "fail"),
        ({"tool_calls": [call("book", children=[call("other")])]}, "skipped"),
        ({"tool_calls": [call("book", children=[call("other", step=0)])]}, "fail"),
        ({"expectations": {"actual_tool_calls": ["other"]}}, "fail"),
    ],
)
def test_outcomes(fields, outcome):
    assert ToolArguments()(run=Run(**{"tools": [ToolDeclaration("book")], **fields})).outcome == outcome


def test_two_agents_may_declare_one_name():
    tools = [ToolDeclaration("go", parameters={"required": [key]}) for key in "ab"]
    runs = [Run(tools=tools, tool_calls=[ToolCall(name="go", args={key: 1})]) for key in "abc"]
    assert [ToolArguments()(run=run).outcome for run in runs] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(("failed", "outcome"), [(False, "skipped"), (True, "fail")])
def test_a_call_that_ran_with_no_tool_on_record_shows_that_declarations_are_missing(failed, outcome):
    run = Run(tools=[], tool_calls=[ToolCall(name="book", args={}, failed=failed)])
    assert ToolArguments()(run=run).outcome == outcome


@pytest.mark.parametrize(
    ("hint", "failed", "outcome"),
    [(None, True, "fail"), ("SWITCH=on", True, "skipped"), ("SWITCH=on", False, "fail")],
)
def test_with_content_off_a_failed_call_of_an_unknown_tool_is_left_to_tool_errors(hint, failed, outcome):
    calls = [ToolCall(name="cancel", failed=failed)]
    run = Run(tools=[ToolDeclaration("book")], tool_calls=calls, content_hint=hint)
    assert ToolArguments()(run=run).outcome == outcome
