"""Unread requests as they came. A reader that keeps up then need not decompress them."""

from itertools import takewhile

MOST_BYTES = 4 * 2**20


class FreshPayloads:
    """Change it only under the inbox's lock."""

    def __init__(self) -> None:
        self._by_position: dict[int, bytes] = {}
        self._size = 0
        self.get = self._by_position.get

    def offer(self, position: int, payload: bytes | None) -> None:
        """Positions must rise."""
        if payload and self._size + len(payload) <= MOST_BYTES:
            self._by_position[position] = payload
            self._size += len(payload)

    def drop_before(self, position: int) -> None:
        for each in list(takewhile(position.__gt__, self._by_position)):
            self._size -= len(self._by_position.pop(each))
