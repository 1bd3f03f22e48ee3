"""Spans as they are saved: each text once, redacted as a stored run is, and compressed."""

import logging
import re
from array import array
from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import zstandard
from msgspec.msgpack import Ext
from msgspec.structs import replace

from spangauge.traces.assemble.held import Held, HeldLog
from spangauge.traces.assemble.redaction import NewValues, NoRedaction, Redacted, Redaction, Seals, joined
from spangauge.traces.dialects.genai import holds_messages
from spangauge.traces.dialects.values import decoded
from spangauge.traces.otlp.folded import Folded
from spangauge.traces.otlp.records import Attributes, Event
from spangauge_scorers.core.memo import Memo

log = logging.getLogger(__name__)

DAMAGE = (zstandard.ZstdError, msgspec.DecodeError)
"""What reading a damaged body raises."""

_TEXT, _NESTED, _TIGHT_LIST, _SPACED_LIST = range(4)
_NAMES_A_PART = re.compile(
    r"(?:service|agent|workflow|tool|operation|provider|entity|environment)\.(?:name|version)$"
    r"|^(?:deployment|langfuse)\.environment$"
    r"|(?:span[._]?(?:kind|type)|observation\.type|[._]model|model_name|(?:error|exception)\.type)$",
    re.IGNORECASE,
)
_IDENTIFIES = re.compile(
    r"(?:(?:call|tool|tool_use|function|functions\.\d+|definition|deferral|response|interaction|agent"
    r"|model|method|node|instance|thread|session|conversation|event|span|case|[._]run)[._](?:id|name)"
    r"|[._]environment|finish_reasons?|mime_type)$",
    re.IGNORECASE,
)
"""What ties a run's steps together, and is saved even without content. A user's or a file's name is not."""
_IS_SAFE = Memo(lambda key: bool(_NAMES_A_PART.search(key)), max_keys=4096, max_length=2**18)
_NAMES_A_SESSION = re.compile(r"(?:^|\.)(?:session|conversation)[._]?id$", re.IGNORECASE)
_IS_SESSION = Memo(lambda key: bool(_NAMES_A_SESSION.search(key)), max_keys=4096, max_length=2**18)
_SPAN_NAME = "span.name"
_LONGEST_NAMED = 256
_NO_RECORDS = msgspec.Raw(msgspec.msgpack.encode([]))


class Body(msgspec.Struct, array_like=True):
    """A stored format: add fields at the end, with defaults. That holds for what it contains too."""

    pieces: dict[int, str]
    """Those that no earlier part of the trace holds."""
    spans: msgspec.Raw
    logs: msgspec.Raw
    cut_until_ns: int
    has_fault: bool
    seals: dict[str, set[bytes]] = {}

    def text(self) -> str:
        return "\n".join(self.pieces.values())


class Unpacked(msgspec.Struct):
    spans: list[Held] = []
    logs: list[HeldLog] = []
    cut_until_ns: int = -1
    has_fault: bool = False
    seals: Seals = {}


class Packed(NamedTuple):
    body: bytes
    pieces: Collection[int]
    seals: Seals
    new: NewValues | None
    names: Container[str]
    apart: Sequence[bytes] = ()
    """Further bodies. Their pieces are not in `pieces`, so that no other part comes to depend on them."""


