"""Why a whole request was not taken."""

import random
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2

_PERMANENT = {
    "undecodable": (grpc.StatusCode.INVALID_ARGUMENT, 400),
    "too_large": (grpc.StatusCode.RESOURCE_EXHAUSTED, 413),
    "unfinished": (grpc.StatusCode.INVALID_ARGUMENT, 400),
    "unsupported_format": (grpc.StatusCode.INVALID_ARGUMENT, 415),
    "unauthenticated": (grpc.StatusCode.UNAUTHENTICATED, 401),
    "foreign_host": (grpc.StatusCode.PERMISSION_DENIED, 403),
    "wrong_path": (grpc.StatusCode.UNIMPLEMENTED, 404),
    "wrong_method": (grpc.StatusCode.UNIMPLEMENTED, 405),
}
REASONS = (*_PERMANENT, "inbox_full", "disk_error", "broker_error", "shutting_down", "overloaded")

NO_METRICS = (
    "spangauge takes traces and logs, not metrics; set OTEL_METRICS_EXPORTER=none or send them elsewhere"
)


class RequestRefused(Exception):
    def __init__(self, reason: str, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.grpc_code, self.http_status = (
            (grpc.StatusCode.UNAVAILABLE, 503) if retryable else _PERMANENT[reason]
        )
        # Short, since an exporter drops its batch if the delay passes its deadline.
        # Varied, so that refused senders do not all come back together.
        self.retry_delay_ms = random.randrange(1000, 2000) if retryable else None

    def retry_info(self) -> Any:
        info = error_details_pb2.RetryInfo()
        info.retry_delay.FromMilliseconds(self.retry_delay_ms or 0)
        return info

    def status(self) -> Any:
        """As a google.rpc.Status."""
        status = status_pb2.Status(code=self.grpc_code.value[0], message=str(self))
        if self.retry_delay_ms:
            status.details.add().Pack(self.retry_info())
        return status


class SenderStalled(RequestRefused):
    """No outage of ours, or one sender's bad link would excuse every agent's crashes."""

    def __init__(self) -> None:
        super().__init__("overloaded", "the body stopped arriving; try again", retryable=True)


def too_large(limit_bytes: int) -> RequestRefused:
    return RequestRefused(
        "too_large", f"the request is above {limit_bytes} bytes uncompressed; send smaller batches"
    )
