"""Hands a trace's spans to the dialects, which read them into a run."""

from spangauge.traces.assemble.closing import run_id
from spangauge.traces.assemble.held import Held
from spangauge.traces.assemble.model_names import ModelNames
from spangauge.traces.assemble.saving import Saver
from spangauge.traces.assemble.trace import OpenTrace
from spangauge.traces.dialects import DialectOptions, rebuild
from spangauge.traces.dialects.base import Rebuilt, RunSpans
from spangauge.traces.otlp.records import Span


class Rebuilder:
    def __init__(self, options: DialectOptions, saver: Saver | None) -> None:
        self.options = options
        self._saver = saver
        self.model_names = ModelNames()

    def run_of(
        self, trace: OpenTrace, root_id: bytes, root: Span | None, members: list[Held], is_plain: bool = False
    ) -> Rebuilt:
        if trace.fault:
            raise trace.fault
        own = [held.span for held in members]
        if root and own[0] is not root:  # one turn of many under the same span
            own[: own[0].span_id == root.span_id] = [root]
        spans = RunSpans(run_id(trace.id, root_id), root, own, trace.logs_of(members), is_plain)
        if self._saver and _is_partly_redacted(trace, members):
            rebuilt = self._saver.rebuild_redacted(trace, spans, self.options)
        else:
            rebuilt = rebuild(spans, self.options)
        self.model_names.settle(rebuilt)
        return rebuilt

    def comparable(self, trace: OpenTrace, members: list[Held]) -> RunSpans:
        """The spans with every text in one form, though some may have been read back redacted."""
        spans = RunSpans("", members[0].span, [held.span for held in members], trace.logs_of(members))
        if self._saver and _is_partly_redacted(trace, members):
            return self._saver.redacted(trace, spans)[0]
        return spans


def _is_partly_redacted(trace: OpenTrace, members: list[Held]) -> bool:
    return bool(trace.seals) and trace.is_restored(members)