class Packer:
    def __init__(self, redaction: Redaction | None = None, only: Container[str] | None = None) -> None:
        """With `only`, no content is saved but that of these attributes."""
        self.redaction = redaction or NoRedaction()
        self._only = only
        self.saves_content = only is None
        self._compress = zstandard.ZstdCompressor(1).compress

    def pack(
        self,
        given: Unpacked,
        saved: Container[int] = (),
        also: Iterable[str] = (),
        apart: Collection[list[HeldLog]] = (),
    ) -> Packed:
        """Leaves out the pieces in `saved`. `also` names the seals that hold even without a placeholder.

        Each of `apart` gets a body of its own, and is redacted together with the rest.
        """
        try:
            return self._pack(given, _Texts(saved, self._only, self.redaction), also, apart)
        except Exception as error:  # its message may quote a span
            log.error("Could not redact an open run (%s), and saved it without content", type(error).__name__)
            return Packer()._pack(given, _Texts(saved, (), NoRedaction()), (), apart)

    def redacted(self, given: Unpacked) -> Unpacked:
        """Copies of the records, as they would be read back if they were saved together."""
        return unpack([self._pack(given, _Texts((), None, self.redaction), ()).body])

    def without_repeats(self, packed: bytes, later: Packed) -> bytes | None:
        """A body without the values that a later one was the first to label. None if it has none."""
        body = outline_of(packed)
        if not (later.new and later.new.occur_in(body.text())):
            return None
        texts = {key: ("", text) for key, text in body.pieces.items()}
        body.pieces, redacted = self._redact(texts, joined(body.seals, later.seals), later.seals, later.names)
        body.seals = dict(redacted.seals)
        return self._compress(msgspec.msgpack.encode(body))

    def _pack(
        self, given: Unpacked, texts: "_Texts", also: Iterable[str], apart: Collection[list[HeldLog]] = ()
    ) -> Packed:
        bodies = [texts.body(each) for each in (given, *(replace(given, spans=[], logs=e) for e in apart))]
        pieces, redacted = self._redact(texts.new, given.seals, also, texts.names)
        for body in bodies:
            body.pieces, body.seals = {key: pieces[key] for key in body.pieces}, dict(redacted.seals)
        first, *others = (self._compress(msgspec.msgpack.encode(body)) for body in bodies)
        return Packed(first, bodies[0].pieces.keys(), redacted.seals, redacted.new, texts.names, others)

    def _redact(
        self, texts: dict[int, tuple[str, str]], seals: Seals, also: Iterable[str], names: Container[str]
    ) -> tuple[dict[int, str], Redacted]:
        # All at once, so that a value that is labelled in one piece is found in the others.
        named = [{name: decoded(text)} for name, text in texts.values()]
        redacted = self.redaction.pieces(named, seals, also, names)
        pieces = {
            key: text if after == before else _written_like(text, *after.values())
            for (key, (_, text)), before, after in zip(texts.items(), named, redacted.value, strict=True)
        }
        return pieces, redacted


def reach_ns(spans: Iterable[Held], logs: Iterable[HeldLog]) -> int:
    """A run that began after this time has none of these records."""
    return max([0, *(held.span.end_ns for held in spans), *(log.time_ns for log in logs)])


def _as_text(value: Any) -> str:
    return value if type(value) is str else msgspec.json.encode(value).decode()


def _written_like(text: str, value: Any) -> str:
    is_spaced = type(value) is not str and '": ' in text
    return msgspec.json.format(_as_text(value), indent=0) if is_spaced else _as_text(value)


class _Texts:
    """Copies records with a reference in the place of each text."""

    def __init__(self, saved: Container[int], only: Container[str] | None, redaction: Redaction) -> None:
        self.new: dict[int, tuple[str, str]] = {}
        """By key: the attribute that a text first stood under, and the text."""
        self.names: set[str] = set()
        """Of agents, tools and steps."""
        self._dropped_content = False
        self._of_body: dict[int, str] = {}
        self._saved, self._only, self._redaction = saved, only, redaction
        self._resources: dict[int, Attributes] = {}
        self._replaced: dict[tuple[str, str], Any] = {}
        """By name and text. The spans of a run repeat most of theirs."""

    def body(self, given: Unpacked) -> Body:
        """Its pieces are not redacted yet."""
        self._of_body, self._resources, self._replaced, self._dropped_content = {}, {}, {}, False
        spans = msgspec.Raw(msgspec.msgpack.encode(list(map(self.span, given.spans))))
        logs = msgspec.Raw(msgspec.msgpack.encode(list(map(self.log, given.logs))))
        cut_until_ns = given.cut_until_ns
        if self._dropped_content:
            logs_with_words = (each for each in given.logs if holds_messages(each.record))
            cut_until_ns = max(cut_until_ns, reach_ns(given.spans, logs_with_words))
        return Body(self._of_body, spans, logs, cut_until_ns, given.has_fault)

    def span(self, held: Held) -> Held:
        span = held.span
        if id(span.resource) not in self._resources:
            self._resources[id(span.resource)] = self._attributes(span.resource)
        self.names.update(span.name.split()[-1:])
        # The two texts travel as attributes, since their own fields cannot hold a reference.
        own = {_SPAN_NAME: span.name, "": span.status_message}
        events = [Event(each.name, each.time_ns, self._attributes(each.attributes)) for each in span.events]
        copy = replace(
            span,
            name="",
            status_message="",
            attributes=self._attributes(span.attributes),
            resource=self._resources[id(span.resource)],
            events=(Event("", 0, self._attributes(own)), *events),
        )
        return replace(held, span=copy)

    def log(self, held: HeldLog) -> HeldLog:
        record = held.record
        attributes, body = self._attributes(record.attributes), self._value("", record.body)
        if self._only is not None:  # an emptied attribute would hide the one on the record's span
            attributes = {key: each for key, each in attributes.items() if each is not None}
        place = {key: each for key, each in record.resource.items() if _IS_SAFE[key] and type(each) is str}
        return replace(held, record=replace(record, attributes=attributes, body=body, resource=place))

    def _attributes(self, attributes: Attributes) -> Attributes:
        copy, replaced = {}, self._replaced
        for pair in dict.items(attributes):
            key, value = pair
            if type(value) is not str:
                copy[key] = self._value(key, value)
            elif pair in replaced:
                copy[key] = replaced[pair]
            else:
                copy[key] = replaced[pair] = self._value(key, value)
        return copy

    def _value(self, name: str, value: Any) -> Any:
        kind = type(value)
        if kind not in (str, Folded, list, dict) or not value:
            return value
        if kind is str and _IS_SAFE[name]:
            self.names.add(value)
            return value
        if kind is str and _IS_SESSION[name]:  # what else a turn holds must not split a conversation
            return self._redaction.value(value)
        if not (self._only is None or name in self._only or _IDENTIFIES.search(name) or _IS_SAFE[name]):
            self._dropped_content = True
            return None
        if kind is Folded:
            code = _TIGHT_LIST if value.separator == "," else _SPACED_LIST
            return self._reference(code, "", [value.frame, *value.items])
        return self._reference(_TEXT if kind is str else _NESTED, name, [_as_text(value)])

    def _reference(self, code: int, name: str, texts: list[str]) -> Ext:
        # The same word may be harmless under one name and a password under the next.
        is_named = name and len(texts[0]) <= _LONGEST_NAMED
        keys = array("q", [hash((name, *texts))] if is_named else map(hash, texts))
        for key, text in zip(keys, texts, strict=True):
            if key not in self._saved and key not in self._of_body:
                self._of_body[key] = text
                self.new.setdefault(key, (name, text))
        return Ext(code, keys.tobytes())


