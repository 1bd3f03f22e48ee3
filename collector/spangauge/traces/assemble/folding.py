"""Keeps once what the spans of a trace repeat.

Every model call resends the conversation. Where that is one JSON text, it is cut into its messages. Messages
and other texts are then pieces, which the spans share. Only media is lost: see `media`.
"""

from typing import Any

import msgspec
from msgspec import Raw

from spangauge.traces.assemble.media import SHORTEST, without_media
from spangauge.traces.otlp.folded import HOLE, Folded, Unfolding
from spangauge.traces.otlp.records import Attributes, Event, LogRecord, Span

_SHORTEST_CUT = 2048
_LONGEST_CUT_WITH_MEDIA = 8 * 2**20
"""Cutting copies a text several times, at up to four bytes a character. So a longer one is reduced first."""
_DEEPEST_LIST = 4
_ENTRY_BYTES = 48
_RECORD_BYTES = 400
_decode_level = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


class Pieces:
    """The texts of one trace."""

    def __init__(self) -> None:
        self._by_hash: dict[int, str] = {}
        """By the hash of the text as it came, so that media need not be kept to be recognised."""
        self._latest: dict[str, Folded] = {}
        """By attribute. The next history under the same name is likely to start with this one."""
        self._added = 0

    def fold(self, record: Span | LogRecord) -> None:
        """Changes the record in place. Its `size` becomes the memory that it adds to the trace."""
        self._added = _RECORD_BYTES
        record.attributes = self._attributes(record.attributes)
        if isinstance(record, LogRecord):
            record.body = self._value(record.body)
        elif record.events:
            record.events = tuple(
                Event(each.name, each.time_ns, self._attributes(each.attributes)) for each in record.events
            )
        record.size = self._added

    def _attributes(self, attributes: Attributes) -> Attributes:
        self._added += _ENTRY_BYTES * (len(attributes) + 4)
        folded = {self._text(key): self._attribute(key, value) for key, value in dict.items(attributes)}
        return Unfolding(folded) if Folded in map(type, folded.values()) else folded

    def _attribute(self, key: str, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            if len(value) >= _SHORTEST_CUT and value[0] in "[{":
                if len(value) > _LONGEST_CUT_WITH_MEDIA:
                    value = without_media(value)
                folded = self._continued(self._latest.get(key), value)
                if folded is None:
                    folded = self._cut(value.encode())
                if folded is not None:
                    self._latest[key] = folded
                    return folded
            return self._text(value)
        if kind is Folded:
            self._added += 8 * len(value.items)
            return Folded(self._text(value.frame), value.separator, list(map(self._text, value.items)))
        # The dialects take messages as nested values or as JSON alike.
        if kind is list and value and type(value[0]) is dict:
            return self._cut(msgspec.json.encode(value)) or self._value(value)
        return self._value(value)

    def _value(self, value: Any) -> Any:
        if type(value) is str:
            return self._text(value)
        if type(value) is list:
            self._added += _ENTRY_BYTES * len(value)
            return list(map(self._value, value))
        if type(value) is dict:
            self._added += _ENTRY_BYTES * (len(value) + 4)
            return {self._text(key): self._value(each) for key, each in value.items()}
        return value

    def _text(self, written: str | bytes) -> str:
        piece = self._by_hash.get(hash(written))
        if piece is None:
            piece = written if isinstance(written, str) else written.decode()
            if len(piece) >= SHORTEST:
                piece = without_media(piece)
            self._by_hash[hash(written)] = piece
            self._added += len(piece) + 2 * _ENTRY_BYTES
        return piece

    def _continued(self, earlier: Folded | None, written: str) -> Folded | None:
        """Cuts only what follows the items that the text shares with an earlier one."""
        if earlier is None:
            return None
        before, separator = earlier.frame.partition(HOLE)[0], earlier.separator
        if not written.startswith(before + "["):
            return None
        at, shared = len(before) + 1, 0
        # The last two stay in the rest, so that it is still a list of several.
        for item in earlier.items[:-2]:
            if not (written.startswith(item, at) and written.startswith(separator, at + len(item))):
                break
            at, shared = at + len(item) + len(separator), shared + 1
        rest = self._cut(f"{before}[{written[at:]}".encode()) if shared else None
        if rest is None or rest.separator != separator or not rest.frame.startswith(before + HOLE):
            return None
        self._added += 8 * shared
        return Folded(rest.frame, separator, earlier.items[:shared] + rest.items)

    def _cut(self, written: bytes) -> Folded | None:
        """None unless the text can be put together again exactly."""
        found = _longest_list(written)
        if found is None:
            return None
        whole, items = found
        gaps = len(whole) - 2 - sum(map(len, items))
        separator = {len(items) - 1: ",", 2 * len(items) - 2: ", "}.get(gaps)
        start = written.find(whole[:256])
        frame = written[:start] + HOLE.encode() + written[start + len(whole) :]
        if not (separator and written.startswith(whole, start) and frame.count(HOLE.encode()) == 1):
            return None
        self._added += 8 * len(items)
        return Folded(self._text(frame), separator, list(map(self._text, items)))


def _longest_list(written: bytes) -> tuple[bytes, list[bytes]] | None:
    """Follows the longest member down to a list of objects. Gives that list's text and its items."""
    for _ in range(_DEEPEST_LIST):
        try:
            level = _decode_level(written)
        except (msgspec.DecodeError, RecursionError):
            return None
        if type(level) is list and len(level) > 1:
            items = list(map(bytes, level))
            # Rows of cells stay with their header, which tells redaction what they hold.
            return (written, items) if all(item[0] == ord("{") for item in items) else None
        members = level if isinstance(level, list) else list(level.values())
        written = bytes(max(members, key=len, default=Raw()))
    return None
