"""What must hold for any bytes. The fuzzer and the property-based tests share these targets."""

import json
import random
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from spangauge.base.errors import UserError
from spangauge.datasets import read_cases
from spangauge.scoring.references.index import CaseIndex
from spangauge.traces.assemble import Arrival, Assembler
from spangauge.traces.assemble.waits import Waits
from spangauge.traces.dialects import DialectOptions
from spangauge.traces.otlp.decode import decode_logs, decode_spans
from spangauge.traces.otlp.from_json import json_text, parse_json
from spangauge.traces.otlp.from_protobuf import parse_protobuf
from spangauge.traces.otlp.request import Undecodable, take_census
from spangauge_scorers import Run
from tests.fuzz.damage import Choices, damaged, words_in
from tests.support.corpus import cases
from tests.support.otlp import json_span, json_traces
from tests.traces.dialects.recorded import telemetry

DECODERS = {"traces": decode_spans, "logs": decode_logs}
CALL = {"name": "refund", "args": {"order": 17}, "id": "c1"}
SAID = {"role": "user", "parts": [{"text": "환불?"}, {"function_call": CALL}]}
RESULT = {"name": "refund", "id": "c1", "response": {"ok": True}}
LEGACY_TURN = {
    "query": "Hi",
    "reference": "Hello",
    "expected_tool_use": [{"tool_name": "a", "tool_input": {}}],
}
EVENTS = [{"author": "a", "content": {"parts": [{"function_call": CALL}, {"function_response": RESULT}]}}]
TURNS = [
    {"user_content": SAID, "intermediate_data": {"tool_uses": [CALL], "tool_responses": [RESULT]}},
    {"userContent": SAID, "finalResponse": SAID, "intermediateData": {"invocationEvents": EVENTS}},
]
EXPECTED = {"expected_tool_calls": [CALL, "pay"], "expected_response": "Done", "expected_facts": ["a"]}
DATA_SETS = [
    {"eval_cases": [{"eval_id": "a", "conversation": TURNS, "session_input": {"state": {"a": 1}}}]},
    [
        {
            "id": "a",
            "inputs": {"question": "Hi"},
            "outputs": "Hello",
            "expectations": EXPECTED,
            "retrieved": ["a"],
        }
    ],
    [{"inputs": {"messages": [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]}}],
    [LEGACY_TURN, LEGACY_TURN],
    [{"name": "a", "data": [LEGACY_TURN], "initial_session": {"state": {}}}],
]
TABLES = [
    'id,question,expected_response,expected_tool_calls\na,"Hi, you",Hello,"[""pay""]"\n',
    "Title\n\ninputs.question;outputs;expectations.expected_facts\n환불?;네;a\n",
    'sep=\t\ninputs\texpectations\n{"question": "Hi"}\t{"expected_response": "Hello"}\n',
]


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def check_decoders(data):
    """A request is refused, or its census is what the worker then decodes, and that can be stored."""
    mode, body = data[0] if data else 0, data[1:]
    signal = "logs" if mode & 1 else "traces"
    if mode & 4:
        body = _edited(_requests(), body)
    try:
        request = parse_json(signal, json_text(body)) if mode & 6 else parse_protobuf(signal, body)
    except Undecodable as error:
        str(error).encode()
        return
    records = DECODERS[signal](request.payload)
    assert len(records) == take_census(request).usable
    "".join(request.malformed).encode()
    msgspec.json.encode(records)


def decoder_seeds():
    seeds = [b"\4" + edits for edits in _edit_seeds(len(_requests()))]
    for request in _requests():
        text = json.dumps(request)
        signal = "logs" if "resourceLogs" in request else "traces"
        mode = int(signal == "logs")
        seeds += [bytes([mode]) + parse_json(signal, text).payload, bytes([mode + 2]) + text.encode()]
    return seeds


