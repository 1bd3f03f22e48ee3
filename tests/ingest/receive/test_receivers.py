import gc
import gzip
import json
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import cramjam
import grpc
import httpx
import pytest
import zstandard
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_exporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from spangauge.base.errors import UserError
from spangauge.ingest.inbox.entry_file import EntryFile
from spangauge.ingest.receive.grpc import GrpcReceiver
from spangauge.ingest.receive.intake import Submitted
from tests.support.otlp import SPAN_ID, TRACE_ID, json_span, json_traces, logs, receivers, span, traces
from tests.support.service import wait_until

PROTOBUF = {"content-type": "application/x-protobuf"}
CLIENT = httpx.Client(trust_env=False, timeout=20, limits=httpx.Limits(max_keepalive_connections=0))


@pytest.fixture
def service(tmp_path):
    with receivers(tmp_path, max_bytes=1, max_request_bytes=6_000_000) as service:
        yield service


def post(service, body, path="/v1/traces", headers=PROTOBUF, method="POST"):
    return CLIENT.request(method, service.url + path, content=body, headers=headers)


def call(service, body, name="trace.v1.TraceService", **options):
    with grpc.insecure_channel(f"127.0.0.1:{service.grpc_port}") as channel:
        return channel.unary_unary(f"/opentelemetry.proto.collector.{name}/Export")(
            body, timeout=20, **options
        )


