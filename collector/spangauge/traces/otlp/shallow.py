"""Other views of OTLP's messages, in which protobuf's parser does less, or does more in one call."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_Field = descriptor_pb2.FieldDescriptorProto


@cache
def shallow_request_type() -> Any:
    """A trace request whose spans keep their attributes and status as bytes, to decode repeats once."""
    *_, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    _keep_as_bytes(_fields(trace, "Span", "attributes", "status"))
    return _message_type(files, "TracesData")  # it has the fields of an export request


@cache
def keys_request_type() -> Any:
    """A trace request that merges the spans of each scope into one, with a map of all their attributes."""
    *_, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    _merge(_fields(trace, "ScopeSpans", "spans"))
    _keep_as_bytes(_fields(trace, "Span", "events", "links"))
    # On the wire an attribute is a map's entry, so the parser can drop the repeats of a key.
    entry = _message(trace, "Span").nested_type.add(name="AttributesEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=_Field.TYPE_STRING, label=_Field.LABEL_OPTIONAL)
    entry.field.add(name="value", number=2, type=_Field.TYPE_BYTES, label=_Field.LABEL_OPTIONAL)
    for field in _fields(trace, "Span", "attributes"):
        field.type_name = f".{trace.package}.Span.{entry.name}"
    return _message_type(files, "TracesData")


@cache
def ids_request_type() -> Any:
    """A trace request that merges the spans of each scope into one, with lists of their ids and end times.

    The parser still checks every byte.
    """
    *_, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    _merge(_fields(trace, "ScopeSpans", "spans") + _fields(trace, "Span", "attributes"))
    _list(_fields(trace, "Span", "trace_id", "span_id", "parent_span_id", "end_time_unix_nano"))
    return _message_type(files, "TracesData")


@cache
def unread_request_type() -> Any:
    """A trace request whose spans stay bytes."""
    *_, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    _keep_as_bytes(_fields(trace, "ScopeSpans", "spans"))
    return _message_type(files, "TracesData")


@cache
def columns_type() -> Any:
    """Reads encoded attributes, one after another, as a list of keys and a list of values."""
    (common,) = files = _copies(common_pb2)
    _list(_fields(common, "KeyValue", "key", "value"))
    return _message_type(files, "KeyValue")


def _copies(*modules: Any) -> list[Any]:
    return [descriptor_pb2.FileDescriptorProto.FromString(each.DESCRIPTOR.serialized_pb) for each in modules]


def _message(file: Any, name: str) -> Any:
    return next(each for each in file.message_type if each.name == name)


def _fields(file: Any, message_name: str, *names: str) -> list[Any]:
    return [field for field in _message(file, message_name).field if field.name in names]


def _merge(fields: list[Any]) -> None:
    for field in fields:
        field.label = field.LABEL_OPTIONAL


def _list(fields: list[Any]) -> None:
    for field in fields:
        field.label = field.LABEL_REPEATED


def _keep_as_bytes(fields: list[Any]) -> None:
    for field in fields:
        field.type = field.TYPE_BYTES
        field.ClearField("type_name")


def _message_type(files: list[Any], name: str) -> Any:
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())[f"{files[-1].package}.{name}"]
