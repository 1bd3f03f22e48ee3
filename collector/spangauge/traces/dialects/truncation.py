"""Blanks the values that an SDK's length limit cut off. Nothing marks them, but they share one length."""

import re

import msgspec

from spangauge.traces.dialects.values import is_cut_json
from spangauge.traces.otlp.folded import Folded
from spangauge.traces.otlp.records import Attributes, Span

_SHORTEST_LIMIT = 32
_SHORTEST_USUAL_LIMIT = 128
_SENTENCE_END = re.compile(r"""([.!?。！？][)"'”’*_]*|```|[}\]])\s*\Z""")


def without_cut_values(spans: list[Span]) -> list[Span]:
    holders = [span.attributes for span in spans]
    holders += [event.attributes for span in spans for event in span.events]
    values = [value for attributes in holders for value in attributes.values() if type(value) is str]
    limit = max(map(len, values), default=0)
    # A folded text is whole JSON. If one is longer than the rest, no limit cut those.
    folded = (v for attributes in holders if type(attributes) is not dict for v in attributes.values())
    if any(type(value) is Folded and len(value) > limit for value in folded):
        return spans
    if limit < _SHORTEST_LIMIT:
        return spans
    if not _were_cut({value for value in values if len(value) == limit}, limit):
        return spans
    replace = msgspec.structs.replace
    return [
        replace(
            span,
            attributes=_blanked(span.attributes, limit),
            events=tuple(replace(each, attributes=_blanked(each.attributes, limit)) for each in span.events),
        )
        for span in spans
    ]


def _were_cut(longest: set[str], limit: int) -> bool:
    """A round length alone may be chance. The same text on two spans is one value."""
    if any(not value.rstrip().endswith(("}", "]")) and is_cut_json(value) for value in longest):
        return True
    return _is_usual(limit) and (len(longest) > 1 or not _SENTENCE_END.search(min(longest)[-16:]))


def _is_usual(limit: int) -> bool:
    return limit >= _SHORTEST_USUAL_LIMIT and (limit % 500 == 0 or limit.bit_count() == 1)


def _blanked(attributes: Attributes, limit: int) -> Attributes:
    return {key: None if type(v) is str and len(v) == limit else v for key, v in attributes.items()}