def grpc_refusal(service, body, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(service, body, **options)
    return caught.value


def export(service, transport, compression=None, size=1):
    if transport == "grpc":
        exporter = grpc_exporter.OTLPSpanExporter(
            f"http://127.0.0.1:{service.grpc_port}", compression=compression
        )
    else:
        exporter = http_exporter.OTLPSpanExporter(f"{service.url}/v1/traces", compression=compression)
    finished = TracerProvider().get_tracer("test").start_span("stock", attributes={"k": "x" * size})
    finished.end()
    try:
        return exporter.export([finished])
    finally:
        exporter.shutdown()


@pytest.mark.parametrize(
    ("transport", "compression"),
    [*(("grpc", each) for each in grpc.Compression), *(("http", each) for each in Compression)],
)
def test_stock_exporters_above_four_mebibytes(service, transport, compression):
    assert service.metric("spans_received", transport=transport) == 0
    assert export(service, transport, compression, size=5_000_000) == SpanExportResult.SUCCESS
    assert service.span_names() == ["stock"]
    assert service.metric("spans_received", transport=transport) == 1


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_stock_exporters_retry_when_the_inbox_is_full(service, transport, monkeypatch):
    post(service, traces(span()))
    note = service.intake.note_refusal
    monkeypatch.setattr(service.intake, "note_refusal", lambda *args: (note(*args), service.inbox.release(2)))
    assert export(service, transport) == SpanExportResult.SUCCESS
    assert service.span_names() == ["stock"]
    assert service.metric("requests_refused", transport=transport, reason="inbox_full") == 1


def test_the_retry_delay(service):
    call(service, traces(span()))
    response = post(service, traces(span()))
    assert response.status_code == 503
    assert response.headers["retry-after"] in ("1", "2")
    error = grpc_refusal(service, traces(span()))
    trailers = dict(error.trailing_metadata())
    info = error_details_pb2.RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"])
    assert error.code() == grpc.StatusCode.UNAVAILABLE
    assert 1000 <= info.retry_delay.ToMilliseconds() <= 2000
    status = status_pb2.Status.FromString(trailers["grpc-status-details-bin"])
    assert status.details[0].value == info.SerializeToString()
    assert service.metric("spans_received", transport="grpc") == 1


def test_an_empty_request_succeeds_and_is_not_stored(service):
    assert call(service, b"") == post(service, b"").content == b""
    assert post(service, b"{}", headers={"content-type": "application/json"}).json() == {}
    assert service.inbox.stats().entries == 0


def test_partial_success_over_grpc(service):
    reply = ExportTraceServiceResponse.FromString(call(service, traces(span(span_id=b""), span("good"))))
    assert reply.partial_success.rejected_spans == 1
    assert "span id" in reply.partial_success.error_message
    assert service.span_names() == ["good"]
    assert service.metric("spans_rejected", reason="invalid_id") == 1


@pytest.mark.parametrize(
    ("charset", "encoding"), [("UTF-8", "utf-8-sig"), ('"ISO-8859-1"', "latin-1"), ("utf-16", "utf-16")]
)
def test_json_with_partial_success(service, charset, encoding):
    body = json.dumps(json_traces(json_span("é"), json_span(kind=[])), ensure_ascii=False).encode(encoding)
    response = post(service, body, headers={"content-type": f"Application/JSON; charset={charset}"})
    assert response.headers["content-type"] == "application/json"
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert service.span_names() == ["é"]


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_logs(service, transport):
    body = logs({"trace_id": TRACE_ID, "span_id": SPAN_ID}, {"time_unix_nano": 1})
    reply = (
        call(service, body, "logs.v1.LogsService")
        if transport == "grpc"
        else post(service, body, "/v1/logs").content
    )
    assert reply == b""
    assert [entry[2:] for entry in service.inbox.read(0).entries] == [("logs", body)]
    assert service.metric("log_records_received", transport=transport) == 1


@pytest.mark.parametrize(
    ("body", "encoding", "status", "cause"),
    [
        (b"\xff\xff", "", 400, "not a protobuf"),
        (b"plain", "gzip", 400, "not valid gzip"),
        (zlib.compress(traces(span()))[:-6], "deflate", 400, "cut short"),
        (b"x", "br", 415, "is not gzip, deflate"),
        (bytes(7_000_000), "", 413, "6000000 bytes"),
        (gzip.compress(bytes(7_000_000)), "gzip", 413, "6000000 bytes"),
        (zlib.compress(bytes(7_000_000)), "deflate", 413, "6000000 bytes"),
    ],
    ids=range(7),
)
def test_http_refusals_name_the_cause(service, body, encoding, status, cause):
    response = post(service, body, headers=PROTOBUF | {"content-encoding": encoding})
    assert response.status_code == status
    assert cause in status_pb2.Status.FromString(response.content).message
    assert "retry-after" not in response.headers


def test_grpc_refusals(service):
    assert grpc_refusal(service, b"\xff\xff").code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "OTEL_METRICS_EXPORTER" in grpc_refusal(service, b"", name="metrics.v1.MetricsService").details()


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_an_oversized_grpc_request_is_counted_and_logged(service, caplog, compression):
    error = grpc_refusal(service, traces(span("x" * 7_000_000)), compression=compression)
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    wait_until(lambda: "send smaller batches" in caplog.text, "the warning", timeout=10)
    assert service.metric("requests_refused", transport="grpc", reason="unfinished") == 1
    assert service.span_names() == []


def zstd_frames(data):
    """As a stream is written: several frames, which do not state their size."""
    compress = zstandard.ZstdCompressor(write_content_size=False).compress
    return compress(data[:20]) + compress(data[20:])


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("zstd", zstandard.compress),
        ("zstd", zstd_frames),
        ("zlib", zlib.compress),
        ("snappy", cramjam.snappy.compress_raw),
        ("snappy", cramjam.snappy.compress),
        ("x-snappy-framed", cramjam.snappy.compress),
        ("lz4", cramjam.lz4.compress),
    ],
)
def test_a_collectors_compressions_are_taken_whole_and_within_the_limit(service, encoding, compress):
    def status(body):
        return post(service, body, headers=PROTOBUF | {"content-encoding": encoding}).status_code

    body = bytes(compress(traces(span("x" * 5_000_000))))
    assert [status(each) for each in (b"\x05plain", body[:-9], body[: len(body) // 2])] == [400] * 3
    assert status(bytes(compress(bytes(6_000_001)))) == 413
    assert status(body) == 200
    assert service.span_names() == ["x" * 5_000_000]


def test_wrong_requests_get_help_and_no_redirect(service):
    for method, path, status, hint in [
        ("POST", "/v1/metrics", 404, "OTEL_METRICS_EXPORTER"),
        ("GET", "/", 404, "/v1/traces"),
        ("GET", "/v1/traces", 405, "POST"),
        ("POST", "/v1/traces", 415, "application/x-protobuf"),
    ]:
        response = post(service, b"", path, headers={}, method=method)
        assert response.status_code == status
        assert hint in response.json()["message"]
    assert post(service, traces(span()), "/v1/traces/").status_code == 200
    assert service.span_names() == ["a"]


def test_a_port_in_use(service):
    with pytest.raises(UserError, match=str(service.grpc_port)):
        GrpcReceiver(service.intake, "127.0.0.1", service.grpc_port)


def test_a_sender_that_gives_up_halfway_is_counted(service):
    head = (
        "POST /v1/traces HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9"
    )
    with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{{".encode())
    wait_until(lambda: service.metric("requests_refused", transport="http", reason="unfinished"), timeout=10)


@pytest.fixture
def stuck_disk(monkeypatch):
    """The inbox commits nothing until this is set."""
    works, add = threading.Event(), EntryFile.add
    monkeypatch.setattr(EntryFile, "add", lambda *args: works.wait(30) and add(*args))
    return works


def test_requests_that_wait_for_a_commit_hold_up_no_other(tmp_path, stuck_disk):
    names = [f"{number:02}" for number in range(20)]
    with receivers(tmp_path) as service, ThreadPoolExecutor(len(names)) as senders:
        answers = [senders.submit(post, service, traces(span(name))) for name in names]
        wait_until(lambda: service.inbox.stats().size_bytes > 20 * 100, "all of them to be queued")
        assert post(service, b"\xff").status_code == 400
        assert not any(answer.done() for answer in answers)
        stuck_disk.set()
        assert {answer.result().status_code for answer in answers} == {200}
        assert sorted(service.span_names()) == names
        assert service.metric("spans_received", transport="http") == len(names)


@pytest.mark.parametrize("name", ["small", "large" * 200_000], ids=["small", "large"])
def test_a_commit_that_takes_too_long_asks_for_a_retry(tmp_path, stuck_disk, monkeypatch, name):
    for module in ("http", "intake"):
        monkeypatch.setattr(f"spangauge.ingest.receive.{module}.COMMIT_TIMEOUT_S", 0.01)
    with receivers(tmp_path) as service:
        assert post(service, traces(span(name))).status_code == 503
        stuck_disk.set()
        assert service.metric("requests_refused", transport="http", reason="overloaded") == 1
        assert service.metric("spans_received", transport="http") == 0
        wait_until(lambda: service.inbox.stats().entries == 1, "the commit to go through all the same")


@pytest.mark.parametrize("size", [200_000, 1_000_000])
def test_refused_requests_are_freed_without_a_collection(service, size, caplog):
    def count_held():
        return sum(type(each) is Submitted for each in gc.get_objects())

    post(service, traces(span()))
    gc.collect()
    gc.disable()
    try:
        for _ in range(10):
            assert post(service, traces(span("x" * size))).status_code == 503
            assert grpc_refusal(service, traces(span("x" * size))).code() == grpc.StatusCode.UNAVAILABLE
        assert count_held() <= 2  # the last of each transport may still be on its way out
    finally:
        gc.enable()
    assert "never retrieved" not in caplog.text
