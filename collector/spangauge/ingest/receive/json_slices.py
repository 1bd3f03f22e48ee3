"""Cuts a large OTLP/JSON request into small ones, since parsing one takes five times its size."""

from collections.abc import Iterator
from typing import Any

import msgspec

from spangauge.ingest.inbox import slices

_LEVELS = 3
"""A request, a resource and a scope. Each holds one list, whatever the sender calls it."""


def json_slices_of(body: bytes) -> Iterator[bytes]:
    """As `slices_of`. Only strict JSON in UTF-8 is cut."""
    if len(body) <= slices.WHOLE_BYTES:
        yield body
    else:
        for document, _ in _cut(whole := msgspec.Raw(body), _LEVELS):
            yield body if document is whole else msgspec.json.encode(document)


def _cut(text: msgspec.Raw, levels: int) -> Iterator[tuple[Any, int]]:
    """Documents of views into the text, and about their sizes."""
    if len(text) <= slices.SLICE_BYTES or not levels or not (opened := _opened(text)):
        yield text, len(text)
        return
    shared, key, items = opened
    taken: list[Any] = []
    size = shared_size = _size_of(shared)
    for item in items:
        for document, added in _cut(item, levels - 1):
            if taken and size + added > slices.SLICE_BYTES:
                yield shared | {key: taken}, size
                taken, size = [], shared_size
            taken.append(document)
            size += added
    yield shared | {key: taken}, size


def _opened(text: msgspec.Raw) -> tuple[dict[str, Any], str, list[msgspec.Raw]] | None:
    """An object's other fields, and the name and items of its only list."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        (key,) = (key for key, value in fields.items() if memoryview(value)[0] == ord("["))
        items = msgspec.json.decode(fields.pop(key), type=list[msgspec.Raw])
    except (ValueError, RecursionError):
        return None
    return (fields, key, items) if _size_of(fields) <= slices.MOST_SHARED_BYTES else None


def _size_of(fields: dict[str, Any]) -> int:
    return sum(len(key) + len(value) for key, value in fields.items())
