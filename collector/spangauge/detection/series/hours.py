"""The size and mean of each hour of the last three weeks, in four bytes an hour."""

import struct
from collections.abc import Iterator

import msgspec

from spangauge.detection.series.shape import WEEK, Hour

KEPT = 3 * WEEK
MAX_SIZE = 60_000
_HOUR = struct.Struct("<ee")
"""The size, negative if the hour is in doubt, and 1 less the mean, which keeps rare failures exact."""


class Hours(msgspec.Struct, array_like=True):
    first: int = 0
    packed: bytearray = msgspec.field(default_factory=bytearray)

    def append(self, hour: Hour) -> None:
        if not self.packed or hour.number - self.first > 2 * KEPT:
            self.first, self.packed = hour.number, bytearray()
        self.packed += bytes((hour.number - self.first) * _HOUR.size - len(self.packed))
        self.packed += _HOUR.pack(min(hour.size, MAX_SIZE), 1 - hour.mean)
        if (excess := hour.number - self.first + 1 - KEPT) > 0:
            del self.packed[: excess * _HOUR.size]
            self.first += excess

    def trusted(self) -> Iterator[Hour]:
        for number, (size, shortfall) in enumerate(_HOUR.iter_unpack(self.packed), self.first):
            if size > 0:
                yield Hour(number, size, 1 - shortfall)

    def is_doubted(self, number: int) -> bool:
        return self._read(number)[0] < 0

    def set_doubt(self, number: int, is_doubted: bool) -> None:
        size, shortfall = self._read(number)
        self._write(number, -abs(size) if is_doubted else abs(size), shortfall)

    def sums(self, number: int) -> tuple[float, float]:
        """The hour's size and the total of its scores."""
        size, shortfall = self._read(number)
        return abs(size), abs(size) * (1 - shortfall)

    def set_sums(self, number: int, size: float, total: float) -> None:
        sign = -1 if self.is_doubted(number) else 1
        self._write(number, sign * min(size, MAX_SIZE), 1 - total / size if size else 0)

    def erase(self, number: int) -> None:
        self._write(number, 0, 0)

    def _offset(self, number: int) -> int | None:
        offset = (number - self.first) * _HOUR.size
        return offset if 0 <= offset < len(self.packed) else None

    def _read(self, number: int) -> tuple[float, ...]:
        offset = self._offset(number)
        return (0.0, 0.0) if offset is None else _HOUR.unpack_from(self.packed, offset)

    def _write(self, number: int, size: float, shortfall: float) -> None:
        if (offset := self._offset(number)) is not None:
            _HOUR.pack_into(self.packed, offset, size, shortfall)