_decode_body = msgspec.msgpack.Decoder(Body).decode
_decode_spans = msgspec.msgpack.Decoder(list[Held]).decode
_decode_logs = msgspec.msgpack.Decoder(list[HeldLog]).decode


def outline_of(packed: bytes) -> Body:
    """Its spans and logs stay encoded."""
    return _decode_body(zstandard.decompress(packed))


def with_blank_logs(packed: bytes) -> bytes | None:
    """For a body with nothing but log records: one that cuts their runs instead. None if none is needed.

    The blank records go on waiting for their spans, and so keep the loss known for just as long.
    """
    try:
        body = outline_of(packed)
        if body.spans != _NO_RECORDS or body.logs == _NO_RECORDS:
            return None
        logs = _decode_logs(body.logs)
    except DAMAGE:  # loading it will report that
        return None
    blanks = [replace(each, record=replace(each.record, attributes={}, body=None)) for each in logs]
    until_ns = reach_ns((), logs)
    if blanks == logs and body.cut_until_ns >= until_ns:
        return None
    body.pieces, body.logs = {}, msgspec.Raw(msgspec.msgpack.encode(blanks))
    body.cut_until_ns = max(body.cut_until_ns, until_ns)
    return zstandard.compress(msgspec.msgpack.encode(body), 1)


def unpack(packed: Iterable[bytes]) -> Unpacked:
    """The spans of some parts of one trace. Their values may be `Folded`, so fold them before use."""
    bodies = list(map(outline_of, packed))
    pieces = {key: text for body in bodies for key, text in body.pieces.items()}

    def value_of(value: Any) -> Any:
        if type(value) is not Ext:
            return value
        try:
            first, *items = [pieces[key] for key in array("q", bytes(value.data))]
        except KeyError:  # a deletion took the part that held it, so this part's runs are cut
            result.cut_until_ns = max(result.cut_until_ns, reach_ns(spans, logs))
            return None
        if items:
            return Folded(first, "," if value.code == _TIGHT_LIST else ", ", items)
        return first if value.code == _TEXT else msgspec.json.decode(first)

    def filled(attributes: Attributes) -> Attributes:
        return {key: value_of(value) for key, value in attributes.items()}

    result = Unpacked(seals=joined(*(body.seals for body in bodies)))
    resources: dict[bytes, Attributes] = {}
    for body in bodies:
        spans, logs = _decode_spans(body.spans), _decode_logs(body.logs)
        for held in spans:
            span = held.span
            own, *events = (Event(each.name, each.time_ns, filled(each.attributes)) for each in span.events)
            span.name, span.status_message = own.attributes[_SPAN_NAME] or "", own.attributes[""] or ""
            span.attributes, span.events = filled(span.attributes), tuple(events)
            if (resource := msgspec.msgpack.encode(span.resource)) not in resources:
                resources[resource] = filled(span.resource)
            span.resource = resources[resource]
        for each in logs:
            each.record.attributes, each.record.body = (
                filled(each.record.attributes),
                value_of(each.record.body),
            )
        result.spans += spans
        result.logs += logs
        result.cut_until_ns = max(result.cut_until_ns, body.cut_until_ns)
        result.has_fault |= body.has_fault
    return result
