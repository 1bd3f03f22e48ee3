"""Other views of OTLP's messages, in which protobuf's parser does less, or does more in one call."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2


@cache
def shallow_request_type() -> Any:
    """A trace request whose spans keep their attributes and status as bytes, to decode repeats once."""
    *_, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    _keep_as_bytes(_fields(trace, "Span", "attributes", "status"))
    return _message_type(files, "TracesData")  # it has the fields of an export request


@cache
def keys_request_type() -> Any:
    """A trace request that merges the spans of each scope into one, with the keys of all their attributes."""
    common, _, trace = files = _copies(common_pb2, resource_pb2, trace_pb2)
    for field in _fields(trace, "ScopeSpans", "spans") + _fields(trace, "Span", "attributes"):
        field.label = field.LABEL_OPTIONAL
    for field in _fields(common, "KeyValue", "key"):
        field.label = field.LABEL_REPEATED
    _keep_as_bytes(_fields(common, "KeyValue", "value") + _fields(trace, "Span", "events", "links"))
    return _message_type(files, "TracesData")


@cache
def columns_type() -> Any:
    """Reads encoded attributes, one after another, as a list of keys and a list of values."""
    (common,) = files = _copies(common_pb2)
    for field in _fields(common, "KeyValue", "key", "value"):
        field.label = field.LABEL_REPEATED
    return _message_type(files, "KeyValue")


def _copies(*modules: Any) -> list[Any]:
    return [descriptor_pb2.FileDescriptorProto.FromString(each.DESCRIPTOR.serialized_pb) for each in modules]


def _fields(file: Any, message_name: str, *names: str) -> list[Any]:
    (message,) = (each for each in file.message_type if each.name == message_name)
    return [field for field in message.field if field.name in names]


def _keep_as_bytes(fields: list[Any]) -> None:
    for field in fields:
        field.type = field.TYPE_BYTES
        field.ClearField("type_name")


def _message_type(files: list[Any], name: str) -> Any:
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())[f"{files[-1].package}.{name}"]
