"""Tells cheaply which parts of a run may hold a secret or a card number. In nearly all runs, none does."""

import re
from collections.abc import Iterator
from typing import Any

from spangauge.scoring.privacy.content import as_json, encode, varying_content
from spangauge.scoring.privacy.cues import Label, labels_and_digits
from spangauge.scoring.privacy.finders import cards_at
from spangauge.scoring.privacy.labelled import is_assigned, values_after
from spangauge.scoring.privacy.names import Holds
from spangauge.scoring.privacy.nearby import values_near
from spangauge.scoring.privacy.shapes import shaped
from spangauge.scoring.privacy.tables import may_head_a_column
from spangauge_scorers import Run
from spangauge_scorers.core.shared import once_if_shared

MAX_REMEMBERED = 50_000

_STRING_ENDS = re.compile(r'[^"\\]{0,24}"')
_LONG_WORD_FOLLOWS = re.compile(r".{0,80}?[A-Za-z0-9+/=%_-]{16}")


def may_hold_secret(value: Any) -> bool:
    """False only if neither secrets nor cards would be found in any text of `value`."""
    text = as_json(value)
    if text is None:
        return True
    labels, digits = labels_and_digits(text)
    if labels and (any(_may_name_a_value(text, each) for each in labels) or any(values_near(text, labels))):
        return True
    return any(shaped(text, is_json=True)) or bool(digits and any(cards_at(text, digits)))


def _may_name_a_value(text: str, label: Label) -> bool:
    if may_head_a_column(text, label):
        return True
    if _STRING_ENDS.match(text, label.end) or is_assigned(text, label):
        return label.holds is not Holds.KEY or bool(_LONG_WORD_FOLLOWS.match(text, label.end))
    return any(values_after(text, label))


class Prefilter:
    def __init__(self) -> None:
        self._clean: set[int] = set()
        """The hashes of repeating parts, so that no text is held. Python keys them anew in each process."""

    def suspects(self, run: Run) -> Iterator[tuple[Any, int | None]]:
        """The parts to search, each with the key under which it can be remembered as clean."""
        new = {}
        for part in (run.instructions, run.tools, run.expectations, *(run.history or ())):
            if part and (key := hash(part) if type(part) is str else _key_of(part)) not in self._clean:
                new[key] = part
        varying = varying_content(run)
        if not may_hold_secret([varying, *new.values()]):
            if new:
                self.remember(*new)
            return
        for key, part in new.items():
            if may_hold_secret(part):
                yield part, key
            else:
                self.remember(key)
        yield varying, None

    def remember(self, *keys: int) -> None:
        if len(self._clean) > MAX_REMEMBERED:
            self._clean.clear()
        self._clean.update(keys)


@once_if_shared
def _key_of(part: Any) -> int:
    try:
        return hash(encode(part))
    except (TypeError, ValueError):  # keys or text that JSON cannot hold
        return hash(repr(part))
