"""Protobuf attributes to plain Python values. Every attribute of every span passes through here."""

import base64
import math
from itertools import chain, compress, filterfalse
from operator import attrgetter
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from spangauge.traces.otlp.records import Attributes, Span
from spangauge.traces.otlp.shallow import columns_type

_LARGE_BYTES = 48 * 1024
"""Looking for repeats in so large a span costs more than decoding it."""
_BYTES_AT_A_TIME = 128 * 1024
"""They are copied several times, and should stay in the processor's cache."""
_STRING_VALUE = attrgetter("string_value")


class SpanAttributes:
    """Decodes the attributes of one request's spans, for many spans at a time."""

    def __init__(self) -> None:
        self._known = _Pairs()
        self._spans: list[Span] = []
        self._encoded: list[list[bytes]] = []
        self._size = 0

    def add(self, span: Span, encoded: list[bytes], size: int) -> None:
        """The span has its attributes after `fill_in`, at the latest."""
        if size > _LARGE_BYTES:
            span.attributes = attributes_of(list(map(KeyValue.FromString, encoded)))
            return
        self._spans.append(span)
        self._encoded.append(encoded)
        self._size += size
        if self._size > _BYTES_AT_A_TIME:
            self.fill_in()

    def fill_in(self) -> None:
        # `set.difference` would walk all that is known, which grows with the request.
        self._known.learn([*filterfalse(self._known.__contains__, set(chain.from_iterable(self._encoded)))])
        find = self._known.__getitem__
        for span, encoded in zip(self._spans, self._encoded, strict=True):
            span.attributes = dict(map(find, encoded))
        self._spans, self._encoded, self._size = [], [], 0


class _Pairs(dict[bytes, tuple[str, Any]]):
    """Attributes by their bytes. Spans repeat most of them, and then share one value."""

    def __init__(self) -> None:
        self._word_lists: dict[bytes, tuple[str, list[str]]] = {}
        self._keys: dict[str, str] = {}

    def learn(self, new: list[bytes]) -> None:
        """Most values are texts or counts, and parsing them all as one message is three times as quick."""
        columns = columns_type().FromString(b"".join(new))
        keys, values = columns.key[:], columns.value[:]
        texts = list(map(_STRING_VALUE, values))
        if len(keys) == len(values) == len(new) and "\0" not in "".join(keys + texts):
            keys = list(map(self._keys.setdefault, keys, keys))
            simple = [text or value.int_value for text, value in zip(texts, values, strict=True)]
            self.update(compress(zip(new, zip(keys, simple, strict=True), strict=True), simple))

    def __missing__(self, encoded: bytes) -> tuple[str, Any]:
        if listed := self._word_lists.get(encoded):
            return listed[0], listed[1].copy()
        pair = KeyValue.FromString(encoded)
        key, value = found = text_of(pair.key), value_of(pair.value)
        if not isinstance(value, (list, dict)):  # no two spans share what could be changed
            self[encoded] = found
        elif type(value) is list and all(type(each) is str for each in value):
            self._word_lists[encoded] = key, value.copy()
        return found


def text_of(text: str) -> str:
    # Protobuf has checked the UTF-8, so there are no surrogates.
    return text.replace("\0", "\ufffd") if "\0" in text else text


def attributes_of(pairs: Any) -> Attributes:
    # Iterating a protobuf list ends by raising IndexError; a slice does not.
    return {text_of(pair.key): value_of(pair.value) for pair in pairs[:]}


def value_of(value: Any) -> Any:
    if text := value.string_value:
        return text_of(text)
    match value.WhichOneof("value"):
        case "int_value":
            return value.int_value
        case "string_value":
            return ""
        case "array_value":
            return [value_of(item) for item in value.array_value.values[:]]
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bool_value":
            return value.bool_value
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else None
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None
