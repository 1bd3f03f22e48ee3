"""The metadata that an application gives LangChain, OpenInference, LangSmith, Langfuse or OpenLLMetry."""

from collections.abc import Iterable
from typing import Any

from spangauge.traces.dialects.values import json_or_text, mapping
from spangauge.traces.otlp.records import Span

_PLAIN_PREFIXES = ("langsmith.metadata.", "traceloop.association.properties.", "ai.telemetry.metadata.")
_JSON_PREFIXES = ("langfuse.observation.metadata.", "langfuse.trace.metadata.")
_OBJECTS = ("metadata", "langfuse.observation.metadata", "langfuse.trace.metadata")


def spellings_of(keys: Iterable[str]) -> frozenset[str]:
    """The attributes that hold these keys' values and nothing else."""
    return frozenset(prefix + key for key in keys for prefix in ("", *_PLAIN_PREFIXES, *_JSON_PREFIXES))


def metadata_value(span: Span, key: str) -> Any:
    """None if the span's metadata lacks the key. `tenant.id` also finds `id` inside the object `tenant`."""
    attributes = span.attributes
    for prefix in _PLAIN_PREFIXES:
        if (value := attributes.get(prefix + key)) is not None:
            return value
    for prefix in _JSON_PREFIXES:
        if (value := attributes.get(prefix + key)) is not None:
            # Only a quoted value is decoded: older SDKs write text bare, and version 1.10 is not 1.1.
            return json_or_text(value)[1] if type(value) is str and value.startswith('"') else value
    for name in _OBJECTS:
        if name in attributes and (value := (mapping(attributes[name]) or {}).get(key)) is not None:
            return value
    outer, dot, inner = key.rpartition(".")
    return (mapping(metadata_value(span, outer)) or {}).get(inner) if dot else None
