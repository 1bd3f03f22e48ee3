"""OTLP over HTTP, as a bare ASGI application."""

import asyncio
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.types import Receive, Scope, Send

from spangauge.access.policy import UNGUARDED, Access
from spangauge.ingest.receive.inflate import inflate
from spangauge.ingest.receive.intake import COMMIT_TIMEOUT_S, Intake
from spangauge.ingest.receive.refusal import NO_METRICS, RequestRefused, SenderStalled, too_large
from spangauge.ingest.receive.senders import admit_http
from spangauge.traces.otlp.from_json import json_text
from spangauge.traces.otlp.records import Signal

_THREADS = 8
_BODY_IDLE_TIMEOUT_S = 30
_SMALL_BYTES = 2**19
"""Plain protobuf up to this size takes about a millisecond, which is not worth a change of threads."""
_LARGE_BYTES = 4 * 2**20
"""Larger requests are decoded one at a time, since each then takes up to three times its size."""
_JSON = "application/json"
_PROTOBUF = ("application/x-protobuf", "application/protobuf")
_SINGLE_BYTE_CHARSETS = ("iso-8859-1", "windows-1252")
_SIGNALS: dict[str, Signal] = {"/v1/traces": "traces", "/v1/logs": "logs"}
_WHERE_TO_SEND = (
    "this is spangauge's OTLP/HTTP port: POST to /v1/traces or /v1/logs. OTEL_EXPORTER_OTLP_ENDPOINT takes "
    "the address without a path; OTEL_EXPORTER_OTLP_TRACES_ENDPOINT and endpoint= need the path too. "
    "/metrics and the API are on the web port"
)


class OtlpApp:
    def __init__(self, intake: Intake, access: Access = UNGUARDED) -> None:
        self._access = access
        self._intake = intake
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="otlp-http")
        self._large_request = threading.Lock()
        self._spare_bytes = 2 * intake.max_request_bytes
        """What all request bodies in memory may still add up to."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers = {name: value.decode("latin-1").lower() for name, value in scope["headers"]}
        media_type = headers.get(b"content-type", "").partition(";")[0].strip()
        status, reply_headers = 200, []
        sent = io.BytesIO()  # it grows in place, and gives its bytes without a copy
        try:
            admit_http(self._access, scope["headers"])
            signal = _route(scope, media_type)
            await self._read_body(receive, sent)
            if sent.tell() <= _SMALL_BYTES and media_type != _JSON and b"content-encoding" not in headers:
                reply = await self._export_small(signal, sent.getvalue())
            else:
                reply = await asyncio.get_running_loop().run_in_executor(
                    self._threads, self._export, signal, sent.getvalue(), media_type, headers
                )
        except RequestRefused as refusal:
            self._intake.note_refusal("http", refusal)
            status, reply = refusal.http_status, refusal.status()
            if refusal.retry_delay_ms:
                reply_headers.append((b"retry-after", b"%d" % round(refusal.retry_delay_ms / 1000)))
            if status == 401:
                reply_headers.append((b"www-authenticate", b'Bearer realm="spangauge"'))
            if status == 405:
                reply_headers.append((b"allow", b"POST"))
        finally:
            self._spare_bytes += sent.tell()
            sent.close()
        if media_type in _PROTOBUF:
            body = reply.SerializeToString()
        else:
            media_type, body = _JSON, json_format.MessageToJson(reply, indent=None).encode()
        reply_headers += [(b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": reply_headers})
        await send({"type": "http.response.body", "body": body})

    async def _read_body(self, receive: Receive, sent: io.BytesIO) -> None:
        while True:
            try:
                async with asyncio.timeout(_BODY_IDLE_TIMEOUT_S):
                    message = await receive()
            except TimeoutError:
                raise SenderStalled from None
            if message["type"] == "http.disconnect":
                raise RequestRefused("unfinished", "the sender gave up before its request was read")
            chunk = message.get("body", b"")
            if sent.tell() + len(chunk) > self._intake.max_request_bytes:
                raise too_large(self._intake.max_request_bytes)
            if len(chunk) > self._spare_bytes:
                raise RequestRefused(
                    "overloaded", "too many large requests at once; try again", retryable=True
                )
            self._spare_bytes -= len(chunk)
            sent.write(chunk)
            if not message.get("more_body"):
                return

    async def _export_small(self, signal: Signal, body: bytes) -> Message:
        submitted = self._intake.submit("http", signal, body)
        if submitted.commit:
            committed = asyncio.wrap_future(submitted.commit)
            await asyncio.wait([committed], timeout=COMMIT_TIMEOUT_S)
            committed.cancel()  # or its error would be logged as unread; the answer says what became of it
        return self._intake.answer(submitted, 0)

    def _export(self, signal: Signal, sent: bytes, media_type: str, headers: dict[bytes, str]) -> Message:
        encoding = headers.get(b"content-encoding", "").strip()
        limit = self._intake.max_request_bytes
        if len(sent) <= _LARGE_BYTES:
            try:
                body = inflate(sent, encoding, min(limit, _LARGE_BYTES))
            except RequestRefused as refusal:
                if refusal.reason != "too_large":
                    raise
            else:
                return self._export_plain(signal, body, media_type, headers)
        with self._large_request:
            return self._export_plain(signal, inflate(sent, encoding, limit), media_type, headers)

    def _export_plain(
        self, signal: Signal, body: bytes, media_type: str, headers: dict[bytes, str]
    ) -> Message:
        if media_type != _JSON:
            return self._intake.export("http", signal, body)
        charset = headers[b"content-type"].partition("charset=")[2].partition(";")[0].strip('" ')
        in_charset = partial(bytes.decode, encoding=charset, errors="replace")
        to_text = in_charset if charset in _SINGLE_BYTE_CHARSETS else json_text
        return self._intake.export("http", signal, body, to_text)


def _route(scope: Scope, media_type: str) -> Signal:
    # Never redirect a stray slash: the stock exporter takes a redirect for success and drops the batch.
    path = "/" + scope["path"].strip("/")
    if path not in _SIGNALS:
        raise RequestRefused("wrong_path", NO_METRICS if path == "/v1/metrics" else _WHERE_TO_SEND)
    if scope["method"] != "POST":
        raise RequestRefused("wrong_method", f"send OTLP to {path} with POST")
    if media_type != _JSON and media_type not in _PROTOBUF:
        raise RequestRefused(
            "unsupported_format", f"Content-Type must be {_PROTOBUF[0]} or {_JSON}, not {media_type[:60]!a}"
        )
    return _SIGNALS[path]