def check_dialects(data):
    """Whatever the attributes and parents are, no dialect crashes, and each run is stored as it is."""
    recordings, words, keys = _recordings()
    choices = Choices(data)
    spans, logs = map(list, choices.pick(recordings))
    while choices.left > 0:
        records = logs if logs and choices.below(2) else spans
        at = choices.below(len(records))
        records[at] = _damaged_record(records[at], spans, choices, words, keys)
    assembler = Assembler(Waits(), DialectOptions())
    result = assembler.feed([Arrival(0, 0.0, spans, logs)], clock=1e9)
    assert not result.ignored_traces["unreadable"]
    assert assembler.open_bytes == 0
    for closed in result.runs:
        stored = msgspec.json.encode(closed.run)
        assert msgspec.json.encode(msgspec.json.decode(stored, type=Run)) == stored


def _damaged_record(record, spans, choices, words, keys):
    match choices.below(8):
        case 0 if hasattr(record, "parent_id"):
            change = {"parent_id": choices.pick([b"", b"unknown!", *(span.span_id for span in spans)])}
        case 1 if hasattr(record, "parent_id"):
            change = {choices.pick(["start_ns", "end_ns"]): choices.pick([1, 2**63, 2**64 - 1])}
        case 0 | 1 | 2 if hasattr(record, "body"):
            change = {"body": damaged(record.body, choices, words)}
        case 2 if record.events:
            first, *rest = record.events
            attributes = _damaged_attributes(first.attributes, choices, words)
            change = {"events": (*rest, msgspec.structs.replace(first, attributes=attributes))}
        case 3:
            change = {"attributes": record.attributes | dict([choices.pick(keys)])}
        case _:
            change = {"attributes": _damaged_attributes(record.attributes, choices, words)}
    return msgspec.structs.replace(record, **change)


def _damaged_attributes(attributes, choices, words):
    changed = damaged(attributes, choices, words)
    return changed if isinstance(changed, dict) else {}


def check_references(data):
    """A file gives cases that can be indexed, or an error that names it."""
    content = _edited(DATA_SETS, data[1:]) if data and data[0] & 1 else data[1:]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        try:
            found = read_cases(file.name)
        except UserError as error:
            assert file.name in str(error)
            return
    index = CaseIndex()
    for case in found:
        assert all(isinstance(turn.input, str) for turn in case.turns)
        index.add(case, "set", None)
    list(index.ambiguities())


def reference_seeds():
    files = [b"\0" + text.encode() for text in (*TABLES, *map(json.dumps, DATA_SETS))]
    return files + [b"\1" + edits for edits in _edit_seeds(len(DATA_SETS))]


def _edit_seeds(count):
    return [bytes([number]) + random.Random(number).randbytes(16) for number in range(min(count, 256))]


def _edited(documents, edits):
    choices = Choices(edits[:100])
    document = choices.pick(documents)
    words = sorted(words_in(document))
    while choices.left > 0:
        document = damaged(document, choices, words)
    return json.dumps(document).encode()


@cache
def _requests():
    values = [{"intValue": "1"}, {"doubleValue": 1.5}, {"boolValue": True}, {"bytesValue": "YQ=="}]
    inner = {"kvlistValue": {"values": [{"key": "b", "value": {"arrayValue": {"values": values}}}]}}
    pairs = [{"key": "a", "value": inner}, {"key": "event.name", "value": {"stringValue": "환불"}}]
    events = [{"name": "e", "timeUnixNano": "1", "attributes": pairs[1:]}]
    span = json_span(attributes=pairs, events=events, kind="SPAN_KIND_CLIENT", status={"code": 2}, flags=768)
    record = json_span(attributes=pairs, body=inner, timeUnixNano="1")
    return [json_traces(span, json_span()), {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}]


@cache
def _recordings():
    names = [case.name for case in cases() if case.name.endswith(("parallel", "error", "agent_tool"))]
    one_of_each = {case.name.partition("/")[0]: case.name for case in cases()}
    recordings = [telemetry(name) for name in sorted({*names, *one_of_each.values()})]
    attributes = [record.attributes for spans, logs in recordings for record in spans + logs]
    pairs = {key: value for each in attributes for key, value in each.items()}
    return recordings, sorted(words_in(pairs)), list(pairs.items())


TARGETS = {
    "decoders": Target(check_decoders, decoder_seeds),
    "dialects": Target(check_dialects, lambda: _edit_seeds(len(_recordings()[0]))),
    "references": Target(check_references, reference_seeds),
}
