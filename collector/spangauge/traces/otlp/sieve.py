"""Tells which spans need none of their attributes decoded."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from spangauge.traces.otlp.shallow import keys_request_type


class Sieve(NamedTuple):
    """Passes over the attributes of a scope's spans if every key is needless, as web apps' mostly are."""

    is_needless: Callable[[str], bool]
    except_scopes: Collection[str]


class Sifting:
    """A sieve at work on one request."""

    def __init__(self, sieve: Sieve | None, payload: bytes) -> None:
        self._sieve = sieve
        self._payload = payload
        self._keys: Any = None

    def passes_over(self, resource_index: int, scope_index: int, scope: str, spans: list[Any]) -> bool:
        """The spans have their attributes as bytes."""
        if self._sieve is None or scope in self._sieve.except_scopes:
            return False
        if self._keys is None:
            # An agent's spans mostly show themselves at once, which saves parsing the request again.
            first = [KeyValue.FromString(pair).key for span in spans[:1] for pair in span.attributes[:1]]
            if not all(map(self._sieve.is_needless, first)):
                return False
            self._keys = keys_request_type().FromString(self._payload)
        merged = self._keys.resource_spans[resource_index].scope_spans[scope_index].spans
        # An attribute with a field of a later OTLP is left out of the map, and counts as unknown.
        return all(map(self._sieve.is_needless, merged.attributes)) and not len(UnknownFieldSet(merged))
