"""Tells from their encoded attributes which spans need none of them decoded."""

import re
from collections.abc import Collection, Iterable

_GAP = b"\xff\xfe"
"""Stands before each attribute. Within one it is rare, and only has the span decoded after all."""


class Sieve:
    """Passes over a span's attributes if every key has one of the prefixes. Most spans of web apps do."""

    def __init__(
        self, prefixes: Iterable[str], *, except_keys: Iterable[str] = (), except_scopes: Collection[str] = ()
    ) -> None:
        self.except_scopes = except_scopes
        # An encoded attribute starts with the key's tag, its length and the key. The value's tag is next.
        wanted = "".join(rf"(?!{re.escape(key)}(?:[\x12\xff]|\Z))" for key in except_keys)
        needless = rf"\n[\x00-\x7f]{wanted}(?:{'|'.join(map(re.escape, prefixes))})"
        self._find_needed = re.compile(_GAP + f"(?!{needless})".encode()).search

    def are_needless(self, encoded: list[bytes]) -> bool:
        return not self._find_needed(_GAP.join([b"", *encoded]))
