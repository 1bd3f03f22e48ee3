"""Makes a request into the rows that wait for the embedded inbox's next commit."""

import threading
from concurrent.futures import Future
from typing import NamedTuple

import zstandard

from spangauge.ingest.inbox.entry_file import ROW_OVERHEAD_BYTES
from spangauge.ingest.inbox.slices import slices_of
from spangauge.traces.otlp.records import Signal

_LONG_MATCHES = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, write_checksum=True)
"""A long run repeats whole messages, and looking only for long repeats is quicker."""


class Waiting(NamedTuple):
    signal: Signal
    payload: bytes | None
    """None for a slice of a large request."""
    zstd: bytes
    done: Future[None] | None
    """Only a request's last slice has it."""


class RowPacker(threading.local):
    """Each thread gets a compressor of its own."""

    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(compression_params=_LONG_MATCHES)

    def rows_of(self, signal: Signal, payload: bytes, done: Future[None]) -> list[Waiting]:
        """Queue them together, so that they share a commit and a time."""
        *earlier, last = map(self._compressor.compress, slices_of(payload))
        rows = [Waiting(signal, None, zstd, None) for zstd in earlier]
        return [*rows, Waiting(signal, None if earlier else payload, last, done)]


def size_of(rows: list[Waiting]) -> int:
    return sum(len(each.zstd) + ROW_OVERHEAD_BYTES for each in rows)
