"""An assembler on an injected clock, with dictionaries for its store."""

import copy
from collections import Counter

import zstandard

from spangauge.config import Settings
from spangauge.scoring.privacy import Privacy
from spangauge.traces.assemble import Arrival, Assembler, Packer, Saver, Waits
from spangauge.traces.dialects import DialectOptions

REDACTOR = Privacy(Settings().privacy, b"key").redactor


class Bench:
    def __init__(self, only=None, redactor=REDACTOR, **options):
        self.stored, self.parts, self.learned, self.nested = {}, {}, {}, {}
        self.ignored, self.merged = Counter(), {}
        self.position = self.written = self.recalled = self.read = 0
        self.packer = Packer(redactor, only)
        self.assembler = Assembler(Waits(), DialectOptions(), Saver(self, self.packer), **options)

    def restarted(self, time, listening_since=None):
        self.assembler = Assembler(Waits(), DialectOptions(), Saver(self, self.packer), time, listening_since)
        return self

    @property
    def closed(self):
        return list(self.stored.values())

    @property
    def runs(self):
        return [each.run for each in sorted(self.closed, key=lambda each: each.closing.start_ns)]

    def on_disk(self):
        return b"".join(zstandard.decompress(part.body) for part in self.parts.values())

    def at(self, time, spans=(), logs=()):
        """Returns the runs that are new or replaced."""
        self.position += 1
        arrival = Arrival(self.position, time, list(map(copy.copy, spans)), list(map(copy.copy, logs)))
        return self.take(self.assembler.feed([arrival], time))

    def take(self, assembled):
        self.parts.update(assembled.parts)
        for part_id, body in assembled.rewritten.items():
            self.parts[part_id] = self.parts[part_id]._replace(body=body)
        self.written += sum(
            map(len, [*(p.body for p in assembled.parts.values()), *assembled.rewritten.values()])
        )
        self.learned.update(assembled.silences)
        self.nested.update((each[:2], each) for each in assembled.nestings)
        for each in assembled.runs:
            stored = self.stored.get(each.run.id)
            assert not stored or stored.closing.revision < each.closing.revision, "a run came twice"
            is_stale = each.closing.run_id and each.closing.revision <= self.merged.get(each.run.id, -1)
            assert not is_stale, "the store would take it for a run that was merged"
            for run_id in each.replaces:
                self.stored.pop(run_id, None)
                self.merged[run_id] = each.closing.revision - 1
            self.stored[each.run.id] = each
        for part_id in assembled.obsolete:
            self.parts.pop(part_id, None)
        self.ignored += assembled.ignored_spans + assembled.ignored_traces
        return [each.run for each in assembled.runs]

    def recall(self, trace_ids, most):
        closings, parts = [], []
        for trace_id in trace_ids:
            closings += [each.closing for each in self.closed if each.closing.trace_id == trace_id][-most:]
            own = [part for part in self.parts.values() if part.trace_id == trace_id]
            parts += [part for part in own if not part.kept] + [part for part in own if part.kept][-most:]
        self.recalled += len(closings)
        return closings, parts

    def lost_until(self, trace_ids):
        return {}

    def bodies(self, part_ids):
        self.read += len(part_ids)
        return {each: self.parts[each].body for each in part_ids if each in self.parts}

    def open_traces(self):
        return {part.trace_id: part.due_at for part in self.parts.values() if not part.kept}

    def whole_runs(self, since):
        found = {}
        for each in self.closed:
            if each.run.complete and each.closed_at > since:
                key = (each.run.service_name or "", each.run.environment or ""), each.run.agent or "unknown"
                found[key] = found.get(key, [0])[0] + 1, each.closed_at
        return found

    def nestings(self, since):
        return [each for each in self.nested.values() if each.seen_at > since]

    def silences(self):
        return dict(self.learned)
