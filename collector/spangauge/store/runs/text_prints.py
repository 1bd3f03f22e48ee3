"""Narrows a page of the text index down to its strips of 64 runs, by what stands next to what.

The index knows a page's words but not their order, and every page has the common ones. So each page also
has a Bloom filter of prints. A print is a hash of the seven bytes around a digit or the end of a word, or
of two such places in a row. Any text has all the prints of each of its parts.

A cell of the filter has a bit for each strip. The cells are spread over `ROWS_PER_PAGE` rows, so that
looking for a print reads one small row of each page.
"""

import string
from collections.abc import Collection, Sequence

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from spangauge.store.db.database import Among, Hex, fetch_at_once
from spangauge.store.db.inserting import insert_rows
from spangauge.store.db.schema import text_prints

RUNS_PER_STRIP = 64
STRIPS_PER_PAGE = 16
ROWS_PER_PAGE = 256
CELLS_PER_PRINT = 8
"""With two probes, about one strip in twenty seems to have a print that it lacks."""
MOST_PRINTS_ASKED = 12

# Compact JSON has no spaces. A hyphen stays, since the parts of an order number say little on their own.
BREAKS = (string.punctuation.replace("-", "") + string.whitespace).encode()

_OTHER, _BREAK, _DIGIT = range(3)
_KINDS = bytes(_BREAK if n in BREAKS else _DIGIT if chr(n) in string.digits else _OTHER for n in range(256))
_REACH = 3
_CELL = np.dtype(">u2")
_EVERY_STRIP = 2**STRIPS_PER_PAGE - 1
_PROBE_BITS = 24

Hashes = NDArray[np.uint64]


def add_prints(connection: sa.Connection, page: int, strips: Sequence[bytes]) -> None:
    """Takes the text of each of the page's strips."""
    prints = list(map(_prints, strips))
    width = 1 + CELLS_PER_PRINT * sum(map(len, prints)) // sum(map(bool, strips)) // ROWS_PER_PAGE
    cells = np.zeros(ROWS_PER_PAGE * width, np.uint16)
    for strip, hashes in enumerate(prints):
        rows, *probes = _places(hashes)
        for probe in probes:
            cells[rows * width + (probe * width >> _PROBE_BITS)] |= 1 << strip
    numbered = enumerate(cells.astype(_CELL).reshape(ROWS_PER_PAGE, width), page * ROWS_PER_PAGE)
    insert_rows(connection, text_prints, ("id", "cells"), [(id_, row.tobytes()) for id_, row in numbered])


def delete_prints(connection: sa.Connection, page: int) -> None:
    first = page * ROWS_PER_PAGE
    connection.execute(text_prints.delete().where(text_prints.c.id.between(first, first + ROWS_PER_PAGE - 1)))


def strips_of(page: int, chosen: int = _EVERY_STRIP) -> list[int]:
    """`chosen` has a bit for each of the page's strips."""
    return [page * STRIPS_PER_PAGE + at for at in range(STRIPS_PER_PAGE) if chosen >> at & 1]


def narrowed(connection: sa.Connection, pages: Collection[int], text: bytes) -> set[int]:
    """The strips of these pages that may hold the text. A page that has lost its prints keeps them all."""
    left = dict.fromkeys(pages, _EVERY_STRIP)
    hashes = _prints(text)
    distinct = hashes[np.sort(np.unique(hashes, return_index=True)[1])]
    width = sa.cast(sa.func.length(text_prints.c.cells), sa.BigInteger) // _CELL.itemsize
    for row, *probes in zip(*(each.tolist() for each in _places(distinct[:MOST_PRINTS_ASKED])), strict=True):
        if not left:
            break
        starts = (
            sa.cast(width * probe // 2**_PROBE_BITS * _CELL.itemsize + 1, sa.Integer) for probe in probes
        )
        cells = (Hex(sa.func.substr(text_prints.c.cells, start, _CELL.itemsize)) for start in starts)
        query = sa.select(text_prints.c.id, *(cell.label(None) for cell in cells))
        query = query.where(Among.of(text_prints.c.id, [page * ROWS_PER_PAGE + row for page in left]))
        for id_, one, other in fetch_at_once(connection, query):
            left[id_ // ROWS_PER_PAGE] &= int(one, 16) & int(other, 16)
        left = {page: chosen for page, chosen in left.items() if chosen}
    return {strip for page, chosen in left.items() for strip in strips_of(page, chosen)}


def _prints(text: bytes) -> Hashes:
    """Those of two places come first, since they say more."""
    if len(text) <= 2 * _REACH:
        return np.empty(0, np.uint64)
    kinds = np.frombuffer(text.translate(_KINDS), np.uint8)
    here, before = kinds[_REACH:-_REACH], kinds[_REACH - 1 : -_REACH - 1]
    starts = np.flatnonzero((here == _DIGIT) | ((here == _BREAK) & (before != _BREAK)))
    eight_bytes: Hashes = np.ndarray((len(here),), "<u8", text + b"\0", strides=(1,))
    singles = _mixed(eight_bytes[starts] << np.uint64(8))  # the shift drops the eighth
    pairs = _mixed(singles[:-1] * np.uint64(3) + singles[1:] + np.diff(starts).astype(np.uint64))
    return np.concatenate((pairs, singles))


def _mixed(numbers: Hashes) -> Hashes:
    """Stored prints depend on this, so it can change only with a migration that indexes every page anew."""
    for _ in range(2):
        numbers = (numbers ^ numbers >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return numbers


def _places(hashes: Hashes) -> tuple[NDArray[np.int64], ...]:
    """Each print's row, and its two probes as fractions of the row's width."""
    bits, probe = (hashes >> np.uint64(8)).view(np.int64), 2**_PROBE_BITS - 1
    return bits >> 2 * _PROBE_BITS, bits >> _PROBE_BITS & probe, bits & probe
