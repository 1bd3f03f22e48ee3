"""An attribute's JSON text, kept as pieces that the spans of a trace share."""

from collections.abc import Iterator
from typing import Any

import msgspec

from spangauge.traces.otlp.records import Attributes

HOLE = '"\\u0000"'
"""Stands in a frame for the list that was taken out of it."""


class Folded(msgspec.Struct, gc=False):
    """A JSON text, as the objects of its longest list and the frame around that list."""

    frame: str
    separator: str
    items: list[str]

    def __len__(self) -> int:
        return len(self.frame) + sum(map(len, self.items))

    def text(self) -> str:
        before, _, after = self.frame.partition(HOLE)
        return f"{before}[{self.separator.join(self.items)}]{after}"


class Unfolding(dict[str, Any]):
    """Attributes that put a folded text together for each reader, so that a run never holds them all."""

    def __getitem__(self, key: str) -> Any:
        return _unfolded(super().__getitem__(key))

    def get(self, key: str, default: Any = None) -> Any:
        return _unfolded(super().get(key, default))

    def items(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        return ((key, _unfolded(value)) for key, value in super().items())

    def __or__(self, other: Attributes) -> "Unfolding":  # type: ignore[override]
        return Unfolding(super().__or__(other))

    def __ror__(self, other: Attributes) -> "Unfolding":  # type: ignore[override]
        return Unfolding(super().__ror__(other))


def _unfolded(value: Any) -> Any:
    return value.text() if type(value) is Folded else value


def added_objects(later: Attributes, earlier: Attributes, key: str) -> str | None:
    """Where a JSON list of objects starts with all those of an earlier one: the list of the further ones."""
    now, before = dict.get(later, key), dict.get(earlier, key)
    if type(now) is not str or type(before) is not str:
        if type(now) is Folded and type(before) is Folded and now.frame == before.frame == HOLE:
            shared = len(before.items)
            if now.separator == before.separator and now.items[:shared] == before.items != now.items:
                return f"[{now.separator.join(now.items[shared:])}]"
        now, before = _unfolded(now), _unfolded(before)
        if type(now) is not str or type(before) is not str:
            return None
    if before.endswith("}]") and now.startswith(f"{before[:-1]},"):
        return f"[{now[len(before) :]}"
    return None
