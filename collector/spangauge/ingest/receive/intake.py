"""The one export function behind both transports."""

import logging
from concurrent.futures import Future
from typing import Literal, NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsPartialSuccess,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from prometheus_client import CollectorRegistry, Counter

from spangauge.ingest.inbox.base import InboxUnavailable, InboxWriter, PartlyTaken, TooLarge
from spangauge.ingest.receive.reading import Reading, ToText, read_json, read_protobuf
from spangauge.ingest.receive.refusal import REASONS, RequestRefused, SenderStalled
from spangauge.traces.otlp.records import Signal
from spangauge.traces.otlp.request import FAULTS, Undecodable

logger = logging.getLogger(__name__)

Transport = Literal["grpc", "http"]

COMMIT_TIMEOUT_S = 30


class Submitted(NamedTuple):
    transport: Transport
    signal: Signal
    reading: Reading
    commit: Future[None] | None
    """None if the request holds nothing to keep."""


class Intake:
    def __init__(
        self, inbox: InboxWriter, registry: CollectorRegistry, *, max_request_bytes: int = 64 * 1024 * 1024
    ) -> None:
        self.max_request_bytes = max_request_bytes
        self._inbox = inbox

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"spangauge_{name}_total", description, labels, registry=registry)

        self._received = {
            "traces": counter("spans_received", "Spans committed to the inbox.", "transport"),
            "logs": counter("log_records_received", "Log records committed to the inbox.", "transport"),
        }
        self._rejected = {
            "traces": counter("spans_rejected", "Spans left out of accepted requests.", "reason"),
            "logs": counter("log_records_rejected", "Log records left out of accepted requests.", "reason"),
        }
        self._refused = counter("requests_refused", "Requests refused as a whole.", "transport", "reason")
        for transport in ("grpc", "http"):
            for received in self._received.values():
                received.labels(transport)
            for reason in REASONS:
                self._refused.labels(transport, reason)
        for reason in (*FAULTS, "too_large"):
            self._rejected["traces"].labels(reason)
        for reason in ("malformed", "no_span"):
            self._rejected["logs"].labels(reason)

    def export(
        self, transport: Transport, signal: Signal, body: bytes, to_text: ToText | None = None
    ) -> Message:
        """Commit a request, and return the response. It is JSON if `to_text` is given, else protobuf.

        Blocks until it is on disk. Raises RequestRefused, which the transport passes to `note_refusal`.
        """
        return self.answer(self.submit(transport, signal, body, to_text), COMMIT_TIMEOUT_S)

    def submit(
        self, transport: Transport, signal: Signal, body: bytes, to_text: ToText | None = None
    ) -> Submitted:
        """The first half of `export`, which does not wait for the commit."""
        try:
            reading = read_json(signal, body, to_text) if to_text else read_protobuf(signal, body)
            commit = self._inbox.append(signal, reading.payload) if reading.census.usable else None
        except Undecodable as error:
            raise RequestRefused("undecodable", str(error)) from None
        except TooLarge as error:
            raise RequestRefused("too_large", str(error)) from None
        return Submitted(transport, signal, reading, commit)

    def answer(self, submitted: Submitted, timeout_s: float) -> Message:
        """The second half, which waits so long for the commit."""
        transport, signal, reading, commit = submitted
        census, explanations = reading.census, FAULTS
        if commit:
            if partly := _outcome_of(commit, timeout_s):
                census.rejected["too_large"] = partly.left_out
                explanations = FAULTS | {"too_large": str(partly)}
            self._received[signal].labels(transport).inc(census.usable - census.rejected["too_large"])
        if census.ignored:
            self._rejected[signal].labels("no_span").inc(census.ignored)
        return self._respond(signal, reading, explanations)

    def note_refusal(self, transport: Transport, refusal: RequestRefused) -> None:
        self._refused.labels(transport, refusal.reason).inc()
        if refusal.retry_delay_ms and not isinstance(refusal, SenderStalled):
            self._inbox.note_refusal()
        _warn(refusal.reason, f"Refused a request over {transport}: {refusal}")

    def _respond(self, signal: Signal, reading: Reading, explanations: dict[str, str]) -> Message:
        traces, census = signal == "traces", reading.census
        if not census.rejected:
            return ExportTraceServiceResponse() if traces else ExportLogsServiceResponse()
        causes = []
        for reason, count in census.rejected.items():
            self._rejected[signal].labels(reason).inc(count)
            example = f" ({reading.malformed[0]})" if reason == "malformed" else ""
            causes.append(f"{count} rejected: {explanations[reason]}{example}")
        message, total = ". ".join(causes), census.rejected.total()
        _warn("partial", f"Accepted only part of a request with {signal}. {message}")
        if traces:
            spans = ExportTracePartialSuccess(rejected_spans=total, error_message=message)
            return ExportTraceServiceResponse(partial_success=spans)
        logs = ExportLogsPartialSuccess(rejected_log_records=total, error_message=message)
        return ExportLogsServiceResponse(partial_success=logs)


def _outcome_of(commit: Future[None], timeout_s: float) -> PartlyTaken | None:
    """Raising the future's own error would make a cycle, which keeps the payload until a collection."""
    try:
        error = commit.exception(timeout_s)
    except TimeoutError:
        raise RequestRefused("overloaded", "the inbox is too slow; try again", retryable=True) from None
    if isinstance(error, InboxUnavailable):
        raise RequestRefused(error.reason, f"{error}; try again", retryable=True)
    if error is None or isinstance(error, PartlyTaken):
        return error
    raise error


def _warn(kind: str, message: str) -> None:
    """Exporters often hide what we tell them, so say it here too."""
    logger.warning("%s", message, extra={"kind": kind})
