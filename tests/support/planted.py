"""Runs with planted private values, and a search for those in everything that a data directory holds."""

import json
import re
import time
from contextlib import closing, suppress
from pathlib import Path
from shutil import copytree
from sqlite3 import connect
from tempfile import TemporaryDirectory

import zstandard
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spangauge.store.db.compression import DICTIONARY

TOKEN = "ghp_" + "q7Zr4Kd9Xw2Lm8Vb3Nc6Ty1Hs5Jf0Pg4Ue7A"
EMAIL = "ines.okafor@example.org"
PHONE = "+44 20 7946 0958"
CARD = "4242 4242 4242 4242"
_ZSTD_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))


def turn(number, said, answer, args=None, session="s1", first_span=1):
    """One run as a request. `number` is its trace id; another `first_span` is another run of that trace."""

    def chat(part):
        asked = [{"role": "user", "parts": [{"type": "text", "content": said}]}]
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(asked),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]}]),
        }

    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}
    steps = [
        root | {"gen_ai.conversation.id": session},
        chat({"type": "tool_call", "name": "find", "arguments": args or {}}),
        tool | {"gen_ai.tool.call.arguments": json.dumps(args or {}), "gen_ai.tool.call.result": "{}"},
        chat({"type": "text", "content": answer}),
    ]
    now = time.time_ns()
    spans = [
        {
            "trace_id": number.to_bytes(16),
            "span_id": (first_span + at).to_bytes(8),
            "parent_span_id": first_span.to_bytes(8) if at else b"",
            "start_time_unix_nano": now + 2000 * at,
            "end_time_unix_nano": now + (2000 * at + 1000 if at else 10_000),
            "attributes": [{"key": key, "value": {"string_value": value}} for key, value in step.items()],
        }
        for at, step in enumerate(steps)
    ]
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])


def found_in(directory, *values):
    """Searches the files' bytes, the compressed frames among them, and rows, which may span pages."""
    with TemporaryDirectory() as scratch:
        copy = Path(copytree(directory, f"{scratch}/data"))
        blobs = [path.read_bytes() for path in copy.iterdir() if path.is_file()]
        for path in copy.glob("*.db"):
            with closing(connect(path)) as db:
                for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                    blobs += (
                        v for row in db.execute(f"SELECT * FROM {table}") for v in row if type(v) is bytes
                    )
    for blob in list(blobs):
        for frame in _ZSTD_FRAME.finditer(blob):
            with suppress(zstandard.ZstdError):
                rest = blob[frame.start() : frame.start() + 2**16]
                blobs.append(zstandard.ZstdDecompressor(DICTIONARY).decompressobj().decompress(rest))
    everything = b"\n".join(blobs).lower()
    return [value for value in values if value.lower().encode() in everything]
