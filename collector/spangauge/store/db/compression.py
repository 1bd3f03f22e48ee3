"""Zstandard for any thread."""

import threading

import zstandard

SHORT_BODY_BYTES = 3000
"""Up to this size, the dictionary saves about as much as entropy coding, which takes half of the time."""

# What the JSON of most runs holds. Stored bodies point into this text, so no byte of it may ever change.
DICTIONARY = zstandard.ZstdCompressionDict(
    b'"expectations":{"expected_tool_calls":[{"name":"","args":{"}}],"expected_response":"",'
    b'"reference_notes":{"expected_tool_calls":"Reference: case \'[[[],[],[],{}],{"id":"","trace_id":"",'
    b'"span_id":"","service_name":"","environment":null,"team":null,"version":null,"agent":"","model":"",'
    b'"session_id":"","started_at":"20Z","duration_s":0,"complete":true,"partial":false,"paused":false,'
    b'"resumed":false,"error":null,"error_message":null,"guardrail":null,"input":"","output":"",'
    b'"retrieved":null,"usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":null,'
    b'"cache_write_tokens":null,"reasoning_tokens":null},"tool_calls":[{"name":"","args":{""},"result":{""},'
    b'"failed":false,"children":[],"id":"","error":null,"result_captured":true,"step":0,"offset_s":0,'
    b'"duration_s":0,"declaration":null}],"tool_calls_known":true,"usage_partial":false,"usage_by_model":{"'
    b'}},"cost_usd":null,"cost_by_model":{},"inputs":null,"outputs":null,"instructions":null,"tools":null,'
    b'"history":[],"context":[],"context_steps":[],"context_gap":null,"intermediate":[],'
    b'"finish_reason":"stop","steps":1,"expectations":{},"attributes":{},"limit":null,"content_hint":null}]',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)
_QUICK = zstandard.ZstdCompressionParameters.from_level(-2, source_size=SHORT_BODY_BYTES, min_match=7)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.for_short_bodies = zstandard.ZstdCompressor(compression_params=_QUICK, dict_data=DICTIONARY)
        self.decompressor = zstandard.ZstdDecompressor(dict_data=DICTIONARY)


_zstd = _PerThread()


def compress(data: bytes) -> bytes:
    return _zstd.compressor.compress(data)


def compress_body(data: bytes) -> bytes:
    """For the JSON of a run."""
    return (_zstd.for_short_bodies if len(data) <= SHORT_BODY_BYTES else _zstd.compressor).compress(data)


def decompress(data: bytes) -> bytes:
    return _zstd.decompressor.decompress(data)
