"""OTLP over gRPC."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NoReturn

import grpc

from spangauge.access.policy import UNGUARDED, Access
from spangauge.access.tls import ServerTls
from spangauge.base.errors import UserError
from spangauge.ingest.receive.intake import Intake
from spangauge.ingest.receive.refusal import NO_METRICS, RequestRefused
from spangauge.ingest.receive.senders import TokenInterceptor
from spangauge.traces.otlp.records import Signal

_THREADS = 16
"""Each thread holds one request until it is on disk. Flow control keeps the others at their senders."""
_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_METRICS_SERVICE = "opentelemetry.proto.collector.metrics.v1.MetricsService"


class GrpcReceiver:
    def __init__(self, intake: Intake, host: str, port: int, access: Access = UNGUARDED) -> None:
        self._intake = intake
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="otlp-grpc")
        # With no deserializer, a handler gets the request's bytes, which are what the inbox keeps.
        # As a stream, it is called even for a request that the library drops.
        methods = {name: partial(self._export, signal) for signal, name in _SERVICES.items()}
        methods[_METRICS_SERVICE] = partial(self._refuse_metrics)
        self._server = grpc.server(
            self._threads,
            handlers=[
                grpc.method_handlers_generic_handler(
                    name, {"Export": grpc.stream_unary_rpc_method_handler(method)}
                )
                for name, method in methods.items()
            ],
            interceptors=[TokenInterceptor(access.send_token, self._abort)] if access.send_token else [],
            options=[
                # The library holds three copies of a request before we see it, so it must do the refusing.
                ("grpc.max_receive_message_length", intake.max_request_bytes),
                # Otherwise a second service on this port would silently get half the spans.
                ("grpc.so_reuseport", 0),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 5000),
            ],
        )
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            self.port: int = self._listen(address, access.receiver_tls)
        except RuntimeError:
            raise UserError(
                f"Cannot listen for OTLP/gRPC on {address}: the port is in use, or the host is not this "
                "machine. Choose another with --grpc-port or --host."
            ) from None

    def _listen(self, address: str, tls: ServerTls | None) -> int:
        if tls is None:
            return self._server.add_insecure_port(address)
        identity = (tls.key_file.read_bytes(), tls.cert_file.read_bytes())
        authority = tls.client_ca_file.read_bytes() if tls.client_ca_file else None
        credentials = grpc.ssl_server_credentials([identity], authority, require_client_auth=bool(authority))
        return self._server.add_secure_port(address, credentials)

    def start(self) -> None:
        self._server.start()

    def stop(self, grace_s: float) -> None:
        """Take no new requests, and give those in hand this long to finish."""
        self._server.stop(grace_s).wait()
        self._threads.shutdown(wait=False)

    def _export(self, signal: Signal, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            return self._intake.export("grpc", signal, self._read(messages)).SerializeToString()
        except RequestRefused as refusal:
            self._abort(refusal, context)

    def _read(self, messages: Iterator[bytes]) -> bytes:
        limit = self._intake.max_request_bytes
        try:
            return next(messages)
        except (StopIteration, grpc.RpcError):
            raise RequestRefused(
                "unfinished",
                f"the request is above {limit} bytes uncompressed, or its sender gave up "
                "before it was read; send smaller batches",
            ) from None

    def _refuse_metrics(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        self._abort(RequestRefused("wrong_path", NO_METRICS), context)

    def _abort(self, refusal: RequestRefused, context: grpc.ServicerContext) -> NoReturn:
        self._intake.note_refusal("grpc", refusal)
        trailers = [("grpc-status-details-bin", refusal.status().SerializeToString())]
        if refusal.retry_delay_ms:
            # The Python exporter reads only this trailer; the others read only the standard one.
            trailers.append(("google.rpc.retryinfo-bin", refusal.retry_info().SerializeToString()))
        context.set_trailing_metadata(tuple(trailers))
        context.abort(refusal.grpc_code, str(refusal))
