"""Cuts a large export request into small ones without parsing it, so that no stage holds copies of it all."""

from collections.abc import Iterator
from typing import NamedTuple

from spangauge.ingest.inbox.wire import DELIMITED, delimited, fields_in

WHOLE_BYTES = 8 * 2**20
"""A request up to this size stays as it is."""
SLICE_BYTES = 2**20
MOST_SHARED_BYTES = 2**16
"""Each slice repeats what stands beside a list, such as the resource."""
_LISTS = (1, 2, 2)
"""The field numbers of a request's resources, a resource's scopes, and a scope's spans or log records."""
_MOST_CHUNKS = 2**16
"""A view takes far more memory than a tiny record."""


class _Slice(NamedTuple):
    chunks: list[bytes | memoryview]
    size: int


def slices_of(payload: bytes) -> Iterator[bytes]:
    """Requests that hold the same records in the same order, each with its resource and scope.

    One span or log record is never cut, and neither is a damaged message.
    """
    if len(payload) <= WHOLE_BYTES:
        yield payload
    else:
        for each in _cut(memoryview(payload), _LISTS):
            yield b"".join(each.chunks)


def _cut(message: memoryview, lists: tuple[int, ...]) -> Iterator[_Slice]:
    if len(message) <= SLICE_BYTES or not lists or (shared := _beside(message, lists[0])) is None:
        yield _Slice([message], len(message))
        return
    chunks: list[bytes | memoryview] = [shared]
    list_tag, size = lists[0] << 3 | DELIMITED, len(shared)
    for tag, _, content, end in fields_in(message):
        for item in _cut(message[content:end], lists[1:]) if tag == list_tag else ():
            if len(chunks) > 1 and (size + item.size > SLICE_BYTES or len(chunks) > _MOST_CHUNKS):
                yield _Slice(chunks, size)
                chunks, size = [shared], len(shared)
            chunks += (head := delimited(list_tag, item.size)), *item.chunks
            size += len(head) + item.size
    yield _Slice(chunks, size)


def _beside(message: memoryview, list_number: int) -> bytes | None:
    """The other fields. None if they are too large to repeat, or the message is damaged."""
    shared, list_tag = bytearray(), list_number << 3 | DELIMITED
    try:
        for tag, start, _, end in fields_in(message):
            if tag != list_tag:
                if len(shared) + end - start > MOST_SHARED_BYTES:
                    return None
                shared += message[start:end]
    except ValueError:
        return None
    return bytes(shared)
