"""Redacts a run's spans a few at a time, so that the run ends up as if it had been redacted whole."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from spangauge.config.privacy import PrivacySettings
from spangauge.scoring.privacy.content import Rewriter
from spangauge.scoring.privacy.hidden_sources import has_parts, with_gap_if_unsure
from spangauge.scoring.privacy.labelled import Span
from spangauge.scoring.privacy.prefilter import may_hold_secret
from spangauge.scoring.privacy.redactor import Finds, Redactor, as_answer, found_values, spans_in
from spangauge.scoring.privacy.repeats import KnownValues, goes_everywhere, spellings
from spangauge.scoring.privacy.seals import Sealer, searched_form
from spangauge.traces.assemble.redaction import NewValues, Redacted, Seals
from spangauge_scorers import Run
from spangauge_scorers.leaks.placeholders import CREDENTIAL, MARK, PLACEHOLDER, digest_of
from spangauge_scorers.leaks.secrets import Leak, find_leaks

_TWO_KINDS = re.compile(rf"{MARK}([A-Za-z_-]+)--([A-Za-z_-]+)(:[a-p]{{12}}>)")
"""A placeholder's kind in the answer, and its kind elsewhere. Spans do not yet tell which text is which."""
_HIDES_PARTS = "parts"
"""Stands among the seals' digests, with no seal, once a hidden value had identifiers in it."""


class PiecewiseRedactor(Redactor):
    """It is assembly's `Redaction`."""

    def __init__(self, settings: PrivacySettings, key: bytes) -> None:
        super().__init__(settings, key)
        self._sealer = Sealer(key)

    def pieces(self, value: list[Any], seals: Seals, also: Iterable[str], names: Container[str]) -> Redacted:
        finds: Finds = {}
        if not self._is_idle and (not self._can_prefilter or may_hold_secret(value)):
            self._collect(value, finds, is_raw=True)
            finds = {
                (text, key): leaks
                for (text, key), leaks in finds.items()
                if not (text in names and self._is_private(key))
            }
        if not (finds or seals):
            return Redacted(value, {})
        text = searched_form(value)
        wanted = (seal for digest in {*_digests(text), *also} for seal in seals.get(digest, ()))
        opened = [(kind, each, False) for kind, each in self._sealer.open(wanted, text)]
        private = list(dict.fromkeys([*opened, *found_values(finds)]))
        known = KnownValues(private)
        sealed: dict[str, set[bytes]] = defaultdict(set)
        new: list[tuple[str, str, bool]] = []

        def seal(kind: str, found: str, stays: bool, covering: str = "") -> None:
            found = found.strip() or found
            if not stays and goes_everywhere(kind, found):
                made, digest = set(self._sealer.seal(kind, found)), covering or self._digest(kind, found)
                sealed[digest] |= made
                if not made <= seals.get(digest, set()):
                    new.append((kind, found, False))

        def redact(text: str, name: str) -> str:
            leaks = finds.get((text, name), [])
            spans, values = spans_in(text, leaks, known)
            for leak, found in zip(leaks, found_values({(text, name): leaks}), strict=True):
                # Values that overlap become one placeholder, which then stands for each.
                at = bisect_right(spans, leak.start, key=attrgetter("start"))
                if at and spans[at - 1] != leak:
                    kind, start, end = spans[at - 1]
                    seal(*found, self._digest(kind, values.get((start, end)) or text[start:end]))
            return self._with_both_kinds(text, name, spans, values) if spans else text

        for each in private:
            seal(*each)
        if private:
            may_change = known.may_occur_in if self._can_prefilter else None
            value = Rewriter(redact, self._is_private, may_change, is_raw=True)(value)
            text = searched_form(value)
        held = {digest: sealed[digest] | seals.get(digest, set()) for digest in _digests(text)}
        if _HIDES_PARTS in seals or any(has_parts(kind, each) for kind, each, _ in private):
            held[_HIDES_PARTS] = set()
        return Redacted(value, held, _new_values(new) if new else None)

    def finished(self, run: Run, seals: Seals) -> Run:
        settle = Rewriter(lambda text, _: _TWO_KINDS.sub(rf"{MARK}\2\3", text), lambda _: False)
        output = run.output and _TWO_KINDS.sub(rf"{MARK}\1\3", run.output)
        run = self.run(replace(settle(run), output=output))
        return with_gap_if_unsure(run, _HIDES_PARTS in seals, partial(self._digest, CREDENTIAL))

    def _digest(self, kind: str, value: str) -> str:
        return digest_of(self.placeholder(kind, value)) or ""

    def _with_both_kinds(self, text: str, name: str, spans: list[Leak], values: dict[Span, str]) -> str:
        """Once the value is gone, nothing else can tell whether DataLeak would have objected to it."""
        label = f'"{name}": "' if name else ""  # an answer in JSON has been taken apart
        leaks = [Leak(kind, a - len(label), b - len(label)) for kind, a, b in find_leaks(label + text)]
        plain = self._replaced(text, spans, values)
        in_answer = PLACEHOLDER.finditer(self._replaced(text, *as_answer(text, spans, values, leaks)))

        def both(found: re.Match[str]) -> str:
            other = next(in_answer)
            two = f"{MARK}{other[1]}--{found[0].removeprefix(MARK)}"
            return two if other[1] != found[1] and digest_of(two) == digest_of(other[0]) else found[0]

        return PLACEHOLDER.sub(both, plain)


def _new_values(found: list[tuple[str, str, bool]]) -> NewValues:
    known = KnownValues(found)
    written = {each for _, value, _ in found for each in spellings(value)}
    return NewValues(written, lambda text: any(known.repeats(text)))


def _digests(text: str) -> set[str]:
    return {digest_of(found[0]) or "" for found in PLACEHOLDER.finditer(text)}
