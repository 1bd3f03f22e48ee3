"""Hands a trace's spans to the dialects, which read them into a run."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from spangauge.traces.assemble.forest import Tree, as_one_run
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import DialectOptions, rebuild, rebuild_all
from spangauge.traces.dialects.base import Rebuilt, RunSpans
from spangauge.traces.otlp.records import Span


class Ahead(msgspec.Struct, gc=False):
    """A trace's only run, rebuilt before its review. It holds only until the trace changes."""

    tree: Tree
    rebuilt: Rebuilt


class Rebuilder:
    def __init__(self, options: DialectOptions, saver: Saver | None) -> None:
        self.options = options
        self._saver = saver

    def run_of(
        self, trace: OpenTrace, root_id: bytes, root: Span | None, members: list[Held], is_plain: bool = False
    ) -> Rebuilt:
        if trace.fault:
            raise trace.fault
        spans = _run_spans(trace, root_id, root, members, is_plain)
        if trace.seals and self._saver and trace.is_restored(members):
            return self._saver.rebuild_redacted(trace, spans, self.options)
        return rebuild(spans, self.options)

    def ahead(self, traces: Iterable[OpenTrace]) -> dict[bytes, Ahead]:
        """The runs of those traces that are one whole run, by trace id. Together they are quicker to make."""
        whole = [
            (trace, tree)
            for trace in traces
            if trace.matters
            and not (trace.fault or trace.saved or trace.sleepers)
            and (tree := as_one_run(trace))
        ]
        many = [_run_spans(trace, tree.top.span_id, tree.top, tree.members) for trace, tree in whole]
        with suppress(Exception):  # each trace's own review finds the one that cannot be read
            made = zip(whole, rebuild_all(many, self.options), strict=True)
            return {trace.id: Ahead(tree, rebuilt) for (trace, tree), rebuilt in made}
        return {}


def _run_spans(
    trace: OpenTrace, root_id: bytes, root: Span | None, members: list[Held], is_plain: bool = False
) -> RunSpans:
    spans = [held.span for held in members]
    if root and spans[0] is not root:  # one turn of many under the same span
        spans.insert(0, root)
    return RunSpans(f"{trace.id.hex()}-{root_id.hex()}", root, spans, trace.logs_of(members), is_plain)
